"""An operator such as `t_` or `resize_` changes what one tensor views, and no other."""

from dataclasses import dataclass

from xdsl.ir import Operation

from ....dialects import nn
from ....dialects.core.operator_op import constant_ints
from ....dialects.diagnostics import PassDiagnostic
from ....dialects.schemas.kinds import CASTS, RESIZES, aten
from .._action import Action, Workspace
from .._refs import Lvalue, Storage, View
from .._trace import Trace
from .._twins import pure_form
from .write import follow_results, require_pure_form

_MAY_BE_THE_PARENT = CASTS | aten("real conj")


@dataclass(frozen=True)
class Rename(Action):
    """From here on, the tensor is a view of what it was."""

    view: View

    def rewrite(self, out: Workspace) -> None:
        memory = out.memory
        memory.views.operands[self.view] = [memory.read(v) for v in self.op.operands[1:]]
        memory.refs.renamed[self.view.parent] = self.view
        out.removed.append(self.op)


@dataclass(frozen=True)
class Replace(Action):
    """A storage whose views are not used again gets a value of another shape."""

    op: nn.OperatorOp
    target: Lvalue

    def rewrite(self, out: Workspace) -> None:
        op = self.op
        operands = [out.memory.read(operand) for operand in op.operands]
        out.builder.origin = nn.origin_of(op)
        (value,) = pure_form(out.builder, op, operands, op.result_types).written
        out.builder.set(self.target, value)
        out.removed.append(op)


def decide_reshape(op: nn.OperatorOp, trace: Trace) -> Action:
    target = note_reshape(op, trace)
    storage = target.storage
    if op.kind in RESIZES:
        _require_resizable(op, target, trace)
    else:
        may_be_parent = type(target) is View and target.op.kind in _MAY_BE_THE_PARENT
        if op.kind in ("aten::as_strided_", "aten::set_") or may_be_parent:
            trace.conflict(storage.found, op)
        elif target.block is op.parent and (type(target) is View or storage.has_views):
            view = trace.refs.renamed[target] = View(target, op, op.results[0], 0, False)
            follow_results(op, trace)
            return Rename(op, view)
        elif type(target) is View:
            trace.conflict(storage.found, op)
    trace.replace(storage, op)
    follow_results(op, trace)
    return Replace(op, target)


def note_reshape(op: nn.OperatorOp, trace: Trace) -> Lvalue:
    """Note the write, and give its target."""
    require_pure_form(op, trace)
    target = trace.place(op.operands[0])
    storage = target.storage
    trace.write(storage, op)
    if op.kind == "aten::set_":
        storage.sources = [*storage.sources, *trace.places(op.operands[1:])]
    return target


def shared_resize_refusal(op: nn.OperatorOp, trace: Trace) -> PassDiagnostic:
    return trace.refusal(op, f"{op.kind} changes a storage that other tensors may share")


def _require_resizable(op: nn.OperatorOp, target: Lvalue, trace: Trace) -> None:
    if type(target) is not Storage or target.sources:
        raise shared_resize_refusal(op, trace)
    earlier = [o for _, o in trace.replaced.get(target, ()) if nn.is_operator(o, *RESIZES)]
    if (earlier or len(trace.loops) > target.loops) and not _is_overwritten(op):
        message = f"{op.kind} may bring back elements that an earlier one dropped"
        raise PassDiagnostic(message, op, [("it is here", o) for o in earlier[-1:]])


def _is_overwritten(resize: Operation) -> bool:
    """As in `x.resize_(n).zero_()`, or in `x.resize_(0)`, after which there is nothing to see."""
    following = resize.next_op
    while type(following) is nn.ConstantOp:
        following = following.next_op
    if nn.is_operator(following, "aten::zero_", "aten::fill_", "aten::copy_"):
        return following.operands[0] in (resize.operands[0], resize.results[0])
    return 0 in (constant_ints(resize.operands[1]) or ())
