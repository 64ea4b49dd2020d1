"""How graph text spells the names of values: `x`, `x.1`, `x.2`, and plain numbers."""

import re
from collections.abc import Sequence

from xdsl.ir import Block, Operation

from ...dialects.editing import ops_of
from ...dialects.names import Namespace, Spelling
from ...dialects.nn import name_of, origin_of

_BREAKS_SYNTAX = re.compile(r"[,()%\x00-\x1f]| (?=[:=#]|$)|^ ")
_SUFFIX = re.compile(r"(?:^|\.)\d+$")


def _variant(stem: str, number: int) -> str:
    return f"{stem}.{number + 1}" if stem else str(number)


def _stem(name: str) -> str:
    return name and _SUFFIX.sub("", _BREAKS_SYNTAX.sub("_", name))


_SPELLING = Spelling(_variant, _BREAKS_SYNTAX.search, _stem)


def result_names(op: Operation) -> Sequence[str]:
    """The `name_of` each result."""
    names = origin_of(op).names
    return names if len(names) == len(op.results) else list(map(name_of, op.results))


def _source_names(graph: Block) -> list[str]:
    names = list(map(name_of, graph.args))
    pending = ops_of(graph)
    for op in pending:
        names += result_names(op)
        for region in op.regions:
            for block in region.blocks:
                names += map(name_of, block.args)
                pending += ops_of(block)
    return names


def value_names(graph: Block) -> Namespace:
    return Namespace(_SPELLING, wanted=lambda: _source_names(graph))
