"""Sequences and optionals. The type of a sequence has what holds of all its items."""

from collections.abc import Callable, Sequence
from functools import reduce

from xdsl.ir import Attribute

from ....dialects.core import types
from ....dialects.core.dtypes import BY_ONNX_CODE
from ....dialects.nn import NOT_CONSTANT
from .. import sizes
from ..contents import MOST_DIMS, Fact, ItemTypes, integer_weight
from ..lattice import join, without_shapes
from .node import NotKnown, OnnxNode, axis_in, replaced, shape_in


def _element(node: OnnxNode) -> Attribute:
    known = node.operands[0][0]
    return known.element if type(known) is types.SequenceType else types.TENSOR


def _listed(node: OnnxNode) -> list[Attribute]:
    content = node.operands[0][1]
    if type(content) is not ItemTypes:
        raise NotKnown
    return list(content.items)


def _sequence(items: Sequence[Attribute], element: Attribute = types.TENSOR) -> Fact:
    """A sequence of just these items. If there are none, `element` gives the dtype."""
    common = reduce(join, items) if items else without_shapes(element)
    content = ItemTypes(tuple(items)) if len(items) <= MOST_DIMS else NOT_CONSTANT
    return types.sequence_of(common), content


def _position(node: OnnxNode, index: int, default: int) -> int:
    (position,) = node.constants(index) or (default,)
    return position


def _empty(node: OnnxNode) -> Fact:
    return _sequence((), types.tensor(BY_ONNX_CODE[node.attrs.get("dtype", 1)].name))


def _insert(node: OnnxNode) -> Fact:
    item = node.operands[1][0]
    try:
        items = _listed(node)
        items.insert(_position(node, 2, len(items)), item)
    except NotKnown:
        is_first = node.operands[0][1] == ItemTypes(())
        return types.sequence_of(item if is_first else join(_element(node), item)), NOT_CONSTANT
    return _sequence(items)


def _erase(node: OnnxNode) -> Fact:
    try:
        items = _listed(node)
        del items[_position(node, 1, -1)]
    except NotKnown:
        return types.sequence_of(_element(node)), NOT_CONSTANT
    return _sequence(items, _element(node))


def _at(node: OnnxNode) -> Fact:
    try:
        return _listed(node)[_position(node, 1, 0)], NOT_CONSTANT
    except NotKnown:
        return _element(node), NOT_CONSTANT


def _length(node: OnnxNode) -> Fact:
    content = node.operands[0][1]
    count = integer_weight([len(content.items)], ()) if type(content) is ItemTypes else NOT_CONSTANT
    return types.tensor("i64", ()), count


def _split(node: OnnxNode) -> Fact:
    dtype, shape, axis = node.dtype(0), node.shape_if_known(0), int(node.attrs.get("axis", 0))
    keeps_axis = node.attrs.get("keepdims", 1)
    if shape is None or (node.has(1) and not keeps_axis):
        return types.sequence_of(types.tensor(dtype)), NOT_CONSTANT
    size = shape[axis]
    if not node.has(1):
        item = types.tensor(dtype, replaced(shape, axis, *([1] if keeps_axis else [])))
        if type(size) is int and size <= MOST_DIMS:
            return _sequence([item] * size, item)
        return types.sequence_of(item), NOT_CONSTANT
    item = types.tensor(dtype, replaced(shape, axis, None))
    try:
        parts = node.items(1)
    except NotKnown:
        return types.sequence_of(item), NOT_CONSTANT
    if node.shape(1) == ():
        (step,) = parts
        if type(size) is not int or type(step) is not int or size > step * MOST_DIMS:
            return types.sequence_of(item), NOT_CONSTANT
        parts = [min(step, size - start) for start in range(0, size, step)]
    elif not parts:
        return types.sequence_of(item), NOT_CONSTANT
    return _sequence([types.tensor(dtype, replaced(shape, axis, part)) for part in parts], item)


def _concat(node: OnnxNode) -> Fact:
    element, content, axis = _element(node), node.operands[0][1], int(node.attrs["axis"])
    dtype, shape = getattr(element, "dtype", None), shape_in(element)
    items = content.items if type(content) is ItemTypes else ()
    if shape is not None and node.attrs.get("new_axis"):
        axis = axis_in(axis, len(shape) + 1)
        shape = (*shape[:axis], len(items) or None, *shape[axis:])
    elif shape is not None:
        lengths = [(shape_in(item) or shape)[axis] for item in items]
        shape = replaced(shape, axis, sizes.total(lengths) if items else None)
    return types.tensor(dtype, shape), NOT_CONSTANT


def _unwrap(node: OnnxNode) -> Fact:
    known = node.operands[0][0]
    return known.element if type(known) is types.OptionalType else known, NOT_CONSTANT


def _wrap(node: OnnxNode) -> Fact:
    held = node.operands[0][0] if node.has(0) else without_shapes(node.attrs["type"])
    return types.optional_of(held), NOT_CONSTANT


CONTAINER_RULES: dict[str, Callable[[OnnxNode], Fact]] = {
    "onnx::SequenceEmpty": _empty,
    "onnx::SequenceConstruct": lambda node: _sequence([known for known, _ in node.operands]),
    "onnx::SequenceInsert": _insert,
    "onnx::SequenceErase": _erase,
    "onnx::SequenceAt": _at,
    "onnx::SequenceLength": _length,
    "onnx::SplitToSequence": _split,
    "onnx::ConcatFromSequence": _concat,
    "onnx::Optional": _wrap,
    "onnx::OptionalGetElement": _unwrap,
    "onnx::OptionalHasElement": lambda node: (types.tensor("bool", ()), NOT_CONSTANT),
}
