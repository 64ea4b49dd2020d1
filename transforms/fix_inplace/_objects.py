"""Keeps a new object private for as long as possible, so that its attributes can become values."""

from collections.abc import Sequence
from typing import cast

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from ...analysis.aliases.graph import tuple_positions
from ...analysis.attributes.accesses import Access
from ...dialects import nn
from ...dialects.editing import ancestor_in, erase, remap_operands, replace_uses
from ..promote_state import attribute_type, initialises_object, whole_uses


def _picks(op: Operation) -> Sequence[int] | None:
    """For each result of an op that takes a tuple apart, its position, if that is fixed."""
    if nn.is_operator(op, "prim::TupleUnpack"):
        return range(len(op.results))
    positions = tuple_positions(op) if nn.is_operator(op, "prim::TupleIndex") else ()
    return positions if len(positions) == 1 else None


def _passing_tuple(created: SSAValue) -> Operation | None:
    """A tuple that holds `created` and is only taken apart, as when a call was inlined."""
    for op in (use.operation for use in created.uses):
        if nn.is_operator(op, "prim::TupleConstruct") and all(
            _picks(use.operation) for use in op.results[0].uses
        ):
            return op
    return None


def _dissolve(construct: Operation) -> None:
    for op in [use.operation for use in construct.results[0].uses]:
        members = (construct.operands[index] for index in _picks(op) or ())
        replace_uses(dict(zip(op.results, members)))
        erase(op)
    erase(construct)


def _hand_on_a_copy(module: ModuleOp, create: nn.OperatorOp, order: dict[Operation, int]) -> None:
    """Build a second object just before the first use of the whole one, and use that from there."""
    created, block = create.results[0], cast(Block, create.parent)
    if not (whole := whole_uses(created)):
        return
    point = ancestor_in(block, min(whole, key=order.__getitem__))
    users = sorted({use.operation for use in created.uses}, key=order.__getitem__)
    early = [cast(Access, op) for op in users if order[op] < order[point]]
    if all(map(initialises_object, early)):
        return
    copy = nn.OperatorOp(create.operator, (), [created.type], None, create.location)
    added: list[Operation] = [copy]
    stores = {op.attribute_name: op for op in early if type(op) is nn.SetAttrOp}
    for name, store in stores.items():
        accesses = [op for op in early if op.attribute_name == name]
        origin = nn.origin_of(store)
        read = nn.GetAttrOp(created, name, attribute_type(accesses, module), origin)
        added += [read, nn.SetAttrOp(copy.results[0], name, read.result, origin)]
    for op in users[len(early) :]:
        remap_operands(op, {created: copy.results[0]})
    block.insert_ops_before(added, point)
    order.update(dict.fromkeys(added, order[point] - 1))


def delay_objects(module: ModuleOp, ops: Sequence[Operation]) -> None:
    order = {op: 2 * index for index, op in enumerate(ops)}
    for op in ops:
        if nn.is_operator(op, "prim::CreateObject"):
            while construct := _passing_tuple(op.results[0]):
                _dissolve(construct)
            _hand_on_a_copy(module, op, order)
