"""One forward walk that finds what each value stands for, and when each storage is used."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, cast

from xdsl.ir import Block, Operation, SSAValue

from ...analysis._alias_classes import AliasClass
from ...analysis._aliases import (
    CONSTRUCTS,
    PROJECTIONS,
    aliased_operands,
    is_uninitialized,
    returned_operand,
    writes_items,
)
from ...analysis._dominance import describe
from ...analysis._observers import has_tensor_keys
from ...dialects import _types as types
from ...dialects import nn
from ...dialects._control_ops import terminator
from ...dialects._ir import ops_of
from ...dialects.diagnostics import PassDiagnostic
from ...dialects.schemas._schema import TYPE_VARIABLES, Schema, mentions
from ._facts import Sharing, aten, reinterprets
from ._groups import Group, is_group, is_tensor
from ._plan import Action, Plan
from ._refs import Bundle, LoopSpan, Place, Ref, Refs, Storage, View
from ._sharing import Event, Simulation
from ._twins import RESHAPING, RESIZING, has_pure_form, needs_cast
from ._views import CASTS, OVERLAPPING, overlaps_for_sure

_IS = aten("__is__ __isnot__")
_LOOK_AT_NO_ITEM = aten("len keys __contains__")
_IGNORE_OLD_VALUES = aten("fill_ zero_ masked_fill_ index_fill_ index_put_")
_CHANGE_LAYOUT = RESHAPING | RESIZING | aten("requires_grad_ set_")
_SAFE_CHANGES = aten("append extend add_ insert _set_item clear reverse")


def changes_layout(op: Operation) -> bool:
    return type(op) is nn.OperatorOp and op.kind in _CHANGE_LAYOUT


class Trace:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._tracked = plan.groups.tracked
        plan.refs, plan.actions, plan.renames = {}, {}, {}
        self.refs = Refs(plan.refs)
        self._position = 0
        self._loops: list[LoopSpan] = []
        self._layouts_change = any(map(changes_layout, plan.groups.aliases.writers))
        self._final_stores = {slot.store for slot in plan.slots}
        self.events: list[Event] = []
        self.storages: list[Storage] = []
        self.writes: list[tuple[Storage, Operation]] = []
        self.stored: list[Place] = []
        """What is put into a container after it was made."""
        self.escapes: list[tuple[Operation, SSAValue]] = []
        self.replaced: list[tuple[Storage, Operation]] = []
        self.has_links = False
        self.is_stale = False
        """Whether the walk learned something that changes what it has already decided."""
        body = plan.function.regions[0].block
        self.escaped = Storage(next(iter(self._tracked)), AliasClass(), None, -1, 0)
        """Holds for ever what is stored in an object or given to an unknown op."""
        self.escaped.last = math.inf
        for argument in body.args:
            self._define(argument, body)
        self._block(body)
        self._read(terminator(plan.function.regions[0]))
        for storage in self.storages:
            if storage.last_loop is not None:
                storage.last = max(storage.last, storage.last_loop.end)

    def make_general(self, group: Group, op: Operation, alias: SSAValue | None = None) -> None:
        if group not in self._plan.general:
            self._plan.general[group] = op, alias
            self.is_stale = True

    def _event(self, step: Callable[..., None], *arguments: Any) -> None:
        self.events.append((step, self._position, arguments))

    def _places(self, values: Sequence[SSAValue]) -> list[Place]:
        return [place for value in values for place in self.refs.places(value)]

    def _use(self, value: SSAValue) -> None:
        ref = self.refs.get(value)
        if type(ref) is Bundle:
            for member in ref.members:
                self._use(member)
        elif ref is not None:
            storage = cast(Place, ref).storage
            storage.last = self._position
            if len(self._loops) > storage.loops:
                storage.last_loop = self._loops[storage.loops]

    def _new_storage(self, value: SSAValue, block: Block | None) -> Storage:
        storage = Storage(value, self._tracked[value], block, self._position, len(self._loops))
        if self._layouts_change and is_tensor(storage.type):
            storage.type = nn.REF
        self.storages.append(storage)
        return storage

    def _define(
        self,
        value: SSAValue,
        block: Block | None,
        sources: Sequence[Place] = (),
        dense: bool = False,
    ) -> None:
        if value in self._tracked:
            storage = self._plan.refs[value] = self._new_storage(value, block)
            storage.sources = sources
            self.has_links |= bool(sources)
            self._event(Simulation.define, storage, sources, dense)

    def _define_results(self, op: Operation, sources: Sequence[SSAValue] = ()) -> None:
        places = self._places(sources)
        for result in op.results:
            self._define(result, op.parent, places, nn.is_operator(op, "aten::contiguous"))

    def _block(self, block: Block) -> bool:
        """Walk all but the terminator. Says whether any op there can see a write."""
        refs, tracked, actions = self._plan.refs, self._tracked, self._plan.actions
        count = len(actions)
        for op in ops_of(block)[:-1]:
            self._position += 1
            if type(op) is nn.IfOp:
                self._if(op)
            elif type(op) is nn.LoopOp:
                self._loop(op)
            elif not (
                refs.keys().isdisjoint(op.operands) and tracked.keys().isdisjoint(op.results)
            ):
                self._read(op)
                schema = op.schema if type(op) is nn.OperatorOp else None
                action = (
                    self._operator(cast(nn.OperatorOp, op), schema) if schema else self._other(op)
                )
                actions[op] = action
                if self._plan.general:
                    self._note_handles((*op.operands, *op.results))
        self._position += 1
        return len(actions) > count

    def _note_handles(self, values: Sequence[SSAValue]) -> None:
        if self._loops:
            for value in values:
                for place in self.refs.places(value):
                    within = self._plan.groups.within(place.storage.found)
                    self._loops[-1].groups.update(dict.fromkeys(within))

    def _read(self, op: Operation) -> None:
        for operand in op.operands:
            self._use(operand)

    def _other(self, op: Operation) -> Action:
        declared_pure = op not in self._plan.groups.exposing
        if op not in self._final_stores and (type(op) is nn.SetAttrOp or not declared_pure):
            for operand in op.operands:
                if places := self._places([operand]):
                    self.escapes.append((op, operand))
                    self._event(Simulation.store, self.escaped, places)
                    self.has_links = True
        self._define_results(op)
        return Action.READ

    def _operator(self, op: nn.OperatorOp, schema: Schema) -> Action:
        kind, plan = schema.kind, self._plan
        operands = list(op.operands)
        first = self.refs.get(operands[0]) if operands else None
        if schema.writes or (schema.writes_statistics and op.written):
            return self._write(op, schema)
        if schema.is_view and first is not None:
            return self._view(op, cast(Place, first))
        if schema.may_alias and (sources := aliased_operands(op, schema)) and self._places(sources):
            return self._maybe_view(op, sources)
        if schema.sees_identity and kind not in _IS:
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
        self._define_results(op, operands if moves else ())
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
            if isinstance(source.value.type, types.OptionalType) and not plan.involves_general(
                op.results[0]
            ):
                return self._view(op, source)
        elif isinstance(source, Bundle):
            members = source.members
            if kind in ("prim::TupleIndex", "aten::__getitem__"):
                index = nn.constant_of(op.operands[1])
                known = type(index) is int and -len(members) <= index < len(members)
                members = [members[index]] if known else ()
            elif kind not in ("prim::TupleUnpack", "prim::ListUnpack"):
                return None
            if len(members) == len(op.results):
                plan.forwarded[op] = members
                for result, member in zip(op.results, members):
                    if (ref := self.refs.get(member)) is not None:
                        plan.refs[result] = ref
                    elif result in self._tracked:
                        self._define(result, op.parent)
                return Action.DROP
        elif (
            type(source) is View
            and source.is_pieces
            and kind in ("prim::ListUnpack", "aten::__getitem__")
        ):
            return self._view(op, source)
        return None

    def _view(self, op: nn.OperatorOp, parent: Place) -> Action:
        plan, storage = self._plan, parent.storage
        if op.kind == "aten::as_strided":
            self.make_general(storage.found, storage.found.writes[0], op.results[0])
        if storage.found in plan.general:
            self._define_results(op, op.operands[:1])
            return Action.HANDLE_VIEW
        storage.has_views = True
        plan.may_refuse |= reinterprets(op)
        for index, result in enumerate(op.results):
            found = self._tracked[result]
            view = View(parent, op, result, index, op.kind in OVERLAPPING)
            if (view.is_pieces and is_group(found)) or op.kind == "prim::ConstantChunk":
                self._define_results(op, op.operands[:1])
                return Action.READ
            plan.refs[result] = view
        return Action.VIEW

    def _maybe_view(self, op: nn.OperatorOp, sources: Sequence[SSAValue]) -> Action:
        plan, source = self._plan, self.refs.get(sources[0])
        single = len(sources) == len(op.results) == 1
        sharing = Sharing.UNDECIDED
        if single and sources[0] is op.operands[0] and is_tensor(sources[0].type):
            sharing = plan.facts.settle(op, self._layouts_change, not plan.options.strides)
        if sharing is Sharing.SAME:
            plan.refs[op.results[0]] = cast(Ref, source)
            return Action.DROP
        if sharing is Sharing.VIEW:
            return self._view(op, cast(Place, source))
        if sharing is Sharing.COPY:
            self._define_results(op)
            return Action.READ
        places = self._places(sources)
        if op.kind in OVERLAPPING:
            places = [View(place, op, op.results[0], 0, True) for place in places]
        for result in op.results:
            self._define(result, op.parent, places, op.kind == "aten::contiguous")
        if not any(map(plan.involves_general, op.results)):
            return Action.READ
        if not single or isinstance(sources[0].type, types.OptionalType | types.OpaqueType):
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
            action = self._change(op, cast(Place, self.refs.get(target)))
        elif not has_pure_form(op):
            raise PassDiagnostic(f"{op.kind} has no pure form", op)
        elif changes_layout(op):
            action = self._reshape(op, cast(Place, self.refs.get(target)))
        else:
            action = Action.WRITE
            plan.may_refuse |= schema.writes_statistics
            places = [place for index in written for place in self._targets(op, schema, index)]
            if len(written) < len(places) > len({place.storage for place in places}):
                raise PassDiagnostic("this writes a list that holds one storage twice", op)
            for place in places:
                self._note_write(place.storage, op, len(places) > 1)
            plan.casts.update((op, i) for i in written if needs_cast(op, i, plan.facts))
        for position, result in enumerate(op.results):
            if (index := returned_operand(schema, position)) is not None:
                plan.refs[result] = cast(Ref, self.refs.get(op.operands[index]))
            else:
                self._define(
                    result,
                    op.parent,
                    self._places(op.operands[:]) if action is Action.CHANGE else (),
                )
        return action

    def _targets(self, op: nn.OperatorOp, schema: Schema, index: int) -> list[Place]:
        operand = op.operands[index]
        ref = self.refs.get(operand)
        if writes_items(schema, index):
            if not isinstance(ref, Bundle) or self._plan.involves_general(operand):
                raise self._refusal(op, "cannot tell which tensors the written list holds")
        elif overlaps_for_sure(operand) and op.kind not in _IGNORE_OLD_VALUES:
            raise PassDiagnostic(
                "elements of the written view overlap, so the result is undefined", op
            )
        return self._places([operand])

    def _note_write(self, storage: Storage, op: Operation, alongside: bool = False) -> None:
        self.writes.append((storage, op))
        if storage.found not in self._plan.general:
            self._event(Simulation.write, storage, op, alongside)
            if self._loops:
                self._loops[-1].assigned[storage] = None

    def _change(self, op: nn.OperatorOp, container: Place) -> Action:
        given = op.operands[0].type
        if not isinstance(given, types.ListType | types.DictType) or has_tensor_keys(given):
            raise PassDiagnostic(f"{op.kind} has no pure form for this operand", op)
        self._plan.may_refuse |= op.kind not in _SAFE_CHANGES
        self._note_write(container.storage, op)
        if places := self._places(op.operands[1:]):
            self.stored += places
            self.has_links = True
            self._event(Simulation.store, container.storage, places)
        return Action.CHANGE

    def _reshape(self, op: nn.OperatorOp, target: Place) -> Action:
        storage = target.storage
        self._note_write(storage, op)
        if op.kind in RESIZING:
            if (
                type(target) is not Storage
                or storage.sources
                or storage.found in self._plan.general
            ):
                raise self._refusal(op, f"{op.kind} changes a storage that other tensors may share")
        else:
            through_cast = type(target) is View and target.op.kind in (
                *CASTS,
                "aten::real",
                "aten::conj",
            )
            if op.kind == "aten::set_":
                storage.sources = [*storage.sources, *self._places(op.operands[1:])]
            if op.kind in ("aten::as_strided_", "aten::set_") or through_cast:
                self.make_general(storage.found, op)
            if storage.found in self._plan.general:
                return Action.HANDLE_RESHAPE
            if target.block is op.parent and (type(target) is View or storage.has_views):
                view = View(target, op, op.results[0], 0, False)
                self.refs.renamed[target] = self._plan.renames[op] = view
                return Action.RENAME
            if type(target) is View:
                self.make_general(storage.found, op)
        # A view taken later is harmless if the storage is replaced before it and never again.
        if storage.has_views or len(self._loops) > storage.loops:
            self.replaced.append((storage, op))
        return Action.REPLACE

    def _refusal(self, op: Operation, message: str) -> PassDiagnostic:
        found = next(self._tracked[v] for v in (*op.operands, *op.results) if v in self._tracked)
        group = self._plan.groups.within(found)[0]
        write, alias = self._plan.general.get(group, (group.writes[0], None))
        return PassDiagnostic(message, op, conflict_notes(write, alias, op))

    def _join(self, result: SSAValue, storage: Storage, sources: Sequence[Place]) -> None:
        storage.start = storage.last = self._position
        storage.sources = sources
        self.has_links = True
        self._plan.refs[result] = storage
        self._event(Simulation.define, storage, ())

    def _if(self, op: nn.IfOp) -> None:
        start = self._position
        results = [result for result in op.results if result in self._tracked]
        storages = [self._new_storage(result, op.parent) for result in results]
        touched = bool(results)
        yields: list[list[tuple[SSAValue, Ref | None, list[Place]]]] = []
        for region in op.regions:
            touched |= self._block(region.block)
            yielded = list(terminator(region).operands) if results else []
            yields.append([])
            for result, storage in zip(results, storages):
                value = yielded[result.index]
                self._use(value)
                places = self._places([value])
                self._event(Simulation.promise, storage, places)
                yields[-1].append((value, self.refs.get(value), places))
            self._note_handles(yielded)
        self._position += 1
        for result, storage, then, otherwise in zip(results, storages, *yields):
            same = then[1] if then[1] is otherwise[1] else None
            for (unset, _, _), (_, ref, _) in ((then, otherwise), (otherwise, then)):
                if is_uninitialized(unset) and type(ref) is Storage and ref.start < start:
                    same = ref
            if same is None:
                self._join(result, storage, then[2] + otherwise[2])
            else:
                self._plan.refs[result] = same
                self._event(Simulation.withdraw, storage)
        if touched:
            self._note_handles(results)
            self._plan.actions[op] = Action.CONTROL
            self._plan.ends[op] = self._position

    def _loop(self, op: nn.LoopOp) -> None:
        plan, initial = self._plan, op.operands[2:]
        span = plan.loops[op] = LoopSpan(self._position)
        carried = [
            (i, argument) for i, argument in enumerate(op.carried) if argument in self._tracked
        ]
        self._read(op)
        self._note_handles(initial)
        starts = {index: self.refs.get(initial[index]) for index, _ in carried}
        sources = {index: self._places([initial[index]]) for index, _ in carried}
        changing = [
            (index, argument) for index, argument in carried if argument not in plan.unchanging
        ]
        results = {index: self._new_storage(op.results[index], op.parent) for index, _ in changing}
        self._loops.append(span)
        for index, argument in carried:
            if argument in plan.unchanging:
                plan.refs[argument] = plan.refs[op.results[index]] = cast(Ref, starts[index])
            else:
                self._event(Simulation.promise, results[index], sources[index])
                self._define(argument, op.block, sources[index])
        arguments = {index: cast(Storage, plan.refs[argument]) for index, argument in changing}
        self._event(Simulation.enter_loop, span)
        touched = self._block(op.block) or bool(carried)
        yielded = terminator(op.body).operands[1:]
        repeated: list[tuple[Storage, list[Place]]] = []
        for index, _ in changing:
            self._use(yielded[index])
            places = self._places([yielded[index]])
            arguments[index].sources = sources[index] + places
            repeated.append((arguments[index], places))
            self._event(Simulation.promise, results[index], places)
        self._note_handles([*yielded, *op.carried])
        self._event(Simulation.repeat_loop, span, repeated)
        self._position += 1
        span.end = self._position
        self._loops.pop()
        if self._loops:
            self._loops[-1].assigned.update(span.assigned)
            self._loops[-1].groups.update(span.groups)
        for index, argument in changing:
            start = starts[index]
            if start is not None and self.refs.get(yielded[index]) in (arguments[index], start):
                plan.unchanging.add(argument)
                plan.refs[op.results[index]] = start
                self.is_stale = True
            else:
                self._join(op.results[index], results[index], arguments[index].sources)
        if touched:
            plan.actions[op] = Action.CONTROL


def conflict_notes(
    write: Operation, alias: SSAValue | None, reported: Operation | None = None
) -> list[tuple[str, Operation | SSAValue]]:
    notes: list[tuple[str, Operation | SSAValue]] = []
    if write is not reported:
        notes.append(("the write is here", write))
    if alias is not None:
        notes.append((f"it may be seen through {describe(alias)}", alias))
    return notes
