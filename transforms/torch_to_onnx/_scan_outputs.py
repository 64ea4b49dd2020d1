"""Turns a list that a loop fills, and that is then stacked, into a scan output of that loop."""

from typing import cast

from xdsl.ir import Operation

from ...dialects.core.control_ops import terminator
from ...dialects.editing import erase, ops_under, replace_uses, set_arguments, set_results
from ...dialects.nn import FuncOp, LoopOp, is_operator

_STACKS = {"axis": 0, "new_axis": 1}


def _stack_of(loop: LoopOp, position: int) -> Operation | None:
    """The op that stacks a carried list, if it gains one item a turn and has no other use."""
    insert = loop.carried[position].get_user_of_unique_use()
    stack = loop.results[position].get_user_of_unique_use()
    yielded = loop.yields[position]
    is_filled = (
        is_operator(loop.operands[2 + position].owner, "onnx::SequenceEmpty")
        and is_operator(insert, "onnx::SequenceInsert")
        and len(insert.operands) == 2
        and yielded.owner is insert
        and yielded.has_one_use()
    )
    is_stacked = is_operator(stack, "onnx::ConcatFromSequence") and stack.attrs == _STACKS
    # Under a branch, the items need not be fit to be stacked.
    return stack if is_filled and is_stacked and stack and stack.parent is loop.parent else None


def _scan(loop: LoopOp) -> None:
    positions = range(loop.carried_count)
    stacks = {position: stack for position in positions if (stack := _stack_of(loop, position))}
    if not stacks:
        return
    kept, count = [position for position in positions if position not in stacks], len(stacks)
    yields, initial, results = loop.yields, list(loop.initial), list(loop.results)
    inserts = [cast(Operation, yields[position].owner) for position in stacks]
    terminator(loop.body).operands = [
        loop.next_condition,
        *(yields[position] for position in kept),
        *loop.scanned_yields,
        *(insert.operands[1] for insert in inserts),
    ]
    for op in inserts:
        erase(op)
    set_arguments(loop.body, [*loop.block.args[:2], *(loop.carried[position] for position in kept)])
    stacked = [stack.results[0] for stack in stacks.values()]
    old = [*(results[position] for position in kept), *loop.scanned_results]
    replace_uses(dict(zip(stacked, set_results(loop, [*old, *(x.type for x in stacked)])[-count:])))
    loop.operands = [*loop.operands[:2], *(initial[position] for position in kept)]
    for op in stacks.values():
        erase(op)


def use_scan_outputs(function: FuncOp) -> None:
    for op in ops_under(function):
        if type(op) is LoopOp:
            _scan(op)
