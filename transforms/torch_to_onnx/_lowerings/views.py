"""Operators that reshape, reorder, repeat or pad one tensor."""

from typing import Any

from .._arithmetic import (
    INT_MAX,
    Int,
    Number,
    Scalar,
    choose,
    from_start,
    is_constant,
    is_nonnegative,
    larger,
    smaller,
)
from .._builder import Builder
from .._lowering_table import lowers
from .._symbolic import Ints, Vector
from .._tensor import Raises, Tensor
from . import sizes as shaping
from .promotion import dtype_of
from .sizes import (
    axis,
    axis_in,
    broadcast_to,
    concat,
    count_up,
    cut,
    expand_like,
    flat,
    per_axis,
    pick,
    product,
    reshape,
    reshape_like,
    size,
    sizes,
    sizes_after,
    spliced,
    swap,
    where,
)


@lowers("view _unsafe_view view_copy")
def view(g: Builder, x: Tensor, size: Ints) -> Tensor:
    return reshape(x, size)


@lowers("view.dtype view_copy.dtype")
def reinterpreted(g: Builder, x: Tensor, dtype: int) -> Tensor:
    wanted = dtype_of(dtype, x.dtype)
    is_byte = x.dtype in ("bool", "u8", "i8") and wanted in ("u8", "i8")
    if wanted != x.dtype and not is_byte:
        g.refuse(f"ONNX cannot read the bits of {x.dtype} as {wanted}")
    return x.to(wanted)


@lowers("reshape")
def reshaped(g: Builder, x: Tensor, shape: Ints) -> Tensor:
    return reshape(x, shape)


@lowers("view_as reshape_as")
def view_as(g: Builder, x: Tensor, other: Tensor) -> Tensor:
    return reshape_like(x, other)


@lowers("flatten")
@lowers("ravel", start_dim=0, end_dim=-1)
def flatten(g: Builder, x: Tensor, start_dim: int, end_dim: int) -> Tensor:
    if x.rank == 0 or (start_dim, end_dim) == (0, -1):
        return flat(x)
    first, last = axis(x, start_dim), axis(x, end_dim)
    if first == last:
        return x
    if first == 1 and (end_dim == -1 or last + 1 == x.rank):
        return g.op("Flatten", x, axis=1)
    merged = product(sizes(x, first, last + 1 or None))
    return reshape(x, [*sizes(x, 0, first), merged, *sizes_after(x, last)])


@lowers("unflatten")
def unflatten(g: Builder, x: Tensor, dim: int, sizes: Ints) -> Tensor:
    dim, parts = axis(x, dim), spliced(sizes)
    if any(is_constant(part, -1) for part in parts):  # Reshape cannot work it out if x is empty.
        rest = product([part for part in parts if not is_constant(part, -1)])
        parts = [size(x, dim) // rest if is_constant(part, -1) else part for part in parts]
    return reshape(x, [*shaping.sizes(x, 0, dim), *parts, *sizes_after(x, dim)])


@lowers("unsqueeze unsqueeze_copy")
def unsqueeze(g: Builder, x: Tensor, dim: int) -> Tensor:
    return shaping.unsqueeze(x, dim if x.rank is None else axis_in(dim, x.rank + 1))


@lowers("squeeze squeeze_copy")
def squeeze(g: Builder, x: Tensor, dim: int | list[int] | None = None) -> Tensor:
    if x.rank == 0 or dim == []:
        return x
    dims = [axis(x, each) for each in ([dim] if isinstance(dim, int) else dim or ())]
    if x.shape is not None:
        dims = dims or list(range(len(x.shape)))
        if all(isinstance(x.shape[each], int) for each in dims):
            return shaping.squeeze(x, *(each for each in dims if x.shape[each] == 1))
    # The rank of the result is decided at run time.
    shape = g.op("Shape", x)
    dropped = shape.equals(1)
    if dim is not None:
        rank = size(shape, 0)
        places = count_up(g, rank)
        chosen = [places.equals(from_start(each, larger(rank, 1))) for each in dims]
        for other in chosen[1:]:
            chosen[0] = chosen[0] | other
        dropped = dropped & chosen[0]
    return reshape(x, Vector(g.op("Compress", shape, ~dropped, axis=0), int))


@lowers("atleast_1d", rank=1)
@lowers("atleast_2d", rank=2)
@lowers("atleast_3d", rank=3)
def at_least(g: Builder, x: Tensor, rank: int) -> Tensor:
    if rank == 3 and x.ndim < 3:
        return shaping.unsqueeze(at_least(g, x, 2), 2)
    return shaping.unsqueeze(x, *range(rank - x.ndim))


@lowers("permute permute_copy")
def permute(g: Builder, x: Tensor, dims: list[int]) -> Tensor:
    if x.rank not in (None, len(dims)):
        raise Raises("the order of the axes does not fit the rank")
    return shaping.permute(x, [axis_in(dim, len(dims)) for dim in dims])


@lowers("transpose transpose_copy swapdims")
@lowers("mT mH adjoint", dim0=-2, dim1=-1)
def transpose(g: Builder, x: Tensor, dim0: int, dim1: int) -> Tensor:
    if x.rank is None and dim0 != dim1 and (dim0 < 0) == (dim1 < 0):
        return _transpose_any_rank(g, x, min(dim0, dim1), max(dim0, dim1))
    return x if x.rank == 0 or dim0 == dim1 else swap(x, dim0, dim1)


def _transpose_any_rank(g: Builder, x: Tensor, first: int, last: int) -> Tensor:
    groups = sizes(x, 0, first), [size(x, first)], sizes(x, first + 1, last), [size(x, last)]
    groups = (*groups, sizes_after(x, last))
    order = (0, 3, 2, 1, 4)
    swapped = shaping.permute(reshape(x, list(map(product, groups))), order)
    return reshape(swapped, [item for index in order for item in groups[index]])


@lowers("swapaxes")
def swapaxes(g: Builder, x: Tensor, axis0: int, axis1: int) -> Tensor:
    return transpose(g, x, axis0, axis1)


@lowers("t t_copy numpy_T matrix_H")
def reversed_axes(g: Builder, x: Tensor) -> Tensor:
    return g.op("Transpose", x) if x.rank is None else shaping.permute(x, range(x.rank)[::-1])


@lowers("movedim moveaxis")
def movedim(g: Builder, x: Tensor, source: int | list[int], destination: int | list[int]) -> Tensor:
    if x.ndim == 0:
        return x
    moved = {
        axis(x, to): axis(x, at) for at, to in zip(per_axis(source, 1), per_axis(destination, 1))
    }
    rest = (dim for dim in range(x.ndim) if dim not in moved.values())
    return shaping.permute(x, [moved[dim] if dim in moved else next(rest) for dim in range(x.ndim)])


@lowers("expand expand_copy broadcast_to")
def expand(g: Builder, x: Tensor, size: Ints) -> Tensor:
    """ONNX says 1 for a size that is kept, where PyTorch says -1."""
    if isinstance(size, Vector):
        return broadcast_to(x, g.op("Abs", size.tensor))
    wanted = [n if is_nonnegative(n) else choose(n < 0, 1, n) for n in size]
    return broadcast_to(x, wanted) if wanted else x


@lowers("expand_as")
def expand_as(g: Builder, x: Tensor, other: Tensor) -> Tensor:
    return expand_like(x, other)


@lowers("repeat")
def repeat(g: Builder, x: Tensor, repeats: Ints) -> Tensor:
    if isinstance(repeats, Vector) or x.rank is None:
        counts = g.vector(repeats)
        x = broadcast_to(x, shaping.full_like(counts, 1))
        return g.op("Tile", x, counts)
    x = shaping.unsqueeze(x, *range(len(repeats) - x.rank))
    return g.op("Tile", x, repeats) if repeats else x


@lowers("tile")
def tile(g: Builder, x: Tensor, dims: list[Int]) -> Tensor:
    return repeat(g, x, [*[1] * (x.ndim - len(dims)), *dims])


@lowers("slice slice_copy")
def sliced(
    g: Builder, x: Tensor, dim: int, start: Int | None, end: Int | None, step: Int
) -> Tensor:
    if isinstance(step, int) and step <= 0:
        raise Raises("the step of a slice must be positive")
    return cut(x, dim, start, end, step)


@lowers("narrow narrow_copy")
def narrow(g: Builder, x: Tensor, dim: int, start: Int | Tensor, length: Int) -> Tensor:
    first = Scalar(reshape(start, []).to("i64"), int) if isinstance(start, Tensor) else start
    first = from_start(first, size(x, dim))
    return cut(x, dim, first, first + length)


@lowers("select select_copy")
def select(g: Builder, x: Tensor, dim: int, index: Int) -> Tensor:
    length = size(x, dim)
    if isinstance(length, int) and isinstance(index, int) and not -length <= index < length:
        raise Raises(f"index {index} is out of range for size {length}")
    return pick(x, dim, index)


def _diagonal_length(rows: Int, columns: Int, offset: Int) -> Int:
    return larger(smaller(rows + smaller(offset, 0), columns - larger(offset, 0)), 0)


@lowers("diagonal diagonal_copy linalg_diagonal")
def diagonal(g: Builder, x: Tensor, offset: Int, dim1: int, dim2: int) -> Tensor:
    x = movedim(g, x, [dim1, dim2], [-2, -1])
    rows, columns = size(x, -2), size(x, -1)
    first = larger(0 - offset, 0) * columns + larger(offset, 0)
    places = count_up(g, _diagonal_length(rows, columns, offset)) * (columns + 1) + first
    return pick(flatten(g, x, -2, -1), -1, places)


@lowers("diag_embed")
def diag_embed(g: Builder, x: Tensor, offset: Int, dim1: int = -2, dim2: int = -1) -> Tensor:
    before, after = larger(offset, 0), larger(0 - offset, 0)
    row = shaping.unsqueeze(pad(g, x, [before, after]), -2)
    places = count_up(g, size(row, -1))
    square = where((shaping.unsqueeze(places, 1) + offset).equals(places), row, 0)
    return movedim(g, square, [-2, -1], [dim1, dim2])


@lowers("diag")
def diag(g: Builder, x: Tensor, diagonal: Int) -> Tensor:
    return diag_embed(g, x, diagonal) if x.ndim == 1 else _diagonal(g, x, diagonal, 0, 1)


_diagonal = diagonal


@lowers("tril", upper=False)
@lowers("triu", upper=True)
def triangle(g: Builder, x: Tensor, diagonal: Int, upper: bool) -> Tensor:
    return g.op("Trilu", x, g.tensor(diagonal), upper=upper)


def windows(g: Builder, count: Int, step: Int, width: Int, dilation: int = 1) -> Tensor:
    """The places that `count` sliding windows cover, one row for each."""
    return shaping.unsqueeze(count_up(g, count) * step, 1) + count_up(g, width) * dilation


@lowers("unfold unfold_copy")
def unfold(g: Builder, x: Tensor, dimension: int, size: Int, step: Int) -> Tensor:
    if x.ndim == 0:
        return cut(flat(x), 0, 0, size)
    dim = axis(x, dimension)
    places = windows(g, (shaping.size(x, dim) - size) // step + 1, step, size)
    return movedim(g, pick(x, dim, places), dim + 1, -1)


@lowers("flip")
@lowers("flipud", dims=[0])
@lowers("fliplr", dims=[1])
def flip(g: Builder, x: Tensor, dims: list[int]) -> Tensor:
    if x.rank == 0 or not dims:
        return x
    count, axes = len(dims), [axis(x, dim) for dim in dims]
    return g.op("Slice", x, [-1] * count, [-INT_MAX] * count, axes, [-1] * count).shaped(x.shape)


@lowers("rot90")
def rot90(g: Builder, x: Tensor, k: int, dims: list[int]) -> Tensor:
    if k % 2 == 0:
        return flip(g, x, dims) if k % 4 else x
    return swap(flip(g, x, [dims[1 if k % 4 == 1 else 0]]), dims[0], dims[1])


@lowers("roll")
def roll(g: Builder, x: Tensor, shifts: list[Int] | Int, dims: list[int] | int) -> Tensor:
    amounts = shifts if isinstance(shifts, list) else [shifts]
    if dims == []:
        return reshape_like(roll(g, flat(x), amounts, [0]), x)
    result = x
    for amount, dim in zip(amounts, per_axis(dims, 1)):
        split = (0 - amount) % larger(size(x, dim), 1)
        result = concat([cut(result, dim, split, None), cut(result, dim, 0, split)], axis(x, dim))
    return result.shaped(x.shape)


_PAD_MODES = {"constant": "constant", "reflect": "reflect", "replicate": "edge"}


@lowers("pad")
@lowers("constant_pad_nd", mode="constant")
def pad(
    g: Builder, x: Tensor, pad: list[Int], mode: str = "constant", value: Number | None = None
) -> Tensor:
    if all(is_constant(amount, 0) for amount in pad):
        return x
    axes = [axis(x, -1 - index) for index in range(len(pad) // 2)]
    is_growing = all(map(is_nonnegative, pad))
    if mode == "constant" or (mode in _PAD_MODES and is_growing):
        filler = None if value is None or mode != "constant" else g.tensor(value, x.dtype)
        amounts = [*pad[::2], *pad[1::2]]
        if x.rank is not None:  # onnxruntime merges a Pad into a Conv only if it has no axes.
            zeros = [0] * (x.rank - len(axes))
            amounts, axes = [*zeros, *pad[-2::-2], *zeros, *pad[::-2]], None
        return g.op("Pad", x, amounts, filler, axes, mode=_PAD_MODES[mode])
    for dim, before, after in zip(axes, pad[::2], pad[1::2]):
        x = pick(x, dim, _padded_places(g, size(x, dim), before, after, mode))
    return x


def _padded_places(g: Builder, length: Int, before: Int, after: Int, mode: str) -> Tensor:
    places = count_up(g, length + before + after) - before
    if mode == "replicate":
        return g.op("Clip", places, 0, length - 1)
    if mode == "reflect":
        return (length - 1) - g.op("Abs", g.op("Abs", places) - (length - 1))
    if mode != "circular":
        g.refuse(f"there is no padding mode {mode!r}")
    first = larger(0 - before, 0)
    return g.op("Mod", places - first, length - first + smaller(after, 0)) + first


@lowers("reflection_pad1d reflection_pad2d reflection_pad3d", mode="reflect")
@lowers("replication_pad1d replication_pad2d replication_pad3d", mode="replicate")
def pad_with_own(g: Builder, x: Tensor, padding: list[Int], mode: str) -> Tensor:
    return pad(g, x, padding, mode)


def _regrouped(x: Tensor, split: list[Any], order: list[int], merged: list[Any]) -> Tensor:
    """Split the last three axes, reorder the parts and merge them again."""
    leading = sizes(x, 0, -3)
    parts = reshape(x, [product(leading), *split])
    return reshape(shaping.permute(parts, [0, *(1 + each for each in order)]), [*leading, *merged])


@lowers("pixel_shuffle")
def pixel_shuffle(g: Builder, x: Tensor, upscale_factor: Int) -> Tensor:
    n, (c, h, w) = upscale_factor, (size(x, dim) for dim in (-3, -2, -1))
    if x.rank == 4 and x.dtype == "f32" and isinstance(n, int):
        return g.op("DepthToSpace", x, blocksize=n, mode="CRD")
    return _regrouped(x, [c // (n * n), n, n, h, w], [0, 3, 1, 4, 2], [c // (n * n), h * n, w * n])


@lowers("pixel_unshuffle")
def pixel_unshuffle(g: Builder, x: Tensor, downscale_factor: Int) -> Tensor:
    n, (c, h, w) = downscale_factor, (size(x, dim) for dim in (-3, -2, -1))
    return _regrouped(x, [c, h // n, n, w // n, n], [0, 2, 4, 1, 3], [c * n * n, h // n, w // n])


@lowers("channel_shuffle")
def channel_shuffle(g: Builder, x: Tensor, groups: Int) -> Tensor:
    parts = reshape(x, [size(x, 0), groups, size(x, 1) // groups, product(sizes(x, 2))])
    return reshape_like(swap(parts, 1, 2), x)
