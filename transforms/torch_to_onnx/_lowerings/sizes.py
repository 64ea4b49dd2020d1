"""Axes and sizes, and the reshaping steps that the families of lowerings share."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._arithmetic import INT_MAX, Int, Scalar, is_constant, is_nonnegative, range_length
from .._builder import Builder
from .._symbolic import Ints, Vector
from .._tensor import Raises, Tensor


def axis_in(dim: int, rank: int) -> int:
    if not -max(rank, 1) <= dim < max(rank, 1):
        raise Raises(f"dimension {dim} is out of range for rank {rank}")
    return dim % max(rank, 1)


def axis(x: Tensor, dim: int) -> int:
    """`dim` counted from the front, unless the rank is unknown."""
    return dim if x.rank is None else axis_in(dim, x.rank)


def size(x: Tensor, dim: int) -> Int:
    dim = axis(x, dim)
    if x.shape == ():
        raise Raises("a tensor of rank 0 has no size")
    if x.shape is not None and isinstance(static := x.shape[dim], int):
        return static
    found = x.builder.op("Shape", x, start=dim or None, end=dim + 1 or None)
    result = Scalar(
        found.shaped((1,)), int, nonnegative=True, dim=x.shape[dim] if x.shape else None
    )
    result.size_of = x, dim
    return result


def sizes(x: Tensor, start: int = 0, end: int | None = None) -> list[Any]:
    """`x.shape[start:end]`, for `Builder.vector`: one `Vector` if the rank is unknown."""
    if x.rank is not None:
        return [size(x, dim) for dim in range(x.rank)[start:end]]
    return [Vector(x.builder.op("Shape", x, start=start or None, end=end), int)]


def sizes_after(x: Tensor, dim: int) -> list[Any]:
    return [] if dim == -1 else sizes(x, dim + 1)


def product(items: Sequence[Any]) -> Int:
    total: Any = 1
    for item in items:
        if isinstance(item, Vector):
            item = Scalar(item.tensor.builder.op("ReduceProd", item.tensor), int, True)
        total = total * item
    return total


def numel(x: Tensor) -> Int:
    if x.shape is not None and sum(not isinstance(dim, int) for dim in x.shape) <= 1:
        return product(sizes(x))
    return Scalar(x.builder.op("Size", x), int, nonnegative=True)


def spliced(items: Ints | Sequence[Any]) -> list[Any]:
    return [items] if isinstance(items, Vector) else list(items)


def static_shape(items: Sequence[Any]) -> tuple[int | None, ...] | None:
    if any(isinstance(item, Vector) for item in items):
        return None
    return tuple(item if type(item) is int and item >= 0 else None for item in items)


def reshape(x: Tensor, shape: Ints | Sequence[Any]) -> Tensor:
    items = spliced(shape)
    known = static_shape(items)
    if known is not None and known == x.shape and None not in known:
        return x
    may_be_zero = not all(isinstance(item, int) and item for item in items)
    result = x.builder.op("Reshape", x, items, allowzero=may_be_zero or None)
    return result if known is None or all(result.shape or [None]) else result.shaped(known)


def ranked(x: Tensor, rank: int) -> Tensor:
    """`x`, which the operator takes only in this rank. Sizes that are known stay so."""
    return x.shaped(x.shape or (None,) * rank)


def flat(x: Tensor) -> Tensor:
    return x if x.rank == 1 else reshape(x, [-1])


def shape_vector(x: Tensor) -> Tensor:
    g = x.builder
    is_static = x.shape is not None and all(isinstance(dim, int) for dim in x.shape)
    return g.vector(x.shape) if is_static else g.op("Shape", x)


def same_static_shape(a: Tensor, b: Tensor) -> bool:
    return a.value is b.value or (
        a.shape is not None and a.shape == b.shape and None not in a.shape
    )


def reshape_like(x: Tensor, like: Tensor) -> Tensor:
    if same_static_shape(x, like):
        return x
    return x.builder.op("Reshape", x, shape_vector(like), allowzero=1).shaped(like.shape)


def broadcast_to(x: Tensor, shape: Any) -> Tensor:
    """Broadcast `x` and a shape against each other, as ONNX's `Expand` does."""
    g = x.builder
    wanted = g.vector(shape)
    # onnxruntime drops an Expand whose constant shape turns a 1 into a 0.
    fixed: list[int] = [] if wanted.weight is None else wanted.weight.numpy().tolist()
    for dim, length in enumerate(fixed, -len(fixed)):
        if length == 0 and x.rank is not None and -dim <= x.rank:
            x = cut(x, dim, 0, 0)
    return g.op("Expand", x, wanted)


def expand_like(x: Tensor, like: Tensor) -> Tensor:
    """`x` broadcast to the shape of `like`. As in PyTorch, it may have more leading ones."""
    if same_static_shape(x, like):
        return x
    result = broadcast_to(x, shape_vector(like))
    fits = x.rank == 0 or (x.rank is not None and like.rank is not None and x.rank <= like.rank)
    return result.shaped(like.shape) if fits else reshape_like(result, like)


def full(g: Builder, shape: Ints | Sequence[Any], value: Any, dtype: str) -> Tensor:
    items = spliced(shape)
    filler = g.tensor(value, dtype)
    if not items:
        return filler
    if filler.weight is None or dtype == "bf16":
        return broadcast_to(filler, items).shaped(static_shape(items))
    one = g.tensor(filler.weight.numpy().reshape(1)).weight
    return g.op("ConstantOfShape", items, value=one).shaped(static_shape(items))


def full_like(x: Tensor, value: Any, dtype: str | None = None) -> Tensor:
    shape = [] if x.rank == 0 else [Vector(shape_vector(x), int)]
    return full(x.builder, shape, value, dtype or x.dtype).shaped(x.shape)


def unsqueeze(x: Tensor, *dims: int) -> Tensor:
    return x.builder.op("Unsqueeze", x, list(dims)) if dims else x


def squeeze(x: Tensor, *dims: int) -> Tensor:
    return x.builder.op("Squeeze", x, list(dims)) if dims else x


def permute(x: Tensor, order: Sequence[int]) -> Tensor:
    if list(order) == sorted(order):
        return x
    return x.builder.op("Transpose", ranked(x, len(order)), perm=list(order))


def swap(x: Tensor, first: int, second: int) -> Tensor:
    order = list(range(max(x.ndim, 1)))
    first, second = axis(x, first), axis(x, second)
    order[first], order[second] = order[second], order[first]
    return permute(x, order)


def cut(x: Tensor, dim: int, start: Int | None, end: Int | None, step: Int = 1) -> Tensor:
    """`x[start:end:step]` along an axis, for a positive step."""
    start, end, dim = 0 if start is None else start, INT_MAX if end is None else end, axis(x, dim)
    is_plain = is_constant(step, 1)
    if is_plain and is_constant(start, 0) and is_constant(end, INT_MAX):
        return x
    result = x.builder.op("Slice", x, [start], [end], [dim], None if is_plain else [step])
    if x.shape is None or (result.shape is not None and result.shape[dim] is not None):
        return result
    return result.shaped((*x.shape[:dim], None, *x.shape[dim + 1 :]))


def pick(x: Tensor, dim: int, index: Int | Tensor) -> Tensor:
    return x.builder.op("Gather", x, x.builder.tensor(index, "i64"), axis=axis(x, dim))


def concat(parts: Sequence[Tensor], dim: int) -> Tensor:
    return parts[0] if len(parts) == 1 else parts[0].builder.op("Concat", *parts, axis=dim)


def count_up(g: Builder, count: Int) -> Tensor:
    if isinstance(count, int) and count <= 16:
        return g.tensor(np.arange(count), "i64")
    return g.op("Range", g.tensor(0), count, 1)


def stepped(g: Builder, start: Int, end: Int, step: Int) -> Tensor:
    """`range(start, end, step)`.

    onnxruntime turns a `Gather` of a `Range` into a `Slice`, which is wrong for negative bounds.
    """
    is_plain = is_constant(start, 0) and is_constant(step, 1)
    if is_plain or (is_nonnegative(start) and is_nonnegative(end)):
        return g.op("Range", g.tensor(start), end, step)
    return count_up(g, range_length(start, end, step)) * step + start


def along(vector: Tensor, x: Tensor, dim: int) -> Tensor:
    """A vector shaped so that it broadcasts along one axis of `x`."""
    if x.rank is not None or dim < 0:
        following = -1 - dim if x.rank is None else x.rank - 1 - axis(x, dim)
        return unsqueeze(vector, *range(1, following + 1))
    ones = full_like(sizes_after(x, dim)[0].tensor, 1)
    return reshape(vector, [-1, Vector(ones, int)])


def positions(x: Tensor) -> Tensor:
    """The place of each element in the flattened tensor."""
    return reshape_like(count_up(x.builder, numel(x)), x)


def where(condition: Tensor, a: Any, b: Any) -> Tensor:
    return condition.builder.op("Where", condition, a, b)


def is_nan(x: Tensor) -> Tensor:
    return x.builder.op("IsNaN", x) if x.is_float else full_like(x, False, "bool")


def with_an_axis(x: Tensor, function: Callable[[Tensor], Any]) -> Any:
    """PyTorch lets an operator along an axis treat a tensor of rank 0 as a vector."""
    if x.rank != 0:
        return function(x)
    result = function(unsqueeze(x, 0))
    if isinstance(result, Tensor):
        return reshape(result, [])
    return tuple(reshape(each, []) for each in result)


def per_axis(values: Sequence[Any] | int, count: int) -> list[Any]:
    items = [values] if isinstance(values, int) else list(values)
    return items * count if len(items) == 1 else items


def batched(x: Tensor, count: int, function: Callable[[Tensor], Any]) -> Any:
    """Apply an operator on `count` spatial axes, to a tensor that may lack its batch axis."""
    if x.rank == count + 2:
        return function(x)
    if x.rank == count + 1:
        result, leading = function(unsqueeze(x, 0)), None
    elif x.rank is None:
        leading = sizes(x, 0, -count - 1)
        inner = [size(x, dim) for dim in range(-count - 1, 0)]
        result = function(reshape(x, [product(leading), *inner]))
    else:
        raise Raises(f"expected a tensor of rank {count + 1} or {count + 2}")

    def restore(y: Tensor) -> Tensor:
        return squeeze(y, 0) if leading is None else reshape(y, [*leading, *sizes(y, 1)])

    return restore(result) if isinstance(result, Tensor) else tuple(map(restore, result))
