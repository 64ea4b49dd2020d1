"""Rules for operators that create tensors."""

import math
from typing import Any

from ... import sizes
from ..arguments import (
    Call,
    Items,
    KnownTensor,
    Number,
    Shape,
    broadcast,
    dim_of,
    is_list,
    items_of,
    shape_of,
    size,
)
from ..promotion import result_type, scalar_dtype
from ._registry import always, like, rule, same, stated, unchanged

_DEFAULT = stated(always("f32"))


@rule("zeros ones empty empty_strided rand randn randint normal.float_float", _DEFAULT)
@rule("empty_permuted", _DEFAULT)
@rule("resize")
@rule("full", stated(lambda call: scalar_dtype(call["fill_value"])))
@rule("new_zeros new_ones new_empty new_full", stated(same))
def created(call: Call) -> Shape:
    return tuple(map(size, items_of(call["size"])))


@rule("normal", lambda call: same(call) if isinstance(call[0], KnownTensor) else like(1)(call))
def drawn(call: Call) -> Shape:
    return broadcast(call.shape, shape_of(call[1]))


rule("zeros_like ones_like empty_like full_like", stated(same))(unchanged)
rule("rand_like randn_like randint_like", stated(same))(unchanged)
rule("randperm", stated(lambda call: None))(lambda call: (size(call[0]),))
rule("tril_indices triu_indices", stated(lambda call: None))(lambda call: (2, None))
rule("eye", _DEFAULT)(lambda call: (size(call[0]), size(call.get("m", call[0]))))
rule("scalar_tensor", _DEFAULT)(lambda call: ())
rule("hann_window hamming_window blackman_window bartlett_window kaiser_window", _DEFAULT)(
    lambda call: (size(call[0]),)
)
rule("linspace logspace", stated(lambda c: result_type([c[0], c[1], 0.0]) and "f32"))(
    lambda call: (size(call["steps"]),)
)


@rule("prim::NumToTensor", lambda c: "f64" if scalar_dtype(c[0]) == "f32" else scalar_dtype(c[0]))
def wrapped(call: Call) -> Shape:
    return ()


@rule("arange", stated(lambda c: result_type([c["start"], c["end"], c["step"], 0])))
def ranged(call: Call) -> Shape:
    bounds = call.get("start", 0), call["end"], call.get("step", 1)
    if all(type(bound) in (int, float) for bound in bounds):
        start, end, step = bounds
        # For a result of int64, PyTorch may count with the bounds cut to whole numbers.
        is_whole = all(float(bound).is_integer() and abs(bound) < 2**53 for bound in bounds)
        has_fractions = any(type(bound) is float for bound in bounds) and call["dtype"] is None
        return (math.ceil((end - start) / step) if is_whole or has_fractions else None,)
    start, end, step = map(dim_of, bounds)
    # PyTorch raises where the bounds are in the wrong order, so no count is cut off at zero.
    is_forward = type(step) is int and step > 0
    return (sizes.ceil_divide(sizes.subtract(end, start), step) if is_forward else None,)


def _nested(data: Any) -> tuple[Shape, Any]:
    """The shape of nested lists, and one of the numbers in them."""
    if is_list(data) and data:
        shape, leaf = _nested(data[0])
        return (len(data), *shape), leaf
    if isinstance(data, Items) and isinstance(data.element, Number):
        return (data.length,), data.element
    return shape_of(data), data


def _of_data(call: Call) -> str | None:
    return same(call) if isinstance(call[0], KnownTensor) else scalar_dtype(_nested(call[0])[1])


rule("tensor as_tensor", stated(_of_data))(lambda call: _nested(call[0])[0])
