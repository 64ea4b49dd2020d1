"""The local rules, as patterns for xDSL's `canonicalize`."""

from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern

from ...analysis.facts.flow import Facts
from ...dialects.core.function_info import is_onnx
from ...dialects.editing import ops_of, ops_under
from ...dialects.nn import FuncOp, IfOp, OperatorOp, is_operator
from ._branches import drop_impossible_branch, take_known_branch
from ._local import LocalEditor, LocalRules
from ._onnx_shapes import make_bounds_scalars
from .finish import hide_zero_divisors
from .patterns import FOLD_LIMIT

_LOCAL = (
    *("fold", "no-op", "containers", "known-condition", "negated-condition"),
    *("same-results", "unused-results", "trip-count", "constant-carried"),
)
_BRANCH_REPAIRS = (take_known_branch, drop_impossible_branch)


class _KeepLoadable(RewritePattern):
    """Repairs what onnxruntime would refuse to load, once the local rules have let it see more."""

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if type(op) is not FuncOp or not is_onnx(op):
            return
        ops, graph = ops_under(op), LocalEditor(rewriter)
        hide_zero_divisors(ops, graph)
        suspects = [o for o in ops if type(o) is IfOp or is_operator(o, "onnx::Range")]
        if not suspects:
            return
        graph.sharing, graph.facts = None, Facts(None, FOLD_LIMIT)
        graph.opset = next((o.opset for o in ops if type(o) is OperatorOp), None)
        for outer in ops_of(op.block):
            graph.facts.visit(outer)
        for suspect in reversed(suspects):  # Those in a branch come before it may be erased.
            repairs = _BRANCH_REPAIRS if type(suspect) is IfOp else (make_bounds_scalars,)
            for repair in repairs:
                if repair(suspect, graph):
                    break


PATTERNS = (LocalRules(_LOCAL), _KeepLoadable())
