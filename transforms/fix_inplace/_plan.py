"""Everything that is decided before a function is touched."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Literal

from xdsl.ir import Operation, SSAValue

from ...analysis.dominance import describe
from ._groups import Group, Groups
from ._refs import LoopSpan, Ref, Storage, View
from ._traits import Traits
from .promote_state import Slot

Inputs = Literal["clone", "copy-back", "return"]


@dataclass(frozen=True)
class Options:
    inputs: Inputs
    pure: frozenset[str]
    strides: bool
    """Whether the result may ask for strides. ONNX has none."""


class Action(Enum):
    """What becomes of an op that can see a write."""

    READ = auto()
    """It is given the current values of its operands."""
    DROP = auto()
    """It returns its operand."""
    VIEW = auto()
    BUNDLE = auto()
    WRITE = auto()
    RENAME = auto()
    """It changes what a tensor views, so the tensor becomes a view of what it was."""
    REPLACE = auto()
    """It changes the shape of a tensor that has no views."""
    CHANGE = auto()
    """It writes a list or a dict."""
    MOVE = auto()
    """It moves items between containers without looking at them."""
    CONTROL = auto()
    HANDLE_VIEW = auto()
    HANDLE_MAYBE = auto()
    HANDLE_RESHAPE = auto()
    HANDLE_IDENTITY = auto()


Conflict = tuple[Operation, SSAValue | None]
"""Why a group takes the general form: a write, and an alias that may see it."""


def conflict_notes(
    write: Operation, alias: SSAValue | None, reported: Operation | None = None
) -> list[tuple[str, Operation | SSAValue]]:
    notes: list[tuple[str, Operation | SSAValue]] = []
    if write is not reported:
        notes.append(("the write is here", write))
    if alias is not None:
        notes.append((f"it may be seen through {describe(alias)}", alias))
    return notes


@dataclass
class Plan:
    function: Operation
    groups: Groups
    options: Options
    slots: Sequence[Slot]
    facts: Traits = field(default_factory=Traits)
    general: dict[Group, Conflict] = field(default_factory=dict[Group, Conflict])
    """The groups in which identity is decided at run time, so that values become handles."""
    unchanging: set[SSAValue] = field(default_factory=set[SSAValue])
    """Carried values that are one object on every iteration."""
    refs: dict[SSAValue, Ref] = field(default_factory=dict[SSAValue, Ref])
    actions: dict[Operation, Action] = field(default_factory=dict[Operation, Action])
    renames: dict[Operation, View] = field(default_factory=dict[Operation, View])
    forwarded: dict[Operation, Sequence[SSAValue]] = field(
        default_factory=dict[Operation, Sequence[SSAValue]]
    )
    """The members of a bundle that an op takes out of it."""
    casts: set[tuple[Operation, int]] = field(default_factory=set[tuple[Operation, int]])
    """Written operands whose new value may have another dtype."""
    ends: dict[Operation, int] = field(default_factory=dict[Operation, int])
    loops: dict[Operation, LoopSpan] = field(default_factory=dict[Operation, LoopSpan])
    reached: dict[Storage, dict[Group, Operation]] = field(
        default_factory=dict[Storage, dict[Group, Operation]]
    )
    """For each storage that may be written, itself or in an item, a write for each group."""
    written_inputs: list[Storage] = field(default_factory=list[Storage])
    written_back: list[Storage] = field(default_factory=list[Storage])
    """The inputs and attributes whose final values are needed."""
    may_refuse: bool = False
    """Whether the rewrite can still meet something that it cannot express."""

    def write_to(self, storage: Storage) -> Operation:
        return next(iter(self.reached[storage].values()))

    def involves_general(self, value: SSAValue) -> bool:
        found = self.groups.tracked.get(value) if self.general else None
        return found is not None and any(g in self.general for g in self.groups.within(found))
