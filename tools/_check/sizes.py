"""Sizes for the axes that a model leaves open: small ones, and larger ones until it runs."""

import random
from collections.abc import Hashable, Iterator, Sequence
from math import prod

from ...dialects.core.function_info import FunctionInfo

_LADDER = (8, 16, 32, 64, 128, 224, 256, 512, 1024, 2048, 4096, 16000)
_SMALL_TRIES, _TRIES_PER_RUNG = 12, 4
_MOST_ELEMENTS_ON_THE_LADDER, _MOST_ELEMENTS = 1 << 22, 1 << 25
_MOST_SPLITS = 16
_ROOMY = 32
"""Large enough that a network's last feature maps are more than one pixel."""
TRIES_TO_GROW = _SMALL_TRIES + _TRIES_PER_RUNG * len(_LADDER)

Dims = Sequence[int | str | None]


class TooLarge(Exception):
    """The sizes that were chosen would make a huge input. Others may do."""


class Sizes:
    """Chooses the shapes of one set of inputs after another."""

    def __init__(self, chance: random.Random, info: FunctionInfo) -> None:
        self._chance = chance
        self._ranges, self._derived = info.get("size_ranges", {}), info.get("derived_sizes", {})
        self._made = self._failures = 0
        self._large = 0
        """The size of the axes that grow; 0 while all are small."""
        self._grows: dict[Hashable, bool] = {}
        self._working: tuple[int, dict[Hashable, bool]] | None = None
        """The last `_large` and `_grows` with which the model ran."""
        self._small: Sequence[int] = ()
        self._sizes: dict[Hashable, int] = {}
        self._named: dict[str, dict[Hashable, None]] = {}
        self._apart: Sequence[Hashable] = ()
        self._is_lopsided = False

    def start(self, small: Sequence[int], apart: Sequence[Hashable] = ()) -> None:
        """Begin a set of inputs, with a choice of small sizes.

        The axes `apart` get other sizes than those that have their name.
        """
        pick = self._chance.choice
        self._sizes, self._apart, self._is_lopsided = {}, apart, False
        if self._working:
            size, self._grows = self._working
            self._large = pick([size, size + size // 8, 2 * size, 2 * size + size // 4, size // 2])
            self._large = size if apart else self._large
        elif self._failures >= _SMALL_TRIES:
            rung = (self._failures - _SMALL_TRIES) // _TRIES_PER_RUNG
            self._large, self._grows = _LADDER[rung % len(_LADDER)], {}
        # Sizes that are all equal suit the most models, and different ones show the most faults.
        small = (1, 2, 2, 3) if self._large else small
        self._small = [2] if apart else [pick(small)] if self._made % 4 else small
        if not self._working and not self._large and self._failures % 2:
            self._small = [1 + self._failures // 2]  # Each of the smallest sizes gets a turn.
        self._made += 1

    def start_lopsided(self) -> None:
        """Begin a set of inputs in which the axes that grow are large, and all differ."""
        size, grows = self._working or (0, {})
        self._large, self._grows = max(size, _ROOMY), dict(grows) if size else {}
        self._sizes, self._apart, self._small, self._is_lopsided = {}, (), [2], True

    @property
    def is_settled(self) -> bool:
        """Whether sizes have been found for which the model gives results."""
        return self._working is not None

    @property
    def has_open_axes(self) -> bool:
        """Whether any size of the last set of inputs had to be chosen."""
        return bool(self._sizes)

    def tell(self, has_run: bool) -> None:
        """Say whether the model gave results for the last set of inputs."""
        self._failures += not has_run
        if has_run and not self._working:
            self._working = self._large, self._grows

    def _size(self, key: Hashable, axis: int, rank: int) -> int:
        if self._large and key not in self._grows:
            # Time comes last, and an image has its height and width there. Each rung tries that
            # first, and then others.
            is_usual = axis == rank - 1 or (rank == 4 and axis == 2)
            is_first_try = (self._failures - _SMALL_TRIES) % _TRIES_PER_RUNG == 0
            is_flipped = not (is_first_try or self._is_lopsided) and self._chance.random() < 0.3
            self._grows[key] = is_usual != is_flipped
        if not (self._large and self._grows[key]):
            return self._sizes.setdefault(key, self._chance.choice(self._small))
        grown = sum(self._grows[other] for other in self._sizes) if self._is_lopsided else 0
        return self._sizes.setdefault(key, self._large * (1 + grown))

    def _named_size(self, dim: str, axis: int, rank: int) -> int:
        """It keeps to what `torch.export` has recorded of it."""
        name, factor, offset = self._derived.get(dim, (dim, 1, 0))
        low, high = self._ranges.get(name, (None, None))
        size = max(self._size(name, axis, rank), low or 0)
        return max(factor * (size if high is None else min(size, high)) + offset, 0)

    def shape(self, name: str, dims: Dims, is_stated: bool) -> tuple[int, ...]:
        """A shape for the input `name`. Names that are stated or exported are never split."""
        shape: list[int] = []
        for axis, dim in enumerate(dims):
            if isinstance(dim, int) and dim >= 0:
                shape.append(dim)
                continue
            place = name, axis
            if isinstance(dim, str):
                size = self._named_size(dim, axis, len(dims))
            else:
                size = self._size(place, axis, len(dims))
            if isinstance(dim, str) and not (is_stated or self._ranges):
                self._named.setdefault(dim, {})[place] = None
            shape.append(size + (1 + self._apart.index(place) if place in self._apart else 0))
        is_climbing = self._large and not self._working
        most = _MOST_ELEMENTS_ON_THE_LADDER if is_climbing else _MOST_ELEMENTS
        could_shrink = any(size >= _LADDER[0] and size != dim for size, dim in zip(shape, dims))
        if could_shrink and not self._apart and prod(shape) > most:
            raise TooLarge
        return tuple(shape)

    def splits(self) -> Iterator[Sequence[Hashable]]:
        """Choices of `apart`: all the axes that share a name, and then each by itself."""
        places = [place for group in self._named.values() if len(group) > 1 for place in group]
        if places:
            yield places
            yield from ([place] for place in places[:_MOST_SPLITS])
