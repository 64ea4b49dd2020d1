"""The structure of graph text: graphs, blocks and nodes, with their parts still as strings."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

from ...dialects.core.limits import MAX_DEPTH
from ...dialects.diagnostics import InputDiagnostic
from ...dialects.nn import Origin
from ..detection import GRAPH_HEADER, NODE_MARK
from ._lines import STRING, Lines

PYTHON_OP = "prim::PythonOp"

_KIND = r"[\w.]++::[\w.:-]++"
_ATTRIBUTES = rf'(?:\[((?:[^"\]]++|{STRING}|\](?! *\())*+)\])?'
_OPERANDS = r" *\( *(%[^()]*+|)\)"
_TAIL = r"(?:, scope: ?(.*?)(?= #|$))?(?: *# (.*?:\d+:\d+)(?: .*)?| *(?:#|//|<-).*)?"
_COMMON_NODE = re.compile(
    r"%([^ ]++) : ([^%=]+?) = (\w++::\w++)(?:\[([^\]]*+)\])?\((%[^()]*+|)\)"
    r"(?: # ([^ ]*:\d++:\d++))?"
)
_APPLICATION = re.compile(rf"({_KIND}){_ATTRIBUTES}{_OPERANDS}{_TAIL}")
_PYTHON_CALL = re.compile(rf"\^([^\[(]*+){_ATTRIBUTES}\((.*?)\){_OPERANDS}{_TAIL}")
_ASSIGNMENT = re.compile(rf"(|%.*?)= *(?={_KIND}|\^)|(?={_KIND})")
_BLOCK = re.compile(r"block(\d+) *\((.*)\) *[:{](?: *(?:#|//|<-).*)?")
_END = re.compile(r"""(->|return) *\( *(%[^()]*|)\)(?: *(?:[;}#`'"]|//|<-).*)?""")
_SECTION = re.compile(rf"with ({_KIND}) = (graph *\(.*)")
_HEADER_END = re.compile(r"\) *[:{](?: *(?://|<-).*)?$")
_NUMBERED_KIND = re.compile(r"(.+)_\d+")
_NEXT_DEFINITION = re.compile(r"[, ](?=%)")
_LOOSE_DEFINITION = re.compile(r"(.+?)(?<!:):(?= |[A-Za-z(])(.*)")
_ELLIPSIS = re.compile(r"[.…⋮]{3}|…|⋮")


@dataclass(slots=True)
class Body:
    """A graph or a block."""

    origin: Origin
    arguments: list[tuple[str, str, Origin]]
    """The name, type and place of each argument."""
    nodes: list[Node]
    results: str = ""
    end: Origin | None = None


@dataclass(slots=True)
class Node:
    """One line of graph text, with the blocks under it."""

    origin: Origin
    """Where the node is, with the names of its results."""
    types: tuple[str, ...]
    kind: str
    attributes: str | None
    operands: str
    blocks: tuple[Body, ...] = ()
    section: Body | None = None
    python: tuple[str, str] | None = None
    """The name and the other arguments of a Python call."""


def graphs(lines: Lines) -> Iterator[Body]:
    while (header := lines.next_graph()) is not None:
        if re.search(r"\bwith \S+ = $", lines.lines[lines.number - 1][: lines.column - 1]):
            raise lines.error("no node of the graph above refers to this subgraph")
        yield _graph(lines, header, 0)
        if re.match(r"%.* = \S+::|= \S+::|block\d+\(|-> \(|return \(", lines.peek()):
            lines.next()
            raise lines.error("the graph above has already returned")


def _definitions(text: str) -> list[tuple[str, str]]:
    """The names and types in `%a : T, %b : T`. A missing type means Tensor."""
    found: list[tuple[str, str]] = []
    for item in _NEXT_DEFINITION.split(text):
        if not (item := item.strip(", ")):
            continue
        name, separator, type = item.partition(" : ")
        if not separator:
            loose = _LOOSE_DEFINITION.fullmatch(item)
            name, type = loose.groups() if loose else (item, "Tensor")
        if len(name) < 2 or name[0] != "%" or re.search(r"[,()]| :", name):
            raise ValueError(f"expected `%name : type`, found {item[:40]!r}")
        if type == "Tensor" and not separator and " " in name:
            raise ValueError(f"expected ` : ` between a name and its type in {item[:40]!r}")
        found.append((name[1:].rstrip(), type.strip()))
    return found


def _arguments(lines: Lines, text: str) -> list[tuple[str, str, Origin]]:
    here = lines.here()
    try:
        return [(name, type, here.named(name)) for name, type in _definitions(text)]
    except ValueError as error:
        raise lines.error(str(error)) from None


def _header(lines: Lines, first: str) -> Body:
    body = Body(lines.here(), [], [])
    line = first.partition("(")[2]
    while True:
        line = line.partition(" #")[0].rstrip()
        if end := _HEADER_END.search(line):
            body.arguments += _arguments(lines, line[: end.start()])
            return body
        if NODE_MARK.search(line) or line.startswith("return"):
            raise lines.error("the graph's inputs do not end with `):`")
        body.arguments += _arguments(lines, line)
        if (following := lines.next()) is None:
            raise lines.error("the text ends among the graph's inputs")
        line = following


def _graph(lines: Lines, header: str, depth: int) -> Body:
    """A graph, and the `with` sections that follow it."""
    graph = _header(lines, header)
    numbered: list[tuple[Node, int]] = []
    _nodes(lines, graph, depth, numbered)
    if lines.peek() == "}":
        lines.next()
    for node, node_depth in numbered:
        section = _SECTION.match(lines.peek())
        if section and section[1] == node.kind:
            lines.next()
            node.kind = node.kind.rpartition("_")[0]
            _check_depth(lines, node_depth + 1)
            node.section = _graph(lines, section[2], node_depth + 1)
        elif node.kind.startswith("prim::"):
            message = f"the subgraph is missing: expected `with {node.kind} = graph(` below"
            raise InputDiagnostic(message, node.origin)
    return graph


def _check_depth(lines: Lines, depth: int) -> None:
    if depth > MAX_DEPTH:
        raise lines.error(f"blocks nest more than {MAX_DEPTH} deep")


def _nodes(lines: Lines, graph: Body, depth: int, numbered: list[tuple[Node, int]]) -> None:
    """Read through `return`. Nodes that may have a `with` section are added to `numbered`."""
    body, file = graph, lines.file
    outer: list[Body] = []
    while (line := lines.next()) is not None:
        if common := _COMMON_NODE.fullmatch(line):
            name, type, kind, attributes, operands, source = common.groups()
            origin = Origin((name,), file, lines.number, lines.column, source or "")
            node = Node(origin, (type,), kind, attributes, operands)
        elif end := _END.fullmatch(line):
            if (end[1] == "->") != bool(outer):
                raise _misplaced_end(lines, body, bool(outer))
            body.results, body.end = end[2], lines.here()
            if not outer:
                return
            body = outer.pop()
            continue
        elif block := _BLOCK.fullmatch(line):
            if not body.nodes or block[1] != str(len(body.nodes[-1].blocks)):
                raise lines.error(f"block{block[1]} is out of place: a line before it is missing")
            outer.append(body)
            _check_depth(lines, depth + len(outer))
            body = Body(lines.here(), _arguments(lines, block[2]), [])
            outer[-1].nodes[-1].blocks += (body,)
            continue
        elif line == "}":
            continue
        else:
            node = _node(lines, line)
        body.nodes.append(node)
        if node.kind[-1].isdigit() and _NUMBERED_KIND.fullmatch(node.kind):
            numbered.append((node, depth + len(outer)))
    closer = "-> (...)" if outer else "return (...)"
    raise lines.error(f"the text ends here, before the `{closer}` of line {body.origin.line}")


def _misplaced_end(lines: Lines, body: Body, in_block: bool) -> InputDiagnostic:
    if in_block:
        return lines.error(f"expected `-> (...)` to end the block of line {body.origin.line}")
    return lines.error("`->` ends a block, but none is open")


def _node(lines: Lines, line: str) -> Node:
    if not (assignment := _ASSIGNMENT.match(line)):
        raise lines.error(_what_is_wrong(line))
    try:
        results = _definitions(assignment[1] or "")
    except ValueError as error:
        raise lines.error(str(error)) from None
    python = None
    if call := _PYTHON_CALL.fullmatch(line, assignment.end()):
        name, attributes, scalars, operands, scope, source = call.groups()
        kind, python = PYTHON_OP, (name, scalars)
    elif application := _APPLICATION.fullmatch(line, assignment.end()):
        kind, attributes, operands, scope, source = application.groups()
    else:
        at = lines.here()._replace(column=lines.column + assignment.end())
        raise InputDiagnostic("expected `namespace::name[attributes](%operands)`", at)
    scope = (scope or "").rstrip()
    names, types = tuple(name for name, _ in results), tuple(type for _, type in results)
    origin = Origin(names, lines.file, lines.number, lines.column, source or "", scope)
    return Node(origin, types, kind, attributes, operands, python=python)


def _what_is_wrong(line: str) -> str:
    if _ELLIPSIS.search(line) and not line.startswith("%"):
        return "part of the graph was left out here; the whole text is needed"
    if GRAPH_HEADER.search(line):
        return "a graph starts before the one above has returned"
    if line.startswith(("return", "->")):
        return "expected values in parentheses, as in `(%a, %b)`"
    if line.startswith("block"):
        return "expected `block0(%name : type):`"
    return "expected a node, as in `%y : Tensor = aten::relu(%x)`"
