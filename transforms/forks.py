"""Forked tasks. The subgraph of a fork sees only its arguments, and its result is a future."""

from collections.abc import Callable
from typing import cast

from xdsl.ir import Attribute, Operation, SSAValue

from ..dialects import nn
from ..dialects.core import types
from ..dialects.editing import (
    erase,
    inline_block,
    ops_under,
    remap_operands,
    replace_uses,
    retype,
    set_arguments,
)


def is_fork(op: Operation) -> bool:
    return nn.is_operator(op, "prim::fork") and len(op.regions) == 1


def _forks(function: nn.FuncOp) -> list[Operation]:
    forks = (
        op for op in ops_under(function) if nn.is_operator(op, "prim::fork", "prim::awaitable")
    )
    return [op for op in forks if op.regions]


def open_forks(function: nn.FuncOp) -> None:
    """Let each subgraph use the operands of its op directly."""
    for op in _forks(function):
        replace_uses(dict(zip(op.regions[0].block.args, op.operands)))
        set_arguments(op.regions[0], ())
        op.operands = ()


def close_forks(function: nn.FuncOp) -> None:
    """Pass each subgraph the outer values that it uses."""
    for op in reversed(_forks(function)):
        inner = ops_under(op)
        defined: set[SSAValue] = {result for user in inner for result in user.results}
        defined.update(
            arg for user in inner for region in user.regions for arg in region.block.args
        )
        captured = list({v: None for user in inner for v in user.operands if v not in defined})
        arguments = set_arguments(op.regions[0], [value.type for value in captured]).args
        for value, argument in zip(captured, arguments):
            argument.location = nn.origin_of(op).named(nn.name_of(value)).location
        replacements = cast("dict[SSAValue, SSAValue]", dict(zip(captured, arguments)))
        for user in inner:
            remap_operands(user, replacements)
        op.operands = captured


def _without_futures(type: Attribute) -> Attribute:
    if not isinstance(type, types.CompositeType) or not type.elements:
        return type
    elements = tuple(map(_without_futures, type.elements))
    if isinstance(type, types.OpaqueType) and type.labels == ("Future",):
        return elements[0]
    return types.composite(type.__class__, elements, type.labels)


def _has_future(value: SSAValue) -> bool:
    return _without_futures(value.type) != value.type


def _keeps_futures_inside(op: Operation) -> bool:
    if type(op) in (nn.IfOp, nn.LoopOp, nn.YieldOp) or is_fork(op):
        return True
    known = type(op) is nn.OperatorOp and op.schema is not None
    return known or not any(map(_has_future, (*op.operands, *op.results)))


def inline_forks(function: nn.FuncOp, save: Callable[[nn.FuncOp], None]) -> bool:
    """Run each task where it is started, which is one of the orders that PyTorch allows.

    A future becomes its own result, which is not possible if one enters or leaves the function.
    """
    ops = ops_under(function)
    if any(map(_has_future, function.block.args)) or not all(map(_keeps_futures_inside, ops)):
        return False
    save(function)
    values = [value for op in ops for value in op.results]
    values += [value for op in ops for region in op.regions for value in region.block.args]
    retype({value: _without_futures(value.type) for value in values if _has_future(value)})
    for op in ops:
        if is_fork(op):
            block = op.regions[0].block
            replace_uses(dict(zip(block.args, op.operands)))
            replace_uses({op.results[0]: inline_block(block, op)[0]})
            erase(op)
        elif nn.is_operator(op, "aten::wait"):
            replace_uses({op.results[0]: op.operands[0]})
            erase(op)
    return True
