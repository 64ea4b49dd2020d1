"""Operators that compute each element from the elements at the same position.

They are all `linalg.generic`: MLIR has dropped `linalg.add` and its like, so IREE rejects them.
"""

import math as python_math
import operator
from collections.abc import Callable
from functools import reduce

from xdsl.dialects import math

from ....dialects.core.dtypes import BY_ONNX_CODE, DTYPES
from .._pattern_table import onnx
from .._refusals import CannotLower
from .._scalars import OpClass, ScalarValue
from .._structured import Body, LinalgBuilder
from .._tensors import TensorValue
from .._types import NIBBLES, is_unsigned, width
from . import _arithmetic as arithmetic


def _applying(op_class: OpClass) -> Body:
    return lambda x: x.apply(op_class)


def _variadic(combine: Callable[[ScalarValue, ScalarValue], ScalarValue]) -> Body:
    def body(*elements: ScalarValue) -> ScalarValue:
        return reduce(combine, elements)

    return body


def _mean(*elements: ScalarValue) -> ScalarValue:
    return reduce(operator.add, elements) / len(elements)


def _sign(x: ScalarValue) -> ScalarValue:
    return (x > 0).select(1, x if is_unsigned(x.dtype) else (x < 0).select(-1, x))


def _softplus(x: ScalarValue) -> ScalarValue:
    return x.max(0) + (-arithmetic.absolute(x)).apply(math.ExpOp).apply(math.Log1pOp)


def _asinh(x: ScalarValue) -> ScalarValue:
    """The usual formula cancels for a negative operand."""
    return arithmetic.absolute(x).apply(math.AsinhOp).apply(math.CopySignOp, x)


_EXACT: dict[str, Body] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Neg": operator.neg,
    "Abs": arithmetic.absolute,
    "Sign": _sign,
    "Relu": lambda x: x.max(0),
    "Max": _variadic(ScalarValue.max),
    "Min": _variadic(ScalarValue.min),
    "Equal": ScalarValue.equals,
    "Less": operator.lt,
    "LessOrEqual": operator.le,
    "Greater": operator.gt,
    "GreaterOrEqual": operator.ge,
    "IsNaN": lambda x: x.differs(x),
    "Not BitwiseNot": operator.invert,
    "And BitwiseAnd": ScalarValue.__and__,
    "Or BitwiseOr": ScalarValue.__or__,
    "Xor BitwiseXor": ScalarValue.__xor__,
    "Where": ScalarValue.select,
}
_IN_F32: dict[str, Body] = {
    "Div": arithmetic.quotient,
    "Sum": _variadic(operator.add),
    "Mean": _mean,
    "Reciprocal": lambda x: 1 / x,
    "PRelu": lambda x, slope: (x < 0).select(x * slope, x),
    "Sigmoid": arithmetic.sigmoid,
    "Softplus": _softplus,
    "Tanh": arithmetic.tanh,
    "Asinh": _asinh,
    "Round": _applying(math.RoundEvenOp),
    **{
        name: _applying(getattr(math, f"{name}Op"))
        for names in (
            "Exp Log Sqrt Erf Ceil Floor",
            "Sin Cos Tan Asin Acos Atan Sinh Cosh Acosh Atanh",
        )
        for name in names.split()
    },
}


def _register(names: str, body: Body, in_f32: bool) -> None:
    @onnx(names, in_f32)
    def _(b: LinalgBuilder, *operands: TensorValue) -> TensorValue:
        return b.map(body, *operands)


for _names, _body in (_EXACT | _IN_F32).items():
    _register(_names, _body, in_f32=_names in _IN_F32)


@onnx("Cast")
def cast(
    b: LinalgBuilder, x: TensorValue, *, to: int, saturate: int, round_mode: str
) -> TensorValue:
    """`saturate` and `round_mode` concern only 8-bit floats."""
    if to not in BY_ONNX_CODE or BY_ONNX_CODE[to].name in NIBBLES:
        raise CannotLower(
            f"there is no cast to {BY_ONNX_CODE[to].name if to in BY_ONNX_CODE else to}"
        )
    return b.convert(x, BY_ONNX_CODE[to].name)


@onnx("CastLike")
def cast_like(
    b: LinalgBuilder, x: TensorValue, like: TensorValue, *, saturate: int, round_mode: str
) -> TensorValue:
    return cast(b, x, to=DTYPES[like.dtype].onnx or 0, saturate=saturate, round_mode=round_mode)


@onnx("Clip")
def clip(
    b: LinalgBuilder,
    x: TensorValue,
    low: TensorValue | None = None,
    high: TensorValue | None = None,
) -> TensorValue:
    for bound, limit in ((low, ScalarValue.max), (high, ScalarValue.min)):
        x = b.map(limit, x, b.reshape(b.fitted(bound, [1] * bound.rank), ())) if bound else x
    return x


@onnx("LeakyRelu", in_f32=True)
def leaky_relu(b: LinalgBuilder, x: TensorValue, *, alpha: float) -> TensorValue:
    return b.map(lambda v: (v < 0).select(v * alpha, v), x)


@onnx("Elu", in_f32=True)
def elu(b: LinalgBuilder, x: TensorValue, *, alpha: float) -> TensorValue:
    return b.map(lambda v: (v < 0).select(v.apply(math.ExpM1Op) * alpha, v), x)


@onnx("HardSigmoid", in_f32=True)
def hard_sigmoid(b: LinalgBuilder, x: TensorValue, *, alpha: float, beta: float) -> TensorValue:
    return b.map(lambda v: (v * alpha + beta).clamp(0, 1), x)


@onnx("IsInf")
def is_inf(
    b: LinalgBuilder, x: TensorValue, *, detect_negative: int, detect_positive: int
) -> TensorValue:
    inf = python_math.inf
    return b.map(
        lambda v: (v.equals(-inf) & detect_negative) | (v.equals(inf) & detect_positive), x
    )


@onnx("Mod", in_f32=True)
def mod(b: LinalgBuilder, x: TensorValue, y: TensorValue, *, fmod: int) -> TensorValue:
    return b.map(lambda m, n: arithmetic.remainder(b, m, n, of_dividend=bool(fmod)), x, y)


@onnx("Pow", in_f32=True)
def power(b: LinalgBuilder, x: TensorValue, y: TensorValue) -> TensorValue:
    if y.number in (1, 2, 3, 4):
        sizes = b.broadcast_sizes([x.sizes, y.sizes])
        return b.reshape(b.map(lambda v: reduce(operator.mul, [v] * int(y.number or 0)), x), sizes)
    return b.map(lambda base, exponent: arithmetic.power(b, base, exponent), x, y)


@onnx("BitShift")
def bit_shift(b: LinalgBuilder, x: TensorValue, y: TensorValue, *, direction: str) -> TensorValue:
    last = width(x.dtype) - 1

    def shift(value: ScalarValue, by: ScalarValue) -> ScalarValue:
        """A shift by the whole width or more would be poison."""
        is_inside = (by >= 0) & (by <= last)
        by = is_inside.select(by, last)
        if direction == "LEFT":
            return is_inside.select(value << by, 0)
        return is_inside.select(value >> by, 0) if is_unsigned(x.dtype) else value >> by

    return b.map(shift, x, y)


@onnx("Dropout")
def dropout(
    b: LinalgBuilder,
    x: TensorValue,
    ratio: TensorValue | None = None,
    trains: TensorValue | None = None,
    *,
    seed: int = 0,
) -> list[TensorValue]:
    if trains is not None and trains.number != 0 and not (ratio and ratio.number == 0):
        raise CannotLower("it may be in training mode, which is random")
    return [x, b.full(x.sizes, True, "bool")]
