"""The forward walk that carries out a plan."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, cast

from xdsl.ir import Attribute, Block, Operation, OpResult, SSAValue

from ...analysis.aliases.classes import ITEM
from ...analysis.aliases.graph import writes_items
from ...dialects import nn
from ...dialects.core import types
from ...dialects.editing import erase, ops_of, replace_uses, set_arguments
from ...dialects.schemas.kinds import CONSTRUCTS, EDITS_BY_COMPARISON
from ...dialects.schemas.schema import TYPE_VARIABLES, Pattern, Schema
from ._boundary import Boundary
from ._containers import changed, item_at
from ._emit import Emitter
from ._handle_ops import HandleOps
from ._memory import Memory
from ._plan import Action, Plan
from ._refs import Bundle, Lvalue, Storage, View
from ._twins import pure_form

_KEEP_THE_OP = (Action.READ, Action.VIEW, Action.BUNDLE, Action.CONTROL)


def _is_item(pattern: Pattern) -> bool:
    """Whether an operand or result of a container's operator is an item, not a container."""
    head = pattern[1][0] if pattern[0] == "?" else pattern[0]
    return head in TYPE_VARIABLES or head == "Any"


def _written_type(target: Attribute, inexact: bool) -> Attribute:
    if inexact and isinstance(target, nn.AnyTensorType):
        return nn.REF
    return target


class Rewrite:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._tracked = plan.groups.tracked
        self._builder = Emitter(plan.function.regions[0].block)
        self._memory = Memory(self._builder, plan)
        self._interface = Boundary(self._builder, self._memory, plan)
        self._removed: list[Operation] = []
        self._reordered: list[tuple[nn.LoopOp, list[SSAValue]]] = []
        self._taken: list[Operation] = []
        """Views and bundles, which may turn out to be unused."""
        handles = HandleOps(self._builder, self._memory, plan)
        self._handlers: dict[Action, Callable[[Any], None]] = {
            Action.READ: self._read,
            Action.DROP: self._drop,
            Action.VIEW: self._view,
            Action.BUNDLE: self._bundle,
            Action.WRITE: self._write,
            Action.RENAME: self._rename,
            Action.REPLACE: self._replace,
            Action.CHANGE: self._change,
            Action.MOVE: self._move,
            Action.CONTROL: self._control,
            Action.HANDLE_VIEW: handles.view,
            Action.HANDLE_MAYBE: handles.view_or_copy,
            Action.HANDLE_RESHAPE: handles.reshape,
            Action.HANDLE_IDENTITY: handles.identity,
        }

    def run(self) -> None:
        block = self._plan.function.regions[0].block
        ops = ops_of(block)
        self._interface.enter()
        self._walk(ops)
        self._builder.before(ops[-1])
        self._interface.leave(ops[-1])
        replace_uses(self._memory.substitutes)
        for op in self._removed:
            erase(op)
        for op in reversed(self._taken):
            if not any(result.first_use for result in op.results):
                erase(op)
        for loop, arguments in self._reordered:
            set_arguments(loop.body, arguments)
        self._interface.drop_idle_clones()

    def _walk(self, ops: Sequence[Operation]) -> None:
        actions, builder = self._plan.actions, self._builder
        for op in ops:
            if (action := actions.get(op)) is not None:
                builder.before(op)
                self._handlers[action](op)
                if action not in _KEEP_THE_OP:
                    self._removed.append(op)
        builder.before(ops[-1])

    def _refresh(self, op: Operation) -> list[SSAValue]:
        old = list(op.operands)
        new = [self._memory.read(operand) for operand in old]
        if new != old:
            op.operands = new
        return new

    def _read(self, op: Operation) -> None:
        self._refresh(op)
        self._builder.point = cast(Operation, op.next_op)
        for result in op.results:
            if result in self._plan.refs:
                self._memory.define_new(result, result)
                self._interface.protect(result)

    def _drop(self, op: Operation) -> None:
        for result, member in zip(op.results, self._plan.forwarded.get(op, ())):
            if member not in self._plan.refs:
                self._memory.define_new(result, self._memory.read(member))

    def _view(self, op: Operation) -> None:
        operands = self._refresh(op)
        self._taken.append(op)
        for result in op.results:
            view = cast(View, self._plan.refs[result])
            view.operands = operands[1:]
            self._builder.set(view, (self._builder.current[view.storage], result))

    def _bundle(self, op: Operation) -> None:
        bundle = self._plan.refs[op.results[0]]
        if any(map(self._plan.involves_general, op.operands)):
            self._removed.append(op)
        else:
            self._builder.set(bundle, (self._refresh(op), op.results[0]))
            self._taken.append(op)

    def _write(self, op: nn.OperatorOp) -> None:
        builder, memory, schema = self._builder, self._memory, cast(Schema, op.schema)
        targets, written = list(op.operands), op.written
        operands = [memory.read(operand) for operand in targets]
        place = memory.refs.get(targets[0])
        if (
            schema.kind == "aten::copy_"
            and type(place) is View
            and isinstance(operands[1].type, nn.AnyTensorType)
            and memory.scatters(place)
        ):
            source = builder.op("aten::expand_as", operands[1], operands[0])
            return memory.write(op, targets[0], operands[0], source, exact=False)
        casts = [(op, index) in self._plan.casts for index in written]
        result_types = [
            _written_type(targets[i].type, inexact) for i, inexact in zip(written, casts)
        ]
        outcome = pure_form(builder, op, operands, result_types)
        for index, new, inexact in zip(written, outcome.written, casts):
            if not writes_items(schema, index):
                memory.write(op, targets[index], operands[index], new, not inexact)
                continue
            for position, member in enumerate(
                cast(Bundle, memory.refs.get(targets[index])).members
            ):
                memory.write(
                    op, member, memory.read(member), item_at(builder, new, position), False
                )
        for position, value in outcome.fresh.items():
            memory.define_new(op.results[position], value)

    def _rename(self, op: Operation) -> None:
        view = self._plan.renames[op]
        view.operands = [self._memory.read(operand) for operand in op.operands[1:]]
        self._memory.refs.renamed[view.parent] = view

    def _replace(self, op: nn.OperatorOp) -> None:
        operands = [self._memory.read(operand) for operand in op.operands]
        self._builder.origin = nn.origin_of(op)
        (value,) = pure_form(self._builder, op, operands, op.result_types).written
        self._builder.set(self._memory.refs.get(op.operands[0]), value)

    def _container_operands(self, op: nn.OperatorOp, schema: Schema) -> list[SSAValue]:
        """Containers with their items packed, and packed items."""
        memory, container = self._memory, op.operands[0].type
        holder = self._tracked.get(op.operands[0])
        values: list[SSAValue] = []
        for index, (operand, formal) in enumerate(zip(op.operands, schema.arguments)):
            if not _is_item(formal.pattern):
                values.append(memory.contents(operand))
            elif index and holder and isinstance(container, types.ListType | types.DictType):
                values.append(memory.packed(operand, container.element, holder.field(ITEM)))
            else:
                values.append(memory.handle(operand))
        return values

    def _require_blind(self, op: nn.OperatorOp) -> None:
        found = self._tracked[op.operands[0]]
        element = cast(types.CompositeType, op.operands[0].type).element
        if not self._memory.heaps.is_plain(element, found.field(ITEM)):
            message = f"{op.kind} compares items that may be written through other names"
            raise self._memory.heaps.refusal(found, message)

    def _change(self, op: nn.OperatorOp) -> None:
        memory, schema, target = self._memory, cast(Schema, op.schema), op.operands[0]
        if op.kind in EDITS_BY_COMPARISON:
            self._require_blind(op)
        new, item = changed(self._builder, op.kind, *self._container_operands(op, schema))
        place = cast(Lvalue, memory.refs.get(target))
        if place.storage.found in self._plan.general:
            memory.heaps.containers(place.storage.found).write(memory.at(place), new)
        else:
            self._builder.set(place.storage, new)
        if item is not None:
            memory.define(op.results[0], item)

    def _move(self, op: nn.OperatorOp) -> None:
        memory, heaps, schema = self._memory, self._memory.heaps, cast(Schema, op.schema)
        if op.kind == "aten::sorted":
            self._require_blind(op)
        if op.kind in CONSTRUCTS:
            container, found = (
                cast(types.CompositeType, op.results[0].type),
                self._tracked[op.results[0]],
            )
            operands = memory.packed_members(op, list(op.operands), container, found)
        elif op.kind == "prim::ListUnpack":
            operands = [memory.contents(op.operands[0])]
        else:
            operands = self._container_operands(op, schema)
        is_new = op.kind in CONSTRUCTS or not (
            schema.variadic_returns or _is_item(schema.returns[0].pattern)
        )
        convert = heaps.contents_type if is_new else heaps.packed_type
        classes = [self._tracked.get(result) for result in op.results]
        result_types = [convert(r.type, c) if c else r.type for r, c in zip(op.results, classes)]
        self._builder.origin = nn.origin_of(op)
        moved = self._builder.multiple(op.kind, operands, result_types)
        self._builder.before(op)
        for result, value, found in zip(op.results, moved, classes):
            memory.define(result, heaps.own(value, found) if is_new and found else value)

    def _is_passed(self, value: SSAValue) -> bool:
        """Whether a result or argument stays: if it is always one known object, it goes."""
        ref = self._plan.refs.get(value)
        if type(ref) is Storage and ref.value is not value:
            ref.name = nn.name_of(value) or ref.name
        return ref is None or (type(ref) is Storage and ref.value is value)

    def _packed_type(self, value: SSAValue) -> Attribute:
        if not self._plan.involves_general(value):
            return value.type
        return self._memory.heaps.packed_type(value.type, self._tracked[value])

    def _pass_into(self, values: Sequence[SSAValue], places: Sequence[SSAValue]) -> list[SSAValue]:
        packed = self._memory.packed
        return [packed(v, place.type, self._tracked.get(place)) for v, place in zip(values, places)]

    def _control(self, op: Operation) -> None:
        builder, memory = self._builder, self._memory
        kept = [result for result in op.results if self._is_passed(result)]
        indices = [result.index for result in kept]
        items = [r if (t := self._packed_type(r)) == r.type else t for r in kept]
        if type(op) is nn.LoopOp:
            results = self._loop(op, kept, indices, items)
        else:

            def body(block: Block) -> list[SSAValue]:
                ops = ops_of(block)
                self._walk(ops)
                yielded = list(ops[-1].operands)
                return self._pass_into([yielded[index] for index in indices], kept)

            first, second = (region.block for region in op.regions)
            bodies = lambda: body(first), lambda: body(second)
            results = builder.thread_if(op, items, bodies, self._plan.ends[op])
        for old, new in zip(kept, results):
            memory.define(old, new)

    def _loop(
        self, op: nn.LoopOp, kept: Sequence[OpResult], indices: Sequence[int], items: Sequence[Any]
    ) -> Sequence[SSAValue]:
        memory, span, block = self._memory, self._plan.loops[op], op.block
        old, operands = list(op.carried), list(op.operands)
        carried = [old[index] for index in indices]
        op.operands = [*operands[:2], *self._pass_into([operands[2 + i] for i in indices], carried)]
        arguments: list[SSAValue] = []
        for argument in carried:
            type = self._packed_type(argument)
            same = type == argument.type
            arguments.append(
                argument if same else block.insert_arg(type, len(block.args), argument.location)
            )
        count = len(block.args)

        def body() -> list[SSAValue]:
            for argument, packed in zip(carried, arguments):
                memory.define(argument, packed)
            ops = ops_of(block)
            self._walk(ops)
            condition, *yielded = ops[-1].operands
            return [condition, *self._pass_into([yielded[index] for index in indices], carried)]

        handles = memory.heaps.variables(list(span.groups)) if self._plan.general else []
        results = self._builder.thread_loop(op, items, [*span.assigned, *handles], body)
        if arguments != old:
            self._reordered.append((op, [*block.args[:2], *arguments, *block.args[count:]]))
        return results
