"""Operators that make a tensor from sizes and numbers."""

import math
from typing import Any

from ....analysis.facts.torch.promotion import FLOATS, scalar_dtype
from .._arithmetic import Int, Number, Operand, Scalar, kind_of
from .._builder import Builder
from .._lowering_table import lowers
from .._symbolic import AnyList, Ints, Sequences, Vector
from .._tensor import Tensor
from .promotion import dtype_of
from .scalars import converted
from .sizes import broadcast_to, concat, count_up, full, full_like, stepped, unsqueeze, where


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
    if is_integral:
        return stepped(g, *(converted(g, bound, int) for bound in bounds)).to(result)
    first, last, stride = (g.tensor(bound, "f64") for bound in bounds)
    if result not in FLOATS:
        g.refuse("a range of integers needs bounds that are integers")
    count = Scalar(g.op("Ceil", (last - first) / stride).to("i64"), int)
    return (count_up(g, count).to("f64") * stride + first).to(result)


@lowers("linspace")
def linspace(g: Builder, start: Operand, end: Operand, steps: Int, dtype: int | None) -> Tensor:
    result = dtype_of(dtype, "f32")
    first, last = (g.tensor(bound, result).to("f64") for bound in (start, end))
    if result in FLOATS:
        first, last = (g.tensor(bound, "f64") for bound in (start, end))
    places, intervals = count_up(g, steps).to("f64"), g.tensor(steps - 1, "f64")
    step = (last - first) / g.op("Max", intervals, 1)
    from_start = (places < steps // 2) | places.equals(0)
    return where(from_start, first + step * places, last - step * (intervals - places)).to(result)


@lowers("eye")
def eye(g: Builder, n: Int, dtype: int | None, m: Int | None = None) -> Tensor:
    rows = unsqueeze(count_up(g, n), 1)
    return rows.equals(count_up(g, n if m is None else m)).to(dtype_of(dtype, "f32"))


@lowers("hann_window", alpha=0.5, beta=0.5)
@lowers("hamming_window")
def window(
    g: Builder,
    length: Int,
    dtype: int | None,
    periodic: bool = True,
    alpha: Number = 0.54,
    beta: Number = 0.46,
) -> Tensor:
    angles = count_up(g, length).to("f64") * (2 * math.pi) / (length - (not periodic))
    result = where(g.tensor(length).equals(1), 1, alpha - g.op("Cos", angles) * beta)
    return result.to(dtype_of(dtype, "f32"))


def _random(kind: str, like: Tensor, dtype: str) -> Tensor:
    drawn = "f64" if dtype == "f64" else "f32"
    return like.builder.op(f"Random{kind}Like", full_like(like, 0, drawn)).to(dtype)


@lowers("rand", kind="Uniform")
@lowers("randn", kind="Normal")
def random(g: Builder, size: Ints, dtype: int | None, kind: str) -> Tensor:
    return _random(kind, full(g, size, 0, "f32"), dtype_of(dtype, "f32"))


@lowers("rand_like", kind="Uniform")
@lowers("randn_like", kind="Normal")
def random_like(g: Builder, x: Tensor, dtype: int | None, kind: str) -> Tensor:
    return _random(kind, x, dtype_of(dtype, x.dtype))


@lowers("randint")
def randint(g: Builder, high: Int, size: Ints, dtype: int | None, low: Int = 0) -> Tensor:
    share = _random("Uniform", full(g, size, 0, "f32"), "f64")
    return ((share * (high - low)).to("i64") + low).to(dtype_of(dtype, "i64"))


@lowers("normal_functional")
def normal(g: Builder, x: Tensor, mean: Number, std: Number) -> Tensor:
    return _random("Normal", x, x.dtype) * std + mean


@lowers("bernoulli")
def bernoulli(g: Builder, x: Tensor, p: Operand | None = None) -> Tensor:
    return _random("Uniform", x, "f64") < g.tensor(x if p is None else p, "f64")


@lowers("multinomial")
def multinomial(g: Builder, x: Tensor, num_samples: Int, replacement: bool) -> Tensor:
    """Draw an exponential time for each outcome, with its weight as the rate: the least wins."""
    x = x.to("f64")
    if replacement:
        x = broadcast_to(unsqueeze(x, -2), [num_samples, 1])
    times = -g.op("Log", _random("Uniform", x, "f64")) / x
    if replacement:
        return g.op("ArgMin", times, axis=-1, keepdims=0)
    return g.ops("TopK", 2, times, [num_samples], axis=-1, largest=0)[1]
