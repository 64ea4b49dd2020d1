"""Interpolation, and sampling on a grid."""

from typing import Any

import numpy as np

from .._arithmetic import Int, Number, Scalar, equal
from .._builder import Builder
from .._lowering_table import lowers
from .._tensor import Tensor
from .convolution import adaptive_avg_pool
from .promotion import precise
from .scalars import converted
from .sizes import along, count_up, per_axis, pick, size, sizes, where

_CUBIC = -0.75
_MODES = {"linear": "linear", "bilinear": "linear", "trilinear": "linear", "bicubic": "cubic"}


def _nearest(g: Builder, x: Tensor, dim: int, count: Int, ratio: Tensor, exact: bool) -> Tensor:
    places = count_up(g, count).to("f32")
    source = ((places + 0.5 if exact else places) * ratio.to("f32")).to("i64")
    return pick(x, dim, g.op("Min", source, size(x, dim) - 1))


def _cubic_weights(t: Tensor) -> list[Tensor]:
    def near(d: Tensor) -> Tensor:
        return ((_CUBIC + 2) * d - (_CUBIC + 3)) * d * d + 1

    def far(d: Tensor) -> Tensor:
        return ((_CUBIC * d - 5 * _CUBIC) * d + 8 * _CUBIC) * d - 4 * _CUBIC

    return [far(t + 1), near(t), near(1 - t), far(2 - t)]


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
    g: Builder, x: Tensor, dim: int, count: Int, scale: Number | None, mode: str, aligned: bool
) -> Tensor:
    """Follows PyTorch step by step, for the cases in which `Resize` rounds otherwise."""
    length = size(x, dim)
    dtype = "f64" if x.dtype == "f64" else "f32"
    ratio = g.tensor(length, dtype) / count if scale is None else g.tensor(1 / scale, dtype)
    if mode == "nearest" or mode == "nearest-exact":
        return _nearest(g, x, dim, count, ratio, mode != "nearest")
    if mode == "linear":
        ratio = where(g.tensor(equal(length, count)), 1, ratio)
    places = count_up(g, count).to(dtype)
    source = (places + 0.5) * ratio - 0.5
    if aligned:
        source = places * (g.tensor(length - 1, dtype) / g.op("Max", g.tensor(count - 1, dtype), 1))
    return _smooth(g, precise(x), dim, source, mode)


def _resize(
    g: Builder, x: Tensor, counts: list[Int], scales: list[Any], mode: str, aligned: bool
) -> Tensor:
    x = x.shaped(x.shape or (None,) * (len(counts) + 2))
    if not x.is_float and not mode.startswith("nearest"):
        g.refuse("only floats are interpolated")
    is_whole = all(isinstance(s, int | float) and s >= 1 and s % 1 == 0 for s in scales)
    if x.dtype in ("f16", "f32") and mode.startswith("nearest") and is_whole:
        factors = g.tensor(np.array([1, 1, *scales], np.float32))
        attrs = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        return g.op("Resize", x, None, factors, mode="nearest", **attrs)
    is_plain = aligned or is_whole or all(scale is None for scale in scales)
    if x.dtype in ("f16", "f32") and mode in ("linear", "cubic") and is_plain:
        placing = "align_corners" if aligned else "half_pixel"
        shape = [*sizes(x, 0, 2), *counts]
        return g.op(
            "Resize", x, None, None, shape, mode=mode, coordinate_transformation_mode=placing
        )
    for dim, (count, scale) in enumerate(zip(counts, scales), 2):
        x = _by_axis(g, x, dim, count, scale, mode, aligned)
    return x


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
) -> Tensor:
    if output_size is None:
        factors = scale_factors or g.refuse("it needs a size or a scale")
        return _resize(g, x, _scaled_sizes(g, x, factors), factors, mode, align_corners)
    counts = per_axis(output_size, count)
    given = [scales] if count == 1 else [scales_d, scales_h, scales_w][-count:]
    if any(scale is not None for scale in given):  # They need not agree with the sizes.
        for dim, (n, scale) in enumerate(zip(counts, given), 2):
            x = _by_axis(g, x, dim, n, scale, mode, align_corners)
        return x
    return _resize(g, x, counts, given, mode, align_corners)


for _count, _linear in enumerate(("linear", "bilinear", "trilinear"), 1):
    lowers(f"upsample_nearest{_count}d", mode="nearest", count=_count)(upsample)
    lowers(f"_upsample_nearest_exact{_count}d", mode="nearest-exact", count=_count)(upsample)
    lowers(f"upsample_{_linear}{_count}d", mode="linear", count=_count)(upsample)
lowers("upsample_bicubic2d", mode="cubic", count=2)(upsample)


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
    return _resize(g, x, counts, scales, _MODES.get(mode, mode), bool(align_corners))


@lowers("grid_sampler grid_sampler_2d")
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
