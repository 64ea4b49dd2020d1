"""The parts of a model that is being written."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from google.protobuf.message import DecodeError
from xdsl.ir import SSAValue

from ...dialects.diagnostics import OutputDiagnostic, Place
from ...dialects.formats.onnx import tensors
from ...dialects.formats.onnx.notes import Notes, about, notes_about, write_notes
from ...dialects.formats.onnx.protos import Malformed, Proto, set_text, set_texts
from ...dialects.formats.onnx.types import NotAnOnnxType
from ...dialects.nn import name_of, origin_of

MALFORMED = (ValueError, TypeError, LookupError, AttributeError, OverflowError, DecodeError)
"""What hand-written IR can cause, by holding literals of the wrong form."""


def refusal(error: Exception, at: Place) -> OutputDiagnostic:
    if isinstance(error, NotAnOnnxType):
        return OutputDiagnostic(f"{error}: run convert-torch-to-onnx on a TorchScript graph", at)
    cause = error if isinstance(error, Malformed) else f"a literal is malformed ({error!r})"
    return OutputDiagnostic(f"cannot write ONNX: {cause}", at)


class FunctionId(NamedTuple):
    """What a node names to call a function or an operator."""

    domain: str
    name: str
    overload: str = ""

    def write_to(self, node: Proto) -> None:
        set_text(node, "op_type", self.name)
        if self.domain:
            set_text(node, "domain", self.domain)
        if self.overload:
            set_text(node, "overload", self.overload)


@dataclass
class ModelParts:
    """What the graphs of one model share."""

    stores: tensors.Stores
    functions: Mapping[str, FunctionId]
    default_opset: int | None
    depth: int = 0
    has_subgraph_initializers: bool = False
    templates: dict[object, bytes] = field(default_factory=lambda: {})
    """Serialized nodes with only an operator and attributes, by the `id`s of those two."""


def declare(values: Proto, name: str, type: bytes, described: Notes = ()) -> None:
    """Add to a repeated `ValueInfoProto`. `type` is what `type_bytes` gives."""
    info = values.add()
    set_text(info, "name", name)
    if type:
        info.type.MergeFromString(type)
    if described:
        write_notes(info, described)


def set_values(proto: Proto, inputs: Sequence[str], outputs: Sequence[str]) -> None:
    """Name the inputs and outputs of a node or a function."""
    try:
        proto.input.extend(inputs)
        proto.output.extend(outputs)
    except ValueError:  # A name is not UTF-8.
        set_texts(proto, "input", inputs)
        set_texts(proto, "output", outputs)


def value_notes(value: SSAValue) -> Notes:
    found = origin_of(value).notes
    return notes_about(found, about("value", name_of(value))) if found else ()


class Graph:
    """A `GraphProto`, or a `FunctionProto`, that is being filled."""

    def __init__(self, proto: Proto, is_function: bool = False) -> None:
        self.proto = proto
        self.is_function = is_function
        self.add_node: Callable[[], Proto] = proto.node.add
        self.stored: dict[str, Any] = {}
        """The value of each initializer, by its name."""
        self.value_infos: dict[SSAValue, tuple[str, bytes, Notes]] = {}

    def write_value_infos(self, interface: Iterable[SSAValue]) -> None:
        """Leave out the values of the `interface`, which are described there."""
        for value in interface:
            self.value_infos.pop(value, None)
        if self.value_infos:
            infos = self.proto.value_info
            for name, type, described in self.value_infos.values():
                declare(infos, name, type, described)
