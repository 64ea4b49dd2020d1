"""Operators that keep the shape of an operand, or broadcast several."""

from functools import reduce

from ... import sizes
from ...lattice import Shape
from ..node import Misfit, OnnxNode
from ._registry import from_attribute, rule, shared_dtype


def _quantized(node: OnnxNode) -> str | None:
    return node.dtype(2) if node.has(2) else "u8"


@rule("Abs Neg Sign Ceil Floor Round Reciprocal Sqrt Exp Log Erf Not BitwiseNot Clip")
@rule("Sin Cos Tan Asin Acos Atan Sinh Cosh Tanh Asinh Acosh Atanh")
@rule("Relu LeakyRelu ThresholdedRelu Elu Selu Celu Gelu Mish Swish Shrink Softplus Softsign")
@rule("Sigmoid HardSigmoid HardSwish Softmax LogSoftmax Hardmax")
@rule("LRN LpNormalization InstanceNormalization GroupNormalization MeanVarianceNormalization")
@rule("CumSum CumProd Trilu ReverseSequence RotaryEmbedding Scatter ScatterElements ScatterND")
@rule("IsNaN IsInf", "bool")
@rule("Cast", from_attribute("to", lambda node: None))
@rule("CastLike RMSNormalization", 1)
@rule("Dropout", 0, lambda node: "bool" if node.opset >= 10 else node.dtype(0))
@rule("EyeLike Bernoulli RandomNormalLike RandomUniformLike", from_attribute("dtype", 0))
@rule("QuantizeLinear", from_attribute("output_dtype", _quantized))
@rule("DequantizeLinear", from_attribute("output_dtype", 1))
def _(node: OnnxNode) -> Shape:
    return node.shape(0)


@rule("DynamicQuantizeLinear", "u8", "f32", "u8")
def _(node: OnnxNode) -> list[Shape | None]:
    return [node.shape_if_known(0), (), ()]


@rule("RandomNormal RandomUniform", from_attribute("dtype", "f32"))
def _(node: OnnxNode) -> Shape:
    return tuple(node.attrs["shape"])


def broadcast_shapes(a: Shape, b: Shape) -> Shape:
    if a == b or not b:
        return a
    rank = max(len(a), len(b))
    pairs = list(zip((1,) * (rank - len(a)) + a, (1,) * (rank - len(b)) + b))
    if any(type(x) is int and type(y) is int and x != y and 1 not in (x, y) for x, y in pairs):
        raise Misfit
    return tuple(sizes.broadcast(x, y) for x, y in pairs)


@rule("Add Sub Mul Div Mod Min Max Sum Mean", shared_dtype)
@rule("BitShift BitwiseAnd BitwiseOr BitwiseXor", shared_dtype)
@rule("Equal Less Greater LessOrEqual GreaterOrEqual And Or Xor", "bool")
@rule("Pow")
@rule("Where", lambda node: node.dtype(1) or node.dtype(2))
def _(node: OnnxNode) -> Shape:
    return reduce(broadcast_shapes, map(node.shape, range(len(node.operands))))


@rule("PRelu")
def _(node: OnnxNode) -> Shape | None:
    """onnxruntime also broadcasts the input to the slope, which onnx does not expect."""
    source, shape = node.shape(0), broadcast_shapes(node.shape(0), node.shape(1))
    if len(shape) > len(source):
        return None
    return tuple(None if old == 1 and new != 1 else new for old, new in zip(source, shape))


@rule("Expand")
def _(node: OnnxNode) -> Shape:
    return broadcast_shapes(node.shape(0), node.items(1))
