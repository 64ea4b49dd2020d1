"""Interpolation, and sampling on a grid."""

from typing import Any

import numpy as np

from .._arithmetic import Int, Number, Scalar, either, equal, larger
from .._builder import Builder
from .._control import loop
from .._lowering_table import lowers
from .._tensor import Tensor
from .convolution import adaptive_avg_pool
from .joining import meshgrid, stack
from .promotion import precise
from .scalars import converted
from .sizes import (
    along,
    count_up,
    flat,
    full_like,
    per_axis,
    permute,
    pick,
    ranked,
    reshape,
    size,
    sizes,
    unsqueeze,
    where,
)

_CUBIC, _CUBIC_ANTIALIASED = -0.75, -0.5
_MOST_SMALL = 128
"""The height plus the width of a result that PyTorch takes for small."""
_MODES = {"linear": "linear", "bilinear": "linear", "trilinear": "linear", "bicubic": "cubic"}


def _ratio(g: Builder, length: Int, count: Int, scale: Number | None, dtype: str) -> Tensor:
    """How far the source moves for each step in the result."""
    return g.tensor(length, dtype) / count if scale is None else g.tensor(1 / scale, dtype)


def _last_axis_first(counts: list[Int], scales: list[Any]) -> list[tuple[int, Int, Any]]:
    """PyTorch's order. That axis is also the slow one to gather, so the others grow after it."""
    return list(zip(range(2, 2 + len(counts)), counts, scales))[::-1]


def _nearest(g: Builder, x: Tensor, counts: list[Int], scales: list[Any], exact: bool) -> Tensor:
    """PyTorch has a kernel of its own for small images, and the two pick different pixels."""
    is_small = g.tensor(len(counts) == 2 and counts[0] + counts[1] <= _MOST_SMALL)
    dtype = "f64" if x.dtype == "f64" else "f32"
    for dim, count, scale in _last_axis_first(counts, scales):
        length, places = size(x, dim), count_up(g, count)
        centers = places.to(dtype) + 0.5 if exact else places.to(dtype)
        source = centers * _ratio(g, length, count, scale, dtype)
        if dtype == "f64":
            coarse = centers * _ratio(g, length, count, scale, "f32").to(dtype)
            source = where(is_small, coarse, source)
        source = source.to("f32").to("i64")
        if len(counts) == 2 and scale is not None and not exact:
            is_simple = either(equal(count, length), equal(count, 2 * length))
            ignores_scale = is_small & g.tensor(is_simple)
            source = where(ignores_scale, places * length / count, source)
        x = pick(x, dim, g.op("Min", source, length - 1))
    return x


def _triangle(distance: Tensor) -> Tensor:
    return distance.builder.op("Max", 1 - distance, 0)


def _near(d: Tensor, a: float) -> Tensor:
    return ((a + 2) * d - (a + 3)) * d * d + 1


def _far(d: Tensor, a: float) -> Tensor:
    return ((a * d - 5 * a) * d + 8 * a) * d - 4 * a


def _keys_cubic(distance: Tensor) -> Tensor:
    near, far = _near(distance, _CUBIC_ANTIALIASED), _far(distance, _CUBIC_ANTIALIASED)
    return where(distance < 1, near, where(distance < 2, far, 0))


def _antialiased(g: Builder, x: Tensor, dim: int, count: Int, ratio: Tensor, mode: str) -> Tensor:
    """A weighted mean over a window that widens as the axis shrinks.

    Images of integers are rounded afterwards, and many of their means lie halfway between two. So
    this rounds where PyTorch does, which adds each term by a fused multiply-add.
    """
    length, stretch = size(x, dim), g.op("Max", ratio, 1)
    reach, curve = (stretch, _triangle) if mode == "linear" else (stretch * 2, _keys_cubic)
    centers = (count_up(g, count).to(x.dtype) + 0.5) * ratio
    width = Scalar(g.op("Ceil", reach * 2).to("i64"), int, nonnegative=True)
    first = g.op("Max", ((centers - reach).to("f64") + 0.5).to("i64"), 0)
    places = unsqueeze(count_up(g, width), 1) + first
    distance = ((places.to(x.dtype) - centers).to("f64") + 0.5) * (1 / stretch).to("f64")
    weights = where(places < length, curve(g.op("Abs", distance.to(x.dtype))), 0)
    sums = pick(g.op("CumSum", weights, g.tensor(0)), 0, -1)
    weights = (weights / where(sums.equals(0), 1, sums)).to("f64")
    places = g.op("Min", places, length - 1)

    def term(tap: Int) -> Tensor:
        weight = along(pick(weights, 0, tap), x, dim)
        return where(weight.equals(0), 0, pick(x, dim, pick(places, 0, tap)).to("f64")) * weight

    def add_next(done: Scalar, total: tuple[Tensor]) -> tuple[bool, tuple[Tensor]]:
        return True, ((total[0].to("f64") + term(done + 1)).to(x.dtype),)

    return loop(g, width - 1, True, (term(0).to(x.dtype),), add_next)[0]


def _cubic_weights(t: Tensor) -> list[Tensor]:
    return [_far(t + 1, _CUBIC), _near(t, _CUBIC), _near(1 - t, _CUBIC), _far(2 - t, _CUBIC)]


def _smooth(g: Builder, x: Tensor, dim: int, source: Tensor, mode: str) -> Tensor:
    source = g.op("Max", source, 0) if mode == "linear" else source
    base = g.op("Floor", source)
    t = source - base
    taps = enumerate([1 - t, t]) if mode == "linear" else enumerate(_cubic_weights(t), -1)
    terms = [
        pick(x, dim, g.op("Clip", base.to("i64") + offset, 0, size(x, dim) - 1)) * along(w, x, dim)
        for offset, w in taps
    ]
    return sum(terms[1:], terms[0])


def _by_axis(
    g: Builder,
    x: Tensor,
    counts: list[Int],
    scales: list[Any],
    mode: str,
    aligned: bool,
    antialias: bool,
) -> Tensor:
    """Follows PyTorch step by step, for the cases in which `Resize` rounds otherwise."""
    if mode.startswith("nearest"):
        return _nearest(g, x, counts, scales, mode != "nearest")
    x = precise(x)
    for dim, count, scale in _last_axis_first(counts, scales):
        length, places = size(x, dim), count_up(g, count).to(x.dtype)
        ratio = _ratio(g, length, count, scale, x.dtype)
        if aligned:
            ratio = where(g.tensor(count > 1), _ratio(g, length - 1, count - 1, None, x.dtype), 0)
        if mode == "linear" or antialias:
            ratio = where(g.tensor(equal(length, count)), 1, ratio)
        if antialias:
            x = _antialiased(g, x, dim, count, ratio, mode)
        else:
            source = places * ratio if aligned else (places + 0.5) * ratio - 0.5
            x = _smooth(g, x, dim, source, mode)
    return x


def _is_whole(scale: Any) -> bool:
    """PyTorch multiplies by the reciprocal, which for some whole numbers is rounded down."""
    is_whole = isinstance(scale, int | float) and scale >= 1 and scale % 1 == 0
    return is_whole and float(np.float32(1 / scale)) >= 1 / scale


def _resize(
    g: Builder,
    x: Tensor,
    counts: list[Int],
    scales: list[Any],
    mode: str,
    aligned: bool,
    antialias: bool,
    scales_fit: bool = True,
) -> Tensor:
    x = ranked(x, len(counts) + 2)
    if not x.is_float and not mode.startswith("nearest"):
        g.refuse("only floats are interpolated")
    can_resize = x.dtype in ("f16", "f32") and scales_fit and not antialias
    is_whole = all(map(_is_whole, scales))
    if can_resize and mode.startswith("nearest") and is_whole:
        factors = g.tensor(np.array([1, 1, *scales], np.float32))
        attrs = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        return g.op("Resize", x, None, factors, mode="nearest", **attrs)
    is_plain = aligned or is_whole or all(scale is None for scale in scales)
    if can_resize and mode in ("linear", "cubic") and is_plain:
        placing = "align_corners" if aligned else "half_pixel"
        shape = [*sizes(x, 0, 2), *counts]
        return g.op(
            "Resize", x, None, None, shape, mode=mode, coordinate_transformation_mode=placing
        )
    return _by_axis(g, x, counts, scales, mode, aligned, antialias)


def _scaled_sizes(g: Builder, x: Tensor, scales: list[Number]) -> list[Int]:
    def scaled(length: Int, scale: Number) -> Int:
        is_whole = not isinstance(scale, Scalar) and scale % 1 == 0
        return length * int(scale) if is_whole else converted(g, length * scale, int)  # pyright: ignore

    return [scaled(size(x, dim), scale) for dim, scale in enumerate(scales, 2)]


def upsample(
    g: Builder,
    x: Tensor,
    output_size: list[Int] | None,
    mode: str,
    count: int,
    align_corners: bool = False,
    scale_factors: list[Number] | None = None,
    scales: Number | None = None,
    scales_d: Number | None = None,
    scales_h: Number | None = None,
    scales_w: Number | None = None,
    antialias: bool = False,
) -> Tensor:
    if output_size is None:
        factors = scale_factors or g.refuse("it needs a size or a scale")
        return _resize(g, x, _scaled_sizes(g, x, factors), factors, mode, align_corners, antialias)
    counts = per_axis(output_size, count)
    given = [scales] if count == 1 else [scales_d, scales_h, scales_w][-count:]
    scales_fit = all(scale is None for scale in given)  # Others need not agree with the sizes.
    return _resize(g, x, counts, given, mode, align_corners, antialias, scales_fit)


for _count, _linear in enumerate(("linear", "bilinear", "trilinear"), 1):
    lowers(f"upsample_nearest{_count}d", mode="nearest", count=_count)(upsample)
    lowers(f"_upsample_nearest_exact{_count}d", mode="nearest-exact", count=_count)(upsample)
    lowers(f"upsample_{_linear}{_count}d", mode="linear", count=_count)(upsample)
lowers("upsample_bicubic2d", mode="cubic", count=2)(upsample)
lowers("_upsample_bilinear2d_aa", mode="linear", count=2, antialias=True)(upsample)
lowers("_upsample_bicubic2d_aa", mode="cubic", count=2, antialias=True)(upsample)


@lowers("__interpolate")
def interpolate(
    g: Builder,
    x: Tensor,
    size: list[Int] | Int | None,
    scale_factor: list[Number] | Number | None,
    mode: str,
    align_corners: bool | None,
    recompute_scale_factor: bool | None,
) -> Tensor:
    count = x.ndim - 2
    scales: list[Any] = [None] * count
    if size is not None:
        counts = size if isinstance(size, list) else [size] * count
    else:
        factors: Any = scale_factor if isinstance(scale_factor, list) else [scale_factor] * count
        counts = _scaled_sizes(g, x, factors)
        is_whole = all(isinstance(each, int | float) and each % 1 == 0 for each in factors)
        # Unlike the Python function, this operator recomputes the scale unless it is told not to.
        scales = factors if is_whole or recompute_scale_factor is False else scales
    if mode == "area":
        return adaptive_avg_pool(g, x, counts, count)
    if mode not in (*_MODES, "nearest", "nearest-exact"):
        g.refuse(f"the mode {mode!r} is not supported")
    return _resize(g, x, counts, scales, _MODES.get(mode, mode), bool(align_corners), False)


@lowers("grid_sampler grid_sampler_2d grid_sampler_3d")
def grid_sampler(
    g: Builder,
    x: Tensor,
    grid: Tensor,
    interpolation_mode: int,
    padding_mode: int,
    align_corners: bool,
) -> Tensor:
    mode = ("linear", "nearest", "cubic")[interpolation_mode]
    padding = ("zeros", "border", "reflection")[padding_mode]
    return g.op("GridSample", x, grid, mode=mode, padding_mode=padding, align_corners=align_corners)


@lowers("affine_grid_generator")
def affine_grid(g: Builder, theta: Tensor, size: list[Int], align_corners: bool) -> Tensor:
    lengths, matrices = size[2:], precise(theta)

    def centers(n: Int) -> Tensor:
        return (count_up(g, n) * 2 - (n - 1)).to(matrices.dtype) / larger(n - align_corners, 1)

    grids = meshgrid(g, list(map(centers, lengths)))[::-1]
    points = stack(g, [*map(flat, grids), flat(full_like(grids[0], 1))], 1)
    moved = unsqueeze(points, 0) @ permute(matrices, [0, 2, 1])
    return reshape(moved, [size[0], *lengths, len(lengths)])
