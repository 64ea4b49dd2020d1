"""Runs forked tasks where they are started, which is one of the orders that PyTorch allows."""

from collections.abc import Callable
from typing import cast

from xdsl.ir import Attribute, Block, Operation, SSAValue

from ...dialects import nn
from ...dialects.core import types
from ...dialects.editing import erase, ops_of, ops_under, replace_uses, retype


def is_fork(op: Operation) -> bool:
    return nn.is_operator(op, "prim::fork") and len(op.regions) == 1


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
    """Let each future be its own result. Not possible if one enters or leaves the function."""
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
            *body, end = ops_of(block)
            for inner in body:
                inner.detach()
                cast(Block, op.parent).insert_op_before(inner, op)
            replace_uses({op.results[0]: end.operands[0]})
            erase(op)
        elif nn.is_operator(op, "aten::wait"):
            replace_uses({op.results[0]: op.operands[0]})
            erase(op)
    return True
