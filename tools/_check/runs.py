"""What the check knows of a model, whichever runtime it is for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ...dialects.core.types import ObjectType
from ...dialects.editing import copy_module
from ...frontends.decoding import decode
from .._examples import Example, entry_of
from .intent import intent_of
from .report import TIMEOUT


class Original(NamedTuple):
    """The file that a module was read from."""

    format: str
    content: Path | bytes

    def text(self) -> str:
        if isinstance(self.content, Path):
            return decode(self.content.read_bytes(), str(self.content))
        return decode(self.content, "<bytes>")


class Invocation(NamedTuple):
    """One call of a model."""

    arguments: Example
    """With numpy arrays for tensors."""
    method: str = ""
    """Empty for the entry function."""
    saved: bytes = b""
    """The user's own arguments as `torch.save` wrote them, with their strides and overlaps."""
    is_given: bool = False
    gradients: bool = False
    remark: str = ""
    """What a failure should say of how these arguments were made."""


class Outcome(NamedTuple):
    """What one call of a model gave and left behind."""

    results: Any
    inputs: Example = ()
    """As they are after the call."""
    state: Mapping[str, Any] = {}


class RunFailed(Exception):
    """The runtime cannot load a model, or the model raises."""


class Endless(RunFailed):
    """A run was given up because it took too long. The argument is the limit, if it was a time."""

    def __str__(self) -> str:
        limit = f", or takes over {self.args[0]:.3g} seconds" if self.args else ""
        return f"a loop does not end{limit}"


class Runner(Protocol):
    """A model that is loaded in a runtime."""

    def run(self, call: Invocation) -> Outcome:
        """Call the model on a copy of the arguments. Its state lasts from call to call."""
        ...

    def state(self) -> Mapping[str, Any]:
        """The state by path. The values are not copies: the next run may change them."""
        ...


@dataclass(frozen=True)
class Settings:
    """The options of a check."""

    runs: int
    seed: int = 0
    tolerance: float | None = None
    input_types: Sequence[str] = ()
    """For the inputs that are made up."""
    timeout: float = TIMEOUT
    libraries: Sequence[str] = ()
    """Custom operators for onnxruntime."""
    save_as: Path | None = None
    """Where the inputs of a mismatch go, without the extension."""
    as_text: bool = False
    """Whether the result is to be written as graph text."""


def as_entered(module: ModuleOp, passes: Sequence[ModulePass]) -> ModuleOp:
    """The module itself, or a copy whose entry is the method that the passes keep."""
    method = intent_of(passes).method
    return copy_module(module, method) if method else module


def is_method(module: ModuleOp) -> bool:
    return any(isinstance(a.type, ObjectType) for a in entry_of(module).block.args[:1])
