"""Folds an ONNX BatchNormalization into the Conv before it.

With `factor = scale / sqrt(variance + epsilon)` for each output channel:

    BatchNormalization(Conv(x, w, b))  ->  Conv(x, w * factor, (b - mean) * factor + shift)
"""

from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, PatternRewriteWalker, RewritePattern

from xdsl_nn.dialects import nn


def _is_inference(norm: nn.OperatorOp) -> bool:
    """Training uses the batch's own statistics. Opsets before 9 have further modes."""
    has_statistics = any(result.type != nn.NONE for result in norm.results[1:])
    return (norm.opset or 0) >= 9 and not has_statistics and not norm.attrs.get("training_mode")


def _given(operands: tuple[SSAValue, ...]) -> list[SSAValue]:
    return [operand for operand in operands if operand.type != nn.NONE]


class FoldBatchNorm(RewritePattern):
    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if not nn.is_operator(op, "onnx::BatchNormalization") or not _is_inference(op):
            return
        conv = op.operands[0].owner
        if not nn.is_operator(conv, "onnx::Conv") or not conv.results[0].has_one_use():
            return
        if conv.parent is not op.parent:
            return  # Moving the Conv into a loop would run it on every turn.
        parameters = _given((*op.operands[1:], *conv.operands[1:]))
        arrays = [array for array in map(nn.array_of, parameters) if array is not None]
        epsilon = op.attribute("epsilon")
        if len(arrays) < len(parameters) or not isinstance(epsilon, float):
            return  # Not known until the model runs, or until a function is inlined.

        scale, shift, mean, variance, weight, *bias = (a.astype(np.float64) for a in arrays)
        with np.errstate(all="ignore"):
            factor = scale / np.sqrt(variance + epsilon)
            weight = weight * factor.reshape(-1, *[1] * (weight.ndim - 1))
            shift = ((bias[0] if bias else 0) - mean) * factor + shift
            folded = [array.astype(arrays[4].dtype) for array in (weight, shift)]
        if not all(np.isfinite(array).all() for array in folded):
            return  # The products may overflow a narrow type where the two steps do not.

        constants = [nn.ConstantOp(nn.WeightAttr.from_numpy(array)) for array in folded]
        operands = [conv.operands[0], *(constant.result for constant in constants)]
        new = nn.OperatorOp(conv.operator, operands, op.result_types[:1], conv.attrs, op.location)
        rewriter.replace(op, [*constants, new], [*new.results, *[None] * (len(op.results) - 1)])
        rewriter.erase(conv)


@dataclass(frozen=True)
class FoldBatchNormPass(ModulePass):
    """Folds BatchNormalization into Conv. The old weights are left for `dce` to remove."""

    name = "fold-batchnorm"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        PatternRewriteWalker(FoldBatchNorm()).rewrite_module(op)
