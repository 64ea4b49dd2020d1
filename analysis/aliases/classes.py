"""Classes of values that may share storage, joined by unification."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from xdsl.ir import Operation

Key = int | str
"""A tuple position, an attribute name with a leading dot, `ITEM` or `KEY`."""

ITEM = "item"
KEY = "key"


class AliasClass:
    """Tensors that may share a storage, or containers that may be the same one.

    An optional is in the class of what it holds.
    """

    __slots__ = ("_joined", "escapes", "exposed_by", "fields", "writes")

    def __init__(self) -> None:
        self._joined: AliasClass | None = None
        self.fields: dict[Key, AliasClass] = {}
        self.writes: list[Operation] = []
        """Known writes to the tensors or containers themselves."""
        self.exposed_by: Operation | None = None
        """An op of unknown behaviour that can reach this class."""
        self.escapes = False

    def find(self) -> AliasClass:
        if (root := self._joined) is None:
            return self
        while root._joined is not None:
            root = root._joined
        current = self
        while current._joined is not None:
            current._joined, current = root, current._joined
        return root

    def field(self, key: Key) -> AliasClass:
        """The class of what is held under `key`."""
        fields = self.find().fields
        if key not in fields:
            fields[key] = AliasClass()
        return fields[key].find()

    def join(self, other: AliasClass) -> None:
        pending: list[tuple[AliasClass, AliasClass]] = [(self, other)]
        while pending:
            kept, gone = pending.pop()
            kept, gone = kept.find(), gone.find()
            if kept is gone:
                continue
            if len(kept.writes) + len(kept.fields) < len(gone.writes) + len(gone.fields):
                kept, gone = gone, kept
            gone._joined = kept
            kept.writes += gone.writes
            for key, held in gone.fields.items():
                pending.append((kept.fields.setdefault(key, held), held))


def reachable(
    starts: Iterable[AliasClass], seen: set[AliasClass] | None = None
) -> Iterator[AliasClass]:
    """The given classes and all that they hold, except those already `seen`."""
    seen = set() if seen is None else seen
    pending = list(starts)
    while pending:
        current = pending.pop().find()
        if current not in seen:
            seen.add(current)
            yield current
            pending += current.fields.values()
