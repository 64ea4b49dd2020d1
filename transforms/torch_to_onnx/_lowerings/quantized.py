"""Statically quantized layers, as float operators between `DequantizeLinear` and `QuantizeLinear`.

Runtimes fuse each such group into one operator on integers.
"""

from typing import Any

import numpy as np

from ....dialects.core.dtypes import BY_TORCH_CODE, DTYPES
from ....dialects.nn import is_operator
from ....dialects.schemas import find_schema
from .._arithmetic import Int, Number, Operand, Scalar, is_constant
from .._builder import Builder, integer_range
from .._lowering_table import call, lowers
from .._packed_weights import PackedConvolution, PackedLinear
from .._symbolic import INTEGERS_OF, Quantized
from .._tensor import Tensor
from .convolution import convolution
from .sizes import pick, product, reshape, sizes

_ONLY_RELABEL = ("onnx::Cast", "onnx::Reshape", "onnx::Squeeze", "onnx::Identity")


def _number(value: Operand, kind: type) -> Any:
    """A scale or a zero point. Modules keep them in buffers, but runtimes fuse only constants."""
    if not isinstance(value, Tensor | Scalar):
        return value
    given = source = value.tensor if isinstance(value, Scalar) else value
    while is_operator(source.value.owner, *_ONLY_RELABEL):
        inner = given.builder.wrap(source.value.owner.operands[0])  # pyright: ignore
        wide = ("f32", "f64") if inner.is_float else ("f32", "f64", "i64")
        if source.dtype not in (inner.dtype, *wide):  # This cast may change the number.
            break
        source = inner
    if source.weight is not None and source.weight.size == 1:
        return kind(source.weight.numpy().item())
    return Scalar(reshape(given, []).to("f64" if kind is float else "i64"), kind)


def _parameters(g: Builder, scale: Number, zero_point: Int, dtype: str) -> tuple[Tensor, Tensor]:
    return g.tensor(scale, "f32"), g.tensor(zero_point, dtype)


def requantized(y: Tensor, like: Quantized, scale: Any, zero_point: Any) -> Quantized:
    """`y` in the dtype of `like`."""
    return quantize(y.builder, y, scale, zero_point, DTYPES[like.dtype or ""].torch_code or 0)


@lowers("quantize_per_tensor")
def quantize(g: Builder, x: Tensor, scale: Operand, zero_point: Operand, dtype: int) -> Quantized:
    stored = INTEGERS_OF.get(BY_TORCH_CODE[dtype].name)
    if stored is None:
        g.refuse("only quint8 and qint8 are supported")
    step, zero = _number(scale, float), _number(zero_point, int)
    integers = g.op("QuantizeLinear", x.to("f32"), *_parameters(g, step, zero, stored))
    return Quantized(integers, step, zero)


@lowers("dequantize")
def dequantize(g: Builder, x: Quantized | Tensor) -> Tensor:
    if isinstance(x, Tensor):
        return x.to("f32")
    parameters = _parameters(g, x.scale, x.zero_point, x.integers.dtype)
    return g.op("DequantizeLinear", x.integers, *parameters)


@lowers("int_repr", name="integers")
@lowers("q_scale", name="scale")
@lowers("q_zero_point", name="zero_point")
def part(g: Builder, x: Quantized, name: str) -> Any:
    return getattr(x, name)


def rectified(g: Builder, x: Quantized) -> Quantized:
    dtype = x.integers.dtype
    if is_constant(x.zero_point, integer_range(dtype)[0]):
        return x
    return Quantized(g.op("Max", x.integers, g.tensor(x.zero_point, dtype)), x.scale, x.zero_point)


def _result(y: Tensor, like: Quantized, scale: Any, zero_point: Any, relu: bool) -> Quantized:
    result = requantized(y, like, scale, zero_point)
    return rectified(y.builder, result) if relu else result


def _weight(g: Builder, packed: PackedLinear, values: Any) -> Tensor:
    """Without VNNI, x86 adds products of uint8 and int8 in 16 bits, which overflow.

    PyTorch's x86 settings leave room for that, and have a scale for each channel. Its mobile
    settings leave none, and have one scale: those weights become uint8, which is exact everywhere.
    """
    zero_point = packed.zero_point.astype(values.dtype)
    if packed.axis is None and values.dtype == np.int8:
        values, zero_point = (np.asarray(x.view(np.uint8) ^ 128) for x in (values, zero_point))
    parameters = g.tensor(packed.scale, "f32"), g.tensor(zero_point)
    integers = g.initializer(f"{packed.name}.weight", values)
    return g.op("DequantizeLinear", integers, *parameters, axis=packed.axis)


def _bias(g: Builder, packed: PackedLinear, x: Quantized) -> Tensor | None:
    """In the steps of the products that it is added to, if those are known and it fits."""
    if packed.bias is None:
        return None
    if not isinstance(x.scale, Scalar):
        scale = np.asarray(packed.scale.astype(np.float32) * np.float32(x.scale))
        steps = np.rint(packed.bias.astype(np.float64) / scale)
        if np.all(np.abs(steps) < 2**30):
            integers = g.initializer(f"{packed.name}.bias", steps.astype(np.int32))
            parameters = g.tensor(scale), g.tensor(np.zeros(scale.shape, np.int32))
            return g.op("DequantizeLinear", integers, *parameters, axis=0 if scale.ndim else None)
    return g.initializer(f"{packed.name}.bias", packed.bias)


@lowers("quantized::linear", relu=False)
@lowers("quantized::linear_relu", relu=True)
def linear(
    g: Builder,
    x: Quantized,
    W_prepack: PackedLinear,
    Y_scale_i: Number,
    Y_zero_point_i: Int,
    relu: bool,
) -> Quantized:
    outputs, inputs = W_prepack.values.shape
    leading, rows = sizes(x.integers, 0, -1), x
    if x.rank != 2:
        rows = Quantized(reshape(x.integers, [product(leading), inputs]), x.scale, x.zero_point)
    weight, bias = _weight(g, W_prepack, W_prepack.values), _bias(g, W_prepack, x)
    y = g.op("Gemm", dequantize(g, rows), weight, bias, transB=1)
    y = _result(y, x, Y_scale_i, Y_zero_point_i, relu)
    if x.rank == 2:
        return y
    return Quantized(reshape(y.integers, [*leading, outputs]), y.scale, y.zero_point)


def convolve(
    g: Builder,
    x: Quantized,
    packed_weight: PackedConvolution,
    output_scale: Number,
    output_zero_point: Int,
    count: int,
    relu: bool = False,
    transposed: bool = False,
) -> Quantized:
    packed, weights = packed_weight, packed_weight.weights
    if transposed and weights.axis is not None and (weights.axis, packed.groups) != (1, 1):
        g.refuse("a transposed convolution in groups must have one scale for all channels")
    values = weights.values.reshape(weights.values.shape[:2] + weights.values.shape[-count:])
    operands = dequantize(g, x), _weight(g, weights, values), _bias(g, weights, x)
    steps = packed.stride[-count:], packed.padding[-count:], packed.dilation[-count:]
    extra = packed.output_padding[-count:]
    y = convolution(g, *operands, *steps, packed.groups, transposed, extra, count)
    return _result(y, x, output_scale, output_zero_point, relu)


for _count in (1, 2, 3):
    lowers(f"quantized::conv{_count}d", count=_count)(convolve)
    lowers(f"quantized::conv{_count}d_relu", count=_count, relu=True)(convolve)
    lowers(f"quantized::conv_transpose{_count}d", count=_count, transposed=True)(convolve)


@lowers("quantized::add", kind="Add", relu=False)
@lowers("quantized::add_relu", kind="Add", relu=True)
@lowers("quantized::mul", kind="Mul", relu=False)
@lowers("quantized::mul_relu", kind="Mul", relu=True)
@lowers("quantized::matmul", kind="MatMul", relu=False)
def binary(
    g: Builder, a: Quantized, qb: Quantized, scale: Number, zero_point: Int, kind: str, relu: bool
) -> Quantized:
    return _result(g.op(kind, dequantize(g, a), dequantize(g, qb)), a, scale, zero_point, relu)


@lowers("quantized::add_scalar quantized::add.Scalar")
def shifted(g: Builder, x: Quantized, b: float) -> Quantized:
    """It moves the zero point, and widens the steps if that would leave the range of the dtype."""
    if isinstance(x.scale, Scalar) or isinstance(x.zero_point, Scalar):
        g.refuse("the scale and the zero point must be known at conversion time")
    (low, high), steps = integer_range(x.integers.dtype), round(b / x.scale)
    zero = x.zero_point - steps
    if low <= zero <= high:
        return Quantized(x.integers, x.scale, zero)
    scale = x.scale * max(high - zero, zero - low) / (high - low)
    return requantized(dequantize(g, x) + steps * x.scale, x, scale, min(max(zero, low), high))


@lowers("quantized::mul_scalar quantized::mul.Scalar")
def scaled(g: Builder, x: Quantized, b: float) -> Quantized:
    if b > 0:
        return Quantized(x.integers, x.scale * b, x.zero_point)
    if b == 0:
        return Quantized(x.integers * 0, 1.0, 0)
    mirror = sum(integer_range(x.integers.dtype))
    return Quantized(mirror - x.integers, x.scale * -b, mirror - x.zero_point)


@lowers("quantized::cat", relu=False)
@lowers("quantized::cat_relu", relu=True)
def cat(
    g: Builder,
    parts: list[Quantized],
    dim: int,
    scale: Number | None,
    zero_point: Int | None,
    relu: bool,
) -> Quantized:
    first = parts[0]
    y = g.op("Concat", *(dequantize(g, x) for x in parts), axis=dim)
    scale = first.scale if scale is None else scale
    return _result(y, first, scale, first.zero_point if zero_point is None else zero_point, relu)


def _in_floats(g: Builder, name: str, x: Quantized, *arguments: Any) -> Tensor:
    schema = find_schema(f"aten::{name}")
    assert schema is not None
    return call(g, schema, [dequantize(g, x), *arguments])


@lowers("quantized::hardswish", name="hardswish")
@lowers("quantized::sigmoid", name="sigmoid")
def activation(
    g: Builder, x: Quantized, output_scale: Number, output_zero_point: Int, name: str
) -> Quantized:
    return requantized(_in_floats(g, name, x), x, output_scale, output_zero_point)


@lowers("quantized::leaky_relu")
def leaky_relu(
    g: Builder,
    x: Quantized,
    negative_slope: Number,
    inplace: bool,
    output_scale: Number,
    output_zero_point: Int,
) -> Quantized:
    """PyTorch ignores `inplace`."""
    y = _in_floats(g, "leaky_relu", x, negative_slope)
    return requantized(y, x, output_scale, output_zero_point)


@lowers("quantized::relu6")
def relu6(g: Builder, x: Quantized) -> Quantized:
    return requantized(g.op("Clip", dequantize(g, x), 0, 6), x, x.scale, x.zero_point)


@lowers("quantized::softmax")
def softmax(
    g: Builder, x: Quantized, dim: int, output_scale: Number, output_zero_point: Int
) -> Quantized:
    y = _in_floats(g, "softmax.int", x, dim, None)
    return requantized(y, x, output_scale, output_zero_point)


@lowers("quantized::layer_norm")
def layer_norm(
    g: Builder,
    x: Quantized,
    normalized_shape: list[Int],
    weight: Tensor | None,
    bias: Tensor | None,
    eps: float,
    output_scale: Number,
    output_zero_point: Int,
) -> Quantized:
    y = _in_floats(g, "layer_norm", x, normalized_shape, weight, bias, eps, False)
    return requantized(y, x, output_scale, output_zero_point)


@lowers("quantized::batch_norm2d quantized::batch_norm3d", relu=False)
@lowers("quantized::batch_norm2d_relu quantized::batch_norm3d_relu", relu=True)
def batch_norm(
    g: Builder,
    x: Quantized,
    weight: Tensor,
    bias: Tensor,
    mean: Tensor,
    var: Tensor,
    eps: float,
    output_scale: Number,
    output_zero_point: Int,
    relu: bool,
) -> Quantized:
    y = g.op("BatchNormalization", dequantize(g, x), weight, bias, mean, var, epsilon=eps)
    return _result(y, x, output_scale, output_zero_point, relu)


@lowers("quantized::embedding_byte")
def embedding(g: Builder, packed: PackedLinear, indices: Tensor) -> Tensor:
    """Each row has a scale, and a zero point that need not be an integer."""

    def rows(name: str, table: Any) -> Tensor:
        return pick(g.initializer(f"{packed.name}.{name}", table), 0, indices)

    scale = rows("scale", packed.scale.astype(np.float32)[:, None])
    zero_point = rows("zero_point", packed.zero_point.astype(np.float32)[:, None])
    return (rows("weight", packed.values).to("f32") - zero_point) * scale
