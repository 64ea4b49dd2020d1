"""Whether a rewritten model did what the original did, given what the passes were asked for."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from .._examples import Example
from .comparison import EXACT, OPAQUE, Band, Comparison, flattened
from .runs import Outcome


def _as_onnx(value: Any) -> Any:
    """Numbers and lists of numbers become tensors."""
    if type(value) is Band:
        return Band(_as_onnx(value.value), value.spread)
    items = cast("list[Any]", value) if type(value) is list else [value]
    if items and all(type(item) in (bool, int, float, str) for item in items):
        return np.array(value, object if type(items[0]) is str else None)
    return cast(Any, value)


@dataclass
class Judge:
    """Compares the results, the written inputs and the state of two runs."""

    comparison: Comparison
    names: Sequence[str]
    is_frozen: bool
    """Whether the result has only the state that it needs, and not every attribute."""
    drops_writes: bool
    """Whether a pass was asked to leave the caller's inputs alone."""
    returns_inputs: bool
    unwritten: dict[str, None]
    """The inputs that only the original wrote."""
    outputs: Sequence[str] = ()
    """The names of an export's results, which tell how it splits lists."""

    def difference(self, example: Example, expected: Outcome, actual: Outcome) -> str | None:
        return (
            self._of_results(example, expected, actual)
            or self._of_inputs(example, expected, actual)
            or self._of_state(expected, actual)
        )

    def _differs(self, name: str, expected: Any, actual: Any) -> str | None:
        if self.comparison.across_runtimes:
            items: Any = expected
            if type(expected) is list and not expected and getattr(actual, "shape", ()) == (0,):
                return None
            if {items.__class__, actual.__class__} == {list} and len(items) == len(actual):
                found = (self._differs(f"{name}[{i}]", x, actual[i]) for i, x in enumerate(items))
                return next(filter(None, found), None)
            expected, actual = _as_onnx(expected), _as_onnx(actual)
        return self.comparison.difference(name, expected, actual)

    def _parts(self, name: str, value: Any, names: Sequence[str] = ()) -> list[tuple[str, Any]]:
        drops_none = self.comparison.across_runtimes
        parts = flattened(name, value, names)
        return [part for part in parts if part[1] is not None or not drops_none]

    def _of_results(self, example: Example, expected: Outcome, actual: Outcome) -> str | None:
        if not (self.comparison.across_runtimes or self.returns_inputs):
            return self._differs("output", expected.results, actual.results)
        wanted = self._parts("output", expected.results, self.outputs)
        given = [value for _, value in self._parts("output", actual.results)]
        if len(given) < len(wanted) or (len(given) > len(wanted) and not self.returns_inputs):
            return f"there are {len(given)} outputs, not {len(wanted)}"
        for (name, value), other in zip(wanted, given):
            if found := self._differs(name, value, other):
                return found
        extra = given[len(wanted) :]
        return self._of_returned(example, expected, extra) if self.returns_inputs else None

    def _of_returned(self, example: Example, expected: Outcome, extra: list[Any]) -> str | None:
        """Check the `extra` results that `fix-inplace{inputs=return}` adds.

        They must be the final values of inputs, in order, and include every input that changed.
        """
        matched = {0}
        for name, first, last in zip(self.names, example, expected.inputs):
            parts = [value for _, value in self._parts(name, last)]
            advanced = {
                start + len(parts)
                for start in matched
                if start + len(parts) <= len(extra)
                and not any(self._differs(name, *pair) for pair in zip(parts, extra[start:]))
            }
            matched = advanced if EXACT.difference(name, first, last) else advanced | matched
            if not matched:
                return f"the final value of input {name!r} is not among the outputs"
        return None if len(extra) in matched else "an added output is no input's final value"

    def _of_inputs(self, example: Example, expected: Outcome, actual: Outcome) -> str | None:
        for name, first, wanted, given in zip(self.names, example, expected.inputs, actual.inputs):
            if found := self.comparison.difference(f"input {name}", wanted, given):
                if not self.drops_writes or EXACT.difference(name, first, given):
                    return f"after the call, {found}"
                self.unwritten[name] = None
        return None

    def _of_state(self, expected: Outcome, actual: Outcome) -> str | None:
        is_export = self.comparison.across_runtimes
        wanted = _flat(expected.state, actual.state) if is_export else expected.state
        for path, value in wanted.items():
            if self.is_frozen and path not in actual.state:
                continue
            if is_export and isinstance(value, str) and value == OPAQUE:
                continue  # The export holds its numbers, which show in the next call's results.
            if found := self._differs(f"state {path}", value, actual.state.get(path)):
                return f"after the call, {found}"
        return None


def _flat(state: Mapping[str, Any], names: Collection[str]) -> dict[str, Any]:
    return dict(part for item in state.items() for part in flattened(*item, names))
