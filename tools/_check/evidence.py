"""What runs that agreed have shown. Two models that both give NaN, or nothing, prove nothing."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np

from .comparison import MARGIN, Band, is_float, magnitudes

EMPTY, _NAN, _UNSTEADY = "empty", "NaN or infinite", "decided by rounding"


def _leaves(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """The items of a list go by one name, since their number may vary."""
    if isinstance(value, dict):
        for key, item in cast("dict[Any, Any]", value).items():
            yield from _leaves(f"{name}[{key!r}]", item)
    elif isinstance(value, tuple):
        for index, item in enumerate(cast("tuple[Any, ...]", value)):
            yield from _leaves(f"{name}[{index}]", item)
    elif isinstance(value, list) and value:
        for item in cast("list[Any]", value):
            yield from _leaves(name, item)
    elif value is not None:
        yield name, value


def _is_unsteady(band: Band) -> bool:
    """Whether all but a few of its elements could be anything."""
    if band.spread is None:
        return True
    array = np.asarray(band.value)
    loose: Any = MARGIN * band.spread > magnitudes(array) if is_float(array) else band.spread > 0
    return bool(loose.mean() > 0.9)


def _defect(value: Any) -> str | None:
    if type(value) is Band:
        return _UNSTEADY if _is_unsteady(value) else _defect(value.value)
    array = np.asarray(value)
    if not array.size:
        return EMPTY
    return _NAN if is_float(array) and not np.isfinite(array).any() else None


def _fingerprint(value: Any) -> object:
    """Tensors that are filled with one number are the same, whatever their sizes."""
    flat = np.asarray(value.value if type(value) is Band else value).ravel()
    if flat.dtype.kind == "O":
        return repr(flat.tolist())
    return zlib.crc32((flat[:1] if (flat == flat[0]).all() else flat).tobytes())


@dataclass
class _OutputRecord:
    """What one output has been in the runs so far."""

    defects: dict[str, None] = field(default_factory=dict[str, None])
    values: set[object] = field(default_factory=set[object])


class Evidence:
    """Follows the outputs of the original through the runs."""

    def __init__(self) -> None:
        self._outputs: dict[str, _OutputRecord] = {}
        self._inputs: set[object] = set()
        self.has_effects = False
        """Whether a run has changed an input or the state, which are compared as well."""

    def observe(self, arguments: Any, results: Any) -> set[str]:
        """Take in one run, and give the defects of its outputs."""
        given = (value for _, value in _leaves("", arguments))
        self._inputs.add(tuple(_fingerprint(value) for value in given if _defect(value) != EMPTY))
        found: set[str] = set()
        seen: dict[str, list[object]] = {}
        for name, value in _leaves("output", results):
            output = self._outputs.setdefault(name, _OutputRecord())
            if defect := _defect(value):
                output.defects[defect] = None
                found.add(defect)
            else:
                seen.setdefault(name, []).append(_fingerprint(value))
        for name, prints in seen.items():
            self._outputs[name].values.add(tuple(dict.fromkeys(prints)))
        return found

    @property
    def _constant(self) -> list[str]:
        outputs = self._outputs.items() if len(self._inputs) > 1 else ()
        return [name for name, output in outputs if len(output.values) == 1 and not output.defects]

    @property
    def has_constants(self) -> bool:
        return bool(self._constant)

    @property
    def is_enough(self) -> bool:
        """Whether each output has held numbers, and something has depended on the inputs."""
        if not all(output.values for output in self._outputs.values()):
            return False
        return self.has_effects or not 0 < len(self._constant) == len(self._outputs)

    def remarks(self) -> Iterator[str]:
        for name, output in self._outputs.items():
            if not output.values:
                yield f"{name} was always {' or '.join(output.defects)}, which is no evidence"
        if names := self._constant:
            listed = ", ".join(names[:4]) + f" and {len(names) - 4} more" * (len(names) > 4)
            yield f"{listed} did not change with the inputs, which is no evidence"
