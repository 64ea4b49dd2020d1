"""Functions of scalars that `arith` and `math` lack, or have without ONNX's special cases."""

import math as python_math

from xdsl.dialects import math

from .._scalars import ScalarValue
from .._structured import LinalgBuilder
from .._types import is_unsigned


def absolute(x: ScalarValue) -> ScalarValue:
    if x.is_float:
        return x.apply(math.AbsFOp)
    return x if is_unsigned(x.dtype) else x.max(-x)


def sigmoid(x: ScalarValue) -> ScalarValue:
    return 1 / (1 + (-x).apply(math.ExpOp))


def tanh(x: ScalarValue) -> ScalarValue:
    if x.dtype != "f64":
        return x.apply(math.TanhOp)
    below_one = (absolute(x) * -2).apply(math.ExpM1Op)  # IREE has no tanh for f64.
    return (below_one / (below_one + 2)).apply(math.CopySignOp, x)


def _would_trap(divisor: ScalarValue) -> ScalarValue:
    """A processor stops at an integer division by 0, and at that of the least integer by -1."""
    return (
        divisor.equals(0) if is_unsigned(divisor.dtype) else divisor.equals(0) | divisor.equals(-1)
    )


def quotient(x: ScalarValue, y: ScalarValue) -> ScalarValue:
    if x.is_float:
        return x / y
    is_special = _would_trap(y)
    return is_special.select(x * y, x / is_special.select(1, y))


def _float_remainder(b: LinalgBuilder, x: ScalarValue, y: ScalarValue) -> ScalarValue:
    """C's `fmod`, by long division. `x - trunc(x / y) * y` would round."""
    size, unit = absolute(x), absolute(y)
    is_defined = (size < python_math.inf) & (unit > 0)
    size, unit = is_defined.select(size, 0), is_defined.select(unit, 1)
    (largest,) = b.loop((unit,), lambda step: step * 2 <= size, lambda step: [step * 2])
    rest, _ = b.loop(
        (size, largest),
        lambda rest, _: rest >= unit,
        lambda rest, step: [(rest >= step).select(rest - step, rest), step * 0.5],
    )
    return is_defined.select(rest.apply(math.CopySignOp, x), python_math.nan)


def remainder(b: LinalgBuilder, x: ScalarValue, y: ScalarValue, of_dividend: bool) -> ScalarValue:
    """With the sign of the dividend, or else of the divisor."""
    rest = _float_remainder(b, x, y) if x.is_float else x % _would_trap(y).select(1, y)
    if of_dividend or is_unsigned(x.dtype):
        return rest
    rest = (rest.differs(0) & (rest < 0).differs(y < 0)).select(rest + y, rest)
    return rest.apply(math.CopySignOp, y) if x.is_float else rest


def _float_power(x: ScalarValue, y: ScalarValue) -> ScalarValue:
    """`math.powf` may be computed as `exp(y * log(x))`, which is right only for a positive `x`."""
    size, is_whole = absolute(x), y.apply(math.FloorOp).equals(y)
    is_odd = is_whole & (y * 0.5).apply(math.FloorOp).differs(y * 0.5)
    result = (y.equals(0) | size.equals(1)).select(1, size.apply(math.PowFOp, y))
    is_undefined = (x < 0) & (size < python_math.inf) & ~is_whole
    return is_undefined.select(
        python_math.nan, is_odd.select(result.apply(math.CopySignOp, x), result)
    )


def _integer_power(b: LinalgBuilder, x: ScalarValue, y: ScalarValue) -> ScalarValue:
    """By squaring. A negative power is cut towards zero."""
    result, _, _ = b.loop(
        (b.scalar(1, x.dtype), x, absolute(y)),
        lambda _, __, left: left > 0,
        lambda total, base, left: [
            (left & 1).to("bool").select(total * base, total),
            base * base,
            left >> 1,
        ],
    )
    return ((y < 0) & absolute(x).differs(1)).select(0, result)


def power(b: LinalgBuilder, x: ScalarValue, y: ScalarValue) -> ScalarValue:
    if not x.is_float and not y.is_float:
        return _integer_power(b, x, y)
    if x.is_float:
        return _float_power(x, y.to(x.dtype))
    # A whole power must not come out just below its integer.
    exact = _integer_power(b, x, y.to("i64"))
    is_whole = y.apply(math.FloorOp).equals(y)
    return is_whole.select(exact, _float_power(x.to("f64"), y.to("f64")).to(x.dtype))
