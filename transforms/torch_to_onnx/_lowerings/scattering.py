"""Operators that give a tensor with some of its elements replaced."""

import math
from typing import Any

from ....dialects.core.dtypes import HALVES
from .._arithmetic import INT_MAX, Int, Number, Operand, floor_divide, is_constant
from .._builder import Builder, integer_range
from .._lowering_table import lowers
from .._tensor import Tensor
from .indexing import Indices, index, is_mask
from .joining import broadcast_tensors
from .sizes import (
    along,
    axis,
    broadcast_to,
    concat,
    count_up,
    cut,
    expand_like,
    flat,
    full,
    full_like,
    numel,
    positions,
    product,
    reshape,
    reshape_like,
    same_static_shape,
    shape_vector,
    size,
    sizes,
    unsqueeze,
    where,
    with_an_axis,
)
from .views import diagonal

_REDUCTIONS = {
    "add": "add",
    "sum": "add",
    "mean": "add",
    "multiply": "mul",
    "prod": "mul",
    "amax": "max",
    "amin": "min",
}


def _scattered(
    x: Tensor, dim: int, places: Tensor, values: Tensor, reduction: str | None = None
) -> Tensor:
    dtype = x.dtype
    if reduction is not None:  # onnxruntime reduces neither halves nor booleans.
        dtype = "f32" if dtype in HALVES else "i64" if dtype == "bool" else dtype
    operands = x.to(dtype), places.to("i64"), values.to(x.dtype).to(dtype)
    return x.builder.op("ScatterElements", *operands, axis=dim, reduction=reduction).to(x.dtype)


def _put(x: Tensor, places: Tensor, values: Tensor, accumulate: bool = False) -> Tensor:
    """Replace the elements at these places in the flattened tensor."""
    values = flat(expand_like(values, places))
    result = _scattered(flat(x), 0, flat(places), values, "add" if accumulate else None)
    return reshape_like(result, x)


@lowers("put")
def put(g: Builder, x: Tensor, index: Tensor, source: Tensor, accumulate: bool) -> Tensor:
    return _put(x, flat(index), flat(source), accumulate)


@lowers("slice_scatter")
def slice_scatter(
    g: Builder, x: Tensor, src: Tensor, dim: int, start: Int | None, end: Int | None, step: Int
) -> Tensor:
    src, dim = src.to(x.dtype), axis(x, dim)
    if not is_constant(step, 1):
        places = cut(count_up(g, size(x, dim)), 0, start, end, step)
        return _scattered(x, dim, expand_like(along(places, x, dim), src), src)
    head = [] if start is None or is_constant(start, 0) else [cut(x, dim, 0, start)]
    if end is None or is_constant(end, INT_MAX):
        return concat([*head, src], dim)
    in_order = (
        isinstance(start, int) and isinstance(end, int) and (0 <= start <= end or start <= end < 0)
    )
    if head and not in_order:
        end = size(head[0], dim) + size(src, dim)
    return concat([*head, src, cut(x, dim, end, None)], dim)


@lowers("select_scatter")
def select_scatter(g: Builder, x: Tensor, src: Tensor, dim: int, index: Int) -> Tensor:
    dim = axis(x, dim)
    row = unsqueeze(src.to(x.dtype), dim)
    if dim == 0:
        return g.op("ScatterND", x, unsqueeze(g.vector([index]), 0), row)
    return _scattered(x, dim, full_like(row, index, "i64"), row)


@lowers("diagonal_scatter")
def diagonal_scatter(
    g: Builder, x: Tensor, src: Tensor, offset: Int, dim1: int, dim2: int
) -> Tensor:
    return _put(x, diagonal(g, positions(x), offset, dim1, dim2), src)


@lowers("index_put _unsafe_index_put")
def index_put(g: Builder, x: Tensor, indices: Indices, values: Tensor, accumulate: bool) -> Tensor:
    values = values.to(x.dtype)
    only = indices[0] if len(indices) == 1 and not accumulate else None
    if only is not None and not is_mask(only):
        shape = [*sizes(only), *sizes(x, 1)]
        rows = reshape(broadcast_to(values, shape), [numel(only), *sizes(x, 1)])
        return g.op("ScatterND", x, unsqueeze(flat(only).to("i64"), 1), rows)
    if only is not None and values.rank == 0 and None not in (only.rank, x.rank):
        return where(unsqueeze(only.to("bool"), *range(only.ndim, x.ndim)), values, x)
    return _put(x, index(g, positions(x), indices), values, accumulate)


@lowers("masked_scatter")
def masked_scatter(g: Builder, x: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    x, mask = broadcast_tensors(g, [x, mask])
    places = flat(g.op("NonZero", flat(mask).to("bool")))
    return _put(x, places, cut(flat(source), 0, 0, size(places, 0)))


def _for_index(g: Builder, src: Operand, index: Tensor, dtype: str) -> Tensor:
    """The values that are scattered. A source may be larger than the index."""
    if not isinstance(src, Tensor) or src.rank == 0:
        return expand_like(g.tensor(src, dtype), index)
    if same_static_shape(src, index):
        return src
    shape = shape_vector(index)
    return g.op("Slice", src, full_like(shape, 0), shape).shaped(index.shape)


@lowers("scatter")
@lowers("scatter_add", reduce="add")
def scatter(
    g: Builder, x: Tensor, dim: int, index: Tensor, src: Operand, reduce: str | None = None
) -> Tensor:
    if reduce is not None and reduce not in _REDUCTIONS:
        g.refuse(f"there is no reduction {reduce!r}")
    if index.shape is not None and 0 in index.shape:
        return x
    index = flat(index) if index.rank == 0 else index
    values, reduction = _for_index(g, src, index, x.dtype), reduce and _REDUCTIONS[reduce]
    return with_an_axis(x, lambda x: _scattered(x, axis(x, dim), index, values, reduction))


@lowers("scatter")
def scatter_value(
    g: Builder, x: Tensor, dim: int, index: Tensor, value: Number, reduce: str | None = None
) -> Tensor:
    return scatter(g, x, dim, index, value, reduce)


def _neutral(reduce: str, x: Tensor) -> float:
    if reduce not in ("amax", "amin"):
        return int(reduce == "prod")
    if x.is_float or x.dtype == "bool":
        low, high = (-math.inf, math.inf) if x.is_float else (False, True)
    else:
        low, high = integer_range(x.dtype)
    return low if reduce == "amax" else high


@lowers("scatter_reduce")
def scatter_reduce(
    g: Builder, x: Tensor, dim: int, index: Tensor, src: Tensor, reduce: str, include_self: bool
) -> Tensor:
    start = x if include_self else scatter(g, x, dim, index, _neutral(reduce, x))
    result = scatter(g, start, dim, index, src, reduce)
    if reduce != "mean":
        return result
    counts = scatter(g, full_like(x, int(include_self), "i64"), dim, index, 1, "add")
    counts = g.op("Max", counts, 1).to(x.dtype)
    return result / counts if x.is_float else floor_divide(result, counts)


def _along_axis(
    g: Builder, x: Tensor, dim: int, index: Tensor, source: Tensor, reduction: str | None = None
) -> Tensor:
    values = flat(source) if source.rank == 0 else source

    def replaced(x: Tensor) -> Tensor:
        places = expand_like(along(flat(index), x, dim), values)
        return _scattered(x, axis(x, dim), places, values, reduction)

    return with_an_axis(x, replaced)


@lowers("index_copy")
def index_copy(g: Builder, x: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    return _along_axis(g, x, dim, index, source)


@lowers("index_add")
def index_add(
    g: Builder, x: Tensor, dim: int, index: Tensor, source: Tensor, alpha: Number
) -> Tensor:
    if not is_constant(alpha, 1):
        source = source & g.tensor(alpha, "bool") if x.dtype == "bool" else source * alpha
    return _along_axis(g, x, dim, index, source, "add")


@lowers("index_reduce")
def index_reduce(
    g: Builder, x: Tensor, dim: int, index: Tensor, source: Tensor, reduce: str, include_self: bool
) -> Tensor:
    values = flat(source) if source.rank == 0 else source
    places = expand_like(along(flat(index), values, dim), values)
    return scatter_reduce(g, x, dim, places, values, reduce, include_self)


@lowers("max_unpool2d max_unpool3d")
def max_unpool(
    g: Builder,
    x: Tensor,
    indices: Tensor,
    output_size: list[Int],
    stride: Any = None,
    padding: Any = None,
) -> Tensor:
    """PyTorch only checks `stride` and `padding`."""
    leading, area = sizes(x, 0, -len(output_size)), product(sizes(x, -len(output_size)))
    places, values = (reshape(each, [*leading, area]) for each in (indices, x))
    planes = full(g, [*leading, product(output_size)], 0, x.dtype)
    return reshape(_scattered(planes, -1, places, values), [*leading, *output_size])


@lowers("index_fill")
def index_fill(g: Builder, x: Tensor, dim: int, index: Tensor, value: Operand) -> Tensor:
    def filled(x: Tensor) -> Tensor:
        places = flat(index)
        untouched = full_like(count_up(g, size(x, dim)), False, "bool")
        chosen = _scattered(untouched, 0, places, full_like(places, True, "bool"))
        return where(along(chosen, x, dim), g.tensor(value, x.dtype), x)

    return with_an_axis(x, filled)
