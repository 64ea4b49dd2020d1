"""Quantiles, and the distinct values of a tensor."""

import math
from typing import Any

from .._arithmetic import Operand
from .._builder import Builder
from .._control import branch
from .._lowering_table import lowers
from .._symbolic import unsupported
from .._tensor import Tensor
from .elementwise import lerp
from .reductions import any_of, median, reduce, sort
from .sizes import (
    axis,
    concat,
    cut,
    flat,
    full,
    is_nan,
    pick,
    product,
    reshape,
    reshape_like,
    size,
    sizes,
    squeeze,
    swap,
    unsqueeze,
    where,
    with_an_axis,
)
from .views import movedim

_ROUNDINGS = {"lower": "Floor", "higher": "Ceil", "nearest": "Round"}


def _count_numbers(x: Tensor, dim: int) -> Tensor:
    return reduce("ReduceSum", (~is_nan(x)).to("i64"), dim, True)


@lowers("nanmedian.dim")
def nanmedian_along(g: Builder, x: Tensor, dim: int, keepdim: bool) -> Any:
    def middle(x: Tensor) -> tuple[Tensor, ...]:
        count, along = _count_numbers(x, dim), axis(x, dim)
        place = (where(count > 0, count, size(x, dim)) - 1) / 2
        found = (g.op("GatherElements", y, place, axis=along) for y in sort(g, x, dim, False))
        return tuple(y if keepdim else squeeze(y, along) for y in found)

    return with_an_axis(x, middle)


@lowers("nanmedian")
def nanmedian(g: Builder, x: Tensor) -> Tensor:
    return median(g, g.op("Compress", flat(x), ~is_nan(flat(x)), axis=0))


@lowers("quantile", skips_nan=False)
@lowers("nanquantile", skips_nan=True)
def quantile(
    g: Builder,
    x: Tensor,
    q: Operand,
    dim: int | None,
    keepdim: bool,
    interpolation: str,
    skips_nan: bool,
) -> Tensor:
    is_whole = dim is None or x.ndim == 0
    ordered = sort(g, flat(x) if is_whole else movedim(g, x, dim or 0, -1), -1, False)[0]
    shares, count = g.tensor(q, x.dtype), _count_numbers(ordered, -1)
    ranks = g.op("Max", count - 1, 0).to(x.dtype) * flat(shares)

    def at(rounding: str) -> Tensor:
        return g.op("GatherElements", ordered, g.op(rounding, ranks).to("i64"), axis=-1)

    if interpolation in _ROUNDINGS:
        found = at(_ROUNDINGS[interpolation])
    else:
        weight = 0.5 if interpolation == "midpoint" else ranks - g.op("Floor", ranks)
        found = lerp(g, at("Floor"), at("Ceil"), weight)
    found = found if skips_nan else where(count < size(ordered, -1), math.nan, found)
    if keepdim:
        found = unsqueeze(found, *(range(x.ndim) if is_whole else [axis(x, dim or 0)]))
    return movedim(g, found, -1, 0) if shares.ndim else squeeze(found, -1)


@lowers("_unique2")
def unique(g: Builder, x: Tensor, sorted: bool, return_inverse: bool, return_counts: bool) -> Any:
    values, _, inverse, counts = g.ops("Unique", 4, flat(x), sorted=1)
    nothing = full(g, [0], 0, "i64")
    inverse = reshape_like(inverse, x) if return_inverse or return_counts else nothing
    return values, inverse, counts if return_counts else nothing


def _as_asked(found: Any, return_inverse: bool, return_counts: bool) -> Any:
    unasked = unsupported("a result that was not asked for is not supported")
    return found[0], found[1] if return_inverse else unasked, found[2] if return_counts else unasked


@lowers("unique_dim")
def unique_along(
    g: Builder, x: Tensor, dim: int, sorted: bool, return_inverse: bool, return_counts: bool
) -> Any:
    def distinct() -> tuple[Tensor, ...]:
        values, _, inverse, counts = g.ops("Unique", 4, x, sorted=1, axis=axis(x, dim))
        return values, inverse, counts

    nothing = full(g, [0], 0, "i64")
    found = branch(g, size(x, dim) > 0, distinct, lambda: (x, nothing, nothing))
    return _as_asked(found, return_inverse, return_counts)


@lowers("unique_consecutive")
def unique_consecutive(
    g: Builder, x: Tensor, return_inverse: bool, return_counts: bool, dim: int | None
) -> Any:
    y, along = (flat(x), 0) if dim is None else (x, axis(x, dim))
    length, rows = size(y, along), swap(y, 0, along)
    rows = reshape(rows, [length, product(sizes(rows, 1))])
    changes = any_of(g, ~cut(rows, 0, 1, None).equals(cut(rows, 0, None, -1)), 1)
    is_first = cut(concat([g.vector([True], "bool"), changes], 0), 0, 0, length)
    starts = flat(g.op("NonZero", is_first))
    inverse = g.op("CumSum", is_first.to("i64"), g.tensor(0)) - 1
    counts = cut(g.vector([starts, length]), 0, 1, None) - starts
    found = pick(y, along, starts), reshape_like(inverse, x) if dim is None else inverse, counts
    return _as_asked(found, return_inverse, return_counts)
