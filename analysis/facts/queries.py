"""What a rule or a rewrite may ask about a value."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any, cast

from xdsl.ir import Attribute, SSAValue

from ...dialects.core import types
from ...dialects.nn import NOT_CONSTANT
from .contents import Described, Dims, Fact, Length, Ratio, Size, integer_weight, is_value

if TYPE_CHECKING:
    from ..aliases.permissions import Permissions

_MOST_NESTING = 3
_HAVE_PARTS = (types.AnyTensorType, types.CompositeType)


class FactQueries(ABC):
    """The parts of the fact of a value. Rules see this much of the walk that calls them."""

    sharing: Permissions | None
    """None where no value can be written."""

    @abstractmethod
    def of(self, value: SSAValue) -> Fact: ...

    def detached(self, value: SSAValue) -> Fact:
        """The fact of a value that enters or leaves a region: it names no other value."""
        return self._detached(self.of(value), _MOST_NESTING)

    def _detached(self, fact: Fact, depth: int) -> Fact:
        known, content = fact
        if type(content) is not tuple:
            return fact

        def described(item: Any) -> Any:
            if type(item) is Described:
                own = self._detached((item.type, item.content), depth - 1)
            elif is_value(item):
                own = self._detached(self.of(item), depth - 1)
            else:
                return item
            return Described(*own) if isinstance(own[0], _HAVE_PARTS) else own[1]

        items = cast("tuple[Any, ...]", content)
        return known, tuple(map(described, items)) if depth else NOT_CONSTANT

    def content_of_item(self, item: Any) -> Any:
        if type(item) is Described:
            return item.content
        return self.content_of(item) if is_value(item) else item

    def type_of(self, value: SSAValue) -> Attribute:
        return self.of(value)[0]

    def content_of(self, value: SSAValue) -> Any:
        return self.of(value)[1]

    def items_of(self, container: SSAValue) -> tuple[Any, ...] | None:
        """The items of a list or a tuple, if their number is known."""
        content = self.content_of(container)
        return cast("tuple[Any, ...]", content) if type(content) is tuple else None

    def item_contents(self, container: SSAValue) -> list[Any] | None:
        items = self.items_of(container)
        return None if items is None else list(map(self.content_of_item, items))

    def literal_of(self, value: SSAValue) -> Any:
        """The value as a constant would hold it, if it is known in full."""
        return self._literal(*self.detached(value))

    def _literal(self, known: Attribute, content: Any) -> Any:
        if type(content) is Dims and all(type(item) is int for item in content.items):
            return integer_weight(
                cast("tuple[int, ...]", content.items), getattr(known, "shape", None)
            )
        if type(content) is tuple:
            items = [
                self._literal(i.type, i.content)
                if type(i) is Described
                else self._literal(known, i)
                for i in cast("tuple[Any, ...]", content)
            ]
            if any(item is NOT_CONSTANT for item in items):
                return NOT_CONSTANT
            return tuple(items) if isinstance(known, types.TupleType) else items
        return NOT_CONSTANT if type(content) in (Dims, Size, Ratio, Length) else content

    def shape_of(self, value: SSAValue) -> tuple[types.Dim, ...] | None:
        return getattr(self.of(value)[0], "shape", None)

    def dtype_of(self, value: SSAValue) -> str | None:
        return getattr(self.of(value)[0], "dtype", None)

    def sizes_key(self, value: SSAValue) -> Hashable | None:
        """Equal for integer tensors that hold the same named sizes."""
        known, content = self.of(value)
        is_followed = type(content) is Dims and type(known) is types.TensorType
        return (known, content) if is_followed and None not in content.items else None
