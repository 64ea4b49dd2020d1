"""Runs the lowering of a linear operator on the real and the imaginary parts of its operands."""

from collections.abc import Sequence
from typing import Any

from ...analysis.facts.torch.arguments import is_list
from ...analysis.facts.torch.promotion import COMPLEX_OF, PART_OF
from ...dialects.core.dtypes import DTYPES, HALVES
from ...dialects.schemas import Schema
from ...dialects.schemas.kinds import aten
from ._arithmetic import Scalar
from ._builder import Builder
from ._lowering_table import call
from ._lowerings.sizes import full_like
from ._symbolic import Complex, Sequences
from ._tensor import Refusal, Tensor

MEASURES = aten("size sym_size dim numel sym_numel len is_same_size _shape_as_tensor")
_CASTS = aten("""
    to _to_copy tensor zeros empty full new_zeros new_empty new_full zeros_like empty_like full_like
""")
_COMBINE = aten("add sub subtract rsub where cat concat concatenate stack hstack vstack")
_KEEP_DTYPE = aten("""
    clone contiguous detach alias cpu resolve_conj resolve_neg lift_fresh lift_fresh_copy neg sum
    mean cumsum view _unsafe_view reshape view_as reshape_as flatten ravel unflatten unsqueeze
    squeeze permute transpose swapaxes swapdims t mT numpy_T movedim moveaxis expand expand_as
    broadcast_to repeat tile repeat_interleave slice narrow select diagonal tril triu unfold flip
    roll pad constant_pad_nd index index_select gather unbind split split_with_sizes chunk
    fft_fftshift fft_ifftshift copy fill zero masked_fill slice_scatter select_scatter index_put
""")
_DATA = ("self", "input", "other", "tensors", "src", "values", "value", "fill_value", "data", "t")
"""The arguments that the operators above are linear in, all at once."""
_PRODUCTS = aten("mul multiply matmul mm bmm mv dot outer einsum tensordot")
"""They are linear in each operand by itself."""
_PART_CODES = {DTYPES[whole].torch_code: DTYPES[p].torch_code for whole, p in PART_OF.items()}


def has_complex(value: Any) -> bool:
    if isinstance(value, Sequences):
        return isinstance(value.form, Complex)
    return any(map(has_complex, value)) if is_list(value) else isinstance(value, Complex)


def _part(value: Any, name: str, is_data: bool) -> Any:
    if is_list(value):
        return [_part(item, name, is_data) for item in value]
    if isinstance(value, Complex):
        return getattr(value, name)
    if name == "real" or not is_data or value is None:
        return value
    if not isinstance(value, Tensor | Scalar | int | float):
        raise Refusal("an operand beside a complex one must be a tensor or a number")
    return full_like(value, 0) if isinstance(value, Tensor) else 0


def _joined(real: Any, imag: Any) -> Any:
    if is_list(real):
        return list(map(_joined, real, imag))
    if isinstance(real, Sequences):
        pieces = Sequences(Complex(real.form, imag.form), [*real.columns, *imag.columns])
        if (recipe := real.recipe) is not None:
            pieces.recipe = recipe[0], lambda i: _joined(recipe[1](i), imag.recipe[1](i))
        return pieces
    if real.dtype not in COMPLEX_OF:
        raise Refusal(f"complex tensors with parts of dtype {real.dtype} are not supported")
    return Complex(real, imag.to(real.dtype))


def _partwise(g: Builder, schema: Schema, arguments: Sequence[Any]) -> Any:
    named = list(zip((argument.name for argument in schema.arguments), arguments))
    for name, value in named:
        if has_complex(value) and name not in _DATA:
            raise Refusal(f"`{name}` is complex, which is not supported")
    parts = ([_part(x, part, name in _DATA) for name, x in named] for part in ("real", "imag"))
    return _joined(*(call(g, schema, each) for each in parts))


def _product(g: Builder, schema: Schema, arguments: Sequence[Any]) -> Any:
    """Multiply out the first complex operand, and in turn the others."""

    def with_first(values: Sequence[Any], name: str) -> list[Any]:
        at = next(index for index, value in enumerate(values) if has_complex(value))
        part = with_first(values[at], name) if is_list(values[at]) else getattr(values[at], name)
        return [*values[:at], part, *values[at + 1 :]]

    if not has_complex(list(arguments)):
        return call(g, schema, arguments)
    a, b = (_product(g, schema, with_first(arguments, name)) for name in ("real", "imag"))
    return Complex(a.real - b.imag, a.imag + b.real) if isinstance(a, Complex) else _joined(a, b)


def call_on_parts(g: Builder, schema: Schema, arguments: Sequence[Any]) -> Any:
    """Like `call`, but operands and results may be complex."""
    kind, given = schema.kind, list(arguments)
    place = schema.position.get("dtype")
    code = None if place is None else given[place]
    if place is not None and kind in _CASTS and type(code) is int and code in _PART_CODES:
        given[place] = _PART_CODES[code]
        return _partwise(g, schema, given)
    if schema.is_generic or not has_complex(given):
        return call(g, schema, given)
    if any(isinstance(value, Sequences) for value in given):
        raise Refusal("the length of a list of complex tensors must be known at conversion time")
    if kind in MEASURES:
        return call(g, schema, _part(given, "real", False))
    if not schema.returns or schema.returns[0].pattern not in (("Tensor",), ("[]", ("Tensor",))):
        return call(g, schema, given)
    if any(isinstance(value, Tensor) and value.dtype in HALVES for value in given):
        raise Refusal("complex operands are not supported beside tensors of half precision")
    is_linear = kind in _COMBINE or (kind in _KEEP_DTYPE | _CASTS and has_complex(given[0]))
    if is_linear and code is None and schema.overload != "other":
        return _partwise(g, schema, given)
    return (_product if kind in _PRODUCTS else call)(g, schema, given)
