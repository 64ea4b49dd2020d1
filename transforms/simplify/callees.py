"""Simplifying the functions that others call."""

from collections import Counter
from collections.abc import Collection

from ...analysis.call_graph import CallGraph
from ..inline_calls.inliner import SelectiveInliner, always, require_inlinable
from .fixpoint import simplify_function


def simplify_shared_callees(graph: CallGraph, names: Collection[str], fold_limit: int) -> None:
    """Inline into and simplify each private function with several calls, before it is copied.

    A function with one call is left to its caller, or a chain of calls would be quadratic.
    """
    public = [function for function in graph.functions.values() if not function.is_private]
    require_inlinable(graph, public)
    order = graph.callees_first(public)
    calls = Counter(callee for function in order for callee in graph.callees(function))
    inliner = SelectiveInliner(graph)
    for function in order:
        if function.is_private and calls[function] > 1:
            inliner.inline(function, always)
            simplify_function(function, names, fold_limit, calls=graph, is_draft=True)
