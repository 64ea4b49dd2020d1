"""Operators that pick or reduce items."""

from .....dialects.core.types import Dim
from .....dialects.core.weights import LARGE, WeightAttr
from ... import sizes
from ...lattice import Shape
from ..node import NO_END, Cut, NotKnown, OnnxNode, axis_in, replaced
from ._registry import rule


def _cut_length(size: Dim, cut: Cut) -> Dim:
    _, start, end, step = cut
    if type(step) is not int:
        return None
    if step > 0:
        return sizes.slice_length(size, start, sizes.LARGEST if end in NO_END else end, step)
    if type(start) is not int or type(end) is not int or end in NO_END:
        return None
    if type(size) is int:
        # A start before the first item takes that item in ONNX, and nothing in Python.
        return len(range(size)[start:end:step]) if start >= -size or not size else None
    is_whole = start in (-1, sizes.LARGEST) and end <= -sizes.LARGEST
    return sizes.ceil_divide(size, -step) if is_whole else None


@rule("Slice")
def _(node: OnnxNode) -> Shape:
    dims = list(node.shape(0))
    try:
        cuts = node.cuts()
    except NotKnown:
        return (None,) * len(dims)
    for cut in cuts:
        dims[cut.axis] = _cut_length(dims[cut.axis], cut)
    return tuple(dims)


@rule("Gather")
def _(node: OnnxNode) -> Shape:
    return replaced(node.shape(0), node.attrs.get("axis", 0), *node.shape(1))


@rule("GatherElements")
def _(node: OnnxNode) -> Shape:
    return node.shape(1)


@rule("GatherND")
def _(node: OnnxNode) -> Shape | None:
    *outer, depth = node.shape(1)
    if type(depth) is not int:
        return None
    return *outer, *node.shape(0)[node.attrs.get("batch_dims", 0) + depth :]


def _count_of_true(node: OnnxNode, index: int, among: Dim = sizes.LARGEST) -> Dim:
    """How many of the first items of a constant are not zero."""
    content = node.operands[index][1]
    if type(content) is not WeightAttr or content.nbytes > LARGE or type(among) is not int:
        return None
    is_number = content.data.dtype != "string"
    return int((content.numpy().ravel()[:among] != 0).sum()) if is_number else None


@rule("NonZero", "i64")
def _(node: OnnxNode) -> Shape:
    """Of a scalar, onnxruntime gives one row and onnx none."""
    return len(node.shape_if_known(0) or ()) or None, _count_of_true(node, 0)


@rule("Compress")
def _(node: OnnxNode) -> Shape:
    if (axis := node.attrs.get("axis")) is None:
        return (_count_of_true(node, 1, sizes.product(node.shape_if_known(0) or (None,))),)
    return replaced(node.shape(0), axis, _count_of_true(node, 1, node.shape(0)[int(axis)]))


@rule("TopK", 0, "i64")
def _(node: OnnxNode) -> Shape:
    try:
        (count,) = (node.attrs["k"],) if "k" in node.attrs else node.items(1)
    except NotKnown:
        count = None
    return replaced(node.shape(0), node.attrs.get("axis", -1), count)


def _reduced(node: OnnxNode, axes: tuple[int, ...]) -> Shape | None:
    shape, keeps = node.shape(0), node.attrs.get("keepdims", 1)
    if not shape:
        return None if axes else ()
    reduced = {axis_in(axis, len(shape)) for axis in axes}
    if keeps:
        return tuple(1 if axis in reduced else dim for axis, dim in enumerate(shape))
    return tuple(dim for axis, dim in enumerate(shape) if axis not in reduced)


@rule("ReduceSum ReduceMean ReduceProd ReduceMin ReduceMax ReduceL1 ReduceL2")
@rule("ReduceLogSum ReduceLogSumExp ReduceSumSquare")
def _(node: OnnxNode) -> Shape | None:
    try:
        axes = node.constants(1, "axes")
    except NotKnown:
        return (None,) * len(node.shape(0)) if node.attrs.get("keepdims", 1) else None
    if axes or node.attrs.get("noop_with_empty_axes"):
        return _reduced(node, axes or ())
    return (1,) * len(node.shape(0)) if node.attrs.get("keepdims", 1) else ()


@rule("ArgMax ArgMin", "i64")
def _(node: OnnxNode) -> Shape | None:
    return _reduced(node, (node.attrs.get("axis", 0),))
