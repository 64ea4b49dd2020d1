"""The parts of a model that is being encoded. Numbers in `wire` calls are those of onnx.proto."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from xdsl.ir import Attribute, SSAValue

from ...dialects.diagnostics import OutputDiagnostic, Place
from ...dialects.formats.onnx import notes, tensors, wire
from ...dialects.formats.onnx.notes import about, encode_notes
from ...dialects.formats.onnx.protos import Malformed
from ...dialects.formats.onnx.types import NotAnOnnxType, type_bytes
from ...dialects.nn import name_of, origin_of

MALFORMED = (ValueError, TypeError, LookupError, AttributeError, OverflowError)
"""What hand-written IR can cause, by holding literals of the wrong form."""


def refusal(error: Exception, at: Place) -> OutputDiagnostic:
    if isinstance(error, NotAnOnnxType):
        return OutputDiagnostic(f"{error}: run convert-torch-to-onnx on a TorchScript graph", at)
    cause = error if isinstance(error, Malformed) else f"a literal is malformed ({error!r})"
    return OutputDiagnostic(f"cannot write ONNX: {cause}", at)


class FunctionId(NamedTuple):
    domain: str
    name: str
    overload: str = ""


@dataclass
class ModelParts:
    """What the graphs of one model share."""

    store: tensors.Store
    functions: Mapping[str, FunctionId]
    default_opset: int | None
    depth: int = 0
    has_subgraph_initializers: bool = False
    encoded: dict[int, wire.Encoded] = field(default_factory=lambda: {})
    """Attributes and constants, by the `id` of the attribute in the module."""


def _type_field(type: Attribute) -> bytes:
    encoded = type_bytes(type)
    return encoded and wire.blob(2, encoded)


def value_info(name: str, type: Attribute, described: bytes = b"") -> bytes:
    return wire.string(1, name) + _type_field(type) + described


def value_notes(value: SSAValue) -> bytes:
    found = origin_of(value).notes
    return encode_notes(found, notes.VALUE, about("value", name_of(value))) if found else b""


class Graph:
    """The fields of a `GraphProto`, or of a `FunctionProto`, as they are found."""

    def __init__(self, is_function: bool = False) -> None:
        self.is_function = is_function
        self.nodes: list[wire.Encoded] = []
        self.initializers: list[wire.Encoded] = []
        self.stored: dict[str, Attribute] = {}
        """The name and type of each initializer."""
        self.value_infos: dict[SSAValue, bytes] = {}

    def add_node(self, node: wire.Encoded) -> None:
        self.nodes.append(wire.message(7 if self.is_function else 1, node))

    def encode(self, interface: Sequence[SSAValue]) -> wire.Encoded:
        """The values of the `interface` are described there, and not a second time."""
        for value in interface:
            self.value_infos.pop(value, None)
        number = 12 if self.is_function else 13
        infos = [wire.blob(number, info) for info in self.value_infos.values()]
        return wire.join([*self.nodes, *self.initializers, *infos])
