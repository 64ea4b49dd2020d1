"""Inlines calls, only reading their callees, and removes uncalled functions."""

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, field
from typing import cast

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, PatternRewriterListener, RewritePattern
from xdsl.rewriter import InsertPoint

from ...analysis.call_graph import CallGraph
from ...analysis.dominance import undominated_uses
from ...dialects.core.control_ops import count_fault
from ...dialects.diagnostics import PassDiagnostic
from ...dialects.editing import paused_gc
from ...dialects.nn import CallOp, FuncOp
from ..rewriting import Edits, rewriter_for
from ._expansion import Expansion
from ._growth import OpCount, require_room, sizes
from ._onnx_functions import needs_its_call


def always(call: CallOp) -> bool:
    return True


def _require_fit(call: CallOp, callee: FuncOp) -> None:
    """A pass may be given a module that nothing has verified."""
    if fault := count_fault(call, callee):
        raise PassDiagnostic(fault, call)


@dataclass
class InlineCall(RewritePattern):
    """Replaces a call that `should_inline` accepts with the body of its callee, which it keeps.

    A callee that breaks dominance waits until another pattern has repaired it.
    """

    should_inline: Callable[[CallOp], bool] = always
    _checked: dict[str, FuncOp] = field(default_factory=dict[str, FuncOp], init=False, repr=False)

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if type(op) is not CallOp or not self.should_inline(op):
            return
        callee = self._fit_callee(op)
        if callee is not None and not needs_its_call(op, callee):
            expansion = Expansion(op, callee, list(op.operands))
            rewriter.replace(op, expansion.ops, expansion.results)
            for call in expansion.calls:  # Those in regions too.
                rewriter.notify_op_modified(call)

    def _fit_callee(self, call: CallOp) -> FuncOp | None:
        module = call.parent_op()
        while module is not None and not isinstance(module, ModuleOp):
            module = module.parent_op()
        if module is None:
            return None
        callee = self._checked.get(call.callee_name)
        if callee is None or callee.parent_op() is not module:
            graph = CallGraph(module)
            if (callee := graph.callee(call)) is None:
                return None
            require_inlinable(graph, list(graph.functions.values()))
            self._checked = graph.functions
        if undominated_uses(callee):
            return None
        _require_fit(call, callee)
        return callee


class _InlineCheckedCall(InlineCall):
    """For a walk that has checked all the calls and callees before it changes any."""

    def __init__(self, graph: CallGraph, should_inline: Callable[[CallOp], bool]) -> None:
        super().__init__(should_inline)
        self._graph = graph

    def _fit_callee(self, call: CallOp) -> FuncOp | None:
        return self._graph.callee(call)


class _BatchingRewriter(PatternRewriter):
    """Updates the users of replaced ops at the end: one may use thousands of calls' results."""

    def __init__(self, function: FuncOp) -> None:
        super().__init__(InsertPoint.at_end(function.block))
        self._edits = Edits(self)
        self._replaced: dict[SSAValue, SSAValue] = {}

    def replace(
        self,
        op: Operation,
        new_ops: Operation | Sequence[Operation],
        new_results: Sequence[SSAValue | None] | None = None,
        safe_erase: bool = True,
    ) -> None:
        values = cast("Sequence[SSAValue]", new_results)
        block = cast(Block, op.parent)
        for new in cast("Sequence[Operation]", new_ops):
            block.insert_op_before(new, op)
            self.handle_operation_insertion(new)
        self.handle_operation_replacement(op, values)
        self._replaced.update(zip(op.results, values))
        self._edits.erase(op)

    def update(self, user: Operation) -> None:
        operands = list(user.operands)
        if not self._replaced.keys().isdisjoint(operands):
            self._edits.set_operands(user, list(map(self._current, operands)))

    def update_all(self) -> None:
        used = [old for old in self._replaced if old.first_use is not None]
        self._edits.replace_uses({old: self._current(old) for old in used})

    def _current(self, value: SSAValue) -> SSAValue:
        stale: list[SSAValue] = []
        while value in self._replaced:
            stale.append(value)
            value = self._replaced[value]
        self._replaced.update(dict.fromkeys(stale[:-1], value))
        return value


def inline(
    graph: CallGraph,
    function: FuncOp,
    chosen: Callable[[CallOp], bool],
    listener: PatternRewriterListener | None = None,
) -> set[FuncOp]:
    """Inline the chosen calls, and those that they bring in; return the functions inlined.

    Each op is copied once, straight from the function that defines it, so that a long chain of
    calls costs no more than its result. `chosen` sees calls in the order of a dump.
    """
    pattern, rewriter = _InlineCheckedCall(graph, chosen), _BatchingRewriter(function)
    if listener is not None:
        rewriter.extend_from_listener(listener)
    brought_in: list[Operation] = []
    rewriter.operation_modification_handler.append(brought_in.append)
    inlined: set[FuncOp] = set()
    remaining = graph.calls(function)
    pending = remaining[::-1]
    remaining.clear()
    while pending:
        rewriter.update(call := pending.pop())
        if (callee := graph.callee(call)) is None:
            continue
        brought_in.clear()
        pattern.match_and_rewrite(call, rewriter)
        if call.parent is None:
            pending += cast("list[CallOp]", brought_in[::-1])
            inlined.add(callee)
        else:
            remaining.append(call)
    rewriter.update_all()
    return inlined


def checked_order(
    graph: CallGraph, roots: list[FuncOp], checked: Container[FuncOp] = ()
) -> list[FuncOp]:
    """The functions that `roots` reach, callees first. Refuses recursion and unfit calls."""
    order = graph.callees_first(roots, known=checked)
    for function in order:
        for call in graph.calls(function):
            _require_fit(call, graph.functions[call.callee_name])
    return order


def require_inlinable(graph: CallGraph, roots: list[FuncOp]) -> None:
    """Refuse unless every call under `roots` can be inlined."""
    measured = sizes(graph, checked_order(graph, roots), lambda _: True)
    for root in roots:
        require_room(root, measured[root].copied, measured[root].depth)


class SelectiveInliner:
    """Inlines into one function after another, and checks each callee only once.

    So a function may not change once one of its callers has had its turn.
    """

    def __init__(self, graph: CallGraph) -> None:
        self._graph = graph
        self._sizes: dict[FuncOp, OpCount] = {}

    @paused_gc()
    def inline(self, function: FuncOp, should_inline: Callable[[CallOp], bool]) -> None:
        """Inline the calls in `function` that `should_inline` chooses, then ask about the new ones.

        `function` need not be in the module. The graph must respect dominance. Until the end, ops
        other than the call in question may still use the results of calls that are gone.
        """
        graph = self._graph
        if graph.calls(function):
            unchecked = checked_order(graph, [function], self._sizes)
            size = sizes(graph, unchecked, lambda _: True, self._sizes).pop(function)
            require_room(function, size.copied, size.depth)
            inline(graph, function, should_inline)


def remove_uncalled(
    module: ModuleOp,
    graph: CallGraph | None = None,
    listener: PatternRewriterListener | None = None,
) -> None:
    """Remove the private functions that no public one reaches."""
    graph = graph or CallGraph(module)
    functions = graph.functions.values()
    if not any(function.is_private for function in functions):
        return
    reached = set(graph.reachable(function for function in functions if not function.is_private))
    edits = Edits(rewriter_for(module, listener))
    for function in functions:
        if function not in reached:
            edits.erase(function)
