"""Decides what becomes of each operator that can see a write."""

from __future__ import annotations

from collections.abc import Sequence
from typing import cast

from xdsl.ir import Attribute, Operation, SSAValue

from ...analysis.aliases.graph import (
    aliased_operands,
    returned_operand,
    writes_items,
)
from ...analysis.aliases.observers import has_tensor_keys
from ...dialects import nn
from ...dialects.core import types
from ...dialects.diagnostics import PassDiagnostic
from ...dialects.schemas.kinds import (
    CASTS,
    CONSTRUCTS,
    ITEM_READS,
    PROJECTIONS,
    RESIZES,
    UNPACKS,
    aten,
)
from ...dialects.schemas.schema import TYPE_VARIABLES, Schema, mentions
from ._conflicts import Simulation
from ._groups import is_group, is_tensor
from ._plan import Action, Plan, conflict_notes
from ._refs import Bundle, Lvalue, Ref, Storage, View
from ._timeline import Timeline
from ._traits import Sharing, reinterprets
from ._twins import changes_layout, has_pure_form, needs_cast
from ._views import OVERLAPPING, constant_ints, overlaps_for_sure

_IS = aten("__is__ __isnot__")
_LOOK_AT_NO_ITEM = aten("len keys __contains__")
_IGNORE_OLD_VALUES = aten("fill_ zero_ masked_fill_ index_fill_ index_put_")
_SAFE_CHANGES = aten("append extend add_ insert _set_item clear reverse")


def _is_only_choice(narrow: Attribute, union: Attribute) -> bool:
    """Whether `narrow` is all that can be written of what a `Union` may hold."""
    if not isinstance(union, types.OpaqueType) or union.labels != ("Union",):
        return False
    return [choice for choice in union.elements if types.is_mutable(choice)] == [narrow]


def _is_overwritten(resize: Operation) -> bool:
    """As in `x.resize_(n).zero_()`, or in `x.resize_(0)`, after which there is nothing to see."""
    following = resize.next_op
    while type(following) is nn.ConstantOp:
        following = following.next_op
    if nn.is_operator(following, "aten::zero_", "aten::fill_", "aten::copy_"):
        return following.operands[0] in (resize.operands[0], resize.results[0])
    return 0 in (constant_ints(resize.operands[1]) or ())


class Classifier:
    def __init__(self, plan: Plan, timeline: Timeline) -> None:
        self._plan = plan
        self._time = timeline
        self._tracked = plan.groups.tracked
        self._final_stores = {slot.store for slot in plan.slots}

    def classify(self, op: Operation) -> Action:
        schema = op.schema if type(op) is nn.OperatorOp else None
        return self._operator(cast(nn.OperatorOp, op), schema) if schema else self._other(op)

    def _other(self, op: Operation) -> Action:
        declared_pure = op not in self._plan.groups.exposing
        if op not in self._final_stores and (type(op) is nn.SetAttrOp or not declared_pure):
            for operand in op.operands:
                if places := self._time.places([operand]):
                    self._time.escapes.append((op, operand))
                    self._time.event(Simulation.store, self._time.escaped, places)
                    self._time.has_links = True
        self._time.define_results(op)
        return Action.READ

    def _operator(self, op: nn.OperatorOp, schema: Schema) -> Action:
        kind, plan = schema.kind, self._plan
        operands = list(op.operands)
        first = self._time.refs.get(operands[0]) if operands else None
        if schema.writes or (schema.writes_statistics and op.written):
            return self._write(op, schema)
        if schema.is_view and first is not None:
            return self._view(op, cast(Lvalue, first))
        if (
            schema.may_alias
            and (sources := aliased_operands(op, schema))
            and self._time.places(sources)
        ):
            return self._maybe_view(op, sources)
        # Tensors that are still read share a storage just if they did before.
        same_answer = kind in _IS or (kind == "aten::is_set_to" and plan.options.strides)
        if schema.sees_identity and not same_answer:
            raise self._refusal(op, f"{kind} asks for the identity of something that is written")
        if kind in _IS:
            classes = [self._tracked.get(operand) for operand in operands]
            general = [found for found in classes if found in plan.general]
            by_handle = len(general) == 2 and general[0] is general[1]
            is_none_test = general and nn.NONE in op.operand_types
            return Action.HANDLE_IDENTITY if by_handle or is_none_test else Action.READ
        if kind == "prim::Uninitialized":
            return Action.READ
        if first is not None and (action := self._projection(op, first)):
            return action
        if kind in CONSTRUCTS and kind != "prim::DictConstruct":
            found = self._tracked.get(op.results[0])
            if found is None or not is_group(found):
                plan.refs[op.results[0]] = Bundle(op, operands)
                return Action.BUNDLE
        moves = kind in CONSTRUCTS or kind in PROJECTIONS or self._moves_items(schema)
        if moves and any(has_tensor_keys(v.type) for v in (*operands, *op.results)):
            raise self._refusal(op, "a dict with tensors as keys holds something that is written")
        self._time.define_results(op, operands if moves else ())
        if moves and any(map(plan.involves_general, (*operands, *op.results))):
            return Action.MOVE
        return Action.READ

    @staticmethod
    def _moves_items(schema: Schema) -> bool:
        if schema.kind in _LOOK_AT_NO_ITEM and schema.is_generic:
            return True
        keeps = any(mentions(result.pattern, TYPE_VARIABLES) for result in schema.returns)
        return keeps or (schema.kind == "aten::sorted" and schema.overload == "Tensor")

    def _projection(self, op: nn.OperatorOp, source: Ref) -> Action | None:
        """Follow a cast, or an item out of a bundle or a list of views."""
        kind, plan = op.kind, self._plan
        if kind in CASTS:
            if isinstance(source, Bundle) or type(source.value.type) is type(op.results[0].type):
                plan.refs[op.results[0]] = source
                return Action.DROP
            wider = source.value.type
            if (
                isinstance(wider, types.OptionalType) or _is_only_choice(op.results[0].type, wider)
            ) and not plan.involves_general(op.results[0]):
                return self._view(op, source)
        elif isinstance(source, Bundle):
            members = source.members
            if kind in ITEM_READS:
                index = nn.constant_of(op.operands[1])
                known = type(index) is int and -len(members) <= index < len(members)
                members = [members[index]] if known else ()
            elif kind not in UNPACKS:
                return None
            if len(members) == len(op.results):
                plan.forwarded[op] = members
                for result, member in zip(op.results, members):
                    if (ref := self._time.refs.get(member)) is not None:
                        plan.refs[result] = ref
                    elif result in self._tracked:
                        self._time.define(result, op.parent)
                return Action.DROP
        elif (
            type(source) is View
            and source.is_pieces
            and kind in ("prim::ListUnpack", "aten::__getitem__")
        ):
            return self._view(op, source)
        return None

    def _view(self, op: nn.OperatorOp, parent: Lvalue) -> Action:
        plan, storage = self._plan, parent.storage
        if op.kind == "aten::as_strided":
            self._time.make_general(storage.found, storage.found.writes[0], op.results[0])
        if storage.found in plan.general:
            self._time.define_results(op, op.operands[:1])
            return Action.HANDLE_VIEW
        plan.may_refuse |= reinterprets(op)
        for index, result in enumerate(op.results):
            found = self._tracked[result]
            view = View(parent, op, result, index, op.kind in OVERLAPPING)
            self._time.take_view(view)
            if (view.is_pieces and is_group(found)) or op.kind == "prim::ConstantChunk":
                self._time.define_results(op, op.operands[:1])
                return Action.READ
            plan.refs[result] = view
        return Action.VIEW

    def _maybe_view(self, op: nn.OperatorOp, sources: Sequence[SSAValue]) -> Action:
        plan, source = self._plan, self._time.refs.get(sources[0])
        single = len(sources) == len(op.results) == 1
        sharing = Sharing.UNDECIDED
        if single and sources[0] is op.operands[0] and is_tensor(sources[0].type):
            sharing = plan.facts.settle(op, self._time.layouts_change, not plan.options.strides)
        if sharing is Sharing.SAME:
            plan.refs[op.results[0]] = cast(Ref, source)
            return Action.DROP
        if sharing is Sharing.VIEW:
            return self._view(op, cast(Lvalue, source))
        if sharing is Sharing.COPY:
            self._time.define_results(op)
            return Action.READ
        places = self._time.places(sources)
        if op.kind in OVERLAPPING:
            places = [View(place, op, op.results[0], 0, True) for place in places]
        for result in op.results:
            self._time.define(result, op.parent, places, op.kind == "aten::contiguous")
        if not any(map(plan.involves_general, op.results)):
            return Action.READ
        splits = is_tensor(sources[0].type) and not is_tensor(op.results[0].type)
        if (
            splits
            or not single
            or isinstance(sources[0].type, types.OptionalType | types.OpaqueType)
        ):
            raise self._refusal(op, f"cannot tell whether {op.kind} copies here")
        return Action.HANDLE_MAYBE

    def _write(self, op: nn.OperatorOp, schema: Schema) -> Action:
        plan, written = self._plan, op.written
        target = op.operands[written[0]]
        if (
            not schema.writes_statistics
            and not is_tensor(target.type)
            and not writes_items(schema, written[0])
        ):
            action = self._change(op, cast(Lvalue, self._time.refs.get(target)))
        elif not has_pure_form(op):
            raise PassDiagnostic(f"{op.kind} has no pure form", op)
        elif changes_layout(op):
            action = self._reshape(op, cast(Lvalue, self._time.refs.get(target)))
        else:
            action = Action.WRITE
            plan.may_refuse |= schema.writes_statistics
            places = [place for index in written for place in self._targets(op, schema, index)]
            if len(written) < len(places) > len({place.storage for place in places}):
                raise PassDiagnostic("this writes a list that holds one storage twice", op)
            for place in places:
                self._time.note_write(place.storage, op, len(places) > 1)
            plan.casts.update((op, i) for i in written if needs_cast(op, i, plan.facts))
        for position, result in enumerate(op.results):
            if (index := returned_operand(schema, position)) is not None:
                plan.refs[result] = cast(Ref, self._time.refs.get(op.operands[index]))
            else:
                self._time.define(
                    result,
                    op.parent,
                    self._time.places(op.operands[:]) if action is Action.CHANGE else (),
                )
        return action

    def _targets(self, op: nn.OperatorOp, schema: Schema, index: int) -> list[Lvalue]:
        operand = op.operands[index]
        ref = self._time.refs.get(operand)
        if writes_items(schema, index):
            if not isinstance(ref, Bundle) or self._plan.involves_general(operand):
                raise self._refusal(op, "cannot tell which tensors the written list holds")
        elif overlaps_for_sure(operand) and op.kind not in _IGNORE_OLD_VALUES:
            raise PassDiagnostic(
                "elements of the written view overlap, so the result is undefined", op
            )
        return self._time.places([operand])

    def _change(self, op: nn.OperatorOp, container: Lvalue) -> Action:
        given = op.operands[0].type
        if not isinstance(given, types.ListType | types.DictType) or has_tensor_keys(given):
            raise PassDiagnostic(f"{op.kind} has no pure form for this operand", op)
        self._plan.may_refuse |= op.kind not in _SAFE_CHANGES
        self._time.note_write(container.storage, op)
        if places := self._time.places(op.operands[1:]):
            self._time.stored += places
            self._time.has_links = True
            self._time.event(Simulation.store, container.storage, places)
        return Action.CHANGE

    def _reshape(self, op: nn.OperatorOp, target: Lvalue) -> Action:
        storage = target.storage
        self._time.note_write(storage, op)
        if op.kind in RESIZES:
            if (
                type(target) is not Storage
                or storage.sources
                or storage.found in self._plan.general
            ):
                raise self._refusal(op, f"{op.kind} changes a storage that other tensors may share")
            earlier = [
                o for _, o in self._time.replaced.get(storage, ()) if nn.is_operator(o, *RESIZES)
            ]
            if (earlier or len(self._time.loops) > storage.loops) and not _is_overwritten(op):
                message = f"{op.kind} may bring back elements that an earlier one dropped"
                raise PassDiagnostic(message, op, [("it is here", o) for o in earlier[-1:]])
        else:
            through_cast = type(target) is View and target.op.kind in (
                *CASTS,
                "aten::real",
                "aten::conj",
            )
            if op.kind == "aten::set_":
                storage.sources = [*storage.sources, *self._time.places(op.operands[1:])]
            if op.kind in ("aten::as_strided_", "aten::set_") or through_cast:
                self._time.make_general(storage.found, op)
            if storage.found in self._plan.general:
                return Action.HANDLE_RESHAPE
            if target.block is op.parent and (type(target) is View or storage.has_views):
                view = View(target, op, op.results[0], 0, False)
                self._time.refs.renamed[target] = self._plan.renames[op] = view
                return Action.RENAME
            if type(target) is View:
                self._time.make_general(storage.found, op)
        self._time.replaced.setdefault(storage, []).append((self._time.position, op))
        return Action.REPLACE

    def _refusal(self, op: Operation, message: str) -> PassDiagnostic:
        found = next(self._tracked[v] for v in (*op.operands, *op.results) if v in self._tracked)
        group = self._plan.groups.within(found)[0]
        write, alias = self._plan.general.get(group, (group.writes[0], None))
        return PassDiagnostic(message, op, conflict_notes(write, alias, op))
