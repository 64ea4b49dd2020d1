"""Pictures of graphs, in Graphviz's language or rendered by it.

`drawing` turns a module into a `_picture` of nodes, boxes and edges, with texts from `_labels`.
`graphviz` prints that picture, and runs `dot` on it.
"""

from dataclasses import dataclass
from typing import IO

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.utils.target import Target

from ...dialects.diagnostics import InputDiagnostic
from ...dialects.editing import paused_gc
from ._picture import Picture
from .drawing import draw
from .graphviz import dot_text, svg_text

__all__ = ["DotTarget", "SvgTarget"]


@dataclass(frozen=True)
class DotTarget(Target):
    """Prints a picture of the module in Graphviz's DOT language."""

    name = "dot"

    depth: int | None = None
    """How many levels of regions are opened. A deeper branch or loop is one node."""
    around: str | int | None = None
    """The name of a value, of which only the neighbourhood is drawn."""
    radius: int = 2
    """How many edges that neighbourhood reaches."""
    function: str | None = None
    """The one function to draw."""

    def _picture(self, module: ModuleOp) -> Picture:
        if self.radius < 0 or (self.depth or 0) < 0:
            raise InputDiagnostic(f"the depth and the radius of {self.name} cannot be negative")
        picture = draw(module, self.depth, self.function)
        if self.around is not None:
            picture.crop(str(self.around).removeprefix("%"), self.radius)
        return picture

    @paused_gc()
    def emit(self, ctx: Context, module: ModuleOp, output: IO[str]) -> None:
        output.write(dot_text(self._picture(module)))


@dataclass(frozen=True)
class SvgTarget(DotTarget):
    """Prints the same picture as SVG, laid out by Graphviz's `dot` program."""

    name = "svg"

    @paused_gc()
    def emit(self, ctx: Context, module: ModuleOp, output: IO[str]) -> None:
        output.write(svg_text(self._picture(module)))
