"""Rules for operators that reshape, slice, join and split."""

from typing import Any

from ..arguments import (
    Call,
    Dim,
    Items,
    Shape,
    Undecided,
    axis,
    broadcast,
    common_shape,
    items_of,
    known,
    product,
    shape_of,
    size,
    unknown,
    with_size,
)
from ._registry import no_shape, of_list, rule, same, same_rank, stated

rule("pixel_shuffle pixel_unshuffle rot90")(same_rank)
rule("view.dtype", stated(same))(no_shape)


def _resolved(sizes: list[Any], total: Dim) -> Shape:
    rest = product(size(dim) for dim in sizes if dim != -1)
    inferred = total if rest == 1 else None
    if isinstance(total, int) and isinstance(rest, int) and rest:
        inferred = total // rest
    return tuple(inferred if dim == -1 else size(dim) for dim in sizes)


@rule("view reshape _unsafe_view view_copy")
def reshaped(call: Call) -> Shape:
    shape = call[0].shape
    return _resolved(items_of(call[1]), None if shape is None else product(shape))


@rule("view_as reshape_as expand_as take")
def shaped_like_other(call: Call) -> Shape:
    return shape_of(call[1])


@rule("as_strided as_strided_copy")
def strided(call: Call) -> Shape:
    return tuple(map(size, items_of(call[1])))


@rule("expand expand_copy broadcast_to")
def expanded(call: Call) -> Shape:
    sizes = items_of(call[1])
    own = (*unknown(len(sizes)), *(call[0].shape or ()))[-len(sizes) :]
    return tuple(old if new == -1 else size(new) for old, new in zip(own, sizes))


@rule("ravel masked_select")
def vector(call: Call) -> Shape:
    return (None,)


@rule("flatten")
def flattened(call: Call) -> Shape:
    if call[0].shape is None and (call[1], call[2]) == (0, -1):
        return (None,)
    shape = call.shape or (1,)
    first, last = axis(call[1], len(shape)), axis(call[2], len(shape)) + 1
    return *shape[:first], product(shape[first:last]), *shape[last:]


@rule("unflatten")
def unflattened(call: Call) -> Shape:
    shape = call.shape
    return with_size(shape, call[1], *_resolved(items_of(call[2]), shape[known(call[1])]))


@rule("squeeze squeeze_copy")
def squeezed(call: Call) -> Shape:
    shape, dims = call.shape, call["dim"]
    dims = range(len(shape)) if dims is None else [dims] if type(dims) is int else items_of(dims)
    axes = {axis(dim, len(shape)) for dim in dims}
    return tuple(dim for i, dim in enumerate(shape) if i not in axes or known(dim) != 1)


def _inserted(shape: Shape, dim: Any, new: Dim) -> Shape:
    if not isinstance(dim, int):
        return unknown(len(shape) + 1)
    position = axis(dim, len(shape) + 1)
    return *shape[:position], new, *shape[position:]


@rule("unsqueeze unsqueeze_copy")
def unsqueezed(call: Call) -> Shape:
    return _inserted(call.shape, call[1], 1)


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
rule("t t_copy numpy_T")(lambda call: call.shape[::-1])
rule("movedim moveaxis")(same_rank)
rule("select select_copy unbind")(lambda call: with_size(call.shape, call["dim"]))
rule("narrow narrow_copy")(lambda call: with_size(call.shape, call[1], size(call["length"])))
rule("chunk split split_with_sizes tensor_split unsafe_chunk unsafe_split")(
    lambda call: with_size(call.shape, call["dim"], None)
)
rule("diag_embed")(lambda call: unknown(len(call.shape) + 1))
rule("diag")(lambda call: unknown(3 - len(call.shape)))
rule("diagonal diagonal_copy")(lambda call: unknown(len(call.shape) - 1))
rule("atleast_1d")(lambda call: call.shape or (1,))
rule("atleast_2d")(lambda call: (1,) * (2 - len(call.shape)) + call.shape)


@rule("slice slice_copy")
def sliced(call: Call) -> Shape:
    _, dim, start, end, step = call.arguments
    old = call.shape[dim] if isinstance(dim, int) else None
    new = None
    if all(bound is None or isinstance(bound, int) for bound in (start, end, step)):
        if isinstance(old, int):
            new = len(range(old)[start:end:step])
        elif not start and step == 1 and (end is None or end == 2**63 - 1):
            new = old
    return with_size(call.shape, dim, new)


@rule("unfold")
def unfolded(call: Call) -> Shape:
    return *with_size(call.shape, call[1], None), size(call[2])


@rule("repeat tile")
def repeated(call: Call) -> Shape:
    repeats = items_of(call[1])
    shape = (1,) * (len(repeats) - len(call.shape)) + call.shape
    repeats = [1] * (len(shape) - len(repeats)) + repeats
    return tuple(product((dim, size(count))) for dim, count in zip(shape, repeats))


@rule("repeat_interleave")
def interleaved(call: Call) -> Shape:
    if call["dim"] is None:
        return (None,)
    return with_size(call.shape, known(call["dim"]), None)


@rule("""
    pad constant_pad_nd reflection_pad1d reflection_pad2d reflection_pad3d replication_pad1d
    replication_pad2d replication_pad3d
""")
def padded(call: Call) -> Shape:
    shape = list(call.shape)
    if isinstance(call[1], Items):
        return unknown(len(shape))
    pads = items_of(call[1])
    for position, pair in enumerate(zip(pads[::2], pads[1::2]), 1):
        parts = [shape[-position], *pair]
        if pair != (0, 0):
            shape[-position] = sum(parts) if all(type(p) is int for p in parts) else None  # pyright: ignore
    return tuple(shape)


def _shapes(tensors: Any) -> list[Shape | None]:
    items = [tensors.element] if isinstance(tensors, Items) else items_of(tensors)
    return [getattr(item, "shape", None) for item in items]


@rule("cat concat concatenate", of_list)
def concatenated(call: Call) -> Shape:
    shapes = _shapes(call[0])
    # An empty vector may be joined to tensors of any rank.
    telling = [s for s in shapes if s is not None and (len(s) != 1 or size(s[0]))]
    if not telling and None in shapes:
        raise Undecided
    model = telling[0] if telling else unknown(1)
    total = None
    if isinstance(dim := call[1], int) and not isinstance(call[0], Items):
        sizes = [s[dim] if s and len(s) == len(model) else None for s in shapes]
        total = sum(map(known, sizes)) if all(type(s) is int for s in sizes) else None
    return with_size(model, call[1], total)


@rule("stack", of_list)
def stacked(call: Call) -> Shape:
    shape = next((shape for shape in _shapes(call[0]) if shape is not None), None)
    if shape is None:
        raise Undecided
    return _inserted(shape, call[1], None if isinstance(call[0], Items) else len(call[0]))


def _joined(call: Call, least: int) -> Shape:
    shape = common_shape(_shapes(call[0]))
    if shape is None:
        raise Undecided
    return unknown(max(len(shape), least))


rule("hstack", of_list)(lambda call: _joined(call, 1))
rule("vstack", of_list)(lambda call: _joined(call, 2))
rule("meshgrid", of_list)(lambda call: unknown(len(items_of(call[0]))))
rule("broadcast_tensors", lambda _: None)(lambda c: broadcast(*map(shape_of, items_of(c[0]))))
