"""ONNX graphs as the MLIR that torch-mlir and IREE take.

`_writer` walks the entry function, `_text` collects the lines, and `_spelling` writes types,
tensors and attributes. `_scans` brings a `Scan` into the one form that IREE gets right.
Neither torch-mlir nor IREE is imported.
"""

from dataclasses import dataclass
from typing import IO

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.utils.target import Target

from ...dialects.editing import paused_gc
from ._writer import module_parts

__all__ = ["TorchMlirTarget"]


@dataclass(frozen=True)
class TorchMlirTarget(Target):
    """Prints `torch.operator "onnx.*"` ops on `!torch.vtensor`, as torch-mlir's importer does."""

    name = "torch-mlir"

    @paused_gc()
    def emit(self, ctx: Context, module: ModuleOp, output: IO[str]) -> None:
        output.writelines(module_parts(module))
