"""The rules for operators that act on what a general tensor is, rather than on its elements.

Each gives None where the plain rule will do.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import cast

from xdsl.ir import SSAValue

from ....analysis.aliases.classes import ITEM
from ....analysis.aliases.graph import writes_items
from ....dialects import nn
from ....dialects.core import types
from ....dialects.schemas.kinds import IDENTITY_TESTS, LAYOUT_DECIDES, RESIZES
from ....dialects.schemas.schema import Schema
from ...emitter import INTS, REFS
from .._action import Action
from .._containers import appended, item_at, mapped
from .._groups import Group, is_tensor
from .._rules.maybe_view import Sharing, decide_maybe_view, settle, sources_of
from .._rules.reshape import note_reshape, shared_resize_refusal
from .._rules.write import follow_results, unknown_items_refusal
from .._trace import Trace
from .._traits import reinterprets
from .._twins import pure_form
from .._views import CONJUGATING
from ._memory import HandleAction, HandleMemory


def is_general(value: SSAValue, trace: Trace) -> bool:
    """Whether `value` is in a general group, or holds something that is."""
    found = trace.tracked.get(value)
    return found is not None and any(g in trace.known.conflicts for g in trace.groups.within(found))


def _followed_group(op: nn.OperatorOp, operand: SSAValue, memory: HandleMemory) -> Group:
    """The group of a tensor or of a list's tensors, if `op` can be followed in it."""
    heaps, found = memory.heaps, memory.plan.groups.tracked[operand]
    group = found if is_tensor(operand.type) else found.field(ITEM)
    if reinterprets(op) or op.kind in CONJUGATING:
        raise heaps.refusal(group, f"cannot follow {op.kind} of a tensor chosen at run time")
    if not memory.plan.options.strides and cast(Schema, op.schema).sees_layout:
        raise heaps.refusal(group, f"{op.kind} of a written tensor needs strides")
    return group


@dataclass(frozen=True)
class ViewHandle(HandleAction):
    """The view is taken of the positions, and gets a new handle into the same storage."""

    def emit(self, memory: HandleMemory) -> None:
        op, builder = self.op, memory.builder
        heap = memory.heaps.tensors(_followed_group(op, op.operands[0], memory))
        owner, positions = heap.locate(memory.handle(op.operands[0]))
        result_types = [nn.REF if is_tensor(result.type) else REFS for result in op.results]
        viewed = builder.copy_of(op, [positions, *map(memory.read, op.operands[1:])], result_types)
        for result, value in zip(op.results, viewed):
            if is_tensor(result.type):
                memory.define(result, heap.add_view(owner, value))
            else:
                handles = mapped(
                    builder, value, INTS, lambda p: heap.add_view(owner, p), heap.variables
                )
                memory.define(result, memory.heaps.own(handles, memory.plan.groups.tracked[result]))


def view(op: nn.OperatorOp, trace: Trace) -> Action | None:
    if not is_general(op.operands[0], trace):
        return None
    trace.define_results(op, op.operands[:1])
    return ViewHandle(op)


@dataclass(frozen=True)
class ViewOrCopy(HandleAction):
    """The operator runs on real tensors, and the graph sees what it did. Lists go item by item."""

    asks_for_layout = True

    def emit(self, memory: HandleMemory) -> None:
        op, builder = self.op, memory.builder
        (source,) = sources_of(op)
        group = _followed_group(op, source, memory)
        if op.kind in LAYOUT_DECIDES and group in memory.permuting:
            error = memory.heaps.refusal(group, f"whether {op.kind} copies depends on strides")
            error.notes.append(
                ("the layout is decided here", nn.origin_of(memory.permuting[group]))
            )
            raise error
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
        holder = memory.plan.groups.tracked[op.results[0]]
        memory.define(op.results[0], memory.heaps.own(found, holder))


def maybe_view(op: nn.OperatorOp, trace: Trace) -> Action | None:
    sharing = settle(op, trace)
    if sharing is Sharing.VIEW:
        return view(op, trace)
    if sharing is not Sharing.UNDECIDED or not any(is_general(r, trace) for r in op.results):
        return None
    first, *others = (source.type for source in sources_of(op))
    splits = is_tensor(first) and not is_tensor(op.results[0].type)
    is_choice = isinstance(first, types.OptionalType | types.OpaqueType)
    if splits or is_choice or others or len(op.results) > 1:
        raise trace.refusal(op, f"cannot tell whether {op.kind} copies here")
    decide_maybe_view(op, trace)
    return ViewOrCopy(op)


@dataclass(frozen=True)
class MoveHandle(HandleAction):
    """The handle stays, and gets other positions or another storage."""

    def emit(self, memory: HandleMemory) -> None:
        op = self.op
        heap = memory.heaps.tensors(_followed_group(op, op.operands[0], memory))
        handle = memory.handle(op.operands[0])
        if op.kind == "aten::set_":
            return heap.move(handle, *heap.locate(memory.handle(op.operands[1])))
        owner, positions = heap.locate(handle)
        operands = [positions, *map(memory.read, op.operands[1:])]
        heap.move(handle, owner, pure_form(memory.builder, op, operands, [nn.REF]).written[0])


def reshape(op: nn.OperatorOp, trace: Trace) -> Action | None:
    if not is_general(op.operands[0], trace):
        return None
    note_reshape(op, trace)
    if op.kind in RESIZES:
        raise shared_resize_refusal(op, trace)
    follow_results(op, trace)
    return MoveHandle(op)


def write(op: nn.OperatorOp, trace: Trace) -> None:
    for index in op.written:
        if writes_items(cast(Schema, op.schema), index) and is_general(op.operands[index], trace):
            raise unknown_items_refusal(op, trace)


@dataclass(frozen=True)
class CompareHandles(HandleAction):
    """Two tensors or containers are the same object if their handles are equal."""

    def emit(self, memory: HandleMemory) -> None:
        op, builder = self.op, memory.builder

        def number(operand: SSAValue) -> SSAValue:
            handle = memory.handle(operand)
            if not isinstance(handle.type, types.OptionalType):
                return builder.value(-1) if handle.type == nn.NONE else handle
            return builder.branch(
                builder.test("aten::__isnot__", handle, None),
                [nn.INT],
                lambda: [builder.op("prim::unchecked_cast", handle, type=nn.INT)],
                lambda: [-1],
            )[0]

        if nn.NONE in op.operand_types:
            result = builder.test(op.kind, *map(memory.handle, op.operands))
        else:
            kind = "aten::eq" if op.kind == "aten::__is__" else "aten::ne"
            result = builder.test(kind, *map(number, op.operands))
        memory.define(op.results[0], result)


def identity(op: nn.OperatorOp, trace: Trace) -> Action | None:
    general = [c for c in map(trace.tracked.get, op.operands) if c in trace.known.conflicts]
    by_handle = len(general) == 2 and general[0] is general[1]
    is_none_test = general and nn.NONE in op.operand_types
    return CompareHandles(op) if op.kind in IDENTITY_TESTS and (by_handle or is_none_test) else None
