"""Everything that is decided before a function is touched."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple

from xdsl.ir import Operation, SSAValue

from ...analysis.dominance import describe
from ._groups import Group, Groups
from ._refs import Ref, Storage
from .promote_state import Slot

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
