"""Calling an exported model as if it were the TorchScript one."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from ...dialects.nn import FuncOp
from .._examples import Example
from .comparison import flattened
from .onnx_runner import OnnxRunner
from .runs import Invocation, Outcome


def _own_names(function: FuncOp, names: Sequence[str]) -> list[str]:
    """The names that the export gives if the user gives none."""
    renamed = function.info.get("renamed", {})
    return [renamed.get(name, name) for name in names]


def result_names(function: FuncOp) -> list[str]:
    """The outputs of an export, named as the parts of one value `output`."""
    names = _own_names(function, function.info.get("outputs", ()))
    return [re.sub(r"^output(?:_(\d+))?_*", _as_part, name) for name in names]


def _as_part(root: re.Match[str]) -> str:
    return f"output.{root[1]}" if root[1] else "output"


def is_within(name: str, whole: str) -> bool:
    """Whether a dotted name is `whole`, or a part of it."""
    return f"{name}.".startswith(f"{whole}.")


class ExportRunner:
    """Runs an export on the arguments of the original. Its results are a flat tuple."""

    def __init__(
        self, model: OnnxRunner, function: FuncOp, names: Sequence[str], state: Mapping[str, Any]
    ) -> None:
        """`names` are those of the original's arguments, and `state` has its attributes."""
        self._model, self._function = model, function
        self._inputs = dict(zip(_own_names(function, model.names), model.names))
        held = _own_names(function, list(function.info.get("state_inputs", ())))
        parts = dict(part for item in state.items() for part in flattened(*item, held))
        self._state = {name: parts.get(name) for name in held}
        self._wanted = [name for name in self._inputs if name not in self._state]
        # An argument that has the name of a piece of state gains an underscore.
        roots = {name.partition(".")[0] for name in self._wanted} - set(names)
        self._names = [f"{name}_" if f"{name}_" in roots else name for name in names]

    def _feeds(self, example: Example) -> dict[str, Any]:
        wanted, arguments = self._wanted, zip(self._names, example)
        given = dict(part for item in arguments for part in flattened(*item, wanted))
        absent = [name for name, value in given.items() if value is None]
        if all(name in given or any(is_within(name, each) for each in absent) for name in wanted):
            return {name: given.get(name) for name in wanted}
        values = [v for v in given.values() if v is not None or len(given) == len(wanted)]
        return dict(zip(wanted, values))

    def state(self) -> Mapping[str, Any]:
        return self._state

    def run(self, call: Invocation) -> Outcome:
        feeds = self._feeds(call.arguments) | self._state
        outputs = self._model.call({self._inputs[name]: value for name, value in feeds.items()})
        results: list[Any] = []
        for name, value in zip(_own_names(self._function, list(outputs)), outputs.values()):
            path, mark, part = name.rpartition(".next")
            if mark and path + part in self._state:
                self._state[path + part] = value
            else:
                results.append(value)
        return Outcome(tuple(results), call.arguments)
