"""Reading and writing the values that can see a write, at some point of the forward walk."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import cast

from xdsl.ir import Attribute, Operation, SSAValue

from ...analysis.aliases.classes import AliasClass
from ...analysis.aliases.graph import construct_key, is_uninitialized
from ...analysis.aliases.observers import computed_from, layout_queries, opaque_operands
from ...dialects import nn
from ...dialects.core import types
from ...dialects.diagnostics import PassDiagnostic
from ...dialects.schemas.kinds import CASTS
from ...dialects.schemas.schema import Schema
from . import _views as views
from ._emit import INTS, Emitter
from ._groups import without_optional
from ._heaps import Heaps
from ._plan import Action, Plan
from ._refs import Bundle, Lvalue, Refs, Storage, View
from ._traits import reinterprets
from ._twins import is_out_variant, writes_part


class Memory:
    def __init__(self, builder: Emitter, plan: Plan) -> None:
        self._builder = builder
        self._plan = plan
        self.refs = Refs(plan.refs)
        self.substitutes: dict[SSAValue, SSAValue] = {}
        """Replacements for results of erased ops that no write can reach."""
        ops = plan.groups.aliases.ops
        self._exact_layout: set[SSAValue] = set()
        self._layout_exposed: set[SSAValue] = set()
        if plan.options.strides:
            roots = [
                r.value
                for r in plan.refs.values()
                if type(r) is Storage and r.found in plan.general
            ]
            decided = any(action is Action.HANDLE_MAYBE for action in plan.actions.values())
            self._exact_layout = computed_from([*layout_queries(ops), *(roots if decided else ())])
            self._layout_exposed = computed_from([*opaque_operands(ops), *self._seen_by_callers()])

    def _seen_by_callers(self) -> Sequence[SSAValue]:
        function = self._plan.function
        private = type(function) is nn.FuncOp and function.is_private
        return list(function.return_op.operands) if private and type(function) is nn.FuncOp else ()

    @cached_property
    def heaps(self) -> Heaps:
        return Heaps(self._builder, self._plan)

    def keeps_layout(self, storage: Storage) -> bool:
        return storage.value in self._exact_layout

    def at(self, place: Lvalue) -> SSAValue:
        """The current value of a storage, or of a view of one; packed, if it holds handles."""
        builder = self._builder
        value = root = builder.current[place.storage]
        stale: list[View] = []
        while type(place) is View:
            taken = builder.current.get(place)
            if taken is not None and taken[0] is root:
                value = taken[1]
                break
            stale.append(place)
            place = place.parent
        origin = builder.origin
        for step in reversed(stale):
            if step.op.kind not in CASTS or value.type != step.value.type:
                builder.origin = nn.origin_of(step.op).named(nn.name_of(step.value))
                value = views.replay(builder, step, value, step.value.type)
            builder.set(step, (root, value))
        builder.origin = origin
        return value

    def read(self, value: SSAValue) -> SSAValue:
        """What `value` holds now, for an op that looks at it."""
        ref = self.refs.get(value)
        if ref is None:
            return self.substitutes.get(value, value)
        if isinstance(ref, Bundle):
            return self._bundle(ref, [self.read(m) for m in ref.members], ref.op.results[0].type)
        current = self.at(ref)
        if self._plan.general:
            return self.heaps.unpack(current, ref.value.type, self._plan.groups.tracked[ref.value])
        return current

    def _bundle(self, bundle: Bundle, members: list[SSAValue], type: Attribute) -> SSAValue:
        builder = self._builder
        built = builder.current.get(bundle)
        if built is None or built[0] != members or built[1].type != type:
            origin, builder.origin = builder.origin, nn.origin_of(bundle.op)
            builder.set(bundle, built := (members, builder.copy_of(bundle.op, members, [type])[0]))
            builder.origin = origin
        return built[1]

    def packed(self, value: SSAValue, type: Attribute, found: AliasClass | None) -> SSAValue:
        """`value` as it is to be passed into a place of this type and class."""
        if found is None or not self._plan.general or self.heaps.is_plain(type, found):
            return self.read(value)
        ref = self.refs.get(value)
        if ref is None:
            if is_uninitialized(value):
                return self._builder.op(
                    "prim::Uninitialized", type=self.heaps.packed_type(type, found)
                )
            return self.heaps.pack(self.read(value), type, found)
        if not isinstance(ref, Bundle):
            return self.at(ref)
        container = cast(types.CompositeType, without_optional(type))
        members = self.packed_members(ref.op, ref.members, container, found)
        return self._bundle(ref, members, self.heaps.contents_type(container, found))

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
        return self.packed(value, value.type, self._plan.groups.tracked.get(value))

    def contents(self, value: SSAValue) -> SSAValue:
        """A container with its items packed."""
        found = self._plan.groups.tracked.get(value)
        packed = self.handle(value)
        return (
            self.heaps.contents(packed, found) if found in self._plan.general and found else packed
        )

    def define(self, value: SSAValue, packed: SSAValue) -> None:
        """Give a result or an argument its first value."""
        ref = self.refs.by_value.get(value)
        if type(ref) is Storage and ref.value is value:
            if self._plan.general:
                ref.type = self.heaps.packed_type(ref.type, ref.found)
            self._builder.set(ref, packed)
        elif packed is not value:
            self.substitutes[value] = packed

    def define_new(self, value: SSAValue, real: SSAValue) -> None:
        found = self._plan.groups.tracked.get(value) if self._plan.general else None
        self.define(value, real if found is None else self.heaps.pack(real, value.type, found))

    @staticmethod
    def scatters(place: Lvalue) -> bool:
        """Whether a write to `place` starts with a scatter, which copies and casts by itself."""
        return (
            type(place) is View
            and views.is_scatter(place)
            and all(map(views.has_inverse, place.chain()))
        )

    def write(
        self, op: nn.OperatorOp, target: SSAValue, old: SSAValue, new: SSAValue, exact: bool
    ) -> None:
        """Store `new` in `target`. Unless `exact`, it may have another dtype or share a storage."""
        builder, place = self._builder, cast(Lvalue, self.refs.get(target))
        storage, schema = place.storage, cast(Schema, op.schema)
        general = storage.found in self._plan.general
        steps = place.chain() if type(place) is View else []
        steps = [step for step in steps if step.op.kind not in CASTS]
        invertible = all(map(views.has_inverse, steps))
        if not (exact or self.scatters(place)):
            new, exact = builder.op("aten::type_as", new, old, type=old.type), True
        if exact and len(op.results) == 1 and new.owner is not old.owner:
            _name_after(new, op)
        if general:
            return self._write_handle(op, place, old, new)
        keeps = self.keeps_layout(storage)
        root = steps[0].parent if steps else place
        if not invertible:
            value = self._write_positions(op, steps, old, new)
        else:
            value, step = new, cast(View, place)
            while step is not root:
                if keeps or not views.is_whole(step) or (step is place and not exact):
                    step, value = views.write_back(builder, step, value, self.at)
                step = cast(View, step.parent)
        if not (invertible and steps and views.is_scatter(steps[0])):
            is_out = is_out_variant(schema)
            loses = bool(steps) or is_out or not schema.is_pointwise or writes_part(op)
            if keeps or (loses and storage.value in self._layout_exposed):
                keeps = True
                value = self._in_layout(self.at(root), value, not steps and is_out)
        builder.set(storage, value)
        if (
            steps
            and exact
            and not (keeps or place.overlaps or storage.value in self._layout_exposed)
        ):
            builder.set(place, (value, new))

    def _write_positions(
        self, op: nn.OperatorOp, steps: Sequence[View], old: SSAValue, new: SSAValue
    ) -> SSAValue:
        builder = self._builder
        for step in steps:
            if reinterprets(step.op) or step.op.kind in views.CONJUGATING:
                message = "cannot write back through this combination of views"
                raise PassDiagnostic(message, op, [("this view changes the elements", step.op)])
        base = self.at(steps[0].parent)
        positions = views.positions_in(builder, base, steps)
        kept = old if steps[-1].overlaps and writes_part(op) else None
        flat = views.put(builder, builder.op("aten::reshape", base, [-1]), positions, new, kept)
        return builder.op("aten::reshape_as", flat, base)

    def _same_shape(self, a: SSAValue, b: SSAValue) -> SSAValue:
        builder = self._builder
        return builder.test("aten::eq", *(builder.op("aten::size", v, type=INTS) for v in (a, b)))

    def _in_layout(self, old: SSAValue, new: SSAValue, may_resize: bool) -> SSAValue:
        builder = self._builder
        fits = self._same_shape(old, new) if may_resize else builder.value(True)
        return builder.branch(
            fits, [nn.REF], lambda: [views.in_layout_of(builder, old, new)], lambda: [new]
        )[0]

    def _write_handle(self, op: nn.OperatorOp, place: Lvalue, old: SSAValue, new: SSAValue) -> None:
        builder, group = self._builder, place.storage.found
        heap, handle = self.heaps.tensors(group), self.at(place)
        if isinstance(handle.type, types.OptionalType):
            raise self.heaps.refusal(group, "cannot write statistics that may be None here")

        def overwrite() -> list[SSAValue]:
            heap.write(handle, new, old if group in self._overlapping and writes_part(op) else None)
            return []

        def resize() -> list[SSAValue]:
            heap.rebind(handle, new)
            return []

        may_resize = is_out_variant(cast(Schema, op.schema))
        fits = self._same_shape(old, new) if may_resize else builder.value(True)
        builder.branch(fits, [], overwrite, resize)

    @cached_property
    def _overlapping(self) -> set[AliasClass]:
        tracked = self._plan.groups.tracked
        kinds = (*views.OVERLAPPING, "aten::as_strided_")
        return {found for value, found in tracked.items() if nn.is_operator(value.owner, *kinds)}


def _name_after(value: SSAValue, op: Operation) -> None:
    owner = value.owner
    if isinstance(owner, Operation) and len(owner.results) == 1:
        owner.location = nn.origin_of(op).named(nn.name_of(op.results[0])).location
