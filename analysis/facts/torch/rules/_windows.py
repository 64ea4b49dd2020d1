"""Rules for operators on spatial axes: convolution, pooling and resampling."""

import math
from typing import Any

from ... import sizes
from ..arguments import (
    Call,
    Dim,
    Shape,
    Undecided,
    dim_of,
    is_list,
    is_positive,
    items_of,
    size,
    unknown,
)
from ._registry import index, rule, same


def _spatial_rank(call: Call) -> int:
    return int(call.schema.kind.removesuffix("_with_indices").removesuffix("_aa")[-2])


def _each_axis(value: Any, count: int) -> list[Any]:
    values = value if is_list(value) else [value]
    if len(values) not in (1, count):
        raise Undecided
    return values * count if len(values) == 1 else values


def _per_axis(value: Any, count: int) -> list[Dim]:
    return list(map(dim_of, _each_axis(value, count)))


def _reach(kernel: Dim, dilation: Dim) -> Dim:
    return sizes.add(sizes.multiply(sizes.subtract(kernel, 1), dilation), 1)


def _slack(length: Dim, kernel: Dim, padding: Dim, dilation: Dim) -> Dim:
    """How far a window can move."""
    return sizes.subtract(sizes.total((length, padding, padding)), _reach(kernel, dilation))


def _windows(length: Dim, kernel: Dim, stride: Dim, padding: Dim, dilation: Dim) -> Dim:
    return sizes.add(sizes.floor_divide(_slack(length, kernel, padding, dilation), stride), 1)


def _windows_rounded_up(length: Dim, kernel: Dim, stride: Dim, padding: Dim, dilation: Dim) -> Dim:
    """The last window may hang over the end, but does not start in the padding there."""
    count = sizes.add(sizes.ceil_divide(_slack(length, kernel, padding, dilation), stride), 1)
    return sizes.minimum(count, sizes.ceil_divide(sizes.add(length, padding), stride))


def _spread(length: Dim, kernel: Dim, stride: Dim, padding: Dim, dilation: Dim, extra: Dim) -> Dim:
    start = sizes.multiply(sizes.subtract(length, 1), stride)
    return sizes.total((start, _reach(kernel, dilation), extra, sizes.multiply(padding, -2)))


def _convolved(call: Call, count: int, is_transposed: bool) -> Shape:
    shape, padding = call.shape, call["padding"]
    weight, lengths = call[1].shape or unknown(count + 2), shape[-count:]
    given = call["stride"], 0 if padding == "valid" else padding, call["dilation"]
    steps = [_per_axis(value, count) for value in given]
    if is_transposed:
        channels = sizes.multiply(weight[1], size(call["groups"]))
        lengths = map(
            _spread, lengths, weight[2:], *steps, _per_axis(call["output_padding"], count)
        )
    else:
        channels = weight[0]
        lengths = lengths if padding == "same" else map(_windows, lengths, weight[2:], *steps)
    # An input without channels gives a result without any.
    has_input = is_positive(shape[-count - 1]) or is_positive(weight[0 if is_transposed else 1])
    result = (*shape[: -count - 1], channels if has_input else None, *lengths)
    return result if len(result) == len(shape) else unknown(len(shape))


rule("conv1d conv2d conv3d")(lambda call: _convolved(call, _spatial_rank(call), False))
rule("conv_transpose1d conv_transpose2d conv_transpose3d")(
    lambda call: _convolved(call, _spatial_rank(call), True)
)


@rule("convolution _convolution _convolution_mode")
def convolution(call: Call) -> Shape:
    is_transposed = call.get("transposed", False)
    if not isinstance(is_transposed, bool):
        return unknown(len(call.shape))
    return _convolved(call, len(call.shape) - 2, is_transposed)


@rule("max_pool1d max_pool2d max_pool3d avg_pool1d avg_pool2d avg_pool3d")
@rule("max_pool1d_with_indices max_pool2d_with_indices max_pool3d_with_indices", same, index)
def pooled(call: Call) -> Shape:
    count, shape, kernel = _spatial_rank(call), call.shape, call["kernel_size"]
    if not isinstance(call["ceil_mode"], bool):
        return *shape[:-count], *unknown(count)
    given = kernel, call["stride"] or kernel, call["padding"], call.get("dilation", 1)
    windows = _windows_rounded_up if call["ceil_mode"] else _windows
    return *shape[:-count], *map(windows, shape[-count:], *(_per_axis(v, count) for v in given))


def _scaled(length: Dim, scale: Any) -> Dim:
    if type(scale) is not float:
        return None
    if type(length) is int:
        return math.floor(length * scale)
    numerator, denominator = scale.as_integer_ratio()
    is_exact = denominator <= sizes.MOST_EXACT_DENOMINATOR  # Otherwise the product is rounded.
    return sizes.floor_divide(sizes.multiply(length, numerator), denominator) if is_exact else None


@rule("""
    adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d upsample_nearest1d
    upsample_nearest2d upsample_nearest3d upsample_linear1d upsample_bilinear2d upsample_bicubic2d
    upsample_trilinear3d _upsample_nearest_exact1d _upsample_nearest_exact2d
    _upsample_nearest_exact3d _upsample_bilinear2d_aa _upsample_bicubic2d_aa
    _adaptive_avg_pool2d _adaptive_avg_pool3d max_unpool2d max_unpool3d
""")
@rule("adaptive_max_pool1d adaptive_max_pool2d adaptive_max_pool3d", same, index)
def resized(call: Call) -> Shape:
    count, shape = _spatial_rank(call), call.shape
    if call["output_size"] is None:
        scales = _each_axis(call["scale_factors"], count)
        return *shape[:-count], *map(_scaled, shape[-count:], scales)
    return *shape[:-count], *_per_axis(call["output_size"], count)


@rule("__interpolate")
def interpolated(call: Call) -> Shape:
    return *call.shape[:2], *_per_axis(call["size"], len(call.shape) - 2)


@rule("affine_grid_generator")
def affine_grid(call: Call) -> Shape:
    batch, _, *lengths = map(size, items_of(call["size"]))
    return batch, *lengths, len(lengths)


@rule("grid_sampler grid_sampler_2d grid_sampler_3d")
def sampled(call: Call) -> Shape:
    return *call.shape[:2], *(call[1].shape or unknown(len(call.shape)))[1:-1]


@rule("im2col")
def columns(call: Call) -> Shape:
    *batch, channels, height, width = call.shape
    steps = [_per_axis(call[name], 2) for name in ("kernel_size", "stride", "padding", "dilation")]
    count = sizes.product(map(_windows, (height, width), *steps))
    return *batch, sizes.product((channels, *steps[0])), count


@rule("col2im")
def folded(call: Call) -> Shape:
    *batch, rows, _ = call.shape
    channels = sizes.floor_divide(rows, sizes.product(_per_axis(call["kernel_size"], 2)))
    return *batch, channels, *_per_axis(call["output_size"], 2)
