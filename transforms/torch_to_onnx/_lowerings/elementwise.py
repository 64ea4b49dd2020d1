"""Arithmetic, comparisons, logic and casts."""

import math
from typing import Any

import numpy as np

from ....dialects.core.dtypes import DTYPES
from .._arithmetic import Number, Operand, floor_divide, is_constant, remainder, truncated_remainder
from .._builder import Builder
from .._lowering_table import lowers
from .._magnitudes import LARGEST_FLOAT
from .._tensor import Tensor
from .promotion import common_dtype, dtype_of, precise, promoted
from .sizes import expand_like, full_like, is_nan, pick, where


@lowers("""
    clone contiguous detach alias prim::data data cpu lift_fresh lift_fresh_copy alias_copy
    detach_copy resolve_conj resolve_neg positive conj real conj_physical _conj_physical _conj
""")
def unchanged(g: Builder, x: Tensor) -> Tensor:
    return x


@lowers("to _to_copy")
def cast(g: Builder, x: Tensor, dtype: int | None = None) -> Tensor:
    return x.to(dtype_of(dtype, x.dtype))


@lowers("to.other type_as")
def cast_like(g: Builder, x: Tensor, other: Tensor) -> Tensor:
    return x.to(other.dtype)


@lowers("copy")
def copy(g: Builder, x: Tensor, src: Tensor) -> Tensor:
    return expand_like(src.to(x.dtype), x)


def _scaled(g: Builder, x: Tensor, other: Operand, alpha: Number) -> list[Tensor]:
    a, b = promoted(g, x, other)
    if is_constant(alpha, 1):
        return [a, b]
    a, b = (precise(a), precise(b)) if a.is_float else (a, b)
    return [a, b & g.tensor(alpha, "bool") if b.dtype == "bool" else b * alpha]


@lowers("add")
def add(g: Builder, x: Tensor, other: Operand, alpha: Number) -> Tensor:
    a, b = _scaled(g, x, other, alpha)
    return a | b if a.dtype == "bool" else a + b


@lowers("sub subtract")
def sub(g: Builder, x: Tensor, other: Operand, alpha: Number) -> Tensor:
    a, b = _scaled(g, x, other, alpha)
    return a - b


@lowers("rsub")
def rsub(g: Builder, x: Tensor, other: Operand, alpha: Number) -> Tensor:
    a, b = promoted(g, x, other)
    return sub(g, b, a, alpha)


@lowers("mul multiply")
def mul(g: Builder, x: Tensor, other: Operand) -> Tensor:
    a, b = promoted(g, x, other)
    return a & b if a.dtype == "bool" else a * b


def truncated(x: Tensor) -> Tensor:
    return where(x < 0, x.builder.op("Ceil", x), x.builder.op("Floor", x))


def _division_operands(g: Builder, x: Operand, other: Operand) -> list[Tensor]:
    operands = promoted(g, x, other)
    if not operands[0].is_float and (weight := operands[1].weight) and not weight.numpy().all():
        g.refuse("it divides an integer by zero")
    return operands


@lowers("div divide true_divide")
@lowers("floor_divide", rounding_mode="floor")
def div(g: Builder, x: Tensor, other: Operand, rounding_mode: str | None = None) -> Tensor:
    if rounding_mode is None:
        a, b = promoted(g, x, other, floating=True)
        return a / b
    a, b = _division_operands(g, x, other)
    if rounding_mode == "floor":
        return floor_divide(precise(a), precise(b)) if a.is_float else floor_divide(a, b)
    if rounding_mode != "trunc":
        g.refuse(f"there is no rounding mode {rounding_mode!r}")
    return truncated(a / b) if a.is_float else a / b


@lowers("remainder", function=remainder)
@lowers("fmod", function=truncated_remainder)
def modulo(g: Builder, x: Operand, other: Operand, function: Any) -> Tensor:
    dtype = common_dtype(x, other)
    return function(*(each.to(dtype) for each in _division_operands(g, x, other)))


def _integer_power(g: Builder, base: Tensor, exponent: Tensor) -> Tensor:
    """By squaring: onnxruntime's `Pow` goes through floats, which neither wrap nor stay exact."""
    result, square, rest = full_like(base, 1), base, g.op("Abs", exponent.to("i64"))
    for _ in range(DTYPES[base.dtype].bits.bit_length() - 1):
        result = where(g.op("Mod", rest, 2).equals(1), result * square, result)
        square, rest = square * square, rest / 2
    # By now an even base has wrapped to zero. A larger power of an odd one is left wrapped.
    result = where(rest > 0, result * square, result)
    return where((exponent < 0) & ~g.op("Abs", base).equals(1), 0, result)


@lowers("pow")
def power(g: Builder, x: Operand, exponent: Operand) -> Tensor:
    a, b = promoted(g, x, exponent)
    if a.is_float:
        if is_constant(exponent, 2):
            return a * a
        return g.op("Sqrt", a) if is_constant(exponent, 0.5) else g.op("Pow", a, b)
    a, b = (a.to("i64"), b.to("i64")) if a.dtype == "bool" else (a, b)
    if not isinstance(exponent, int) or exponent < 0:
        return _integer_power(g, a, b)
    result = None
    for bit in f"{exponent:b}":
        result = None if result is None else result * result
        if bit == "1":
            result = a if result is None else result * a
    return full_like(a, 1) if result is None else result


@lowers("square")
def square(g: Builder, x: Tensor) -> Tensor:
    return power(g, x, 2)


def _compared(g: Builder, x: Operand, other: Operand) -> list[Tensor]:
    dtype = common_dtype(x, other)
    return [g.tensor(x, dtype), g.tensor(other, dtype)]


@lowers("eq", kind="Equal")
@lowers("lt less", kind="Less")
@lowers("le less_equal", kind="LessOrEqual")
@lowers("gt greater", kind="Greater")
@lowers("ge greater_equal", kind="GreaterOrEqual")
@lowers("maximum max.other", kind="Max")
@lowers("minimum min.other", kind="Min")
def compare(g: Builder, x: Tensor, other: Operand, kind: str) -> Tensor:
    return g.op(kind, *_compared(g, x, other))


@lowers("ne not_equal")
def not_equal(g: Builder, x: Tensor, other: Operand) -> Tensor:
    return ~compare(g, x, other, "Equal")


@lowers("fmax", kind="Max")
@lowers("fmin", kind="Min")
def extreme_number(g: Builder, x: Tensor, other: Tensor, kind: str) -> Tensor:
    a, b = _compared(g, x, other)
    return where(is_nan(a), b, where(is_nan(b), a, g.op(kind, a, b)))


@lowers("isclose")
def isclose(
    g: Builder, x: Tensor, other: Tensor, rtol: Number, atol: Number, equal_nan: bool
) -> Tensor:
    a, b = precise(x), precise(other)
    error = g.op("Abs", a - b)
    close = x.equals(other) | (isfinite(g, error) & (error <= g.op("Abs", b * rtol) + atol))
    return close | (is_nan(a) & is_nan(b)) if equal_nan else close


@lowers("logical_and", kind="And")
@lowers("logical_or", kind="Or")
@lowers("logical_xor", kind="Xor")
def logical(g: Builder, x: Tensor, other: Tensor, kind: str) -> Tensor:
    return g.op(kind, x.to("bool"), other.to("bool"))


@lowers("logical_not")
def logical_not(g: Builder, x: Tensor) -> Tensor:
    return ~x.to("bool")


@lowers("bitwise_and __and__", kind="And")
@lowers("bitwise_or __or__", kind="Or")
@lowers("bitwise_xor __xor__", kind="Xor")
def bitwise(g: Builder, x: Operand, other: Operand, kind: str) -> Tensor:
    a, b = promoted(g, x, other)
    return g.op(kind if a.dtype == "bool" else f"Bitwise{kind}", a, b)


@lowers("bitwise_not")
def bitwise_not(g: Builder, x: Tensor) -> Tensor:
    return ~x if x.dtype == "bool" else g.op("BitwiseNot", x)


@lowers("__lshift__ bitwise_left_shift", left=True)
@lowers("__rshift__ bitwise_right_shift", left=False)
def shift(g: Builder, x: Operand, other: Operand, left: bool) -> Tensor:
    """ONNX shifts only unsigned integers, so multiply or divide by a power of two."""
    a, b = (each.to("i64") for each in promoted(g, x, other))
    places = where((b < 0) | (b > 64), 64, b)
    powers = np.array([1 << n for n in range(64)] + [0], np.uint64).astype(np.int64)
    if left:
        return a * pick(g.tensor(powers), 0, places)
    quotient = floor_divide(a, pick(g.tensor(powers), 0, g.op("Min", places, 62)))
    return where(places > 62, -(a < 0).to("i64"), quotient)


@lowers("where")
def select(g: Builder, condition: Tensor, self: Operand, other: Operand) -> Tensor:
    a, b = _compared(g, self, other)
    return where(condition.to("bool"), a, b)


@lowers("masked_fill")
def masked_fill(g: Builder, x: Tensor, mask: Tensor, value: Operand) -> Tensor:
    return where(mask.to("bool"), g.tensor(value, x.dtype), x)


@lowers("clamp clip clamp_min clamp_max")
def clamp(g: Builder, x: Tensor, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    dtype = common_dtype(x, min, max)
    x = x.to(dtype)
    if isinstance(min, int | float) and isinstance(max, int | float) and min <= max:
        return g.op("Clip", x, min, max)
    # With one bound, Clip would turn an infinity into the largest finite number.
    x = x if min is None else g.op("Max", x, g.tensor(min, dtype))
    return x if max is None else g.op("Min", x, g.tensor(max, dtype))


@lowers("lerp")
def lerp(g: Builder, x: Tensor, end: Tensor, weight: Operand) -> Tensor:
    a = precise(x)
    b, share = end.to(a.dtype), g.tensor(weight, a.dtype)
    return where(g.op("Abs", share) < 0.5, a + share * (b - a), b - (b - a) * (1 - share))


@lowers("addcmul", kind="Mul")
@lowers("addcdiv", kind="Div")
def add_product(
    g: Builder, x: Tensor, tensor1: Tensor, tensor2: Tensor, value: Number, kind: str
) -> Tensor:
    a, b, c = (precise(t) if t.is_float else t for t in promoted(g, x, tensor1, tensor2))
    return a + g.op(kind, b if is_constant(value, 1) else b * value, c)


@lowers("neg negative")
def negative(g: Builder, x: Tensor) -> Tensor:
    return -x


@lowers("abs absolute prim::abs")
def absolute(g: Builder, x: Tensor) -> Tensor:
    return g.op("Abs", x)


@lowers("sign sgn")
def sign(g: Builder, x: Tensor) -> Tensor:
    return (x > 0).to(x.dtype) - (x < 0).to(x.dtype) if x.dtype != "bool" else x


@lowers("floor", kind="Floor")
@lowers("ceil", kind="Ceil")
@lowers("round", kind="Round")
def rounded(g: Builder, x: Tensor, kind: str) -> Tensor:
    return g.op(kind, x) if x.is_float else x


@lowers("round.decimals")
def rounded_to(g: Builder, x: Tensor, decimals: int) -> Tensor:
    x, scale = precise(x) if x.is_float else x, 10.0 ** abs(decimals)
    if decimals == 0:
        return rounded(g, x, "Round")
    return g.op("Round", x * scale) / scale if decimals > 0 else g.op("Round", x / scale) * scale


@lowers("trunc fix")
def trunc(g: Builder, x: Tensor) -> Tensor:
    return truncated(x) if x.is_float else x


@lowers("frac")
def frac(g: Builder, x: Tensor) -> Tensor:
    return x - truncated(x)


@lowers("isnan")
def isnan(g: Builder, x: Tensor) -> Tensor:
    return is_nan(x)


@lowers("isinf", signs={})
@lowers("isposinf", signs={"detect_negative": 0})
@lowers("isneginf", signs={"detect_positive": 0})
def isinf(g: Builder, x: Tensor, signs: dict[str, int]) -> Tensor:
    return g.op("IsInf", x, **signs) if x.is_float else full_like(x, False, "bool")


@lowers("isfinite")
def isfinite(g: Builder, x: Tensor) -> Tensor:
    return g.op("Abs", x) < math.inf if x.is_float else full_like(x, True, "bool")


@lowers("nan_to_num")
def nan_to_num(
    g: Builder, x: Tensor, nan: Number | None, posinf: Number | None, neginf: Number | None
) -> Tensor:
    if not x.is_float:
        return x
    largest = LARGEST_FLOAT[x.dtype]
    result = where(x.equals(math.inf), largest if posinf is None else posinf, x)
    result = where(x.equals(-math.inf), -largest if neginf is None else neginf, result)
    return where(is_nan(x), 0 if nan is None else nan, result)
