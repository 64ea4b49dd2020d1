"""Our dtypes and tensor types as builtin ones."""

import math
from collections.abc import Iterable

from xdsl.dialects import builtin
from xdsl.ir import Attribute
from xdsl.pattern_rewriter import TypeConversionPattern

from ...dialects import nn
from ...dialects.core.dtypes import DTYPES
from ._refusals import CannotLower

INDEX = "index"
"""The dtype of sizes and positions."""

FLOATS = {"f16": builtin.f16, "bf16": builtin.bf16, "f32": builtin.f32, "f64": builtin.f64}
NIBBLES = ("i4", "u4")
"""These are held in a byte each, so they cannot enter or leave a function."""

_WIDTHS = {
    "bool": 1,
    **dict.fromkeys(NIBBLES, 8),
    **{f"{sign}{bits}": bits for sign in "iu" for bits in (8, 16, 32, 64)},
}
# `arith` has the sign in the op and not in the type, so the builder remembers each dtype.
_ELEMENTS: dict[str, Attribute] = {
    **FLOATS,
    **{dtype: builtin.IntegerType(bits) for dtype, bits in _WIDTHS.items()},
    INDEX: builtin.IndexType(),
}


def element_type(dtype: str) -> Attribute:
    if dtype not in _ELEMENTS:
        raise CannotLower(f"there are no tensors of {dtype}")
    return _ELEMENTS[dtype]


def width(dtype: str) -> int:
    """The bits of the builtin type of a dtype."""
    return _WIDTHS.get(dtype) or DTYPES[dtype].bits


def is_unsigned(dtype: str) -> bool:
    return dtype == "bool" or dtype.startswith("u")


def limits(dtype: str) -> tuple[float, float]:
    """The least and the greatest value."""
    if dtype in FLOATS:
        return -math.inf, math.inf
    count = 2 if dtype == "bool" else 2 ** DTYPES[dtype].bits
    return (0, count - 1) if is_unsigned(dtype) else (-count // 2, count // 2 - 1)


def tensor_type(dtype: str, sizes: Iterable[object]) -> builtin.TensorType:
    """Whatever size is no number is dynamic."""
    shape = [size if type(size) is int and size >= 0 else builtin.DYNAMIC_INDEX for size in sizes]
    return builtin.TensorType(element_type(dtype), shape)


def type_fault(ours: Attribute) -> str | None:
    """Why a type has no builtin form, as the end of a sentence about a value."""
    if not isinstance(ours, nn.TensorType):
        return "has no known type" if ours == nn.UNKNOWN else "is not a tensor"
    if ours.dtype is None or ours.shape is None:
        return f"has no known {'rank' if ours.dtype else 'dtype'}"
    is_plain = ours.dtype in _ELEMENTS and ours.dtype not in NIBBLES
    return None if is_plain else f"is a tensor of {ours.dtype}"


class TensorTypeConversion(TypeConversionPattern):
    """`!nn.tensor<u8["n", 3]>` becomes `tensor<?x3xi8>`."""

    def convert_type(self, typ: Attribute, /) -> builtin.TensorType | None:
        if not isinstance(typ, nn.TensorType) or type_fault(typ):
            return None
        return tensor_type(typ.dtype or "", typ.shape or ())
