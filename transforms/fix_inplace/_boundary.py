"""What the caller sees: clones of written inputs, and the write-backs before the return."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import cached_property
from typing import cast

from xdsl.ir import Attribute, Operation, SSAValue

from ...analysis.aliases.classes import ITEM, AliasClass
from ...analysis.aliases.observers import switches_mode
from ...analysis.attributes.accesses import field_of
from ...dialects import nn
from ...dialects.core import types
from ...dialects.editing import erase, replace_uses
from ...dialects.schemas.kinds import aten
from ..emitter import Emitter, Operand
from ._containers import item_at
from ._groups import Group, is_tensor, without_optional
from ._memory import Memory, Moment
from ._plan import Plan
from ._refs import Storage
from ._twins import may_resize
from ._views import DETACHING

_SAVE_NO_OPERAND = aten("""
    add sub neg select_scatter slice_scatter diagonal_scatter type_as to reshape_as zeros_like fill
    index_put masked_fill size dim numel copy_ prim::dtype prim::device prim::requires_grad
""")


class Boundary:
    """Emits what a function does on entry, and just before it returns."""

    def __init__(self, builder: Emitter, memory: Memory, plan: Plan) -> None:
        self._builder = builder
        self._memory = memory
        self._plan = plan
        self._written_back = set(plan.written_back)
        self._protective: list[Operation] = []
        self._first: dict[Storage, tuple[SSAValue, Moment]] = {}
        self._inputs = plan.written_inputs

    def enter(self) -> None:
        plan, builder, memory = self._plan, self._builder, self._memory
        arguments = plan.function.regions[0].block.args
        clones: dict[SSAValue, SSAValue] = {}
        for storage in self._inputs if plan.options.inputs == "clone" else ():
            if self._can_clone(storage):
                clones[storage.value] = self._clone(storage)
                builder.last_of_preamble = cast(Operation, clones[storage.value].owner)
        memory.start()
        for argument in arguments:
            if argument in plan.refs:
                memory.define_new(argument, clones.get(argument, argument))
                self.protect(argument)

    def _can_clone(self, storage: Storage) -> bool:
        # A clone closes the gaps between strides, which the graph might notice.
        return is_tensor(storage.type) and not self._memory.keeps_layout(storage)

    def _clone(self, storage: Storage) -> SSAValue:
        self._builder.origin = nn.origin_of(storage.value).named(storage.name)
        return self._builder.op("aten::clone", storage.value, None, type=storage.value.type)

    def protect(self, value: SSAValue) -> None:
        """A write-back changes the old value, which autograd may have saved: hand out a clone."""
        storage, builder = self._plan.refs[value], self._builder
        if type(storage) is not Storage or storage not in self._written_back:
            return
        self._first[storage] = builder.current[storage], self._memory.moment()
        returned = self._plan.options.inputs == "return" and storage in self._inputs
        if self._can_clone(storage) and not returned and not self._memory.is_packed(value):
            builder.set(storage, clone := self._clone(storage))
            self._protective.append(cast(Operation, clone.owner))

    def drop_idle_clones(self) -> None:
        for clone in self._protective:
            if not _may_be_saved(clone.results[0]):
                replace_uses({clone.results[0]: clone.operands[0]})
                none = cast(Operation, clone.operands[1].owner)
                erase(clone)
                if not none.results[0].uses:
                    erase(none)

    def leave(self, end: Operation) -> None:
        plan, builder, memory = self._plan, self._builder, self._memory
        results = [memory.read(operand) for operand in end.operands]
        finals = {storage: memory.read(storage.value) for storage in plan.written_back}
        if plan.options.inputs == "return" and self._inputs:
            results = self._with_extra(results, [finals[storage] for storage in self._inputs])
        end.operands = results
        stores = [slot.store for slot in plan.slots if slot.store is not None]
        for store in stores:  # They follow everything that reads.
            store.detach()
            builder.insert(store)
        for slot in plan.slots:
            storage = plan.refs.get(slot.read.result) if slot.read else None
            if slot.read is None or type(storage) is not Storage or storage not in finals:
                continue
            builder.origin = nn.origin_of(plan.write_to(storage)).named()
            if field_of(slot.read) in plan.options.shared_fields:
                first = self._first[storage][0]
                self._copy_back(storage.value, storage.found, first, storage, finals[storage])
            elif plan.is_copied_back(storage.value):
                self._copy_tensor(storage.value, finals[storage], storage.found)
            else:
                builder.insert(
                    nn.SetAttrOp(slot.read.object, slot.name, finals[storage], builder.origin)
                )
        for storage in self._inputs if plan.options.inputs == "copy-back" else ():
            builder.origin = nn.origin_of(plan.write_to(storage)).named()
            first = self._first[storage][0]
            self._copy_back(storage.value, storage.found, first, storage, finals[storage])

    def _with_extra(self, results: list[SSAValue], extra: list[SSAValue]) -> list[SSAValue]:
        """TorchScript returns one value, so the results go in a tuple, which stays flat."""
        builder = self._builder
        if len(results) != 1:
            return results + extra
        given = results[0]
        if isinstance(given.type, types.TupleType) and not given.type.labels:
            if nn.is_operator(given.owner, "prim::TupleConstruct"):
                results = list(given.owner.operands)
            else:
                results = list(builder.multiple("prim::TupleUnpack", [given], given.type.elements))
        items = results + extra
        whole = nn.tuple_of(*(item.type for item in items))
        function = self._plan.function
        if type(function) is nn.FuncOp:
            function.info = {key: item for key, item in function.info.items() if key != "returns"}
        return [builder.op("prim::TupleConstruct", *items, type=whole)]

    def _copy_tensor(self, target: SSAValue, value: SSAValue, group: Group) -> None:
        builder = self._builder
        if group in self._unseen_by_autograd:
            # A parameter can be written only behind autograd's back, as the original did.
            target, value = (builder.op("aten::detach", item) for item in (target, value))
        if any(map(may_resize, group.writes)):
            builder.op("aten::resize_as_", target, value)
        builder.op("aten::copy_", target, value, False, type=target.type)

    @cached_property
    def _unseen_by_autograd(self) -> Collection[Group]:
        groups = self._plan.groups
        if any(map(switches_mode, groups.aliases.ops)):
            return set(groups.tracked.values())
        return {c for value, c in groups.tracked.items() if nn.is_operator(value.owner, *DETACHING)}

    def _copy_back(
        self,
        target: SSAValue,
        found: AliasClass,
        first: SSAValue,
        input: Storage,
        final: SSAValue | None = None,
    ) -> None:
        """Write what changed into `target`, part of an input. `first` is its packed old self."""
        plan, builder, memory = self._plan, self._builder, self._memory
        written, type = plan.reached[input], target.type
        if not any(group in written for group in plan.groups.within(found)):
            return
        if isinstance(type, types.OptionalType):

            def present() -> list[Operand]:
                parts = [self._cast(item) for item in (target, first, final or first)]
                self._copy_back(parts[0], found, parts[1], input, final and parts[2])
                return []

            builder.branch(builder.test("aten::__isnot__", target, None), [], present, list)
            return
        if final is None and found in written:
            final = memory.real(first, type, found)
        if not isinstance(type, types.CompositeType):
            return self._copy_tensor(target, cast(SSAValue, final), found)
        if found in written:  # It may be the very container that is about to be cleared.
            final = builder.op("aten::copy", final, type=type)
        first = memory.contents_at(self._first[input][1], first, found)
        self._copy_items(target, found, first, input)
        if found in written:
            builder.multiple("aten::clear", [target], [])
            fill = "aten::extend" if isinstance(type, types.ListType) else "aten::update"
            builder.multiple(fill, [target, final], [])

    def _copy_items(
        self, target: SSAValue, found: AliasClass, first: SSAValue, input: Storage
    ) -> None:
        builder, plan = self._builder, self._plan
        if isinstance(target.type, types.TupleType):
            items = [
                builder.multiple("prim::TupleUnpack", [v], _elements(v.type))
                for v in (target, first)
            ]
            for index, (item, packed) in enumerate(zip(*items)):
                self._copy_back(item, found.field(index), packed, input)
            return
        if not any(group in plan.reached[input] for group in plan.groups.within(found.field(ITEM))):
            return
        lists = [target, first]
        if isinstance(target.type, types.DictType):
            lists = [
                builder.op("aten::values", v, type=nn.list_of(_elements(v.type)[1])) for v in lists
            ]

        def copy_item(index: SSAValue) -> list[Operand]:
            item, packed = (item_at(builder, items, index) for items in lists)
            self._copy_back(item, found.field(ITEM), packed, input)
            return []

        builder.repeat(builder.integer("aten::len", lists[0]), [], copy_item)

    def _cast(self, value: SSAValue) -> SSAValue:
        if not isinstance(value.type, types.OptionalType):
            return value
        return self._builder.op("prim::unchecked_cast", value, type=without_optional(value.type))


def _elements(type: Attribute) -> Sequence[Attribute]:
    return cast(types.CompositeType, type).elements


def _may_be_saved(tensor: SSAValue) -> bool:
    """Whether some operator may keep `tensor`, or a view of it, for its derivative."""
    seen, pending = {tensor}, [tensor]
    while pending:
        for use in pending.pop().uses:
            op, index, passed = use.operation, use.index, list[SSAValue]()
            outer = op.parent_op()
            if type(op) is nn.LoopOp:
                passed = [op.block.args[index], op.results[index - 2]]
            elif type(op) is nn.YieldOp and type(outer) is nn.LoopOp:
                passed = [outer.block.args[index + 1], outer.results[index - 1]]
            elif type(op) is nn.YieldOp and type(outer) is nn.IfOp:
                passed = [outer.results[index]]
            elif type(op) is nn.OperatorOp and (schema := op.schema):
                scales = op.kind in ("aten::mul", "aten::div") and schema.overload == "Scalar"
                if schema.is_view or schema.may_alias or op.kind == "prim::TupleConstruct":
                    passed = list(op.results)
                elif op.kind not in _SAVE_NO_OPERAND and not scales:
                    return True
            elif type(op) is not nn.ReturnOp:
                return True
            pending += [value for value in passed if value not in seen]
            seen.update(passed)
    return False
