"""Works around a fault in PyTorch's interpreter.

It runs a loop with one result as part of the op that uses the result, after that op's other
operands have been loaded. If the loop's body reads one of them too, it moves the value away, and
later iterations see None. An op with a side effect after the loop keeps the two apart.
"""

from xdsl.ir import Operation, SSAValue

from ...dialects.editing import ops_under
from ...dialects.nn import ConstantOp, LoopOp

BARRIER = "ops.prim.TimePoint()"
"""The op that is put after such a loop. It reads the clock: a side effect that does no harm."""


def _only_user(op: Operation) -> Operation | None:
    """The next op, if it is the only user of the only result that is used."""
    used = [result for result in op.results if result.first_use is not None]
    following = op.next_op
    while type(following) is ConstantOp:
        following = following.next_op
    return following if len(used) == 1 and used[0].get_user_of_unique_use() is following else None


def needs_barrier(loop: LoopOp) -> bool:
    if any(argument is yielded for argument, yielded in zip(loop.carried, loop.yields)):
        return True  # PyTorch stops carrying a value that never changes, which may leave just one.
    loaded: set[SSAValue] = set()
    op: Operation = loop
    while (user := _only_user(op)) is not None:
        if type(user) is LoopOp:
            return True  # Looking further would be quadratic in a row of loops.
        loaded.update(value for value in user.operands if type(value.owner) is not ConstantOp)
        op = user
    return bool(loaded) and any(not loaded.isdisjoint(o.operands) for o in ops_under(loop))
