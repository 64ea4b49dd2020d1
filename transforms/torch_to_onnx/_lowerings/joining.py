"""Operators that join tensors, and those that split one into a list."""

from collections.abc import Callable
from functools import reduce
from typing import Any

from ....analysis.facts.torch.promotion import list_type
from ....dialects.core import types
from .._arithmetic import INT_MAX, Int, Scalar, choose, equal, from_start, larger, smaller
from .._builder import Builder
from .._forms import TensorSlot
from .._lowering_table import lowers
from .._symbolic import AnyList, Ints, Sequences, Tensors, Vector
from .._tensor import Raises, Tensor
from .lists import collected, item_at
from .sizes import (
    axis,
    axis_in,
    broadcast_to,
    concat,
    cut,
    flat,
    full_like,
    pick,
    product,
    reshape,
    shape_vector,
    size,
    sizes,
    sizes_after,
    unsqueeze,
)
from .views import at_least

_MOST_LISTED = 64
"""Longer lists are sequences, even where their length is known."""


def _promoted(tensors: list[Tensor]) -> list[Tensor]:
    if not tensors:
        raise Raises("there are no tensors to join")
    dtype = list_type(tensors) or tensors[0].dtype
    return [tensor.to(dtype) for tensor in tensors]


def _from_sequence(g: Builder, tensors: Sequences, dim: int, new_axis: int) -> Tensor:
    if not isinstance(tensors.form, TensorSlot):
        raise Raises("there are no tensors to join")
    result_type = types.tensor(tensors.form.dtype)
    attrs = {"axis": dim, "new_axis": new_axis}
    return g.wrap(g.emit("onnx::ConcatFromSequence", tensors.columns, [result_type], attrs)[0])


def _as_rank_of(x: Tensor, model: Tensor, dim: int) -> Tensor:
    """`x`, unless it is an empty vector: PyTorch lets that join tensors of any rank."""
    if x.rank is not None and (x.rank != 1 or model.rank == 1):
        return x
    dim = axis(model, dim)
    if x.rank == 1:
        return reshape(x, [*sizes(model, 0, dim), 0, *sizes_after(model, dim)])
    # An axis that `x` lacks counts as empty.
    g, rank = x.builder, model.ndim
    length = cut(g.vector([g.op("Shape", x), *[0] * rank]), 0, dim, dim + 1).shaped((1,))
    shape = g.vector([*sizes(model, 0, dim), length, *sizes_after(model, dim)])
    known = (*model.dims[:dim], None, *model.dims[dim + 1 :])
    return g.op("Reshape", x, shape, allowzero=1).shaped(known)


@lowers("cat concat concatenate")
def cat(g: Builder, tensors: Tensors, dim: int) -> Tensor:
    if isinstance(tensors, Sequences):
        return _from_sequence(g, tensors, dim, 0)
    parts = _promoted(tensors)
    parts = [part for part in parts if part.shape != (0,)] or parts[:1]
    model = next((part for part in parts if (part.rank or 0) > 1), None)
    if model is None:
        return concat(parts, 0 if all(part.rank == 1 for part in parts) else dim)
    return concat([_as_rank_of(part, model, dim) for part in parts], axis(model, dim))


@lowers("stack")
def stack(g: Builder, tensors: Tensors, dim: int) -> Tensor:
    if isinstance(tensors, Sequences):
        return _from_sequence(g, tensors, dim, 1)
    parts = _promoted(tensors)
    dim = dim if parts[0].rank is None else axis_in(dim, parts[0].rank + 1)
    return concat([unsqueeze(part, dim) for part in parts], dim)


@lowers("stack")
def stack_along_any_axis(g: Builder, tensors: list[Tensor], dim: Scalar) -> Tensor:
    """The axes before and after `dim` become one each, whatever the rank is."""
    parts = _promoted(tensors)
    shape = shape_vector(parts[0])
    place = from_start(dim, size(shape, 0) + 1)
    before, after = (Vector(cut(shape, 0, *span), int) for span in ((0, place), (place, None)))
    rows = [reshape(part, [product([before]), 1, product([after])]) for part in parts]
    stacked = reshape(concat(rows, 1), [before, len(parts), after])
    return stacked.shaped(None if parts[0].rank is None else (None,) * (parts[0].rank + 1))


@lowers("hstack")
def hstack(g: Builder, tensors: list[Tensor]) -> Tensor:
    parts = [at_least(g, part, 1) for part in _promoted(tensors)]
    return cat(g, parts, 0 if parts[0].ndim == 1 else 1)


@lowers("vstack row_stack")
def vstack(g: Builder, tensors: list[Tensor]) -> Tensor:
    return cat(g, [at_least(g, part, 2) for part in tensors], 0)


@lowers("broadcast_tensors")
def broadcast_tensors(g: Builder, tensors: list[Tensor]) -> list[Tensor]:
    if len(tensors) < 2:
        return tensors
    model = reduce(lambda a, b: a | b, (full_like(x, False, "bool") for x in tensors))
    return [broadcast_to(x, shape_vector(model)).shaped(model.shape) for x in tensors]


@lowers("meshgrid")
def meshgrid(g: Builder, tensors: list[Tensor], indexing: str = "ij") -> list[Tensor]:
    order = list(range(len(tensors)))
    if indexing == "xy":
        order[:2] = order[:2][::-1]
    shape = [size(flat(tensors[index]), 0) for index in order]
    lines = [reshape(x, [-1, *[1] * (len(order) - 1 - dim)]) for x, dim in zip(tensors, order)]
    return [broadcast_to(line, shape) for line in lines]


def _pieces(g: Builder, count: Int, item: Callable[[Int], Tensor]) -> AnyList:
    if isinstance(count, int) and count <= _MOST_LISTED:
        return [item(index) for index in range(count)]
    pieces = collected(g, [], count, item)
    if isinstance(pieces, Sequences):
        pieces.recipe = count, item
    return pieces


@lowers("unbind unbind_copy")
def unbind(g: Builder, x: Tensor, dim: int) -> AnyList:
    return _pieces(g, size(x, dim), lambda index: pick(x, dim, index))


@lowers("split_with_sizes split_with_sizes_copy unsafe_split_with_sizes split")
def split_with_sizes(g: Builder, x: Tensor, split_sizes: Ints, dim: int) -> AnyList:
    if isinstance(split_sizes, list):
        if len(split_sizes) < 2:
            return [x] * len(split_sizes)
        parts = g.ops("Split", len(split_sizes), x, split_sizes, axis=axis(x, dim))
        if x.shape is None:
            return parts
        before, after = x.shape[: axis(x, dim)], x.shape[axis(x, dim) + 1 :]
        lengths = [n if isinstance(n, int) else None for n in split_sizes]
        return [part.shaped((*before, n, *after)) for part, n in zip(parts, lengths)]
    ends = Vector(g.op("CumSum", split_sizes.tensor, g.tensor(0)), int)

    def piece(index: Int) -> Tensor:
        end = item_at(g, ends, index)
        return cut(x, dim, end - item_at(g, split_sizes, index), end)

    return _pieces(g, size(ends.tensor, 0), piece)


@lowers("split split_copy unsafe_split")
def split(g: Builder, x: Tensor, split_size: Int | Ints, dim: int, count: Any = None) -> AnyList:
    if isinstance(split_size, list | Vector):
        return split_with_sizes(g, x, split_size, dim)
    length, width = size(x, dim), split_size
    if count is None:
        count = larger((length + width - 1) // larger(width, 1), 1)
    if isinstance(length, int) and isinstance(width, int) and count <= _MOST_LISTED:
        return split_with_sizes(g, x, [min(width, length - i * width) for i in range(count)], dim)
    return _pieces(g, count, lambda index: cut(x, dim, index * width, (index + 1) * width))


@lowers("chunk unsafe_chunk")
def chunk(g: Builder, x: Tensor, chunks: Int, dim: int) -> AnyList:
    length = size(x, dim)
    width = (length + (chunks - 1)) // chunks
    count = choose(equal(length, 0), chunks, (length + width - 1) // larger(width, 1))
    return split(g, x, width, dim, count)


@lowers("tensor_split")
def split_evenly(g: Builder, x: Tensor, sections: Int, dim: int) -> AnyList:
    length = size(x, dim)

    def start(index: Int) -> Int:
        return index * (length // sections) + smaller(index, length % sections)

    return _pieces(g, sections, lambda index: cut(x, dim, start(index), start(index + 1)))


@lowers("tensor_split")
def split_at(g: Builder, x: Tensor, indices: Ints, dim: int) -> AnyList:
    if isinstance(indices, list):
        return [cut(x, dim, start, end) for start, end in zip([None, *indices], [*indices, None])]
    edges = Vector(g.vector([0, indices, INT_MAX]), int)

    def piece(index: Int) -> Tensor:
        return cut(x, dim, item_at(g, edges, index), item_at(g, edges, index + 1))

    return _pieces(g, size(indices.tensor, 0) + 1, piece)


@lowers("tensor_split.tensor_indices_or_sections")
def split_by_tensor(g: Builder, x: Tensor, tensor_indices_or_sections: Tensor, dim: int) -> AnyList:
    given = tensor_indices_or_sections
    if given.ndim == 0:
        return split_evenly(g, x, Scalar(given, int), dim)
    return split_at(g, x, Vector(given, int), dim)
