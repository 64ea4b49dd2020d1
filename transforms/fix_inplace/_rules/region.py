"""A region of an unknown op reads current values, and may write only what it makes itself."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from xdsl.ir import Operation, SSAValue

from ....analysis.aliases.graph import captured_by
from ....dialects.core import types
from ....dialects.diagnostics import PassDiagnostic
from ....dialects.editing import ops_of
from .._action import Action, Workspace
from .._conflicts import Simulation
from .._refs import LoopSpan
from .._refusals import op_kind
from .._trace import Trace
from .read import Read, hand_over_operands


@dataclass(frozen=True)
class UnknownRegions(Read):
    """An op that may run its blocks any number of times, and has no way to pass a storage on."""

    blocks: tuple[Sequence[Action], ...]
    span: LoopSpan

    @property
    def bodies(self) -> Sequence[Sequence[Action]]:
        return self.blocks

    def rewrite(self, out: Workspace) -> None:
        blocks = (block for region in self.op.regions for block in region.blocks)
        for block, actions in zip(blocks, self.blocks):
            if block.first_op is not None:
                out.builder.apart(block.first_op, partial(self._block, out, block.args, actions))
        super().rewrite(out)

    @staticmethod
    def _block(out: Workspace, arguments: Sequence[SSAValue], actions: Sequence[Action]) -> None:
        for argument in arguments:
            if argument in out.memory.refs.by_value:
                out.memory.define_new(argument, argument)
        out.run(actions)


def decide_region(op: Operation, trace: Trace) -> UnknownRegions:
    hand_over_operands(op, trace)
    if any(isinstance(result.type, types.OpaqueType) for result in op.results):
        for value in captured_by(op):  # A future or a closure may run the region later.
            trace.escape(op, value)
    span = LoopSpan(trace.position)
    trace.loops.append(span)
    trace.event(Simulation.enter_loop, span)
    blocks: list[Sequence[Action]] = []
    for block in (block for region in op.regions for block in region.blocks):
        for argument in block.args:
            trace.define(argument, block)
        blocks.append(trace.walk(ops_of(block)))
    trace.leave_loop()
    for storage, write in span.assigned.items():
        if storage.start < span.start:
            raise region_refusal(op, write)
    trace.define_results(op)
    return UnknownRegions(op, tuple(blocks), span)


def region_refusal(op: Operation, write: Operation) -> PassDiagnostic:
    message = f"cannot pass this write out of a region of {op_kind(op)}"
    return PassDiagnostic(message, write, [("it is not known how this op runs its regions", op)])
