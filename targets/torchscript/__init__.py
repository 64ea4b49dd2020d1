"""Writes TorchScript's graph text, without importing PyTorch.

`writer` prints the graphs. `_names`, `_literals` and `_tensors` spell value names, constants and
tensors as PyTorch does.
"""

from dataclasses import dataclass
from typing import IO

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.utils.target import Target

from .writer import write_text

__all__ = ["TorchScriptTarget"]


@dataclass(frozen=True)
class TorchScriptTarget(Target):
    """Prints each function as PyTorch prints a graph."""

    name = "torchscript"

    def emit(self, ctx: Context, module: ModuleOp, output: IO[str]) -> None:
        output.write(write_text(module))
