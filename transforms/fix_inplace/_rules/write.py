"""A write computes its twin, casts that to the dtype of its target, and stores it there."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple, cast

from xdsl.ir import Attribute, OpResult, SSAValue

from ....analysis.aliases.graph import returned_operand, writes_items
from ....dialects import nn
from ....dialects.diagnostics import PassDiagnostic
from ....dialects.schemas.kinds import GROW_TO_FIT, NARROWED_BY_AUTOCAST, aten
from ....dialects.schemas.schema import Schema
from .._action import Action, Workspace
from .._containers import item_at
from .._groups import is_tensor
from .._refs import Bundle, Lvalue
from .._trace import Trace
from .._twins import has_pure_form, may_resize, needs_cast, pure_form
from .._views import is_part, overlaps_for_sure

_IGNORE_OLD_VALUES = aten("fill_ zero_ masked_fill_ index_fill_ index_put_")


class WrittenOperand(NamedTuple):
    """An operand that an operator writes."""

    position: int
    places: tuple[Lvalue, ...]
    """One for a tensor, or one for each item of a list."""
    needs_cast: bool
    """Whether the twin's result may have another dtype."""
    type: Attribute
    """The type of the twin's result."""


@dataclass(frozen=True)
class Write(Action):
    """An in-place or `out=` operator that changes the elements of tensors."""

    op: nn.OperatorOp
    targets: tuple[WrittenOperand, ...]

    def rewrite(self, out: Workspace) -> None:
        op, builder, memory = self.op, out.builder, out.memory
        out.removed.append(op)
        operands = list(map(memory.read, op.operands))
        if op.kind == "aten::copy_" and is_tensor(operands[1].type):
            (place,) = self.targets[0].places
            if memory.scatters(place):  # That makes the copy.
                return memory.scatter(place, builder.op("aten::expand_as", *operands[1::-1]))
        outcome = pure_form(builder, op, operands, [target.type for target in self.targets])
        for target, new in zip(self.targets, outcome.written):
            if writes_items(cast(Schema, op.schema), target.position):
                for index, place in enumerate(target.places):
                    old = memory.read_place(place)
                    self._cast_and_store(out, place, old, item_at(builder, new, index))
            elif target.needs_cast:
                self._cast_and_store(out, target.places[0], operands[target.position], new)
            else:
                self._store(out, target.places[0], operands[target.position], new)
        for position, value in outcome.fresh.items():
            memory.define_new(op.results[position], value)

    def _cast_and_store(self, out: Workspace, place: Lvalue, old: SSAValue, new: SSAValue) -> None:
        if out.memory.scatters(place):
            out.memory.scatter(place, new)
        else:
            self._store(out, place, old, out.builder.op("aten::type_as", new, old, type=old.type))

    def _store(self, out: Workspace, place: Lvalue, old: SSAValue, new: SSAValue) -> None:
        op = self.op
        maker = new.op if type(new) is OpResult and new.op is not old.owner else None
        if maker is not None and len(op.results) == len(maker.results) == 1:
            maker.location = nn.origin_of(op).named(*map(nn.name_of, op.results)).location
        out.memory.write(op, place, old, new)


def decide_write(op: nn.OperatorOp, trace: Trace) -> Action:
    require_pure_form(op, trace)
    trace.may_refuse |= cast(Schema, op.schema).writes_statistics
    targets = tuple([_written_operand(op, index, trace) for index in op.written])
    places = [place for target in targets for place in target.places]
    if len(targets) < len(places) > len({place.storage for place in places}):
        raise PassDiagnostic("this writes a list that holds one storage twice", op)
    for place in places:
        trace.write(place.storage, op, len(places) > 1)
        if may_resize(op):
            _note_resize(op, place, trace)
    follow_results(op, trace)
    return Write(op, targets)


def _note_resize(op: nn.OperatorOp, place: Lvalue, trace: Trace) -> None:
    """A view cannot take another shape, but a part that is given as `out` is taken to fit."""
    steps = place.steps()
    if not steps:
        trace.replace(place.storage, op)
    elif op.kind in GROW_TO_FIT or not is_part(steps[-1]):
        trace.conflict(place.storage.found, op)


def _written_operand(op: nn.OperatorOp, index: int, trace: Trace) -> WrittenOperand:
    operand = op.operands[index]
    if writes_items(cast(Schema, op.schema), index):
        if not isinstance(trace.refs.get(operand), Bundle):
            raise unknown_items_refusal(op, trace)
    elif op.kind not in _IGNORE_OLD_VALUES and overlaps_for_sure(operand):
        raise PassDiagnostic("elements of the written view overlap, so the result is undefined", op)
    casts = needs_cast(op, index, trace.dtypes)
    type = nn.REF if casts and is_tensor(operand.type) else operand.type
    return WrittenOperand(index, tuple(trace.refs.places(operand)), casts, type)


def unknown_items_refusal(op: nn.OperatorOp, trace: Trace) -> PassDiagnostic:
    return trace.refusal(op, "cannot tell which tensors the written list holds")


def require_pure_form(op: nn.OperatorOp, trace: Trace) -> None:
    if not has_pure_form(op):
        raise PassDiagnostic(f"{op.kind} has no pure form", op)
    if trace.options.autocasts and op.kind.removesuffix("_") in NARROWED_BY_AUTOCAST:
        message = f"the model uses autocast, which would narrow the pure form of {op.kind}"
        raise PassDiagnostic(message, op)


def follow_results(op: nn.OperatorOp, trace: Trace, sources: tuple[SSAValue, ...] = ()) -> None:
    """Each result of a write is a written operand, or is new, or is one of `sources`."""
    for position, result in enumerate(op.results):
        index = returned_operand(cast(Schema, op.schema), position)
        if index is None:
            trace.define(result, op.parent, trace.places(sources))
        else:
            trace.by_value[result] = trace.place(op.operands[index])
