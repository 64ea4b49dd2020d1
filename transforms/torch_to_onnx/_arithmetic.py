"""Python's arithmetic on numbers that are known at conversion time, or only at run time."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from ...analysis.facts import sizes
from ...analysis.facts.torch import arguments as facts
from ...dialects.core.types import Dim
from ._tensor import Raises, Tensor

DTYPE_OF_KIND: dict[type, str] = {bool: "bool", int: "i64", float: "f64", str: "string"}
INT_MAX = sizes.LARGEST
DIVIDE: Any = vars(operator)["truediv"]  # The stubs leave these two partly untyped.
FLOOR_DIVIDE: Any = vars(operator)["floordiv"]


def _scalar_operator(function: Any, reflected: bool = False) -> Callable[[Scalar, Operand], Any]:
    def apply(self: Scalar, other: Operand) -> Any:
        if isinstance(other, Tensor):
            return NotImplemented
        return compute(function, *((other, self) if reflected else (self, other)))

    return apply


class Scalar(facts.Number):
    """A Python number or string, held in a tensor of shape `[]` or `[1]`."""

    kind: type

    def __init__(self, tensor: Tensor, kind: type, nonnegative: bool = False, dim: Dim = None):
        self.tensor = tensor
        self.dim = dim
        self.kind = kind  # pyright: ignore[reportIncompatibleVariableOverride]
        self.nonnegative = nonnegative
        self.size_of: tuple[Tensor, int] | None = None
        """The tensor and the axis, if this is the size of one."""

    __add__, __radd__ = _scalar_operator(operator.add), _scalar_operator(operator.add, True)
    __sub__, __rsub__ = _scalar_operator(operator.sub), _scalar_operator(operator.sub, True)
    __mul__, __rmul__ = _scalar_operator(operator.mul), _scalar_operator(operator.mul, True)
    __mod__, __rmod__ = _scalar_operator(operator.mod), _scalar_operator(operator.mod, True)
    __floordiv__ = _scalar_operator(FLOOR_DIVIDE)
    __rfloordiv__ = _scalar_operator(FLOOR_DIVIDE, True)
    __truediv__ = _scalar_operator(DIVIDE)
    __rtruediv__ = _scalar_operator(DIVIDE, True)
    __lt__, __le__ = _scalar_operator(operator.lt), _scalar_operator(operator.le)
    __gt__, __ge__ = _scalar_operator(operator.gt), _scalar_operator(operator.ge)

    def __bool__(self) -> bool:
        raise TypeError("the value of a scalar is not known while it is converted")


Int = int | Scalar
Number = int | float | Scalar
Operand = Tensor | Number


def kind_of(number: Any) -> type:
    return number.kind if isinstance(number, Scalar) else type(number)  # pyright: ignore


def is_constant(value: Any, number: float) -> bool:
    return isinstance(value, int | float) and value == number


def truncated_remainder(a: Tensor, b: Tensor) -> Tensor:
    """The remainder with the sign of `a`. onnxruntime's own rounds large integers."""
    return a.builder.op("Mod", a, b, fmod=1) if a.is_float else a - a / b * b


def _signs_differ(rest: Tensor, b: Tensor) -> Tensor:
    return ~rest.equals(0) & ((rest < 0) ^ (b < 0))


def remainder(a: Tensor, b: Tensor) -> Tensor:
    """The remainder with the sign of `b`."""
    if not a.is_float:
        return a.builder.op("Mod", a, b)
    rest = truncated_remainder(a, b)
    return a.builder.op("Where", _signs_differ(rest, b), rest + b, rest)


def floor_divide(a: Tensor, b: Tensor) -> Tensor:
    g = a.builder
    if not a.is_float:
        return a / b - _signs_differ(truncated_remainder(a, b), b).to(a.dtype)
    # Floor(a / b) is one too large where the division rounds up to an integer, as in 1 // 0.1.
    rest = truncated_remainder(a, b)
    exact = g.op("Round", (a - rest) / b) - _signs_differ(rest, b).to(a.dtype)
    return g.op("Where", b.equals(0), a / b, exact)


_COMPARISONS = (operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne)
_KEEP_SIGN = (operator.add, operator.mul, FLOOR_DIVIDE, operator.mod, min, max)
_ON_SIZES: dict[Any, Callable[[Dim, Dim], Dim]] = {
    operator.add: sizes.add,
    operator.sub: sizes.subtract,
    operator.mul: sizes.multiply,
    operator.mod: sizes.remainder,
    FLOOR_DIVIDE: sizes.floor_divide,
    min: sizes.minimum,
    max: sizes.maximum,
}
_DIVISIONS = (FLOOR_DIVIDE, operator.mod)
_RIGHT_IDENTITY: dict[Any, int] = {
    operator.add: 0,
    operator.sub: 0,
    operator.mul: 1,
    FLOOR_DIVIDE: 1,
}


def is_nonnegative(number: Any) -> bool:
    return number.nonnegative if isinstance(number, Scalar) else number >= 0


def wrapped(number: Any) -> Any:
    """TorchScript's integers have 64 bits."""
    return (number + 2**63) % 2**64 - 2**63 if type(number) is int else number


def held(number: Any, kind: type, like: Scalar) -> Tensor:
    """The tensor of one element that holds `number`."""
    source = number.tensor if isinstance(number, Scalar) else number
    return like.tensor.builder.tensor(source, DTYPE_OF_KIND[kind])


def _emit(function: Any, a: Tensor, b: Tensor, nonnegative: bool) -> Tensor:
    if function is operator.eq or function is operator.ne:
        return a.equals(b) if function is operator.eq else ~a.equals(b)
    if function is FLOOR_DIVIDE and a.is_float:
        # TorchScript, unlike Python, rounds the quotient first.
        return a.builder.op("Floor", a / b)
    if function is FLOOR_DIVIDE:
        return a / b if nonnegative else floor_divide(a, b)
    if function is min or function is max:
        return a.builder.op("Min" if function is min else "Max", a, b)
    return remainder(a, b) if function is operator.mod else function(a, b)


def compute(function: Any, a: Any, b: Any) -> Any:
    """Apply `min`, `max` or an arithmetic or comparison function of the `operator` module."""
    kinds = kind_of(a), kind_of(b)
    kind = float if float in kinds or function is DIVIDE else kinds[0]
    kind = int if kind is bool and kinds[1] is int else kind
    if function in _DIVISIONS and kind is int and is_constant(b, 0):
        raise Raises("division by zero")
    like = a if isinstance(a, Scalar) else b
    if not isinstance(like, Scalar):
        result = a / b // 1 if function is FLOOR_DIVIDE and kind is float else function(a, b)
        return result if function in _COMPARISONS else wrapped(kind(result))
    if kinds == (int, int) and function in _RIGHT_IDENTITY:
        if is_constant(b, _RIGHT_IDENTITY[function]):
            return a
        if function in (operator.add, operator.mul) and is_constant(a, _RIGHT_IDENTITY[function]):
            return b
    nonnegative = kind is int and is_nonnegative(a) and is_nonnegative(b)
    result = _emit(function, held(a, kind, like), held(b, kind, like), nonnegative)
    if function in _COMPARISONS:
        return Scalar(result, bool)
    if kind is int and function is max:
        nonnegative = is_nonnegative(a) or is_nonnegative(b)
    on_sizes = kinds == (int, int) and kind is int
    dim = _ON_SIZES[function](facts.dim_of(a), facts.dim_of(b)) if on_sizes else None
    return Scalar(result, kind, nonnegative and function in _KEEP_SIGN, dim)


def equal(a: Any, b: Any) -> Any:
    return compute(operator.eq, a, b)


def smaller(a: Any, b: Any) -> Any:
    return compute(min, a, b)


def larger(a: Any, b: Any) -> Any:
    return compute(max, a, b)


def negated(condition: Any) -> Any:
    return Scalar(~condition.tensor, bool) if isinstance(condition, Scalar) else not condition


def both(a: Any, b: Any) -> Any:
    if not isinstance(a, Scalar):
        return b if a else False
    return Scalar(a.tensor & b.tensor, bool) if isinstance(b, Scalar) else both(b, a)


def either(a: Any, b: Any) -> Any:
    if not isinstance(a, Scalar):
        return True if a else b
    return Scalar(a.tensor | b.tensor, bool) if isinstance(b, Scalar) else either(b, a)


def choose(condition: Any, a: Any, b: Any) -> Any:
    """`a if condition else b`, for two numbers of one kind."""
    if not isinstance(condition, Scalar):
        return a if condition else b
    kind = kind_of(a)
    options = held(a, kind, condition), held(b, kind, condition)
    return Scalar(condition.tensor.builder.op("Where", condition.tensor, *options), kind)


def from_start(index: Int, length: Int) -> Int:
    """An index that may count from the end, counted from the start."""
    return index if is_nonnegative(index) else choose(index < 0, index + length, index)


def range_length(start: Int, stop: Int, step: Int) -> Int:
    if isinstance(step, int) and step > 0:
        return larger(stop - start + (step - 1), 0) // step
    return larger(0 - (start - stop) // step, 0)


def slice_bounds(length: Int, start: Int | None, end: Int | None) -> tuple[Int, Int]:
    """The bounds of a slice with a positive step, within 0 and `length`."""

    def clamped(bound: Int) -> Int:
        if is_constant(bound, 0):
            return 0
        if not is_nonnegative(bound):
            bound = larger(from_start(bound, length), 0)
        return smaller(bound, length)

    return 0 if start is None else clamped(start), length if end is None else clamped(end)
