"""Unique names that stay as close as they can to the names asked for."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property


@dataclass(frozen=True)
class Spelling:
    """Which names a format allows, and how it makes up a new one."""

    variant: Callable[[str, int], str]
    """A new name from a stem and a number. The numbers of each stem count up from 0."""
    is_unfit: Callable[[str], object] | None = None
    """Whether a name cannot be used even if it is free."""
    stem: Callable[[str], str] = str
    """The part of a name that its variants keep. By default they keep all of it."""


NUMBERED = Spelling(lambda stem, number: f"{stem}_{number + 1}")
"""`x`, `x_1`, `x_2`"""

UNDERSCORED = Spelling(lambda stem, number: stem + "_" * (number + bool(stem)))
"""`x`, `x_`, `x__`. An empty name stays empty the first time."""


class Namespace:
    """Hands out each name once. No variant of a stem is tried twice, so the work is linear.

    The `taken` names are never handed out. The `wanted` ones are those that may be claimed
    later: a made-up name avoids them, and they are listed only once a name has to be made up.
    """

    def __init__(
        self,
        spelling: Spelling,
        taken: Iterable[str] = (),
        wanted: Callable[[], Iterable[str]] = tuple,
    ) -> None:
        self._variant = spelling.variant
        self._is_unfit = spelling.is_unfit
        self._stem = spelling.stem
        self._taken = set(taken)
        self._list_wanted = wanted
        self._next_number: dict[str, int] = {}

    @cached_property
    def _wanted(self) -> set[str]:
        return set(self._list_wanted())

    def claim(self, name: str, fallback: str = "") -> str:
        """`name` if it is free and fit, else a variant of it, or of `fallback` if it is empty."""
        taken, is_unfit = self._taken, self._is_unfit
        if not name or name in taken or (is_unfit is not None and is_unfit(name)):
            stem = self._stem(name or fallback)
            number = self._next_number.get(stem, 0)
            while (name := self._variant(stem, number)) in taken or name in self._wanted:
                number += 1
            self._next_number[stem] = number + 1
        taken.add(name)
        return name

    def share(self, name: str) -> str:
        """`name` even if it is taken, as it may be by a value in another scope."""
        self._taken.add(name)
        return name
