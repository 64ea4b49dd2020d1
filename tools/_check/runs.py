"""What the check knows of a model, whichever runtime it is for."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from xdsl.dialects.builtin import ModuleOp

from ...dialects.core.types import ObjectType
from ...dialects.editing import copy_op, functions, ops_of
from ...frontends.decoding import decode
from .._examples import Example, entry_of


class Original(NamedTuple):
    """The file that a module was read from."""

    format: str
    content: Path | bytes

    def text(self) -> str:
        if isinstance(self.content, Path):
            return decode(self.content.read_bytes(), str(self.content))
        return decode(self.content, "<bytes>")


class Outcome(NamedTuple):
    """What one call of a model gave and left behind."""

    results: Any
    inputs: Example
    """As they are after the call."""
    state: Mapping[str, Any]


class RunFailed(Exception):
    """The runtime cannot load a model, or the model raises."""


class Endless(RunFailed):
    """A run was given up because it took too long."""

    def __init__(self) -> None:
        super().__init__("a loop does not end")


class Runner(Protocol):
    """A model that is loaded in a runtime."""

    def run(self, example: Example) -> Outcome:
        """Call the model on a copy of `example`. Its state lasts from one call to the next."""
        ...


def copy_module(module: ModuleOp, first: str = "") -> ModuleOp:
    """A copy that shares the weights, with the function named `first` as its entry."""
    chosen = [function for function in functions(module) if function.function_name == first]
    ops = sorted(ops_of(module.body.block), key=lambda op: op not in chosen)
    return ModuleOp([copy_op(op) for op in ops], module.attributes.copy())


def is_method(module: ModuleOp) -> bool:
    return any(isinstance(a.type, ObjectType) for a in entry_of(module).block.args[:1])
