"""The rules for containers that are general, or hold something that is.

Each gives None where the plain rule will do.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import cast

from xdsl.ir import SSAValue

from ....analysis.aliases.classes import ITEM
from ....dialects import nn
from ....dialects.core import types
from ....dialects.schemas.kinds import CASTS, CONSTRUCTS, EDITS_BY_COMPARISON
from ....dialects.schemas.schema import TYPE_VARIABLES, Pattern, Schema
from .._action import Action
from .._containers import changed
from .._refs import Lvalue
from .._rules.edit import decide_edit
from .._rules.items import Build, changes_nothing, decide_items, decide_snapshots
from .._rules.read import Drop, Read
from .._trace import Trace
from ._memory import HandleAction, HandleMemory
from ._tensor_rules import is_general


def _is_item(pattern: Pattern) -> bool:
    """Whether an operand or result of a container's operator is an item, not a container."""
    head = pattern[1][0] if pattern[0] == "?" else pattern[0]
    return head in TYPE_VARIABLES or head == "Any"


def _packed_operands(op: nn.OperatorOp, memory: HandleMemory) -> list[SSAValue]:
    """Containers with their items packed, and packed items."""
    container, holder = op.operands[0].type, memory.plan.groups.tracked.get(op.operands[0])
    values: list[SSAValue] = []
    for index, (operand, formal) in enumerate(zip(op.operands, cast(Schema, op.schema).arguments)):
        if not _is_item(formal.pattern):
            values.append(memory.contents(operand))
        elif index and holder and isinstance(container, types.ListType | types.DictType):
            values.append(memory.packed(operand, container.element, holder.field(ITEM)))
        else:
            values.append(memory.handle(operand))
    return values


def _require_real_items(op: nn.OperatorOp, memory: HandleMemory) -> None:
    found = memory.plan.groups.tracked[op.operands[0]]
    element = cast(types.CompositeType, op.operands[0].type).element
    if not memory.heaps.is_plain(element, found.field(ITEM)):
        message = f"{op.kind} compares items that may be written through other names"
        raise memory.heaps.refusal(found, message)


@dataclass(frozen=True)
class EditHandles(HandleAction):
    """An operator that changes a list or a dict does so with the items packed."""

    target: Lvalue

    def emit(self, memory: HandleMemory) -> None:
        op, storage = self.op, self.target.storage
        if op.kind in EDITS_BY_COMPARISON:
            _require_real_items(op, memory)
        new, item = changed(memory.builder, op.kind, *_packed_operands(op, memory))
        if storage.found in memory.plan.conflicts:
            memory.heaps.containers(storage.found).write(memory.views.at(self.target), new)
        else:
            memory.builder.set(storage, new)
        if item is not None:
            memory.define(op.results[0], item)


def edit(op: nn.OperatorOp, trace: Trace) -> Action | None:
    if not any(is_general(operand, trace) for operand in op.operands):
        return None
    decide_edit(op, trace)
    return EditHandles(op, trace.place(op.operands[0]))


@dataclass(frozen=True)
class PassHandles(HandleAction):
    """An operator that moves items between containers moves them packed."""

    def emit(self, memory: HandleMemory) -> None:
        op, builder, heaps = self.op, memory.builder, memory.heaps
        schema, tracked = cast(Schema, op.schema), memory.plan.groups.tracked
        if op.kind == "aten::sorted":
            _require_real_items(op, memory)
        if op.kind in CONSTRUCTS:
            container = cast(types.CompositeType, op.results[0].type)
            operands = memory.packed_members(op, op.operands[:], container, tracked[op.results[0]])
        elif op.kind == "prim::ListUnpack":
            operands = [memory.contents(op.operands[0])]
        else:
            operands = _packed_operands(op, memory)
        is_new = op.kind in CONSTRUCTS or not (
            schema.variadic_returns or _is_item(schema.returns[0].pattern)
        )
        convert = heaps.contents_type if is_new else heaps.packed_type
        classes = [tracked.get(result) for result in op.results]
        result_types = [convert(r.type, c) if c else r.type for r, c in zip(op.results, classes)]
        builder.origin = nn.origin_of(op)
        moved = builder.multiple(op.kind, operands, result_types)
        builder.before(op)
        for result, value, found in zip(op.results, moved, classes):
            memory.define(result, heaps.own(value, found) if is_new and found else value)


def items(op: nn.OperatorOp, trace: Trace) -> Action | None:
    if not any(is_general(value, trace) for value in (*op.operands, *op.results)):
        return None
    source = trace.refs.get(op.operands[0]) if op.kind in CASTS else None
    narrows = source is not None and not changes_nothing(op, source)
    action = (decide_snapshots if narrows else decide_items)(op, trace)
    if type(action) is Build and any(is_general(operand, trace) for operand in op.operands):
        return Drop(op)  # It is built where it is needed, real or packed.
    return PassHandles(op) if type(action) is Read else action
