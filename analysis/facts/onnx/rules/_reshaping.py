"""Operators that rearrange, join, repeat or make tensors."""

import math
from collections import Counter
from functools import reduce

from .....dialects.core.types import Dim
from ... import sizes
from ...lattice import Shape
from ..node import Misfit, NotKnown, OnnxNode, axis_in, replaced, same_size
from ._registry import rule, shared_dtype


@rule("Shape", "i64")
def _(node: OnnxNode) -> Shape:
    shape = node.shape_if_known(0)
    start, end = node.attrs.get("start", 0), node.attrs.get("end")
    return (None if shape is None else len(shape[start:end]),)


@rule("Size", "i64")
def _(node: OnnxNode) -> Shape:
    return ()


@rule("ConstantOfShape", lambda n: n.attrs["value"].data.dtype if "value" in n.attrs else "f32")
def _(node: OnnxNode) -> Shape:
    return node.items(0)


@rule("Range", shared_dtype)
def _(node: OnnxNode) -> Shape:
    try:
        if node.dtype(0) in ("f32", "f64"):
            return (_float_range_length(node),)
        (start,), (limit,), (delta,) = map(node.items, range(3))
    except NotKnown:
        return (None,)
    # onnxruntime subtracts the bounds in floating point.
    is_exact = all(abs(bound) < 2**53 for bound in (start, limit) if type(bound) is int)
    return (sizes.range_length(start, limit, delta) if is_exact else None,)


def _float_range_length(node: OnnxNode) -> Dim:
    """onnx subtracts in the dtype of the bounds, and onnxruntime in double precision."""
    start, limit, delta = (node.weight(index).numpy().reshape(()) for index in range(3))
    spans = float(limit) - float(start), float(limit - start)
    lengths = {max(math.ceil(span / float(delta)), 0) for span in spans}
    return lengths.pop() if len(lengths) == 1 else None


def _target_size(wanted: Dim, copied: Dim) -> Dim:
    """A size of zero, even one that is computed, means the size of the operand on that axis."""
    if wanted == 0 or wanted == copied:
        return copied
    if type(wanted) is int or sizes.is_less(0, wanted):
        return wanted
    is_zero_too = all(sizes.substitute(copied, {name: 0}) == 0 for name in sizes.names_in(wanted))
    return wanted if is_zero_too and _is_product(wanted) else None


def _is_product(dim: Dim) -> bool:
    """Whether a size is a positive number times some names, and so is zero only if one is."""
    names = sizes.names_in(dim)
    factor = sizes.substitute(dim, dict.fromkeys(names, 1))
    return type(factor) is int and factor > 0 and dim == sizes.product((factor, *names))


@rule("Reshape")
def _(node: OnnxNode) -> Shape:
    source, dims = node.shape_if_known(0), list(node.items(1))
    for axis, wanted in enumerate(dims):
        if not node.attrs.get("allowzero") and (source is None or axis < len(source)):
            dims[axis] = _target_size(wanted, None if source is None else source[axis])
        elif type(wanted) is not int and not sizes.is_at_most(0, wanted):
            dims[axis] = None  # It may be -1.
    if source is None:
        return tuple(None if dim == -1 else dim for dim in dims)
    if -1 in dims:
        axis = dims.index(-1)
        others = (*dims[:axis], *dims[axis + 1 :])
        # With `allowzero`, onnxruntime divides the sizes that are not zero, rather than fail.
        is_plain = not node.attrs.get("allowzero") or _divides_plainly(source, others)
        dims[axis] = _quotient(source, others) if is_plain else None
    elif all(type(dim) is int for dim in (*source, *dims)):
        same_size(sizes.product(source), sizes.product(dims))
    return tuple(dims)


def _divides_plainly(whole: Shape, part: Shape) -> bool:
    """Whether no size in `part` may be zero, or just the same ones as in `whole`."""
    doubtful = [Counter(d for d in dims if not sizes.is_less(0, d)) for dims in (whole, part)]
    return not doubtful[1] or (doubtful[0] == doubtful[1] and not {None, 0} & doubtful[1].keys())


def _quotient(whole: Shape, part: Shape) -> Dim:
    """The size that a -1 stands for. If a size that cancels is zero, the operator fails."""
    rest, divisors = list(whole), list[Dim]()
    for dim in part:
        if dim is not None and dim != 0 and dim in rest:
            rest.remove(dim)
        else:
            divisors.append(dim)
    total, divisor = sizes.product(rest), sizes.product(divisors)
    if type(total) is int and type(divisor) is int and total % divisor:
        # What has cancelled may still hold the missing factor, as `2*n` does.
        total, divisor = sizes.product(whole), sizes.product(part)
        if type(total) is int and type(divisor) is int:
            raise Misfit
    return sizes.floor_divide(total, divisor)


@rule("Flatten")
def _(node: OnnxNode) -> Shape:
    shape, axis = node.shape_if_known(0), node.attrs.get("axis", 1)
    if shape is None:
        return None, None
    return sizes.product(shape[:axis]), sizes.product(shape[axis:])


def _counts_back_too_early(node: OnnxNode) -> bool:
    """Before opset 11 only onnxruntime takes a negative axis."""
    return node.opset < 11 and any(axis < 0 for axis in node.attrs.get("axes", ()))


@rule("Squeeze")
def _(node: OnnxNode) -> Shape | None:
    shape, axes = node.shape(0), node.constants(1, "axes")
    if _counts_back_too_early(node):
        return None
    if axes:
        removed = {axis_in(axis, len(shape)) for axis in axes}
        for axis in removed:
            same_size(shape[axis], 1)
        return tuple(dim for axis, dim in enumerate(shape) if axis not in removed)
    are_ones = [sizes.is_equal(dim, 1) for dim in shape]
    # An empty list of axes means all of them to onnxruntime, and none to onnx.
    if None in are_ones or (axes is not None and any(are_ones)):
        return None
    return tuple(dim for dim, is_one in zip(shape, are_ones) if not is_one)


@rule("Unsqueeze")
def _(node: OnnxNode) -> Shape | None:
    shape = node.shape(0)
    rank = len(shape) + len(node.items(1, "axes"))
    if _counts_back_too_early(node):
        return None
    try:
        added = {axis_in(axis, rank) for axis in node.constants(1, "axes") or ()}
    except NotKnown:
        return (None,) * rank
    if len(shape) + len(added) != rank:
        raise Misfit
    kept = iter(shape)
    return tuple(1 if axis in added else next(kept) for axis in range(rank))


@rule("Transpose")
def _(node: OnnxNode) -> Shape:
    order: list[int] | None = node.attrs.get("perm")
    if order is None:
        return node.shape(0)[::-1]
    shape = node.shape(0, len(order))
    return tuple(shape[axis] for axis in order)


def _are_same(dims: list[Dim]) -> bool:
    return dims[0] is not None and dims.count(dims[0]) == len(dims)


@rule("Concat", shared_dtype)
def _(node: OnnxNode) -> Shape:
    given = list(map(node.shape_if_known, range(len(node.operands))))
    rank = max(len(shape) for shape in given if shape is not None)
    shapes = [node.shape(index, rank) for index in range(len(given))]
    axis = axis_in(node.attrs["axis"], rank)
    # onnxruntime ignores the other sizes of an empty part, such as a cache before its first use.
    # It goes by a part with items, or if there is none by the first.
    shared = [k != axis and _are_same([shape[k] for shape in shapes]) for k in range(rank)]
    filled = [
        shape
        for index, shape in enumerate(shapes if shared.count(False) > 1 else ())
        if all((shared[k] and not index) or sizes.is_less(0, dim) for k, dim in enumerate(shape))
    ]

    def size_on(other: int) -> Dim:
        if other == axis:
            return sizes.total(shape[axis] for shape in shapes)
        if shared[other]:
            return shapes[0][other]
        return reduce(same_size, (shape[other] for shape in filled), None)

    for other in range(rank):
        if other != axis:
            reduce(same_size, (shape[other] for shape in shapes))
    return tuple(map(size_on, range(rank)))


@rule("Split")
def _(node: OnnxNode) -> list[Shape | None]:
    shape, axis, count = node.shape(0), int(node.attrs.get("axis", 0)), node.result_count
    if "split" in node.attrs or node.has(1):
        try:
            parts = node.items(1, "split")
        except NotKnown:
            parts = (None,) * count
    elif "num_outputs" in node.attrs:
        most = sizes.ceil_divide(shape[axis], count)
        parts = (most,) * (count - 1) + (
            sizes.subtract(shape[axis], sizes.multiply(most, count - 1)),
        )
    else:
        parts = (sizes.floor_divide(shape[axis], count),) * count
    return [replaced(shape, axis, part) for part in parts]


@rule("Tile")
def _(node: OnnxNode) -> Shape:
    shape = node.shape(0)
    try:
        return tuple(sizes.multiply(*pair) for pair in zip(shape, node.items(1), strict=True))
    except NotKnown:
        return (None,) * len(shape)


@rule("Pad")
def _(node: OnnxNode) -> Shape:
    dims = list(node.shape(0))
    try:
        axes = node.constants(3)
    except NotKnown:
        return (None,) * len(dims)
    axes = range(len(dims)) if axes is None else axes
    try:
        pads = node.items(1, "pads")
    except NotKnown:
        pads = (None,) * 2 * len(axes)
    for axis, before, after in zip(axes, pads[: len(axes)], pads[len(axes) :], strict=True):
        dims[axis] = sizes.add(dims[axis], sizes.add(before, after))
    return tuple(dims)


@rule("DepthToSpace")
def _(node: OnnxNode) -> Shape:
    (batch, channels, *image), block = node.shape(0, 4), node.attrs["blocksize"]
    return batch, sizes.floor_divide(channels, block**2), *(sizes.multiply(d, block) for d in image)


@rule("SpaceToDepth")
def _(node: OnnxNode) -> Shape:
    (batch, channels, *image), block = node.shape(0, 4), node.attrs["blocksize"]
    return batch, sizes.multiply(channels, block**2), *(sizes.floor_divide(d, block) for d in image)
