"""Writes ONNX models: binary, in ONNX's text syntax, and in protobuf's.

`writer` makes the files. `_model` builds the `ModelProto`, `_graphs` its nodes, and `_parts` holds
what the two share. `_subgraphs` knows what runtimes need of a subgraph, `versions` chooses opsets,
and `_text` prints the two text formats.
"""

from dataclasses import dataclass
from typing import IO

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.utils.target import Target

from ...dialects.diagnostics import OutputDiagnostic
from ...dialects.reference_bodies import expanded
from .writer import model_text, to_model_proto, write_model

__all__ = ["OnnxTarget", "OnnxTextTarget", "TextProtoTarget", "to_model_proto"]


@dataclass(frozen=True)
class OnnxTarget(Target):
    """Writes a binary ONNX model to `path`.

    Large weights go to a file beside it if `external-data` is true. By default they do if the
    source model's did, and they always do if the model would pass 2 GB. With `expand`, an operator
    that has a reference body is written as that body.
    """

    name = "onnx"

    path: str | None = None
    external_data: bool | None = None
    expand: bool = False

    def emit(self, ctx: Context, module: ModuleOp, output: IO[str]) -> None:
        if self.path is None:
            raise OutputDiagnostic("""a binary model needs a file: -t 'onnx{path="out.onnx"}'""")
        module = expanded(module) if self.expand else module
        write_model(module, self.path, external_data=self.external_data)


@dataclass(frozen=True)
class OnnxTextTarget(Target):
    """Prints ONNX's own text syntax, with a warning for whatever that cannot hold."""

    name = "onnxtxt"

    expand: bool = False

    def emit(self, ctx: Context, module: ModuleOp, output: IO[str]) -> None:
        output.write(model_text(expanded(module) if self.expand else module, self.name))


@dataclass(frozen=True)
class TextProtoTarget(OnnxTextTarget):
    """Prints an ONNX model in protobuf's text format."""

    name = "textproto"
