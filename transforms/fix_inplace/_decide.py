"""Makes the plan for a function, or says why there is none."""

import math
from collections.abc import Sequence
from types import MappingProxyType

from xdsl.ir import Operation

from ...dialects import nn
from ...dialects.diagnostics import PassDiagnostic
from ...dialects.schemas.kinds import RESIZES
from ..promote_state import Slot
from . import _general, _rules
from ._conflicts import Simulation
from ._groups import Group, Groups
from ._plan import Options, Plan
from ._refs import Storage
from ._refusals import require_known_holders
from ._trace import Lessons, Trace

_Reached = dict[Storage, dict[Group, Operation]]


def decide(function: Operation, groups: Groups, options: Options, slots: Sequence[Slot]) -> Plan:
    """Assume that every snapshot is right. If one is not, trace again with its group general."""
    known = Lessons({}, frozenset())
    while True:
        rule = _general.decide if known.conflicts else _rules.decide
        trace = Trace(groups, options, slots, known, rule)
        actions = trace.function(function)
        _find_reshaped_under_views(trace)
        if trace.lessons() == known:
            reached = _find_reached(trace)
            arguments = map(trace.by_value.get, function.regions[0].block.args)
            inputs = tuple(ref for ref in arguments if type(ref) is Storage and ref in reached)
            written_back = _find_written_back(trace, inputs, slots, reached)
            _test_snapshots(trace, written_back)
            if trace.lessons() == known:
                break
        known = trace.lessons()
    plan = Plan(
        function=function,
        groups=groups,
        options=options,
        slots=tuple(slots),
        actions=actions,
        refs=MappingProxyType(trace.by_value),
        conflicts=MappingProxyType(known.conflicts),
        reached=MappingProxyType(reached),
        written_inputs=inputs,
        written_back=written_back,
        may_refuse=trace.may_refuse or bool(known.conflicts),
    )
    _general.require_no_escape(trace)
    require_known_holders(plan, trace.storages)
    return plan


def _find_reshaped_under_views(trace: Trace) -> None:
    for storage, op in trace.replaced_under_views():
        if nn.is_operator(op, *RESIZES):
            message = f"{op.kind} changes a storage that has views"
            raise PassDiagnostic(message, op, [("the tensor is defined here", storage.value)])
        trace.conflict(storage.found, op)


def _test_snapshots(trace: Trace, written_back: Sequence[Storage]) -> None:
    for storage in written_back:
        storage.last = math.inf
    if trace.has_snapshots:
        simulation = Simulation(trace.groups, trace.escaped)
        simulation.run(trace.events)
        for group, (write, other) in simulation.conflicts.items():
            trace.conflict(group, write, None if other is trace.escaped else other.value)


def _find_reached(trace: Trace) -> _Reached:
    reached: _Reached = {}
    within = trace.groups.within
    stores_seen: set[Group] = set()
    for written, op in trace.writes:
        group, pending = written.found, [written]
        while pending:
            storage = pending.pop()
            if group in reached.get(storage, ()) or group not in within(storage.found):
                continue
            reached.setdefault(storage, {})[group] = op
            pending += [place.storage for place in storage.sources]
            if storage.found is not group and group not in stores_seen:
                stores_seen.add(group)
                pending += [place.storage for place in trace.stored]
    return reached


def _find_written_back(
    trace: Trace, inputs: Sequence[Storage], slots: Sequence[Slot], reached: _Reached
) -> Sequence[Storage]:
    values = [] if trace.options.inputs == "clone" else [storage.value for storage in inputs]
    for slot in slots:
        # An attribute that is bound to something else lets go of its old value.
        if slot.read is not None and slot.store is None:
            values.append(slot.read.result)
    found = map(trace.by_value.get, values)
    return tuple(ref for ref in found if type(ref) is Storage and ref in reached)
