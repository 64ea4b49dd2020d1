"""`inline-calls`: replaces calls of TorchScript functions and methods, and of ONNX functions.

`inliner` has the pattern and its walk, also for other passes, and `_expansion` copies one callee.
`_selection` reads the names in the options, `_growth` predicts the size of the result, and
`_onnx_functions` fills in the attributes of an ONNX call.
"""

import sys
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriterListener

from ...analysis.call_graph import CallGraph
from ...analysis.dominance import require_dominance
from ...dialects.editing import paused_gc
from ...dialects.nn import FuncOp
from ..embedding import on_nn_functions
from ._growth import MAX_COPIED_OPS, require_room, sizes
from ._selection import report_names, select
from .inliner import InlineCall, always, checked_order, inline, remove_uncalled

__all__ = ["InlineCall", "InlineCallsPass"]


@dataclass(frozen=True)
class InlineCallsPass(ModulePass):
    """Inlines every call that has a body, and removes the functions that are no longer called."""

    name = "inline-calls"

    keep: tuple[str, ...] = ()
    """Classes and functions whose calls stay calls, untouched; or the preset `torch-layers`."""
    module_ops: tuple[str, ...] = ()
    """Classes whose calls stay calls, while everything inside them is inlined."""
    report: bool = False
    """Whether to list the inlined functions and classes on standard error."""
    max_ops: int = MAX_COPIED_OPS
    """How many ops may be copied."""

    @paused_gc()
    @on_nn_functions
    def apply(
        self, ctx: Context, op: ModuleOp, listener: PatternRewriterListener | None = None
    ) -> None:
        graph = CallGraph(op)
        functions = list(graph.functions.values())
        flattened = select(op, functions, self.module_ops)
        stays = select(op, functions, self.keep) | flattened
        inlined: set[FuncOp] = set()
        if any(map(graph.calls, functions)):
            require_dominance(op)
            for function in self._plan(graph, stays, flattened):
                inlined |= inline(
                    graph,
                    function,
                    always if function in flattened else lambda c: graph.callee(c) not in stays,
                    listener,
                )
        remove_uncalled(op, graph, listener)
        if self.report:
            sys.stderr.writelines(f"inlined {name}\n" for name in report_names(inlined))

    def _plan(self, graph: CallGraph, stays: set[FuncOp], flattened: set[FuncOp]) -> list[FuncOp]:
        """The functions to rewrite, callees first. Refuses before anything is changed."""
        order = checked_order(graph, list(graph.functions.values()))
        rewritten = {function for function in order if not function.is_private}
        reached = set(rewritten)
        for function in reversed(order):
            is_open = function in rewritten or function not in stays
            if function in reached and is_open and function not in flattened:
                reached.update(graph.callees(function))
        rewritten |= reached & flattened

        selective = sizes(graph, order, lambda callee: callee not in stays)
        complete = sizes(graph, order, lambda _: True) if flattened else selective
        plan = [function for function in order if function in rewritten]
        copied = 0
        for function in plan:
            size = (complete if function in flattened else selective)[function]
            copied += size.copied
            require_room(function, copied, size.depth, self.max_ops)
        return plan
