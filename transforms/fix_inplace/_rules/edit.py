"""A list or dict that is changed is a storage too: each change builds a new one."""

from dataclasses import dataclass

from ....analysis.aliases.observers import has_tensor_keys
from ....dialects import nn
from ....dialects.core import types
from ....dialects.diagnostics import PassDiagnostic
from ....dialects.schemas.kinds import aten
from .._action import Action, Workspace
from .._containers import changed
from .._refs import Storage
from .._trace import Trace
from .write import follow_results

_HAVE_PURE_FORMS = aten("append extend add_ insert _set_item clear reverse")
"""Whatever the items are."""


@dataclass(frozen=True)
class Edit(Action):
    """An operator that changes a list or a dict."""

    op: nn.OperatorOp
    container: Storage

    def rewrite(self, out: Workspace) -> None:
        op = self.op
        new, item = changed(out.builder, op.kind, *map(out.memory.read, op.operands))
        out.builder.set(self.container, new)
        if item is not None:
            out.memory.define(op.results[0], item)
        out.removed.append(op)


def decide_edit(op: nn.OperatorOp, trace: Trace) -> Edit:
    given = op.operands[0].type
    if not isinstance(given, types.ListType | types.DictType) or has_tensor_keys(given):
        raise PassDiagnostic(f"{op.kind} has no pure form for this operand", op)
    container = trace.place(op.operands[0]).storage
    trace.may_refuse |= op.kind not in _HAVE_PURE_FORMS
    trace.write(container, op)
    if places := trace.places(op.operands[1:]):
        trace.stored += places
        trace.store(container, places)
    follow_results(op, trace, tuple(op.operands))
    return Edit(op, container)
