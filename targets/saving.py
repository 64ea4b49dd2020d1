"""Chooses the writer for a path. Each is imported when it is needed."""

import os
from pathlib import Path
from typing import Literal, cast

from xdsl.dialects.builtin import ModuleOp

from ..dialects.diagnostics import OutputDiagnostic
from ..dialects.formats.extensions import EXTENSIONS
from .files import write_text_file

_EXTENSIONS = {**EXTENSIONS, ".dot": "dot", ".gv": "dot", ".svg": "svg"}
FORMATS = tuple(dict.fromkeys(_EXTENSIONS.values()))


def named_format(path: str | os.PathLike[str]) -> str | None:
    return _EXTENSIONS.get(Path(path).suffix.lower())


def format_for(path: str | os.PathLike[str]) -> str:
    if (format := named_format(path)) is None:
        known = ", ".join(f".{name}" for name in FORMATS)
        raise OutputDiagnostic(f"cannot tell the format: expected one of {known}", os.fspath(path))
    return format


def write_as(format: str, module: ModuleOp, path: str | os.PathLike[str]) -> None:
    if format == "torchscript":
        from .torchscript.writer import write_text

        write_text_file(path, write_text(module))
    elif format == "mlir":
        from .mlir import write_mlir

        write_mlir(module, Path(path))
    elif format == "pt":
        from .pt.writer import write_saved

        write_saved(module, Path(path))
    elif format in ("dot", "svg"):
        from .dot.drawing import draw
        from .dot.graphviz import dot_text, svg_text

        write_text_file(path, (dot_text if format == "dot" else svg_text)(draw(module)))
    else:
        from .onnx.writer import write_model

        write_model(module, Path(path), cast(Literal["onnx", "onnxtxt", "textproto"], format))
