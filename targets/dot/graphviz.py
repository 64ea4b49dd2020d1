"""A picture in Graphviz's language, and as Graphviz renders it."""

import subprocess
from collections.abc import Iterable, Mapping

from ...dialects.diagnostics import OutputDiagnostic
from ._picture import Box, Picture, Vertex

MOST_RENDERED_NODES = 3000
"""The time that `dot` takes grows much faster than the graph."""

Styles = Mapping[str, Mapping[str, str]]

_HEAD = """digraph {
graph [fontname="Helvetica", fontsize=11, labeljust=l, nodesep=0.25, ranksep=0.25, newrank=true]
node [fontname="Helvetica", fontsize=11, shape=box, style="filled,rounded", fillcolor=white, \
color="#555555", height=0.25, width=0.4, margin="0.1,0.04"]
edge [fontname="Helvetica", fontsize=10, color="#555555", arrowsize=0.7]"""
_RED, _ORANGE, _BLUE = "#d00000", "#d9730d", "#2166ac"
_NODES: Styles = {
    "op": {},
    "flow": {"fillcolor": "#e4e4e4"},
    "argument": {"shape": "ellipse", "margin": "0.03,0.02"},
    "closed": {"shape": "box3d", "style": "filled"},
    "unknown": {"style": "filled,rounded,dashed"},
    "written": {"fillcolor": "#fff1bf"},
    "writer": {"fillcolor": "#ffbe73", "color": _ORANGE},
    "stray": {"color": _RED, "penwidth": "2"},
    "centre": {"peripheries": "2"},
}
_EDGES: Styles = {
    "control": {"style": "dotted", "arrowhead": "none"},
    "order": {"style": "invis"},
    "again": {"style": "dotted", "dir": "back"},
    "captured": {"style": "dashed", "color": _BLUE},
    "write": {"color": _ORANGE, "fontcolor": _ORANGE, "penwidth": "2"},
    "stray": {"color": _RED, "fontcolor": _RED, "penwidth": "2"},
}
_BOXES: Styles = {
    "function": {"style": "rounded", "color": "#bbbbbb"},
    "structure": {"style": "filled,rounded", "color": "#8aa4c0", "fillcolor": "#eaf0f7"},
    "region": {"style": "filled,rounded", "color": "#b9c8d8", "fillcolor": "white"},
}
# Graphviz reads backslash escapes and HTML entities even in a plain label.
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})


def _escaped(line: str) -> str:
    if not line.isprintable():
        line = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in line)
    return line.translate(_ESCAPES)


def _attributes(lines: Iterable[str], marks: Iterable[str], styles: Styles) -> str:
    chosen = {"label": "\\n".join(map(_escaped, lines))}
    for mark in marks:
        chosen.update(styles[mark])
    return ", ".join(f'{key}="{value}"' for key, value in chosen.items())


def _lines(picture: Picture) -> tuple[list[str], int]:
    """The lines of the file, and the number of nodes."""
    lines = [_HEAD]
    numbers: dict[Vertex, int] = {}

    def add(box: Box) -> None:
        for item in box.items:
            if isinstance(item, Vertex):
                number = numbers[item] = len(numbers)
                lines.append(f"n{number} [{_attributes(item.lines, item.marks, _NODES)}]")
            else:
                lines.append(f"subgraph cluster{len(lines)} {{")
                lines.append(f"graph [{_attributes([item.title], [item.mark], _BOXES)}]")
                add(item)
                lines.append("}")

    add(picture.root)
    for source, target, marks, label in picture.edges:
        style = (
            f" [{_attributes([label and f' {label}'], marks, _EDGES)}]" if marks or label else ""
        )
        lines.append(f"n{numbers[source]} -> n{numbers[target]}{style}")
    return [*lines, "}\n"], len(numbers)


def dot_text(picture: Picture) -> str:
    return "\n".join(_lines(picture)[0])


def svg_text(picture: Picture) -> str:
    lines, count = _lines(picture)
    if count > MOST_RENDERED_NODES:
        raise OutputDiagnostic(
            f"{count} nodes are too many to lay out (at most {MOST_RENDERED_NODES}): draw a part, "
            "as with -t 'svg{around=NAME}' or -t 'svg{depth=0}', or write a .dot file"
        )
    try:
        done = subprocess.run(
            ["dot", "-Tsvg"], input="\n".join(lines).encode(), capture_output=True
        )
    except OSError as error:
        advice = "install it, or write a .dot file"
        raise OutputDiagnostic(f"SVG needs Graphviz's dot ({error.strerror}): {advice}") from None
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip().partition("\n")[0]
        raise OutputDiagnostic(f"Graphviz failed: {cause or f'status {done.returncode}'}")
    return done.stdout.decode()
