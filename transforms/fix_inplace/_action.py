"""What a rule decides for an op, and what it has at hand when it rewrites the op."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from operator import is_not

from xdsl.ir import Operation, Region, SSAValue

from ...dialects.editing import erase, replace_uses, set_arguments
from ._boundary import Boundary
from ._memory import Memory


@dataclass(frozen=True)
class Action(ABC):
    """What becomes of one op that can see a write."""

    op: Operation

    @abstractmethod
    def rewrite(self, out: Workspace) -> None:
        """Called in the order of the ops, with the builder just before `op`."""

    @property
    def bodies(self) -> Sequence[Sequence[Action]]:
        """The actions in each block of `op`."""
        return ()


def every_action(actions: Iterable[Action]) -> Iterator[Action]:
    """These actions and those in their bodies, in no special order."""
    pending = list(actions)
    while pending:
        yield (action := pending.pop())
        for body in action.bodies:
            pending += body


class Workspace:
    """The rewrite of one function. Edits that would pull values from under later actions wait."""

    def __init__(self, memory: Memory, boundary: Boundary) -> None:
        self.builder = memory.builder
        self.memory = memory
        self.boundary = boundary
        self.removed: list[Operation] = []
        self.maybe_unused: list[Operation] = []
        self.arguments: dict[Region, Sequence[SSAValue]] = {}
        """The arguments that a region is left with."""

    def run(self, actions: Sequence[Action]) -> None:
        for action in actions:
            self.builder.before(action.op)
            action.rewrite(self)

    def refresh(self, op: Operation) -> list[SSAValue]:
        """Give `op` the current values of its operands."""
        old = list(op.operands)
        new = list(map(self.memory.read, old))
        if any(map(is_not, new, old)):
            op.operands = new
        return new

    def finish(self) -> None:
        replace_uses(self.memory.substitutes)
        for op in self.removed:
            erase(op)
        for op in reversed(self.maybe_unused):
            if not any(result.first_use for result in op.results):
                erase(op)
        for region, arguments in self.arguments.items():
            set_arguments(region, arguments)
