"""What a rule knows of the arguments of a call.

An argument is a Python constant, a `Tensor`, a `Number`, a Python list of those, `Items`, or
`ANY_VALUE`.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, cast

from ....dialects.core.types import Dim
from ....dialects.schemas import Schema

Shape = tuple[Dim, ...]

ANY_VALUE: Any = object()
"""Any value, None included."""


class Undecided(Exception):
    """The answer depends on something that is known only at run time."""


class KnownTensor:
    def __init__(self, dtype: str | None = None, shape: Shape | None = None):
        self.dtype = dtype
        self.shape = shape

    @property
    def rank(self) -> int | None:
        return None if self.shape is None else len(self.shape)


class Number:
    """A Python number known only by its kind: bool, int, float, complex, or None for any."""

    def __init__(self, kind: type | None):
        self.kind = kind


class Items:
    """A list of unknown length."""

    def __init__(self, element: Any):
        self.element = element


def is_list(value: Any) -> bool:
    return type(value) is list


def shape_of(value: Any) -> Shape:
    if isinstance(value, KnownTensor) and value.shape is not None:
        return value.shape
    if isinstance(value, Number | int | float | complex):
        return ()
    raise Undecided


def known(value: Any) -> int:
    """A constant integer or boolean."""
    if isinstance(value, int):
        return value
    raise Undecided


def items_of(value: Any) -> list[Any]:
    if is_list(value):
        return value
    raise Undecided


def size(value: Any) -> int | None:
    return value if type(value) is int and value >= 0 else None


def axis(dim: Any, rank: int) -> int:
    if not -max(rank, 1) <= known(dim) < max(rank, 1):
        raise Undecided
    return dim % max(rank, 1)


def unknown(rank: int) -> Shape:
    return (None,) * rank


def with_size(shape: Shape, dim: Any, *sizes: Dim) -> Shape:
    """`shape` with one dimension replaced by any number of others."""
    if not shape:
        return shape
    if not isinstance(dim, int):
        return unknown(len(shape) - 1 + len(sizes))
    index = axis(dim, len(shape))
    return *shape[:index], *sizes, *shape[index + 1 :]


def product(dims: Iterable[Dim]) -> Dim:
    factors = [dim for dim in dims if dim != 1]
    if len(factors) == 1:
        return factors[0]
    total = 1
    for factor in factors:
        if not isinstance(factor, int):
            return None
        total *= factor
    return total


def broadcast(*shapes: Shape) -> Shape:
    def combined(position: int) -> Dim:
        dims = {shape[position] for shape in shapes if len(shape) >= -position} - {1}
        static = [dim for dim in dims if isinstance(dim, int)]
        return min(static) if static else None if len(dims) > 1 else dims.pop() if dims else 1

    return tuple(map(combined, range(-max(map(len, shapes), default=0), 0)))


def common_shape(shapes: Sequence[Shape | None]) -> Shape | None:
    """What holds of each of the shapes."""
    first = shapes[0]
    if first is None or any(shape is None or len(shape) != len(first) for shape in shapes):
        return None
    columns = zip(*cast("Sequence[Shape]", shapes))
    return tuple(dims[0] if len(set(dims)) == 1 else None for dims in columns)


class Call:
    """The arguments of an operator, by position or by their names in the schema."""

    def __init__(self, schema: Schema, arguments: Sequence[Any]):
        self.schema = schema
        self.arguments = arguments

    def __getitem__(self, key: int | str) -> Any:
        return self.arguments[key] if isinstance(key, int) else self.get(key)

    def get(self, name: str, absent: Any = None) -> Any:
        index = self.schema.position.get(name)
        return absent if index is None else self.arguments[index]

    @property
    def shape(self) -> Shape:
        """The shape of the first argument."""
        return shape_of(self.arguments[0])
