"""The tensors whose strides, or whose identity, can be seen."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import cast

from xdsl.ir import Attribute, Block, BlockArgument, Operation, OpResult, SSAValue

from ...dialects.core import types
from ...dialects.core.control_ops import terminator
from ...dialects.editing import ops_under
from ...dialects.nn import (
    CallOp,
    ConstantOp,
    FuncOp,
    GetAttrOp,
    IfOp,
    LoopOp,
    OperatorOp,
    YieldOp,
    is_operator,
)
from ...dialects.schemas.kinds import GRADIENT_QUERIES, MODE_SWITCHES, STORAGE_SWAPS
from ...dialects.schemas.schema import Schema
from ..region_flow import is_branch, is_foreign, loop_shape, passages
from .graph import Aliases, aliased_operands, holds_tensor, only_reads

_BLIND = frozenset((ConstantOp, GetAttrOp, IfOp, LoopOp))

Links = Mapping[SSAValue, Sequence[SSAValue]]
"""For values such as parameters, all the values in other functions that each may be."""
_NO_LINKS: Links = {}


def joined_values(value: SSAValue) -> Sequence[SSAValue] | None:
    """What flows into a result of an `if` or `loop`, or a carried value; None for other values."""
    if type(value) is OpResult:
        if type(op := value.op) is IfOp:
            return [terminator(region).operands[value.index] for region in op.regions]
        if type(op) is LoopOp:
            return op.sources_of(value.index)
        return _passed_into(value, op) if op.regions else None
    if type(value) is BlockArgument and type(op := value.block.parent_op()) is LoopOp:
        position = op.carried_position(value)
        return None if position is None else op.sources_of(position)
    return _passed_into(value, cast(Block, value.owner).parent_op())


def _passed_into(value: SSAValue, op: Operation | None) -> Sequence[SSAValue] | None:
    found = None if op is None else passages(op)
    pairs = (pair for passage in found or () for pair in passage.pairs())
    return [sent for sent, received in pairs if received is value] or None


def is_opaque(op: Operation) -> bool:
    """Whether `op` may do anything with its operands, or yields them to an op that may."""
    if type(op) is OperatorOp:
        return not op.schema and op.opset is None
    if type(op) is not YieldOp and not is_foreign(op):
        return type(op) is CallOp
    judged = cast(Operation, op.parent_op()) if op.next_op is None else op
    if type(judged) is IfOp or type(judged) is LoopOp:
        return False
    if type(judged) is OperatorOp:
        return is_opaque(judged)
    return not (is_branch(judged) or loop_shape(judged))


def switches_mode(op: Operation) -> bool:
    """Whether `op` may turn gradients or autocasting on or off for the ops after it."""
    return type(op) is OperatorOp and op.kind in MODE_SWITCHES


def enters_autocast(op: Operation) -> bool:
    """Whether `op` starts a `with torch.autocast(...)`."""
    if not (is_operator(op, "prim::Enter") and op.operands):
        return False
    manager = op.operands[0].type
    return isinstance(manager, types.ObjectType) and manager.labels[0].endswith(".autocast")


def _closure(
    seeds: Iterable[SSAValue], aliases_only: bool, links: Links = _NO_LINKS
) -> set[SSAValue]:
    found: set[SSAValue] = set()
    pending = list(seeds)
    while pending:
        value = pending.pop()
        if value in found or not holds_tensor(value.type):
            continue
        found.add(value)
        if value in links:
            pending += links[value]
        elif (joined := joined_values(value)) is not None:
            pending += joined
        elif type(value) is OpResult and type(value.op) is not GetAttrOp:
            pending += aliased_by(value.op) if aliases_only else value.op.operands
        if type(value.type) in (types.ListType, types.DictType):
            for use in value.uses:
                if type(use.operation) is OperatorOp and use.index in use.operation.written:
                    pending += use.operation.operands
    return found


def aliased_by(op: Operation) -> Sequence[SSAValue]:
    """The operands that a result of `op` may be, view or hold."""
    schema = op.schema if type(op) is OperatorOp else None
    if type(op) is not OperatorOp or schema is None:
        return list(op.operands)
    if schema.is_view:
        return op.operands[:1]
    if schema.may_alias:
        return aliased_operands(op, schema)
    if schema.writes and not schema.is_generic:
        return [op.operands[index] for index in schema.writes]
    return () if only_reads(op) or schema.writes_statistics else list(op.operands)


def computed_from(values: Iterable[SSAValue]) -> set[SSAValue]:
    """The tensors that `values` are computed from. An operator passes its operands' layout on."""
    return _closure(values, aliases_only=False)


def aliased_from(values: Iterable[SSAValue], links: Links = _NO_LINKS) -> set[SSAValue]:
    """The earlier tensors that `values` may be, or may view."""
    return _closure(values, aliases_only=True, links=links)


def possible_observers(ops: Iterable[Operation]) -> list[Operation]:
    """The few ops that may be opaque, switch a mode, or see a layout or an identity.

    Whoever asks several of these questions saves time by asking only about them.
    """
    return [
        op
        for op in ops
        if (_may_observe(op.schema) if type(op) is OperatorOp else type(op) not in _BLIND)
    ]


@cache
def _may_observe(schema: Schema | None) -> bool:
    if schema is None or schema.kind in MODE_SWITCHES:
        return True
    return schema.sees_layout or schema.sees_identity or _may_hash(schema)


def _may_hash(schema: Schema) -> bool:
    """Whether an operator may use a tensor as the key of a dict."""
    return schema.is_generic or schema.kind == "prim::DictConstruct"


def layout_queries(ops: Iterable[Operation]) -> Iterator[SSAValue]:
    for op in ops:
        schema = op.schema if type(op) is OperatorOp else None
        if schema and schema.sees_layout:
            yield from op.operands


def identity_queries(ops: Iterable[Operation]) -> Iterator[SSAValue]:
    for op in ops:
        schema = op.schema if type(op) is OperatorOp else None
        if schema is None:
            continue
        if schema.sees_identity:
            if not any(type(operand.type) is types.NoneType for operand in op.operands):
                yield from op.operands
        elif _may_hash(schema) and any(map(has_tensor_keys, (*op.operand_types, *op.result_types))):
            yield from op.operands


def has_tensor_keys(type: Attribute) -> bool:
    return isinstance(type, types.DictType) and holds_tensor(type.elements[0])


def opaque_operands(ops: Iterable[Operation]) -> Iterator[SSAValue]:
    return (operand for op in ops if is_opaque(op) for operand in op.operands)


def stores(aliases: Aliases) -> Iterator[tuple[SSAValue, SSAValue]]:
    """Each object, container or tensor with what is put into it, layout and all.

    It may come out through any alias of its holder, which `computed_from` does not follow.
    """
    for write in aliases.writers:
        holder, *stored = write.operands
        if not isinstance(holder.type, types.AnyTensorType) or is_operator(write, *STORAGE_SWAPS):
            yield from ((holder, value) for value in stored)


def frozen_state(function: Operation) -> list[tuple[str, SSAValue, SSAValue]]:
    """The path, the argument and the result of each piece of a frozen method's state."""
    if not isinstance(function, FuncOp) or not (paths := function.info.get("state")):
        return []
    arguments, results = function.block.args, list(function.return_op.operands)
    return list(zip(paths, arguments[-len(paths) :], results[-len(paths) :]))


def left_for_later(function: Operation, aliases: Aliases) -> list[SSAValue]:
    """What a function stores, or hands to its next call. Any query of strides may meet it."""
    next_state = (last for _, _, last in frozen_state(function))
    return [*(stored for _, stored in stores(aliases)), *next_state]


def gradient_queries(ops: Iterable[Operation]) -> Iterator[SSAValue]:
    return (value for op in ops if is_operator(op, *GRADIENT_QUERIES) for value in op.operands)


def layout_observed(function: Operation, is_called: bool = False) -> set[SSAValue]:
    """The tensors whose strides can change a result, or make an operator fail.

    That includes what reaches a `view` of a reference, and a `reshape` or the like whose result
    may be written, since the strides decide whether it copies. Whoever calls the function, if it is
    private or `is_called`, may do any of that with the results.
    """
    ops = ops_under(function)
    seeds = [*layout_queries(ops), *opaque_operands(ops)]
    if type(function) is FuncOp and (function.is_private or is_called):
        seeds += function.return_op.operands
    aliases = Aliases(function)
    for op in ops:
        if type(op) is not OperatorOp or (schema := op.schema) is None:
            continue
        if schema.kind in ("aten::view", "aten::view_as") or (schema.is_random and op.is_random):
            seeds += op.operands[:1]
        elif schema.may_alias:
            seeds += [v for v in aliased_operands(op, schema) if aliases.is_written(v)]
    if any(types.is_mutable(seed.type) for seed in seeds):
        seeds += left_for_later(function, aliases)
    return computed_from(seeds)
