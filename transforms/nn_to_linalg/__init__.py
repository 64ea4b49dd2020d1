"""`convert-nn-to-linalg`: lowers ONNX-form graphs to `func`, `scf`, `tensor`, `linalg` and `arith`.

The pass works on a copy of the module, in three steps.

1. `_preparation` leaves fewer things to lower: no calls, one opset, no operator that ONNX defines
   by others, and no sequence that is only joined (`_joined_sequences`).
2. xDSL's walker applies the patterns, to a region before the op that owns it. `_operators` has a
   file to a family of operators, each a function in `_pattern_table`. `_control_flow` has branches
   and loops, and `_functions` the signature. A pattern asks `_conversion` for its operands, and
   gives it the results, which stand behind casts until their users are lowered too.
3. The casts that nothing needs are removed. `_refusals` words what is left.

Patterns emit through one builder, in three layers: `_scalars` (`arith` and `math`), `_tensors`
(`tensor` and `scf`) and `_structured` (`linalg`). `_sizes` computes with sizes that may be dynamic,
`_types` converts types, `_names` spells names, `_weights` makes constants, `_stacks` holds scan
outputs, `_facts` says what is proved, and `_fills` avoids a fault of MLIR's vectorizer.
"""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriteWalker

from ...analysis.dominance import require_dominance
from ...dialects.core.function_info import MODEL_FACTS
from ...dialects.editing import copy_module, functions, paused_gc, replace_contents
from ..embedding import require_nn_functions
from . import _operators as _operators
from ._control_flow import LowerIf, LowerLoop, LowerScan
from ._conversion import Conversion, LowerOrLeave
from ._functions import LowerFunction
from ._pattern_table import FoldOperator, LowerOperator, linalg_pattern
from ._preparation import prepare
from ._refusals import CannotLower, Leftover, report
from ._structured import LinalgBuilder
from ._types import TensorTypeConversion

__all__ = ["CannotLower", "ConvertNNToLinalgPass", "LinalgBuilder", "linalg_pattern"]

_PATTERNS = (FoldOperator, LowerScan, LowerOperator, LowerIf, LowerLoop, LowerFunction)


@dataclass(frozen=True)
class ConvertNNToLinalgPass(ModulePass):
    """Lowers an ONNX-form graph to xDSL's standard dialects."""

    name = "convert-nn-to-linalg"
    leaves_nn = True
    """No runtime of a check takes the result."""

    partial: bool = False
    """Whether to leave what cannot be lowered, behind casts, rather than refuse the model."""
    checks: bool = True
    """Whether sizes and indices that are known only at run time are tested with `cf.assert`."""

    @paused_gc()
    def apply(self, ctx: Context, op: ModuleOp) -> None:
        require_nn_functions(op)
        require_dominance(op)
        work = copy_module(op)
        obstacles = prepare(ctx, work)
        conversion = Conversion(functions(work), obstacles, self.checks)
        patterns = LowerOrLeave(conversion, [pattern(conversion) for pattern in _PATTERNS])
        for pattern in (patterns, TensorTypeConversion(ops=(func.FuncOp,))):
            walker = PatternRewriteWalker(pattern, walk_regions_first=True, apply_recursively=False)
            walker.rewrite_module(work)
        if conversion.first_blocked and not conversion.refusals:
            reason = "an operand comes from an op of another dialect"
            conversion.refusals.append(Leftover.of(conversion.first_blocked, reason))
        if conversion.refusals and not self.partial:
            raise report(conversion.refusals)
        conversion.remove_scaffolding(work)
        if not conversion.refusals:
            work.attributes.pop(MODEL_FACTS, None)
        ctx.get_optional_op("builtin.module")  # xDSL prints the resources of loaded dialects only.
        replace_contents(op, work)
