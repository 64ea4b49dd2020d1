"""Refuses a module in which two attributes can share a storage that one of them writes.

Each attribute gets a current value of its own, so a write to one would be missed by the other.
Attributes that hold the very same tensor from the start are read as one, and are no trouble.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, cast

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from ...analysis.aliases.classes import ITEM, AliasClass
from ...analysis.aliases.graph import Aliases, holds_tensor, writes_items
from ...dialects import nn
from ...dialects.diagnostics import PassDiagnostic
from ...dialects.editing import functions
from ...dialects.formats.torchscript.stored_objects import (
    AttributePath,
    Instance,
    StoredTensor,
    overlapping_tensors,
    root_object,
    shared_containers,
    shared_tensors,
    walk,
)
from ...dialects.schemas.schema import Schema
from ._groups import Group, is_tensor
from ._plan import Plan
from ._refs import Storage
from ._state_sources import Kind, Source, holds_container, sources_of
from ._twins import changes_shape
from .promote_state import Slot, path_of

_Left = dict[AttributePath, tuple[SSAValue, Operation]]
"""What a function leaves in each attribute that it changes, and an op that changes it."""


class _Written(NamedTuple):
    """An attribute that one function writes in place, itself or in an item."""

    path: AttributePath
    found: AliasClass
    writes: Mapping[Group, Operation]
    is_replaced: bool
    """Whether it is written back by binding it to something new, which ends any sharing."""
    reads: dict[AttributePath, Operation]
    """All that the function reads."""

    def write_to(self, items: Sequence[str]) -> Operation | None:
        found = self.found
        for step in items:
            is_position = step.isdecimal() and int(step) in found.fields
            found = found.field(int(step) if is_position else ITEM)
        return self.writes.get(found)


class _PathEnd(NamedTuple):
    """Where a path ends: in an attribute of an object, or in an item under that."""

    holder: Instance
    name: str
    items: AttributePath


def _places(module: ModuleOp) -> dict[AttributePath, _PathEnd]:
    values: dict[AttributePath, Any] = dict(walk(root_object(module)))
    places: dict[AttributePath, _PathEnd] = {}
    for path in filter(None, values):
        if isinstance(holder := values[path[:-1]], Instance):
            places[path] = _PathEnd(holder, path[-1], ())
        else:
            outer = places[path[:-1]]
            places[path] = outer._replace(items=(*outer.items, path[-1]))
    return places


def _writes_container(write: Operation) -> bool:
    op = cast(nn.OperatorOp, write)
    index = op.written[0]
    return holds_container(op.operands[index].type) and not writes_items(
        cast(Schema, op.schema), index
    )


def _refusal(
    path: AttributePath, write: Operation, other: AttributePath, at: Operation | None, how: str
) -> PassDiagnostic:
    name, other_name = ".".join(path), ".".join(other)
    message = f"cannot remove this write to {name}, which shares its storage with {other_name}"
    return PassDiagnostic(message, write, [(f"{other_name} {how}", at)] if at else [])


class StateSharing:
    def __init__(self, module: ModuleOp) -> None:
        self._module = module
        self._written: list[_Written] = []
        self._left: list[_Left] = []

    def note(self, aliases: Aliases, slots: Sequence[Slot], plan: Plan | None) -> None:
        stores = (op for op in aliases.writers if type(op) is nn.SetAttrOp)
        left: _Left = {
            path_of(op).names: (op.value, op)
            for op in stores
            if not isinstance(path_of(op).root.owner, Operation)
        }
        self._left.append(left)
        if plan is None or not slots:
            return
        reads: dict[AttributePath, Operation] = {
            path_of(op).names: op for op in aliases.ops if type(op) is nn.GetAttrOp
        }
        for slot in slots:
            storage = plan.refs.get(slot.read.result) if slot.read else None
            if type(storage) is not Storage or storage not in plan.reached:
                continue
            path, found, whole = slot.path.names, storage.found, is_tensor(storage.value.type)
            is_replaced = bool(slot.store) or not whole or any(map(changes_shape, found.writes))
            self._written.append(_Written(path, found, plan.reached[storage], is_replaced, reads))
            if not whole:
                left.setdefault(path, (storage.value, plan.write_to(storage)))

    def require_apart(self) -> None:
        if not self._written:
            return
        self._check_expanded_tensors()
        self._check_stored_objects()
        for left in self._left:
            self._check_next_call(left, holds_tensor)
            self._check_next_call(left, holds_container)

    def _check_expanded_tensors(self) -> None:
        stored: dict[AttributePath, Any] = dict(walk(root_object(self._module)))
        for written in self._written:
            tensor = stored.get(written.path)
            if not isinstance(tensor, StoredTensor):
                continue
            if any(size > 1 and not step for size, step in zip(tensor.shape, tensor.strides)):
                message = f"cannot remove this write to {'.'.join(written.path)}, which is expanded"
                raise PassDiagnostic(message, next(iter(written.writes.values())))

    def _check_stored_objects(self) -> None:
        module = self._module
        equal = [*shared_tensors(module), *shared_containers(module)]
        overlapping = overlapping_tensors(module)
        if not (equal or overlapping):
            return
        places = _places(module)
        has_one_method = sum(not function.is_private for function in functions(module)) == 1
        for written in (w for w in self._written if w.path in places):
            attribute = places[written.path][:2]
            reads = {places[path][:2]: op for path, op in written.reads.items() if path in places}
            for is_equal, groups in ((True, equal), (False, overlapping)):
                mine = ((p, g) for g in groups for p in g if p and places[p][:2] == attribute)
                for path, group in mine:
                    here = places[path]
                    if (write := written.write_to(here.items)) is None:
                        continue
                    for other in (p for p in group if p and places[p] != here):
                        there = places[other]
                        read = reads.get(there[:2])
                        if is_equal and not (here.items or there.items):
                            is_missed = written.is_replaced and not has_one_method
                        else:
                            is_missed = written.is_replaced or read is not None
                        if is_missed:
                            raise _refusal(path, write, other, read, "is read here")

    def _check_next_call(self, left: _Left, holds: Kind) -> None:
        """What a call leaves in two places is shared when the next call starts."""
        by_name = {function.function_name: function for function in functions(self._module)}
        written: dict[AttributePath, Operation] = {}
        in_items: dict[AttributePath, Operation] = {}
        for item in self._written:
            for group, write in item.writes.items():
                if _writes_container(write) == (holds is holds_container):
                    written[item.path] = write
                    if group is not item.found:
                        in_items[item.path] = write
        holders: dict[Source, AttributePath] = {}
        for path, (value, store) in left.items():
            sources, repeats = sources_of(value, by_name, holds)
            if repeats and (write := in_items.get(path)):
                name = ".".join(path)
                message = f"cannot remove this write to {name}, whose items may share a storage"
                raise PassDiagnostic(message, write, [("an item is repeated here", repeats[0])])
            for source in sources:
                other = holders.setdefault(source, path)
                if source.attribute is not None and source.attribute not in left:
                    other = source.attribute
                for first, second in ((path, other), (other, path)) if other != path else ():
                    if write := written.get(first):
                        raise _refusal(first, write, second, store, "may come to share it here")
