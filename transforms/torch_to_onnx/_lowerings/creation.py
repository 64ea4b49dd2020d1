"""Operators that make a tensor from sizes and numbers."""

import math
from collections.abc import Callable
from typing import Any

from ....analysis.facts.torch.promotion import FLOATS, scalar_dtype
from ....dialects.core.dtypes import DTYPES
from .._arithmetic import Int, Number, Operand, Scalar, equal, kind_of
from .._builder import Builder
from .._lowering_table import lowers
from .._symbolic import AnyList, Ints, Sequences, Vector
from .._tensor import Tensor
from .promotion import dtype_of
from .scalars import converted
from .sizes import concat, count_up, full, full_like, stepped, unsqueeze, where
from .transcendental import damped_bessel


@lowers("full")
@lowers("zeros empty", fill_value=0.0)
@lowers("ones", fill_value=1.0)
def filled(g: Builder, size: Ints, fill_value: Number, dtype: int | None) -> Tensor:
    return full(g, size, fill_value, dtype_of(dtype, scalar_dtype(fill_value) or "f32"))


@lowers("new_full")
@lowers("new_zeros new_empty", fill_value=0)
@lowers("new_ones", fill_value=1)
def new_filled(g: Builder, x: Tensor, size: Ints, fill_value: Number, dtype: int | None) -> Tensor:
    return full(g, size, fill_value, dtype_of(dtype, x.dtype))


@lowers("full_like")
@lowers("zeros_like empty_like zero", fill_value=0)
@lowers("ones_like", fill_value=1)
def filled_like(g: Builder, x: Tensor, fill_value: Number, dtype: int | None = None) -> Tensor:
    return full_like(x, fill_value, dtype_of(dtype, x.dtype))


@lowers("fill")
def fill(g: Builder, x: Tensor, value: Operand) -> Tensor:
    return full_like(x, value)


def _from_list(g: Builder, data: Any, dtype: str | None) -> Tensor:
    if isinstance(data, Sequences):
        g.refuse("the length of a list of lists must be known at conversion time")
    if isinstance(data, Vector):
        return data.tensor.to(dtype or scalar_dtype(data.element) or "f32")
    if not data:
        return g.vector([], dtype) if dtype else g.refuse("the dtype of an empty list is not known")
    if isinstance(data[0], int | float | Scalar):
        return g.vector(data, dtype or scalar_dtype(data[0]) or "f32")
    return concat([unsqueeze(_from_list(g, row, dtype), 0) for row in data], 0)


@lowers("tensor as_tensor")
def tensor(g: Builder, data: Operand | AnyList, dtype: int | None) -> Tensor:
    if isinstance(data, Tensor):
        return data.to(dtype_of(dtype, data.dtype))
    if isinstance(data, int | float | Scalar):
        return g.tensor(data, dtype_of(dtype, scalar_dtype(data) or "f32"))
    return _from_list(g, data, dtype_of(dtype, "") or None)


@lowers("arange")
def arange(
    g: Builder, end: Number, dtype: int | None, start: Number = 0, step: Number = 1
) -> Tensor:
    bounds = start, end, step
    is_integral = float not in map(kind_of, bounds)
    result = dtype_of(dtype, "i64" if is_integral else "f32")
    if is_integral or result == "i64":  # For int64, PyTorch cuts the bounds to whole numbers.
        return stepped(g, *(converted(g, bound, int) for bound in bounds)).to(result)
    first, last, stride = (g.tensor(bound, "f64") for bound in bounds)
    count = Scalar(g.op("Ceil", (last - first) / stride).to("i64"), int)
    exact = "f64" if result in FLOATS else "i64"
    return (count_up(g, count).to(exact) * stride.to(exact) + first.to(exact)).to(result)


@lowers("linspace")
def linspace(g: Builder, start: Operand, end: Operand, steps: Int, dtype: int | None) -> Tensor:
    result = dtype_of(dtype, "f32")
    of_bounds = "f64" if result in FLOATS else result
    first, last = (g.tensor(bound, of_bounds).to("f64") for bound in (start, end))
    places, intervals = count_up(g, steps).to("f64"), g.tensor(steps - 1, "f64")
    step = (last - first) / g.op("Max", intervals, 1)
    from_start = (places < steps // 2) | places.equals(0)
    return where(from_start, first + step * places, last - step * (intervals - places)).to(result)


@lowers("logspace")
def logspace(
    g: Builder, start: Operand, end: Operand, steps: Int, base: Number, dtype: int | None
) -> Tensor:
    result = dtype_of(dtype, "f32")
    first, last = (g.tensor(bound, "f64") for bound in (start, end))
    if result not in FLOATS:  # PyTorch cuts the bounds to whole numbers, unless it needs only one.
        first = where(g.tensor(equal(steps, 1)), first, first.to(result).to("f64"))
        last = last.to(result)
    exponents = linspace(g, first, last, steps, DTYPES["f64"].torch_code)
    return g.op("Pow", g.tensor(base, "f64"), exponents).to(result)


@lowers("empty_strided")
def empty_strided(g: Builder, size: Ints, stride: Ints, dtype: int | None) -> Tensor:
    return filled(g, size, 0.0, dtype)


@lowers("empty_permuted")
def empty_permuted(g: Builder, size: Ints, physical_layout: Ints, dtype: int | None) -> Tensor:
    return filled(g, size, 0.0, dtype)


@lowers("eye")
def eye(g: Builder, n: Int, dtype: int | None, m: Int | None = None) -> Tensor:
    rows = unsqueeze(count_up(g, n), 1)
    return rows.equals(count_up(g, n if m is None else m)).to(dtype_of(dtype, "f32"))


def _window(
    g: Builder, length: Int, periodic: bool, dtype: int | None, curve: Callable[[Tensor], Tensor]
) -> Tensor:
    """`curve` takes places from 0 to 1."""
    places = count_up(g, length).to("f64") / (length - (not periodic))
    return where(g.tensor(length).equals(1), 1, curve(places)).to(dtype_of(dtype, "f32"))


@lowers("hann_window", alpha=0.5, beta=0.5)
@lowers("hamming_window")
@lowers("blackman_window", alpha=0.42, beta=0.5, gamma=0.08)
def cosine_window(
    g: Builder,
    length: Int,
    dtype: int | None,
    periodic: bool = True,
    alpha: Number = 0.54,
    beta: Number = 0.46,
    gamma: float = 0,
) -> Tensor:
    def curve(places: Tensor) -> Tensor:
        result = alpha - g.op("Cos", places * (2 * math.pi)) * beta
        return result + g.op("Cos", places * (4 * math.pi)) * gamma if gamma else result

    return _window(g, length, periodic, dtype, curve)


@lowers("bartlett_window")
def bartlett_window(g: Builder, length: Int, dtype: int | None, periodic: bool = True) -> Tensor:
    return _window(g, length, periodic, dtype, lambda places: 1 - g.op("Abs", 2 * places - 1))


@lowers("kaiser_window")
def kaiser_window(
    g: Builder, length: Int, dtype: int | None, periodic: bool = True, beta: Number = 12.0
) -> Tensor:
    def curve(places: Tensor) -> Tensor:
        peak = g.op("Abs", g.tensor(beta, "f64"))
        x = g.op("Sqrt", 4 * places * (1 - places)) * peak
        return damped_bessel(x) / damped_bessel(peak) * g.op("Exp", x - peak)

    return _window(g, length, periodic, dtype, curve)
