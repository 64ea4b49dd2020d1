"""One forward walk that finds what each value stands for, and when each storage is used."""

from __future__ import annotations

from collections.abc import Sequence
from typing import cast

from xdsl.ir import Block, SSAValue

from ...analysis.aliases.graph import is_uninitialized
from ...dialects import nn
from ...dialects.core.control_ops import terminator
from ...dialects.editing import ops_of
from ._classify import Classifier
from ._conflicts import Simulation
from ._plan import Action, Plan
from ._refs import LoopSpan, Lvalue, Ref, Storage
from ._timeline import Timeline


def trace(plan: Plan) -> Timeline:
    timeline = Timeline(plan)
    body = plan.function.regions[0]
    for argument in body.block.args:
        timeline.define(argument, body.block)
    _Walk(plan, timeline).block(body.block)
    timeline.read(terminator(body))
    for storage in timeline.storages:
        if storage.last_loop is not None:
            storage.last = max(storage.last, storage.last_loop.end)
    return timeline


class _Walk:
    def __init__(self, plan: Plan, timeline: Timeline) -> None:
        self._plan = plan
        self._time = timeline
        self._tracked = plan.groups.tracked
        self._classify = Classifier(plan, timeline).classify

    def block(self, block: Block) -> bool:
        """Walk all but the terminator. Says whether any op there can see a write."""
        refs, tracked, actions = self._plan.refs, self._tracked, self._plan.actions
        count = len(actions)
        for op in ops_of(block)[:-1]:
            self._time.position += 1
            if type(op) is nn.IfOp:
                self._if(op)
            elif type(op) is nn.LoopOp:
                self._loop(op)
            elif not (
                refs.keys().isdisjoint(op.operands) and tracked.keys().isdisjoint(op.results)
            ):
                self._time.read(op)
                actions[op] = self._classify(op)
                if self._plan.general:
                    self._time.note_handles((*op.operands, *op.results))
        self._time.position += 1
        return len(actions) > count

    def _join(self, result: SSAValue, storage: Storage, sources: Sequence[Lvalue]) -> None:
        storage.start = storage.last = self._time.position
        storage.sources = sources
        self._time.has_links = True
        self._plan.refs[result] = storage
        self._time.event(Simulation.define, storage, ())

    def _if(self, op: nn.IfOp) -> None:
        start = self._time.position
        results = [result for result in op.results if result in self._tracked]
        storages = [self._time.new_storage(result, op.parent) for result in results]
        touched = bool(results)
        yields: list[list[tuple[SSAValue, Ref | None, list[Lvalue]]]] = []
        for region in op.regions:
            touched |= self.block(region.block)
            yielded = list(terminator(region).operands) if results else []
            yields.append([])
            for result, storage in zip(results, storages):
                value = yielded[result.index]
                self._time.use(value)
                places = self._time.places([value])
                self._time.event(Simulation.promise, storage, places)
                yields[-1].append((value, self._time.refs.get(value), places))
            self._time.note_handles(yielded)
        self._time.position += 1
        for result, storage, then, otherwise in zip(results, storages, *yields):
            same = then[1] if then[1] is otherwise[1] else None
            for (unset, _, _), (_, ref, _) in ((then, otherwise), (otherwise, then)):
                if is_uninitialized(unset) and type(ref) is Storage and ref.start < start:
                    same = ref
            if same is None:
                self._join(result, storage, then[2] + otherwise[2])
            else:
                self._time.same_object(result, same)
                self._time.event(Simulation.withdraw, storage)
        if touched:
            self._time.note_handles(results)
            self._plan.actions[op] = Action.CONTROL
            self._plan.ends[op] = self._time.position

    def _loop(self, op: nn.LoopOp) -> None:
        plan, initial = self._plan, op.operands[2:]
        span = plan.loops[op] = LoopSpan(self._time.position)
        carried = [
            (i, argument) for i, argument in enumerate(op.carried) if argument in self._tracked
        ]
        self._time.read(op)
        self._time.note_handles(initial)
        starts = {index: self._time.refs.get(initial[index]) for index, _ in carried}
        sources = {index: self._time.places([initial[index]]) for index, _ in carried}
        changing = [
            (index, argument) for index, argument in carried if argument not in plan.unchanging
        ]
        results = {
            index: self._time.new_storage(op.results[index], op.parent) for index, _ in changing
        }
        self._time.loops.append(span)
        for index, argument in carried:
            if argument in plan.unchanging:
                for value in (argument, op.results[index]):
                    self._time.same_object(value, cast(Ref, starts[index]))
            else:
                self._time.event(Simulation.promise, results[index], sources[index])
                self._time.define(argument, op.block, sources[index])
        arguments = {index: cast(Storage, plan.refs[argument]) for index, argument in changing}
        self._time.event(Simulation.enter_loop, span)
        touched = self.block(op.block) or bool(carried)
        yielded = terminator(op.body).operands[1:]
        repeated: list[tuple[Storage, list[Lvalue]]] = []
        for index, _ in changing:
            self._time.use(yielded[index])
            places = self._time.places([yielded[index]])
            arguments[index].sources = sources[index] + places
            repeated.append((arguments[index], places))
            self._time.event(Simulation.promise, results[index], places)
        self._time.note_handles([*yielded, *op.carried])
        self._time.event(Simulation.repeat_loop, span, repeated)
        self._time.position += 1
        span.end = self._time.position
        self._time.loops.pop()
        if self._time.loops:
            self._time.loops[-1].assigned.update(span.assigned)
            self._time.loops[-1].groups.update(span.groups)
        for index, argument in changing:
            start = starts[index]
            if start is not None and self._time.refs.get(yielded[index]) in (
                arguments[index],
                start,
            ):
                plan.unchanging.add(argument)
                plan.refs[op.results[index]] = start
                self._time.is_stale = True
            else:
                self._join(op.results[index], results[index], arguments[index].sources)
        if touched:
            plan.actions[op] = Action.CONTROL
