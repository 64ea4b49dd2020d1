"""Runs rules over a function until none applies.

Each round removes dead code and then walks the function forwards once. By the time an op's turn
comes, its operands are simplified and their facts are known, so one round does nearly everything.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, TypeGuard

from xdsl.ir import Block, Operation
from xdsl.pattern_rewriter import PatternRewriter

from ...analysis.call_graph import CallGraph
from ...analysis.region_flow import sees_outer_values
from ...dialects.core.types import is_mutable
from ...dialects.editing import ops_under
from ...dialects.nn import ConstantOp, FuncOp, GetAttrOp, IfOp, OperatorOp, YieldOp, is_operator
from ..embedding import has_foreign_user
from ..rewriting import Edits, rewriter_for
from ._cse import Expressions
from ._dce import remove_dead_code
from ._editor import Editor
from ._growth import Growth, size_of
from ._idioms import Idioms, is_harmless
from .finish import declare_known_types, hide_zero_divisors, hides_zero_divisor
from .patterns import EXACT_PATTERNS, FOLD_LIMIT, Dispatch, rules_of

if TYPE_CHECKING:
    from ...analysis.facts.flow import Facts


def _is_repair(op: Operation) -> bool:
    """Whether `op` would be put back after the last sweep, if a rule removed it."""
    return hides_zero_divisor(op) or (
        is_operator(op, "prim::unchecked_cast") and has_foreign_user(op)
    )


class _Sweep:
    """One forward walk over a function, which tries the rules on each op."""

    def __init__(
        self, graph: Editor, facts: Facts | None, early: Dispatch, late: Dispatch, cse: bool
    ) -> None:
        self.graph, self.facts, self.early, self.late = graph, facts, early, late
        self.expressions = Expressions(graph) if cse else None
        self.changed = False
        """Whether another sweep could find more to do."""
        self._loop_depth = 0
        self._hoists = [r.rewrite for r in late.rules_for(IfOp.name) if r.pattern == "hoist-common"]

    def run_block(self, block: Block) -> None:
        if self.facts is None:
            return self._run(block)
        with self.facts.within(block):
            self._run(block)

    def _run(
        self, block: Block, after: Operation | None = None, end: Operation | None = None
    ) -> None:
        """Visit the ops between `after` and `end`, and those that rules put in their place."""
        op = block.first_op if after is None else after.next_op
        while op is not end and op is not None:
            before, following = op.prev_op, op.next_op
            if self._visit(op, block):
                self.changed = True
                following = block.first_op if before is None else before.next_op
            op = following

    def _visit(self, op: Operation, block: Block) -> bool:
        """Says whether what now stands in the place of `op` has yet to be visited."""
        graph, facts, expressions = self.graph, self.facts, self.expressions
        if graph.waiting:
            graph.catch_up(op)
        if op.regions:
            return self._visit_with_regions(op, block)
        if type(op) is YieldOp:
            return any(rewrite(op, graph) for rewrite in self.late[op.name])
        if graph.among_patterns and _is_repair(op):
            if facts is not None:
                facts.visit(op)
            return False
        if expressions is not None and expressions.merge(op):
            self._note_change(is_slight=type(op) is GetAttrOp or type(op) is ConstantOp)
            return False
        if facts is None:
            return False
        kind = op.kind if type(op) is OperatorOp else op.name
        facts.visit(op)
        if expressions is not None and expressions.merge_sizes(op, facts):
            self.changed = True
            return False
        rewrites = self.late[kind]
        if op in graph.idioms.fixed:
            rewrites = [r.rewrite for r in self.late.rules_for(kind) if is_harmless(r.pattern, op)]
        for rewrite in rewrites:
            if rewrite(op, graph):
                if expressions is not None:
                    expressions.forget(op)
                return True
        return False

    def _note_change(self, is_slight: bool) -> None:
        """A slight change gives no op that has had its turn a new chance, but for two cases.

        A loop is tried before its body, and the rules for ONNX count the uses of weights.
        """
        if not is_slight or self._loop_depth or self.graph.opset is not None:
            self.changed = True

    def _visit_with_regions(self, op: Operation, block: Block) -> bool:
        graph, facts, expressions = self.graph, self.facts, self.expressions
        kind = op.kind if type(op) is OperatorOp else op.name
        if any(rewrite(op, graph) for rewrite in self.early[kind]):
            return True
        if facts is not None:
            facts.enter(op)
        may_repeat = type(op) is not IfOp
        self._loop_depth += may_repeat
        for region in op.regions:
            for inner in region.blocks:
                self._enter(op, inner)
        self._loop_depth -= may_repeat
        if facts is not None:
            facts.leave(op)
        for rewrite in self.late[kind]:
            before, following = op.prev_op, op.next_op
            if rewrite(op, graph):
                self._note_change(is_slight=rewrite in self._hoists)
                self._run(block, before, op if op.parent is block else following)
                if op.parent is not block:
                    return False
                graph.catch_up(op)
        # In a loop, what follows a check may be hoisted in front of it.
        if facts is not None and type(op) is IfOp and not self._loop_depth:
            facts.assume_passed(op)
        if expressions is not None and expressions.merge(op):
            self.changed = True
        return False

    def _enter(self, op: Operation, block: Block) -> None:
        outer = self.expressions
        if outer is not None and not sees_outer_values(op):
            self.expressions = Expressions(self.graph)
        mark = 0 if self.expressions is None else self.expressions.open_scope()
        self.run_block(block)
        if self.expressions is not None:
            self.expressions.close_scope(mark)
        self.expressions = outer


def _is_standard_onnx(op: Operation) -> TypeGuard[OperatorOp]:
    return type(op) is OperatorOp and op.kind.startswith("onnx::")


def _has_mutable_values(func: FuncOp, ops: Sequence[Operation]) -> bool:
    if any(map(is_mutable, func.block.arg_types)):
        return True
    kinds = {id(value.type): value.type for op in ops for value in op.results}
    return any(map(is_mutable, kinds.values()))


def simplify_function(
    func: FuncOp,
    names: Collection[str] = EXACT_PATTERNS,
    fold_limit: int = FOLD_LIMIT,
    opset: int | None = None,
    rewriter: PatternRewriter | None = None,
    *,
    among_patterns: bool = False,
    growth: Growth | None = None,
    calls: CallGraph | None = None,
    is_draft: bool = False,
) -> None:
    """Run the patterns and rules with these `names` on a function.

    With `among_patterns`, a second run changes nothing at all, so that xDSL's walker comes to rest.
    The functions of one model share a `growth`. `calls` tell what its callers may do.
    A draft gets a single sweep, since it will be simplified again.
    """
    edits = Edits(rewriter or rewriter_for(func))
    rules = rules_of(names)
    infers = bool(rules)
    early, late = (Dispatch([r for r in rules if r.early is when]) for when in (True, False))
    ops = ops_under(func)
    opset = next((op.opset for op in ops if _is_standard_onnx(op)), opset)
    under_autocast = calls is not None and func in calls.under_autocast
    is_called = calls is not None and func in calls.called
    needs_permissions = under_autocast or _has_mutable_values(func, ops)
    all_ops, results = "dce" in names, "unused-results" in names
    growth = growth or Growth(fold_limit)
    most_bytes = size_of(ops) + growth.room if infers and opset is not None else None
    facts = None
    while True:
        if (all_ops or results) and remove_dead_code(
            func, ops, opset, edits, all_ops=all_ops, results=results
        ):
            ops = ops_under(func)
        if is_draft and facts is not None:
            break
        graph = Editor(edits.rewriter, opset)
        graph.among_patterns, graph.growth = among_patterns, growth
        if opset is not None:
            graph.idioms = Idioms(ops)
        if most_bytes is not None:
            growth.room = most_bytes - size_of(ops)
        if needs_permissions:
            from ...analysis.aliases.permissions import Permissions

            graph.sharing = Permissions(func, ops, is_called=is_called)
            graph.sharing.autocasts |= under_autocast
        if infers:
            from ...analysis.facts.flow import Facts

            graph.facts = facts = Facts(graph.sharing, fold_limit)
        sweep = _Sweep(graph, facts, early, late, "cse" in names)
        sweep.run_block(func.block)
        # Merging alone leaves nothing dead, and nothing more to merge.
        if not (sweep.changed and (infers or results)):
            break
        ops = ops_under(func)
    if facts is not None:
        ops = ops_under(func)
        if "types" in names:
            typed = [op for op in ops if not _is_repair(op)] if among_patterns else ops
            declare_known_types(typed, facts, opset is not None, edits)
        hide_zero_divisors(ops, edits)
