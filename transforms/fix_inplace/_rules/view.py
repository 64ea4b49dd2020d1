"""A view is remembered as a step from its parent, and taken again when its storage has changed."""

from dataclasses import dataclass

from ....dialects import nn
from ....dialects.core.origins import ON_CONTIGUOUS
from ....dialects.schemas.kinds import OVERLAPPING
from .._action import Action, Workspace
from .._groups import is_group
from .._refs import View
from .._trace import Trace
from .._traits import reinterprets
from .read import Read


@dataclass(frozen=True)
class TakeView(Action):
    """The op stays for as long as something reads the view before the next write."""

    views: tuple[View, ...]

    def rewrite(self, out: Workspace) -> None:
        operands = out.refresh(self.op)
        out.maybe_unused.append(self.op)
        if nn.is_operator(self.op, "aten::view_as_real"):  # Only its replay allows for `conj`.
            out.memory.views.operands[self.views[0]] = ()
            return
        for view in self.views:
            out.memory.views.taken(view, operands[1:])


def decide_view(op: nn.OperatorOp, trace: Trace) -> Action:
    parent = trace.place(op.operands[0])
    if op.kind == "aten::as_strided" and ON_CONTIGUOUS not in nn.origin_of(op).notes:
        # It can reach elements outside of its operand.
        group = parent.storage.found
        trace.conflict(group, group.writes[0], op.results[0])
    trace.may_refuse |= reinterprets(op)
    views: list[View] = []
    for index, result in enumerate(op.results):
        view = View(parent, op, result, index, op.kind in OVERLAPPING)
        trace.take_view(view)
        is_edited_list = view.is_pieces and is_group(trace.tracked[result])
        if is_edited_list or op.kind == "prim::ConstantChunk":
            trace.define_results(op, op.operands[:1])
            return Read(op)
        trace.by_value[result] = view
        views.append(view)
    return TakeView(op, tuple(views))
