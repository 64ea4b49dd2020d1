"""Finds the writes that another storage, chosen at run time, may see.

A token stands for memory. A storage holds one of its own and those of its sources. A write is in
conflict if a storage that is used later holds one of the written storage's tokens.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from xdsl.ir import Operation

from ._groups import Group, Groups
from ._refs import LoopSpan, Lvalue, Storage


class _Token:
    """Some memory of one group, and the storages that may be in it."""

    __slots__ = ("group", "holders", "overlaps", "pins")

    def __init__(self, group: Group, overlaps: bool = False) -> None:
        self.group = group
        self.overlaps = overlaps
        """Marks memory that one tensor sees twice, as after `expand`: any write is in conflict."""
        self.holders: dict[Storage, None] = {}
        self.pins = 0
        """How many results of unfinished branches and loops are going to hold it."""

    def other_holder(self, storage: Storage, position: int) -> Storage | None:
        """A holder that is used after `position`."""
        dead: list[Storage] = []
        found = None
        for holder in self.holders:
            if holder.last < position:
                dead.append(holder)
            elif holder is not storage and holder.last > position:
                found = holder
                break
        for holder in dead:
            del self.holders[holder]
        return found


Event = tuple[Callable[..., None], int, tuple[Any, ...]]
"""A method of `Simulation`, the position at which it happens, and its arguments."""

_Fact = tuple[Group, frozenset[Storage], bool]
"""Storages that share a token at the start of an iteration, and whether it marks an overlap."""


class Simulation:
    """Replays the events of a trace. The methods that they call say how tokens move."""

    def __init__(self, groups: Groups, escaped: Storage) -> None:
        self.conflicts: dict[Group, tuple[Operation, Storage]] = {}
        """For each group, a write and a storage that may see it."""
        self._groups = groups
        self._escaped = escaped
        self._facts: dict[LoopSpan, dict[_Fact, None]] = {}
        self._tokens: dict[Storage, dict[Group, dict[_Token, None]]] = {}
        self._promised: dict[Storage, list[_Token]] = {}
        self._grown: list[dict[Storage, None]] = []
        self._learned = False
        self._now = 0

    def run(self, events: Sequence[Event]) -> None:
        """Replay the events until no loop shows a new way to share across iterations."""
        self._learned = True
        while self._learned:
            self._learned = False
            self._tokens = {self._escaped: {}}
            for step, self._now, arguments in events:
                step(self, *arguments)

    def _hold(self, storage: Storage, tokens: Iterable[_Token]) -> None:
        held = self._tokens[storage]
        for token in tokens:
            if token.group in held or storage is self._escaped:
                held.setdefault(token.group, {})[token] = None
                token.holders[storage] = None

    def _passed_on(self, sources: Iterable[Lvalue]) -> list[_Token]:
        found: dict[_Token, None] = {}
        for source in sources:
            storage = source.storage
            for group, tokens in self._tokens[storage].items():
                # A token that nothing else holds says no more than the storage's own, the first.
                for token in list(tokens)[1:]:
                    if not (
                        token.overlaps or token.pins or token.other_holder(storage, self._now - 1)
                    ):
                        del tokens[token]
                        token.holders.pop(storage, None)
                found.update(tokens)
                if source.overlaps and group is storage.found:
                    found[_Token(group, overlaps=True)] = None
        return list(found)

    def define(self, storage: Storage, sources: Sequence[Lvalue], dense: bool = False) -> None:
        groups = self._groups.within(storage.found)
        tokens = [*self._promised.get(storage, ()), *self._passed_on(sources)]
        self._tokens[storage] = {group: {} for group in groups}
        self._hold(storage, map(_Token, groups))
        self._hold(storage, (token for token in tokens if not (dense and token.overlaps)))
        self.withdraw(storage)

    def promise(self, storage: Storage, sources: Sequence[Lvalue]) -> None:
        """`storage` is defined later, and may be one of `sources` as they are now."""
        tokens = self._passed_on(sources)
        self._promised.setdefault(storage, []).extend(tokens)
        for token in tokens:
            token.pins += 1

    def withdraw(self, storage: Storage) -> None:
        for token in self._promised.pop(storage, ()):
            token.pins -= 1

    def store(self, container: Storage, sources: Sequence[Lvalue]) -> None:
        tokens = self._passed_on(sources)
        sharers = {container: None}
        for token in self._tokens[container].get(container.found, ()):
            sharers.update({holder: None for holder in token.holders if holder.last > self._now})
        for sharer in sharers:
            self._hold(sharer, tokens)
        if self._grown:
            self._grown[-1].update(sharers)

    def write(self, storage: Storage, op: Operation, alongside: bool = False) -> None:
        """With `alongside`, the op writes other operands too, which must not share either."""
        if storage.found in self.conflicts:
            return
        for token in self._tokens[storage][storage.found]:
            other = (
                storage if token.overlaps else token.other_holder(storage, self._now - alongside)
            )
            if other is not None:
                self.conflicts[storage.found] = op, other
                return

    def enter_loop(self, loop: LoopSpan) -> None:
        self._grown.append({})
        for group, storages, overlaps in self._facts.get(loop, ()):
            token = _Token(group, overlaps)
            for storage in storages:
                self._hold(storage, [token])

    def repeat_loop(
        self, loop: LoopSpan, carried: Sequence[tuple[Storage, Sequence[Lvalue]]]
    ) -> None:
        survivors: dict[_Token, set[Storage]] = {}
        for argument, sources in carried:
            for token in self._passed_on(sources):
                survivors.setdefault(token, set()).add(argument)
        grown = [storage for storage in self._grown.pop() if storage.start < loop.start]
        for storage in grown:
            for tokens in self._tokens[storage].values():
                for token in tokens:
                    survivors.setdefault(token, set())
        if self._grown:
            self._grown[-1].update(dict.fromkeys(grown))
        facts = self._facts.setdefault(loop, {})
        for token, storages in survivors.items():
            storages.update(h for h in token.holders if h.start < loop.start and h.last >= loop.end)
            fact = token.group, frozenset(storages), token.overlaps
            if len(storages) + token.overlaps > 1 and fact not in facts:
                facts[fact] = None
                self._learned = True
