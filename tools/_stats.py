"""The table of `--stats`."""

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple, cast

from xdsl.dialects.builtin import ModuleOp

from ..dialects.core.literals import LiteralAttr, Tagged
from ..dialects.core.weight_files import FileRange
from ..dialects.editing import ops_under
from ..dialects.nn import OperatorOp, WeightAttr

_NOT_NODES = ("nn.func", "nn.return", "nn.yield")
_MOST_KINDS = 20


class Census(NamedTuple):
    """How many ops of each kind a module has, and how many bytes of weights."""

    kinds: Counter[str]
    weight_bytes: int


def _weight_bytes(pending: list[Any]) -> int:
    """The size of the weights in these literals. One that is shared counts once."""
    sizes: dict[Hashable, int] = {}
    while pending:
        value = pending.pop()
        if type(value) is WeightAttr:
            content = value.data.content
            sizes[content if isinstance(content, FileRange) else id(content)] = value.nbytes
        elif type(value) is LiteralAttr:
            pending.append(value.data)
        elif type(value) is Tagged:
            pending.append(value.value)
        elif type(value) is dict:
            pending += cast("dict[Any, Any]", value).values()
        elif type(value) is list or type(value) is tuple:
            pending += cast("list[Any]", value)
    return sum(sizes.values())


def census(module: ModuleOp) -> Census:
    ops = ops_under(module)
    kinds = Counter(
        op.kind if type(op) is OperatorOp else op.name for op in ops if op.name not in _NOT_NODES
    )
    held = [*module.attributes.values(), *(v for op in ops for v in op.properties.values())]
    return Census(kinds, _weight_bytes(held))


def table(before: Census, after: Census, times: Sequence[tuple[str, float]]) -> str:
    """The kinds whose count changed most come first; the rest share a row."""
    old, new = before.kinds, after.kinds
    kinds = sorted({*old, *new}, key=lambda kind: (-abs(old[kind] - new[kind]), -old[kind], kind))
    rows = [(kind, old[kind], new[kind]) for kind in kinds]
    if len(rows) > _MOST_KINDS:
        rest = rows[_MOST_KINDS - 1 :]
        others = f"{len(rest)} other kinds", sum(r[1] for r in rest), sum(r[2] for r in rest)
        rows[_MOST_KINDS - 1 :] = [others]
    rows.append(("all ops", old.total(), new.total()))
    rows.append(("weight bytes", before.weight_bytes, after.weight_bytes))
    width = max(len(row[0]) for row in (*rows, *times))
    lines = [f"{'':{width}} {'before':>13} {'after':>13}"]
    lines += [f"{label:{width}} {first:13,} {second:13,}" for label, first, second in rows]
    lines += ["", *(f"{name:{width}} {seconds:11.3f} s" for name, seconds in times)]
    return "\n".join(lines)
