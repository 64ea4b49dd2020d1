"""What can be known of the content of a value.

A content is `NOT_CONSTANT`, a Python scalar or string, an enum member, a `Size`, a `Ratio`, a
`WeightAttr`, `Dims` or `ItemTypes`. A list or a tuple has a Python tuple of items, or only a
`Length`. An item is the SSA value that was put in, a `Described`, or a scalar content.
"""

import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeGuard, cast

from xdsl.ir import Attribute, SSAValue

from ...dialects.core.literals import Tagged, literal_key
from ...dialects.core.types import Dim
from ...dialects.core.weights import Weight
from ...dialects.nn import NOT_CONSTANT, WeightAttr
from .lattice import join, map_sizes

Fact = tuple[Attribute, Any]
"""A type and a content."""

MOST_DIMS = 64
"""Longer integer tensors are data, not shapes."""

MOST_ITEMS = 512
"""Longer lists are not followed: a chain of concatenations would take quadratic time."""

FIRST_OPSET = 7
"""Before this version of ONNX, broadcasting worked differently."""

_INTEGER_CODES = {"i64": "q", "i32": "i"}


@dataclass(frozen=True)
class Size:
    """An integer that equals a named size or an expression. A bare string would be a `str`."""

    dim: str


@dataclass(frozen=True)
class Dims:
    """A short i64 tensor that is partly known. Its items, in row-major order, are `sizes`."""

    items: tuple[Dim, ...]


@dataclass(frozen=True)
class ItemTypes:
    """An ONNX sequence whose length is known: the type of each tensor in it."""

    items: tuple[Attribute, ...]


@dataclass(frozen=True)
class Ratio:
    """The float that is nearest to a size divided by a positive number."""

    dim: Dim
    denominator: int


@dataclass(frozen=True)
class Length:
    """A list whose length is a named size or an expression."""

    dim: str


@dataclass(frozen=True, eq=False)
class Described:
    """An item of a list or a tuple that no SSA value stands for."""

    type: Attribute
    content: Any = NOT_CONSTANT

    def __eq__(self, other: object) -> bool:
        is_alike = type(other) is Described and self.type == other.type
        return is_alike and is_same(self.content, cast(Described, other).content)

    def __hash__(self) -> int:
        return hash(self.type)


def content_of_dim(dim: Dim) -> Any:
    """The content of an integer that equals a size."""
    return NOT_CONSTANT if dim is None else Size(dim) if isinstance(dim, str) else dim


def dim_of_content(content: Any) -> Dim:
    return content.dim if type(content) is Size else content if type(content) is int else None


def map_content_sizes(content: Any, change: Callable[[Dim], Dim]) -> Any:
    if type(content) is Described:
        inner = map_content_sizes(content.content, change)
        return Described(map_sizes(content.type, change), inner)
    if type(content) is Size:
        return content_of_dim(change(content.dim))
    if type(content) is Ratio or type(content) is Length:
        return content if change(content.dim) == content.dim else NOT_CONSTANT
    if type(content) is Dims:
        return Dims(tuple(map(change, content.items)))
    if type(content) is ItemTypes:
        return ItemTypes(tuple(map_sizes(item, change) for item in content.items))
    if type(content) is tuple:
        return tuple(map_content_sizes(item, change) for item in cast("tuple[Any, ...]", content))
    return content


def integers_of(content: Any) -> tuple[Dim, ...] | None:
    """The items of a short integer tensor, in row-major order."""
    if type(content) is Dims:
        return content.items
    if type(content) is not WeightAttr or content.data.dtype not in _INTEGER_CODES:
        return None
    if (size := content.size) > MOST_DIMS:
        return None
    return struct.unpack(f"<{size}{_INTEGER_CODES[content.data.dtype]}", content.read())


def integer_weight(items: Sequence[int], shape: tuple[int, ...] | None = None) -> WeightAttr:
    shape = (len(items),) if shape is None else shape
    return WeightAttr(Weight("i64", shape, struct.pack(f"<{len(items)}q", *items)))


def is_enum_member(content: Any) -> bool:
    return type(content) is Tagged and content.tag == "enum"


def is_value(item: object) -> TypeGuard[SSAValue]:
    return isinstance(item, SSAValue)


def is_same(a: Any, b: Any) -> bool:
    return a is b or (type(a) is type(b) and literal_key(a) == literal_key(b))


def join_contents(a: Any, b: Any) -> Any:
    if type(a) is Described and type(b) is Described:
        return Described(join(a.type, b.type), join_contents(a.content, b.content))
    if type(a) is tuple and type(b) is tuple:
        first, second = cast("tuple[Any, ...]", a), cast("tuple[Any, ...]", b)
        return (
            tuple(map(join_contents, first, second)) if len(first) == len(second) else NOT_CONSTANT
        )
    return cast(Any, a) if is_same(a, b) else NOT_CONSTANT
