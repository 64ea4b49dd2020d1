"""An item is followed into and out of a container where that is certain, and is else a snapshot."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from xdsl.ir import Attribute, SSAValue

from ....analysis.aliases.observers import has_tensor_keys
from ....dialects import nn
from ....dialects.core import types
from ....dialects.schemas.kinds import CASTS, CONSTRUCTS, ITEM_READS, PROJECTIONS, UNPACKS, aten
from ....dialects.schemas.schema import TYPE_VARIABLES, Schema, mentions
from .._action import Action, Workspace
from .._groups import is_group
from .._refs import Bundle, Ref, View
from .._trace import Trace
from .read import Drop, Read
from .view import decide_view

_LOOK_AT_NO_ITEM = aten("len keys __contains__")


@dataclass(frozen=True)
class Build(Action):
    """A bundle is built, and is built again for a reader once a member has changed."""

    bundle: Bundle

    def rewrite(self, out: Workspace) -> None:
        out.builder.set(self.bundle, (out.refresh(self.op), self.op.results[0]))
        out.maybe_unused.append(self.op)


@dataclass(frozen=True)
class Pick(Action):
    """The results are these members of a bundle."""

    members: Sequence[SSAValue]

    def rewrite(self, out: Workspace) -> None:
        for result, member in zip(self.op.results, self.members):
            if member not in out.memory.refs.by_value:
                out.memory.define_new(result, out.memory.read(member))
        out.removed.append(self.op)


@cache
def handles_items(schema: Schema) -> bool:
    """Whether an operator moves or counts the items of containers without looking into them."""
    kind = schema.kind
    if kind in CONSTRUCTS or kind in PROJECTIONS or kind in CASTS:
        return True
    if kind in _LOOK_AT_NO_ITEM and schema.is_generic:
        return True
    keeps = any(mentions(result.pattern, TYPE_VARIABLES) for result in schema.returns)
    return keeps or (kind == "aten::sorted" and schema.overload == "Tensor")


def decide_items(op: nn.OperatorOp, trace: Trace) -> Action:
    source = trace.refs.get(op.operands[0]) if op.operands else None
    if op.kind in CONSTRUCTS:
        action = _decide_construct(op, trace)
    elif op.kind in CASTS and source is not None:
        action = _decide_cast(op, source, trace)
    elif isinstance(source, Bundle):
        action = _decide_pick(op, source, trace)
    else:
        is_piece = type(source) is View and source.is_pieces
        takes_one = op.kind in ("prim::ListUnpack", "aten::__getitem__")
        action = decide_view(op, trace) if is_piece and takes_one else None
    return action or decide_snapshots(op, trace)


def decide_snapshots(op: nn.OperatorOp, trace: Trace) -> Action:
    """The results may be, or may hold, anything that the operands do."""
    if any(has_tensor_keys(value.type) for value in (*op.operands, *op.results)):
        raise trace.refusal(op, "a dict with tensors as keys holds something that is written")
    trace.define_results(op, op.operands[:])
    return Read(op)


def _decide_construct(op: nn.OperatorOp, trace: Trace) -> Action | None:
    found = trace.tracked.get(op.results[0])
    if op.kind == "prim::DictConstruct" or (found is not None and is_group(found)):
        return None
    bundle = trace.by_value[op.results[0]] = Bundle(op, tuple(op.operands))
    return Build(op, bundle)


def changes_nothing(cast: nn.OperatorOp, source: Ref) -> bool:
    return isinstance(source, Bundle) or type(source.value.type) is type(cast.results[0].type)


def _decide_cast(op: nn.OperatorOp, source: Ref, trace: Trace) -> Action | None:
    if changes_nothing(op, source):
        trace.by_value[op.results[0]] = source
        return Drop(op)
    wider = trace.place(op.operands[0]).value.type
    if isinstance(wider, types.OptionalType) or _is_only_choice(op.results[0].type, wider):
        return decide_view(op, trace)
    return None


def _is_only_choice(narrow: Attribute, union: Attribute) -> bool:
    """Whether `narrow` is all that can be written of what a `Union` may hold."""
    if not isinstance(union, types.OpaqueType) or union.labels != ("Union",):
        return False
    return [choice for choice in union.elements if types.is_mutable(choice)] == [narrow]


def _decide_pick(op: nn.OperatorOp, bundle: Bundle, trace: Trace) -> Action | None:
    members = bundle.members
    if op.kind in ITEM_READS:
        index = nn.constant_of(op.operands[1])
        if type(index) is not int or not -len(members) <= index < len(members):
            return None
        members = [members[index]]
    elif op.kind not in UNPACKS or len(members) != len(op.results):
        return None
    for result, member in zip(op.results, members):
        if (ref := trace.refs.get(member)) is None:
            trace.define(result, op.parent)
        else:
            trace.by_value[result] = ref
    return Pick(op, members)
