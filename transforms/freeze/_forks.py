"""The subgraph of a fork sees only its arguments, and an object may be one of them."""

from typing import cast

from xdsl.ir import Operation, SSAValue

from ...dialects.editing import ops_under, remap_operands, replace_uses, set_arguments
from ...dialects.nn import FuncOp, is_operator, name_of, origin_of


def _forks(function: FuncOp) -> list[Operation]:
    forks = (op for op in ops_under(function) if is_operator(op, "prim::fork", "prim::awaitable"))
    return [op for op in forks if op.regions]


def open_forks(function: FuncOp) -> None:
    """Let each subgraph use the operands of its op directly."""
    for op in _forks(function):
        replace_uses(dict(zip(op.regions[0].block.args, op.operands)))
        set_arguments(op.regions[0], ())
        op.operands = ()


def close_forks(function: FuncOp) -> None:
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
            argument.location = origin_of(op).named(name_of(value)).location
        replacements = cast("dict[SSAValue, SSAValue]", dict(zip(captured, arguments)))
        for user in inner:
            remap_operands(user, replacements)
        op.operands = captured
