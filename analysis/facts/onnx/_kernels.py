"""ONNX operators in numpy. The types of the results are known, so a kernel need not check them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, cast

import numpy as np
import numpy.typing as npt

from ....dialects.core.dtypes import BY_ONNX_CODE
from .node import OnnxNode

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
    "ConstantOfShape": _fill,
    "CumSum": _cumulative_sum,
    "Div": _each(_divide),
    "Equal": _each(np.equal),
    "Floor": _each(np.floor),
    "Greater": _each(np.greater),
    "GreaterOrEqual": _each(np.greater_equal),
    "Less": _each(np.less),
    "LessOrEqual": _each(np.less_equal),
    "Max": lambda _, arrays, shapes: reduce(np.maximum, arrays),
    "Min": lambda _, arrays, shapes: reduce(np.minimum, arrays),
    "Mod": lambda node, arrays, _: (np.fmod if node.attrs.get("fmod") else np.mod)(*arrays),
    "Mul": _each(np.multiply),
    "Neg": _each(np.negative),
    "Not": _each(np.logical_not),
    "Or": _each(np.logical_or),
    "Range": _range,
    "Reciprocal": _each(np.reciprocal),
    "ReduceMax": _reduction(np.maximum),
    "ReduceMin": _reduction(np.minimum),
    "ReduceProd": _reduction(np.multiply),
    "ReduceSum": _reduction(np.add),
    "Sqrt": _each(np.sqrt),
    "Sub": _each(np.subtract),
    "Trilu": _triangle,
    "Where": _each(np.where),
    "Xor": _each(np.logical_xor),
}
