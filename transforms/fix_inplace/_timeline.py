"""The storages that a forward walk has met, their last uses, and how they come to share."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from operator import itemgetter
from typing import Any, cast

from xdsl.ir import Block, Operation, SSAValue

from ...analysis.aliases.classes import AliasClass
from ...dialects import nn
from ._conflicts import Event, Simulation
from ._groups import Group, is_tensor
from ._plan import Plan
from ._refs import Bundle, LoopSpan, Lvalue, Ref, Refs, Storage, View
from ._traits import Traits
from ._twins import changes_layout


class Timeline:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._tracked = plan.groups.tracked
        plan.refs, plan.actions, plan.renames, plan.facts = {}, {}, {}, Traits()
        plan.casts.clear()
        self.refs = Refs(plan.refs)
        self.position = 0
        self.loops: list[LoopSpan] = []
        self.layouts_change = any(map(changes_layout, plan.groups.aliases.writers))
        self.events: list[Event] = []
        self.storages: list[Storage] = []
        self.writes: list[tuple[Storage, Operation]] = []
        self.stored: list[Lvalue] = []
        """What is put into a container after it was made."""
        self.escapes: list[tuple[Operation, SSAValue]] = []
        self.replaced: dict[Storage, list[tuple[int, Operation]]] = {}
        """The ops that give a storage a new shape, with their positions."""
        self._taken: dict[View, tuple[int, int]] = {}
        """Where each view is taken, and in how many loops. Kept only if layouts change."""
        self._view_uses: dict[Storage, list[tuple[int, int, LoopSpan | None]]] = {}
        self.has_links = False
        self.is_stale = False
        """Whether the walk learned something that changes what it has already decided."""
        self.escaped = Storage(next(iter(self._tracked)), AliasClass(), None, -1, 0)
        """Holds for ever what is stored in an object or given to an unknown op."""
        self.escaped.last = math.inf

    def make_general(self, group: Group, op: Operation, alias: SSAValue | None = None) -> None:
        if group not in self._plan.general:
            self._plan.general[group] = op, alias
            self.is_stale = True

    def event(self, step: Callable[..., None], *arguments: Any) -> None:
        self.events.append((step, self.position, arguments))

    def places(self, values: Sequence[SSAValue]) -> list[Lvalue]:
        return [place for value in values for place in self.refs.places(value)]

    def use(self, value: SSAValue) -> None:
        ref = self.refs.get(value)
        if type(ref) is Bundle:
            for member in ref.members:
                self.use(member)
        elif ref is not None:
            storage = cast(Lvalue, ref).storage
            storage.last = self.position
            if len(self.loops) > storage.loops:
                storage.last_loop = self.loops[storage.loops]
            if self._taken and type(ref) is View:
                start, loops = self._taken.get(ref, (storage.start, storage.loops))
                loop = self.loops[loops] if len(self.loops) > loops else None
                self._view_uses.setdefault(storage, []).append((start, self.position, loop))

    def take_view(self, view: View) -> None:
        view.storage.has_views = True
        if self.layouts_change:
            self._taken[view] = self.position, len(self.loops)

    def replaced_under_views(self) -> Iterator[tuple[Storage, Operation]]:
        """The ops that change a storage's shape between the taking of a view and a use of it."""
        for storage, uses in self._view_uses.items():
            changes = self.replaced.get(storage, [])
            for start, position, loop in uses:
                index = bisect_right(changes, start, key=itemgetter(0))
                if index < len(changes) and changes[index][0] <= (loop.end if loop else position):
                    yield storage, changes[index][1]

    def new_storage(self, value: SSAValue, block: Block | None) -> Storage:
        storage = Storage(value, self._tracked[value], block, self.position, len(self.loops))
        if self.layouts_change and is_tensor(storage.type):
            storage.type = nn.REF
        self.storages.append(storage)
        return storage

    def define(
        self,
        value: SSAValue,
        block: Block | None,
        sources: Sequence[Lvalue] = (),
        dense: bool = False,
    ) -> None:
        if value in self._tracked:
            storage = self._plan.refs[value] = self.new_storage(value, block)
            storage.sources = sources
            self.has_links |= bool(sources)
            self.event(Simulation.define, storage, sources, dense)

    def define_results(self, op: Operation, sources: Sequence[SSAValue] = ()) -> None:
        places = self.places(sources)
        for result in op.results:
            self.define(result, op.parent, places, nn.is_operator(op, "aten::contiguous"))

    def note_handles(self, values: Sequence[SSAValue]) -> None:
        if self.loops:
            for value in values:
                for place in self.refs.places(value):
                    within = self._plan.groups.within(place.storage.found)
                    self.loops[-1].groups.update(dict.fromkeys(within))

    def read(self, op: Operation) -> None:
        for operand in op.operands:
            self.use(operand)

    def note_write(self, storage: Storage, op: Operation, alongside: bool = False) -> None:
        self.writes.append((storage, op))
        if storage.found not in self._plan.general:
            self.event(Simulation.write, storage, op, alongside)
            if self.loops:
                self.loops[-1].assigned[storage] = None

    def same_object(self, value: SSAValue, ref: Ref) -> None:
        self._plan.refs[value] = ref
        if not isinstance(ref, Bundle):
            self._plan.facts.same_dtype(value, ref.value)
