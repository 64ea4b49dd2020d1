"""Arithmetic on shapes: short integer tensors are followed item by item, with named sizes."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from hashlib import blake2b
from typing import Any, cast

from ....dialects.core import types
from ....dialects.core.types import Dim
from ....dialects.core.weights import Weight
from ....dialects.nn import NOT_CONSTANT, AnyTensorType, OperatorOp, WeightAttr
from ..contents import FIRST_OPSET, MOST_DIMS, Dims, Fact, integer_weight, integers_of
from ..sizes import INVENTED

Shape = tuple[Dim, ...]


def _shape(fact: Fact) -> Shape | None:
    return getattr(fact[0], "shape", None)


def items_of(fact: Fact) -> Shape | None:
    """The items of an integer tensor of rank 0 or 1, if at least their number is known."""
    shape = _shape(fact)
    if shape is None or len(shape) > 1 or getattr(fact[0], "dtype", None) not in ("i64", "i32"):
        return None
    count = shape[0] if shape else 1
    if type(count) is not int or count > MOST_DIMS:
        return None
    return integers_of(fact[1]) or (None,) * count


def constants_of(fact: Fact) -> tuple[int, ...] | None:
    return cast("tuple[int, ...]", integers_of(fact[1])) if type(fact[1]) is WeightAttr else None


def _derived(symbol: str, a: Dim, b: Dim) -> str:
    """One name for one expression, of bounded length."""
    return INVENTED + blake2b(repr((symbol, a, b)).encode(), digest_size=12).hexdigest()


def _is_size(item: Dim) -> bool:
    return type(item) is str or (type(item) is int and item >= 0)


def _arithmetic(kind: str, a: Dim, b: Dim) -> Dim:
    if type(a) is int and type(b) is int:
        if kind == "onnx::Div":
            return a // b if a >= 0 and b > 0 else None
        result = a + b if kind == "onnx::Add" else a - b if kind == "onnx::Sub" else a * b
        return result if -(2**63) <= result < 2**63 else None
    neutral = 0 if kind in ("onnx::Add", "onnx::Sub") else 1
    if b == neutral:
        return a
    if kind == "onnx::Sub":
        return 0 if a == b and a is not None else None
    if not (_is_size(a) and _is_size(b)) or any(type(x) is int and x >= 2**31 for x in (a, b)):
        return None
    if kind == "onnx::Div":
        return _derived(kind, a, b) if type(b) is int and b else None
    return b if a == neutral else _derived(kind, *sorted((a, b), key=str))


def product(dims: Sequence[Dim]) -> Dim:
    total: Dim = 1
    for dim in sorted(dims, key=lambda dim: (type(dim) is str, str(dim))):
        total = _arithmetic("onnx::Mul", total, dim)
    return total


def _compare(kind: str, a: Dim, b: Dim) -> bool | None:
    if a is None or b is None:
        return None
    if type(a) is int and type(b) is int:
        return a == b if kind == "onnx::Equal" else a < b if kind == "onnx::Less" else a > b
    if a == b:
        return kind == "onnx::Equal"
    if _is_size(a) and _is_size(b):
        never = (kind == "onnx::Less" and b == 0) or (kind == "onnx::Greater" and a == 0)
        return False if never else None
    return kind == ("onnx::Greater" if _is_size(a) else "onnx::Less")


def _aligned(lists: Sequence[Sequence[Any] | None]) -> list[tuple[Any, ...]] | None:
    """The items that meet when tensors of rank 0 or 1 are broadcast."""
    given = [items for items in lists if items]
    if len(given) < len(lists):
        return None
    count = max(map(len, given))
    return list(zip(*(list(items) * (count // len(items)) for items in given)))


def slice_bounds(
    attrs: Mapping[str, Any], operands: Sequence[Fact]
) -> list[tuple[int, int, int, int]] | None:
    """The axis, start, end and step of each cut of a `Slice`, if they are constants."""
    parts: list[Any] = [attrs.get(name) for name in ("starts", "ends", "axes", "steps")]
    for index, fact in enumerate(operands[1:5]):
        parts[index] = constants_of(fact)
        if parts[index] is None and fact[1] is not None:
            return None
    starts, ends, axes, steps = parts
    if starts is None or ends is None:
        return None
    return list(zip(axes or range(len(starts)), starts, ends, steps or [1] * len(starts)))


def _items(op: OperatorOp, operands: Sequence[Fact]) -> Sequence[Any] | None:
    kind, attrs = op.kind, op.attrs
    if kind == "onnx::Shape" or kind == "onnx::Size":
        if (shape := _shape(operands[0])) is None:
            return None
        if kind == "onnx::Size":
            return (product(shape),)
        return shape[attrs.get("start", 0) : attrs.get("end")]
    if kind == "onnx::Where":
        mask = operands[0][1]
        flags = list(mask.read(MOST_DIMS)) if type(mask) is WeightAttr else None
        rows = _aligned([flags, *map(items_of, operands[1:])])
        return rows and [a if flag else b for flag, a, b in rows]
    if (first := items_of(operands[0])) is None:
        return None
    if kind in ("onnx::Squeeze", "onnx::Unsqueeze", "onnx::Reshape", "onnx::Cast"):
        return first
    if kind == "onnx::Gather":
        indices = constants_of(operands[1])
        if indices is None or not all(-len(first) <= index < len(first) for index in indices):
            return None
        return [first[index] for index in indices]
    if kind == "onnx::Slice":
        cuts = slice_bounds(attrs, operands)
        if not cuts or len(cuts) != 1:
            return None
        _, start, end, step = cuts[0]
        is_plain = step > 0 or (step < 0 and start >= -len(first) and end < 2**31 - 1)
        return first[start:end:step] if is_plain else None
    lists = list(map(items_of, operands))
    if kind == "onnx::Concat":
        return None if None in lists else [item for items in lists for item in items or ()]
    combine: Callable[[str, Dim, Dim], Any] = _compare if kind in _COMPARISONS else _arithmetic
    rows = _aligned(lists)
    return rows and [combine(kind, a, b) for a, b in rows]


_COMPARISONS = ("onnx::Equal", "onnx::Less", "onnx::Greater")
_FOLLOWED = frozenset(
    (
        *_COMPARISONS,
        *("onnx::Shape", "onnx::Size", "onnx::Where", "onnx::Squeeze", "onnx::Unsqueeze"),
        *("onnx::Reshape", "onnx::Cast", "onnx::Gather", "onnx::Slice", "onnx::Concat"),
        *("onnx::Add", "onnx::Sub", "onnx::Mul", "onnx::Div"),
    )
)


def _content(op: OperatorOp, operands: Sequence[Fact], known: AnyTensorType) -> Any:
    dtype, shape = known.data[:2]
    if shape is None or len(shape) > 1 or dtype != ("bool" if op.kind in _COMPARISONS else "i64"):
        return NOT_CONSTANT
    items = _items(op, operands)
    if items is None or len(items) != (shape[0] if shape else 1) or len(items) > MOST_DIMS:
        return NOT_CONSTANT
    shape = cast("tuple[int, ...]", shape)
    if dtype == "bool":
        return NOT_CONSTANT if None in items else WeightAttr(Weight("bool", shape, bytes(items)))
    if all(type(item) is int for item in items):
        return integer_weight(items, shape)
    return Dims(tuple(items)) if any(item is not None for item in items) else NOT_CONSTANT


def _quotient(whole: Shape, part: Sequence[Dim]) -> Dim:
    """The size that a -1 stands for. If a size that cancels is zero, the operator fails."""
    rest = list(whole)
    divisor = 1
    for dim in part:
        if type(dim) is int:
            divisor *= dim
        elif dim is not None and dim in rest:
            rest.remove(dim)
        else:
            return None
    static = product([dim for dim in rest if type(dim) is int])
    if type(static) is not int or not divisor or static % divisor:
        return None
    return product([static // divisor, *(dim for dim in rest if type(dim) is not int)])


def reshaped(source: Shape | None, target: Shape, allow_zero: bool) -> Shape:
    """A size of zero, even one that is computed, means the size of the operand on that axis."""
    dims: list[Dim] = []
    for axis, dim in enumerate(target):
        has_axis = source is None or axis < len(source)
        copied = source[axis] if source is not None and has_axis else None
        if allow_zero or not has_axis or (type(dim) is int and dim):
            dims.append(dim)
        else:
            dims.append(copied if dim in (0, copied) else None)
    if -1 in dims:
        axis = dims.index(-1)
        dims[axis] = None if source is None else _quotient(source, dims[:axis] + dims[axis + 1 :])
    return tuple(dim if _is_size(dim) else None for dim in dims)


def _expanded(a: Shape, b: Shape) -> Shape:
    rank = max(len(a), len(b))
    dims: list[Dim] = []
    for x, y in zip((1,) * (rank - len(a)) + a, (1,) * (rank - len(b)) + b):
        if y == 1 or x == y or (type(x) is int and x != 1):
            dims.append(x)
        else:
            dims.append(y if x == 1 or type(y) is int else None)
    return tuple(dim if _is_size(dim) else None for dim in dims)


def _sliced(source: Shape, cuts: Sequence[tuple[int, int, int, int]], found: Shape) -> Shape:
    dims = list(found)
    for axis, start, end, step in cuts:
        if (start, step) == (0, 1) and end >= 2**63 - 1:
            dims[axis] = source[axis]
    return tuple(dims)


def _padded(size: Dim, before: Dim, after: Dim) -> Dim:
    total = _arithmetic("onnx::Add", size, _arithmetic("onnx::Add", before, after))
    return total if _is_size(total) else None


def _convolved(
    attrs: Mapping[str, Any], source: Shape, weights: Shape | None, found: Shape
) -> Shape | None:
    """An axis whose padding makes up for the kernel keeps its size."""
    if (
        weights is None
        or len(weights) != len(source)
        or attrs.get("auto_pad", "NOTSET") != "NOTSET"
    ):
        return None
    count = len(source) - 2
    strides, dilations = (attrs.get(name) or [1] * count for name in ("strides", "dilations"))
    pads = attrs.get("pads") or [0] * 2 * count
    dims = list(found)
    for axis, kernel in enumerate(weights[2:]):
        reach = (kernel - 1) * dilations[axis] if type(kernel) is int else None
        if strides[axis] == 1 and pads[axis] + pads[count + axis] == reach:
            dims[2 + axis] = source[2 + axis]
    return tuple(dims)


def _shape_from_operands(op: OperatorOp, operands: Sequence[Fact], found: Shape | None) -> Any:
    """What onnx misses, because it reads only operands that are wholly constant."""
    kind, source = op.kind, _shape(operands[0])
    if kind == "onnx::ConstantOfShape":
        return (target := items_of(operands[0])) and _expanded((), target)
    if kind == "onnx::Reshape" and len(operands) == 2 and (target := items_of(operands[1])):
        return reshaped(source, target, bool(op.attrs.get("allowzero")))
    if kind == "onnx::Expand" and source is not None and (target := items_of(operands[1])):
        return _expanded(source, target)
    if kind == "onnx::Conv" and source is not None and found is not None:
        return _convolved(op.attrs, source, _shape(operands[1]), found)
    if kind == "onnx::Pad" and source is not None and len(operands) in (2, 3):
        pads = items_of(operands[1]) or (None,) * 2 * len(source)
        edges = zip(source, pads, pads[len(source) :])
        return tuple(_padded(*edge) for edge in edges) if len(pads) == 2 * len(source) else None
    if kind == "onnx::Range":
        start, limit, step = map(items_of, operands)
        return limit if (start, step) == ((0,), (1,)) and limit and _is_size(limit[0]) else None
    if kind == "onnx::Slice" and source is not None:
        cuts = slice_bounds(op.attrs, operands)
        if cuts is not None and found is not None:
            return _sliced(source, cuts, found)
        axes = constants_of(operands[3]) if len(operands) > 3 else None
        cut = range(len(source)) if axes is None else [axis % max(1, len(source)) for axis in axes]
        return tuple(None if axis in cut else dim for axis, dim in enumerate(source))
    return None


_SHAPED = frozenset(
    f"onnx::{name}"
    for name in ("ConstantOfShape", "Reshape", "Expand", "Range", "Slice", "Conv", "Pad")
)


def follow(op: OperatorOp, operands: Sequence[Fact], known: AnyTensorType) -> Fact:
    """The fact of the one result of an operator that onnx has accepted and given a type."""
    kind = op.kind
    if (op.opset or 0) < FIRST_OPSET:
        return known, NOT_CONSTANT
    if kind in _SHAPED and (shape := _shape_from_operands(op, operands, known.shape)):
        if known.shape is not None and len(known.shape) == len(shape):
            shape = tuple(old if type(old) is int else new for old, new in zip(known.shape, shape))
        known = types.tensor(known.dtype, shape)
    return known, _content(op, operands, known) if kind in _FOLLOWED else NOT_CONSTANT
