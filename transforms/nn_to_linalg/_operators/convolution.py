"""Convolutions in any number of dimensions, grouped and transposed."""

from collections.abc import Sequence
from functools import reduce

from xdsl.dialects.linalg import ops as linalg

from .._pattern_table import onnx
from .._scalars import ScalarValue
from .._sizes import Size, equal, larger
from .._structured import LinalgBuilder, loops
from .._tensors import TensorValue
from ._windows import (
    Ints,
    WindowAxis,
    auto_padded,
    is_same_padding,
    places,
    stated_windows,
    steps,
    trimmed,
)
from .products import multiply_add


def _with_kernel(
    b: LinalgBuilder, x: TensorValue, weights: TensorValue, kernel_shape: Ints, group: int
) -> TensorValue:
    b.check(
        x.rank == weights.rank > 2 and x.dtype == weights.dtype and group > 0,
        "its operands do not fit",
    )
    return b.fitted(weights, [*weights.sizes[:2], *kernel_shape]) if kernel_shape else weights


def _convolve(
    b: LinalgBuilder,
    x: TensorValue,
    weights: TensorValue,
    bias: TensorValue | None,
    group: int,
    windows: Sequence[WindowAxis],
) -> TensorValue:
    """`x` is padded already."""
    (batch, _, *image), (filters, channels, *kernel) = x.sizes, weights.sizes
    b.check(
        equal(filters % group, 0) if group > 1 else True, "its groups do not divide its filters"
    )
    x = b.fitted(x, [batch, channels * group, *image])
    lengths = [w.slack // w.stride + 1 for w in windows]
    x, sizes = trimmed(b, x, windows, lengths), [batch, filters, *lengths]
    if bias is None:
        into = b.full(sizes, 0, x.dtype)
    else:
        into = b.expand(b.reshape(b.fitted(bias, [filters]), [filters, *[1] * len(image)]), sizes)

    groups = [group] if group > 1 else []
    x = b.reshape(x, [batch, *groups, channels, *x.sizes[2:]])
    weights = b.reshape(weights, [*groups, filters // group, channels, *kernel])
    into = b.reshape(into, [batch, *groups, filters // group, *lengths])
    if len(image) == 2 and not b.are_fills(x, weights):
        named = linalg.Conv2DNgchwGfchwOp if groups else linalg.Conv2DNchwFchwOp
        return b.reshape(b.named(named, [x, weights], into, **steps(windows)), sizes)
    every = loops(into.rank + 1 + len(image))
    (n, *g, f), outputs = every[: into.rank - len(image)], every[into.rank - len(image) : into.rank]
    c, *offsets = every[into.rank :]
    reads = [(x, [n, *g, c, *places(windows, outputs, offsets)]), (weights, [*g, f, c, *offsets])]
    return b.reshape(b.accumulate(reads, into, 1 + len(image), multiply_add), sizes)


@onnx("Conv", in_f32=True)
def conv(
    b: LinalgBuilder,
    x: TensorValue,
    weights: TensorValue,
    bias: TensorValue | None = None,
    *,
    auto_pad: str,
    group: int,
    kernel_shape: Ints = (),
    strides: Ints = (),
    dilations: Ints = (),
    pads: Ints = (),
) -> TensorValue:
    weights = _with_kernel(b, x, weights, kernel_shape, group)
    windows = auto_padded(
        stated_windows(x.sizes[2:], weights.sizes[2:], strides, dilations, pads), auto_pad
    )
    for window in windows:
        b.check(window.slack >= 0, "its kernel is larger than its input")
    x = b.pad(x, [0, 0, *(w.before for w in windows)], [0, 0, *(w.after for w in windows)], 0)
    return _convolve(b, x, weights, bias, group, windows)


def _spread(
    b: LinalgBuilder, x: TensorValue, windows: Sequence[WindowAxis], lengths: Sequence[Size]
) -> TensorValue:
    """`x` with zeros between its elements and around them, for a plain convolution to run over."""

    def element(*position: ScalarValue) -> ScalarValue:
        n, c, *at = position
        shifted = [i + (w.before - w.reach + 1) for i, w in zip(at, windows)]
        is_held = [
            (i >= 0) & (i % w.stride).equals(0) & (i // w.stride < w.size)
            for i, w in zip(shifted, windows)
        ]
        source = [held.select(i // w.stride, 0) for held, i, w in zip(is_held, shifted, windows)]
        return reduce(ScalarValue.__and__, is_held).select(b.element(x, [n, c, *source]), 0)

    image = [length + (w.reach - 1) for length, w in zip(lengths, windows)]
    return b.generate([*x.sizes[:2], *image], element)


def _mirrored(b: LinalgBuilder, weights: TensorValue, group: int) -> TensorValue:
    """The kernels backwards, and with the two axes of channels swapped within each group."""
    inputs, outputs, *kernel = weights.sizes
    b.check(equal(inputs % group, 0), "its groups do not divide its channels")

    def element(*position: ScalarValue) -> ScalarValue:
        f, c, *at = position
        backwards = [size - 1 - i for size, i in zip(kernel, at)]
        return b.element(weights, [f // outputs * (inputs // group) + c, f % outputs, *backwards])

    return b.generate([outputs * group, inputs // group, *kernel], element)


@onnx("ConvTranspose", in_f32=True)
def conv_transpose(
    b: LinalgBuilder,
    x: TensorValue,
    weights: TensorValue,
    bias: TensorValue | None = None,
    *,
    auto_pad: str,
    group: int,
    kernel_shape: Ints = (),
    strides: Ints = (),
    dilations: Ints = (),
    pads: Ints = (),
    output_padding: Ints = (),
    output_shape: Ints = (),
) -> TensorValue:
    weights = _with_kernel(b, x, weights, kernel_shape, group)
    windows = stated_windows(x.sizes[2:], weights.sizes[2:], strides, dilations, pads)
    count, is_same = len(windows), is_same_padding(windows, auto_pad)
    b.check(
        {len(output_padding), len(output_shape)} <= {0, count},
        "its attributes do not fit its input",
    )
    lengths: list[Size] = []
    for axis, (w, extra) in enumerate(zip(windows, output_padding or [0] * count)):
        b.check(w.size > 0, "its image is empty")
        whole = (w.size - 1) * w.stride + (w.reach + extra)
        if output_shape or is_same:
            cut = whole - output_shape[axis] if output_shape else w.reach + extra - w.stride
            w = windows[axis] = w.padded_by(larger(cut, 0), auto_pad == "SAME_UPPER")
        lengths.append(output_shape[axis] if output_shape else whole - (w.before + w.after))
        b.check(lengths[-1] > 0, "its pads leave nothing")
    x = _spread(b, x, windows, lengths)
    plain = [
        WindowAxis(size, w.kernel, 1, w.dilation, 0, 0) for size, w in zip(x.sizes[2:], windows)
    ]
    return _convolve(b, x, _mirrored(b, weights, group), bias, group, plain)
