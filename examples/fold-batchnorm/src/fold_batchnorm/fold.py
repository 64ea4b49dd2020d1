"""Folds an ONNX BatchNormalization into the Conv after it.

The norm gives `factor * x + offset`, with a factor and an offset for each input channel:

    Conv(BatchNormalization(x), w, b)  ->  Conv(x, w * factor, b + sum(w * offset))
"""

from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, PatternRewriteWalker, RewritePattern

from xdsl_nn.dialects import nn
from xdsl_nn.transforms.toolkit import match_chain


def _is_inference(norm: nn.OperatorOp) -> bool:
    """Training uses the batch's own statistics. Opsets before 9 have further modes."""
    has_statistics = any(result.type != nn.NONE for result in norm.results[1:])
    return (norm.opset or 0) >= 9 and not has_statistics and not norm.attrs.get("training_mode")


def _sees_only_its_input(conv: nn.OperatorOp) -> bool:
    """Padding is added after the norm, so the offset must not reach it."""
    return conv.attribute("auto_pad") in ("NOTSET", "VALID") and not any(conv.attrs.get("pads", ()))


def _given(operands: tuple[SSAValue, ...]) -> list[SSAValue]:
    return [operand for operand in operands if operand.type != nn.NONE]


class FoldBatchNorm(RewritePattern):
    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if not (chain := match_chain(op, "onnx::BatchNormalization", "onnx::Conv")):
            return
        norm, conv = chain
        if (
            not _is_inference(norm)
            or not _sees_only_its_input(conv)
            or conv.attribute("group") != 1
        ):
            return
        parameters = _given((*norm.operands[1:], *conv.operands[1:]))
        arrays = [array for array in map(nn.array_of, parameters) if array is not None]
        epsilon = norm.attribute("epsilon")
        if len(arrays) < len(parameters) or not isinstance(epsilon, float):
            return  # Not known until the model runs, or until a function is inlined.

        scale, shift, mean, variance, weight, *bias = (a.astype(np.float64) for a in arrays)
        with np.errstate(all="ignore"):
            factor = scale / np.sqrt(variance + epsilon)
            added = np.einsum("oi...,i->o...", weight, shift - mean * factor)
            total = (bias[0] if bias else 0) + added.reshape(len(weight), -1).sum(1)
            weight = np.einsum("oi...,i->oi...", weight, factor)
            folded = [array.astype(arrays[4].dtype) for array in (weight, total)]
        if not all(np.isfinite(array).all() for array in folded):
            return  # The products may overflow a narrow type where the two steps do not.

        constants = [nn.ConstantOp(nn.WeightAttr.from_numpy(array)) for array in folded]
        operands = [norm.operands[0], *(constant.result for constant in constants)]
        new = nn.OperatorOp(conv.operator, operands, conv.result_types, conv.attrs, conv.location)
        rewriter.replace(conv, [*constants, new])
        rewriter.erase(norm)


@dataclass(frozen=True)
class FoldBatchNormPass(ModulePass):
    """Folds BatchNormalization into Conv. The old weights are left for `dce` to remove."""

    name = "fold-batchnorm"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        PatternRewriteWalker(FoldBatchNorm()).rewrite_module(op)
