"""ONNX operators in numpy. The types of the results are known, so a kernel need not check them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, cast

import numpy as np
import numpy.typing as npt

from ....dialects.core.dtypes import BY_ONNX_CODE
from .node import NotKnown, OnnxNode

Array = npt.NDArray[Any]
Shapes = Sequence[tuple[int, ...]]
Kernel = Callable[[OnnxNode, Sequence[Array], Shapes], Any]
"""Takes the node, its operands and the shapes of its results. Gives an array, or a list of them."""


def _slice(node: OnnxNode, arrays: Sequence[Array], shapes: Shapes) -> Array:
    index = [slice(None)] * arrays[0].ndim
    for axis, start, end, step in node.constant_cuts():
        index[axis] = slice(start, end, step)
    return arrays[0][tuple(index)]


def _split(node: OnnxNode, arrays: Sequence[Array], shapes: Shapes) -> list[Array]:
    axis = int(node.attrs.get("axis", 0))
    return np.split(arrays[0], np.cumsum([shape[axis] for shape in shapes[:-1]], dtype=int), axis)


def _fill(node: OnnxNode, arrays: Sequence[Array], shapes: Shapes) -> Array:
    value = node.attrs["value"].numpy() if "value" in node.attrs else np.zeros(1, np.float32)
    return np.broadcast_to(value.reshape(()), shapes[0])


def _triangle(node: OnnxNode, arrays: Sequence[Array], shapes: Shapes) -> Array:
    (diagonal,) = node.constants(1) or (0,)
    return (np.triu if node.attrs.get("upper", 1) else np.tril)(arrays[0], diagonal)


def _pad(node: OnnxNode, arrays: Sequence[Array], shapes: Shapes) -> Array:
    array, mode = arrays[0], node.attrs.get("mode", "constant")
    amounts, axes = node.constants(1, "pads") or (), node.constants(3) or range(array.ndim)
    margins = [(0, 0)] * array.ndim
    for axis, before, after in zip(axes, amounts[: len(axes)], amounts[len(axes) :], strict=True):
        margins[axis] = before, after
    cuts = (slice(max(-a, 0), max(n + min(b, 0), 0)) for n, (a, b) in zip(array.shape, margins))
    array, widths = array[tuple(cuts)], np.maximum(margins, 0)
    if mode == "constant":
        filler = arrays[2] if node.has(2) else np.array(node.attrs.get("value", 0), array.dtype)
        return np.pad(array, widths, constant_values=filler.reshape(()))
    if mode not in ("edge", "reflect", "wrap") or np.min(margins) < 0:
        raise NotKnown
    if mode != "edge" and (widths.max(1) >= array.shape).any():
        raise NotKnown  # onnxruntime does not go round a second time, as numpy would.
    return np.pad(array, widths, mode)


def _element_index(node: OnnxNode, arrays: Sequence[Array]) -> tuple[Array, ...]:
    """The items that `GatherElements` reads, or `ScatterElements` writes."""
    index: list[Any] = list(np.indices(arrays[1].shape))
    index[node.attrs.get("axis", 0)] = arrays[1]
    return tuple(index)


def _slice_index(node: OnnxNode, arrays: Sequence[Array]) -> tuple[Array, ...]:
    """The slices that `GatherND` reads, or `ScatterND` writes."""
    batches = np.indices(arrays[1].shape[:-1])[: node.attrs.get("batch_dims", 0)]
    if arrays[0].shape[: len(batches)] != arrays[1].shape[: len(batches)]:
        raise NotKnown
    return *batches, *np.moveaxis(arrays[1], -1, 0)


def _scatter(index_of: Callable[[OnnxNode, Sequence[Array]], tuple[Array, ...]]) -> Kernel:
    def kernel(node: OnnxNode, arrays: Sequence[Array], shapes: Shapes) -> Array:
        result, index = arrays[0].copy(), index_of(node, arrays)
        is_written = np.zeros(result.shape, bool)
        is_written[index] = True
        # Which of two writes to one item lasts is left to the runtime.
        is_plain = is_written.sum() == arrays[2].size and result[index].shape == arrays[2].shape
        if not is_plain or node.attrs.get("reduction", "none") != "none":
            raise NotKnown
        result[index] = arrays[2]
        return result

    return kernel


def _depth_to_space(node: OnnxNode, arrays: Sequence[Array], shapes: Shapes) -> Array:
    (batch, _, height, width), block = arrays[0].shape, node.attrs["blocksize"]
    if node.attrs.get("mode", "DCR") == "DCR":
        blocks = arrays[0].reshape(batch, block, block, -1, height, width)
        return blocks.transpose(0, 3, 4, 1, 5, 2).reshape(shapes[0])
    blocks = arrays[0].reshape(batch, -1, block, block, height, width)
    return blocks.transpose(0, 1, 4, 2, 5, 3).reshape(shapes[0])


def _space_to_depth(node: OnnxNode, arrays: Sequence[Array], shapes: Shapes) -> Array:
    (batch, _, height, width), block = shapes[0], node.attrs["blocksize"]
    blocks = arrays[0].reshape(batch, -1, height, block, width, block)
    is_by_channel = node.attrs.get("mode", "DCR") != "DCR"
    order = (0, 1, 3, 5, 2, 4) if is_by_channel else (0, 3, 5, 1, 2, 4)
    return blocks.transpose(order).reshape(shapes[0])


def _reverse_sequences(node: OnnxNode, arrays: Sequence[Array], shapes: Shapes) -> Array:
    result = arrays[0].copy()
    axes = node.attrs.get("batch_axis", 1), node.attrs.get("time_axis", 0)
    for sequence, length in zip(np.moveaxis(result, axes, (0, 1)), arrays[1], strict=True):
        if not 0 <= length <= len(sequence):
            raise NotKnown
        sequence[:length] = sequence[:length][::-1].copy()
    return result


def _compress(node: OnnxNode, arrays: Sequence[Array], shapes: Shapes) -> Array:
    return np.compress(arrays[1], arrays[0], node.attrs.get("axis"))


def _one_hot(node: OnnxNode, arrays: Sequence[Array], shapes: Shapes) -> Array:
    indices, _, (off, on) = arrays
    depth = shapes[0][axis := int(node.attrs.get("axis", -1))]
    if indices.dtype.kind != "i" or (node.opset < 11 and (indices < 0).any()):
        raise NotKnown
    indices = indices + depth * (indices < 0)
    is_on: Array = indices[..., None] == np.arange(depth)
    return np.moveaxis(cast(Array, np.where(is_on, on, off)), -1, axis)


def _eye(node: OnnxNode, arrays: Sequence[Array], shapes: Shapes) -> Array:
    (rows, columns), code = shapes[0], node.attrs.get("dtype")
    dtype = getattr(np, BY_ONNX_CODE[code].numpy or "") if code else arrays[0].dtype
    return np.eye(rows, columns, node.attrs.get("k", 0), dtype)


MOVING: dict[str, Kernel] = {
    "Concat": lambda node, arrays, _: np.concatenate(arrays, node.attrs["axis"]),
    "Expand": lambda _, arrays, shapes: np.broadcast_to(arrays[0], shapes[0]),
    "Gather": lambda node, arrays, _: np.take(
        arrays[0], arrays[1].astype(np.int64), node.attrs.get("axis", 0)
    ),
    "Slice": _slice,
    "Split": _split,
    "Tile": lambda node, arrays, _: np.tile(arrays[0], node.constants(1) or ()),
    "Transpose": lambda node, arrays, _: arrays[0].transpose(node.attrs.get("perm")),
}
"""These only move items, of any kind."""


def _each(function: Callable[..., Any]) -> Kernel:
    return lambda _, arrays, shapes: function(*arrays)


def _divide(a: Array, b: Array) -> Array:
    """Integers are rounded towards zero."""
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b


def _reduction(function: np.ufunc) -> Kernel:
    def kernel(node: OnnxNode, arrays: Sequence[Array], shapes: Shapes) -> Array:
        axes = node.constants(1, "axes") or (() if node.attrs.get("noop_with_empty_axes") else None)
        return np.reshape(function.reduce(arrays[0], axes, arrays[0].dtype), shapes[0])

    return kernel


def _cumulative_sum(node: OnnxNode, arrays: Sequence[Array], shapes: Shapes) -> Array:
    axis = int(arrays[1].item())
    order = cast("tuple[int, ...]", (axis,) if node.attrs.get("reverse") else ())
    sums = np.flip(np.flip(arrays[0], order).cumsum(axis, arrays[0].dtype), order)
    return sums - arrays[0] if node.attrs.get("exclusive") else sums


def _range(node: OnnxNode, arrays: Sequence[Array], shapes: Shapes) -> Array:
    start, limit, delta = (array.item() for array in arrays)
    return np.arange(start, limit, delta, dtype=arrays[0].dtype)


def _cast(node: OnnxNode, arrays: Sequence[Array], shapes: Shapes) -> Array:
    return arrays[0].astype(getattr(np, BY_ONNX_CODE[node.attrs["to"]].numpy or ""))


KERNELS: dict[str, Kernel] = {
    **MOVING,
    "Abs": _each(np.abs),
    "Add": _each(np.add),
    "And": _each(np.logical_and),
    "Cast": _cast,
    "Ceil": _each(np.ceil),
    "Compress": _compress,
    "ConstantOfShape": _fill,
    "CumSum": _cumulative_sum,
    "DepthToSpace": _depth_to_space,
    "Div": _each(_divide),
    "Equal": _each(np.equal),
    "EyeLike": _eye,
    "Floor": _each(np.floor),
    "GatherElements": lambda node, arrays, _: arrays[0][_element_index(node, arrays)],
    "GatherND": lambda node, arrays, _: arrays[0][_slice_index(node, arrays)],
    "Greater": _each(np.greater),
    "GreaterOrEqual": _each(np.greater_equal),
    "Less": _each(np.less),
    "LessOrEqual": _each(np.less_equal),
    "Max": lambda _, arrays, shapes: reduce(np.maximum, arrays),
    "Min": lambda _, arrays, shapes: reduce(np.minimum, arrays),
    "Mod": lambda node, arrays, _: (np.fmod if node.attrs.get("fmod") else np.mod)(*arrays),
    "Mul": _each(np.multiply),
    "Neg": _each(np.negative),
    "NonZero": lambda _, arrays, shapes: np.array(np.nonzero(arrays[0]), np.int64),
    "Not": _each(np.logical_not),
    "OneHot": _one_hot,
    "Or": _each(np.logical_or),
    "Pad": _pad,
    "Range": _range,
    "Reciprocal": _each(np.reciprocal),
    "ReduceMax": _reduction(np.maximum),
    "ReduceMin": _reduction(np.minimum),
    "ReduceProd": _reduction(np.multiply),
    "ReduceSum": _reduction(np.add),
    "ReverseSequence": _reverse_sequences,
    "Scatter": _scatter(_element_index),
    "ScatterElements": _scatter(_element_index),
    "ScatterND": _scatter(_slice_index),
    "SpaceToDepth": _space_to_depth,
    "Sqrt": _each(np.sqrt),
    "Sub": _each(np.subtract),
    "Trilu": _triangle,
    "Where": _each(np.where),
    "Xor": _each(np.logical_xor),
}
