"""Dead ops, results and carried values."""

from collections.abc import Sequence
from typing import cast

from xdsl.ir import BlockArgument, Operation, OpResult, SSAValue

from ...dialects.core.control_ops import terminator
from ...dialects.core.effects import Effect, effect_of
from ...dialects.core.operation import NNOperation
from ...dialects.editing import ops_under
from ...dialects.nn import FuncOp, IfOp, LoopOp, OperatorOp, YieldOp
from ..rewriting import Edits
from ._editor import is_onnx_value

_FIRST_OPSET_WITHOUT_CARRIED = 11


def keep_results(op: Operation, kept: Sequence[int], edits: Edits) -> None:
    """Drop the other results of an `if` or a `loop`, with what feeds them."""
    results = list(op.results)
    shift = type(op) is LoopOp
    for region in op.regions:
        last = terminator(region)
        yielded = list(last.operands)
        edits.set_operands(last, [*yielded[:shift], *(yielded[shift + index] for index in kept)])
    if type(op) is LoopOp:
        operands, arguments = list(op.operands), op.block.args
        positions = [0, 1, *(2 + index for index in kept if 2 + index < len(operands))]
        if len(positions) < len(operands):
            edits.set_operands(op, [operands[position] for position in positions])
            edits.set_arguments(op, [arguments[position] for position in positions])
    edits.set_results(op, [results[index] for index in kept])


def must_keep_first_result(op: Operation, kept: Sequence[int], opset: int | None) -> bool:
    """Whether keeping only the results in `kept` would give invalid ONNX.

    An `If` or a `Loop` needs a result, and before opset 11 a `Loop` needs a carried value.
    """
    if not op.results or not is_onnx_value(
        op.block.args[0] if type(op) is LoopOp else op.operands[0]
    ):
        return False
    if type(op) is LoopOp and opset is not None and opset < _FIRST_OPSET_WITHOUT_CARRIED:
        return not kept or kept[0] >= op.carried_count > 0
    return not kept


def _is_needed_for_itself(op: Operation) -> bool:
    effect = effect_of(op)
    if effect is Effect.WRITE and type(op) is OperatorOp and op.opset is not None:
        return False  # Each random ONNX node has a generator of its own.
    return effect >= Effect.WRITE


class _Liveness:
    """Marks what the results and the effects of a function depend on."""

    def __init__(self, by_result: bool) -> None:
        self.live: set[int] = set()
        """The ids of ops, and of the results of ops with regions."""
        self._anchored: set[int] = set()
        self._by_result = by_result
        self._pending: list[SSAValue] = []

    def mark(self, op: Operation) -> None:
        self._mark_op(op)
        self._drain()

    def anchor(self, op: Operation) -> None:
        """Mark `op` and the ops around it. One that is live already may still be in a dead one."""
        while id(op) not in self._anchored and type(op) is not FuncOp:
            self._anchored.add(id(op))
            self.mark(op)
            op = cast(Operation, op.parent_op())

    def mark_value(self, value: SSAValue) -> None:
        self._pending.append(value)
        self._drain()

    def _drain(self) -> None:
        live, pending = self.live, self._pending
        while pending:
            value = pending.pop()
            if type(value) is OpResult:
                op = value.op
                if op.regions:
                    self._mark_result(op, value.index)
                elif id(op) not in live:
                    live.add(id(op))
                    pending += op.operands
            elif type(value) is BlockArgument:
                owner = value.block.parent_op()
                if type(owner) is LoopOp and (index := owner.carried_position(value)) is not None:
                    self._mark_result(owner, index)

    def _is_split(self, op: Operation) -> bool:
        return self._by_result and type(op) in (IfOp, LoopOp)

    def _mark_op(self, op: Operation) -> None:
        if id(op) in self.live:
            return
        self.live.add(id(op))
        lasts = [block.last_op for region in op.regions for block in region.blocks if block.last_op]
        if not self._is_split(op):
            self._pending += op.operands
            for inner in lasts if isinstance(op, NNOperation) else ops_under(op):
                self._mark_op(inner)
            return
        self.live.update(map(id, lasts))
        self._pending.append(op.operands[0])
        if type(op) is LoopOp:
            self._pending += op.condition, op.next_condition

    def _mark_result(self, op: Operation, index: int) -> None:
        self._mark_op(op)
        if not self._is_split(op) or id(op.results[index]) in self.live:
            return
        self.live.add(id(op.results[index]))
        if type(op) is LoopOp:
            self._pending += op.sources_of(index)
        else:
            self._pending += [terminator(region).operands[index] for region in op.regions]


def remove_dead_code(
    func: FuncOp,
    ops: Sequence[Operation],
    opset: int | None,
    edits: Edits,
    *,
    all_ops: bool,
    results: bool,
) -> bool:
    """Remove what the function's results and effects do not depend on.

    With `results`, that includes single results of branches and loops. With `all_ops` every dead op
    goes; without, only the ops that fed nothing but such results.
    """
    liveness = _Liveness(results)
    live = liveness.live
    if not all_ops:
        for op in ops:
            if type(op) is not YieldOp and all(r.first_use is None for r in op.results):
                liveness.anchor(op)
    liveness.mark(func.return_op)
    for op in reversed(ops):
        if _is_needed_for_itself(op):
            liveness.anchor(op)
    joins = [op for op in ops if type(op) in (IfOp, LoopOp)] if results else []

    def kept_by(op: Operation) -> list[int]:
        return [result.index for result in op.results if id(result) in live]

    for op in (*reversed(joins), *joins):
        if id(op) in live and must_keep_first_result(op, kept_by(op), opset):
            liveness.mark_value(op.results[0])
    shrunk = [op for op in joins if id(op) in live and len(kept_by(op)) < len(op.results)]
    for op in shrunk:
        keep_results(op, kept_by(op), edits)
    dead = [op for op in ops if id(op) not in live]
    inside = {id(region.first_block) for op in dead for region in op.regions}
    for op in reversed(dead):
        if id(op.parent) not in inside:
            edits.erase(op)
    return bool(dead or shrunk)
