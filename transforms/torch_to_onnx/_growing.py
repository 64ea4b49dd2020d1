"""Lists and dicts that grow item by item, at a cost that does not grow with them."""

from collections.abc import Sequence
from typing import Any

from xdsl.ir import Operation, SSAValue

from ._arithmetic import Scalar
from ._symbolic import parts_of
from ._tensor import Tensor


def _is_plain(item: Any) -> bool:
    if isinstance(item, tuple):
        return all(map(_is_plain, parts_of(item) or ()))
    return item is None or isinstance(item, Tensor | Scalar | int | float | str)


class Growing:
    """Remembers the containers that hold only real tensors and numbers, to look into each once."""

    def __init__(self) -> None:
        self._plain: dict[int, Any] = {}
        self._made: dict[SSAValue, Any] = {}

    def is_plain(self, container: Any) -> bool:
        return id(container) in self._plain

    def unseen(self, values: Sequence[Any]) -> list[Any]:
        """The values that may hold a failure, or a complex or a quantized tensor."""
        return [value for value in values if not self.is_plain(value)]

    def extended(self, op: Operation, source: SSAValue, old: Any, new: Any) -> Any:
        """The result of `op`, which adds `new` to the list or dict `source`, if both are plain."""
        if old.__class__ is not new.__class__ or old.__class__ not in (list, dict):
            return None
        items = (item for each in self.unseen([old, new]) for item in parts_of(each) or ())
        if not all(map(_is_plain, items)):
            return None
        # Nothing else sees what was made for this op alone, and it is made anew on each turn.
        is_own = self._made.get(source) is old and source.has_one_use()
        grown = old if is_own and source.owner.parent is op.parent else old.copy()
        (grown.extend if old.__class__ is list else grown.update)(new)
        self._plain[id(grown)] = self._made[op.results[0]] = grown
        return grown
