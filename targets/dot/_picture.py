"""What a picture holds: nodes in nested boxes, and edges."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from ...dialects.core.origins import source_name
from ...dialects.diagnostics import OutputDiagnostic, nearest


@dataclass(eq=False)
class Vertex:
    """A node of the picture."""

    lines: list[str]
    marks: list[str]
    """Names of styles. A later one overrides an earlier one."""


@dataclass(eq=False)
class Box:
    """A frame around nodes and further boxes."""

    title: str
    mark: str
    items: list[Vertex | Box] = field(default_factory=list["Vertex | Box"])


class Edge(NamedTuple):
    """An arrow from one node to another."""

    source: Vertex
    target: Vertex
    marks: tuple[str, ...] = ()
    label: str = ""


class Picture:
    """All that is drawn."""

    def __init__(self) -> None:
        self.root = Box("", "")
        self.edges: list[Edge] = []
        self.named: dict[str, list[Vertex]] = {}
        """The nodes that show each value, by the value's name."""

    def crop(self, name: str, radius: int) -> None:
        """Keep the nodes that are at most `radius` edges from the value called `name`."""
        centres = self._find(name)
        neighbours: dict[Vertex, list[Vertex]] = {}
        for source, target, marks, _ in self.edges:
            if "order" not in marks:
                neighbours.setdefault(source, []).append(target)
                neighbours.setdefault(target, []).append(source)
        kept, rim = set(centres), set(centres)
        while radius and rim:
            rim = {other for node in rim for other in neighbours.get(node, ())} - kept
            kept |= rim
            radius -= 1
        for node in rim:
            if hidden := set(neighbours.get(node, ())) - kept:
                node.lines.append(f"({len(hidden)} more not drawn)")
        for node in centres:
            node.marks.append("centre")
        self.edges = [edge for edge in self.edges if edge.source in kept and edge.target in kept]
        _prune(self.root, kept)

    def _find(self, name: str) -> list[Vertex]:
        """The nodes of the value called `name`, which may lack a suffix such as `.1`."""
        if name in self.named:
            return self.named[name]
        found = [n for key, nodes in self.named.items() if source_name(key) == name for n in nodes]
        if not found:
            close = nearest(name, self.named)
            hint = f"; did you mean {close}?" if close else ""
            raise OutputDiagnostic(f"cannot draw around {name!r}: no value has that name{hint}")
        return found


def _prune(box: Box, kept: set[Vertex]) -> bool:
    box.items = [i for i in box.items if (_prune(i, kept) if isinstance(i, Box) else i in kept)]
    return bool(box.items)
