"""The one walk over a function. It asks a rule about each op, and keeps what the rules find."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from operator import itemgetter
from typing import Any, NamedTuple, cast

from xdsl.ir import Block, Operation, SSAValue

from ...analysis.aliases.classes import AliasClass
from ...analysis.facts.torch.dtype_knowledge import DTypeKnowledge
from ...dialects import nn
from ...dialects.core.control_ops import terminator
from ...dialects.diagnostics import PassDiagnostic
from ...dialects.editing import ops_of
from ...dialects.schemas.kinds import CASTS
from ..promote_state import Slot
from ._action import Action
from ._conflicts import Event, Simulation
from ._groups import Group, Groups, is_tensor
from ._plan import Conflict, Options
from ._refs import Bundle, LoopSpan, Lvalue, Ref, Refs, Storage, View
from ._twins import changes_shape

Rule = Callable[[Any, "Trace"], Action | None]
"""Decides what becomes of an op; None leaves it as it is."""


class Lessons(NamedTuple):
    """What one trace finds out too late to use, and the next one starts from."""

    conflicts: Mapping[Group, Conflict]
    unchanging: frozenset[SSAValue]
    """Carried values that are one object on every iteration."""


class Trace:
    """What each value stands for, when each storage is used, and how storages come to share."""

    def __init__(
        self, groups: Groups, options: Options, slots: Sequence[Slot], known: Lessons, rule: Rule
    ) -> None:
        self.groups = groups
        self.tracked = groups.tracked
        self.options = options
        self.final_stores = {slot.store for slot in slots}
        self.known = known
        self._rule = rule
        self._reshaped = {
            g for g in set(self.tracked.values()) if any(map(changes_shape, g.writes))
        }
        self.dtypes = None if options.autocasts else DTypeKnowledge()
        """None under autocast, where the rules for dtypes do not hold."""
        self.by_value: dict[SSAValue, Ref] = {}
        self.refs = Refs(self.by_value)
        self.position = 0
        self.loops: list[LoopSpan] = []
        self.storages: list[Storage] = []
        self.writes: list[tuple[Storage, Operation]] = []
        self.events: list[Event] = []
        """For `_conflicts` to replay, if there are snapshots."""
        self.has_snapshots = False
        self.stored: list[Lvalue] = []
        """What is put into a container after it was made."""
        self.escapes: list[tuple[Operation, SSAValue]] = []
        self.escaped = Storage(next(iter(self.tracked)), AliasClass(), None, -1, 0)
        """Holds for ever what is stored in an object or given to an unknown op."""
        self.escaped.last = math.inf
        self.replaced: dict[Storage, list[tuple[int, Operation]]] = {}
        """The ops that give a storage a new shape, with their positions."""
        self._taken: dict[View, tuple[int, int]] = {}
        """Where each view is taken, and in how many loops. Kept only if shapes change."""
        self._view_uses: dict[Storage, list[tuple[int, int, LoopSpan | None]]] = {}
        self.may_refuse = False
        self.unchanging: set[SSAValue] = set()
        self._conflicts = dict(known.conflicts)

    def function(self, function: Operation) -> Sequence[Action]:
        body = function.regions[0]
        for argument in body.block.args:
            self.define(argument, body.block)
        actions = self.body(body.block)
        self.read(terminator(body))
        for storage in self.storages:
            if storage.last_loop is not None:
                storage.last = max(storage.last, storage.last_loop.end)
        return actions

    def body(self, block: Block) -> Sequence[Action]:
        """Walk all but the terminator."""
        return self.walk(ops_of(block)[:-1])

    def walk(self, ops: Sequence[Operation]) -> Sequence[Action]:
        tracked = self.tracked.keys()
        actions: list[Action] = []
        for op in ops:
            self.position += 1
            sees_write = self.read(op) or op.regions or not tracked.isdisjoint(op.results)
            if sees_write and (action := self._rule(op, self)) is not None:
                actions.append(action)
        self.position += 1
        return tuple(actions)

    def lessons(self) -> Lessons:
        return Lessons(dict(self._conflicts), self.known.unchanging | self.unchanging)

    def conflict(self, group: Group, write: Operation, alias: SSAValue | None = None) -> None:
        """Note that one value for each storage cannot express what happens to `group`."""
        self._conflicts.setdefault(group, Conflict(write, alias))

    def refusal(self, op: Operation, message: str) -> PassDiagnostic:
        found = next(self.tracked[v] for v in (*op.operands, *op.results) if v in self.tracked)
        group = self.groups.within(found)[0]
        cause = self._conflicts.get(group) or Conflict(group.writes[0])
        return PassDiagnostic(message, op, cause.notes(op))

    def event(self, step: Callable[..., None], *arguments: Any) -> None:
        self.events.append((step, self.position, arguments))

    def places(self, values: Sequence[SSAValue]) -> list[Lvalue]:
        return [place for value in values for place in self.refs.places(value)]

    def place(self, value: SSAValue) -> Lvalue:
        return cast(Lvalue, self.refs.get(value))

    def read(self, op: Operation) -> bool:
        return self.use(op.operands)

    def use(self, values: Iterable[SSAValue]) -> bool:
        """Note that `values` are used here, and say whether any can see a write."""
        ref = None
        for ref in filter(None, map(self.by_value.get, values)):
            if isinstance(ref := self.refs.latest(ref), Bundle):
                self.use(ref.members)
                continue
            storage = ref.storage
            storage.last = self.position
            if len(self.loops) > storage.loops:
                storage.last_loop = self.loops[storage.loops]
            if type(ref) is View and storage.found in self._reshaped and ref.op.kind not in CASTS:
                start, loops = self._taken.get(ref, (storage.start, storage.loops))
                loop = self.loops[loops] if len(self.loops) > loops else None
                self._view_uses.setdefault(storage, []).append((start, self.position, loop))
        return ref is not None

    def write(self, storage: Storage, op: Operation, alongside: bool = False) -> None:
        """With `alongside`, `op` writes other operands too."""
        self.writes.append((storage, op))
        self.event(Simulation.write, storage, op, alongside)
        if self.loops:
            self.loops[-1].assigned.setdefault(storage, op)

    def store(self, container: Storage, places: Sequence[Lvalue]) -> None:
        self.has_snapshots = True
        self.event(Simulation.store, container, places)

    def escape(self, op: Operation, value: SSAValue) -> None:
        if places := self.places([value]):
            self.escapes.append((op, value))
            self.store(self.escaped, places)

    def is_reshaped(self, value: SSAValue) -> bool:
        """Whether some write may change the shape or the strides of `value`."""
        return self.tracked.get(value) in self._reshaped

    def replace(self, storage: Storage, op: Operation) -> None:
        """Note that `op` may give a storage a new shape, which its earlier views do not follow."""
        self.replaced.setdefault(storage, []).append((self.position, op))

    def take_view(self, view: View) -> None:
        view.storage.has_views = True
        if view.storage.found in self._reshaped:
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
        storage = Storage(value, self.tracked[value], block, self.position, len(self.loops))
        if storage.found in self._reshaped and is_tensor(storage.type):
            storage.type = nn.REF
        self.storages.append(storage)
        return storage

    def define(self, value: SSAValue, block: Block | None, sources: Sequence[Lvalue] = ()) -> None:
        """If `value` is tracked, it starts a storage: a snapshot, given `sources`."""
        if value in self.tracked:
            storage = self.by_value[value] = self.new_storage(value, block)
            storage.sources = sources
            self.has_snapshots |= bool(sources)
            dense = bool(sources) and nn.is_operator(value.owner, "aten::contiguous")
            self.event(Simulation.define, storage, sources, dense)

    def define_results(self, op: Operation, sources: Sequence[SSAValue] = ()) -> None:
        places = self.places(sources)
        for result in op.results:
            self.define(result, op.parent, places)

    def promise(self, result: Storage, value: SSAValue) -> list[Lvalue]:
        """The result of the branch or loop that is being walked may be `value`, as it is now."""
        self.use([value])
        places = self.places([value])
        self.event(Simulation.promise, result, places)
        return places

    def join(self, result: Storage, sources: Sequence[Lvalue]) -> None:
        """Define a result that was promised."""
        result.start = result.last = self.position
        result.sources = sources
        self.has_snapshots = True
        self.by_value[result.value] = result
        self.event(Simulation.define, result, ())

    def same_object(self, value: SSAValue, ref: Ref) -> None:
        self.by_value[value] = ref
        if self.dtypes and not isinstance(ref, Bundle):
            self.dtypes.note_same(value, ref.value)

    def is_passed(self, value: SSAValue) -> bool:
        """Whether a result or argument stays: if it is always one known object, it goes."""
        ref = self.by_value.get(value)
        return ref is None or (type(ref) is Storage and ref.value is value)

    def touch(self, values: Sequence[SSAValue]) -> None:
        """Note that the loop that is being walked deals with the groups of `values`."""
        if self.loops:
            for place in self.places(values):
                self.loops[-1].groups.update(dict.fromkeys(self.groups.within(place.storage.found)))

    def leave_loop(self, carried: Sequence[tuple[Storage, Sequence[Lvalue]]] = ()) -> None:
        """End the innermost loop, given what each carried value is on the next iteration."""
        span = self.loops.pop()
        self.event(Simulation.repeat_loop, span, carried)
        self.position += 1
        span.end = self.position
        if self.loops:
            self.loops[-1].assigned.update(span.assigned)
            self.loops[-1].groups.update(span.groups)
