"""What an operator with a schema returns, writes and puts into a container, as nodes."""

from collections.abc import Callable, Iterator, Sequence
from typing import cast

from xdsl.ir import Operation, SSAValue

from ...dialects import nn
from ...dialects.core import types
from ...dialects.schemas.kinds import CASTS, CONSTRUCTS, OVERLAPPING, UNPACKS
from ...dialects.schemas.schema import TYPE_VARIABLES, Pattern, Schema
from ..aliases.classes import ITEM, KEY
from ..aliases.graph import (
    aliased_operands,
    construct_key,
    returned_operand,
    tuple_positions,
    writes_items,
)
from ._sources import NOTHING, Made, Ref, Source, Steps
from .accesses import written_in_place

Lookup = Callable[[SSAValue], Source]
Parts = list[tuple[Steps, Ref]]


def _variables(pattern: Pattern, at: Steps = ()) -> Iterator[tuple[str, Steps]]:
    """The type variables of a schema's type, with the steps to each."""
    head, inner = pattern[0], pattern[1:]
    if head in TYPE_VARIABLES or (head == "Tensor" and at):
        yield head, at
    steps = range(len(inner)) if head == "()" else (KEY, ITEM) if head == "Dict" else (ITEM,)
    for step, part in zip(steps, inner):
        yield from _variables(part, at if head == "?" else (*at, step))


def _moved(op: nn.OperatorOp, into: Pattern, seen: Lookup, first: int = 0) -> Parts:
    """What the operands from `first` on give to a value of the type `into`."""
    parts = [
        (at, Ref(seen(operand), steps))
        for formal, operand in list(zip(cast(Schema, op.schema).arguments, op.operands))[first:]
        for variable, steps in _variables(formal.pattern)
        for wanted, at in _variables(into)
        if wanted == variable and _holds_memory(operand)
    ]
    return parts * 2 if op.kind in ("aten::mul", "aten::mul_") else parts


def _holds_memory(value: SSAValue) -> bool:
    return any(map(types.is_mutable, getattr(value.type, "elements", None) or [value.type]))


def _tensors_at(value: SSAValue) -> Steps:
    return (ITEM,) if isinstance(value.type, types.ListType) else ()


def written_refs(op: nn.OperatorOp, seen: Lookup) -> Iterator[Ref]:
    for index in op.written:
        in_items = writes_items(cast(Schema, op.schema), index)
        yield Ref(seen(op.operands[index]), (ITEM,) if in_items else ())


def added_items(op: nn.OperatorOp, seen: Lookup) -> Made:
    """What an operator that writes its first operand puts into it."""
    schema = cast(Schema, op.schema)
    if not schema.is_generic or _puts_item_back(op):
        return NOTHING
    return Made(_moved(op, schema.arguments[0].pattern, seen, int(op.kind != "aten::mul_")))


def _puts_item_back(op: nn.OperatorOp) -> bool:
    """`items[i] += x` writes the item in place, and then stores it where it is."""
    read = written_in_place(op.operands[-1]).owner
    is_pair = op.kind == "aten::_set_item" and nn.is_operator(read, "aten::__getitem__")
    if not is_pair or not isinstance(read, nn.OperatorOp):
        return False
    between = read.next_op
    while between is not None and between is not op and not between.regions:
        if _may_move_items(between):
            return False
        between = between.next_op
    return between is op and list(read.operands) == list(op.operands[:2])


def _may_move_items(op: Operation) -> bool:
    if type(op) is nn.OperatorOp and op.schema:
        return not all(isinstance(op.operands[i].type, types.AnyTensorType) for i in op.written)
    return type(op) not in (nn.ConstantOp, nn.GetAttrOp)


def results_of(op: nn.OperatorOp, node: Lookup, seen: Lookup) -> Sequence[Source]:
    """`node` gives the node of an operand, and `seen` the same with what has been put into it."""
    schema, results = cast(Schema, op.schema), list[Source]()
    for index, result in enumerate(op.results):
        same = 0 if op.kind in CASTS else returned_operand(schema, index)
        if not types.is_mutable(result.type) or op.kind == "prim::Uninitialized":
            results.append(NOTHING)
        elif same is not None:
            results.append(node(op.operands[same]))
        elif (parts := _parts(op, schema, index, seen)) is None:
            results.append(Source())
        else:
            is_container = isinstance(result.type, types.ListType | types.DictType)
            is_new = is_container and all(at for at, _ in parts)
            results.append(Made(parts, is_new, op.kind in OVERLAPPING))
    return results


def _parts(op: nn.OperatorOp, schema: Schema, index: int, seen: Lookup) -> Parts | None:
    """What one result is made of, or None if it is all new."""
    kind, operands = op.kind, list(op.operands)
    if schema.is_view or schema.may_alias:
        viewed = operands[:1] if schema.is_view else aliased_operands(op, schema)
        at = _tensors_at(op.results[index])
        # A copy counts as a view: then it shares at least as much.
        return [(at, Ref(seen(value), _tensors_at(value))) for value in viewed] or None
    if kind in CONSTRUCTS:
        return [((construct_key(kind, i),), Ref(seen(v))) for i, v in enumerate(operands)]
    if kind in UNPACKS:
        return [((), Ref(seen(operands[0]), (index if kind == "prim::TupleUnpack" else ITEM,)))]
    if kind == "prim::TupleIndex":
        return [((), Ref(seen(operands[0]), (position,))) for position in tuple_positions(op)]
    if kind == "prim::TupleSlice":
        positions = enumerate(range(op.attrs["beg"], op.attrs["end"]))
        return [((new,), Ref(seen(operands[0]), (old,))) for new, old in positions]
    if kind == "prim::IfThenElse":
        return [((), Ref(seen(value))) for value in operands[1:]]
    if (schema.is_generic or kind == "aten::sorted") and index < len(schema.returns):
        return _moved(op, schema.returns[index].pattern, seen) or None
    return None
