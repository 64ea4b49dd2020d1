"""Unique names that keep what the source called things."""

from collections.abc import Callable, Iterable
from functools import cached_property


class Namespace:
    def __init__(self, wanted: Callable[[], Iterable[str]] = tuple) -> None:
        """An invented name avoids the `wanted` ones, which are listed only if one is needed."""
        self._list_wanted = wanted
        self._taken: set[str] = set()
        self._suffixes: dict[str, int] = {}

    @cached_property
    def _wanted(self) -> set[str]:
        return set(self._list_wanted())

    def share(self, name: str) -> str:
        """`name`, even if a value in another scope has it."""
        self._taken.add(name)
        return name

    def claim(self, name: str, fallback: str = "value") -> str:
        """`name` if it is free, else a new name like it."""
        if not name or name in self._taken:
            base = name or fallback
            suffix = self._suffixes.get(base, 0) + 1
            while (name := f"{base}_{suffix}") in self._taken or name in self._wanted:
                suffix += 1
            self._suffixes[base] = suffix
        self._taken.add(name)
        return name
