"""Rewrites the operators that act on what a tensor is, rather than on its elements, to handles."""

from typing import cast

from xdsl.ir import SSAValue

from ...analysis.aliases.classes import ITEM
from ...analysis.aliases.graph import aliased_operands
from ...dialects import nn
from ...dialects.core import types
from ...dialects.schemas.schema import Schema
from ._containers import appended, item_at, mapped
from ._emit import INTS, REFS, Emitter
from ._groups import Group, is_tensor
from ._layouts import permuting_ops
from ._memory import Memory
from ._plan import Action, Plan
from ._traits import reinterprets
from ._twins import pure_form
from ._views import CONJUGATING, LAYOUT_DECIDES


class HandleOps:
    """Each method emits the replacement of an op, which the caller then erases."""

    def __init__(self, builder: Emitter, memory: Memory, plan: Plan) -> None:
        self._builder = builder
        self._memory = memory
        self._plan = plan
        self._tracked = plan.groups.tracked
        self._permuting = {} if plan.options.strides else permuting_ops(plan)

    def _group(self, op: nn.OperatorOp, operand: SSAValue) -> Group:
        """The group of a tensor or of a list's tensors, if `op` can be followed in it."""
        heaps, found = self._memory.heaps, self._tracked[operand]
        group = found if is_tensor(operand.type) else found.field(ITEM)
        if reinterprets(op) or op.kind in CONJUGATING:
            raise heaps.refusal(group, f"cannot follow {op.kind} of a tensor chosen at run time")
        if not self._plan.options.strides and cast(Schema, op.schema).sees_layout:
            raise heaps.refusal(group, f"{op.kind} of a written tensor needs strides")
        if (
            op.kind in LAYOUT_DECIDES
            and group in self._permuting
            and self._plan.actions[op] is Action.HANDLE_MAYBE
        ):
            error = heaps.refusal(group, f"whether {op.kind} copies depends on strides")
            error.notes.append(("the layout is decided here", nn.origin_of(self._permuting[group])))
            raise error
        return group

    def _others(self, op: nn.OperatorOp) -> list[SSAValue]:
        return [self._memory.read(operand) for operand in op.operands[1:]]

    def view(self, op: nn.OperatorOp) -> None:
        builder, memory = self._builder, self._memory
        heap = memory.heaps.tensors(self._group(op, op.operands[0]))
        owner, positions = heap.locate(memory.handle(op.operands[0]))
        result_types = [nn.REF if is_tensor(result.type) else REFS for result in op.results]
        viewed = builder.copy_of(op, [positions, *self._others(op)], result_types)
        for result, value in zip(op.results, viewed):
            if is_tensor(result.type):
                memory.define(result, heap.add_view(owner, value))
            else:
                handles = mapped(
                    builder, value, INTS, lambda p: heap.add_view(owner, p), heap.variables
                )
                memory.define(result, memory.heaps.own(handles, self._tracked[result]))

    def view_or_copy(self, op: nn.OperatorOp) -> None:
        """Run the operator on real tensors, and see what it did. Lists go item by item."""
        builder, memory = self._builder, self._memory
        (source,) = aliased_operands(op, cast(Schema, op.schema))
        group = self._group(op, source)
        heap = memory.heaps.tensors(group)
        operands = [memory.read(operand) for operand in op.operands]
        given = operands[list(op.operands).index(source)]
        (result,) = builder.copy_of(op, operands, op.result_types)

        def follow(handle: SSAValue, tensor: SSAValue, outcome: SSAValue) -> SSAValue:
            found = heap.follow(op, handle, [tensor, *operands[1:]], outcome)
            if found is None:
                message = f"without strides, it is unknown whether {op.kind} copies"
                raise memory.heaps.refusal(group, message)
            return found

        if is_tensor(source.type):
            return memory.define(op.results[0], follow(memory.handle(source), given, result))
        handles = memory.contents(source)

        def follow_item(index: object, outcome: SSAValue) -> SSAValue:
            return follow(item_at(builder, handles, index), item_at(builder, given, index), outcome)

        if is_tensor(result.type):
            return memory.define(op.results[0], follow_item(0, result))

        def step(index: SSAValue, done: SSAValue) -> list[SSAValue]:
            return [appended(builder, done, follow_item(index, item_at(builder, result, index)))]

        count = builder.integer("aten::len", result)
        (found,) = builder.repeat(count, [builder.list_of(INTS)], step, heap.variables)
        memory.define(op.results[0], memory.heaps.own(found, self._tracked[op.results[0]]))

    def reshape(self, op: nn.OperatorOp) -> None:
        heap = self._memory.heaps.tensors(self._group(op, op.operands[0]))
        handle = self._memory.handle(op.operands[0])
        if op.kind == "aten::set_":
            return heap.move(handle, *heap.locate(self._memory.handle(op.operands[1])))
        owner, positions = heap.locate(handle)
        outcome = pure_form(self._builder, op, [positions, *self._others(op)], [nn.REF])
        heap.move(handle, owner, outcome.written[0])

    def identity(self, op: nn.OperatorOp) -> None:
        builder = self._builder

        def number(operand: SSAValue) -> SSAValue:
            handle = self._memory.handle(operand)
            if not isinstance(handle.type, types.OptionalType):
                return builder.value(-1) if handle.type == nn.NONE else handle
            return builder.branch(
                builder.test("aten::__isnot__", handle, None),
                [nn.INT],
                lambda: [builder.op("prim::unchecked_cast", handle, type=nn.INT)],
                lambda: [-1],
            )[0]

        if nn.NONE in op.operand_types:
            result = builder.test(op.kind, *map(self._memory.handle, op.operands))
        else:
            kind = "aten::eq" if op.kind == "aten::__is__" else "aten::ne"
            result = builder.test(kind, *map(number, op.operands))
        self._memory.define(op.results[0], result)
