"""Fuses `x * Sigmoid(x)` into an operator of our own."""

from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriteWalker, RewritePattern

from xdsl_nn.dialects import nn
from xdsl_nn.transforms.toolkit import OperatorBuilder, define_operator, match_chain

SILU = define_operator(
    "example::Silu(Tensor x) -> Tensor",
    types=lambda op, types: nn.tensor(types.dtype(op.operands[0]), types.sizes(op.operands[0])),
    reference=lambda b, x: b.op("onnx::Mul", x, b.op("onnx::Sigmoid", x)),
)


class FuseSilu(RewritePattern):
    def match_and_rewrite(self, op, rewriter, /):
        if not (chain := match_chain(op, "onnx::Sigmoid", "onnx::Mul")):
            return
        sigmoid, _ = chain
        if (x := sigmoid.argument("X")) in op.operands:
            fused = OperatorBuilder(rewriter).op(SILU, x, location=op.location)
            rewriter.replace(op, [], [fused])
            rewriter.erase(sigmoid)


class FuseSiluPass(ModulePass):
    """Fuses `x * Sigmoid(x)` into `example::Silu`."""

    name = "fuse-silu"

    def apply(self, ctx, op):
        PatternRewriteWalker(FuseSilu()).rewrite_module(op)
