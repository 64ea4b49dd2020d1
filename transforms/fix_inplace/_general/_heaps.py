"""The lists that handles index, and the conversions between real values and packed ones."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import cast

from xdsl.ir import Attribute, SSAValue

from ....analysis.aliases.classes import ITEM, KEY, AliasClass
from ....dialects import nn
from ....dialects.core import types
from ....dialects.diagnostics import PassDiagnostic
from ...emitter import INTS, REFS, Emitter, Operand, Variable
from .._containers import appended, entries, item_at, mapped, spliced
from .._groups import Group, is_tensor, without_optional
from .._plan import Plan
from .._twins import changes_shape
from .._views import numbering, put
from ._layouts import Dense, Layouts, Strided, strided_like

_Convert = Callable[[SSAValue, Attribute, AliasClass], SSAValue]


class _Heap:
    """Lists that the graph carries along. They grow by an item for each new handle."""

    def __init__(self, builder: Emitter, variables: Sequence[Variable]) -> None:
        self._builder = builder
        self.variables = variables
        for variable in variables:
            builder.set(variable, builder.list_of(variable.type))

    def _push(self, variable: Variable, item: Operand) -> SSAValue:
        items = self._builder.current[variable]
        self._builder.set(variable, appended(self._builder, items, item))
        return self._builder.integer("aten::len", items)

    def _get(self, variable: Variable, index: SSAValue) -> SSAValue:
        return item_at(self._builder, self._builder.current[variable], index)

    def _put(self, variable: Variable, index: SSAValue, item: SSAValue) -> None:
        builder = self._builder
        builder.set(variable, spliced(builder, builder.current[variable], index, item))


class ContainerHeap(_Heap):
    """For each handle, the contents of a list or a dict."""

    def __init__(self, builder: Emitter, contents: Attribute) -> None:
        super().__init__(builder, [Variable(nn.list_of(contents), "containers")])

    def add(self, contents: SSAValue) -> SSAValue:
        return self._push(self.variables[0], contents)

    def read(self, handle: SSAValue) -> SSAValue:
        return self._get(self.variables[0], handle)

    def write(self, handle: SSAValue, contents: SSAValue) -> None:
        self._put(self.variables[0], handle, contents)


class TensorHeap(_Heap):
    """For each handle, the number of its flat storage and the positions of its elements there."""

    def __init__(self, builder: Emitter, layouts: Layouts, handles_move: bool) -> None:
        self._storages = Variable(REFS, "storages")
        self._owners = Variable(INTS, "owners")
        self._positions = Variable(REFS, "positions")
        self._layouts = layouts
        self._handles_move = handles_move
        super().__init__(builder, [self._storages, self._owners, self._positions])

    def add(self, tensor: SSAValue) -> SSAValue:
        storage, positions = self._layouts.split(tensor)
        return self.add_view(self._push(self._storages, storage), positions)

    def add_view(self, owner: SSAValue, positions: SSAValue) -> SSAValue:
        self._push(self._positions, positions)
        handle = self._push(self._owners, owner)
        if not self._handles_move:
            self._builder.set(handle, (owner, positions))
        return handle

    def locate(self, handle: SSAValue) -> tuple[SSAValue, SSAValue]:
        known = self._builder.current.get(handle)
        return known or (self._get(self._owners, handle), self._get(self._positions, handle))

    def move(self, handle: SSAValue, owner: SSAValue, positions: SSAValue) -> None:
        self._put(self._owners, handle, owner)
        self._put(self._positions, handle, positions)

    def read(self, handle: SSAValue) -> SSAValue:
        owner, positions = self.locate(handle)
        return self._layouts.gather(self._get(self._storages, owner), positions)

    def write(self, handle: SSAValue, value: SSAValue, old: SSAValue | None) -> None:
        owner, positions = self.locate(handle)
        storage = put(self._builder, self._get(self._storages, owner), positions, value, old)
        self._put(self._storages, owner, storage)

    def resize(self, handle: SSAValue, tensor: SSAValue) -> None:
        """As in PyTorch, the new elements go where the old ones began, and the storage grows."""
        owner, old = self.locate(handle)
        storage, positions = self._layouts.fit(self._get(self._storages, owner), old, tensor)
        self._put(self._storages, owner, put(self._builder, storage, positions, tensor, None))
        self.move(handle, owner, positions)

    def follow(
        self, op: nn.OperatorOp, handle: SSAValue, operands: Sequence[SSAValue], result: SSAValue
    ) -> SSAValue | None:
        """The handle of what `op` made of `handle`; None if there is no telling if it copied."""
        builder = self._builder
        owner, positions = self.locate(handle)
        storage = self._get(self._storages, owner)
        verdict = self._layouts.judge(op, operands, result, storage, positions)
        if verdict is None:
            return None

        def view() -> list[SSAValue]:
            viewed = verdict.positions or strided_like(builder, numbering(builder, storage), result)
            return [self.add_view(owner, viewed)]

        def new_tensor() -> Sequence[SSAValue]:
            return builder.branch(verdict.is_view, [nn.INT], view, lambda: [self.add(result)])

        return builder.branch(verdict.is_operand, [nn.INT], lambda: [handle], new_tensor)[0]


def _keys(type: types.CompositeType) -> Sequence[int | str]:
    if isinstance(type, types.TupleType):
        return range(len(type.elements))
    return (KEY, ITEM) if isinstance(type, types.DictType) else (ITEM,)


class Heaps:
    """Converts between real values and packed ones, in which handles stand for general groups."""

    def __init__(self, builder: Emitter, plan: Plan) -> None:
        self._builder = builder
        self._plan = plan
        self._heaps: dict[Group, TensorHeap | ContainerHeap] = {}
        layouts = Strided(builder) if plan.options.strides else Dense(builder)
        for group in plan.conflicts:
            write = cast(nn.OperatorOp, group.writes[0])
            operands = (write.operands[index] for index in write.written)
            given = next((v.type for v in operands if plan.groups.tracked.get(v) is group), nn.REF)
            if is_tensor(without_optional(given)):
                self._heaps[group] = TensorHeap(
                    builder, layouts, any(map(changes_shape, group.writes))
                )
            else:
                self._heaps[group] = ContainerHeap(builder, self.contents_type(given, group))

    def tensors(self, group: Group) -> TensorHeap:
        return cast(TensorHeap, self._heaps[group])

    def containers(self, group: Group) -> ContainerHeap:
        return cast(ContainerHeap, self._heaps[group])

    def variables(self, groups: Sequence[Group]) -> list[Variable]:
        return [v for group in groups if group in self._heaps for v in self._heaps[group].variables]

    def refusal(self, found: AliasClass, message: str) -> PassDiagnostic:
        general = self._plan.conflicts
        group = next(group for group in self._plan.groups.within(found) if group in general)
        return PassDiagnostic(message, self._builder.origin, general[group].notes())

    def is_plain(self, type: Attribute, found: AliasClass) -> bool:
        """Whether such a value is the same packed as it is real."""
        general = self._plan.conflicts
        if not (types.is_mutable(type) or is_tensor(type)):
            return True
        return not any(group in general for group in self._plan.groups.within(found))

    def packed_type(self, type: Attribute, found: AliasClass) -> Attribute:
        if self.is_plain(type, found):
            return type
        if isinstance(type, types.OptionalType):
            return nn.optional_of(self.packed_type(type.element, found))
        if isinstance(type, types.OpaqueType):
            raise self.refusal(
                found, f"cannot follow a write through a value of type {type.labels[0]}"
            )
        return nn.INT if found in self._plan.conflicts else self.contents_type(type, found)

    def contents_type(self, type: Attribute, found: AliasClass) -> Attribute:
        """The type of a container whose items are packed."""
        given = cast(types.CompositeType, type)
        parts = zip(given.elements, _keys(given))
        elements = tuple(self.packed_type(part, found.field(key)) for part, key in parts)
        return given if elements == given.elements else types.composite(given.__class__, elements)

    def contents(self, packed: SSAValue, found: AliasClass) -> SSAValue:
        return self.containers(found).read(packed) if found in self._plan.conflicts else packed

    def own(self, contents: SSAValue, found: AliasClass) -> SSAValue:
        """Pack a new tensor, or a new container whose items are packed already."""
        return self._heaps[found].add(contents) if found in self._plan.conflicts else contents

    def pack(self, value: SSAValue, type: Attribute, found: AliasClass) -> SSAValue:
        """Enter a real value that shares nothing with the heaps."""
        if self.is_plain(value.type, found):
            return value
        target = self.packed_type(type, found)
        if isinstance(value.type, types.OptionalType):
            inner = value.type.element
            return self._if_present(value, inner, target, lambda v: self.pack(v, inner, found))
        type = without_optional(type)
        if isinstance(type, types.CompositeType):
            value = self._convert(value, type, self.contents_type(type, found), found, self.pack)
        return self.own(value, found)

    def unpack(self, value: SSAValue, type: Attribute, found: AliasClass) -> SSAValue:
        if self.is_plain(type, found) or value.type == nn.NONE:
            return value
        inner = without_optional(type)
        if isinstance(value.type, types.OptionalType):
            packed = value.type.element
            return self._if_present(value, packed, type, lambda v: self.unpack(v, inner, found))
        if not isinstance(inner, types.CompositeType):
            return self.tensors(found).read(value)
        return self._convert(self.contents(value, found), inner, inner, found, self.unpack)

    def _if_present(
        self,
        optional: SSAValue,
        inner: Attribute,
        result: Attribute,
        convert: Callable[[SSAValue], SSAValue],
    ) -> SSAValue:
        builder = self._builder
        return builder.branch(
            builder.test("aten::__isnot__", optional, None),
            [result],
            lambda: [convert(builder.op("prim::unchecked_cast", optional, type=inner))],
            lambda: [None],
        )[0]

    def _convert(
        self,
        container: SSAValue,
        real: types.CompositeType,
        target: Attribute,
        found: AliasClass,
        convert: _Convert,
    ) -> SSAValue:
        """Apply `convert` to each item."""
        builder = self._builder
        fields = [found.field(key) for key in _keys(real)]
        if all(map(self.is_plain, real.elements, fields)):
            return container

        def convert_tuple(given: SSAValue, result: Attribute) -> SSAValue:
            parts = cast(types.CompositeType, given.type).elements
            items = builder.multiple("prim::TupleUnpack", [given], parts)
            converted = [convert(*item) for item in zip(items, real.elements, fields)]
            return builder.op("prim::TupleConstruct", *converted, type=result)

        if isinstance(real, types.TupleType):
            return convert_tuple(container, target)
        variables = self.variables(self._plan.groups.within(found)) if convert == self.pack else []
        if isinstance(real, types.ListType):
            return mapped(
                builder, container, target, lambda v: convert(v, real.element, fields[0]), variables
            )
        pair = nn.tuple_of(*cast(types.CompositeType, target).elements)
        pairs = mapped(
            builder,
            entries(builder, container),
            nn.list_of(pair),
            lambda v: convert_tuple(v, pair),
            variables,
        )
        return builder.op("aten::dict", pairs, type=target)
