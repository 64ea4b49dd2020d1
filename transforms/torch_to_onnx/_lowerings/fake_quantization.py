"""Fake quantization, as the pair of operators that runtimes turn into integer arithmetic."""

from .._arithmetic import Operand
from .._builder import Builder
from .._lowering_table import lowers
from .._tensor import Tensor
from .promotion import precise
from .sizes import along, is_nan, reshape, where

_RANGES = {"u8": (0, 255), "i8": (-128, 127)}


def _rounded_to_steps(
    g: Builder, x: Tensor, scale: Tensor, zero: Tensor, dim: int | None, low: int, high: int
) -> Tensor:
    x, scale = precise(x), scale.to("f32")
    step, origin = (
        t.to(x.dtype) if dim is None else along(t.to(x.dtype), x, dim) for t in (scale, zero)
    )
    stored = next((name for name, (a, b) in _RANGES.items() if a <= low and high <= b), None)
    if stored is None or zero.is_float or x.dtype != "f32":
        steps = x * (1 / step)
        steps = g.op("Round", steps + origin) if zero.is_float else g.op("Round", steps) + origin
        return (g.op("Clip", where(is_nan(steps), low, steps), low, high) - origin) * step
    if (low, high) != _RANGES[stored]:
        least, most = (low - origin) * step, (high - origin) * step
        x = where(x > least, g.op("Min", x, most), least)
    parameters = scale, zero.to(stored)
    integers = g.op("QuantizeLinear", x, *parameters, axis=dim)
    return g.op("DequantizeLinear", integers, *parameters, axis=dim)


@lowers("fake_quantize_per_tensor_affine")
def per_tensor(
    g: Builder, x: Tensor, scale: Operand, zero_point: Operand, quant_min: int, quant_max: int
) -> Tensor:
    step, zero = reshape(g.tensor(scale), []), reshape(g.tensor(zero_point, "i64"), [])
    return _rounded_to_steps(g, x, step, zero, None, quant_min, quant_max)


@lowers("fake_quantize_per_channel_affine")
def per_channel(
    g: Builder,
    x: Tensor,
    scale: Tensor,
    zero_point: Tensor,
    axis: int,
    quant_min: int,
    quant_max: int,
) -> Tensor:
    return _rounded_to_steps(g, x, scale, zero_point, axis, quant_min, quant_max)
