"""Scaled dot-product attention."""

import math

from .._arithmetic import Number, larger
from .._builder import Builder
from .._lowering_table import lowers
from .._magnitudes import is_surely_finite
from .._tensor import Tensor
from .activations import dropout
from .indexing import repeat_interleave
from .promotion import precise
from .reductions import reduce
from .sizes import count_up, size, unsqueeze, where
from .views import transpose


@lowers("scaled_dot_product_attention")
def attention(
    g: Builder,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None,
    dropout_p: Number,
    is_causal: bool,
    scale: Number | None,
    enable_gqa: bool,
) -> Tensor:
    query, key, value = precise(query), precise(key), precise(value)
    if enable_gqa:
        heads = size(query, -3)
        key, value = (repeat_interleave(g, x, heads // size(x, -3), -3, None) for x in (key, value))
    # Scaling the scores, rather than the query, is the form that runtimes fuse.
    scores = query @ transpose(g, key, -2, -1)
    if scale is None:
        scores = scores / g.op("Sqrt", g.tensor(larger(size(query, -1), 1), query.dtype))
    else:
        scores = scores * g.tensor(scale, query.dtype)
    if is_causal:
        visible = unsqueeze(count_up(g, size(query, -2)), 1) >= count_up(g, size(key, -2))
        scores = scores + _as_bias(visible, scores.dtype)
    if attn_mask is None:
        return dropout(g, g.op("Softmax", scores, axis=-1), dropout_p, True) @ value
    bias = _as_bias(attn_mask, scores.dtype)
    if is_surely_finite(bias.value):
        return dropout(g, g.op("Softmax", scores + bias, axis=-1), dropout_p, True) @ value
    # A query that may see no key gives zeros, where Softmax would give NaN.
    is_blind = reduce("ReduceMax", bias, -1, True).equals(-math.inf)
    weights = g.op("Softmax", scores + where(is_blind, 0, bias), axis=-1)
    return (dropout(g, weights, dropout_p, True) @ value) * (~is_blind).to(value.dtype)


def _as_bias(mask: Tensor, dtype: str) -> Tensor:
    if mask.dtype != "bool":
        return mask.to(dtype)
    return where(mask, mask.builder.tensor(0, dtype), -math.inf)
