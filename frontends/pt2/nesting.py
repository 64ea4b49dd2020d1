"""How the flat inputs and outputs of a program nest in tuples, lists and dicts."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

_LISTS = ("list", "deque", "immutable_list")
_DICTS = ("dict", "OrderedDict", "immutable_dict")


@dataclass(frozen=True)
class Nest:
    """A container, or a leaf if it has no `kind`."""

    kind: type | None = None
    parts: tuple[Nest, ...] = ()
    keys: tuple[Any, ...] = ()
    """Those of a dict, or the fields of a named tuple."""

    @property
    def leaf_count(self) -> int:
        return sum(part.leaf_count for part in self.parts) if self.kind else 1

    def filled(self, leaves: Iterator[Any]) -> Any:
        """Python's own containers, with the next of `leaves` in them."""
        if self.kind is None:
            return next(leaves)
        items = [part.filled(leaves) for part in self.parts]
        return dict(zip(self.keys, items)) if self.kind is dict else self.kind(items)

    def items_of(self, value: Any) -> list[Any]:
        return [value[key] for key in self.keys] if self.kind is dict else list(value)

    def leaves_of(self, value: Any) -> Iterator[Any]:
        """The inverse of `filled`."""
        if self.kind is None:
            yield value
            return
        for part, item in zip(self.parts, self.items_of(value), strict=True):
            yield from part.leaves_of(item)


def _keys_in(context: Any, count: int, is_dict: bool) -> tuple[Any, ...] | None:
    """A dict's context is its keys. That of a dataclass or a defaultdict has them as one item."""
    whole: Any = context
    items: Any = () if is_dict else whole.values() if isinstance(context, dict) else whole
    candidates: list[Any] = [whole, *items] if isinstance(context, list | tuple | dict) else []
    for keys in (tuple(each) for each in candidates if each.__class__ is list):
        is_plain = any(all(type(key) is kind for key in keys) for kind in (str, int, float))
        if is_plain and len(keys) == len(set(keys)) == count:
            return keys
    return None


def container(class_name: str, context: Any, parts: Sequence[Nest], fields: Sequence[str]) -> Nest:
    """A node of PyTorch's tree: a dict if its items have keys, and a tuple if it is unknown."""
    name = class_name.rpartition(".")[2]
    if name in _LISTS:
        return Nest(list, tuple(parts))
    if fields and len(fields) == len(parts):
        return Nest(tuple, tuple(parts), tuple(fields))
    keys = _keys_in(context, len(parts), name in _DICTS)
    return Nest(tuple, tuple(parts)) if keys is None else Nest(dict, tuple(parts), keys)


def by_argument(inputs: Nest, names: Sequence[str]) -> dict[str, Nest]:
    """`inputs` is the pair of the positional arguments and the keywords."""
    positional, keywords = inputs.parts
    count = len(positional.parts)
    wanted = names[:count] if len(names) >= count else [f"arg{index}" for index in range(count)]
    nests = dict(zip([*wanted, *map(str, keywords.keys)], (*positional.parts, *keywords.parts)))
    if len(nests) != count + len(keywords.parts):
        raise ValueError("each argument needs a name of its own")
    return nests
