"""Operators that read a tensor at the positions in another."""

import math

from .._pattern_table import onnx
from .._refusals import CannotLower
from .._scalars import ScalarValue
from .._sizes import Size, converted, from_front, replaced
from .._structured import LinalgBuilder
from .._tensors import TensorValue
from .._types import INDEX

_OUT_OF_RANGE = "an index is out of range"


def _are_in_range(indices: TensorValue, size: Size) -> bool:
    if indices.constant is None or not isinstance(size, int):
        return indices.count == 0
    values = indices.constant.numpy()
    return bool(((values >= -size) & (values < size)).all())


def positions(b: LinalgBuilder, indices: TensorValue, size: Size) -> TensorValue:
    """Indices as i64 from the front. They are checked, and kept inside even without the check."""
    length = converted(size, "i64")
    if not _are_in_range(indices, size):
        outside = b.map(lambda i: (i.to("i64") < 0 - length) | (i.to("i64") >= length), indices)
        if outside.count != 1:
            outside = b.reduce(outside, range(outside.rank), ScalarValue.__or__, False)
        b.check(~b.only_element(outside), _OUT_OF_RANGE)

    def position(index: ScalarValue) -> ScalarValue:
        index = index.to("i64")
        return (index < 0).select(index + length, index).min(length - 1).max(0)

    return b.map(position, indices)


@onnx("Gather")
def gather(b: LinalgBuilder, x: TensorValue, indices: TensorValue, *, axis: int) -> TensorValue:
    axis = from_front(axis, x.rank)
    size, sizes = x.sizes[axis], replaced(x.sizes, axis, *indices.sizes)
    if x.items is not None and indices.count and _are_in_range(indices, size):
        picks = [b.slice(x, axis, index % size, 1) for index in indices.known("")]
        return b.reshape(b.concat(picks, axis), sizes)
    if indices.count == 1 and size != 0:
        if _are_in_range(indices, size):
            start = indices.known("")[0] % size
        else:
            (start,) = b.integers(positions(b, indices, size))
        return b.reshape(b.slice(x, axis, start, 1), sizes)
    inside, stop = positions(b, indices, size), axis + indices.rank

    def element(*at: ScalarValue) -> ScalarValue:
        return b.element(x, [*at[:axis], b.element(inside, at[axis:stop]).to(INDEX), *at[stop:]])

    return b.generate(sizes, element)


def element_positions(
    b: LinalgBuilder, x: TensorValue, indices: TensorValue, axis: int
) -> TensorValue:
    """For indices that have the rank of `x`, and stand for one axis."""
    b.check(x.rank == indices.rank, "the ranks of its operands do not fit")
    for other, (size, used) in enumerate(zip(x.sizes, indices.sizes)):
        b.check(other == axis or used == size or used <= size, _OUT_OF_RANGE)
    return positions(b, indices, x.sizes[axis])


def picked_along(b: LinalgBuilder, x: TensorValue, inside: TensorValue, axis: int) -> TensorValue:
    """The elements at positions on one axis, which are known to lie inside of it."""
    return b.generate(
        inside.sizes, lambda *at: b.element(x, replaced(at, axis, b.element(inside, at).to(INDEX)))
    )


@onnx("GatherElements")
def gather_elements(
    b: LinalgBuilder, x: TensorValue, indices: TensorValue, *, axis: int
) -> TensorValue:
    axis = from_front(axis, x.rank)
    return picked_along(b, x, element_positions(b, x, indices, axis), axis)


def tuple_positions(
    b: LinalgBuilder, sizes: tuple[Size, ...], indices: TensorValue
) -> list[TensorValue]:
    """For indices whose last axis holds a position on each of the first few axes of `sizes`."""
    depth = indices.sizes[-1] if indices.rank else None
    if not isinstance(depth, int) or depth > len(sizes):
        raise CannotLower("the last size of its indices is not static, or is too large")
    return [positions(b, b.pick(indices, indices.rank - 1, k), sizes[k]) for k in range(depth)]


@onnx("GatherND")
def gather_nd(
    b: LinalgBuilder, x: TensorValue, indices: TensorValue, *, batch_dims: int
) -> TensorValue:
    b.check(0 <= batch_dims < min(x.rank, indices.rank), "it has too many batch axes")
    indices = b.fitted(indices, [*x.sizes[:batch_dims], *indices.sizes[batch_dims:]])
    columns, outer = tuple_positions(b, x.sizes[batch_dims:], indices), indices.rank - 1

    def element(*at: ScalarValue) -> ScalarValue:
        picked = [b.element(column, at[:outer]).to(INDEX) for column in columns]
        return b.element(x, [*at[:batch_dims], *picked, *at[outer:]])

    return b.generate([*indices.sizes[:-1], *x.sizes[batch_dims + len(columns) :]], element)


@onnx("OneHot")
def one_hot(
    b: LinalgBuilder, indices: TensorValue, depth: TensorValue, values: TensorValue, *, axis: int
) -> TensorValue:
    axis, values = from_front(axis, indices.rank + 1), b.fitted(values, [2])
    if depth.number is None:
        (count,) = b.integers(b.convert(b.fitted(depth, [1] * depth.rank), "i64"))
    else:
        b.check(math.isfinite(depth.number), "its depth is not finite")
        count = int(depth.number)
    b.check(count > 0, "its depth is not positive")

    def element(*at: ScalarValue) -> ScalarValue:
        index = b.element(indices, replaced(at, axis)).to(INDEX)
        is_hot = (index < 0).select(index + count, index).equals(at[axis])
        return is_hot.select(b.element(values, [1]), b.element(values, [0]))

    return b.generate([*indices.sizes[:axis], count, *indices.sizes[axis:]], element)
