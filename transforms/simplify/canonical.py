"""The local rules, as patterns for xDSL's `canonicalize`."""

from collections.abc import Mapping, Sequence
from functools import cache

from xdsl.ir import Operation, OpResult, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern

from ...analysis.aliases.permissions import Permissions
from ...analysis.facts.flow import Facts
from ...dialects.core.function_info import is_onnx
from ...dialects.editing import ops_of, ops_under
from ...dialects.nn import FuncOp, IfOp, LoopOp, OperatorOp, is_operator
from ._branches import drop_impossible_branch, take_known_branch
from ._dce import keep_results, must_keep_first_result
from ._editor import Editor
from ._onnx_combine import make_bounds_scalars
from .finish import hide_zero_divisor, is_division, stores_zero
from .patterns import ANY_KIND, FOLD_LIMIT, all_rules

_LOCAL = (
    *("fold", "no-op", "containers", "known-condition", "negated-condition"),
    *("same-results", "trip-count", "constant-carried"),
)
_OLDEST_OPSET = 1
_BRANCH_REPAIRS = (take_known_branch, drop_impossible_branch)


class _RewriterEditor(Editor):
    """Tells a `PatternRewriter` of each change.

    It has no alias analysis, so it assumes that every value that can be written is.
    """

    def __init__(self, rewriter: PatternRewriter) -> None:
        super().__init__()
        self._rewriter = rewriter
        self.sharing = Permissions()
        self.facts = Facts(self.sharing, FOLD_LIMIT)

    def insert(self, op: Operation, before: Operation) -> Operation:
        self._rewriter.handle_operation_insertion(super().insert(op, before))
        return op

    def erase(self, op: Operation) -> None:
        self._rewriter.erase(op)

    def redirect(self, old: OpResult, new: SSAValue) -> None:
        self._rewriter.replace_all_uses_with(old, new)

    def replace_inside(self, replacements: Mapping[SSAValue, SSAValue]) -> None:
        for old, new in replacements.items():
            self._rewriter.replace_all_uses_with(old, new)


def _drop_unused_results(op: Operation) -> bool:
    carried = op.carried if type(op) is LoopOp else ()
    kept = [
        index
        for index, result in enumerate(op.results)
        if result.first_use or (index < len(carried) and carried[index].first_use)
    ]
    if len(kept) == len(op.results) or must_keep_first_result(op, kept, _OLDEST_OPSET):
        return False
    keep_results(op, kept)
    return True


def _hides_zero_divisor(op: Operation) -> bool:
    if not (is_operator(op, "onnx::Identity") and op.operands and op.results):
        return False
    divides = any(is_division(use.operation) and use.index for use in op.results[0].uses)
    return divides and stores_zero(op.operands[0])


class _KeepLoadable(RewritePattern):
    """Repairs what onnxruntime would refuse to load, once the local rules have let it see more."""

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if type(op) is not FuncOp or not is_onnx(op):
            return
        ops = ops_under(op)
        for copy in filter(None, map(hide_zero_divisor, ops)):
            rewriter.handle_operation_insertion(copy)
        suspects = [o for o in ops if type(o) is IfOp or is_operator(o, "onnx::Range")]
        if not suspects:
            return
        graph = _RewriterEditor(rewriter)
        graph.sharing, graph.facts = None, Facts(None, FOLD_LIMIT)
        graph.opset = next((o.opset for o in ops if type(o) is OperatorOp), None)
        for outer in ops_of(op.block):
            graph.facts.visit(outer)
        for suspect in reversed(suspects):  # Those in a branch come before it may be erased.
            repairs = _BRANCH_REPAIRS if type(suspect) is IfOp else (make_bounds_scalars,)
            if any(repair(suspect, graph) for repair in repairs):
                rewriter.has_done_action = True


class _LocalRules(RewritePattern):
    """The rules that need no analysis of the whole function, as one xDSL pattern."""

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if type(op) is FuncOp or _hides_zero_divisor(op):
            return
        graph = _RewriterEditor(rewriter)
        if not op.regions:
            for operand in op.operands:
                if is_operator(producer := operand.owner, "prim::TupleConstruct"):
                    graph.facts.visit(producer)
            graph.facts.visit(op)
        kind = op.kind if type(op) is OperatorOp else op.name
        rules = [r for r in all_rules() if r.name in _LOCAL and {kind, ANY_KIND} & {*r.kinds}]
        if any(rule.rewrite(op, graph) for rule in rules) or (
            type(op) in (IfOp, LoopOp) and _drop_unused_results(op)
        ):
            rewriter.has_done_action = True


@cache
def canonicalization_patterns() -> Sequence[RewritePattern]:
    return (_LocalRules(), _KeepLoadable())
