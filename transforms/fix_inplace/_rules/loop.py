"""A loop carries each storage that its body writes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, cast

from xdsl.ir import BlockArgument, Operation, SSAValue

from ....analysis.region_flow import LoopShape, loop_shape
from ....dialects.core.control_ops import terminator
from .._action import Action, Workspace
from .._conflicts import Simulation
from .._refs import LoopSpan, Lvalue, Ref, Storage
from .._trace import Trace


class LoopRegion(NamedTuple):
    """The body of a loop, or one of the two regions of an `scf.while`."""

    actions: Sequence[Action]
    kept: dict[int, SSAValue]
    """The carried values that stay, by their old positions."""


@dataclass(frozen=True)
class ThreadLoop(Action):
    """An op that runs its regions in turn, again and again."""

    shape: LoopShape
    regions: tuple[LoopRegion, ...]
    span: LoopSpan

    @property
    def bodies(self) -> Sequence[Sequence[Action]]:
        return [region.actions for region in self.regions]

    def rewrite(self, out: Workspace) -> None:
        op, memory = self.op, out.memory
        memory.adopt_names(op.results)
        kept = [op.results[index] for index in self.regions[-1].kept]
        results = [memory.passed_result(result) for result in kept]
        op.operands = self._sent(out, op, self.shape.operands, self.regions[0])
        arguments = [[_repacked(out, v) for v in region.kept.values()] for region in self.regions]
        counts = [len(region.block.args) for region in op.regions]
        bodies = [partial(self._body, out, *given) for given in enumerate(arguments)]
        threaded = out.builder.thread_loop(op, results, memory.carried_by(self.span), *bodies)
        for region, first, stay, count in zip(op.regions, self.shape.arguments, arguments, counts):
            present = region.block.args
            if stay != list(present[first:count]):
                out.arguments[region] = [*present[:first], *stay, *present[count:]]
        for old, new in zip(kept, threaded):
            memory.define(old, new)

    def _body(self, out: Workspace, index: int, arguments: Sequence[SSAValue]) -> list[SSAValue]:
        for old, new in zip(self.regions[index].kept.values(), arguments):
            out.memory.define(old, new)
        out.run(self.regions[index].actions)
        out.builder.before(end := terminator(self.op.regions[index]))
        following = self.regions[(index + 1) % len(self.regions)]
        return self._sent(out, end, self.shape.yields[index], following)

    @staticmethod
    def _sent(out: Workspace, sender: Operation, start: int, to: LoopRegion) -> list[SSAValue]:
        """The new operands of an op whose old ones, from `start` on, are carried into a region."""
        given = list(sender.operands)
        passed = (out.memory.passed(given[start + index], into) for index, into in to.kept.items())
        return [*map(out.memory.read, given[:start]), *passed]


def _repacked(out: Workspace, carried: SSAValue) -> SSAValue:
    """A carried value, or a new one in its place if memory passes it as another type."""
    type, argument = out.memory.passed_type(carried), cast(BlockArgument, carried)
    if type == argument.type:
        return argument
    return argument.block.insert_arg(type, len(argument.block.args), argument.location)


def decide_loop(op: Operation, trace: Trace) -> Action | None:
    shape, span = cast(LoopShape, loop_shape(op)), LoopSpan(trace.position)
    trace.touch(op.operands[shape.operands :])
    bodies = (_walk_body if len(op.regions) == 1 else _walk_while)(op, shape, span, trace)
    carried = [shape.carried(op, index) for index in range(len(bodies))]
    if not any(bodies) and not any(v in trace.tracked for values in carried for v in values):
        return None
    regions = (
        LoopRegion(body, {index: v for index, v in enumerate(values) if trace.is_passed(v)})
        for body, values in zip(bodies, carried)
    )
    return ThreadLoop(op, shape, tuple(regions), span)


def _walk_body(
    op: Operation, shape: LoopShape, span: LoopSpan, trace: Trace
) -> list[Sequence[Action]]:
    """A carried value is a snapshot, unless it turns out to be the same object every time."""
    block, initial, carried = (
        op.regions[0].block,
        op.operands[shape.operands :],
        shape.carried(op, 0),
    )
    starts = {i: trace.refs.get(initial[i]) for i, v in enumerate(carried) if v in trace.tracked}
    results = {
        index: trace.new_storage(op.results[index], op.parent)
        for index in starts
        if carried[index] not in trace.known.unchanging
    }
    sources = {index: trace.promise(result, initial[index]) for index, result in results.items()}
    trace.loops.append(span)
    for index, start in starts.items():
        if index in results:
            trace.define(carried[index], block, sources[index])
        else:
            trace.same_object(carried[index], cast(Ref, start))
            trace.same_object(op.results[index], cast(Ref, start))
    trace.event(Simulation.enter_loop, span)
    body = trace.body(block)
    yielded = shape.yielded(op, 0)
    nexts = {index: trace.promise(result, yielded[index]) for index, result in results.items()}
    _repeat(carried, yielded, nexts, trace)
    for index, result in results.items():
        argument, start = cast(Storage, trace.by_value[carried[index]]), starts[index]
        if start is not None and trace.refs.get(yielded[index]) in (argument, start):
            trace.unchanging.add(carried[index])
            trace.by_value[result.value] = start
        else:
            trace.join(result, argument.sources)
    return [body]


def _walk_while(
    op: Operation, shape: LoopShape, span: LoopSpan, trace: Trace
) -> list[Sequence[Action]]:
    """The first region passes its values to the second, or out as the results."""
    (first, second), carried = (region.block for region in op.regions), shape.carried(op, 0)
    results = {r.index: trace.new_storage(r, op.parent) for r in op.results if r in trace.tracked}
    trace.loops.append(span)
    for argument, value in zip(carried, op.operands[shape.operands :]):
        trace.define(argument, first, trace.places([value]))
    trace.event(Simulation.enter_loop, span)
    bodies = [trace.body(first)]
    passed, received = shape.yielded(op, 0), shape.carried(op, 1)
    sources = {index: trace.promise(result, passed[index]) for index, result in results.items()}
    for index, places in sources.items():
        trace.define(received[index], second, places)
    trace.touch([*passed, *received])
    bodies.append(trace.body(second))
    trace.read(terminator(op.regions[1]))
    yielded = shape.yielded(op, 1)
    nexts = {i: trace.places([yielded[i]]) for i, v in enumerate(carried) if v in trace.tracked}
    _repeat(carried, yielded, nexts, trace)
    for index, result in results.items():
        trace.join(result, sources[index])
    return bodies


def _repeat(
    carried: Sequence[SSAValue],
    yielded: Sequence[SSAValue],
    nexts: dict[int, list[Lvalue]],
    trace: Trace,
) -> None:
    """End the loop, given what each carried snapshot may be on the next iteration."""
    repeated = [(cast(Storage, trace.by_value[carried[i]]), places) for i, places in nexts.items()]
    for argument, places in repeated:
        argument.sources = [*argument.sources, *places]
    trace.touch([*yielded, *carried])
    trace.leave_loop(repeated)
