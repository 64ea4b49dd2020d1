"""How graph text spells the names of values: `x`, `x.1`, `x.2`, and plain numbers."""

import re

from xdsl.ir import Block

from ...dialects.editing import ops_of, ops_under
from ...dialects.names import Namespace, Spelling
from ...dialects.nn import name_of

_BREAKS_SYNTAX = re.compile(r"[,()%\x00-\x1f]| (?=[:=#]|$)|^ ")
_SUFFIX = re.compile(r"(?:^|\.)\d+$")


def _variant(stem: str, number: int) -> str:
    return f"{stem}.{number + 1}" if stem else str(number)


def _stem(name: str) -> str:
    return name and _SUFFIX.sub("", _BREAKS_SYNTAX.sub("_", name))


_SPELLING = Spelling(_variant, _BREAKS_SYNTAX.search, _stem)


def _source_names(graph: Block) -> set[str]:
    names = set(map(name_of, graph.args))
    for outer in ops_of(graph):
        for op in (outer, *ops_under(outer)) if outer.regions else (outer,):
            names.update(map(name_of, op.results))
            for region in op.regions:
                names.update(name_of(arg) for block in region.blocks for arg in block.args)
    return names


def value_names(graph: Block) -> Namespace:
    return Namespace(_SPELLING, wanted=lambda: _source_names(graph))
