"""Convolution and pooling."""

import math
from typing import Any

from .._arithmetic import Int, is_constant, smaller
from .._builder import Builder
from .._lowering_table import lowers
from .._symbolic import unsupported
from .._tensor import Tensor
from .promotion import precise
from .reductions import extreme, reduce
from .sizes import (
    batched,
    count_up,
    cut,
    expand_like,
    is_nan,
    per_axis,
    permute,
    pick,
    product,
    reshape,
    size,
    sizes,
    unsqueeze,
    where,
)
from .views import pad, windows

Axes = list[int] | int


def _spatial(names: str, **options: Any) -> Any:
    """Register a lowering for one, two and three spatial axes; `?` stands for the number."""

    def register(function: Any) -> Any:
        for count in (1, 2, 3):
            lowers(names.replace("?", str(count)), count=count, **options)(function)
        return function

    return register


def _same_padding(g: Builder, weight: Tensor, dilation: list[int]) -> list[int]:
    kernel = weight.dims[2:]
    spans = [step * (n - 1) for n, step in zip(kernel, dilation) if isinstance(n, int)]
    if len(spans) != len(kernel):
        g.refuse('padding="same" needs a kernel whose size is known at conversion time')
    return [span // 2 for span in spans] + [span - span // 2 for span in spans]


@lowers("convolution _convolution _convolution_mode")
@_spatial("conv?d")
@_spatial("conv_transpose?d", transposed=True)
def convolution(
    g: Builder,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Axes,
    padding: Axes | str,
    dilation: Axes,
    groups: int,
    transposed: bool = False,
    output_padding: Axes = 0,
    count: int = 0,
) -> Tensor:
    count = count or weight.ndim - 2
    if not x.is_float:
        g.refuse("ONNX convolves only floats")
    attrs = {"strides": per_axis(stride, count), "dilations": per_axis(dilation, count)}
    if padding == "same":
        attrs["pads"] = _same_padding(g, weight, attrs["dilations"])
    else:
        attrs["pads"] = per_axis(0 if isinstance(padding, str) else padding, count) * 2
    if transposed:
        attrs["output_padding"] = per_axis(output_padding, count)
        if any(extra >= step for extra, step in zip(attrs["output_padding"], attrs["strides"])):
            g.refuse("onnxruntime needs `output_padding` to be less than `stride`")
    kind = "ConvTranspose" if transposed else "Conv"

    def convolve(x: Tensor) -> Tensor:
        result = g.op(kind, x, weight, bias, group=groups, **attrs)
        return result if result.shape else result.shaped((None,) * (count + 2))

    return batched(x, count, convolve)


def _window(count: int, kernel_size: Axes, stride: Axes, padding: Axes) -> dict[str, list[int]]:
    return {
        "kernel_shape": per_axis(kernel_size, count),
        "strides": per_axis(stride or kernel_size, count),
        "pads": per_axis(padding, count) * 2,
    }


def _ending_early(x: Tensor, attrs: dict[str, list[int]]) -> tuple[Tensor, dict[str, list[int]]]:
    """With `ceil_mode`, ONNX's inference counts a last window that lies wholly in the padding.

    PyTorch and onnxruntime do not. Where a size is static, end the axis with the window before.
    """
    count, pads = len(attrs["strides"]), list(attrs["pads"])
    for dim, step in enumerate(attrs["strides"]):
        length, before = size(x, 2 + dim), pads[dim]
        span = (attrs["kernel_shape"][dim] - 1) * attrs.get("dilations", [1] * count)[dim] + 1
        if isinstance(length, int):
            last = -((span - length - 2 * before) // step) * step - before
            if last >= length:
                end = last - step + span
                x, pads[count + dim] = cut(x, 2 + dim, 0, min(end, length)), max(end - length, 0)
    return x, attrs | {"pads": pads}


@_spatial("max_pool?d", places=False)
@_spatial("max_pool?d_with_indices", places=True)
def max_pool(
    g: Builder,
    x: Tensor,
    kernel_size: Axes,
    stride: Axes,
    padding: Axes,
    dilation: Axes,
    ceil_mode: bool,
    count: int,
    places: bool,
) -> Any:
    attrs = _window(count, kernel_size, stride, padding) | {"dilations": per_axis(dilation, count)}

    def pool(x: Tensor) -> Any:
        y, window = _ending_early(x, attrs) if ceil_mode else (x, attrs)
        results = g.ops("MaxPool", 1 + places, y, ceil_mode=ceil_mode, **window)
        if places and y.shape != x.shape:
            return results[0], unsupported("the indices are not supported for these windows")
        # ONNX counts places from the start of the tensor, and PyTorch from that of the channel.
        return (results[0], g.op("Mod", results[1], product(sizes(x, 2)))) if places else results[0]

    return batched(x, count, pool)


def _sums_rounded_up(x: Tensor, attrs: dict[str, list[int]]) -> Tensor:
    """The sum of each window, where the last may hang over the end."""
    g, axes = x.builder, zip(attrs["kernel_shape"], attrs["strides"], attrs["pads"])
    for dim, (width, step, margin) in enumerate(axes, -len(attrs["strides"])):
        length = size(x, dim)
        last_start = length + margin - 1 + min(margin + step - width, 0)
        places = windows(g, last_start // step + 1, step, width)
        padded = pad(g, x, [*[0, 0] * (-1 - dim), margin, width])
        x = reduce("ReduceSum", pick(padded, dim, places), dim)
    return x


@_spatial("avg_pool?d")
def avg_pool(
    g: Builder,
    x: Tensor,
    kernel_size: Axes,
    stride: Axes,
    padding: Axes,
    ceil_mode: bool,
    count_include_pad: bool,
    count: int,
    divisor_override: int | None = None,
) -> Tensor:
    if not x.is_float:
        g.refuse("ONNX averages only floats")
    attrs = _window(count, kernel_size, stride, padding)
    if divisor_override is not None and ceil_mode:
        return _sums_rounded_up(precise(x), attrs) / divisor_override
    flags = {
        "ceil_mode": ceil_mode,
        "count_include_pad": count_include_pad or bool(divisor_override),
    }

    def pool(x: Tensor) -> Tensor:
        x, window = _ending_early(x, attrs) if ceil_mode else (x, attrs)
        return g.op("AveragePool", x, **window, **flags)

    result = batched(x, count, pool)
    if not divisor_override:
        return result
    return result * (math.prod(attrs["kernel_shape"]) / divisor_override)


def _adaptive_windows(g: Builder, length: Int, count: Int) -> tuple[Tensor, Tensor]:
    """The places in each window, padded to one width, and where each window ends."""
    index = unsqueeze(count_up(g, count), 1)
    width = smaller((length + count - 1) // count + 1, length)
    return index * length / count + count_up(g, width), ((index + 1) * length + (count - 1)) / count


def _even_kernel(x: Tensor, output_size: list[Int]) -> list[int] | None:
    pairs = [(size(x, dim), n) for dim, n in enumerate(output_size, -len(output_size))]
    kernel = [
        a // b for a, b in pairs if isinstance(a, int) and isinstance(b, int) and b and not a % b
    ]
    return kernel if len(kernel) == len(pairs) else None


@_spatial("adaptive_avg_pool?d")
@lowers("_adaptive_avg_pool2d", count=2)
@lowers("_adaptive_avg_pool3d", count=3)
def adaptive_avg_pool(g: Builder, x: Tensor, output_size: list[Int] | int, count: int) -> Tensor:
    wanted = per_axis(output_size, count)
    if all(is_constant(n, 1) for n in wanted):
        if x.rank == count + 2 and x.dtype != "f64":
            return g.op("GlobalAveragePool", x)
        return reduce("ReduceMean", x, list(range(-count, 0)), True)
    can_pool = x.rank in (count + 1, count + 2) and x.dtype != "f64"
    if can_pool and (kernel := _even_kernel(x, wanted)):
        return avg_pool(g, x, kernel, kernel, 0, False, True, count)
    y = precise(x)
    for dim, n in enumerate(wanted, -count):
        places, ends = _adaptive_windows(g, size(y, dim), n)
        inside = unsqueeze(places < ends, *range(2, 1 - dim))
        values = where(inside, pick(y, dim, g.op("Min", places, ends - 1)), 0)
        y = reduce("ReduceSum", values, dim) / reduce("ReduceSum", inside.to(y.dtype), 1)
    return y


@_spatial("adaptive_max_pool?d")
def adaptive_max_pool(g: Builder, x: Tensor, output_size: list[Int] | int, count: int) -> Any:
    area = product(sizes(x, -count))
    origins = expand_like(reshape(count_up(g, area), sizes(x, -count)), x)
    for dim, n in enumerate(per_axis(output_size, count), -count):
        is_global = is_constant(n, 1)
        if not is_global:
            places, ends = _adaptive_windows(g, size(x, dim), n)
            x, origins = (pick(y, dim, g.op("Min", places, ends - 1)) for y in (x, origins))
        # PyTorch takes the last NaN, or else the first of the largest numbers.
        last_nan = reduce("ReduceMax", where(is_nan(x), origins, -1), dim, is_global)
        is_largest = x.equals(extreme(g, x, "Max", dim, True))
        first = reduce("ReduceMin", where(is_largest, origins, area), dim, is_global)
        x, origins = extreme(g, x, "Max", dim, is_global), where(last_nan < 0, first, last_nan)
    return x, origins


@lowers("im2col")
def im2col(
    g: Builder, x: Tensor, kernel_size: Axes, dilation: Axes, padding: Axes, stride: Axes
) -> Tensor:
    kernel, gaps, pads, steps = (per_axis(v, 2) for v in (kernel_size, dilation, padding, stride))

    def columns(x: Tensor) -> Tensor:
        y = pad(g, x, [pads[1], pads[1], pads[0], pads[0]])
        for dim in (1, 0):
            count = (size(y, 2 + dim) - gaps[dim] * (kernel[dim] - 1) - 1) // steps[dim] + 1
            y = pick(y, 2 + dim, windows(g, count, steps[dim], kernel[dim], gaps[dim]))
        y = permute(y, [0, 1, 3, 5, 2, 4])
        return reshape(y, [size(y, 0), product(sizes(y, 1, 4)), product(sizes(y, 4))])

    return batched(x, 2, columns)


@lowers("col2im")
def col2im(
    g: Builder,
    x: Tensor,
    output_size: list[Int],
    kernel_size: Axes,
    dilation: Axes,
    padding: Axes,
    stride: Axes,
) -> Tensor:
    attrs = {"dilations": per_axis(dilation, 2), "strides": per_axis(stride, 2)}
    operands = per_axis(output_size, 2), per_axis(kernel_size, 2)
    return batched(
        x, 1, lambda x: g.op("Col2Im", x, *operands, pads=per_axis(padding, 2) * 2, **attrs)
    )
