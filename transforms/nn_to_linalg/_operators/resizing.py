"""`Resize`, one axis at a time. Coordinates are computed in f32, in onnxruntime's order."""

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
from xdsl.dialects import math

from .._pattern_table import onnx
from .._refusals import CannotLower
from .._scalars import ScalarValue
from .._sizes import Size, all_of, equal, from_front, replaced
from .._structured import LinalgBuilder
from .._tensors import TensorValue
from .._types import FLOATS, INDEX
from ._arithmetic import absolute

_LARGEST_SCALE = 2**32


class _Scaling(NamedTuple):
    """The old size, the new one, and the scale, all as floats."""

    old: ScalarValue
    new: ScalarValue
    scale: ScalarValue


def _half_pixel(at: ScalarValue, axis: _Scaling) -> ScalarValue:
    return (at + 0.5) / axis.scale - 0.5


_SOURCES: dict[str, Callable[[ScalarValue, _Scaling], ScalarValue]] = {
    "asymmetric": lambda at, axis: at / axis.scale,
    "half_pixel": _half_pixel,
    "pytorch_half_pixel": lambda at, axis: (axis.new > 1).select(_half_pixel(at, axis), 0),
    "align_corners": lambda at, axis: at * (axis.old - 1) / (axis.new - 1).max(1),
    "half_pixel_symmetric": lambda at, axis: (
        axis.old / 2 * (1 - axis.new / (axis.scale * axis.old)) + (at + 0.5) / axis.scale - 0.5
    ),
}
_ROUNDINGS: dict[str, Callable[[ScalarValue], ScalarValue]] = {
    "floor": lambda x: x.apply(math.FloorOp),
    "ceil": lambda x: x.apply(math.CeilOp),
    "round_prefer_floor": lambda x: (x - 0.5).apply(math.CeilOp),
    "round_prefer_ceil": lambda x: (x + 0.5).apply(math.FloorOp),
}

Taps = list[tuple[ScalarValue, ScalarValue]]
"""The positions that an element is mixed from, and their weights."""


def _linear(source: ScalarValue, last: ScalarValue) -> Taps:
    source = source.clamp(0, last)
    below = source.apply(math.FloorOp)
    return [(below, 1 - (source - below)), (below + 1, source - below)]


def _cubic(source: ScalarValue, last: ScalarValue, a: float, excludes_outside: bool) -> Taps:
    taps: Taps = []
    for offset in (-1, 0, 1, 2):
        place = source.apply(math.FloorOp) + offset
        d = absolute(source - place)
        is_near = offset in (0, 1)
        weight = (
            ((a + 2) * d - (a + 3)) * d * d + 1 if is_near else ((d - 5) * d + 8) * d * a - 4 * a
        )
        is_inside = (place >= 0) & (place <= last)
        taps.append((place, is_inside.select(weight, 0) if excludes_outside else weight))
    whole = reduce(operator.add, (weight for _, weight in taps))
    return [(place, weight / whole) for place, weight in taps] if excludes_outside else taps


def _real(b: LinalgBuilder, number: ScalarValue | float) -> ScalarValue:
    return number.to("f32") if isinstance(number, ScalarValue) else b.scalar(number, "f32")


def _targets(
    b: LinalgBuilder, old: Sequence[Size], scales: TensorValue | None, sizes: TensorValue | None
) -> list[tuple[Size, ScalarValue | float | None]]:
    """The new size of each axis, and its scale if that is given."""
    given = sizes if sizes and sizes.count != 0 else scales
    if given is None or given.count == 0:
        raise CannotLower("it has neither scales nor sizes")
    if given is sizes:
        return [(size, None) for size in b.integers(b.fitted(given, [len(old)]))]
    given = b.fitted(given, [len(old)])
    factors = (
        given.known("") if given.constant else [b.element(given, [k]) for k in range(len(old))]
    )

    def scaled(size: Size, factor: ScalarValue | float) -> Size:
        b.check((factor > 0) & (factor < _LARGEST_SCALE), "a scale is out of range")
        if isinstance(size, ScalarValue) or isinstance(factor, ScalarValue):
            return size if factor == 1 else (_real(b, size) * factor).apply(math.FloorOp).to(INDEX)
        return int(np.float32(size) * np.float32(factor))

    return [(scaled(size, factor), factor) for size, factor in zip(old, factors)]


@onnx("Resize", in_f32=True)
def resize(
    b: LinalgBuilder,
    x: TensorValue,
    roi: TensorValue | None = None,
    scales: TensorValue | None = None,
    sizes: TensorValue | None = None,
    *,
    mode: str,
    coordinate_transformation_mode: str,
    nearest_mode: str,
    cubic_coeff_a: float,
    exclude_outside: int,
    extrapolation_value: float,
    antialias: int,
    keep_aspect_ratio_policy: str,
    axes: Sequence[int] = (),
) -> TensorValue:
    for name, value, is_covered in (
        ("mode", mode, mode == "nearest" or (mode in ("linear", "cubic") and x.dtype in FLOATS)),
        ("coordinates", coordinate_transformation_mode, coordinate_transformation_mode in _SOURCES),
        ("rounding", nearest_mode, nearest_mode in _ROUNDINGS),
        ("antialias", antialias, not antialias or mode == "nearest"),
        (
            "aspect ratio",
            keep_aspect_ratio_policy,
            keep_aspect_ratio_policy == "stretch" or not sizes,
        ),
    ):
        b.check(is_covered, f"{name} = {value!r} is not covered for {x.dtype}")
    if coordinate_transformation_mode == "align_corners" and scales:
        scales.known("scales")  # Where a size times its scale is not whole, the runtimes disagree.
    axes = [from_front(axis, x.rank) for axis in axes or range(x.rank)]
    old = [x.sizes[axis] for axis in axes]
    targets = _targets(b, old, scales, sizes)
    # onnxruntime and PyTorch copy a tensor whose shape stays, whatever the scales.
    stays = all_of(equal(size, new) for size, (new, _) in zip(old, targets))

    def along(
        x: TensorValue, axis: int, new: Size, factor: ScalarValue | float | None
    ) -> TensorValue:
        size = x.sizes[axis]
        b.check((new >= 0) & ((size > 0) | equal(new, 0)), "it cannot make that size")

        def element(*at: ScalarValue) -> ScalarValue:
            before, after, here = _real(b, size), _real(b, new), at[axis].to("f32")
            scale = after / before if factor is None else _real(b, factor)
            source = _SOURCES[coordinate_transformation_mode](here, _Scaling(before, after, scale))
            source = stays.select(here, source) if isinstance(stays, ScalarValue) else source

            def read(place: ScalarValue) -> ScalarValue:
                return b.element(x, replaced(at, axis, place.to(INDEX).clamp(0, size - 1)))

            if mode == "nearest":
                return read(_ROUNDINGS[nearest_mode](source))
            if mode == "linear":
                taps = _linear(source, before - 1)
            else:
                taps = _cubic(source, before - 1, cubic_coeff_a, bool(exclude_outside))
            return reduce(
                operator.add, (read(place) * weight.to(x.dtype) for place, weight in taps)
            )

        return b.generate(replaced(x.sizes, axis, new), element)

    for axis, size, (new, factor) in zip(axes, old, targets):
        if stays is not True and not (new == size and factor in (None, 1)):
            x = along(x, axis, new, factor)
    return x
