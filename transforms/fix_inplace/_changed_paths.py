"""Makes each write-back of state run only on the paths that have changed the state."""

from typing import cast

from xdsl.ir import Block, Operation, OpResult, SSAValue

from ...analysis.attributes.accesses import is_created
from ...dialects import nn
from ...dialects.core.control_ops import terminator
from ...dialects.editing import move_before, ops_of, set_results
from ..emitter import Emitter

_Flag = bool | SSAValue
"""Whether a value differs from the attribute's first one. True is always safe."""

_MOST_JOINS = 50


def _through(value: SSAValue, kind: str) -> SSAValue:
    return value.owner.operands[0] if nn.is_operator(value.owner, kind) else value


class _Flags:
    """Threads a flag beside the value that one write-back stores."""

    def __init__(self, builder: Emitter, write_back: Operation) -> None:
        self._builder = builder
        self._write_back = write_back
        self._known: dict[SSAValue, _Flag] = {}

    def _is_first(self, value: SSAValue) -> bool:
        op, read = self._write_back, value.owner
        if type(op) is nn.SetAttrOp:
            return type(read) is nn.GetAttrOp and (read.object, read.label) == (op.object, op.label)
        return _through(value, "aten::clone") is _through(op.operands[0], "aten::detach")

    def of(self, value: SSAValue, room: int = _MOST_JOINS) -> _Flag:
        if value not in self._known:
            op, flag = value.owner, not self._is_first(value)
            if room and type(value) is OpResult and type(op) is nn.IfOp:
                flag = self._after_if(op, value.index, room - 1)
            elif room and type(value) is OpResult and type(op) is nn.LoopOp:
                flag = self._after_loop(op, value.index, room - 1)
            self._known[value] = flag
        return self._known[value]

    def _after_if(self, op: nn.IfOp, index: int, room: int) -> _Flag:
        ends = [terminator(region) for region in op.regions]
        then, otherwise = flags = [self.of(end.operands[index], room) for end in ends]
        if then is otherwise:
            return then
        if then is True and otherwise is False:
            return op.condition
        for end, flag in zip(ends, flags):
            end.operands = [*end.operands, self._builder.value(flag)]
        return set_results(op, [*op.results, nn.BOOL])[-1]

    def _after_loop(self, op: nn.LoopOp, index: int, room: int) -> _Flag:
        if (first := self.of(op.initial[index], room)) is True:
            return True
        end, argument, last = terminator(op.body), op.carried[index], op.yields[index]
        self._known[argument] = op.block.insert_arg(nn.BOOL, len(op.block.args))
        op.operands = [*op.operands, self._builder.value(first)]
        # The place is taken before the body is looked at, which may add another.
        position, result = len(end.operands), set_results(op, [*op.results, nn.BOOL])[-1]
        end.operands = [*end.operands, op.operands[-1]]
        end.operands[position] = self._builder.value(self.of(last, room))
        return result


def _is_write_back(op: Operation) -> bool:
    if type(op) is nn.SetAttrOp:
        return not is_created(op.object)
    is_copy = nn.is_operator(op, "aten::copy_")
    return is_copy and type(_through(op.operands[0], "aten::detach").owner) is nn.GetAttrOp


def guard_write_backs(function: Operation) -> None:
    block = function.regions[0].block
    builder = Emitter(block)
    for op in filter(_is_write_back, ops_of(block)):
        stored = op.operands[1]
        flag = _Flags(builder, op).of(
            stored if type(op) is nn.SetAttrOp else _through(stored, "aten::detach")
        )
        if isinstance(flag, bool):
            continue
        guard = op.prev_op
        if not (type(guard) is nn.IfOp and guard.condition is flag and _only_writes_back(guard)):
            arms = Block([nn.YieldOp()]), Block([nn.YieldOp()])
            guard = nn.IfOp(flag, (), *arms, nn.origin_of(op).named())
            block.insert_op_before(guard, op)
        move_before(op, terminator(guard.regions[0]))


def _only_writes_back(branch: Operation) -> bool:
    return not branch.results and _is_write_back(cast(Operation, branch.regions[0].block.first_op))
