"""Makes the plan for a function, or says why there is none."""

import math
from collections.abc import Sequence
from typing import cast

from xdsl.ir import Operation

from ...analysis.aliases.classes import reachable
from ...analysis.dominance import describe
from ...dialects import nn
from ...dialects.diagnostics import PassDiagnostic
from ...dialects.schemas.kinds import CALLS, RESIZES
from ._conflicts import Simulation
from ._groups import Group, Groups, is_tensor
from ._plan import Options, Plan, conflict_notes
from ._refs import Storage
from ._timeline import Timeline
from ._trace import trace
from ._twins import changes_layout
from .promote_state import Slot


def decide(function: Operation, groups: Groups, options: Options, slots: Sequence[Slot]) -> Plan:
    """Assume that every snapshot is right; make a group general if one is not, and look again."""
    plan = Plan(function, groups, options, slots)
    while True:
        timeline = trace(plan)
        for storage, op in timeline.replaced_under_views():
            if nn.is_operator(op, *RESIZES):
                message = f"{op.kind} changes a storage that has views"
                raise PassDiagnostic(message, op, [("the tensor is defined here", storage.value)])
            timeline.make_general(storage.found, op)
        if timeline.is_stale:
            continue
        _find_reached(plan, timeline)
        _find_written_back(plan)
        if timeline.has_links:
            simulation = Simulation(groups, timeline.escaped)
            simulation.run(timeline.events)
            for group, (write, other) in simulation.conflicts.items():
                timeline.make_general(
                    group, write, None if other is timeline.escaped else other.value
                )
        if not timeline.is_stale:
            _require_known_holders(plan, timeline)
            plan.may_refuse |= bool(plan.general)
            return plan


def _find_reached(plan: Plan, timeline: Timeline) -> None:
    plan.reached = {}
    within = plan.groups.within
    stores_seen: set[Group] = set()
    for written, op in timeline.writes:
        group, pending = written.found, [written]
        while pending:
            storage = pending.pop()
            if group in plan.reached.get(storage, ()) or group not in within(storage.found):
                continue
            plan.reached.setdefault(storage, {})[group] = op
            pending += [place.storage for place in storage.sources]
            if storage.found is not group and group not in stores_seen:
                stores_seen.add(group)
                pending += [place.storage for place in timeline.stored]


def _find_written_back(plan: Plan) -> None:
    arguments = (plan.refs.get(value) for value in plan.function.regions[0].block.args)
    plan.written_inputs = [r for r in arguments if type(r) is Storage and r in plan.reached]
    values = [] if plan.options.inputs == "clone" else [s.value for s in plan.written_inputs]
    for slot in plan.slots:
        # An attribute that is bound to something else lets go of its old value.
        if slot.read is not None and slot.store is None:
            values.append(slot.read.result)
    found = (plan.refs.get(value) for value in values)
    plan.written_back = [ref for ref in found if type(ref) is Storage and ref in plan.reached]
    for storage in plan.written_back:
        storage.last = math.inf


def _require_known_holders(plan: Plan, timeline: Timeline) -> None:
    """Refuse writes that something outside the function would have to see."""
    for op, value in timeline.escapes:
        for place in timeline.refs.places(value):
            for group in plan.groups.within(place.storage.found):
                if group in plan.general:
                    message = f"{describe(value)} is kept here, and may be written afterwards"
                    raise PassDiagnostic(message, op, conflict_notes(*plan.general[group]))
    state = {slot.read for slot in plan.slots}
    aliases = plan.groups.aliases
    given = set(reachable(map(aliases.class_of, plan.function.regions[0].block.args)))
    for storage in timeline.storages:
        owner, writes = storage.value.owner, plan.reached.get(storage, {})
        if type(owner) is nn.GetAttrOp and owner not in state:
            # What is stored in a new object has escaped, so no later write reaches it.
            holder = aliases.class_of(owner.object)
            is_new = holder not in given and holder.exposed_by not in plan.groups.exposing
            if writes or not (is_new or nn.is_operator(owner.object.owner, "prim::CreateObject")):
                write = next(iter(writes.values()), plan.groups.within(storage.found)[0].writes[0])
                message = f"cannot tell whose attribute {owner.attribute_name!r} this write changes"
                raise PassDiagnostic(message, write, [("the attribute is read here", owner)])
        elif not writes:
            continue
        elif type(owner) in (nn.ConstantOp, nn.InitializerOp):
            message = "this writes a constant, which keeps the change for the next call"
            notes = [("the constant is here; make it an input or an attribute", storage.value)]
            raise PassDiagnostic(message, next(iter(writes.values())), notes)
        elif owner in plan.groups.exposing:
            raise opaque_refusal(cast(Operation, owner), next(iter(writes.values())))
        elif owner is plan.function.regions[0].block and plan.options.inputs == "copy-back":
            _require_same_shape(storage, writes)


def _require_same_shape(storage: Storage, writes: dict[Group, Operation]) -> None:
    for op in (op for group in writes for op in group.writes if changes_layout(op)):
        what = "tensor" if is_tensor(storage.type) else "item"
        message = f"this may change how an input {what} views its data, which cannot be copied back"
        raise PassDiagnostic(message, op, [("the input is here; try inputs=return", storage.value)])


def opaque_refusal(opaque: Operation, write: Operation) -> PassDiagnostic:
    kind = opaque.kind if type(opaque) is nn.OperatorOp else opaque.name
    what = "an attribute that is set" if type(write) is nn.SetAttrOp else "what is written"
    if kind in (*CALLS, "nn.call"):
        cause = "a call whose body is not in the file"
        advice = "dump `inlined_graph` instead, or give the .pt file"
    else:
        cause = f"{kind}, which has no schema"
        advice = f'if it only reads and returns new tensors, say fix-inplace{{pure="{kind}"}}'
    message = f"cannot remove this write: {what} here also passes through {cause}"
    return PassDiagnostic(message, write, [(f"it passes through here; {advice}", opaque)])
