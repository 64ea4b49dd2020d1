"""A branch yields each storage that it writes and that is read afterwards."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from xdsl.ir import Operation, OpResult, Region, SSAValue

from ....analysis.aliases.graph import is_uninitialized
from ....dialects.core.control_ops import terminator
from .._action import Action, Workspace
from .._conflicts import Simulation
from .._refs import Lvalue, Ref, Storage
from .._trace import Trace


@dataclass(frozen=True)
class ThreadBranch(Action):
    """An op that runs one of its regions."""

    arms: tuple[Sequence[Action], ...]
    kept: tuple[OpResult, ...]
    """The results that stay."""
    end: int

    @property
    def bodies(self) -> Sequence[Sequence[Action]]:
        return self.arms

    def rewrite(self, out: Workspace) -> None:
        op, memory = self.op, out.memory
        memory.adopt_names(op.results)
        results = [memory.passed_result(result) for result in self.kept]
        bodies = [partial(self._arm, out, *arm) for arm in zip(op.regions, self.arms)]
        for old, new in zip(self.kept, out.builder.thread_if(op, results, bodies, self.end)):
            memory.define(old, new)

    def _arm(self, out: Workspace, region: Region, actions: Sequence[Action]) -> list[SSAValue]:
        out.run(actions)
        out.builder.before(end := terminator(region))
        return [out.memory.passed(end.operands[result.index], result) for result in self.kept]


class _Yield(NamedTuple):
    """What one arm gives for one result."""

    value: SSAValue
    ref: Ref | None
    places: list[Lvalue]


def decide_branch(op: Operation, trace: Trace) -> Action | None:
    start = trace.position
    results = [result for result in op.results if result in trace.tracked]
    storages = [trace.new_storage(result, op.parent) for result in results]
    arms: list[Sequence[Action]] = []
    yields: list[list[_Yield]] = [[] for _ in results]
    for region in op.regions:
        arms.append(trace.body(region.block) if region.first_block else ())
        for result, storage, given in zip(results, storages, yields):
            value = terminator(region).operands[result.index]
            given.append(_Yield(value, trace.refs.get(value), trace.promise(storage, value)))
            trace.touch([value])
    trace.position += 1
    for storage, given in zip(storages, yields):
        if (same := _only_object(given, start)) is None:
            trace.join(storage, [place for item in given for place in item.places])
        else:
            trace.same_object(storage.value, same)
            trace.event(Simulation.withdraw, storage)
    if not results and not any(arms):
        return None
    trace.touch(results)
    kept = tuple(filter(trace.is_passed, op.results))
    return ThreadBranch(op, tuple(arms), kept, trace.position)


def _only_object(yields: Sequence[_Yield], start: int) -> Ref | None:
    """What a result is whichever arm runs, if that exists before the branch does."""
    refs = [item.ref for item in yields if not is_uninitialized(item.value)]
    if not refs or any(ref is not refs[0] for ref in refs):
        return None
    ref = refs[0]
    return ref if len(refs) > 1 or (type(ref) is Storage and ref.start < start) else None
