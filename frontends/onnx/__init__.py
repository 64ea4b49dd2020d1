"""Reads ONNX models: binary, in ONNX's text syntax, and in protobuf's.

`_parsing` makes a `ModelProto` of a file, while `_tensor_locator` leaves large tensors where they
are. `reader` makes a module of the model, and `_graphs` a block of each graph. `_sorting` orders
nodes that are out of order.
"""

from dataclasses import dataclass
from typing import IO

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.utils.frontend import Frontend

from ..parse_errors import as_parse_errors
from ..streams import source_of
from .reader import read_model

__all__ = ["OnnxFrontend", "OnnxTextFrontend", "TextProtoFrontend"]


@dataclass(frozen=True)
class OnnxFrontend(Frontend):
    """Reads a binary ONNX model. Large weights stay in their files."""

    name = "onnx"

    @as_parse_errors()
    def parse(self, ctx: Context, input: IO[bytes], input_name: str) -> ModuleOp:
        return read_model(source_of(input, input_name), input_name, self.name)


@dataclass(frozen=True)
class OnnxTextFrontend(OnnxFrontend):
    """Reads a model in ONNX's own text syntax."""

    name = "onnxtxt"


@dataclass(frozen=True)
class TextProtoFrontend(OnnxFrontend):
    """Reads an ONNX model in protobuf's text format."""

    name = "textproto"
