"""Reads saved TorchScript models, and live modules, functions and graphs.

`_archive` opens the file, and `_unpickle` reads its objects as plain data. `reader` has PyTorch
compile the saved code, from a `_hollow` copy if the weights are large. `_graphs` makes functions of
the resulting graphs, and `_constants` makes literals of the values in them.
"""

from dataclasses import dataclass
from typing import IO

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.utils.frontend import Frontend

from .reader import read_saved

__all__ = ["SavedModelFrontend"]


@dataclass(frozen=True)
class SavedModelFrontend(Frontend):
    """Reads a scripted, traced or frozen model, as `torch.jit.save` writes it."""

    name = "pt"

    def parse(self, ctx: Context, input: IO[bytes], input_name: str) -> ModuleOp:
        return read_saved(input.read(), input_name)
