"""Arithmetic on shapes: short `i64` tensors are followed item by item, with named sizes."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, cast

from xdsl.ir import Attribute

from ....dialects.core.types import Dim
from ....dialects.core.weights import Weight
from ....dialects.nn import NOT_CONSTANT, WeightAttr
from ....dialects.schemas.kinds import onnx_kinds
from .. import sizes
from ..contents import MOST_DIMS, Dims, Fact, integer_weight, integers_of
from .evaluation import RELABELLING
from .node import NotKnown, OnnxNode, shape_in

_MOST_COMPARED = 2**31
"""From here on, onnxruntime's `Min` and `Max` may compare integers wrongly."""


def _divided(a: Dim, b: Dim) -> Dim:
    """ONNX rounds towards zero, which is down if neither is negative."""
    is_floor = b == 1 or (sizes.is_at_most(0, a) and sizes.is_at_most(0, b))
    return sizes.floor_divide(a, b) if is_floor else None


def _extreme(function: Callable[[Dim, Dim], Dim]) -> Callable[[Dim, Dim], Dim]:
    def guarded(a: Dim, b: Dim) -> Dim:
        is_small = all(type(x) is not int or abs(x) < _MOST_COMPARED for x in (a, b))
        return function(a, b) if is_small else None

    return guarded


_COMPARISONS: dict[str, Callable[[Dim, Dim], Any]] = {
    "onnx::Equal": sizes.is_equal,
    "onnx::Less": sizes.is_less,
    "onnx::LessOrEqual": sizes.is_at_most,
    "onnx::Greater": lambda a, b: sizes.is_less(b, a),
    "onnx::GreaterOrEqual": lambda a, b: sizes.is_at_most(b, a),
}
_PAIRWISE: dict[str, Callable[[Dim, Dim], Any]] = {
    **_COMPARISONS,
    "onnx::Add": sizes.add,
    "onnx::Sub": sizes.subtract,
    "onnx::Mul": sizes.multiply,
    "onnx::Div": _divided,
    "onnx::Mod": lambda a, b: None if b in (0, -1) else sizes.remainder(a, b),
    "onnx::Min": _extreme(sizes.minimum),
    "onnx::Max": _extreme(sizes.maximum),
}
_SINGLE: dict[str, Callable[[Dim], Dim]] = {
    "onnx::Neg": lambda a: sizes.subtract(0, a),
    "onnx::Abs": lambda a: sizes.maximum(a, sizes.subtract(0, a)),
}
_TOTALS = {"onnx::ReduceSum": sizes.total, "onnx::ReduceProd": sizes.product}
_MOVING = onnx_kinds("Concat Expand Gather Slice Split Tile Transpose")
FOLLOWED = frozenset(
    (
        *("onnx::Shape", "onnx::Size", "onnx::Cast", "onnx::Where"),
        *(*_PAIRWISE, *_SINGLE, *_TOTALS, *_MOVING, *RELABELLING),
    )
)


def _small_shape(known: Attribute) -> tuple[int, ...]:
    shape = shape_in(known)
    if shape is None or not all(type(dim) is int for dim in shape):
        raise NotKnown
    static = cast("tuple[int, ...]", shape)
    if math.prod(static) > MOST_DIMS:
        raise NotKnown
    return static


def _items(fact: Fact) -> Sequence[Any]:
    count = math.prod(_small_shape(fact[0]))
    if type(fact[1]) is WeightAttr and fact[1].data.dtype == "bool":
        return list(fact[1].read())
    return integers_of(fact[1]) or (None,) * count


def _array(fact: Fact) -> Any:
    import numpy as np

    return np.array(_items(fact), object).reshape(_small_shape(fact[0]))


def _spread(fact: Fact, shape: tuple[int, ...]) -> Sequence[Any]:
    """The items of an operand that is broadcast to `shape`."""
    items, count = _items(fact), math.prod(shape)
    if len(items) in (1, count):
        return items if len(items) == count else tuple(items) * count
    import numpy as np

    return np.broadcast_to(_array(fact), shape).ravel().tolist()


def _moved(node: OnnxNode, shapes: Sequence[tuple[int, ...]]) -> list[Sequence[Any]]:
    import numpy as np

    from ._kernels import MOVING

    arrays = [_array(fact) for index, fact in enumerate(node.operands) if node.has(index)]
    found: Any = MOVING[node.kind.removeprefix("onnx::")](node, arrays, shapes)
    parts = found if node.kind == "onnx::Split" else [found]
    return [np.array(part, object).ravel().tolist() for part in parts]


def _computed(node: OnnxNode, shape: tuple[int, ...]) -> Sequence[Any]:
    kind, attrs = node.kind, node.attrs
    if kind == "onnx::Shape":
        return node.shape(0)[attrs.get("start", 0) : attrs.get("end")]
    if kind == "onnx::Size":
        return (sizes.product(node.shape(0)),)
    if kind in RELABELLING or kind == "onnx::Cast":
        return _items(node.operands[0])
    if kind in _TOTALS:
        total = _TOTALS[kind](_items(node.operands[0]))
        # onnxruntime rounds large totals, so one of numbers is left to `evaluation`.
        return (None if type(total) is int else total,)
    if kind in _SINGLE:
        return list(map(_SINGLE[kind], _items(node.operands[0])))
    rows = zip(*(_spread(fact, shape) for fact in node.operands))
    if kind == "onnx::Where":
        return [a if flag or a == b else None if flag is None else b for flag, a, b in rows]
    if attrs.get("fmod"):
        raise NotKnown
    return [reduce(_PAIRWISE[kind], row) for row in rows]


def _content(items: Sequence[Any], shape: tuple[int, ...], dtype: str) -> Any:
    if len(items) != math.prod(shape):
        return NOT_CONSTANT
    if dtype == "bool":
        return NOT_CONSTANT if None in items else WeightAttr(Weight("bool", shape, bytes(items)))
    if all(type(item) is int for item in items):
        return integer_weight(items, shape)
    return Dims(tuple(items)) if any(item is not None for item in items) else NOT_CONSTANT


def follow(node: OnnxNode, results: Sequence[Attribute]) -> list[Any]:
    """The contents of the results of one of the `FOLLOWED`, given their types."""
    dtype = "bool" if node.kind in _COMPARISONS else "i64"
    if getattr(results[0], "dtype", None) != dtype:
        raise NotKnown
    if node.kind in (*_COMPARISONS, "onnx::Cast") and node.dtype(0) not in ("i64", "i32"):
        raise NotKnown
    shapes = list(map(_small_shape, results))
    found = _moved(node, shapes) if node.kind in _MOVING else [_computed(node, shapes[0])]
    return [_content(items, shape, dtype) for items, shape in zip(found, shapes, strict=True)]
