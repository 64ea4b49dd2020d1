"""Turns attributes that are set or written into SSA values: read once, stored once."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, cast

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Block, Operation, OpResult, SSAValue

from ...analysis.aliases.classes import AliasClass
from ...analysis.aliases.graph import Aliases, returned_operand
from ...analysis.dominance import describe
from ...dialects import nn
from ...dialects.core import types
from ...dialects.diagnostics import PassDiagnostic
from ...dialects.editing import erase, ops_of, replace_uses
from ...dialects.formats.torchscript.saved_code import SavedCode
from ...dialects.formats.torchscript.stored_objects import AttributePath
from ..emitter import Emitter, Variable
from ._groups import Groups
from ._traits import producer

Access = nn.GetAttrOp | nn.SetAttrOp


class Path(NamedTuple):
    root: SSAValue
    """An argument of the function, or an object that it creates."""
    names: AttributePath

    def child(self, name: str) -> Path:
        return Path(self.root, (*self.names, name))


class Slot(Variable):
    """An attribute, with the op that reads it at the top and the one that stores it at the end."""

    def __init__(self, path: Path) -> None:
        super().__init__(types.UNKNOWN, path.names[-1])
        self.path = path
        self.accesses: list[Access] = []
        self.read: nn.GetAttrOp | None = None
        self.store: nn.SetAttrOp | None = None

    @property
    def is_set(self) -> bool:
        return any(type(op) is nn.SetAttrOp for op in self.accesses)


def is_access(op: Operation) -> bool:
    return type(op) is nn.GetAttrOp or type(op) is nn.SetAttrOp


def _is_created(value: SSAValue) -> bool:
    return nn.is_operator(value.owner, "prim::CreateObject")


def _is_handed_on(created: SSAValue) -> bool:
    return any(use.index or not is_access(use.operation) for use in created.uses)


def attribute_type(accesses: Sequence[Access], module: ModuleOp) -> Attribute:
    """Graph text declares no attributes: one that is never read shows only what is stored in it."""
    read = [op.result.type for op in accesses if type(op) is nn.GetAttrOp]
    stored = [op.value.type for op in accesses if type(op) is nn.SetAttrOp]
    holder = accesses[0].object.type
    if not read and isinstance(holder, types.ObjectType):
        declared = SavedCode.of(module).attribute_type(holder.labels[0], accesses[0].attribute_name)
        read = [declared] if declared else []
    given = read or stored
    widest = next((t for t in given if isinstance(t, types.OptionalType)), None)
    found = widest or next((t for t in given if t != nn.NONE), nn.NONE)
    if isinstance(found, nn.AnyTensorType):
        found = nn.REF
    return nn.optional_of(found) if nn.NONE in given and not widest and found != nn.NONE else found


def _find_slots(
    function: Operation, aliases: Aliases, shared: Iterable[Sequence[AttributePath]]
) -> list[Slot]:
    groups = Groups(aliases)
    every_store = [op for op in aliases.writers if type(op) is nn.SetAttrOp]
    stores = [op for op in every_store if not _stores_what_was_there(op)]
    is_set: set[tuple[AliasClass, str]] = {
        (aliases.class_of(op.object), op.attribute_name) for op in stores
    }
    changed_later = {
        (aliases.class_of(op.object), op.attribute_name): op
        for op in stores
        if not initialises_object(op)
    }
    arguments = function.regions[0].block.args
    paths = {value: Path(value, ()) for value in cast("Sequence[SSAValue]", arguments)}
    twins = {Path(arguments[0], p): Path(arguments[0], group[0]) for group in shared for p in group}
    slots: dict[Path, Slot] = {}
    needed: dict[Slot, None] = {}
    idle: list[Operation] = []
    for op in aliases.ops:
        if nn.is_operator(op, "prim::CreateObject"):
            paths[op.results[0]] = Path(op.results[0], ())
        if type(op) is not nn.GetAttrOp and type(op) is not nn.SetAttrOp:
            continue
        name, holder = op.attribute_name, paths.get(op.object)
        rebound = (aliases.class_of(op.object), name) in is_set
        if type(op) is nn.SetAttrOp and not rebound:
            idle.append(op)
            continue
        changes = rebound or op.results[0] in groups.tracked
        if holder is None:
            if type(op) is nn.SetAttrOp:
                message = f"the object whose attribute {name!r} is set here is chosen at run time"
                raise PassDiagnostic(message, op, [("the object is defined here", op.object)])
            key = aliases.class_of(op.object), name
            if store := changed_later.get(key):
                message = f"the object whose attribute {name!r} is read here is chosen at run time"
                raise PassDiagnostic(message, op, [("the attribute is set here", store)])
            continue
        path = holder.child(name)
        if not rebound:
            paths[op.results[0]] = path
            path = twins.get(path, path)
        slot = slots.get(path) or slots.setdefault(path, Slot(path))
        slot.accesses.append(op)
        if changes:
            needed[slot] = None
    # What an attribute shares with one that is rebound is only a matter for writes in place.
    for slot in needed:
        for other in (p for p, first in twins.items() if first == twins.get(slot.path)):
            _require_unshared(slot, slots.get(other), groups)
    promoted = [slot for slot in needed if _can_promote(slot)]
    for op in idle:
        erase(op)
    return promoted


def _require_unshared(slot: Slot, other: Slot | None, groups: Groups) -> None:
    if other is None or other is slot:
        return
    for op in slot.accesses:
        if type(op) is nn.GetAttrOp and op.result in groups.tracked:
            first, second = (".".join(item.path.names) for item in (slot, other))
            message = f"{first} is written, and shares its tensor with {second} until one is set"
            raise PassDiagnostic(message, op, [(f"{second} is used here", other.accesses[0])])


def initialises_object(op: Operation) -> bool:
    """Whether `op` is the only store to an attribute of an object that is built and handed on."""
    if type(op) is not nn.SetAttrOp or not (_is_created(op.object) and _is_handed_on(op.object)):
        return False
    stores = (use.operation for use in op.object.uses if type(use.operation) is nn.SetAttrOp)
    again = any(s is not op and s.label == op.label for s in cast("Iterable[nn.SetAttrOp]", stores))
    return not again and op.parent is cast(Operation, op.object.owner).parent


def _can_promote(slot: Slot) -> bool:
    root = slot.path.root
    if not _is_created(root) or not _is_handed_on(root):
        return True
    for op in slot.accesses:
        if type(op) is nn.SetAttrOp and not initialises_object(op):
            user = next(u.operation for u in root.uses if u.index or not is_access(u.operation))
            message = f"cannot remove this change to {describe(root)}, which is used as a whole"
            raise PassDiagnostic(message, op, [("it is used here", user)])
    return False


def _stores_what_was_there(store: nn.SetAttrOp) -> bool:
    """`self.a += b` writes in place, and then binds the attribute to the same tensor or list."""
    value = store.value
    while (op := producer(value)) and op.schema and type(value) is OpResult:
        if (index := returned_operand(op.schema, value.index)) is None:
            return False
        value = op.operands[index]
    read = value.owner
    return type(read) is nn.GetAttrOp and path_of(read) == path_of(store)


class _Promotion:
    def __init__(self, function: Operation, slots: Sequence[Slot]) -> None:
        self._function = function
        self._builder = Emitter(function.regions[0].block)
        self._slots: dict[Operation, Slot] = {op: slot for slot in slots for op in slot.accesses}
        self._created: dict[object, list[Slot]] = {}
        self._set_inside: dict[Operation, dict[Variable, None]] = {}
        self._objects: dict[Path, SSAValue] = {}
        self._replaced: dict[SSAValue, SSAValue] = {}
        self._placeholders: list[Operation] = []
        for slot in slots:
            if _is_created(slot.path.root):
                self._created.setdefault(slot.path.root.owner, []).append(slot)
            for op in slot.accesses:
                outer = op.parent_op()
                while outer is not None and outer is not function:
                    inside = self._set_inside.setdefault(outer, {})
                    if type(op) is nn.SetAttrOp:
                        inside[slot] = None
                    outer = outer.parent_op()

    def run(self, slots: Sequence[Slot]) -> None:
        builder = self._builder
        kept = [slot for slot in slots if not _is_created(slot.path.root)]
        ops = ops_of(self._function.regions[0].block)
        for slot in kept:
            first = slot.accesses[0]
            origin = nn.origin_of(first).named(slot.name)
            holder = self._object(Path(slot.path.root, slot.path.names[:-1]), first)
            slot.read = nn.GetAttrOp(holder, slot.name, slot.type, origin)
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
        _erase_unused([*holders, *self._placeholders])

    def _object(self, path: Path, access: Access) -> SSAValue:
        """Read the object at `path` at the top, with the types that `access` reaches it by."""
        if not path.names:
            return path.root
        if path not in self._objects:
            found = access.object.owner
            outer = found if type(found) is nn.GetAttrOp else access
            holder = self._object(Path(path.root, path.names[:-1]), outer)
            origin = nn.origin_of(outer).named(path.names[-1])
            read = nn.GetAttrOp(holder, path.names[-1], access.object.type, origin)
            self._objects[path] = self._builder.insert(read).results[0]
        return self._objects[path]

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
            elif op in self._set_inside:
                bodies = [self._body(region.block) for region in op.regions]
                if type(op) is nn.LoopOp:
                    builder.thread_loop(op, op.results, self._set_inside[op], bodies[0])
                elif type(op) is nn.IfOp:
                    builder.thread_if(op, op.results, bodies)
                else:
                    raise PassDiagnostic("this subgraph uses an attribute that changes", op)
        return list(ops[-1].operands)

    def _body(self, block: Block) -> Callable[[], list[SSAValue]]:
        return lambda: self._walk(ops_of(block))


def _erase_unused(candidates: Sequence[object]) -> None:
    pending = list(candidates)
    while pending:
        op = pending.pop()
        if not isinstance(op, Operation) or op.parent is None or op.results[0].uses:
            continue
        if type(op) is nn.GetAttrOp or nn.is_operator(
            op, "prim::CreateObject", "prim::Uninitialized"
        ):
            pending += [operand.owner for operand in op.operands]
            erase(op)


def promote_state(
    module: ModuleOp,
    function: Operation,
    shared: Iterable[Sequence[AttributePath]] = (),
    aliases: Aliases | None = None,
) -> list[Slot]:
    """Read each attribute that changes once, at the top, and store it once, before the return.

    The paths in a group of `shared` hold one object, and are read as the first of them that is
    used. A slot has no `read` if its old value is never needed, and no `store` if it is never set.
    Objects that the function creates and keeps to itself disappear.
    """
    slots = _find_slots(function, aliases or Aliases(function), shared)
    if slots:
        for slot in slots:
            slot.type = attribute_type(slot.accesses, module)
            if not slot.is_set:
                slot.path = path_of(slot.accesses[0])
                slot.name = slot.path.names[-1]
        _Promotion(function, slots).run(slots)
    return [slot for slot in slots if not _is_created(slot.path.root)]


def path_of(access: Access) -> Path:
    outer = access.object.owner
    holder = path_of(outer) if type(outer) is nn.GetAttrOp else Path(access.object, ())
    return holder.child(access.attribute_name)
