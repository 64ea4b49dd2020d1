"""Comparing values: numpy arrays, Python scalars, and lists, tuples and dicts of them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

_TOLERANCES = {"float64": 1e-10, "float32": 1e-5, "float16": 2e-3, "bfloat16": 2e-2}
_ACROSS_RUNTIMES = {"float64": 1e-4, "float32": 1e-4, "float16": 1e-2, "bfloat16": 5e-2}
_PARTS = {"complex64": "float32", "complex128": "float64"}
_LEAST_SCALE = 0.1


def map_leaves(change: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, dict):
        return {key: map_leaves(change, x) for key, x in cast("dict[Any, Any]", value).items()}
    if isinstance(value, list | tuple):
        items = [map_leaves(change, item) for item in cast("list[Any]", value)]
        return items if isinstance(value, list) else tuple(items)
    return change(value)


def flattened(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """The parts of tuples and dicts, under the names that the export gives them."""
    whole: Any = value
    if isinstance(value, dict | tuple):
        for key, item in whole.items() if isinstance(value, dict) else enumerate(whole):
            yield from flattened(f"{name}.{key}", item)
    else:
        yield name, value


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

    def difference(self, name: str, expected: Any, actual: Any) -> str | None:
        """Describe the first place where `actual` departs from `expected`."""
        kind = expected.__class__
        if kind is not type(actual):
            return f"{name} is {_describe(actual)}, not {_describe(expected)}"
        if kind is np.ndarray:
            return self._of_arrays(name, expected, actual)
        if kind is dict:
            if list(expected) != list(actual):
                return f"{name} has the keys {list(actual)}, not {list(expected)}"
            parts = [(f"{name}[{key!r}]", expected[key], actual[key]) for key in expected]
        elif kind in (list, tuple):
            if len(expected) != len(actual) and self.shapes:
                return f"{name} has {len(actual)} items, not {len(expected)}"
            parts = [(f"{name}[{i}]", *pair) for i, pair in enumerate(zip(expected, actual))]
        elif kind in (float, complex):
            return self._of_arrays(name, np.array(expected), np.array(actual))
        else:
            is_same = expected == actual or not self.values
            return None if is_same else f"{name} is {actual!r}, not {expected!r}"
        return next(filter(None, (self.difference(*part) for part in parts)), None)

    def _of_arrays(self, name: str, expected: Any, actual: Any) -> str | None:
        if expected.dtype != actual.dtype or (self.shapes and expected.shape != actual.shape):
            return f"{name} is {_describe(actual)}, not {_describe(expected)}"
        if not self.values or np.array_equal(expected, actual):
            return None
        with np.errstate(all="ignore"):
            wrong, distance = self._wrong_elements(expected, actual)
        if not wrong.any():
            return None
        worst = np.unravel_index(np.argmax(np.where(wrong, distance, -1)), wrong.shape)
        index = str(list(map(int, worst))) if worst else ""
        example = f"{name}{index} is {actual[worst]!s}, not {expected[worst]!s}"
        count = f"{wrong.sum()} of {wrong.size} elements"
        size = "" if expected.dtype.kind in "bO" else f", by up to {distance[worst]:.3g}"
        return f"{name} differs in {count}{size}: {example}"

    def _wrong_elements(self, expected: Any, actual: Any) -> tuple[Any, Any]:
        unequal = np.asarray(expected != actual)
        if expected.dtype.kind in "bO":
            return unequal, unequal
        wide = np.complex128 if expected.dtype.kind == "c" else np.float64
        want, got = expected.astype(wide), actual.astype(wide)
        distance = np.nan_to_num(np.abs(want - got), nan=np.inf, posinf=np.inf)
        if expected.dtype.kind in "iu":
            return unequal, distance
        defaults = _ACROSS_RUNTIMES if self.across_runtimes else _TOLERANCES
        dtype: str = expected.dtype.name
        default = defaults.get(_PARTS.get(dtype, dtype), 0.0)
        tolerance = default if self.tolerance is None else self.tolerance
        # A sum that nearly cancels keeps the rounding error of its terms.
        sizes = np.abs(want[np.isfinite(want)])
        scale = max(float(np.median(sizes)) if sizes.size else 0.0, _LEAST_SCALE)
        close = np.isclose(got, want, tolerance, tolerance * scale, equal_nan=True)
        return np.asarray(~close), distance


EXACT = Comparison(tolerance=0.0)
