"""An exported program as plain data, whether it came from a file or from PyTorch."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

from xdsl.ir import Attribute

from ...dialects.formats.torchscript.stored_objects import StoredTensor, contiguous_strides
from ...dialects.nn import NOT_CONSTANT
from .nesting import Nest

MALFORMED = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError)
"""What is raised where a program is not as `torch.export` writes one."""

Role = Literal["parameter", "buffer", "constant"]


class Unsupported(Exception):
    """A program is well formed, but has something that cannot be read."""


TRAINING = "this program computes gradients, which is not supported; export the forward pass"


def why_malformed(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return "it nests too deep"
    return f"it has no {error}" if isinstance(error, KeyError) else str(error)


def is_contiguous(shape: tuple[int, ...], strides: tuple[int, ...]) -> bool:
    return all(size <= 1 or a == b for size, a, b in zip(shape, strides, contiguous_strides(shape)))


@dataclass(frozen=True, slots=True)
class ValueUse:
    """An operand that is a value of its graph."""

    name: str


@dataclass(frozen=True, slots=True)
class Device:
    """An operand that is a `torch.device`."""

    text: str


@dataclass(frozen=True, slots=True)
class Value:
    """An input or a result, with the type that the exporter recorded."""

    name: str
    type: Attribute
    constant: Any = NOT_CONSTANT
    """The value of an argument that the exporter has baked in."""


@dataclass(slots=True)
class FxNode:
    """A call. An operand is a `ValueUse`, a `FxGraph`, a constant, or a list or a dict of operands.

    A dtype, a layout or a memory format is its code in TorchScript, and an operator is its target.
    """

    name: str
    target: str
    """Such as `torch.ops.aten.add.Tensor` or `_operator.mul`."""
    arguments: list[Any]
    keywords: dict[str, Any]
    results: list[Any]
    """Each is a `Value`, a list of them, or None."""
    stack_trace: str
    modules: tuple[str, ...]
    """The paths of the modules that it was called in, from the outermost."""

    def __post_init__(self) -> None:
        """Refuse `vmap` at its first node, since those that follow may not even be plain data."""
        if self.target.startswith("torch._functorch."):
            cause = "vmap is not supported; run_decompositions({}) takes it out of a program"
            raise Unsupported(cause)


@dataclass(slots=True)
class FxGraph:
    """It captures nothing: what it needs of the graph around it is among its inputs."""

    inputs: list[str]
    nodes: list[FxNode]
    outputs: list[Any]


@dataclass
class FlatProgram:
    """A graph, and what its inputs and outputs mean."""

    nodes: list[FxNode]
    argument_nests: dict[str, Nest]
    """By the name of each argument, the positional ones first."""
    result_nest: Nest
    arguments: list[Value] = field(default_factory=list[Value])
    """One for each leaf of the nests."""
    results: list[Any] = field(default_factory=list[Any])
    strided: set[str] = field(default_factory=set[str])
    """The names of those whose samples were not contiguous."""
    tokens: list[str] = field(default_factory=list[str])
    """The inputs that only put side effects in order."""
    lifted: dict[str, str] = field(default_factory=dict[str, str])
    """The path of the attribute that each other input stands for."""
    tensors: dict[str, StoredTensor] = field(default_factory=dict[str, StoredTensor])
    roles: dict[str, Role] = field(default_factory=dict[str, Role])
    """Like `tensors`, by path."""
    writes: list[tuple[str, Any]] = field(default_factory=list[tuple[str, Any]])
    """The inputs that are written at the end, each with its new value."""
    ranges: dict[str, tuple[int | None, int | None]] = field(
        default_factory=dict[str, tuple[int | None, int | None]]
    )
    extra_files: dict[str, bytes] = field(default_factory=dict[str, bytes])

    def lift(self, name: str, path: str, role: Role) -> None:
        self.lifted[name], self.roles[path] = path, role
