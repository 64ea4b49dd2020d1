"""The report of `--stats`."""

import math
import os
import re
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, cast

from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, DenseResourceAttr, ModuleOp

from ..dialects.core.function_info import input_names
from ..dialects.core.literals import LiteralAttr, Tagged
from ..dialects.core.types import ObjectType
from ..dialects.core.weight_files import FileRange
from ..dialects.editing import first_public, ops_under
from ..dialects.formats.onnx.opsets import declared_opsets, model_facts
from ..dialects.nn import UNKNOWN, FuncOp, OperatorOp, WeightAttr, name_of
from ..transforms.input_types import format_type

_NOT_NODES = ("nn.func", "nn.return", "nn.yield")
_MOST_KINDS = 20
_MOST_DEFAULTS = 8
"""A model that lists more initializers as inputs lists its weights."""


class Census(NamedTuple):
    """What a module holds, and what it takes and gives."""

    kinds: Counter[str]
    weight_bytes: int
    weight_files: set[str]
    interface: dict[str, list[str]]
    """The lines under each heading."""


def _weights(pending: list[Any]) -> dict[Hashable, int]:
    """The size of each weight in these literals. One that is shared counts once."""
    sizes: dict[Hashable, int] = {}
    while pending:
        value = pending.pop()
        if type(value) is WeightAttr:
            content = value.data.content
            sizes[content if isinstance(content, FileRange) else id(content)] = value.nbytes
        elif isinstance(value, DenseResourceAttr):
            held = cast(Any, value.type)
            item_bytes = getattr(held.element_type, "compile_time_size", 0)
            sizes[value.resource_handle] = math.prod(held.get_shape()) * item_bytes
        elif isinstance(value, DenseIntOrFPElementsAttr):
            sizes[id(value.data)] = len(value.data.data)
        elif type(value) is LiteralAttr:
            pending.append(value.data)
        elif type(value) is Tagged:
            pending.append(value.value)
        elif type(value) is dict:
            pending += cast("dict[Any, Any]", value).values()
        elif type(value) is list or type(value) is tuple:
            pending += cast("list[Any]", value)
    return sizes


def _described(name: str, declared: Any) -> str:
    text = "?" if declared == UNKNOWN else format_type(declared)
    return f"{name}: {text}" if name else text


def _inputs(func: FuncOp) -> Iterator[str]:
    defaults = func.info.get("defaults", {})
    weights = {name for name, value in defaults.items() if type(value) is WeightAttr}
    hidden = weights if len(weights) > _MOST_DEFAULTS else set[str]()
    for name, declared in zip(input_names(func), func.block.arg_types):
        if name not in hidden and not isinstance(declared, ObjectType):
            yield _described(name, declared) + " (optional)" * (name in defaults)
    if hidden:
        yield f"and {len(hidden)} that have initializers"


def _outputs(func: FuncOp) -> Iterator[str]:
    returned = func.return_op.operands
    names, declared = func.info.get("outputs", ()), func.info.get("output_types", ())
    if len(names) != len(returned):
        names = list(map(name_of, returned))
    if len(declared) != len(returned):
        declared = func.return_op.operand_types
    return map(_described, names, declared)


def _interface(module: ModuleOp) -> dict[str, list[str]]:
    func, version = first_public(module), model_facts(module).get("ir_version")
    opsets = [f"{name or 'ai.onnx'} {opset}" for name, opset in declared_opsets(module).items()]
    return {
        "inputs": list(_inputs(func)) if func else [],
        "outputs": list(_outputs(func)) if func else [],
        "opsets": [", ".join(opsets)] if opsets else [],
        "IR version": [str(version)] if version else [],
    }


def census(module: ModuleOp) -> Census:
    ops = ops_under(module)
    kinds = Counter(
        op.kind if type(op) is OperatorOp else op.name for op in ops if op.name not in _NOT_NODES
    )
    held = [*module.attributes.values(), *(v for op in ops for v in op.properties.values())]
    weights = _weights(held)
    files = {content.path for content in weights if isinstance(content, FileRange)}
    return Census(kinds, sum(weights.values()), files, _interface(module))


def _input_bytes(source: Path | bytes, found: Census) -> int:
    """The size of a model's file, with those that hold its weights."""
    paths = {*found.weight_files, *([] if isinstance(source, bytes) else [source])}
    own = len(source) if isinstance(source, bytes) else 0
    return own + sum(map(os.path.getsize, {Path(path).resolve() for path in paths}))


class _OutputFiles:
    """Measures a model that is about to be written, with the data file that it may get."""

    def __init__(self, path: str | None) -> None:
        self._path = None if path is None else Path(path)
        self._earlier = self._data_files()

    def _data_files(self) -> set[tuple[int, int, int]]:
        """The size of each file that could be the model's data, and what tells it from others."""
        if self._path is not None:
            name = re.compile(rf"{re.escape(self._path.name)}(\.\d+)?\.data")
            with suppress(OSError):
                found = [f.stat() for f in self._path.parent.iterdir() if name.fullmatch(f.name)]
                return {(status.st_size, status.st_ino, status.st_mtime_ns) for status in found}
        return set()

    def size(self) -> int | None:
        """None if no file was written."""
        if self._path is None or not self._path.is_file():
            return None
        new = self._data_files() - self._earlier
        return self._path.stat().st_size + sum(size for size, _, _ in new)


Row = tuple[str, Sequence[int | None]]
"""A label, and a number for each column."""
Times = Sequence[tuple[str, float]]


def _totals(*columns: Census) -> list[Row]:
    return [
        ("all ops", [column.kinds.total() for column in columns]),
        ("weight bytes", [column.weight_bytes for column in columns]),
    ]


def _text(
    heads: Sequence[str],
    rows: Sequence[Row],
    sections: Sequence[tuple[str, Sequence[str]]],
    times: Times,
) -> str:
    width = max(len(label) for label, _ in (*rows, *sections, *times))

    def line(label: str, cells: Sequence[str]) -> str:
        return " ".join([f"{label:{width}}", *(f"{cell:>13}" for cell in cells)]).rstrip()

    numbers = [line(label, ["" if n is None else f"{n:,}" for n in row]) for label, row in rows]
    interface = [
        f"{'' if position else label:{width}} {text}"
        for label, texts in sections
        for position, text in enumerate(texts)
    ]
    seconds = [line(name, [f"{taken:.3f} s"]) for name, taken in times]
    parts = [line("", heads)] * bool(heads) + numbers, interface, seconds
    return "\n\n".join("\n".join(part) for part in parts if part)


class Stats:
    """Make it before the passes run, since the output may replace the input."""

    def __init__(self, module: ModuleOp, source: Path | bytes, output: str | None) -> None:
        self._before = census(module)
        self._input_bytes = _input_bytes(source, self._before)
        self._output = _OutputFiles(output)

    def summary(self, module: ModuleOp, times: Times) -> str:
        """For a model that no pass has changed. The commonest kinds come first."""
        found = self._before
        kinds = sorted(found.kinds.items(), key=lambda entry: (-entry[1], entry[0]))
        rows: list[Row] = [(kind, [count]) for kind, count in kinds]
        rows += *_totals(found), ("file bytes", [self._input_bytes])
        if (written := self._output.size()) is not None:
            rows.append(("bytes written", [written]))
        return _text((), rows, list(_interface(module).items()), times)

    def table(self, module: ModuleOp, times: Times) -> str:
        """The kinds whose count changed most come first; the rest share a row."""
        before, after = self._before, census(module)
        old, new = before.kinds, after.kinds
        kinds = sorted(
            {*old, *new}, key=lambda kind: (-abs(old[kind] - new[kind]), -old[kind], kind)
        )
        rows: list[Row] = [(kind, [old[kind], new[kind]]) for kind in kinds]
        if len(rows) > _MOST_KINDS:
            rest = kinds[_MOST_KINDS - 1 :]
            counts = [sum(column[kind] for kind in rest) for column in (old, new)]
            rows[_MOST_KINDS - 1 :] = [(f"{len(rest)} other kinds", counts)]
        rows += *_totals(before, after), ("file bytes", [self._input_bytes, self._output.size()])
        sections: list[tuple[str, Sequence[str]]] = []
        for label, texts in before.interface.items():
            if texts == after.interface[label]:
                sections.append((label, texts))
            else:
                sections += (f"{label} before", texts), (f"{label} after", after.interface[label])
        return _text(("before", "after"), rows, sections, times)
