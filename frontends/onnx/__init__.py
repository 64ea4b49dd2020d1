"""Reads ONNX models: binary, in ONNX's text syntax, and in protobuf's.

`_parsing` makes a `ModelProto` of a file, while `_tensor_locator` leaves large tensors where they
are. `reader` makes a module of the model, and `_graphs` a block of each graph. `_sorting` orders
nodes that are out of order.
"""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.utils.frontend import Frontend

from ..parse_errors import as_parse_errors
from .reader import read_model

__all__ = ["OnnxFrontend", "OnnxTextFrontend", "TextProtoFrontend"]


def _is_whole_file(stream: IO[bytes], name: str) -> bool:
    try:
        status = os.fstat(stream.fileno())
        return (
            os.path.isfile(name) and os.path.samestat(status, os.stat(name)) and not stream.tell()
        )
    except (OSError, ValueError):
        return False


@dataclass(frozen=True)
class OnnxFrontend(Frontend):
    """Reads a binary ONNX model. Large weights stay in their files."""

    name = "onnx"

    @as_parse_errors()
    def parse(self, ctx: Context, input: IO[bytes], input_name: str) -> ModuleOp:
        source = Path(input_name) if _is_whole_file(input, input_name) else input.read()
        return read_model(source, input_name, self.name)


@dataclass(frozen=True)
class OnnxTextFrontend(OnnxFrontend):
    """Reads a model in ONNX's own text syntax."""

    name = "onnxtxt"


@dataclass(frozen=True)
class TextProtoFrontend(OnnxFrontend):
    """Reads an ONNX model in protobuf's text format."""

    name = "textproto"
