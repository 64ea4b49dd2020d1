"""Rules for operators that pick elements."""

from ... import sizes
from ..arguments import (
    Call,
    KnownTensor,
    Shape,
    Undecided,
    broadcast,
    items_of,
    known,
    shape_of,
    size,
    with_size,
)
from ._registry import index, rule, same, unchanged

rule("gather")(lambda call: shape_of(call["index"]))
rule("index_select")(lambda call: with_size(call.shape, call[1], *(call[2].shape or (None,))[:1]))
rule("embedding")(lambda call: (*shape_of(call[1]), *call.shape[1:]))
rule("nonzero argwhere", index)(lambda call: (None, call[0].rank))
rule("nonzero_numpy where", index)(lambda call: (None,))
rule("_shape_as_tensor", index)(lambda call: (call[0].rank,))


def _bucket(call: Call) -> str:
    return "i32" if known(call["out_int32"]) else "i64"


rule("bucketize", _bucket)(unchanged)
rule("searchsorted", _bucket)(lambda call: shape_of(call[1]))


@rule("index _unsafe_index")
def indexed(call: Call) -> Shape:
    shape, position = call.shape, 0
    taken: list[int] = []
    index_shapes: list[Shape] = []
    for item in items_of(call[1]):
        if item is None:
            position += 1
            continue
        if not isinstance(item, KnownTensor) or item.dtype is None or item.shape is None:
            raise Undecided
        is_mask = item.dtype in ("bool", "u8")
        width = len(item.shape) if is_mask else 1
        if not width:
            raise Undecided
        index_shapes.append((None,) if is_mask else item.shape)
        taken += range(position, position + width)
        position += width
    rest = [dim for i, dim in enumerate(shape) if i not in taken]
    start = taken[0] if taken[-1] - taken[0] + 1 == len(taken) else 0
    return *rest[:start], *broadcast(*index_shapes), *rest[start:]


@rule("take_along_dim")
def taken_along(call: Call) -> Shape:
    indices = shape_of(call[1])
    if call["dim"] is None:
        return (sizes.product(indices),)
    return broadcast(with_size(call.shape, known(call["dim"]), 1), indices)


@rule("embedding_bag _embedding_bag _embedding_bag_forward_only")
def bags(call: Call) -> list[Shape | None]:
    count = sizes.subtract(shape_of(call["offsets"])[0], int(known(call["include_last_offset"])))
    return [(count, call.shape[1])]


@rule("_unique2", same, index, index)
def unique(call: Call) -> list[Shape | None]:
    return [(None,), call[0].shape if call["return_inverse"] is True else None, (None,)]


@rule("unique_dim unique_consecutive", same, index, index)
def distinct_slices(call: Call) -> list[Shape | None]:
    if call["dim"] is None:
        return [(None,) if call.shape else None]
    return [with_size(call.shape, known(call["dim"]), None)]


rule("nonzero_static", index)(lambda call: (size(call["size"]), call[0].rank))


@rule("one_hot", index)
def one_hot(call: Call) -> Shape:
    """With -1, the data decides the number of classes."""
    classes = size(call[1])
    return *call.shape, classes if sizes.is_at_most(0, classes) else None


rule("bincount", lambda call: "i64" if call["weights"] is None else None)(lambda call: (None,))
rule("multinomial", index)(lambda call: (*call.shape[:-1], size(call[1])))
rule("masked_select")(lambda call: (None,))
