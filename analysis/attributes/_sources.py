"""A graph of where memory comes from, and the questions that it answers.

A node stands for a value. A `Ref` is a node and the steps to one tensor or container in it. Nodes
are numbered in the order in which they run, and an edge leads to a later node only where a loop,
or the next call, starts over.

Two refs are compared by replacing the later one with its sources, until both are origins. Values
that are joined at one point are replaced together, path by path. That is why two attributes that
are swapped are never found to share, though either may be either tensor.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import combinations, count
from math import inf
from typing import Any, NamedTuple

from ...dialects.formats.torchscript.stored_objects import (
    Container,
    Instance,
    StoredTensor,
    parts_of,
)
from ..aliases.classes import ITEM, Key

Steps = tuple[Key, ...]

BEFORE_ALL_CALLS, CALL_START = -1, 0
clock = count(1)

_DEEPEST_NESTING = 32


class Source:
    """A value that has memory of its own, at any depth. The subclasses have sources instead."""

    def __init__(self, time: int | None = None) -> None:
        self.time = next(clock) if time is None else time

    def sources(self, ref: Ref) -> list[Ref] | None:
        """What `ref`, which is in this node, may be. None if it is an origin."""
        return None


class Ref(NamedTuple):
    """One tensor or container in a value, or all the items of a container."""

    node: Source
    steps: Steps = ()
    within: Ref | None = None
    """If the node is a history of `Put`s: the container whose additions are meant."""


class Saved(Source):
    """A value of the saved module."""

    def __init__(self, value: Any) -> None:
        super().__init__(BEFORE_ALL_CALLS)
        self.value = value
        self._parts: list[tuple[Key, Source]] = []

    def parts(self) -> list[tuple[Key, Source]]:
        if not self._parts:
            is_list, is_object = (isinstance(self.value, kind) for kind in (Container, Instance))
            for name, part in parts_of(self.value):
                step = ITEM if is_list else f".{name}" if is_object else int(name)
                self._parts.append((step, Saved(part)))
        return self._parts

    def sources(self, ref: Ref) -> list[Ref] | None:
        if ref.steps:
            return [Ref(node, ref.steps[1:]) for step, node in self.parts() if step == ref.steps[0]]
        return None if isinstance(self.value, StoredTensor | Container | Instance) else []


class Made(Source):
    """A view, an item or a collection: it has each of its parts at the given steps."""

    def __init__(
        self, parts: Iterable[tuple[Steps, Ref]], is_new: bool = False, overlaps: bool = False
    ) -> None:
        super().__init__()
        self.parts = list(parts)
        self.is_new = is_new
        """Whether it is a list, a dict or an object, which has an identity of its own."""
        self.overlaps = overlaps
        """Whether it may see one element twice, as after `expand`."""

    def matching(self, steps: Steps) -> Iterator[tuple[Steps, Ref]]:
        for at, part in self.parts:
            if steps[: len(at)] == at and len(steps) < _DEEPEST_NESTING:
                yield at, Ref(part.node, part.steps + steps[len(at) :])

    def sources(self, ref: Ref) -> list[Ref] | None:
        return None if self.is_new and not ref.steps else [r for _, r in self.matching(ref.steps)]


NOTHING = Made(())
NOTHING.time = BEFORE_ALL_CALLS


class Join(Source):
    """One value for each path that leads here. The joins of one point have the same time."""

    def __init__(self, time: int, choices: Iterable[Source]) -> None:
        super().__init__(time)
        self.choices = list(choices)

    def sources(self, ref: Ref) -> list[Ref]:
        return [Ref(choice, ref.steps, ref.within) for choice in self.choices]


class Seen(Source):
    """A value with all that the `history` of `Put`s has added to its containers."""

    def __init__(self, value: Source, history: Source, depth: float = inf) -> None:
        super().__init__()
        self.value, self.history = value, history
        self.depth = depth
        """The most steps that its type has. A loop would otherwise ask for ever longer ones."""

    def sources(self, ref: Ref) -> list[Ref]:
        if len(steps := ref.steps) > self.depth:
            return []
        added = (i for i, step in enumerate(steps) if type(step) is str)
        return [
            Ref(self.value, steps),
            *(Ref(self.history, steps[i:], Ref(self, steps[:i])) for i in added),
        ]


class Put(Source):
    """A history: the `earlier` one, after which the items of `added` go into `container`."""

    def __init__(self, earlier: Source, container: Source, added: Source) -> None:
        super().__init__()
        self.earlier, self.container, self.added = earlier, container, added

    def sources(self, ref: Ref) -> list[Ref]:
        return [Ref(self.earlier, ref.steps, ref.within), Ref(self.added, ref.steps)]


def _origin(ref: Ref) -> Hashable:
    if not isinstance(ref.node, Saved):
        return ref
    value = ref.node.value
    return value.storage if isinstance(value, StoredTensor) else value


def _meet(first: Ref, second: Ref) -> bool:
    """Whether two origins have memory in common."""
    if _origin(first) != _origin(second):
        return False
    a, b = (getattr(ref.node, "value", None) for ref in (first, second))
    return a.overlaps(b) if isinstance(a, StoredTensor) and isinstance(b, StoredTensor) else True


class Sources:
    """Queries on a finished graph."""

    def __init__(self) -> None:
        self._containers: dict[Ref, set[Hashable]] = {}
        self._apart: set[tuple[Ref, Ref]] = set()

    def _of(self, ref: Ref, exact: bool = True) -> list[Ref] | None:
        found = ref.node.sources(ref)
        if exact and found and ref.within and type(ref.node) is Put:
            mine, its = self._identities(ref.within), self._identities(Ref(ref.node.container))
            return found[:1] if mine.isdisjoint(its) else found
        return found

    def _identities(self, container: Ref) -> set[Hashable]:
        if container not in self._containers:
            self._containers[container] = self.origins([container], exact=False)
        return self._containers[container]

    def origins(self, refs: Iterable[Ref], exact: bool = True) -> set[Hashable]:
        """All the places that the memory of `refs` may have been made in."""
        return set(map(_origin, self.ends(refs, set(), exact=exact)))

    def ends(
        self, refs: Iterable[Ref], seen: set[Ref], stop: int | None = None, exact: bool = True
    ) -> Iterator[Ref]:
        """Follow `refs` to their origins, or to the nodes of the time `stop`."""
        pending = list(refs)
        while pending:
            if (ref := pending.pop()) not in seen:
                seen.add(ref)
                earlier = None if ref.node.time == stop else self._of(ref, exact)
                if earlier is None:
                    yield ref
                else:
                    pending += earlier

    def may_share(self, first: Ref, second: Ref) -> bool:
        """Whether two refs may have memory in common at one time."""
        pending, seen = [(first, second)], set[tuple[Ref, Ref]]()
        while pending:
            pair = pending.pop()
            if pair in seen or pair in self._apart:
                continue
            seen.add(pair)
            early, late = pair if pair[0].node.time <= pair[1].node.time else pair[::-1]
            earlier = self._of(late)
            if early.node.time != late.node.time:
                pending += [(early, source) for source in earlier or ()]
            elif earlier is None:
                if (others := self._of(early)) is None and _meet(early, late):
                    return True
                pending += [(source, late) for source in others or ()]
            elif isinstance(late.node, Join):
                pending += zip(self._of(early) or (), earlier)
            else:
                pending += [(early, source) for source in earlier]
        self._apart |= seen
        return False

    def any_share(self, refs: Sequence[Ref]) -> bool:
        by_origin: dict[Hashable, list[Ref]] = {}
        for ref in refs if len(refs) > 1 else ():
            for origin in self.origins([ref]):
                by_origin.setdefault(origin, []).append(ref)
        pairs = (pair for group in by_origin.values() for pair in combinations(group, 2))
        return any(self.may_share(*pair) for pair in pairs)

    def overlaps_itself(self, start: Ref) -> bool:
        """Whether `start` may see one element twice: by its strides, or in two of its items."""
        pending, seen = [(start, ITEM in start.steps)], set[tuple[Ref, bool]]()
        while pending:
            if (entry := pending.pop()) in seen:
                continue
            seen.add(entry)
            ref, is_many = entry
            node, earlier = ref.node, self._of(ref) or []
            if isinstance(node, Made):
                parts = list(node.matching(ref.steps))
                items = [part for at, part in parts if ITEM in at]
                if (node.overlaps and parts) or (is_many and self.any_share(items)):
                    return True
                # One item of a container does not overlap itself, whatever the others are.
                pending += [(part, is_many and ITEM in ref.steps) for _, part in parts]
                continue
            if isinstance(node, Saved):
                is_expanded = isinstance(node.value, StoredTensor) and node.value.is_expanded
                if is_expanded or (is_many and self.any_share(earlier)):
                    return True
            elif isinstance(node, Put) and is_many:
                there = Ref(node.container, ref.steps)
                if any(self.may_share(there, new) for new in earlier[1:]):
                    return True
            pending += [(source, is_many) for source in earlier]
        return False
