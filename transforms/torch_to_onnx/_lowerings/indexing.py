"""Operators that pick elements by index, by mask or by value."""

import math
from typing import Any

from .._arithmetic import Int, Number, Operand, Scalar, from_start
from .._builder import Builder
from .._control import loop
from .._lowering_table import lowers
from .._symbolic import unsupported
from .._tensor import Tensor
from .joining import broadcast_tensors
from .promotion import common_dtype, dtype_of, precise
from .reductions import any_of, reduce
from .sizes import (
    axis,
    broadcast_to,
    concat,
    count_up,
    cut,
    expand_like,
    flat,
    full,
    full_like,
    permute,
    pick,
    ranked,
    reshape_like,
    size,
    swap,
    unsqueeze,
    where,
    with_an_axis,
)
from .views import flatten, movedim, triangle

Indices = list[Tensor | None]
_BAG_MEAN, _BAG_MAX = 1, 2


def is_mask(index: Tensor) -> bool:
    return index.dtype in ("bool", "u8")


@lowers("index_select")
def index_select(g: Builder, x: Tensor, dim: int, index: Tensor) -> Tensor:
    return with_an_axis(x, lambda x: pick(x, dim, flat(index)))


@lowers("embedding")
def embedding(g: Builder, weight: Tensor, indices: Tensor, padding_idx: Int) -> Tensor:
    """`padding_idx` changes only the gradient."""
    return pick(weight, 0, indices)


@lowers("embedding_bag")
def embedding_bag(
    g: Builder,
    weight: Tensor,
    indices: Tensor,
    offsets: Tensor,
    mode: int,
    per_sample_weights: Tensor | None,
    include_last_offset: bool,
    padding_idx: Int | None = None,
) -> Any:
    """Each row is scattered into its bag. Rows that belong to none go to a spare one."""
    count, bags = size(indices, 0), size(offsets, 0) - include_last_offset
    starts = offsets.to("i64")
    marks = g.op(
        "ScatterElements",
        full(g, [count + 1], 0, "i64"),
        starts,
        full_like(starts, 1),
        reduction="add",
    )
    bag = cut(g.op("CumSum", marks, g.tensor(0)), 0, 0, -1) - 1
    if padding_idx is not None:
        bag = where(indices.to("i64").equals(from_start(padding_idx, size(weight, 0))), bags, bag)
    rows = precise(pick(weight, 0, indices))
    if per_sample_weights is not None:
        rows = rows * unsqueeze(per_sample_weights.to(rows.dtype), 1)

    def gathered(values: Tensor, start: float, reduction: str) -> Tensor:
        empty = full(g, [bags + 1, size(values, 1)], start, values.dtype)
        places = expand_like(unsqueeze(bag, 1), values)
        return cut(g.op("ScatterElements", empty, places, values, reduction=reduction), 0, 0, -1)

    members = gathered(full(g, [count, 1], 1, rows.dtype), 0, "add")
    if mode == _BAG_MAX:
        result = where(members > 0, gathered(rows, -math.inf, "max"), 0)
    else:
        result = gathered(rows, 0, "add")
        result = result / g.op("Max", members, 1) if mode == _BAG_MEAN else result
    return result.to(weight.dtype), *[unsupported("only the first result is supported")] * 3


@lowers("_embedding_bag _embedding_bag_forward_only")
def core_embedding_bag(
    g: Builder,
    weight: Tensor,
    indices: Tensor,
    offsets: Tensor,
    mode: int,
    per_sample_weights: Tensor | None,
    include_last_offset: bool,
    padding_idx: int,
) -> Any:
    """Here a negative `padding_idx` means that there is none."""
    options = mode, per_sample_weights, include_last_offset
    return embedding_bag(
        g, weight, indices, offsets, *options, None if padding_idx < 0 else padding_idx
    )


@lowers("gather")
def gather(g: Builder, x: Tensor, dim: int, index: Tensor) -> Tensor:
    x = unsqueeze(x, 0) if x.rank == 0 else x
    if x.rank and index.rank and x.rank != index.rank:  # Only an empty index may differ in rank.
        return full_like(index, 0, x.dtype)
    return with_an_axis(index, lambda i: g.op("GatherElements", x, i.to("i64"), axis=axis(x, dim)))


@lowers("take")
def take(g: Builder, x: Tensor, index: Tensor) -> Tensor:
    return pick(flat(x), 0, index)


@lowers("take_along_dim")
def take_along_dim(g: Builder, x: Tensor, indices: Tensor, dim: int | None) -> Tensor:
    if dim is None:
        return take(g, x, flat(indices))

    def widened(a: Tensor, b: Tensor) -> Tensor:
        shape = [1 if each == axis(x, dim) else size(b, each) for each in range(b.ndim)]
        return broadcast_to(a, shape)

    return gather(g, widened(x, indices), dim, widened(indices, x))


@lowers("masked_select")
def masked_select(g: Builder, x: Tensor, mask: Tensor) -> Tensor:
    x, mask = broadcast_tensors(g, [x, mask])
    return g.op("Compress", flat(x), flat(mask).to("bool"), axis=0)


def _coordinates(g: Builder, x: Tensor) -> Tensor:
    """One row for each axis, one column for each element that is not zero."""
    return g.op("NonZero", x.to("bool"))


@lowers("nonzero argwhere")
def nonzero(g: Builder, x: Tensor) -> Tensor:
    if x.rank == 0:
        return full(g, [size(_coordinates(g, flat(x)), 1), 0], 0, "i64")
    return swap(_coordinates(g, x), 0, 1)


@lowers("nonzero_numpy where")
def nonzero_by_axis(g: Builder, x: Tensor) -> list[Tensor]:
    x = flat(x) if x.ndim == 0 else x
    return [pick(_coordinates(g, x), 0, dim) for dim in range(x.ndim)]


@lowers("tril_indices", upper=False)
@lowers("triu_indices", upper=True)
def triangle_indices(
    g: Builder, row: Int, col: Int, offset: Int, dtype: int | None, upper: bool
) -> Tensor:
    inside = triangle(g, full(g, [row, col], True, "bool"), offset, upper)
    return _coordinates(g, inside).to(dtype_of(dtype, "i64"))


@lowers("index _unsafe_index")
def index(g: Builder, x: Tensor, indices: Indices) -> Tensor:
    given = [(dim, item) for dim, item in enumerate(indices) if item is not None]
    if not given:
        return x
    if len(given) == 1:
        dim, item = given[0]
        if not is_mask(item):
            return pick(x, dim, item)
        x = unsqueeze(x, dim) if item.ndim == 0 else flatten(g, x, dim, dim + item.ndim - 1)
        return g.op("Compress", x, flat(item).to("bool"), axis=dim)
    columns: Indices = []
    for item in indices:
        if item is not None and is_mask(item) and item.ndim == 0:
            x = unsqueeze(x, len(columns))
        columns += nonzero_by_axis(g, item) if item is not None and is_mask(item) else [item]
    taken = [dim for dim, item in enumerate(columns) if item is not None]
    if taken != list(range(len(taken))):
        x = permute(x, [*taken, *(dim for dim in range(x.ndim) if dim not in taken)])
    places = broadcast_tensors(g, [item.to("i64") for item in columns if item is not None])
    result = g.op("GatherND", x, concat([unsqueeze(item, -1) for item in places], -1))
    if taken[0] == 0 or taken[-1] - taken[0] >= len(taken):
        return result
    # Indices that are neighbours leave their axes in place.
    width = places[0].ndim
    return movedim(g, result, list(range(width)), list(range(taken[0], taken[0] + width)))


@lowers("one_hot")
def one_hot(g: Builder, x: Tensor, num_classes: Int) -> Tensor:
    classes = num_classes
    if isinstance(classes, Scalar) or classes < 0:
        found = reduce("ReduceMax", x) + 1
        classes = Scalar(where(g.tensor(classes) < 0, found, classes), int)
    return unsqueeze(x, -1).equals(count_up(g, classes)).to("i64")


@lowers("searchsorted")
def searchsorted(
    g: Builder,
    ordered: Tensor,
    self: Operand,
    out_int32: bool,
    right: bool,
    side: str | None,
    sorter: Tensor | None = None,
) -> Tensor:
    """A search by halves, which needs no more memory than its result."""
    ordered = ordered if sorter is None else gather(g, ordered, -1, sorter)
    dtype = common_dtype(ordered, self)
    ordered, values = ordered.to(dtype), g.tensor(self, dtype)
    keys = flat(values) if ordered.ndim == 1 else values
    length = size(ordered, -1)

    def halve(turn: Scalar, carried: tuple[Tensor, Any]) -> Any:
        low, span = carried
        half = (span + 1) // 2
        probe = g.op("GatherElements", ordered, g.op("Min", low + (half - 1), length - 1), axis=-1)
        beyond = ~(probe > keys) if right or side == "right" else ~(probe >= keys)
        return span > 1, (where(beyond, low + half, low).shaped(keys.shape), span // 2)

    found = loop(g, 64, length > 0, (full_like(keys, 0, "i64"), length), halve)[0]
    return reshape_like(g.op("Min", found, length), values).to("i32" if out_int32 else "i64")


@lowers("bucketize")
def bucketize(g: Builder, x: Operand, boundaries: Tensor, out_int32: bool, right: bool) -> Tensor:
    return searchsorted(g, ranked(boundaries, 1), x, out_int32, right, None)


@lowers("isin")
def isin(g: Builder, elements: Operand, test_elements: Operand, invert: bool) -> Tensor:
    dtype = common_dtype(elements, test_elements)
    sought, among = g.tensor(elements, dtype), flat(g.tensor(test_elements, dtype))
    found = any_of(g, unsqueeze(sought, -1).equals(among), -1)
    return ~found if invert else found


@lowers("isin.Tensor_Scalar")
def is_number(g: Builder, elements: Tensor, test_element: Number, invert: bool) -> Tensor:
    return isin(g, elements, test_element, invert)


@lowers("repeat_interleave.Tensor")
def repeated_places(g: Builder, repeats: Tensor, output_size: Any = None) -> Tensor:
    ends = g.op("CumSum", repeats.to("i64"), g.tensor(0))
    count = Scalar(reduce("ReduceSum", repeats.to("i64")), int, nonnegative=True)
    steps = full(g, [count + 1], 0, "i64")
    steps = g.op("ScatterElements", steps, ends, full_like(ends, 1), reduction="add")
    return cut(g.op("CumSum", steps, g.tensor(0)), 0, 0, -1).to(repeats.dtype)


@lowers("repeat_interleave")
def repeat_interleave(
    g: Builder, x: Tensor, repeats: Int | Tensor, dim: int | None, output_size: Any
) -> Tensor:
    x, dim = (flat(x), 0) if dim is None else (x, dim)
    if isinstance(repeats, Tensor):
        return pick(x, dim, repeated_places(g, broadcast_to(repeats, [size(x, dim)])))
    places = broadcast_to(unsqueeze(count_up(g, size(x, dim)), 1), [1, repeats])
    return pick(x, dim, flat(places))


@lowers("bincount")
def bincount(g: Builder, x: Tensor, weights: Tensor | None, minlength: Int) -> Tensor:
    x = x.to("i64")
    count = reduce("ReduceMax", concat([x + 1, g.vector([minlength])], 0))
    dtype = "i64" if weights is None else "f32" if weights.dtype == "f32" else "f64"
    amounts = full_like(x, 1) if weights is None else weights.to(dtype)
    empty = full(g, [Scalar(count, int)], 0, dtype)
    return g.op("ScatterElements", empty, x, amounts, reduction="add")
