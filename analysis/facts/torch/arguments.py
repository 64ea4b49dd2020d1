"""What a rule knows of the arguments of a call.

An argument is a Python constant, a `KnownTensor`, a `Number`, a Python list of those, `Items`, or
`ANY_VALUE`.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any

from xdsl.ir import Attribute

from ....dialects.core import types
from ....dialects.core.types import Dim
from ....dialects.schemas import Schema
from .. import sizes
from ..lattice import Shape

ANY_VALUE: Any = object()
"""Any value, None included."""


NUMBER_KINDS: dict[type[Attribute], type | None] = {
    types.BoolType: bool,
    types.IntType: int,
    types.FloatType: float,
    types.ComplexType: complex,
    types.NumberType: None,
}


class Undecided(Exception):
    """The answer depends on something that is known only at run time."""


class KnownTensor:
    """A tensor, of which the dtype and the shape may be known."""

    def __init__(self, dtype: str | None = None, shape: Shape | None = None):
        self.dtype = dtype
        self.shape = shape

    @property
    def rank(self) -> int | None:
        return None if self.shape is None else len(self.shape)


class Number:
    """A Python number known by its kind: bool, int, float, complex, or None for any."""

    dim: Dim = None
    """The expression that an int equals."""

    def __init__(self, kind: type | None, dim: Dim = None):
        self.kind = kind
        self.dim = dim


class DTypeCode(Number):
    """The int that stands for the dtype of some tensor."""

    def __init__(self, dtype: str):
        super().__init__(int)
        self.dtype = dtype


class Items:
    """A list whose length is decided at run time."""

    length: Dim = None

    def __init__(self, element: Any, length: Dim = None):
        self.element = element
        self.length = length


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


def dim_of(value: Any) -> Dim:
    """An int argument as an expression, which may be negative."""
    return value if type(value) is int else value.dim if isinstance(value, Number) else None


def size(value: Any) -> Dim:
    """An int argument that the operator takes only if it is not negative."""
    dim = dim_of(value)
    return None if type(dim) is int and dim < 0 else dim


def is_positive(dim: Dim) -> bool:
    return bool(sizes.is_less(0, dim))


def axis(dim: Any, rank: int) -> int:
    if not -max(rank, 1) <= known(dim) < max(rank, 1):
        raise Undecided
    return dim % max(rank, 1)


def unknown(rank: int) -> Shape:
    return (None,) * rank


def with_size(shape: Shape, dim: Any, *new: Dim) -> Shape:
    """`shape` with one dimension replaced by any number of others."""
    if not shape:
        return shape
    if not isinstance(dim, int):
        return unknown(len(shape) - 1 + len(new))
    index = axis(dim, len(shape))
    return *shape[:index], *new, *shape[index + 1 :]


def size_along(shape: Shape, dim: Any) -> Dim:
    """An operator along an axis takes a tensor of rank 0 for a vector."""
    return (shape or (1,))[dim] if isinstance(dim, int) else None


def broadcast(*shapes: Shape) -> Shape:
    def combined(position: int) -> Dim:
        return reduce(sizes.broadcast, (s[position] for s in shapes if len(s) >= -position))

    return tuple(map(combined, range(-max(map(len, shapes), default=0), 0)))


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
