"""Rules applied to one op, with no analysis of the function around it."""

from collections.abc import Collection, Mapping

from xdsl.ir import Operation, OpResult, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern

from ...analysis.aliases.permissions import Permissions
from ...analysis.dominance import undominated_uses
from ...analysis.facts.flow import Facts
from ...dialects.editing import ops_under
from ...dialects.nn import FuncOp, IfOp, LoopOp, OperatorOp, is_operator
from ._dce import keep_results, must_keep_first_result
from ._editor import Editor
from ._growth import Growth
from .finish import hides_zero_divisor
from .patterns import FOLD_LIMIT, Dispatch, rules_of

_OLDEST_OPSET = 1


class LocalEditor(Editor):
    """Updates users at once, as no walk of ours will come by them.

    It has no alias analysis, so it assumes that every value that can be written is.
    """

    def __init__(self, rewriter: PatternRewriter, fold_limit: int = FOLD_LIMIT) -> None:
        super().__init__(rewriter)
        self.sharing = Permissions()
        self.facts, self.growth = Facts(self.sharing, fold_limit), Growth(fold_limit)

    def redirect(self, old: OpResult, new: SSAValue) -> None:
        self.rewriter.replace_all_uses_with(old, new)

    def replace_inside(self, replacements: Mapping[SSAValue, SSAValue]) -> None:
        for old, new in replacements.items():
            self.rewriter.replace_all_uses_with(old, new)


def _drop_unused_results(op: Operation, graph: Editor) -> bool:
    carried = op.carried if type(op) is LoopOp else ()
    kept = [
        index
        for index, result in enumerate(op.results)
        if result.first_use or (index < len(carried) and carried[index].first_use)
    ]
    if len(kept) == len(op.results) or must_keep_first_result(op, kept, _OLDEST_OPSET):
        return False
    keep_results(op, kept, graph)
    return True


def _has_stray_uses(op: Operation) -> bool:
    """Whether a value that is defined inside `op` is used where its definition does not reach."""
    inside = set(ops_under(op))
    users = (use.operation for inner in inside for result in inner.results for use in result.uses)
    return not inside.issuperset(users) or any(v.owner in inside for v, _ in undominated_uses(op))


class LocalRules(RewritePattern):
    """Tries the patterns and rules with these names on an op, knowing only its operands."""

    def __init__(self, names: Collection[str], fold_limit: int = FOLD_LIMIT) -> None:
        self._rewrites = Dispatch(rules_of(names))
        self._fold_limit = fold_limit
        if "unused-results" in names:
            for join in (IfOp, LoopOp):
                self._rewrites[join.name].append(_drop_unused_results)

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        rewrites = self._rewrites[op.kind if type(op) is OperatorOp else op.name]
        if not rewrites or type(op) is FuncOp or hides_zero_divisor(op):
            return
        graph = LocalEditor(rewriter, self._fold_limit)
        if not op.regions:
            for operand in op.operands:
                if is_operator(producer := operand.owner, "prim::TupleConstruct"):
                    graph.facts.visit(producer)
            graph.facts.visit(op)
        elif _has_stray_uses(op):
            return
        for rewrite in rewrites:
            if rewrite(op, graph):
                return
