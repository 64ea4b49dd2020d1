"""Rules for operators that join tensors, or give a list of them."""

from collections.abc import Callable, Sequence
from functools import reduce
from itertools import pairwise
from typing import Any, cast

from .....dialects.schemas import Schema
from .....dialects.schemas.catalog import lookup
from ... import sizes
from ...contents import MOST_ITEMS
from ...lattice import meet_shapes
from ..arguments import (
    Call,
    Dim,
    Items,
    Shape,
    Undecided,
    broadcast,
    dim_of,
    is_list,
    is_positive,
    items_of,
    known,
    shape_of,
    size,
    size_along,
    unknown,
    with_size,
)
from ._registry import index, of_list, rule, same
from ._views import as_volume, at_least, inserted

_Pieces = list[Shape | None] | Items


def _shapes(tensors: Any) -> list[Shape | None]:
    items = [tensors.element] if isinstance(tensors, Items) else items_of(tensors)
    return [getattr(item, "shape", None) for item in items]


def _agreed(shapes: Sequence[Shape | None]) -> Shape:
    """The shape of tensors that the operator takes only if they have one."""
    if (shape := reduce(meet_shapes, shapes, None)) is None:
        raise Undecided
    return shape


def _concatenated(tensors: Any, shapes: list[Shape | None], dim: Any) -> Shape:
    # An empty vector may be joined to tensors of any rank.
    telling = [s for s in shapes if s is not None and (len(s) != 1 or is_positive(s[0]))]
    model = _agreed(telling) if telling or None in shapes else unknown(1)
    total = sizes.total(
        None if s is None else size_along(s, dim) if len(s) == len(model) else 0 for s in shapes
    )
    times = tensors.length if isinstance(tensors, Items) else 1
    return with_size(model, dim, sizes.multiply(total, times))


rule("cat concat concatenate", of_list)(lambda c: _concatenated(c[0], _shapes(c[0]), c[1]))


def _length(tensors: Any) -> Dim:
    return tensors.length if isinstance(tensors, Items) else len(items_of(tensors))


rule("stack", of_list)(lambda call: inserted(_agreed(_shapes(call[0])), call[1], _length(call[0])))


def _at_least(tensors: Any, rank: int) -> list[Shape | None]:
    return [None if shape is None else at_least(shape, rank) for shape in _shapes(tensors)]


@rule("hstack", of_list)
def side_by_side(call: Call) -> Shape:
    shapes = _at_least(call[0], 1)
    return _concatenated(call[0], shapes, 0 if len(_agreed(shapes[:1])) == 1 else 1)


rule("vstack row_stack", of_list)(lambda call: _concatenated(call[0], _at_least(call[0], 2), 0))


def _each_shape(call: Call, change: Callable[[Shape], Shape]) -> list[Shape | None]:
    return [None if shape is None else change(shape) for shape in _shapes(items_of(call[0]))]


def _as_columns(shape: Shape) -> Shape:
    return shape if len(shape) > 1 else (*at_least(shape, 1), 1)


def _common(call: Call) -> str | None:
    return of_list(call) if _has_one_dtype(call[0]) else None


rule("dstack", of_list)(lambda call: _concatenated(call[0], _each_shape(call, as_volume), 2))
rule("column_stack", of_list)(lambda c: _concatenated(c[0], _each_shape(c, _as_columns), 1))
rule("atleast_1d.Sequence", _common)(lambda call: _at_least(items_of(call[0]), 1))
rule("atleast_2d.Sequence", _common)(lambda call: _at_least(items_of(call[0]), 2))
rule("atleast_3d.Sequence", _common)(lambda call: _each_shape(call, as_volume))


@rule("block_diag", of_list)
def blocks(call: Call) -> Shape:
    return tuple(map(sizes.total, zip(*(at_least(shape_of(x), 2) for x in items_of(call[0])))))


@rule("cartesian_prod", of_list)
def combined(call: Call) -> Shape:
    lengths = [shape_of(x)[0] for x in items_of(call[0])]
    return (sizes.product(lengths), len(lengths)) if lengths[1:] else (lengths[0],)


@rule("pad_sequence", lambda call: items_of(call[0])[0].dtype)
def padded_sequences(call: Call) -> Shape:
    shapes = [_agreed([shape]) for shape in _shapes(call[0])]
    longest, count = reduce(sizes.maximum, (shape[0] for shape in shapes)), _length(call[0])
    return *((count, longest) if known(call["batch_first"]) else (longest, count)), *shapes[0][1:]


@rule("_pack_padded_sequence", same, index)
def packed(call: Call) -> list[Shape | None]:
    return [(None, *call.shape[2:]), (None,)]


@rule("_pad_packed_sequence", same, index)
def unpacked(call: Call) -> list[Shape | None]:
    return [(None, None, *call.shape[1:]), (None,)]


@rule("meshgrid", of_list)
def grids(call: Call) -> _Pieces:
    dims = [None if shape is None else sizes.product(shape) for shape in _shapes(items_of(call[0]))]
    indexing = call.get("indexing", "ij")
    if indexing != "ij":
        dims[:2] = dims[:2][::-1] if indexing == "xy" else unknown(len(dims[:2]))
    return _repeated(tuple(dims), len(dims))


@rule("broadcast_tensors", _common)
def broadcast_together(call: Call) -> _Pieces:
    return _repeated(broadcast(*map(shape_of, items_of(call[0]))), len(call[0]))


def _has_one_dtype(tensors: Any) -> bool:
    return len({tensor.dtype for tensor in items_of(tensors)}) == 1


def _repeated(shape: Shape, count: Dim) -> _Pieces:
    if type(count) is int and count <= MOST_ITEMS:
        return [shape for _ in range(count)]
    return Items(shape, count)


@rule("unbind unbind_copy")
def unbound(call: Call) -> _Pieces:
    return _repeated(with_size(call.shape, call["dim"]), size_along(call.shape, call["dim"]))


def _cut(call: Call, lengths: Sequence[Dim]) -> _Pieces:
    shape = call[0].shape
    return [None if shape is None else with_size(shape, call["dim"], length) for length in lengths]


def _evenly(call: Call, length: Dim, count: Dim) -> _Pieces:
    return _repeated(with_size(call.shape, call["dim"], length), count)


def _in_steps(call: Call, total: Dim, step: Dim) -> _Pieces:
    """All pieces but the last have the length `step`. An empty tensor gives one piece."""
    count = sizes.ceil_divide(total, step) if is_positive(step) else None
    if type(count) is int and 0 < count <= MOST_ITEMS:
        return _cut(
            call, [*[step] * (count - 1), sizes.subtract(total, sizes.multiply(step, count - 1))]
        )
    times = sizes.floor_divide(total, step)
    is_even = type(times) is int and times > 0 and sizes.multiply(times, step) == total
    return _evenly(call, step if is_even else None, sizes.maximum(count, 1))


@rule("split split_copy unsafe_split")
@rule("split_with_sizes split_with_sizes_copy unsafe_split_with_sizes")
def split(call: Call) -> _Pieces:
    if is_list(call[1]):
        return _cut(call, list(map(size, call[1])))
    return _in_steps(call, size_along(call.shape, call["dim"]), size(call[1]))


@rule("chunk unsafe_chunk")
def chunks(call: Call) -> _Pieces:
    total, count = size_along(call.shape, call["dim"]), size(call[1])
    if type(count) is not int:
        return _evenly(call, None, None)
    if sizes.remainder(total, count) == 0:
        return _evenly(call, sizes.floor_divide(total, count), count)
    return _in_steps(call, total, sizes.ceil_divide(total, count))


@rule("tensor_split")
def sections(call: Call) -> _Pieces:
    total, where = size_along(call.shape, call["dim"]), call[1]
    if is_list(where):
        edges = [0, *map(dim_of, where), sizes.LARGEST]
        return _cut(call, [sizes.slice_length(total, a, b, 1) for a, b in pairwise(edges)])
    if type(where) is int and 0 < where <= MOST_ITEMS:
        return _cut(
            call, [sizes.ceil_divide(sizes.subtract(total, i), where) for i in range(where)]
        )
    return _evenly(call, None, None)


def _sections_along(call: Call, dim: int) -> _Pieces:
    schema = cast(Schema, lookup("aten::tensor_split", "sections"))
    return sections(Call(schema, [call[0], call[1], dim]))


rule("vsplit")(lambda call: _sections_along(call, 0))
rule("hsplit")(lambda call: _sections_along(call, min(len(call.shape) - 1, 1)))
rule("dsplit")(lambda call: _sections_along(call, 2))
