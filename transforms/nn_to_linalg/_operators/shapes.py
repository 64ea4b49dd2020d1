"""Operators that read shapes, make tensors of a shape, or rearrange axes."""

from collections.abc import Sequence
from functools import reduce

from xdsl.dialects import math

from ....dialects import nn
from ....dialects.core.dtypes import BY_ONNX_CODE
from .._pattern_table import onnx
from .._refusals import CannotLower
from .._scalars import ScalarValue
from .._sizes import Size, choose, equal, from_front, larger, product, replaced
from .._structured import LinalgBuilder
from .._tensors import TensorValue
from ._arithmetic import absolute, quotient


def _new_sizes(b: LinalgBuilder, listed: TensorValue) -> list[Size]:
    sizes = b.integers(listed)
    for size in sizes:
        b.check(size >= 0, "a size is negative")
    return sizes


@onnx("Identity")
def identity(b: LinalgBuilder, x: TensorValue) -> TensorValue:
    return x


@onnx("Shape")
def shape(b: LinalgBuilder, x: TensorValue, *, start: int, end: int | None = None) -> TensorValue:
    return b.from_items(x.sizes[start:end], [len(x.sizes[start:end])])


@onnx("Size")
def size(b: LinalgBuilder, x: TensorValue) -> TensorValue:
    return b.from_items([product(x.sizes)], [])


@onnx("ConstantOfShape")
def constant_of_shape(
    b: LinalgBuilder, sizes: TensorValue, *, value: nn.WeightAttr | None = None
) -> TensorValue:
    b.check(value is None or value.size == 1, "its value has more than one element")
    number, dtype = (value.numpy().item(), value.data.dtype) if value else (0, "f32")
    return b.full(b.settled(_new_sizes(b, sizes)), number, dtype)


@onnx("Range", in_f32=True)
def range_(b: LinalgBuilder, *bounds: TensorValue) -> TensorValue:
    start, limit, delta = (b.reshape(b.fitted(x, [1] * x.rank), ()) for x in bounds)

    def count(first: ScalarValue, end: ScalarValue, step: ScalarValue) -> ScalarValue:
        if first.is_float:
            turns = (end.to("f64") - first.to("f64")) / step.to("f64")
            return turns.apply(math.CeilOp).to("i64").max(0)
        first, end, step = first.to("i64"), end.to("i64"), step.to("i64")
        span = (step < 0).select(first - end, end - first)
        return (span > 0).select(quotient(span - 1, absolute(step)) + 1, 0)

    def element(*at: ScalarValue) -> ScalarValue:
        return b.element(start, ()) + at[0].to(start.dtype) * b.element(delta, ())

    return b.generate(b.settled(b.integers(b.map(count, start, limit, delta))), element)


@onnx("EyeLike")
def eye_like(b: LinalgBuilder, x: TensorValue, *, k: int, dtype: int = 0) -> TensorValue:
    b.check(x.rank == 2 and (not dtype or dtype in BY_ONNX_CODE), "it cannot make such a matrix")
    wanted = BY_ONNX_CODE[dtype].name if dtype else x.dtype
    return b.generate(x.sizes, lambda *at: at[1].equals(at[0] + k).to(wanted))


@onnx("Reshape")
def reshape(
    b: LinalgBuilder, x: TensorValue, listed: TensorValue, *, allowzero: int
) -> TensorValue:
    wanted, count = b.integers(listed), product(x.sizes)
    if not allowzero:
        wanted[: x.rank] = [choose(equal(new, 0), old, new) for new, old in zip(wanted, x.sizes)]
    others = product(choose(size < 0, 1, size) for size in wanted)
    rest = count // larger(others, 1)
    sizes = b.settled([choose(size < 0, rest, size) for size in wanted])
    b.check(equal(product(sizes), count), "the new shape has another number of elements")
    return b.reshape(x, sizes)


@onnx("Flatten")
def flatten(b: LinalgBuilder, x: TensorValue, *, axis: int) -> TensorValue:
    b.check(abs(axis) <= x.rank, f"a tensor of rank {x.rank} has no axis {axis}")
    return b.reshape(x, [product(x.sizes[:axis]), product(x.sizes[axis:])])


@onnx("Squeeze")
def squeeze(b: LinalgBuilder, x: TensorValue, axes: TensorValue | None = None) -> TensorValue:
    gone = {from_front(axis, x.rank) for axis in (axes.known("axes") if axes else ())}
    if not gone:
        if any(isinstance(size, ScalarValue) for size in x.sizes):
            raise CannotLower("without axes, its rank depends on sizes that are not static")
        gone = {axis for axis, size in enumerate(x.sizes) if size == 1}
        b.check(axes is None or not gone, "runtimes disagree on what an empty list of axes means")
    x = b.fitted(x, [1 if axis in gone else size for axis, size in enumerate(x.sizes)])
    return b.reshape(x, [size for axis, size in enumerate(x.sizes) if axis not in gone])


@onnx("Unsqueeze")
def unsqueeze(b: LinalgBuilder, x: TensorValue, axes: TensorValue) -> TensorValue:
    listed = axes.known("axes")
    rank, old = x.rank + len(listed), iter(x.sizes)
    added = {from_front(axis, rank) for axis in listed}
    b.check(len(added) == len(listed), "it has an axis twice")
    return b.reshape(x, [1 if axis in added else next(old) for axis in range(rank)])


@onnx("Transpose")
def transpose(b: LinalgBuilder, x: TensorValue, *, perm: Sequence[int] = ()) -> TensorValue:
    return b.transpose(x, perm or range(x.rank)[::-1])


@onnx("Expand")
def expand(b: LinalgBuilder, x: TensorValue, sizes: TensorValue) -> TensorValue:
    return b.expand(x, b.broadcast_sizes([x.sizes, _new_sizes(b, sizes)]))


@onnx("Tile")
def tile(b: LinalgBuilder, x: TensorValue, repeats: TensorValue) -> TensorValue:
    times = _new_sizes(b, b.fitted(repeats, [x.rank]))
    sizes = [size * count for size, count in zip(x.sizes, times)]

    def element(*at: ScalarValue) -> ScalarValue:
        picks = zip(at, x.sizes, times)
        return b.element(x, [i if count == 1 else i % larger(size, 1) for i, size, count in picks])

    return b.generate(sizes, element)


@onnx("Concat")
def concat(b: LinalgBuilder, *parts: TensorValue, axis: int) -> TensorValue:
    axis = from_front(axis, parts[0].rank)
    b.check(len({(x.rank, x.dtype) for x in parts}) == 1, "its operands do not fit")
    # onnxruntime ignores the other sizes of an empty part, such as a cache before its first use.
    parts = tuple(x for x in parts if x.sizes[axis] != 0) or parts[:1]
    others = [
        0 if other == axis else reduce(b.same_size, column)
        for other, column in enumerate(zip(*(x.sizes for x in parts)))
    ]
    return b.concat([b.with_sizes(x, replaced(others, axis, x.sizes[axis])) for x in parts], axis)


def _in_blocks(b: LinalgBuilder, size: Size, block: int) -> Size:
    b.check(block > 0 and equal(size % block, 0), "its blocks do not divide its input")
    return size // block


@onnx("DepthToSpace")
def depth_to_space(b: LinalgBuilder, x: TensorValue, *, blocksize: int, mode: str) -> TensorValue:
    b.check(x.rank == 4, "its input is no batch of images")
    (batch, depth, height, width), k = x.sizes, blocksize
    channels = _in_blocks(b, depth, k * k)
    split, order = (
        ([k, k, channels], [3, 4, 1, 5, 2])
        if mode == "DCR"
        else ([channels, k, k], [1, 4, 2, 5, 3])
    )
    moved = b.transpose(b.reshape(x, [batch, *split, height, width]), [0, *order])
    return b.reshape(moved, [batch, channels, height * k, width * k])


@onnx("SpaceToDepth")
def space_to_depth(b: LinalgBuilder, x: TensorValue, *, blocksize: int, mode: str) -> TensorValue:
    b.check(x.rank == 4, "its input is no batch of images")
    (batch, channels, *image), k = x.sizes, blocksize
    height, width = (_in_blocks(b, size, k) for size in image)
    order = [0, 3, 5, 1, 2, 4] if mode == "DCR" else [0, 1, 3, 5, 2, 4]
    moved = b.transpose(b.reshape(x, [batch, channels, height, k, width, k]), order)
    return b.reshape(moved, [batch, channels * k * k, height, width])
