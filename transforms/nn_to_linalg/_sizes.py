"""Integers that are Python's where they are static, and a `ScalarValue` where they are dynamic.

`+`, `-`, `*`, the order comparisons, `&` and `|` work on both, and so do `//` and `%` where no
operand is negative. `a == b` says that two sizes are proved to be equal.
"""

import math
from collections.abc import Iterable

from ._refusals import CannotLower
from ._scalars import ScalarValue
from ._types import INDEX

Size = int | ScalarValue
Truth = bool | ScalarValue


def converted(size: Size, dtype: str) -> Size:
    return size if isinstance(size, int) else size.to(dtype)


def equal(a: Size, b: Size) -> Truth:
    if a == b:
        return True
    if isinstance(a, ScalarValue):
        return a.equals(b)
    return b.equals(a) if isinstance(b, ScalarValue) else False


def all_of(conditions: Iterable[Truth]) -> Truth:
    result: Truth = True
    for condition in conditions:
        result = False if False in (result, condition) else result & condition
    return result


def choose(condition: Truth, chosen: Size, other: Size, dtype: str = INDEX) -> Size:
    if isinstance(condition, ScalarValue):
        return chosen if chosen == other else condition.select(chosen, other, dtype)
    return chosen if condition else other


def smaller(a: Size, b: Size) -> Size:
    if isinstance(a, ScalarValue):
        return a.min(b)
    return b.min(a) if isinstance(b, ScalarValue) else min(a, b)


def larger(a: Size, b: Size) -> Size:
    if isinstance(a, ScalarValue):
        return a.max(b)
    return b.max(a) if isinstance(b, ScalarValue) else max(a, b)


def ceil_divide(size: Size, divisor: Size) -> Size:
    return (size + (divisor - 1)) // divisor


def product(sizes: Iterable[Size]) -> Size:
    """The same sizes in any order give the same product."""
    sizes = list(sizes)
    result: Size = math.prod(size for size in sizes if isinstance(size, int))
    dynamic = [size for size in sizes if isinstance(size, ScalarValue)]
    for size in sorted(dynamic, key=lambda size: size.serial):
        result = 0 if result == 0 else result * size
    return result


def flat_position(position: Iterable[Size], sizes: Iterable[Size]) -> Size:
    """The number of a position, counted row by row."""
    number: Size = 0
    for index, size in zip(position, sizes):
        number = index if number == 0 else number * size + index
    return number


def from_front(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise CannotLower(f"a tensor of rank {rank} has no axis {axis}")
    return axis % rank


def replaced(sizes: Iterable[Size], axis: int, *new: Size) -> tuple[Size, ...]:
    """The sizes with any number of others in the place of one."""
    old = tuple(sizes)
    return (*old[:axis], *new, *old[axis + 1 :])
