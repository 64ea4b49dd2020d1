"""Comparing values: numpy arrays, Python scalars, and lists, tuples and dicts of them."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import Any, cast

import ml_dtypes
import numpy as np

_TOLERANCES = {"float64": 1e-10, "float32": 1e-5, "float16": 2e-3, "bfloat16": 2e-2}
_ACROSS_RUNTIMES = {"float64": 1e-4, "float32": 1e-4, "float16": 1e-2, "bfloat16": 5e-2}
_PARTS = {"complex64": "float32", "complex128": "float64"}
_LEAST_SCALE = 0.1
_LEAST_MASK = 1e3
MARGIN = 4
"""How many times as far as rounding moved an element of the original it may be off."""
OPAQUE = "an object"
"""Stands for a TorchScript object whose contents are not compared."""


@dataclass(frozen=True, eq=False)
class Band:
    """A value of the original that rounding was seen to move, and how far, for each element."""

    value: Any
    spread: Any
    """None if even its shape or its type changed."""


def is_float(array: Any) -> bool:
    return array.dtype.kind == "c" or "float" in array.dtype.name


def distance(a: Any, b: Any) -> Any:
    """For each element: 0 if the two are equal or both NaN, and infinite if only one is NaN."""
    if a.dtype.kind in "OSU":
        return np.asarray(a != b, np.float64)
    wide = np.complex128 if a.dtype.kind == "c" else np.float64
    with np.errstate(all="ignore"):
        gap = np.nan_to_num(np.abs(a.astype(wide) - b.astype(wide)), nan=np.inf, posinf=np.inf)
        # Large integers that differ may be one float.
        gap = gap if is_float(a) else np.maximum(gap, 1)
        return np.where((a == b) | ((a != a) & (b != b)), 0, gap)


def magnitudes(array: Any) -> Any:
    """The absolute values, with 0 for those that are not finite."""
    sizes = np.abs(array.astype(np.complex128 if array.dtype.kind == "c" else np.float64))
    return np.where(np.isfinite(sizes), sizes, 0)


def map_leaves(change: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, dict):
        return {key: map_leaves(change, x) for key, x in cast("dict[Any, Any]", value).items()}
    if isinstance(value, list | tuple):
        items = [map_leaves(change, item) for item in cast("list[Any]", value)]
        return items if isinstance(value, list) else tuple(items)
    return change(value)


def flattened(name: str, value: Any, names: Collection[str] = ()) -> Iterator[tuple[str, Any]]:
    """The parts of tuples and dicts, under the names that the export gives them.

    A list stays whole unless `names`, those of a model's inputs or outputs, has its parts.
    """
    whole: Any = value
    is_split = type(value) is list and name not in names
    inner = [each for each in names if each.startswith(f"{name}.")] if is_split else []
    if inner and (columns := _by_field(name, whole, inner)):
        yield from columns.items()
    elif inner or isinstance(value, dict | tuple):
        for key, item in whole.items() if isinstance(value, dict) else enumerate(whole):
            yield from flattened(f"{name}.{key}", item, names)
    else:
        yield name, value


def _by_field(name: str, items: list[Any], names: list[str]) -> dict[str, list[Any]]:
    """A list of tuples or dicts as one list for each field, if `names` are those of the fields."""
    rows = [{k: v for k, v in flattened(name, item) if v is not None} for item in items]
    fits = all(list(row) == [field for field in names if field in row] for row in rows)
    return {key: [row[key] for row in rows if key in row] for key in names} if fits else {}


def _describe(value: Any) -> str:
    if isinstance(value, np.ndarray):
        array = cast(Any, value)
        return f"{array.dtype}{list(array.shape)}"
    return "None" if value is None else f"of type {type(value).__name__}"


@dataclass(frozen=True)
class Comparison:
    """How closely two values must agree."""

    tolerance: float | None = None
    across_runtimes: bool = False
    values: bool = True
    shapes: bool = True
    narrowest: str = "float64"
    """The narrowest float that the model computes with."""

    def difference(self, name: str, expected: Any, actual: Any) -> str | None:
        """Describe the first place where `actual` departs from `expected`."""
        spread: Any = 0
        if type(expected) is Band:
            expected, spread = expected.value, expected.spread
            if spread is None:
                return None
        kind = expected.__class__
        if kind is not type(actual):
            return f"{name} is {_describe(actual)}, not {_describe(expected)}"
        if kind is np.ndarray:
            return self._of_arrays(name, expected, actual, spread)
        if kind is list and np.any(spread):
            return self._of_arrays(name, np.array(expected), np.array(actual), spread)
        if kind is dict:
            if list(expected) != list(actual):
                return f"{name} has the keys {list(actual)}, not {list(expected)}"
            parts = [(f"{name}[{key!r}]", expected[key], actual[key]) for key in expected]
        elif kind in (list, tuple):
            if len(expected) != len(actual) and self.shapes:
                return f"{name} has {len(actual)} items, not {len(expected)}"
            parts = [(f"{name}[{i}]", *pair) for i, pair in enumerate(zip(expected, actual))]
        elif kind in (float, complex):
            return self._of_arrays(name, np.array(expected), np.array(actual), spread)
        else:
            is_same = expected == actual or not self.values or spread
            return None if is_same else f"{name} is {actual!r}, not {expected!r}"
        return next(filter(None, (self.difference(*part) for part in parts)), None)

    def _of_arrays(self, name: str, expected: Any, actual: Any, spread: Any) -> str | None:
        if expected.dtype != actual.dtype or (self.shapes and expected.shape != actual.shape):
            return f"{name} is {_describe(actual)}, not {_describe(expected)}"
        if not self.values or np.array_equal(expected, actual):
            return None
        gap = distance(expected, actual)
        if is_float(expected):
            wrong = gap > self._allowance(expected) + MARGIN * spread
        else:  # An index or a flag that rounding decides may be anything.
            wrong = (gap > 0) & (spread == 0)
        if not wrong.any():
            return None
        worst = np.unravel_index(np.argmax(np.where(wrong, gap, -1)), wrong.shape)
        index = str(list(map(int, worst))) if worst else ""
        example = f"{name}{index} is {actual[worst]!s}, not {expected[worst]!s}"
        count = f"{wrong.sum()} of {wrong.size} elements"
        size = "" if expected.dtype.kind in "bO" else f", by up to {gap[worst]:.3g}"
        return f"{name} differs in {count}{size}: {example}"

    def _allowance(self, expected: Any) -> Any:
        """How far each element may be off, whether or not rounding was seen to move it."""
        sizes = magnitudes(expected)
        unmasked = _without_mask(sizes)
        nonzero = unmasked[unmasked > 0] if unmasked.any() else np.zeros(1)
        if self.tolerance is not None:
            typical = min(np.median(unmasked), 100 * np.quantile(nonzero, 0.1))
            return self.tolerance * (sizes + max(typical, _LEAST_SCALE))
        name = str(expected.dtype)
        own = _PARTS.get(name, name)
        defaults = _ACROSS_RUNTIMES if self.across_runtimes else _TOLERANCES
        if own not in defaults:
            return 0
        narrowest = max(own, self.narrowest, key=defaults.__getitem__)
        # The tails of tanh, erf and their like are off by an ulp of 1, however small they are.
        # That is allowed, up to a hundredth of the tensor's own scale.
        is_half = narrowest.endswith("16")
        coarse = is_half or self.across_runtimes
        ulps = (
            2 * epsilon(narrowest) if is_half else 16 * epsilon("float32" if coarse else narrowest)
        )
        scale = nonzero.max() if coarse else np.quantile(nonzero, 0.25)
        step = float(_limits(narrowest).smallest_subnormal)
        if 0 < nonzero.max() < step:  # The narrowest float cannot have held these.
            step = float(_limits(own).smallest_subnormal)
        return defaults[narrowest] * sizes + max(min(ulps, scale / 100), 2 * step)


def _without_mask(sizes: Any) -> Any:
    """A huge largest value, such as the 1e9 of a mask, says nothing of the others' scale."""
    others = sizes[sizes < sizes.max()]
    return others if sizes.max() >= _LEAST_MASK and others.size else sizes


def _limits(dtype: str) -> Any:
    return cast(Any, ml_dtypes).finfo(dtype)


def epsilon(dtype: str) -> float:
    return float(_limits(dtype).eps)


EXACT = Comparison(tolerance=0.0)
