"""Which rule of the general form stands in for which plain one."""

from xdsl.ir import Operation

from ....analysis.dominance import describe
from ....dialects.diagnostics import PassDiagnostic
from .._action import Action
from .._rules import rule_for
from .._rules.edit import decide_edit
from .._rules.items import decide_items
from .._rules.maybe_view import decide_maybe_view
from .._rules.read import decide_identity
from .._rules.region import decide_region, region_refusal
from .._rules.reshape import decide_reshape
from .._rules.view import decide_view
from .._rules.write import decide_write
from .._trace import Rule, Trace
from . import _container_rules, _tensor_rules


def _region(op: Operation, trace: Trace) -> Action:
    """Any handle may lead outside of the region."""
    action = decide_region(op, trace)
    for storage, write in action.span.assigned.items():
        if storage.found in trace.known.conflicts:
            raise region_refusal(op, write)
    return action


_INSTEAD_OF: dict[Rule, Rule] = {
    decide_view: _tensor_rules.view,
    decide_maybe_view: _tensor_rules.maybe_view,
    decide_reshape: _tensor_rules.reshape,
    decide_write: _tensor_rules.write,
    decide_identity: _tensor_rules.identity,
    decide_edit: _container_rules.edit,
    decide_items: _container_rules.items,
    decide_region: _region,
}


def decide(op: Operation, trace: Trace) -> Action | None:
    plain = rule_for(op, trace)
    own = _INSTEAD_OF.get(plain)
    action = (own and own(op, trace)) or plain(op, trace)
    trace.touch((*op.operands, *op.results))
    return action


def require_no_escape(trace: Trace) -> None:
    """What an object or an unknown op keeps is a real tensor, which no handle leads to."""
    for op, value in trace.escapes:
        for place in trace.refs.places(value):
            for group in trace.groups.within(place.storage.found):
                if conflict := trace.known.conflicts.get(group):
                    message = f"{describe(value)} is kept here, and may be written afterwards"
                    raise PassDiagnostic(message, op, conflict.notes())
