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


def _used_results(op: Operation) -> list[SSAValue]:
    return [result for result in op.results if result.first_use is not None]


def _is_inner_node(op: Operation) -> bool:
    """Whether `op` may be run as a part of the op that uses its result, or not at all."""
    used = _used_results(op)
    return len(used) < 2 and all(result.has_one_use() for result in used)


def needs_barrier(loop: LoopOp) -> bool:
    """The loop's own uses are not counted: PyTorch may find all but one of them dead."""
    if any(argument is yielded for argument, yielded in zip(loop.carried, loop.yields)):
        return True  # PyTorch stops carrying a value that never changes, which may leave just one.
    derived, loaded = set(_used_results(loop)), set[SSAValue]()
    op: Operation | None = loop
    while derived and (op := op.next_op) is not None:
        if type(op) is ConstantOp:
            continue
        is_user = not derived.isdisjoint(op.operands)
        if type(op) is LoopOp:
            if is_user or (_used_results(op) and _is_inner_node(op)):
                return True  # Looking further would be quadratic in a row of loops.
            break
        if is_user:
            loaded.update(value for value in op.operands if type(value.owner) is not ConstantOp)
            derived.update(op.results)
        if not _is_inner_node(op):
            break
    return bool(loaded) and any(not loaded.isdisjoint(o.operands) for o in ops_under(loop))
