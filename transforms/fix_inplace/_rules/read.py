"""An op that only looks at its operands is given their current values."""

from dataclasses import dataclass

from xdsl.ir import Operation

from ....dialects import nn
from ....dialects.schemas.kinds import IDENTITY_TESTS
from .._action import Action, Workspace
from .._trace import Trace


@dataclass(frozen=True)
class Read(Action):
    """The op stays. Each tracked result is the first value of a storage."""

    def rewrite(self, out: Workspace) -> None:
        out.refresh(self.op)
        if (following := self.op.next_op) is None:
            return
        out.builder.point = following
        for result in self.op.results:
            if result in out.memory.refs.by_value:
                out.memory.define_new(result, result)
                out.boundary.protect(result)


@dataclass(frozen=True)
class Drop(Action):
    """The op goes, since its results stand for what is known already."""

    def rewrite(self, out: Workspace) -> None:
        out.removed.append(self.op)


def decide_read(op: Operation, trace: Trace) -> Action:
    if not nn.is_operator(op, "prim::Uninitialized"):
        trace.define_results(op)
    return Read(op)


def decide_identity(op: nn.OperatorOp, trace: Trace) -> Action:
    # Tensors that are still read share a storage just if they did before.
    if op.kind in IDENTITY_TESTS or (op.kind == "aten::is_set_to" and trace.options.strides):
        return Read(op)
    raise trace.refusal(op, f"{op.kind} asks for the identity of something that is written")


def hand_over_operands(op: Operation, trace: Trace) -> None:
    """An attribute keeps what it is set to, and an unknown op may keep what it is given."""
    keeps = type(op) is nn.SetAttrOp or op in trace.groups.exposing
    if keeps and op not in trace.final_stores:
        for operand in op.operands:
            trace.escape(op, operand)


def decide_unknown(op: Operation, trace: Trace) -> Action:
    """For an op with no schema."""
    hand_over_operands(op, trace)
    return decide_read(op, trace)
