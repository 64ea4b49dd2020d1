"""Reductions, scans and sorting."""

import math
from collections.abc import Callable
from typing import Any

from .._arithmetic import Int, Number, Scalar, is_constant, larger
from .._builder import Builder, integer_range
from .._control import branch, loop
from .._lowering_table import lowers
from .._tensor import Tensor
from .elementwise import compare, isclose
from .joining import cat
from .promotion import dtype_of, precise
from .queries import is_same_size
from .sizes import (
    along,
    axis,
    concat,
    count_up,
    cut,
    flat,
    full,
    full_like,
    is_nan,
    numel,
    pick,
    product,
    reshape,
    size,
    where,
    with_an_axis,
)
from .transcendental import logaddexp

Dims = list[int] | int | None


def axes_of(x: Tensor, dim: Dims) -> list[int] | None:
    """None stands for all the axes."""
    dims = [axis(x, each) for each in ([dim] if isinstance(dim, int) else dim or ())]
    return dims if dims and x.rank != 0 else None


def reduce(kind: str, x: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    if x.rank == 0 and kind not in ("ReduceL1", "ReduceL2"):
        return x
    axes = axes_of(x, dim)
    if x.rank is None and axes and min(axes) < 0:
        # onnxruntime leaves an empty tensor unreduced along an axis that counts from the end.
        rank = x.builder.op("Size", x.builder.op("Shape", x))
        return x.builder.op(kind, x, x.builder.op("Mod", axes, rank), keepdims=keepdim)
    result = x.builder.op(kind, x, axes, keepdims=keepdim)
    return result if axes or keepdim else result.shaped(())


def count_of(x: Tensor, dim: Dims) -> Int:
    axes = axes_of(x, dim)
    return numel(x) if axes is None else product([size(x, each) for each in axes])


def _accumulating(x: Tensor, dtype: int | None) -> Tensor:
    x = x.to(dtype_of(dtype, x.dtype))
    return x if x.is_float else x.to("i64")


@lowers("sum", kind="ReduceSum")
@lowers("prod", kind="ReduceProd")
def total(
    g: Builder, x: Tensor, dtype: int | None, kind: str, dim: Dims = None, keepdim: bool = False
) -> Tensor:
    y = _accumulating(x, dtype)
    # onnxruntime accumulates integers in float64, which neither wraps nor keeps 64 bits.
    if y.is_float or y.rank == 0 or (kind == "ReduceSum" and x.dtype != "i64"):
        return reduce(kind, y, dim, keepdim)
    if kind == "ReduceSum":
        high = y / 2**32
        of_high = reduce(kind, high, dim, keepdim) * 2**32
        return of_high + reduce(kind, y - high * 2**32, dim, keepdim)
    y, along_axis = (y, dim) if isinstance(dim, int) else (flat(y), 0)
    products = cumprod(g, g.op("Pad", y, [1, 0], 1, [axis(y, along_axis)]), along_axis, None)
    return pick(products, along_axis, g.vector([-1]) if keepdim else -1)


@lowers("nansum")
def nansum(g: Builder, x: Tensor, dim: Dims, keepdim: bool, dtype: int | None) -> Tensor:
    return total(g, where(is_nan(x), 0, x), dtype, "ReduceSum", dim, keepdim)


@lowers("mean")
def mean(
    g: Builder, x: Tensor, dim: Dims = None, keepdim: bool = False, dtype: int | None = None
) -> Tensor:
    x = x.to(dtype_of(dtype, x.dtype))
    count = count_of(x, dim)
    if isinstance(count, int) and count:
        return reduce("ReduceMean", x, dim, keepdim)
    # The mean of nothing is NaN, where onnxruntime gives 0.
    unless_empty = where(g.tensor(count) > 0, g.tensor(1, x.dtype), math.nan)
    return reduce("ReduceMean", x, dim, keepdim) * unless_empty


@lowers("nanmean")
def nanmean(g: Builder, x: Tensor, dim: Dims, keepdim: bool, dtype: int | None) -> Tensor:
    x = precise(x.to(dtype_of(dtype, x.dtype)))
    count = reduce("ReduceSum", (~is_nan(x)).to(x.dtype), dim, keepdim)
    return nansum(g, x, dim, keepdim, None) / count


@lowers("count_nonzero")
def count_nonzero(g: Builder, x: Tensor, dim: Dims) -> Tensor:
    return reduce("ReduceSum", x.to("bool").to("i64"), dim)


@lowers("any")
def any_of(g: Builder, x: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    if dim == []:
        return x.to("bool")
    return reduce("ReduceSum", x.to("bool").to("f32"), dim, keepdim) > 0


@lowers("all")
def all_of(g: Builder, x: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    return ~any_of(g, ~x.to("bool"), dim, keepdim)


@lowers("equal")
def equal(g: Builder, x: Tensor, other: Tensor) -> Any:
    def agree() -> Scalar:
        return Scalar(all_of(g, compare(g, flat(x), flat(other), "Equal")), bool)

    return branch(g, is_same_size(g, x, other), agree, lambda: False)


@lowers("allclose")
def allclose(
    g: Builder, x: Tensor, other: Tensor, rtol: Number, atol: Number, equal_nan: bool
) -> Scalar:
    return Scalar(all_of(g, isclose(g, x, other, rtol, atol, equal_nan)), bool)


@lowers("amax max", kind="Max")
@lowers("amin min", kind="Min")
def extreme(g: Builder, x: Tensor, kind: str, dim: Dims = None, keepdim: bool = False) -> Tensor:
    result = reduce(f"Reduce{kind}", x, dim, keepdim)
    if not x.is_float:
        return result
    # onnxruntime skips some NaNs, and PyTorch none.
    return where(any_of(g, is_nan(x), dim or None, keepdim), math.nan, result)


@lowers("aminmax")
def both_extremes(g: Builder, x: Tensor, dim: int | None, keepdim: bool) -> tuple[Tensor, Tensor]:
    return extreme(g, x, "Min", dim, keepdim), extreme(g, x, "Max", dim, keepdim)


@lowers("argmax", kind="Max")
@lowers("argmin", kind="Min")
def place_of_extreme(g: Builder, x: Tensor, dim: int | None, keepdim: bool, kind: str) -> Tensor:
    if dim is None or x.rank == 0:
        found = place_of_extreme(g, flat(x), 0, False, kind)
        return reshape(found, [1] * x.ndim) if keepdim else found
    attrs = {"axis": axis(x, dim), "keepdims": keepdim}
    if not x.is_float:
        return g.op(f"Arg{kind}", x, **attrs)
    first_nan = g.op("ArgMax", is_nan(x).to("f32"), **attrs)
    return where(any_of(g, is_nan(x), dim, keepdim), first_nan, g.op(f"Arg{kind}", x, **attrs))


@lowers("max.dim", kind="Max")
@lowers("min.dim", kind="Min")
def extreme_and_place(g: Builder, x: Tensor, dim: int, keepdim: bool, kind: str) -> Any:
    return extreme(g, x, kind, dim, keepdim), place_of_extreme(g, x, dim, keepdim, kind)


@lowers("logsumexp special_logsumexp")
def logsumexp(g: Builder, x: Tensor, dim: Dims, keepdim: bool) -> Tensor:
    x = precise(x)
    peak = reduce("ReduceMax", x, dim, True)
    peak = where(g.op("IsInf", peak), 0, peak)
    result = g.op("Log", reduce("ReduceSum", g.op("Exp", x - peak), dim, True)) + peak
    return result if keepdim else reduce("ReduceSum", result, dim)


@lowers("var_mean", root=False)
@lowers("std_mean", root=True)
def spread_and_mean(
    g: Builder,
    x: Tensor,
    root: bool,
    dim: Dims = None,
    unbiased: bool = True,
    correction: Number | None = None,
    keepdim: bool = False,
) -> tuple[Tensor, Tensor]:
    y = precise(x)
    deviation = y - mean(g, y, dim, True)
    freedom = larger(count_of(x, dim) - (int(unbiased) if correction is None else correction), 0)
    variance = reduce("ReduceSum", deviation * deviation, dim, keepdim) / freedom
    return g.op("Sqrt", variance) if root else variance, mean(g, y, dim, keepdim)


@lowers("var", root=False)
@lowers("std", root=True)
def spread(
    g: Builder,
    x: Tensor,
    root: bool,
    dim: Dims = None,
    unbiased: bool = True,
    correction: Number | None = None,
    keepdim: bool = False,
) -> Tensor:
    return spread_and_mean(g, x, root, dim, unbiased, correction, keepdim)[0]


@lowers("norm frobenius_norm")
def norm(
    g: Builder,
    x: Tensor,
    p: float | None = 2,
    dim: Dims = None,
    keepdim: bool = False,
    dtype: int | None = None,
) -> Tensor:
    x = precise(x.to(dtype_of(dtype, x.dtype)))
    if p in (None, 1, 2) and x.rank != 0:
        return reduce("ReduceL1" if p == 1 else "ReduceL2", x, dim, keepdim)
    if p == 0:
        return reduce("ReduceSum", x.to("bool").to(x.dtype), dim, keepdim)
    magnitude = g.op("Abs", x)
    if p is None or math.isinf(p):
        return extreme(g, magnitude, "Min" if p == -math.inf else "Max", dim, keepdim)
    return g.op("Pow", reduce("ReduceSum", g.op("Pow", magnitude, p), dim, keepdim), 1 / p)


@lowers("linalg_vector_norm")
def vector_norm(
    g: Builder, x: Tensor, ord: float, dim: Dims, keepdim: bool, dtype: int | None
) -> Tensor:
    return norm(g, x, ord, dim, keepdim, dtype)


@lowers("linalg_norm linalg_matrix_norm")
def any_norm(
    g: Builder, x: Tensor, ord: float | str | None, dim: Dims, keepdim: bool, dtype: int | None
) -> Tensor:
    if ord is None or ord == "fro":
        return norm(g, x, 2, dim, keepdim, dtype)
    axes = axes_of(x, dim) or list(range(x.ndim))
    if len(axes) == 1 and not isinstance(ord, str):
        return norm(g, x, ord, dim, keepdim, dtype)
    if isinstance(ord, str) or abs(ord) not in (1, math.inf):
        g.refuse("a matrix norm that needs singular values is not supported")
    summed, compared = axes if abs(ord) == 1 else axes[::-1]
    sums = g.op("Pad", norm(g, x, 1, summed, True, dtype), [0, int(ord > 0)], None, [compared])
    return extreme(g, sums, "Max" if ord > 0 else "Min", axes, keepdim)


@lowers("cumsum")
def cumsum(g: Builder, x: Tensor, dim: int, dtype: int | None = None) -> Tensor:
    x = _accumulating(x, dtype)
    return with_an_axis(x, lambda x: g.op("CumSum", x, g.tensor(axis(x, dim))))


@lowers("diff")
def diff(
    g: Builder, x: Tensor, n: int, dim: int, prepend: Tensor | None, append: Tensor | None
) -> Tensor:
    if n:
        x = cat(g, [part for part in (prepend, x, append) if part is not None], dim)
    for _ in range(n):
        later, earlier = cut(x, dim, 1, None), cut(x, dim, None, -1)
        x = later ^ earlier if x.dtype == "bool" else later - earlier
    return x


def _scan(g: Builder, x: Tensor, dim: int, combine: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    """A running reduction in few steps: turn k combines each element with the one 2**k back."""

    def scan(x: Tensor) -> Tensor:
        length = size(x, dim)

        def body(index: Scalar, carried: tuple[Tensor, Int]) -> Any:
            y, gap = carried
            rest = combine(cut(y, dim, gap, None), cut(y, dim, None, length - gap))
            y = concat([cut(y, dim, None, gap), rest], axis(x, dim)).shaped(x.shape)
            return gap * 2 < length, (y, gap * 2)

        return loop(g, 64, length > 1, (x, 1), body)[0]

    return with_an_axis(x, scan)


@lowers("cumprod")
def cumprod(g: Builder, x: Tensor, dim: int, dtype: int | None) -> Tensor:
    x = _accumulating(x, dtype)
    return _scan(g, precise(x) if x.is_float else x, dim, lambda a, b: a * b)


@lowers("logcumsumexp")
def logcumsumexp(g: Builder, x: Tensor, dim: int) -> Tensor:
    return _scan(g, precise(x), dim, lambda a, b: logaddexp(g, a, b))


@lowers("cummax", kind="Max")
@lowers("cummin", kind="Min")
def running_extreme(g: Builder, x: Tensor, dim: int, kind: str) -> tuple[Tensor, Tensor]:
    values = _scan(g, x, dim, lambda a, b: g.op(kind, a, b))
    if x.rank == 0:
        return values, full(g, [], 0, "i64")
    places = where(x.equals(values) | is_nan(x), along(count_up(g, size(x, dim)), x, dim), 0)
    return values, _scan(g, places.shaped(x.shape), dim, lambda a, b: g.op("Max", a, b))


@lowers("topk")
def topk(
    g: Builder, x: Tensor, k: Int, dim: int, largest: bool, sorted: bool = True
) -> tuple[Tensor, Tensor]:
    def top(x: Tensor) -> tuple[Tensor, Tensor]:
        if is_constant(k, 0):  # ONNX wants at least one.
            return cut(x, dim, 0, 0), full_like(cut(x, dim, 0, 0), 0, "i64")
        keys = x
        if x.dtype == "f64":
            keys = where(is_nan(x), math.inf, x)
        elif x.is_float:
            # PyTorch puts NaN above infinity. In float64 there is room for both.
            keys = where(is_nan(x), math.inf, g.op("Min", x.to("f64"), 1e300))
        places = g.ops("TopK", 2, keys, [k], axis=axis(x, dim), largest=largest)[1]
        return g.op("GatherElements", x, places, axis=axis(x, dim)), places

    return with_an_axis(x, top)


@lowers("sort")
def sort(
    g: Builder, x: Tensor, dim: int, descending: bool, stable: Any = True
) -> tuple[Tensor, Tensor]:
    values, places = topk(g, x, 1 if x.rank == 0 else size(x, dim), dim, descending)
    return values.shaped(x.shape), places.shaped(x.shape)


@lowers("argsort")
def argsort(g: Builder, x: Tensor, dim: int, descending: bool, stable: Any = True) -> Tensor:
    return sort(g, x, dim, descending)[1]


@lowers("kthvalue")
def kthvalue(g: Builder, x: Tensor, k: Int, dim: int, keepdim: bool) -> Any:
    found = topk(g, x, k, dim, largest=False)
    if x.rank == 0:
        return found
    return tuple(pick(each, dim, g.vector([-1]) if keepdim else -1) for each in found)


@lowers("median.dim")
def median_along(g: Builder, x: Tensor, dim: int, keepdim: bool) -> tuple[Tensor, Tensor]:
    values, places = kthvalue(g, x, 1 if x.rank == 0 else (size(x, dim) + 1) // 2, dim, keepdim)
    if not x.is_float:
        return values, places
    has_nan = any_of(g, is_nan(x), dim, keepdim)
    first_nan = place_of_extreme(g, is_nan(x), dim, keepdim, "Max")
    return where(has_nan, math.nan, values), where(has_nan, first_nan, places)


@lowers("median")
def median(g: Builder, x: Tensor) -> Tensor:
    def middle() -> Tensor:
        return median_along(g, flat(x), 0, False)[0]

    def of_nothing() -> Tensor:
        if x.is_float or x.dtype == "bool":
            return g.tensor(math.nan, x.dtype)
        return g.tensor(integer_range(x.dtype)[0], x.dtype)

    return branch(g, numel(x) > 0, middle, of_nothing)
