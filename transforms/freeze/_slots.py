"""The attributes that a function uses, and whether they can be its inputs."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

from xdsl.ir import Attribute, Operation, SSAValue

from ...analysis.aliases.graph import Aliases
from ...dialects.core import types
from ...dialects.diagnostics import PassDiagnostic
from ...dialects.formats.torchscript.stored_objects import Container, StoredTensor, walk
from ._attributes import Attributes, StoredAttribute
from ._stored_values import identity


@dataclass(eq=False)
class FrozenSlot:
    """An attribute that is set, or all the attributes that keep holding one value."""

    place: StoredAttribute
    type: Attribute
    first_access: Operation
    reads: list[SSAValue] = field(default_factory=list[SSAValue])
    is_set: bool = False
    is_written: bool = False
    """Whether the value that it starts with is changed in place."""

    @property
    def is_state(self) -> bool:
        return self.is_set or self.is_written


def find_slots(attributes: Attributes, set_types: dict[Hashable, Attribute]) -> list[FrozenSlot]:
    slots: dict[Hashable, FrozenSlot] = {}
    for op, place in attributes.stores.items():
        slots[place.path] = FrozenSlot(place, set_types[place.path], op, is_set=True)
    for op, place in attributes.reads.items():
        key = place.path if place.path in slots else identity(place.stored) or place.path
        slot = slots.setdefault(key, FrozenSlot(place, op.result.type, op))
        slot.reads.append(op.result)
        if not slot.is_set and type(op.result.type) is types.RefType:
            slot.type = op.result.type
    return list(slots.values())


def _overlap(first: Any, second: Any) -> bool:
    if not isinstance(first, StoredTensor):
        return first is second
    return max(first.extent[0], second.extent[0]) < min(first.extent[1], second.extent[1])


def require_separate_at_first(slots: Sequence[FrozenSlot]) -> None:
    """Separate inputs cannot stand for values of which one is written, and changes the other."""
    holders: dict[Any, list[tuple[FrozenSlot, str, Any]]] = {}
    for slot in slots:
        for path, part in walk(slot.place.stored):
            if isinstance(part, StoredTensor | Container):
                memory = part.storage if isinstance(part, StoredTensor) else part
                name = ".".join((*slot.place.path, *path))
                holders.setdefault(memory, []).append((slot, name, part))
    for held in holders.values():
        for slot, name, part in (entry for entry in held if entry[0].is_written):
            for other, other_name, other_part in held:
                # A container that is only read is built from the input itself.
                is_whole = part is slot.place.stored and identity(part) == identity(other_part)
                is_built = is_whole and not slot.is_set and not other.is_state
                if other_name != name and not is_built and _overlap(part, other_part):
                    message = f"{name} is written, and shares its storage with {other_name}"
                    notes = [(f"{other_name} is used here", other.first_access)]
                    raise PassDiagnostic(message, slot.first_access, notes)


def require_separate_at_last(finals: dict[FrozenSlot, SSAValue], aliases: Aliases) -> None:
    """The same must hold of what one call leaves for the next."""
    rebound = [slot for slot in finals if slot.is_set]
    for slot in (slot for slot in finals if slot.is_written):
        for other in finals if slot.is_set else rebound:
            if other is not slot and aliases.may_alias(finals[slot], finals[other]):
                raise PassDiagnostic(
                    f"{slot.place.name} is written, and after a call it may share its storage "
                    f"with {other.place.name}",
                    slot.first_access,
                    [(f"{other.place.name} is used here", other.first_access)],
                )
