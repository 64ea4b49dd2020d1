"""Arithmetic on sizes. A size is an int, a name, a `SizeExpression`, or None if it is unknown.

A name stands for an integer that is never negative, and is only text, even if it reads `a+b`. An
expression may be negative. Every function here gives None for what it cannot tell, and takes it
that arithmetic on real sizes, with coefficients of 32 bits, does not overflow 64.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import reduce

from ...dialects.core.types import Dim
from . import _polynomials as polynomials
from ._polynomials import Factor, Polynomial

LARGEST = 2**63 - 1
"""What a slice without an end has for one."""

MOST_EXACT_DENOMINATOR = 1024
"""A size times a float whose denominator is a power of two up to this is taken to be exact."""

INVENTED = "\0"
"""Starts the name of a size that the model does not name."""

_MOST_FACTORS = 24
_MOST_COEFFICIENT = 2**32


class SizeExpression(str):
    """A size that is computed from named ones, such as `2*n + 1`.

    It is a string, its canonical text, so that it fits wherever a name does, but it never equals
    a name: `isinstance(dim, str)` holds of both, and `type(dim) is str` only of a name.
    """

    polynomial: Polynomial

    def __eq__(self, other: object) -> bool:
        return type(other) is SizeExpression and str.__eq__(self, other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__


def _polynomial(dim: int | str) -> Polynomial:
    if isinstance(dim, SizeExpression):
        return dim.polynomial
    return polynomials.single(dim) if isinstance(dim, str) else polynomials.constant(dim)


def _fitting(value: int) -> int | None:
    return value if -LARGEST - 1 <= value <= LARGEST else None


def _size(polynomial: Polynomial) -> Dim:
    if (value := polynomials.as_constant(polynomial)) is not None:
        return _fitting(value)
    factors = polynomials.factors_in(polynomial)
    if isinstance(factors[0], str) and polynomial == polynomials.single(factors[0]):
        return factors[0]
    if len(factors) > _MOST_FACTORS or any(abs(k) > _MOST_COEFFICIENT for _, k in polynomial):
        return None
    expression = SizeExpression(polynomials.text_of(polynomial))
    expression.polynomial = polynomial
    return expression


def _applied(function: Callable[[Polynomial, Polynomial], Polynomial], a: Dim, b: Dim) -> Dim:
    return None if a is None or b is None else _size(function(_polynomial(a), _polynomial(b)))


def add(a: Dim, b: Dim) -> Dim:
    if type(a) is int and type(b) is int:
        return _fitting(a + b)
    return a if b == 0 else b if a == 0 else _applied(polynomials.plus, a, b)


def subtract(a: Dim, b: Dim) -> Dim:
    if type(a) is int and type(b) is int:
        return _fitting(a - b)
    return a if b == 0 else _applied(lambda p, q: polynomials.plus(p, q, -1), a, b)


def multiply(a: Dim, b: Dim) -> Dim:
    if type(a) is int and type(b) is int:
        return _fitting(a * b)
    if a == 0 or b == 0:
        return 0
    return a if b == 1 else b if a == 1 else _applied(polynomials.multiplied, a, b)


def floor_divide(a: Dim, b: Dim) -> Dim:
    """Rounds down, as Python does. The result holds wherever the divisor is not zero."""
    if b == 0:
        return None
    if type(a) is int and type(b) is int:
        return _fitting(a // b)
    return a if b == 1 else _applied(polynomials.floor_quotient, a, b)


def ceil_divide(a: Dim, b: Dim) -> Dim:
    """For a divisor that is positive."""
    return floor_divide(add(a, subtract(b, 1)), b)


def remainder(a: Dim, b: Dim) -> Dim:
    """Has the sign of the divisor, as in Python."""
    return subtract(a, multiply(floor_divide(a, b), b))


def minimum(a: Dim, b: Dim) -> Dim:
    if type(a) is int and type(b) is int:
        return min(a, b)
    return a if b == LARGEST else b if a == LARGEST else _applied(polynomials.least, a, b)


def _greatest(p: Polynomial, q: Polynomial) -> Polynomial:
    return polynomials.plus(polynomials.plus(p, q), polynomials.least(p, q), -1)


def maximum(a: Dim, b: Dim) -> Dim:
    return max(a, b) if type(a) is int and type(b) is int else _applied(_greatest, a, b)


def total(dims: Iterable[Dim]) -> Dim:
    return reduce(add, dims, 0)


def product(dims: Iterable[Dim]) -> Dim:
    return reduce(multiply, dims, 1)


def is_at_most(a: Dim, b: Dim) -> bool | None:
    """Whether `a <= b`, if that is the same whatever the names stand for."""
    if a is None or b is None:
        return None
    if type(a) is int and type(b) is int:
        return a <= b
    gap = polynomials.plus(_polynomial(b), _polynomial(a), -1)
    if polynomials.is_nonnegative(gap):
        return True
    excess = polynomials.plus(polynomials.constant(-1), gap, -1)
    return False if polynomials.is_nonnegative(excess) else None


def is_less(a: Dim, b: Dim) -> bool | None:
    opposite = is_at_most(b, a)
    return None if opposite is None else not opposite


def is_equal(a: Dim, b: Dim) -> bool | None:
    if a == b:
        return None if a is None else True
    orders = is_at_most(a, b), is_at_most(b, a)
    return False if False in orders else None if None in orders else True


def broadcast(a: Dim, b: Dim) -> Dim:
    """The size that two give where they broadcast. It is not their maximum: 0 and 1 give 0."""
    if a == b or b == 1:
        return a
    if a == 1:
        return b
    if type(a) is int or type(b) is int:
        return a if type(a) is int else b
    for one, other in ((a, b), (b, a)):
        # `other` is 1 or equals `one`, unless `one` is 1; and then these bounds make it 1 too.
        if is_at_most(other, one) and is_at_most(minimum(one, 1), other):
            return one
    return None


def range_length(start: Dim, stop: Dim, step: Dim) -> Dim:
    """`len(range(start, stop, step))`."""
    if type(step) is not int or step == 0:
        return None
    span = subtract(stop, start) if step > 0 else subtract(start, stop)
    return ceil_divide(maximum(span, 0), abs(step))


def _clamped(bound: Dim, size: Dim) -> Dim:
    if bound == 0:
        return 0
    from_end = is_less(bound, 0)
    if from_end is None:
        return None
    return subtract(size, minimum(size, subtract(0, bound))) if from_end else minimum(bound, size)


def slice_length(size: Dim, start: Dim, stop: Dim, step: Dim) -> Dim:
    """`len(range(size)[start:stop:step])`, for a positive step."""
    if type(step) is not int or step <= 0:
        return None
    return range_length(_clamped(start, size), _clamped(stop, size), step)


def names_in(dim: Dim) -> set[str]:
    if isinstance(dim, SizeExpression):
        return {f for f in polynomials.factors_in(dim.polynomial) if isinstance(f, str)}
    return {dim} if isinstance(dim, str) else set()


def is_invented(dim: Dim) -> bool:
    """Whether a size depends on one that the model does not name."""
    return any(name.startswith(INVENTED) for name in names_in(dim))


def substitute(dim: Dim, values: Mapping[str, Dim]) -> Dim:
    """A size with other sizes in the place of some of its names."""

    def of_factor(factor: Factor) -> Dim:
        if isinstance(factor, str):
            return values.get(factor, factor)
        function = minimum if factor.function == "min" else floor_divide
        return function(of_polynomial(factor.left), of_polynomial(factor.right))

    def of_polynomial(polynomial: Polynomial) -> Dim:
        return total(product((k, *map(of_factor, monomial))) for monomial, k in polynomial)

    return of_polynomial(_polynomial(dim)) if isinstance(dim, str) else dim
