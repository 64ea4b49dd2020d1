"""Convolutions, pools and resizing."""

import math
import struct
from collections.abc import Callable
from typing import NamedTuple

from .....dialects.core.types import Dim
from ... import sizes
from ...lattice import Shape
from ..node import Misfit, NotKnown, OnnxNode
from ._registry import rule


class _Window(NamedTuple):
    """How a kernel moves along one axis."""

    size: Dim
    reach: Dim
    """The length that the dilated kernel covers."""
    stride: int
    dilation: int
    before: int
    after: int

    @property
    def slack(self) -> Dim:
        """How far the kernel can move."""
        return sizes.add(self.size, sizes.subtract(self.before + self.after, self.reach))


def _windows(node: OnnxNode, image: Shape, kernel: Shape) -> list[_Window]:
    count, attrs = len(image), node.attrs
    if len(kernel) != count:
        raise Misfit
    strides, dilations = (attrs.get(name) or [1] * count for name in ("strides", "dilations"))
    pads = attrs.get("pads") or [0] * 2 * count
    reaches = [sizes.add(sizes.multiply(k, d), 1 - d) for k, d in zip(kernel, dilations)]
    columns = image, reaches, strides, dilations, pads[:count], pads[count:]
    return [_Window(*row) for row in zip(*columns, strict=True)]


def _lengths(node: OnnxNode, windows: list[_Window], length: Callable[[_Window], Dim]) -> Shape:
    """The sizes of the result, where `length` holds for explicit padding."""
    padding = node.attrs.get("auto_pad", "NOTSET")
    if padding == "NOTSET":
        return tuple(map(length, windows))
    if any(w.before or w.after for w in windows) or node.attrs.get("ceil_mode"):
        return (None,) * len(windows)
    if padding == "VALID":
        return tuple(map(length, windows))
    return tuple(sizes.ceil_divide(w.size, w.stride) if w.dilation == 1 else None for w in windows)


def _positions(window: _Window) -> Dim:
    return sizes.add(sizes.floor_divide(window.slack, window.stride), 1)


def _convolution(node: OnnxNode, position: int) -> tuple[Dim, Shape, list[_Window]]:
    """The batch size, the shape of the weights, which are at `position`, and the windows."""
    known = node.shape_if_known(0) or node.shape(position)
    source, weights = node.shape(0, len(known)), node.shape(position, len(known))
    kernel = tuple(node.attrs.get("kernel_shape") or weights[2:])
    return source[0], weights, _windows(node, source[2:], kernel)


@rule("Conv")
@rule("ConvInteger", "i32")
@rule("QLinearConv", 7)
def _(node: OnnxNode) -> Shape:
    batch, weights, windows = _convolution(node, 3 if node.kind == "onnx::QLinearConv" else 1)
    return batch, weights[0], *_lengths(node, windows, _positions)


@rule("ConvTranspose")
def _(node: OnnxNode) -> Shape:
    (batch, weights, windows), attrs = _convolution(node, 1), node.attrs
    channels = sizes.multiply(weights[1], attrs.get("group", 1))
    if "output_shape" in attrs:
        image = attrs["output_shape"]
        return batch, channels, *(image if len(image) == len(windows) else [None] * len(windows))
    padding = attrs.get("auto_pad", "NOTSET")

    def length(window: _Window, extra: int) -> Dim:
        size, reach, stride, _, before, after = window
        if padding != "NOTSET" and (before or after):
            return None
        if padding in ("NOTSET", "VALID"):
            margin = sizes.add(reach, extra - stride - before - after)
            return sizes.add(sizes.multiply(size, stride), margin)
        is_covered = not extra and sizes.is_at_most(stride, reach)
        return sizes.multiply(size, stride) if is_covered else None

    extras = attrs.get("output_padding") or [0] * len(windows)
    return batch, channels, *(length(*pair) for pair in zip(windows, extras, strict=True))


def _pooled_down(window: _Window, least_size: int) -> Dim:
    """The division rounds towards zero, so a kernel that is a little too long still fits once."""
    count, stride = _positions(window), window.stride
    least_slack = window._replace(size=least_size).slack
    if stride == 1 or sizes.is_at_most(0, least_slack) or sizes.is_at_most(0, window.slack):
        return count
    if sizes.is_less(-stride, least_slack):
        return sizes.maximum(count, 1)
    rounded_up = sizes.add(sizes.ceil_divide(window.slack, stride), 1)
    return sizes.maximum(count, sizes.minimum(rounded_up, 1))


def _pooled_up(window: _Window) -> Dim:
    """A window that would start in the padding is dropped, which onnx does not always know."""
    count = sizes.add(sizes.ceil_divide(window.slack, window.stride), 1)
    starts = sizes.ceil_divide(sizes.add(window.size, window.before), window.stride)
    if type(window.slack) is int and (window.slack < 0 or sizes.is_less(starts, count)):
        return None
    return sizes.minimum(count, starts)


@rule("MaxPool AveragePool LpPool", 0, "i64")
def _(node: OnnxNode) -> Shape:
    kernel = tuple(node.attrs["kernel_shape"])
    batch, channels, *image = node.shape(0, len(kernel) + 2)
    windows = _windows(node, tuple(image), kernel)
    if node.attrs.get("ceil_mode"):
        return batch, channels, *_lengths(node, windows, _pooled_up)
    least_size = 1 if sizes.is_less(0, batch) else 0  # Only an empty batch may have empty images.
    return batch, channels, *_lengths(node, windows, lambda w: _pooled_down(w, least_size))


@rule("GlobalAveragePool GlobalMaxPool GlobalLpPool")
def _(node: OnnxNode) -> Shape:
    batch, channels, *image = node.shape(0)
    return batch, channels, *[1] * len(image)


_FINEST_SCALE = 16
"""A scale that is a multiple of one over this multiplies a size in float32 without rounding."""


def _scaled(size: Dim, scale: float) -> Dim:
    """onnxruntime multiplies in float32 and onnx in float64, so 0.7 of 10 is 7 or 6."""
    if type(size) is int:
        (rounded,) = struct.unpack("f", struct.pack("f", size * scale))
        return math.floor(rounded) if math.floor(rounded) == math.floor(size * scale) else None
    numerator, denominator = scale.as_integer_ratio()
    if denominator > _FINEST_SCALE:
        return None
    return sizes.floor_divide(sizes.multiply(size, numerator), denominator)


def _resized(node: OnnxNode, dims: Shape) -> Shape:
    attrs = node.attrs
    if node.has(3) and node.shape_if_known(3) != (0,):
        if attrs.get("keep_aspect_ratio_policy", "stretch") != "stretch":
            raise NotKnown
        return node.items(3)
    if attrs.get("coordinate_transformation_mode") == "tf_crop_and_resize":
        raise NotKnown
    position = 1 if node.kind == "onnx::Upsample" or node.opset < 11 else 2
    scales = attrs.get("scales") or node.weight(position).numpy().tolist()
    return tuple(_scaled(*pair) for pair in zip(dims, scales, strict=True))


@rule("Resize Upsample")
def _(node: OnnxNode) -> Shape:
    dims = list(node.shape(0))
    axes = node.attrs.get("axes") or range(len(dims))
    try:
        resized = _resized(node, tuple(dims[axis] for axis in axes))
    except NotKnown:
        resized = (None,) * len(axes)
    for axis, dim in zip(axes, resized, strict=True):
        dims[axis] = dim
    return tuple(dims)
