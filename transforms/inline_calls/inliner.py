"""Inlines the calls in one function, only reading its callees, and removes uncalled functions."""

from collections.abc import Callable
from typing import cast

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, SSAValue

from ...analysis.call_graph import CallGraph
from ...dialects.editing import erase, paused_gc, replace_uses
from ...dialects.nn import CallOp, FuncOp
from ._expansion import Expansion, check_signature
from ._growth import require_room, sizes
from ._onnx_functions import needs_its_call


def inline(graph: CallGraph, function: FuncOp, chosen: Callable[[CallOp], bool]) -> set[FuncOp]:
    """Inline the chosen calls, and those that they bring in; return the functions inlined.

    Each op is copied once, straight from the function that defines it, so that a long chain of
    calls costs no more than its result. `chosen` sees calls in the order of a dump.
    """
    inlined: set[FuncOp] = set()
    # Other users are updated at the end: one op may use the results of thousands of calls.
    replaced: dict[SSAValue, SSAValue] = {}

    def current(value: SSAValue) -> SSAValue:
        stale: list[SSAValue] = []
        while value in replaced:
            stale.append(value)
            value = replaced[value]
        replaced.update(dict.fromkeys(stale[:-1], value))
        return value

    remaining = graph.calls(function)
    pending = remaining[::-1]
    remaining.clear()
    while pending:
        call = pending.pop()
        operands = list(call.operands)
        if not replaced.keys().isdisjoint(operands):
            call.operands = operands = [current(operand) for operand in operands]
        callee = graph.callee(call)
        if callee is None:
            continue
        if needs_its_call(call, callee) or not chosen(call):
            remaining.append(call)
            continue
        expansion = Expansion(call, callee, operands)
        block = cast(Block, call.parent)
        for op in expansion.ops:
            block.insert_op_before(op, call)
        replaced.update(zip(call.results, expansion.results))
        erase(call)
        pending += reversed(expansion.calls)
        inlined.add(callee)
    replace_uses({old: current(old) for old in list(replaced) if old.first_use is not None})
    return inlined


def checked_order(graph: CallGraph, roots: list[FuncOp]) -> list[FuncOp]:
    """The functions that `roots` reach, callees first. Refuses recursion and unfit calls."""
    order = graph.callees_first(roots)
    for function in order:
        for call in graph.calls(function):
            check_signature(call, graph.functions[call.callee_name])
    return order


def require_inlinable(graph: CallGraph, roots: list[FuncOp]) -> None:
    """Refuse unless every call under `roots` can be inlined."""
    measured = sizes(graph, checked_order(graph, roots), lambda _: True)
    for root in roots:
        require_room(root, measured[root].copied, measured[root].depth)


@paused_gc()
def inline_selected(
    module: ModuleOp, function: FuncOp, should_inline: Callable[[CallOp], bool]
) -> None:
    """Inline the calls in `function` that `should_inline` chooses, then ask about the new ones.

    `function` need not be in `module`. The graph must respect dominance. Until the end, ops
    other than the call in question may still use the results of calls that are gone.
    """
    graph = CallGraph(module)
    if graph.calls(function):
        require_inlinable(graph, [function])
        inline(graph, function, should_inline)


def remove_uncalled(module: ModuleOp, graph: CallGraph | None = None) -> None:
    """Remove the private functions that no public one reaches."""
    graph = graph or CallGraph(module)
    functions = graph.functions.values()
    if not any(function.is_private for function in functions):
        return
    reached = set(graph.reachable(function for function in functions if not function.is_private))
    for function in functions:
        if function not in reached:
            erase(function)
