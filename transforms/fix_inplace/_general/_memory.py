"""Memory in which the values of general groups are packed as handles."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, cast

from xdsl.ir import Attribute, Operation, SSAValue

from ....analysis.aliases.classes import AliasClass
from ....analysis.aliases.graph import construct_key, is_uninitialized
from ....dialects import nn
from ....dialects.core import types
from ....dialects.schemas.kinds import OVERLAPPING
from ...emitter import Variable
from .._action import Action, Workspace, every_action
from .._containers import item_at
from .._groups import Group, without_optional
from .._memory import Memory, Moment
from .._refs import Bundle, LoopSpan, Lvalue, Storage
from .._twins import as_resized, may_resize, same_shape, writes_part
from ._heaps import Heaps
from ._layouts import permuting_ops


@dataclass(frozen=True)
class HandleAction(Action):
    """An operator that is replaced by work on handles."""

    op: nn.OperatorOp
    asks_for_layout: ClassVar[bool] = False

    def rewrite(self, out: Workspace) -> None:
        self.emit(cast(HandleMemory, out.memory))
        out.removed.append(self.op)

    @abstractmethod
    def emit(self, memory: HandleMemory) -> None: ...


class HandleMemory(Memory):
    """Keeps general groups in heaps, and all others as the plain memory does."""

    @cached_property
    def heaps(self) -> Heaps:
        return Heaps(self.builder, self.plan)

    @cached_property
    def _asking_for_layout(self) -> set[Operation]:
        actions = every_action(self.plan.actions)
        return {a.op for a in actions if isinstance(a, HandleAction) and a.asks_for_layout}

    @cached_property
    def permuting(self) -> dict[Group, Operation]:
        """Without strides, the groups whose layout is unknown, each with an op to blame."""
        plan = self.plan
        return {} if plan.options.strides else permuting_ops(plan, self._asking_for_layout)

    @cached_property
    def _overlapping(self) -> set[AliasClass]:
        kinds = (*OVERLAPPING, "aten::as_strided_")
        tracked = self.plan.groups.tracked
        return {found for value, found in tracked.items() if nn.is_operator(value.owner, *kinds)}

    def own_layout_queries(self) -> Sequence[SSAValue]:
        refs = self.plan.refs.values() if self._asking_for_layout else ()
        return [r.value for r in refs if type(r) is Storage and r.found in self.plan.conflicts]

    def start(self) -> None:
        self.builder.origin = nn.origin_of(self.plan.function).named()
        _ = self.heaps  # Their lists start here.
        _ = self.permuting  # It reads the graph, which is whole only until the rewriting starts.

    def define(self, value: SSAValue, packed: SSAValue) -> None:
        ref = self.refs.by_value.get(value)
        if type(ref) is Storage and ref.value is value:
            self.builder.types[ref] = self.heaps.packed_type(ref.type, ref.found)
        super().define(value, packed)

    def define_new(self, value: SSAValue, real: SSAValue) -> None:
        found = self.plan.groups.tracked.get(value)
        self.define(value, real if found is None else self.heaps.pack(real, value.type, found))

    def read_place(self, place: Lvalue) -> SSAValue:
        value = place.value
        return self.real(self.views.at(place), value.type, self.plan.groups.tracked[value])

    def write(self, op: nn.OperatorOp, place: Lvalue, old: SSAValue, new: SSAValue) -> None:
        builder, group = self.builder, place.storage.found
        if group not in self.plan.conflicts:
            return super().write(op, place, old, new)
        heap, handle = self.heaps.tensors(group), self.views.at(place)
        if isinstance(handle.type, types.OptionalType):
            raise self.heaps.refusal(group, "cannot write statistics that may be None here")

        def overwrite() -> list[SSAValue]:
            heap.write(handle, new, old if group in self._overlapping and writes_part(op) else None)
            return []

        def resize() -> list[SSAValue]:
            heap.resize(handle, as_resized(builder, op, new))
            return []

        fits = same_shape(builder, old, new) if may_resize(op) else builder.value(True)
        builder.branch(fits, [], overwrite, resize)

    def passed(self, value: SSAValue, into: SSAValue) -> SSAValue:
        return self.packed(value, into.type, self.plan.groups.tracked.get(into))

    def passed_type(self, value: SSAValue) -> Attribute:
        found = self.plan.groups.tracked.get(value)
        return value.type if found is None else self.heaps.packed_type(value.type, found)

    def carried_by(self, loop: LoopSpan) -> Sequence[Variable]:
        plain = (storage for storage in loop.assigned if storage.found not in self.plan.conflicts)
        return [*plain, *self.heaps.variables(list(loop.groups))]

    def is_packed(self, value: SSAValue) -> bool:
        found = self.plan.groups.tracked.get(value)
        return found is not None and not self.heaps.is_plain(value.type, found)

    def real(self, packed: SSAValue, type: Attribute, found: AliasClass) -> SSAValue:
        return self.heaps.unpack(packed, type, found)

    def moment(self) -> Moment:
        return {v: self.builder.current[v] for v in self.heaps.variables(list(self.plan.conflicts))}

    def contents_at(self, moment: Moment, packed: SSAValue, found: AliasClass) -> SSAValue:
        if found not in self.plan.conflicts:
            return packed
        return item_at(self.builder, moment[self.heaps.containers(found).variables[0]], packed)

    def packed(self, value: SSAValue, type: Attribute, found: AliasClass | None) -> SSAValue:
        """`value` as it is to be passed into a place of this type and class."""
        if found is None or self.heaps.is_plain(type, found):
            return self.read(value)
        ref = self.refs.get(value)
        if ref is None:
            if is_uninitialized(value):
                packed_type = self.heaps.packed_type(type, found)
                return self.builder.op("prim::Uninitialized", type=packed_type)
            return self.heaps.pack(self.read(value), type, found)
        if not isinstance(ref, Bundle):
            return self.views.at(ref)
        container = cast(types.CompositeType, without_optional(type))
        members = self.packed_members(ref.op, ref.members, container, found)
        return self.rebuilt(ref, members, self.heaps.contents_type(container, found))

    def packed_members(
        self,
        construct: Operation,
        members: Sequence[SSAValue],
        container: types.CompositeType,
        found: AliasClass,
    ) -> list[SSAValue]:
        kind, parts = cast(nn.OperatorOp, construct).kind, container.elements
        return [
            self.packed(member, parts[i % len(parts)], found.field(construct_key(kind, i)))
            for i, member in enumerate(members)
        ]

    def handle(self, value: SSAValue) -> SSAValue:
        return self.passed(value, value)

    def contents(self, value: SSAValue) -> SSAValue:
        """A container with its items packed."""
        found, packed = self.plan.groups.tracked.get(value), self.handle(value)
        return packed if found is None else self.heaps.contents(packed, found)
