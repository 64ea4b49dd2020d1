"""Runs the lowerings of ordinary operators on quantized tensors, as far as PyTorch does so."""

from collections.abc import Callable, Sequence
from typing import Any

from ...analysis.facts.torch.arguments import is_list
from ...dialects.core.dtypes import DTYPES
from ...dialects.schemas import Schema
from ...dialects.schemas.kinds import aten
from ._arithmetic import Scalar
from ._builder import Builder
from ._complex_calls import MEASURES
from ._lowering_table import call
from ._lowerings.quantized import dequantize, rectified, requantized
from ._symbolic import Quantized, Sequences
from ._tensor import Refusal, Tensor

_REARRANGE = aten("""
    clone contiguous detach alias view _unsafe_view reshape view_as reshape_as flatten ravel
    unflatten unsqueeze squeeze permute transpose t expand expand_as repeat slice narrow select
    index_select unbind split split_with_sizes chunk channel_shuffle pixel_shuffle pixel_unshuffle
""")
_KEEP_STEPS = aten("""
    max_pool1d max_pool2d max_pool3d avg_pool1d avg_pool2d avg_pool3d adaptive_avg_pool1d
    adaptive_avg_pool2d adaptive_avg_pool3d mean hardtanh relu6 clamp leaky_relu pad constant_pad_nd
    upsample_nearest1d upsample_nearest2d upsample_nearest3d upsample_bilinear2d cat stack
""")
"""The result has the scale and the zero point of the first tensor."""
_OWN_STEPS = {
    "aten::sigmoid": (1 / 256, 0),
    "aten::hardsigmoid": (1 / 256, 0),
    "aten::tanh": (1 / 128, 128),
}
"""The scale of the result, and its zero point in quint8."""
_VARYING_LENGTH = "the length of a list of quantized tensors must be known at conversion time"


def has_quantized(value: Any) -> bool:
    if isinstance(value, Sequences):
        return isinstance(value.form, Quantized)
    return any(map(has_quantized, value)) if is_list(value) else isinstance(value, Quantized)


def _each(value: Any, function: Callable[[Quantized], Tensor]) -> Any:
    if isinstance(value, Sequences):
        raise Refusal(_VARYING_LENGTH)
    if is_list(value):
        return [_each(item, function) for item in value]
    return function(value) if isinstance(value, Quantized) else value


def _with_steps_of(x: Quantized, integers: Any) -> Any:
    if is_list(integers):
        return [_with_steps_of(x, item) for item in integers]
    if not isinstance(integers, Sequences):
        return Quantized(integers, x.scale, x.zero_point)
    if isinstance(x.scale, Scalar) or isinstance(x.zero_point, Scalar):
        raise Refusal(_VARYING_LENGTH)
    pieces = Sequences(_with_steps_of(x, integers.form), integers.columns)
    if (recipe := integers.recipe) is not None:
        pieces.recipe = recipe[0], lambda index: _with_steps_of(x, recipe[1](index))
    return pieces


def call_on_quantized(g: Builder, schema: Schema, arguments: Sequence[Any]) -> Any:
    """Like `call`, for operands among which there is a quantized tensor."""
    kind, given = schema.kind, list(arguments)
    x = given[0][0] if is_list(given[0]) and given[0] else given[0]
    if schema.is_generic or not isinstance(x, Quantized):
        return call(g, schema, given)
    if kind in ("prim::is_quantized", "aten::is_floating_point"):
        return kind == "prim::is_quantized"
    if kind == "prim::dtype":
        return DTYPES[x.dtype or ""].torch_code
    if kind == "aten::relu":
        return rectified(g, x)
    if kind == "aten::dropout" and given[2] is False:
        return x
    if kind in MEASURES or kind in _REARRANGE:
        result = call(g, schema, _each(given, lambda y: y.integers))
        return result if kind in MEASURES else _with_steps_of(x, result)
    if kind in _KEEP_STEPS or kind in _OWN_STEPS:
        scale, zero_point = _OWN_STEPS.get(kind, (x.scale, x.zero_point))
        if kind in _OWN_STEPS and x.dtype == "qi8":
            zero_point -= 128
        result = call(g, schema, _each(given, lambda y: dequantize(g, y)))
        return requantized(result, x, scale, zero_point)
    return call(g, schema, given)
