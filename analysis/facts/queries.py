"""What a rule or a rewrite may ask about a value."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from typing import Any, cast

from xdsl.ir import Attribute, SSAValue

from ...dialects.core import types
from .contents import Dims, Fact, is_value


class FactQueries(ABC):
    """The parts of the fact of a value. Rules see this much of the walk that calls them."""

    @abstractmethod
    def of(self, value: SSAValue) -> Fact: ...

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
        return None if items is None else [self.content_of(i) if is_value(i) else i for i in items]

    def shape_of(self, value: SSAValue) -> tuple[types.Dim, ...] | None:
        return getattr(self.of(value)[0], "shape", None)

    def dtype_of(self, value: SSAValue) -> str | None:
        return getattr(self.of(value)[0], "dtype", None)

    def sizes_key(self, value: SSAValue) -> Hashable | None:
        """Equal for integer tensors that hold the same named sizes."""
        known, content = self.of(value)
        return (known, content) if type(content) is Dims and None not in content.items else None
