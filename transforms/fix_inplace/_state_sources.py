"""Traces a value that is left in an attribute back to where its tensors and lists come from."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple, cast

from xdsl.ir import Attribute, BlockArgument, Operation, OpResult, SSAValue

from ...analysis.aliases.graph import is_uninitialized, tuple_positions
from ...analysis.aliases.observers import aliased_by, joined_values
from ...dialects import nn
from ...dialects.core import types
from ...dialects.formats.torchscript.stored_objects import AttributePath
from ...dialects.schemas.kinds import CASTS, aten
from .promote_state import path_of

_GIVE_AN_ITEM = aten("__getitem__ get pop prim::ListUnpack")


Kind = Callable[[Attribute], bool]
"""`holds_tensor` or `holds_container`: what is traced."""


def holds_container(type: Attribute) -> bool:
    is_container = isinstance(type, types.ListType | types.DictType)
    return is_container or any(map(holds_container, getattr(type, "elements", ())))


class Source(NamedTuple):
    value: SSAValue | None
    """None for what an attribute holds."""
    picks: tuple[int, ...] = ()
    """The positions in nested tuples that are meant, the outermost first."""
    calls: tuple[nn.CallOp, ...] = ()
    """The calls that lead to the function that defines it."""
    attribute: AttributePath | None = None


def _attribute(read: nn.GetAttrOp, calls: tuple[nn.CallOp, ...]) -> AttributePath:
    root, names = path_of(read)
    if calls and type(root) is BlockArgument and type(root.block.parent_op()) is nn.FuncOp:
        outer = calls[-1].operands[root.index].owner
        if type(outer) is nn.GetAttrOp:
            return *_attribute(outer, calls[:-1]), *names
    return names


def _earlier(
    value: SSAValue, at: Source, functions: Mapping[str, nn.FuncOp], holds: Kind
) -> Iterator[Source]:
    _, picks, calls, _ = at
    op = value.owner
    if (joined := joined_values(value)) is not None:
        yield from (Source(item, picks, calls) for item in joined)
    elif type(value) is BlockArgument:
        if calls and type(value.block.parent_op()) is nn.FuncOp:
            yield Source(calls[-1].operands[value.index], picks, calls[:-1])
    elif type(value) is not OpResult:
        return
    elif type(op) is nn.GetAttrOp:
        yield Source(None, picks, (), _attribute(op, calls))
    elif type(op) is nn.CallOp and op.callee_name in functions and op not in calls:
        yield Source(functions[op.callee_name].return_op.operands[value.index], picks, (*calls, op))
    elif nn.is_operator(op, "prim::TupleUnpack", "prim::TupleIndex"):
        for index in tuple_positions(op) if op.kind == "prim::TupleIndex" else [value.index]:
            yield Source(op.operands[0], (index, *picks), calls)
    elif nn.is_operator(op, "prim::TupleConstruct"):
        members = [op.operands[picks[0]]] if picks else op.operands
        yield from (Source(member, picks[1:], calls) for member in members)
    elif nn.is_operator(op, *CASTS):
        yield Source(op.operands[0], picks, calls)
    elif (
        any(map(holds, getattr(value.type, "elements", None) or [value.type]))
        or nn.is_operator(op, *_GIVE_AN_ITEM)
        or (type(op) is nn.OperatorOp and op.written)
    ):
        yield from (Source(operand, (), calls) for operand in aliased_by(value.op))


def sources_of(
    start: SSAValue, functions: Mapping[str, nn.FuncOp], holds: Kind
) -> tuple[list[Source], list[Operation]]:
    """All that `start` may be, view or hold, and the ops that plainly put an item in it twice."""
    found: dict[Source, None] = {}
    repeats: list[Operation] = []
    pending = [Source(start)]
    while pending:
        source = pending.pop()
        value = source.value
        if source in found or (value and (is_uninitialized(value) or not holds(value.type))):
            continue
        found[source] = None
        if value is None:
            continue
        pending += _earlier(value, source, functions, holds)
        if type(value.type) in (types.ListType, types.DictType):
            changes = [
                use.operation
                for use in value.uses
                if type(use.operation) is nn.OperatorOp and use.index in use.operation.written
            ]
            if holds(cast(types.CompositeType, value.type).element):
                items = (item for change in changes for item in change.operands[1:])
                pending += [Source(item, (), source.calls) for item in items]
                repeats += _repeats(value, changes)
    return list(found), repeats


def _repeats(container: SSAValue, changes: Sequence[Operation]) -> Iterator[Operation]:
    made = container.owner
    if nn.is_operator(made, "aten::mul"):
        yield made
    built = [made] if nn.is_operator(made, "prim::ListConstruct", "prim::DictConstruct") else []
    seen: set[tuple[SSAValue, object]] = set()
    for op in (*built, *changes):
        for item in op.operands:
            if item is not container and types.is_mutable(item.type):
                if (item, op.parent) in seen:
                    yield op
                seen.add((item, op.parent))
