"""Reads the programs of `torch.export`: `.pt2` archives, and live `ExportedProgram`s.

`archive` and `_live` each give a `program`, which is plain data. `_saved_graphs` decodes the graphs
of an archive, `_size_text` their sizes, and `nesting` has the shape of arguments and results.

`reader` makes of a program the method of a module, as if it had been scripted. `_objects` builds
that module and `_interface` the signature. `_graphs` walks the nodes, and emits through `_builder`
what `_operators`, `_numbers`, `_control_flow`, `_functionalized` and `_autocast` make of each.
"""

from dataclasses import dataclass
from typing import IO

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.utils.frontend import Frontend

from ..parse_errors import as_parse_errors
from ..streams import source_of
from .reader import read_exported

__all__ = ["ExportedProgramFrontend"]


@dataclass(frozen=True)
class ExportedProgramFrontend(Frontend):
    """Reads an archive that `torch.export.save` wrote. Large weights stay in the file."""

    name = "pt2"

    @as_parse_errors()
    def parse(self, ctx: Context, input: IO[bytes], input_name: str) -> ModuleOp:
        return read_exported(source_of(input, input_name), input_name)
