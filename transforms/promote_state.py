"""Turns attributes into SSA values: each is read once, at the top, and stored once, at the end."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import partial
from typing import cast

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Block, Operation, SSAValue

from ..analysis.attributes.accesses import (
    Access,
    Accesses,
    Member,
    field_of,
    is_access,
    is_created,
)
from ..analysis.dominance import describe
from ..analysis.region_flow import is_branch, loop_shape
from ..dialects import nn
from ..dialects.core import types
from ..dialects.diagnostics import PassDiagnostic
from ..dialects.editing import erase, ops_of, replace_uses
from ..dialects.formats.torchscript.saved_code import SavedCode
from .emitter import Emitter, Variable

_ONLY_NAME_A_VALUE = ("prim::CreateObject", "prim::Uninitialized", "prim::unchecked_cast")


class Slot(Variable):
    """An attribute, with the op that reads it at the top and the one that stores it at the end.

    It has no `read` if its old value is never needed, and no `store` if it is never set.
    """

    def __init__(self, member: Member) -> None:
        super().__init__(types.UNKNOWN, member.path[-1])
        self.member = member
        self.accesses: list[Access] = []
        self.read: nn.GetAttrOp | None = None
        self.store: nn.SetAttrOp | None = None


def attribute_type(accesses: Sequence[Access], module: ModuleOp) -> Attribute:
    """Graph text declares no attributes: one that is never read shows only what is stored in it."""
    read = [op.result.type for op in accesses if type(op) is nn.GetAttrOp]
    stored = [op.value.type for op in accesses if type(op) is nn.SetAttrOp]
    if not stored:  # Of twins, one may be declared optional, and one typed as a value.
        return min(read, key=lambda t: (isinstance(t, types.OptionalType), not types.is_mutable(t)))
    if not read and (declared := SavedCode.of(module).attribute_type(*field_of(accesses[0]))):
        read = [declared]
    given = read or stored
    widest = next((t for t in given if isinstance(t, types.OptionalType)), None)
    found = widest or next((t for t in given if t != nn.NONE), nn.NONE)
    if isinstance(found, nn.AnyTensorType):
        found = nn.REF
    return nn.optional_of(found) if nn.NONE in given and not widest and found != nn.NONE else found


def whole_uses(created: SSAValue) -> list[Operation]:
    """The ops that use an object other than to get or set an attribute."""
    return [use.operation for use in created.uses if use.index or not is_access(use.operation)]


def initialises_object(op: Operation) -> bool:
    """Whether `op` is the only store to an attribute of an object that is built and handed on."""
    if type(op) is not nn.SetAttrOp or not (is_created(op.object) and whole_uses(op.object)):
        return False
    stores = (use.operation for use in op.object.uses if type(use.operation) is nn.SetAttrOp)
    again = any(s is not op and s.label == op.label for s in cast("Iterable[nn.SetAttrOp]", stores))
    return not again and op.parent is cast(Operation, op.object.owner).parent


def _require_known_objects(accesses: Accesses) -> None:
    changes = {
        field_of(op): op
        for op, member in accesses.stores.items()
        if member.key in accesses.rebound and not is_created(member.root)
    }
    for op in accesses.unresolved:
        whose = f"the object whose attribute {op.attribute_name!r}"
        if type(op) is nn.SetAttrOp:
            notes = [("the object is defined here", op.object)]
            raise PassDiagnostic(f"{whose} is set here is chosen at run time", op, notes)
        if store := changes.get(field_of(op)):
            message = f"{whose} is read here is chosen at run time"
            raise PassDiagnostic(message, op, [("the attribute is set here", store)])


def _can_promote(slot: Slot) -> bool:
    root = slot.member.root
    if not is_created(root) or not (users := whole_uses(root)):
        return True
    for op in slot.accesses:
        if type(op) is nn.SetAttrOp and not initialises_object(op):
            message = f"cannot remove this change to {describe(root)}, which is used as a whole"
            raise PassDiagnostic(message, op, [("it is used here", users[0])])
    return False


class _Promotion:
    """The walk that replaces the accesses of slots by their current values."""

    def __init__(self, function: Operation, accesses: Accesses, slots: Sequence[Slot]) -> None:
        self._block = function.regions[0].block
        self._builder = Emitter(self._block)
        self._members = accesses.objects
        self._slots: dict[Operation, Slot] = {op: slot for slot in slots for op in slot.accesses}
        self._created: dict[object, list[Slot]] = {}
        self._stores_inside: dict[Operation, dict[Variable, Operation]] = {}
        """For each op with an access in its regions, a store to each slot that is set there."""
        self._objects: dict[Hashable, SSAValue] = {}
        self._replaced: dict[SSAValue, SSAValue] = {}
        self._placeholders: list[Operation] = []
        for slot in slots:
            if is_created(slot.member.root):
                self._created.setdefault(slot.member.root.owner, []).append(slot)
            for op in slot.accesses:
                outer = op.parent_op()
                while outer is not None and outer is not function:
                    inside = self._stores_inside.setdefault(outer, {})
                    if type(op) is nn.SetAttrOp:
                        inside[slot] = op
                    outer = outer.parent_op()

    def run(self, kept: Sequence[Slot]) -> None:
        builder, ops = self._builder, ops_of(self._block)
        for slot in kept:
            first = slot.accesses[0]
            origin = nn.origin_of(first).named(slot.name)
            slot.read = nn.GetAttrOp(self._at_top(first.object), slot.name, slot.type, origin)
            builder.set(slot, builder.insert(slot.read).results[0])
        self._walk(ops)
        builder.before(ops[-1])
        for slot in kept:
            read = cast(nn.GetAttrOp, slot.read)
            if builder.current[slot] is not read.result:
                origin = nn.origin_of([s for s in slot.accesses if type(s) is nn.SetAttrOp][-1])
                slot.store = nn.SetAttrOp(read.object, slot.name, builder.current[slot], origin)
                builder.insert(slot.store)
        replace_uses(self._replaced)
        holders = [op.operands[0].owner for op in self._slots]
        for op in self._slots:
            erase(op)
        for slot in kept:
            if slot.read is not None and not slot.read.result.uses:
                holders.append(slot.read)
                slot.read = None
        erase_unused_objects([*holders, *self._placeholders])

    def _at_top(self, holder: SSAValue) -> SSAValue:
        """The same object, read at the top of the function."""
        op = holder.owner
        if not isinstance(op, Operation):
            return holder
        if type(op) is not nn.GetAttrOp:  # A cast.
            return self._at_top(op.operands[0])
        key = self._members[holder].key
        if key not in self._objects:
            name, origin = op.attribute_name, nn.origin_of(op).named(op.attribute_name)
            read = nn.GetAttrOp(self._at_top(op.object), name, holder.type, origin)
            self._objects[key] = self._builder.insert(read).results[0]
        return self._objects[key]

    def _walk(self, ops: Sequence[Operation]) -> list[SSAValue]:
        builder = self._builder
        for op in ops:
            if slot := self._slots.get(op):
                if type(op) is nn.SetAttrOp:
                    builder.set(slot, self._replaced.get(op.value, op.value))
                else:
                    self._replaced[op.results[0]] = builder.current[slot]
            elif op in self._created:
                builder.before(op)
                for slot in self._created[op]:
                    builder.set(slot, unset := builder.op("prim::Uninitialized", type=slot.type))
                    self._placeholders.append(cast(Operation, unset.owner))
            elif op in self._stores_inside:
                self._regions(op, self._stores_inside[op])
        return list(ops[-1].operands) if ops else []

    def _regions(self, op: Operation, stores: Mapping[Variable, Operation]) -> None:
        builder = self._builder

        def body(index: int) -> list[SSAValue]:
            return self._walk(ops_of(op.regions[index].block))

        bodies = [partial(body, index) for index in range(len(op.regions))]
        outer = [store for slot, store in stores.items() if slot in builder.current]
        if not outer:
            for block in (block for region in op.regions for block in region.blocks):
                builder.apart(op, partial(self._skim, block))
        elif is_branch(op):
            builder.thread_if(op, op.results, bodies)
        elif loop_shape(op):
            builder.thread_loop(op, op.results, stores, *bodies)
        else:
            message = f"cannot pass this change out of a region of {getattr(op, 'kind', op.name)}"
            notes = [("it is not known how this op runs its regions", op)]
            raise PassDiagnostic(message, outer[0], notes)

    def _skim(self, block: Block) -> None:
        self._walk(ops_of(block))


def erase_unused_objects(candidates: Iterable[object]) -> None:
    """Erase those ops that only get or make an object, if it is unused, and then their operands."""
    pending = list(candidates)
    while pending:
        op = pending.pop()
        is_plain = type(op) is nn.GetAttrOp or nn.is_operator(op, *_ONLY_NAME_A_VALUE)
        if is_plain and isinstance(op, Operation) and op.parent and not op.results[0].uses:
            pending += [operand.owner for operand in op.operands]
            erase(op)


def promote_state(
    module: ModuleOp,
    function: Operation,
    accesses: Accesses,
    is_wanted: Callable[[nn.GetAttrOp], bool],
    twins: Mapping[Hashable, Hashable],
) -> list[Slot]:
    """Promote each attribute that is set, or of which a read `is_wanted`.

    Attributes with the same entry in `twins` are one slot. Objects that the function creates and
    keeps to itself disappear, and their slots are not returned.
    """
    _require_known_objects(accesses)
    idle = set(accesses.idle_stores())
    by_key: dict[Hashable, Slot] = {}
    wanted: dict[Slot, None] = {}
    for op, member in accesses.in_order:
        if op not in idle:
            key = twins.get(member.key, member.key)
            slot = by_key.get(key) or by_key.setdefault(key, Slot(member))
            slot.accesses.append(op)
            if not isinstance(op, nn.GetAttrOp) or member.key in accesses.rebound or is_wanted(op):
                wanted[slot] = None
    slots = list(filter(_can_promote, wanted))
    for op in idle:
        erase(op)
    for slot in slots:
        slot.type = attribute_type(slot.accesses, module)
    kept = [slot for slot in slots if not is_created(slot.member.root)]
    _Promotion(function, accesses, slots).run(kept)
    return kept
