"""Rules for operators that reshape, slice, repeat and pad."""

from typing import Any

from ... import sizes
from ..arguments import (
    Call,
    Dim,
    Items,
    KnownTensor,
    Shape,
    Undecided,
    axis,
    dim_of,
    is_positive,
    items_of,
    known,
    shape_of,
    size,
    size_along,
    unknown,
    with_size,
)
from ._registry import no_shape, rule, same, stated

rule("view.dtype view_copy.dtype", stated(same))(no_shape)


def _count(tensor: KnownTensor) -> Dim:
    return None if tensor.shape is None else sizes.product(tensor.shape)


def _resolved(target: list[Any], total: Dim) -> Shape:
    """One of the sizes may be -1, even one that is computed, and then takes the rest."""
    dims = list(map(dim_of, target))
    if -1 in dims:
        rest = sizes.product(dim for dim in dims if dim != -1)
        return tuple(sizes.floor_divide(total, rest) if dim == -1 else dim for dim in dims)
    if total is not None and sizes.product(dims) == total:
        return tuple(dims)
    dims = [dim if sizes.is_at_most(0, dim) else None for dim in dims]
    rest = sizes.product(dim for dim in dims if dim is not None)
    only = sizes.floor_divide(total, rest) if dims.count(None) == 1 and is_positive(rest) else None
    return tuple(only if dim is None else dim for dim in dims)


@rule("view reshape _unsafe_view view_copy")
def reshaped(call: Call) -> Shape:
    return _resolved(items_of(call[1]), _count(call[0]))


rule("view_as reshape_as expand_as take")(lambda call: shape_of(call[1]))
rule("as_strided as_strided_copy")(lambda call: tuple(map(size, items_of(call[1]))))
rule("ravel")(lambda call: (_count(call[0]),))


def _expanded(old: Dim, new: Dim) -> Dim:
    if new in (-1, old) or (type(old) is int and old != 1):
        return old
    return new if sizes.is_at_most(0, new) else None


@rule("expand expand_copy broadcast_to")
def expanded(call: Call) -> Shape:
    target = list(map(dim_of, items_of(call[1])))
    own = (*unknown(len(target)), *(call[0].shape or ()))[-len(target) :]
    return tuple(map(_expanded, own, target))


@rule("flatten")
def flattened(call: Call) -> Shape:
    if call[0].shape is None and (call[1], call[2]) == (0, -1):
        return (None,)
    shape = call.shape or (1,)
    first, last = axis(call[1], len(shape)), axis(call[2], len(shape)) + 1
    return *shape[:first], sizes.product(shape[first:last]), *shape[last:]


@rule("unflatten")
def unflattened(call: Call) -> Shape:
    shape = call.shape
    return with_size(shape, call[1], *_resolved(items_of(call[2]), shape[known(call[1])]))


@rule("squeeze squeeze_copy")
def squeezed(call: Call) -> Shape:
    shape, dims = call.shape, call["dim"]
    dims = range(len(shape)) if dims is None else [dims] if type(dims) is int else items_of(dims)
    axes = {axis(dim, len(shape)) for dim in dims}
    return tuple(
        dim for i, dim in enumerate(shape) if i not in axes or not known(sizes.is_equal(dim, 1))
    )


def inserted(shape: Shape, dim: Any, new: Dim) -> Shape:
    if not isinstance(dim, int):
        return unknown(len(shape) + 1)
    position = axis(dim, len(shape) + 1)
    return *shape[:position], new, *shape[position:]


def at_least(shape: Shape, rank: int) -> Shape:
    return (1,) * (rank - len(shape)) + shape


def as_volume(shape: Shape) -> Shape:
    return shape if len(shape) > 2 else (*at_least(shape, 2), 1)


rule("unsqueeze unsqueeze_copy")(lambda call: inserted(call.shape, call[1], 1))
rule("atleast_1d")(lambda call: at_least(call.shape, 1))
rule("atleast_2d")(lambda call: at_least(call.shape, 2))
rule("atleast_3d")(lambda call: as_volume(call.shape))


@rule("permute permute_copy")
def permuted(call: Call) -> Shape:
    dims = items_of(call[1])
    shape = call[0].shape or unknown(len(dims))
    return tuple(shape[dim] if isinstance(dim, int) else None for dim in dims)


def _swapped(shape: Shape, first: Any, second: Any) -> Shape:
    if not (shape and isinstance(first, int) and isinstance(second, int)):
        return unknown(len(shape))
    return with_size(with_size(shape, first, shape[second]), second, shape[first])


rule("transpose transpose_copy swapaxes swapdims")(lambda c: _swapped(c.shape, c[1], c[2]))
rule("mT mH adjoint")(lambda call: _swapped(call.shape, -1, -2))
rule("t t_copy numpy_T matrix_H")(lambda call: call.shape[::-1])


@rule("rot90")
def rotated(call: Call) -> Shape:
    if not isinstance(call["k"], int) or isinstance(call["dims"], Items):
        return unknown(len(call.shape))
    first, second = items_of(call["dims"])
    return _swapped(call.shape, first, second) if call["k"] % 2 else call.shape


@rule("movedim moveaxis")
def moved(call: Call) -> Shape:
    shape = call.shape
    sources, targets = ([x] if type(x) is not list else items_of(x) for x in (call[1], call[2]))
    if not shape or not all(isinstance(dim, int) for dim in (*sources, *targets)):
        return unknown(len(shape))
    placed = {axis(to, len(shape)): axis(at, len(shape)) for at, to in zip(sources, targets)}
    others = [dim for i, dim in enumerate(shape) if i not in placed.values()]
    return tuple(shape[placed[i]] if i in placed else others.pop(0) for i in range(len(shape)))


rule("select select_copy")(lambda call: with_size(call.shape, call["dim"]))
rule("narrow narrow_copy")(lambda call: with_size(call.shape, call[1], size(call["length"])))


@rule("slice slice_copy")
def sliced(call: Call) -> Shape:
    _, dim, start, end, step = call.arguments
    first = 0 if start is None else dim_of(start)
    last = sizes.LARGEST if end is None else dim_of(end)
    length = sizes.slice_length(size_along(call.shape, dim), first, last, dim_of(step))
    return with_size(call.shape, dim, length)


def _diagonal_length(rows: Dim, columns: Dim, offset: Any) -> Dim:
    if type(offset) is not int:
        return None
    rows, columns = sizes.add(rows, min(offset, 0)), sizes.subtract(columns, max(offset, 0))
    return sizes.maximum(sizes.minimum(rows, columns), 0)


def _widened(length: Dim, offset: Any) -> Dim:
    return sizes.add(length, abs(offset)) if type(offset) is int else None


@rule("diagonal diagonal_copy linalg_diagonal")
def diagonal(call: Call) -> Shape:
    shape = call.shape
    if not isinstance(call["dim1"], int) or not isinstance(call["dim2"], int):
        return unknown(len(shape) - 1)
    axes = axis(call["dim1"], len(shape)), axis(call["dim2"], len(shape))
    length = _diagonal_length(shape[axes[0]], shape[axes[1]], call["offset"])
    return *(dim for i, dim in enumerate(shape) if i not in axes), length


@rule("diag_embed")
def embedded_diagonal(call: Call) -> Shape:
    *dims, length = call.shape
    if not isinstance(call["dim1"], int) or not isinstance(call["dim2"], int):
        return unknown(len(dims) + 2)
    for position in sorted(axis(call[name], len(dims) + 2) for name in ("dim1", "dim2")):
        dims.insert(position, _widened(length, call["offset"]))
    return tuple(dims)


@rule("diag")
def diag(call: Call) -> Shape:
    if len(call.shape) == 1:
        return (_widened(call.shape[0], call[1]),) * 2
    return (_diagonal_length(call.shape[0], call.shape[1], call[1]),)


rule("diagflat")(lambda call: (_widened(_count(call[0]), call[1]),) * 2)


@rule("unfold unfold_copy")
def unfolded(call: Call) -> Shape:
    shape, dim, width = call.shape, call[1], size(call[2])
    steps = sizes.floor_divide(sizes.subtract(size_along(shape, dim), width), dim_of(call[3]))
    return *with_size(shape, dim, sizes.add(steps, 1)), width


@rule("repeat tile")
def repeated(call: Call) -> Shape:
    repeats = tuple(map(size, items_of(call[1])))
    shape = at_least(call.shape, len(repeats))
    return tuple(map(sizes.multiply, shape, at_least(repeats, len(shape))))


@rule("repeat_interleave")
def interleaved(call: Call) -> Shape:
    times, dim = size(call["repeats"]), call["dim"]
    if dim is None:
        return (sizes.multiply(_count(call[0]), times),)
    if not call.shape:
        raise Undecided
    return with_size(call.shape, known(dim), sizes.multiply(size_along(call.shape, dim), times))


@rule("""
    pad constant_pad_nd reflection_pad1d reflection_pad2d reflection_pad3d replication_pad1d
    replication_pad2d replication_pad3d
""")
def padded(call: Call) -> Shape:
    shape = list(call.shape)
    if isinstance(call[1], Items):
        return unknown(len(shape))
    pads = list(map(dim_of, items_of(call[1])))
    for position, pair in enumerate(zip(pads[::2], pads[1::2]), 1):
        shape[-position] = sizes.total((shape[-position], *pair))
    return tuple(shape)


@rule("pixel_shuffle")
def shuffled(call: Call) -> Shape:
    (*batch, channels, height, width), factor = call.shape, size(call[1])
    channels = sizes.floor_divide(channels, sizes.multiply(factor, factor))
    return *batch, channels, sizes.multiply(height, factor), sizes.multiply(width, factor)


@rule("pixel_unshuffle")
def unshuffled(call: Call) -> Shape:
    (*batch, channels, height, width), factor = call.shape, size(call[1])
    if not is_positive(_count(call[0])):
        return *batch, None, None, None  # PyTorch leaves an empty tensor as it is.
    channels = sizes.product((channels, factor, factor))
    return *batch, channels, sizes.floor_divide(height, factor), sizes.floor_divide(width, factor)
