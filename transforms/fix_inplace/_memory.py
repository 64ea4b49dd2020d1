"""The current value of each storage, at some point of the rewrite."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import cast

from xdsl.ir import Attribute, OpResult, SSAValue

from ...analysis.aliases.classes import AliasClass
from ...analysis.aliases.observers import (
    computed_from,
    layout_queries,
    left_for_later,
    opaque_operands,
    possible_observers,
)
from ...dialects import nn
from ..emitter import Emitter, Variable
from ._plan import Plan
from ._refs import Bundle, LoopSpan, Lvalue, Refs, Storage, View
from ._twins import as_resized, loses_layout, may_resize, same_shape, writes_part
from ._views import ViewChains, in_layout_of, is_scatter

Moment = Mapping[Variable, SSAValue]
"""What it takes to look into a container later, as it is now."""


class Memory:
    """Reads and writes storages and their views, and passes them through branches and loops.

    A value is *packed* as memory keeps and passes it, and *real* as an operator takes it. Here the
    two are the same. The general form packs handles, and overrides what differs.
    """

    def __init__(self, builder: Emitter, plan: Plan) -> None:
        self.builder = builder
        self.plan = plan
        self.refs = Refs(plan.refs)
        self.views = ViewChains(builder)
        self.substitutes: dict[SSAValue, SSAValue] = {}
        """Replacements for results of erased ops that no write can reach."""
        self._exact_layout: set[SSAValue] = set()
        """The tensors whose strides the graph asks for."""
        self._exposed_layout: set[SSAValue] = set()
        """Those that reach code that might."""
        if plan.options.strides:
            function, ops = plan.function, possible_observers(plan.groups.aliases.ops)
            exposed = list(opaque_operands(ops))
            if type(function) is nn.FuncOp and (
                function.is_private or function in plan.options.called
            ):
                exposed += function.return_op.operands
            asked = list(layout_queries(ops))
            if plan.options.asks_across_calls:
                asked += exposed
            if asked:
                asked += left_for_later(function, plan.groups.aliases)
            self._exact_layout = computed_from(
                [*asked, *self.own_layout_queries(), *plan.lasting_layouts()]
            )
            self._exposed_layout = computed_from(exposed)

    def own_layout_queries(self) -> Sequence[SSAValue]:
        """The tensors whose strides the rewritten graph asks for."""
        return ()

    def start(self) -> None:
        """Emit what must precede the first definition."""

    def keeps_layout(self, storage: Storage) -> bool:
        return storage.value in self._exact_layout

    def _shows_layout(self, storage: Storage) -> bool:
        return storage.value in self._exact_layout or storage.value in self._exposed_layout

    def define(self, value: SSAValue, packed: SSAValue) -> None:
        """Give a result or an argument its first value."""
        ref = self.refs.by_value.get(value)
        if type(ref) is Storage and ref.value is value:
            self.builder.set(ref, packed)
        elif packed is not value:
            self.substitutes[value] = packed

    def define_new(self, value: SSAValue, real: SSAValue) -> None:
        """Like `define`, for a real value that shares nothing."""
        self.define(value, real)

    def adopt_names(self, results: Sequence[SSAValue]) -> None:
        """A storage that stands in for a result goes on under the result's name."""
        for result in results:
            ref = self.refs.by_value.get(result)
            if type(ref) is Storage and ref.value is not result and (name := nn.name_of(result)):
                self.builder.names[ref] = name

    def read(self, value: SSAValue) -> SSAValue:
        """The real value that `value` holds now."""
        ref = self.refs.get(value)
        if ref is None:
            return self.substitutes.get(value, value)
        if isinstance(ref, Bundle):
            return self.rebuilt(ref, [self.read(m) for m in ref.members], ref.op.results[0].type)
        return self.read_place(ref)

    def read_place(self, place: Lvalue) -> SSAValue:
        return self.views.at(place)

    def rebuilt(self, bundle: Bundle, members: list[SSAValue], type: Attribute) -> SSAValue:
        builder = self.builder
        built = builder.current.get(bundle)
        if built is None or built[0] != members or built[1].type != type:
            origin, builder.origin = builder.origin, nn.origin_of(bundle.op)
            builder.set(bundle, built := (members, builder.copy_of(bundle.op, members, [type])[0]))
            builder.origin = origin
        return built[1]

    def write(self, op: nn.OperatorOp, place: Lvalue, old: SSAValue, new: SSAValue) -> None:
        """Let `place` hold `new`, a tensor of its own with the dtype of `old`."""
        storage, steps = place.storage, place.steps()
        if not steps:
            return self._write_whole(op, place, new)
        if self.views.can_undo(steps):
            self._write_up(steps, place, new)
        else:
            value = self.views.put_through(op, steps, new, old if writes_part(op) else None)
            self._set_in_layout(steps[0].parent, value)
        if self.views.replays_alike(steps) and not self._shows_layout(storage):
            self.builder.set(place, (self.builder.current[storage], new))

    def scatters(self, place: Lvalue) -> bool:
        """Whether a write to `place` starts with a scatter, which copies and casts by itself."""
        return type(place) is View and is_scatter(place) and self.views.can_undo(place.steps())

    def scatter(self, place: Lvalue, source: SSAValue) -> None:
        """Copy `source`, of any dtype, into a place that `scatters`."""
        step, value = self.views.undo(cast(View, place), source)
        self._write_up(place.steps(), step.parent, value)

    def _write_whole(self, op: nn.OperatorOp, place: Lvalue, new: SSAValue) -> None:
        builder, storage = self.builder, place.storage
        if self.keeps_layout(storage) or (self._shows_layout(storage) and loses_layout(op)):
            old, given = self.views.at(place), new
            fits = same_shape(builder, old, new) if may_resize(op) else builder.value(True)
            (new,) = builder.branch(
                fits,
                [nn.REF],
                lambda: [in_layout_of(builder, old, given)],
                lambda: [as_resized(builder, op, given)],
            )
        builder.set(storage, new)

    def _write_up(self, steps: Sequence[View], place: Lvalue, value: SSAValue) -> None:
        """Undo `steps` from `place`, which is one of them or their root, up to that root."""
        root, storage = steps[0].parent, place.storage
        while place is not root:
            step = cast(View, place)
            if self._shows_layout(storage) or not self.views.is_whole(step):
                step, value = self.views.undo(step, value)
            place = step.parent
        if is_scatter(steps[0]):
            self.builder.set(storage, value)
        else:
            self._set_in_layout(root, value)

    def _set_in_layout(self, root: Lvalue, value: SSAValue) -> None:
        if self._shows_layout(root.storage):
            value = in_layout_of(self.builder, self.views.at(root), value)
        self.builder.set(root.storage, value)

    def passed(self, value: SSAValue, into: SSAValue) -> SSAValue:
        """`value`, packed for a result or an argument of a branch or loop."""
        return self.read(value)

    def passed_type(self, value: SSAValue) -> Attribute:
        return value.type

    def passed_result(self, result: OpResult) -> OpResult | Attribute:
        """A result that can stay as it is, or else the type of the one to replace it."""
        type = self.passed_type(result)
        return result if type == result.type else type

    def carried_by(self, loop: LoopSpan) -> Sequence[Variable]:
        return list(loop.assigned)

    def is_packed(self, value: SSAValue) -> bool:
        """Whether `value` is kept as something else than its real self."""
        return False

    def real(self, packed: SSAValue, type: Attribute, found: AliasClass) -> SSAValue:
        return packed

    def moment(self) -> Moment:
        return {}

    def contents_at(self, moment: Moment, packed: SSAValue, found: AliasClass) -> SSAValue:
        """A container as it was at `moment`, with its items packed."""
        return packed
