"""The writer follows `_foreach_add_` with a loop that copies each tensor onto itself.

That keeps PyTorch from dropping the write. Here it would only hide which tensors the list holds.
"""

from xdsl.ir import Operation, SSAValue

from ...analysis.aliases.graph import lists_with_written_items
from ...dialects.editing import erase, ops_of
from ...dialects.nn import LoopOp, OperatorOp, is_operator


def drop_self_copies(write: OperatorOp) -> None:
    for written in lists_with_written_items(write):
        length = write.next_op
        if not is_operator(length, "aten::len") or not length.results[0].has_one_use():
            return
        loop = length.next_op
        if type(loop) is not LoopOp or not _only_copies_items(loop, written):
            return
        if length.operands[0] is written and loop.operands[0] is length.results[0]:
            erase(loop)
            erase(length)


def _only_copies_items(loop: LoopOp, items: SSAValue) -> bool:
    body: list[Operation] = ops_of(loop.block)[:-1]
    if loop.results or len(body) != 2:
        return False
    read, copy = body
    return (
        is_operator(read, "aten::__getitem__")
        and is_operator(copy, "aten::copy_")
        and list(read.operands) == [items, loop.block.args[0]]
        and list(copy.operands)[:2] == [read.results[0]] * 2
    )
