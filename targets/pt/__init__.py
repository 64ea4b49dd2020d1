"""Saved TorchScript models.

Such an archive holds Python-like source and pickles. `_program` decides what goes in, `_source`
prints each function with the help of `_operators` and `_spelling`, and `writer` zips it all and
has PyTorch load it as a check.
"""

from dataclasses import dataclass
from typing import IO

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.utils.target import Target

from ...dialects.diagnostics import OutputDiagnostic
from .writer import write_saved

__all__ = ["SavedModelTarget"]


@dataclass(frozen=True)
class SavedModelTarget(Target):
    """Writes a file that `torch.jit.load` opens to `path`."""

    name = "pt"

    path: str | None = None

    def emit(self, ctx: Context, module: ModuleOp, output: IO[str]) -> None:
        if self.path is None:
            raise OutputDiagnostic("""a saved model needs a file: -t 'pt{path="out.pt"}'""")
        write_saved(module, self.path)
