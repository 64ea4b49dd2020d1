"""The checks on a finished plan."""

from collections.abc import Mapping, Sequence
from typing import cast

from xdsl.ir import Operation

from ...analysis.aliases.classes import reachable
from ...dialects import nn
from ...dialects.diagnostics import PassDiagnostic
from ...dialects.schemas.kinds import CALLS
from ._groups import Group, is_tensor
from ._literals import WrittenConstants
from ._plan import Plan
from ._refs import Storage
from ._twins import changes_layout


def require_known_holders(plan: Plan, storages: Sequence[Storage]) -> None:
    """Refuse writes that something outside the function would have to see."""
    state = {slot.read for slot in plan.slots}
    aliases = plan.groups.aliases
    given = set(reachable(map(aliases.class_of, plan.function.regions[0].block.args)))
    constants = WrittenConstants(plan.function, plan.groups)
    for storage in storages:
        owner, writes = storage.value.owner, plan.reached.get(storage, {})
        if type(owner) is nn.GetAttrOp and owner not in state:
            # What is stored in a new object has escaped, so no later write reaches it.
            holder = aliases.class_of(owner.object)
            is_new = holder not in given and holder.exposed_by not in plan.groups.exposing
            if writes or not (is_new or nn.is_operator(owner.object.owner, "prim::CreateObject")):
                write = next(iter(writes.values()), plan.groups.within(storage.found)[0].writes[0])
                message = f"cannot tell whose attribute {owner.attribute_name!r} this write changes"
                raise PassDiagnostic(message, write, [("the attribute is read here", owner)])
        elif not writes or (type(owner) is nn.ConstantOp and constants.forgets_writes(owner)):
            continue
        elif type(owner) in (nn.ConstantOp, nn.InitializerOp):
            message = "this writes a constant, which keeps the change for the next call"
            notes = [("the constant is here; make it an input or an attribute", storage.value)]
            raise PassDiagnostic(message, next(iter(writes.values())), notes)
        elif owner in plan.groups.exposing:
            raise opaque_refusal(cast(Operation, owner), next(iter(writes.values())))
        elif owner is plan.function.regions[0].block and plan.options.inputs == "copy-back":
            _require_same_shape(storage, writes)


def _require_same_shape(storage: Storage, writes: Mapping[Group, Operation]) -> None:
    for op in (op for group in writes for op in group.writes if changes_layout(op)):
        what = "tensor" if is_tensor(storage.type) else "item"
        message = f"this may change how an input {what} views its data, which cannot be copied back"
        raise PassDiagnostic(message, op, [("the input is here; try inputs=return", storage.value)])


def op_kind(op: Operation) -> str:
    return op.kind if type(op) is nn.OperatorOp else op.name


def opaque_refusal(opaque: Operation, write: Operation) -> PassDiagnostic:
    kind = op_kind(opaque)
    what = "an attribute that is set" if type(write) is nn.SetAttrOp else "what is written"
    if kind in (*CALLS, "nn.call"):
        cause = "a call whose body is not in the file"
        advice = "dump `inlined_graph` instead, or give the .pt file"
    else:
        cause = f"{kind}, which has no schema"
        advice = f'if it only reads and returns new tensors, say fix-inplace{{pure="{kind}"}}'
        advice += "; or load its schema with --import"
    message = f"cannot remove this write: {what} here also passes through {cause}"
    return PassDiagnostic(message, write, [(f"it passes through here; {advice}", opaque)])
