"""MLIR text, with the locations that hold names and source positions."""

import os
from io import StringIO

from xdsl.dialects.builtin import ModuleOp
from xdsl.printer import Printer

from ..dialects._ir import paused_gc
from ._files import write_text_file


@paused_gc()
def mlir_text(module: ModuleOp, *, locations: bool = True, generic: bool = False) -> str:
    text = StringIO()
    printer = Printer(text, print_generic_format=generic, print_debuginfo=locations)
    printer.print_op(module)
    return text.getvalue() + "\n"


def write_mlir(module: ModuleOp, path: str | os.PathLike[str], *, generic: bool = False) -> None:
    write_text_file(path, mlir_text(module, generic=generic))
