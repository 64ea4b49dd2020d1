"""Unique names for the values of one graph, which keep the source's where they can."""

import re
from functools import cached_property

from xdsl.ir import Block

from ...dialects.editing import ops_of, ops_under
from ...dialects.nn import name_of

_BREAKS_SYNTAX = re.compile(r"[,()%\x00-\x1f]| (?=[:=#]|$)|^ ")
_SUFFIX = re.compile(r"(?:^|\.)\d+$")


class Names:
    def __init__(self, graph: Block) -> None:
        self._graph = graph
        self._taken: set[str] = set()
        self._next_number: dict[str, int] = {}

    @cached_property
    def _wanted(self) -> set[str]:
        """A new name must not be one that a later value has in the source."""
        wanted = set(map(name_of, self._graph.args))
        for outer in ops_of(self._graph):
            for op in (outer, *ops_under(outer)) if outer.regions else (outer,):
                wanted.update(map(name_of, op.results))
                for region in op.regions:
                    wanted.update(name_of(arg) for block in region.blocks for arg in block.args)
        return wanted

    def claim(self, name: str) -> str:
        """`name`, or one like it if it is empty, taken or unfit for the text."""
        if not name or name in self._taken or _BREAKS_SYNTAX.search(name):
            name = self._invent(name)
        self._taken.add(name)
        return name

    def _invent(self, like: str) -> str:
        stem = _SUFFIX.sub("", _BREAKS_SYNTAX.sub("_", like)) if like else ""
        prefix = stem and stem + "."
        number = self._next_number.get(stem, 1 if stem else 0)
        while (name := f"{prefix}{number}") in self._wanted or name in self._taken:
            number += 1
        self._next_number[stem] = number + 1
        return name
