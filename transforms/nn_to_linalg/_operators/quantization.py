"""Quantizing to integers and back, and products of integers with zero points."""

from xdsl.dialects import math

from ....dialects.core.dtypes import BY_ONNX_CODE
from .._pattern_table import onnx
from .._refusals import CannotLower
from .._scalars import ScalarValue
from .._sizes import ceil_divide, from_front, replaced
from .._structured import LinalgBuilder
from .._tensors import TensorValue
from .._types import FLOATS, element_type, limits
from ._windows import Ints
from .convolution import conv
from .products import matmul


def _dtype(code: int, otherwise: str) -> str:
    if code and code not in BY_ONNX_CODE:
        raise CannotLower(f"there is no element type {code}")
    element_type(dtype := BY_ONNX_CODE[code].name if code else otherwise)
    return dtype


def _aligned(
    b: LinalgBuilder, x: TensorValue, given: TensorValue, axis: int, block_size: int = 0
) -> TensorValue:
    """A scale or a zero point, which is one number, one for each position or one for each block."""
    if given.count == 1:
        return b.reshape(given, ())
    axis = from_front(axis, x.rank)
    if not block_size:
        b.check(given.rank == 1, "a scale or a zero point is no vector")
        return b.reshape(given, [*given.sizes, *[1] * (x.rank - 1 - axis)])
    given = b.fitted(given, replaced(x.sizes, axis, ceil_divide(x.sizes[axis], block_size)))
    return b.remap(given, axis, x.sizes[axis], lambda at: at // block_size)


@onnx("QuantizeLinear", in_f32=True)
def quantize(
    b: LinalgBuilder,
    x: TensorValue,
    scale: TensorValue,
    zero: TensorValue | None = None,
    *,
    axis: int,
    block_size: int,
    output_dtype: int,
    saturate: int,
) -> TensorValue:
    dtype = _dtype(output_dtype, zero.dtype if zero else "u8")
    b.check(dtype not in FLOATS, f"it quantizes to {dtype}")

    def quantized(
        v: ScalarValue, step: ScalarValue, offset: ScalarValue | None = None
    ) -> ScalarValue:
        steps = (v.to("f32") / step.to("f32")).apply(math.RoundEvenOp)
        return (
            (steps if offset is None else steps + offset.to("f32")).clamp(*limits(dtype)).to(dtype)
        )

    return b.map(quantized, x, *(_aligned(b, x, p, axis, block_size) for p in (scale, zero) if p))


@onnx("DequantizeLinear")
def dequantize(
    b: LinalgBuilder,
    x: TensorValue,
    scale: TensorValue,
    zero: TensorValue | None = None,
    *,
    axis: int,
    block_size: int,
    output_dtype: int,
) -> TensorValue:
    dtype = _dtype(output_dtype, scale.dtype)

    def real(v: ScalarValue, step: ScalarValue, offset: ScalarValue | None = None) -> ScalarValue:
        steps = v.to("i32") if offset is None else v.to("i32") - offset.to("i32")
        return (steps.to("f32") * step.to("f32")).to(dtype)

    return b.map(real, x, *(_aligned(b, x, p, axis, block_size) for p in (scale, zero) if p))


def _centred(b: LinalgBuilder, x: TensorValue, zero: TensorValue | None, axis: int) -> TensorValue:
    if zero is None:
        return b.convert(x, "i32")
    zero = zero if zero.rank > 1 else _aligned(b, x, zero, axis)
    return b.map(lambda v, offset: v.to("i32") - offset.to("i32"), x, zero)


@onnx("MatMulInteger")
def matmul_integer(
    b: LinalgBuilder,
    x: TensorValue,
    y: TensorValue,
    x_zero: TensorValue | None = None,
    y_zero: TensorValue | None = None,
) -> TensorValue:
    return matmul(b, _centred(b, x, x_zero, -2), _centred(b, y, y_zero, -1))


@onnx("ConvInteger")
def conv_integer(
    b: LinalgBuilder,
    x: TensorValue,
    weights: TensorValue,
    x_zero: TensorValue | None = None,
    weight_zero: TensorValue | None = None,
    *,
    auto_pad: str,
    group: int,
    kernel_shape: Ints = (),
    strides: Ints = (),
    dilations: Ints = (),
    pads: Ints = (),
) -> TensorValue:
    return conv(
        b,
        _centred(b, x, x_zero, 1),
        _centred(b, weights, weight_zero, 0),
        auto_pad=auto_pad,
        group=group,
        kernel_shape=kernel_shape,
        strides=strides,
        dilations=dilations,
        pads=pads,
    )
