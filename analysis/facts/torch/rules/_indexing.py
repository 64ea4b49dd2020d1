"""Rules for operators that pick elements, and for those that create tensors."""

from typing import Any

from ..arguments import (
    Call,
    Items,
    KnownTensor,
    Number,
    Shape,
    Undecided,
    broadcast,
    is_list,
    items_of,
    known,
    shape_of,
    size,
    with_size,
)
from ..promotion import result_type, scalar_dtype
from ._registry import always, index, rule, same, stated, unchanged

rule("gather")(lambda call: shape_of(call["index"]))
rule("index_select")(lambda call: with_size(call.shape, call[1], *(call[2].shape or (None,))[:1]))
rule("embedding")(lambda call: (*shape_of(call[1]), *call.shape[1:]))
rule("one_hot", index)(lambda call: (*call.shape, size(call[1])))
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


_DEFAULT = stated(always("f32"))


@rule("zeros ones empty rand randn", _DEFAULT)
@rule("randint", stated(index))
@rule("full", stated(lambda call: scalar_dtype(call["fill_value"])))
@rule("new_zeros new_ones new_empty new_full", stated(same))
def created(call: Call) -> Shape:
    return tuple(map(size, items_of(call["size"])))


rule("zeros_like ones_like empty_like full_like rand_like randn_like", stated(same))(unchanged)
rule("eye", _DEFAULT)(lambda call: (size(call[0]), size(call.get("m", call[0]))))
rule("scalar_tensor", _DEFAULT)(lambda call: ())
rule("hann_window hamming_window", _DEFAULT)(lambda call: (size(call[0]),))
rule("linspace", stated(lambda c: result_type([c[0], c[1], 0.0]) and "f32"))(
    lambda call: (size(call["steps"]),)
)


@rule("prim::NumToTensor", lambda c: "f64" if scalar_dtype(c[0]) == "f32" else scalar_dtype(c[0]))
def wrapped(call: Call) -> Shape:
    return ()


@rule("arange", stated(lambda c: result_type([c["start"], c["end"], c["step"], 0])))
def ranged(call: Call) -> Shape:
    bounds = call.get("start", 0), call["end"], call.get("step", 1)
    exact = all(type(bound) is int and abs(bound) < 2**53 for bound in bounds)
    return (len(range(*bounds)) if exact else None,)


def _nested(data: Any) -> tuple[Shape, Any]:
    """The shape of nested lists, and one of the numbers in them."""
    if is_list(data) and data:
        shape, leaf = _nested(data[0])
        return (len(data), *shape), leaf
    if isinstance(data, Items) and isinstance(data.element, Number):
        return (None,), data.element
    return shape_of(data), data


def _of_data(call: Call) -> str | None:
    return same(call) if isinstance(call[0], KnownTensor) else scalar_dtype(_nested(call[0])[1])


rule("tensor as_tensor", stated(_of_data))(lambda call: _nested(call[0])[0])
