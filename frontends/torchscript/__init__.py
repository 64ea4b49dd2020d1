"""Reads TorchScript's graph text.

`_lines` finds the graph in whatever was pasted around it, `_syntax` and `_literals` parse it,
and `reader` builds the ops. `_old_operands` brings the operands of old dumps up to date.
"""

from dataclasses import dataclass
from typing import IO

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.utils.frontend import Frontend

from ..decoding import decode
from ..detection import detect
from ..parse_errors import as_parse_errors

__all__ = ["TorchScriptFrontend"]


@dataclass(frozen=True)
class TorchScriptFrontend(Frontend):
    """Reads what `print(module.inlined_graph)` prints."""

    name = "torchscript"

    @as_parse_errors()
    def parse(self, ctx: Context, input: IO[bytes], input_name: str) -> ModuleOp:
        from .reader import read_text

        data = input.read()
        if detect(data) == "pt":  # Some exporters give saved models this extension.
            from ..loading import read_as

            return read_as("pt", data, input_name, ctx)
        return read_text(decode(data, input_name), input_name)
