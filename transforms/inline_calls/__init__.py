"""`inline-calls`: replaces calls of TorchScript functions and methods, and of ONNX functions.

`inliner` does the work, also for other passes, and `_expansion` copies one callee. `_selection`
reads the names in the options, `_growth` predicts the size of the result, and `_onnx_functions`
fills in the attributes of an ONNX call.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass, field

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern

from ...analysis.call_graph import CallGraph
from ...analysis.dominance import require_dominance, undominated_uses
from ...dialects.editing import paused_gc
from ...dialects.nn import CallOp, FuncOp
from ..embedding import on_nn_functions
from ._expansion import Expansion, check_signature
from ._growth import MAX_COPIED_OPS, require_room, sizes
from ._onnx_functions import needs_its_call
from ._selection import report_names, select
from .inliner import checked_order, inline, remove_uncalled, require_inlinable

__all__ = ["InlineCall", "InlineCallsPass"]


def _always(call: CallOp) -> bool:
    return True


@dataclass
class InlineCall(RewritePattern):
    """Replaces a call that `should_inline` accepts with the body of its callee, which it keeps.

    A callee that breaks dominance waits until another pattern has repaired it.
    """

    should_inline: Callable[[CallOp], bool] = _always
    _checked: dict[str, FuncOp] = field(default_factory=dict[str, FuncOp], init=False, repr=False)

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if type(op) is not CallOp or not self.should_inline(op):
            return
        callee = self._callee(op)
        if callee is not None and not needs_its_call(op, callee) and not undominated_uses(callee):
            check_signature(op, callee)
            expansion = Expansion(op, callee, op.operands)
            rewriter.replace(op, expansion.ops, expansion.results)
            for call in expansion.calls:  # Those in regions too.
                rewriter.notify_op_modified(call)

    def _callee(self, call: CallOp) -> FuncOp | None:
        module = call.parent_op()
        while module is not None and not isinstance(module, ModuleOp):
            module = module.parent_op()
        if module is None:
            return None
        known = self._checked.get(call.callee_name)
        if known is None or known.parent_op() is not module:
            graph = CallGraph(module)
            if graph.callee(call) is None:
                return None
            require_inlinable(graph, list(graph.functions.values()))
            self._checked = graph.functions
        return self._checked[call.callee_name]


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
    def apply(self, ctx: Context, op: ModuleOp) -> None:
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
                    _always if function in flattened else lambda c: graph.callee(c) not in stays,
                )
        remove_uncalled(op, graph)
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
