"""Inlines the calls and forks that must be. A method whose state is its own stays a call.

Such a method is rewritten where it stands, and writes its state back before it returns. That is
right as long as no caller holds a current value of that state, or anything that shares its memory.
"""

from __future__ import annotations

from collections.abc import Callable

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from ...analysis.aliases.classes import AliasClass, reachable
from ...analysis.aliases.graph import Aliases
from ...analysis.attributes.accesses import Field, field_of
from ...analysis.attributes.callees import Summary, fields_in, summarize
from ...analysis.attributes.sharing import ModuleState
from ...analysis.call_graph import CallGraph
from ...dialects import nn
from ...dialects.editing import erase, ops_under
from ...dialects.formats.torchscript.saved_code import SavedCode
from ..forks import inline_forks, is_fork
from ..inline_calls.inliner import SelectiveInliner
from ._twins import changes_shape


def _has_calls_or_forks(function: nn.FuncOp) -> bool:
    ops = ops_under(function)
    return nn.CallOp in map(type, ops) or any(is_fork(op) for op in ops if op.regions)


class Calls:
    """The summaries of a module's functions, as they are after inlining."""

    def __init__(
        self, module: ModuleOp, state: ModuleState, is_declared_pure: Callable[[Operation], bool]
    ) -> None:
        self._module = module
        self._state = state
        self._is_declared_pure = is_declared_pure
        self._graph = CallGraph(module)
        self._inliner = SelectiveInliner(self._graph)
        self._summaries: dict[str, Summary] = {}
        self._always_inlined: set[str] = set()

    def _summary(self, op: Operation) -> Summary | None:
        return self._summaries.get(op.callee_name) if type(op) is nn.CallOp else None

    def is_pure(self, op: Operation) -> bool:
        """Whether `op` leaves all its operands but objects alone, and returns new tensors."""
        if summary := self._summary(op):
            return summary.is_clean and not self._must_inline(op)
        return self._is_declared_pure(op)

    def _must_inline(self, op: Operation) -> bool:
        return type(op) is nn.CallOp and op.callee_name in self._always_inlined

    def inline(self, save: Callable[[nn.FuncOp], None]) -> None:
        """Functions are passed to `save` before they change. Those no longer called are removed."""
        everything = list(self._graph.functions.values())
        callers = set(filter(_has_calls_or_forks, everything))
        if not callers:
            return
        roots, code = self._graph.roots(), SavedCode.of(self._module)
        entangled = self._state.entangled_fields | self._rebound_and_copied_fields()
        for function in self._graph.callees_first(everything, allow_recursion=True):
            aliases = (
                self._inline_into(function, save)
                if function in callers
                else Aliases(function, self.is_pure)
            )
            summary = summarize(function, aliases, self._summary)
            self._summaries[function.function_name] = summary
            if (
                summary.writes_arguments
                or (summary.writes_self and not code.is_module(function.info.get("class", "")))
                or not summary.fields.isdisjoint(entangled)
                or not summary.leaks.isdisjoint(self._state.written_fields)
            ):
                self._always_inlined.add(function.function_name)
        needed = set(self._graph.reachable(roots))
        for function in everything:
            if function not in needed:
                save(function)
                erase(function)

    def _rebound_and_copied_fields(self) -> set[Field]:
        """The attributes that the pass itself will entangle, by writing them back in both ways."""
        rebound = self._state.fields_written_by(changes_shape)
        return rebound and rebound & self._state.fields_written_by(lambda op: not changes_shape(op))

    def _inline_into(self, function: nn.FuncOp, save: Callable[[nn.FuncOp], None]) -> Aliases:
        while True:
            aliases = Aliases(function, self.is_pure)
            chosen = self._chosen(aliases)
            if any(map(is_fork, chosen)) and inline_forks(function, save):
                continue
            if all(map(is_fork, chosen)):
                return aliases
            save(function)
            self._inliner.inline(function, lambda op, c=chosen: op in c or self._must_inline(op))

    def _chosen(self, aliases: Aliases) -> set[Operation]:
        """The calls and forks that reach what may change here, or state that is used here too."""
        in_use = fields_in(aliases.ops) & self._state.changing_fields
        # A write may be copied back through any of the attributes that share the tensor.
        reads = (op for op in aliases.ops if type(op) is nn.GetAttrOp)
        shared_fields = self._state.shared_fields
        shared = {aliases.class_of(op.result) for op in reads if field_of(op) in shared_fields}
        may_change: dict[AliasClass, bool] = {}
        chosen: set[Operation] = set()
        for op, values in aliases.exposures:
            if not (self._graph.callee(op) if type(op) is nn.CallOp else is_fork(op)):
                continue
            classes = list(map(aliases.class_of, values))
            for found in classes:
                if found not in may_change:
                    may_change[found] = any(c.writes or c in shared for c in reachable([found]))
            summary = self._summary(op)
            if (
                self._must_inline(op)
                or any(may_change[found] for found in classes)
                or (summary and not in_use.isdisjoint(summary.fields))
            ):
                chosen.add(op)
        return chosen
