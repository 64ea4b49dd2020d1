"""Everything that is decided before a function is touched."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple

from xdsl.ir import Operation, SSAValue

from ...analysis.aliases.observers import frozen_state
from ...analysis.attributes.accesses import Field
from ...analysis.dominance import describe
from ..promote_state import Slot
from ._groups import Group, Groups, is_tensor
from ._refs import Ref, Storage
from ._twins import changes_shape

if TYPE_CHECKING:
    from ._action import Action

Inputs = Literal["clone", "copy-back", "return"]


@dataclass(frozen=True)
class Options:
    """What the caller of the pass asks for."""

    inputs: Inputs
    pure: frozenset[str]
    strides: bool
    """Whether the result may ask for strides. ONNX has none."""
    strided_inputs: frozenset[int] = frozenset()
    """Without `strides`: the positions of the inputs that may not be contiguous."""
    shared_fields: Collection[Field] = ()
    """The attributes that are written back into the memory that they hold, items included."""
    keeps_state_layout: bool = False
    """Whether the strides of what a call leaves in an attribute may matter to a later one."""
    autocasts: bool = False
    """Whether any function of the module turns autocast on."""
    called: Collection[Operation] = ()
    """The functions, public or not, whose results another one uses."""
    asks_across_calls: bool = False
    """Whether some function asks for strides, which may be those of another's tensor."""


class Conflict(NamedTuple):
    """Why a group takes the general form: a write, and an alias that may see it."""

    write: Operation
    alias: SSAValue | None = None

    def notes(self, reported: Operation | None = None) -> list[tuple[str, Operation | SSAValue]]:
        """The notes for a refusal that points at `reported`."""
        notes: list[tuple[str, Operation | SSAValue]] = []
        if self.write is not reported:
            notes.append(("the write is here", self.write))
        if self.alias is not None:
            notes.append((f"it may be seen through {describe(self.alias)}", self.alias))
        return notes


@dataclass(frozen=True)
class Plan:
    """What becomes of one function. Rewriting only reads it."""

    function: Operation
    groups: Groups
    options: Options
    slots: Sequence[Slot]
    actions: Sequence[Action]
    """For the ops of the function's own block, in order. Those of a region are in its op's."""
    refs: Mapping[SSAValue, Ref]
    conflicts: Mapping[Group, Conflict]
    """The groups that take the general form."""
    reached: Mapping[Storage, Mapping[Group, Operation]]
    """For each storage that may be written, itself or in an item, a write for each group."""
    written_inputs: Sequence[Storage]
    written_back: Sequence[Storage]
    """The inputs and attributes whose final values are needed."""
    may_refuse: bool
    """Whether the rewrite can still meet something that it cannot express."""

    def write_to(self, storage: Storage) -> Operation:
        return next(iter(self.reached[storage].values()))

    def lasting_layouts(self) -> list[SSAValue]:
        """The values whose strides a later call may see."""
        if not self.options.keeps_state_layout:
            return []
        reads = (slot.read.result for slot in self.slots if slot.read)
        return [
            *(last for _, _, last in frozen_state(self.function)),
            *(slot.store.value for slot in self.slots if slot.store),
            *(read for read in reads if not self.is_copied_back(read)),
        ]

    def is_copied_back(self, attribute: SSAValue) -> bool:
        """Whether a written attribute keeps its tensor, rather than being bound to a new one."""
        writes = self.groups.aliases.class_of(attribute).writes
        return is_tensor(attribute.type) and not any(map(changes_shape, writes))
