"""Files out: a package or module for each format, and `save`, which chooses by extension.

`torchscript` writes graph text, `pt` saved models, `onnx` ONNX models, `mlir` this dialect,
`torch_mlir` the input of torch-mlir and IREE, and `dot` pictures. `files` sees to it that a failure
leaves no half-written file. A target runs no pass.
"""

import os

from xdsl.dialects.builtin import ModuleOp

__all__ = ["save"]


def save(module: ModuleOp, path: str | os.PathLike[str]) -> None:
    """Write a module in the format that the extension of `path` names.

    The extensions are `.torchscript`, `.pt`, `.onnx`, `.onnxtxt`, `.textproto`, `.mlir`, `.dot` and
    `.svg`. An existing file is replaced only by a complete result. A failure raises
    `OutputDiagnostic`.
    """
    from .saving import format_for, write_as

    write_as(format_for(path), module, path)
