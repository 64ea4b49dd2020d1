"""What a value that can see a write stands for: a storage, a view of one, or a bundle of them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from xdsl.ir import Block, Operation, SSAValue

from ...analysis.aliases.classes import AliasClass
from ...dialects import nn
from ...dialects.core.types import ListType, OpaqueType, OptionalType
from ...dialects.schemas.kinds import CASTS
from ..emitter import Variable


@dataclass(eq=False)
class LoopSpan:
    """The positions of a loop in the trace, and what happens between them."""

    start: int
    end: int = 0
    assigned: dict[Storage, Operation] = field(default_factory=dict["Storage", Operation])
    """What the body writes, each with a write."""
    groups: dict[AliasClass, None] = field(default_factory=dict[AliasClass, None])
    """The groups that the body deals with."""


class Storage(Variable):
    """A tensor, list or dict that is not known to be a view of another, or a container of some.

    A storage whose value is chosen at run time, like the result of an `if`, has `sources`. It
    starts as a snapshot of one of them, which is right unless a write to either is later read
    through the other.
    """

    __slots__ = ("block", "found", "has_views", "last_loop", "loops", "sources", "start", "value")
    overlaps = False

    def __init__(
        self, value: SSAValue, found: AliasClass, block: Block | None, start: int, loops: int
    ) -> None:
        self.type, self.name, self.last = value.type, nn.name_of(value), start
        self.value = value
        self.found = found
        self.block = block
        self.start = start
        self.loops = loops
        """How many loops are around its definition."""
        self.last_loop: LoopSpan | None = None
        """The last loop that uses it from inside, and so keeps it alive to the end."""
        self.sources: Sequence[Lvalue] = ()
        self.has_views = False

    @property
    def storage(self) -> Storage:
        return self

    def steps(self) -> list[View]:
        return []


class View:
    """What `op` makes of `parent`: a tensor, or a list of pieces. `index` is the result's."""

    __slots__ = ("index", "op", "overlaps", "parent", "storage", "value")

    def __init__(
        self, parent: Lvalue, op: nn.OperatorOp, value: SSAValue, index: int, overlaps: bool
    ) -> None:
        self.parent = parent
        self.storage: Storage = parent.storage
        self.op = op
        self.value = value
        self.index = index
        self.overlaps: bool = overlaps or parent.overlaps
        """Whether two of its elements may be one in the storage."""

    @property
    def block(self) -> Block | None:
        return self.op.parent

    @property
    def is_pieces(self) -> bool:
        is_list = type(self.value.type) is ListType
        return is_list and type(self.parent.value.type) not in (OptionalType, OpaqueType)

    def steps(self) -> list[View]:
        """The steps from the storage down to this view, without those that only change a type."""
        steps: list[View] = []
        step: Lvalue = self
        while type(step) is View:
            if step.op.kind not in CASTS:
                steps.append(step)
            step = step.parent
        return steps[::-1]


@dataclass(eq=False)
class Bundle:
    """A tuple, or a list that is never changed, built from values that can see a write."""

    op: Operation
    members: Sequence[SSAValue]


Lvalue = Storage | View
Ref = Lvalue | Bundle


class Refs:
    """Finds the `Ref` of a value, as of some point of a forward walk."""

    def __init__(self, by_value: Mapping[SSAValue, Ref]) -> None:
        self.by_value = by_value
        self.renamed: dict[Ref, View] = {}
        """After `x.t_()`, `x` is a view of what it was."""

    def get(self, value: SSAValue) -> Ref | None:
        ref = self.by_value.get(value)
        return self.latest(ref) if ref and self.renamed else ref

    def latest(self, ref: Ref) -> Ref:
        while ref in self.renamed:
            ref = self.renamed[ref]
        return ref

    def places(self, value: SSAValue) -> Iterator[Lvalue]:
        ref = self.get(value)
        if isinstance(ref, Bundle):
            for member in ref.members:
                yield from self.places(member)
        elif ref is not None:
            yield ref
