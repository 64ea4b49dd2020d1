"""torchvision's operators on boxes and regions, and its deformable convolution."""

import math
from typing import Any

import numpy as np

from .._arithmetic import INT_MAX, Int, Number, Scalar, smaller
from .._builder import Builder
from .._lowering_table import lowers
from .._symbolic import unsupported
from .._tensor import Tensor
from .promotion import precise
from .sizes import (
    concat,
    count_up,
    cut,
    is_nan,
    pick,
    ranked,
    reshape,
    size,
    sizes,
    unsqueeze,
    where,
)

_FLOAT32 = np.finfo(np.float32)


@lowers("torchvision::nms")
def nms(g: Builder, boxes: Tensor, scores: Tensor, iou_threshold: Number) -> Tensor:
    boxes = precise(ranked(boxes, 2))
    if not isinstance(iou_threshold, Scalar) and iou_threshold < 0:
        g.refuse("ONNX needs an `iou_threshold` that is not negative")
    # An overlap in float32 exceeds the threshold just when it exceeds the float32 below it.
    exact = g.tensor(smaller(iou_threshold, 1.0), "f64")
    nearest = exact.to("f32")
    limit = where(nearest.to("f64") > exact, nearest * (1 - float(_FLOAT32.epsneg)), nearest)
    # ONNX would swap the corners of a box that is inside out. In torchvision it overlaps nothing.
    start = cut(boxes, 1, 0, 2)
    boxes = concat([start, g.op("Max", start, cut(boxes, 1, 2, 4))], 1)
    # torchvision ranks NaN above infinity, and one NaN would upset onnxruntime's whole order.
    scores = ranked(scores, 1).to(boxes.dtype)
    scores = where(is_nan(scores), math.inf, g.op("Min", scores, float(_FLOAT32.max)))
    ranking = unsqueeze(scores, 0, 1)
    kept = g.op("NonMaxSuppression", unsqueeze(boxes, 0), ranking, [INT_MAX], unsqueeze(limit, 0))
    return pick(kept.shaped((None, 3)), 1, 2)


def _regions(rois: Tensor, scale: Number) -> tuple[Tensor, Tensor, float]:
    """The image of each region, its corners, and the constant that is yet to scale them."""
    rois = precise(ranked(rois, 2))
    images, corners = cut(rois, 1, 0, 1), cut(rois, 1, 1, 5)
    if isinstance(scale, Scalar) or scale <= 0:
        return images, corners * scale, 1.0
    return images, corners, float(scale)


@lowers("torchvision::roi_align")
def roi_align(
    g: Builder,
    x: Tensor,
    rois: Tensor,
    spatial_scale: Number,
    pooled_height: int,
    pooled_width: int,
    sampling_ratio: int,
    aligned: bool,
) -> Tensor:
    images, corners, scale = _regions(rois, spatial_scale)
    return g.op(
        "RoiAlign",
        precise(ranked(x, 4)),
        corners,
        pick(images, 1, 0).to("i64"),
        coordinate_transformation_mode="half_pixel" if aligned else "output_half_pixel",
        output_height=pooled_height,
        output_width=pooled_width,
        sampling_ratio=max(sampling_ratio, 0),
        spatial_scale=scale,
    )


@lowers("torchvision::roi_pool")
def roi_pool(
    g: Builder,
    x: Tensor,
    rois: Tensor,
    spatial_scale: Number,
    pooled_height: int,
    pooled_width: int,
) -> tuple[Tensor, Any]:
    images, corners, scale = _regions(rois, spatial_scale)
    pooled = g.op(
        "MaxRoiPool",
        precise(ranked(x, 4)),
        concat([images, corners], 1),
        pooled_shape=[pooled_height, pooled_width],
        spatial_scale=scale,
    )
    return pooled, unsupported("the places of the maxima are not supported")


@lowers("torchvision::deform_conv2d")
def deform_conv2d(
    g: Builder,
    x: Tensor,
    weight: Tensor,
    offset: Tensor,
    mask: Tensor,
    bias: Tensor,
    stride_h: Int,
    stride_w: Int,
    pad_h: Int,
    pad_w: Int,
    dilation_h: Int,
    dilation_w: Int,
    groups: Int,
    offset_groups: Int,
    use_mask: bool,
) -> Tensor:
    """Samples the input under each tap of the kernel, and multiplies the samples by the weights.

    ONNX's `DeformConv` needs constants for the groups, which torchvision derives from input sizes.
    """
    x, weight, offset = (precise(ranked(each, 4)) for each in (x, weight, offset))
    batch, channels, height, width = sizes(x)
    filters, depth, kernel_h, kernel_w = sizes(weight)
    rows, columns = sizes(offset, 2)
    images, taps = batch * offset_groups, kernel_h * kernel_w
    shifts = reshape(offset, [images, kernel_h, kernel_w, 2, rows, columns])

    def coordinates(dim: int, stride: Int, pad: Int, dilation: Int) -> Tensor:
        """Where the samples lie along one axis, which runs from -1 to 1."""
        within = count_up(g, size(weight, 2 + dim)) * dilation - pad
        starts = count_up(g, size(offset, 2 + dim)) * stride
        regular = unsqueeze(within, *range(1, 4 - dim)) + unsqueeze(starts, *range(1, 2 - dim))
        places = pick(shifts, 3, dim) + regular.to(x.dtype)
        return unsqueeze((places * 2 + 1) / size(x, 2 + dim) - 1, 5)

    across = coordinates(1, stride_w, pad_w, dilation_w)
    down = coordinates(0, stride_h, pad_h, dilation_h)
    grid = reshape(concat([across, down], 5), [images, taps, rows * columns, 2])
    planes = reshape(x, [images, channels // offset_groups, height, width])
    samples = g.op("GridSample", planes, grid)
    if use_mask:
        samples = samples * reshape(precise(mask), [images, 1, taps, rows * columns])
    kernels = reshape(weight, [groups, filters // groups, depth * taps])
    products = kernels @ reshape(samples, [batch, groups, depth * taps, rows * columns])
    return reshape(products, [batch, filters, rows, columns]) + unsqueeze(precise(bias), 1, 2)
