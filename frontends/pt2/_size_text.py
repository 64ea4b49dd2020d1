"""Reads the text that sympy prints for a size, such as `Mul(Integer(2), Symbol('s7'))`."""

import re
from collections.abc import Callable
from functools import reduce

from ...analysis.facts import sizes
from ...dialects.core.types import Dim

_LONGEST = 4096
_TOKEN = re.compile(
    r"Symbol\('(?P<name>\w+)'[^()]*\)|Integer\((?P<number>-?[0-9]{1,18})\)"
    r"|(?P<function>\w+)\(|(?P<end>\))|[, ]|(?P<other>.)",
    re.DOTALL,
)
_FUNCTIONS: dict[str, Callable[[Dim, Dim], Dim]] = {
    "Add": sizes.add,
    "Mul": sizes.multiply,
    "FloorDiv": sizes.floor_divide,
    "Mod": sizes.remainder,
    "PythonMod": sizes.remainder,
    "Max": sizes.maximum,
    "Min": sizes.minimum,
}


def parse_size(text: str) -> Dim:
    """The size; unknown for any text that is not plain arithmetic."""
    found: list[Dim] = []
    calls: list[tuple[str, list[Dim]]] = []
    for token in _TOKEN.finditer(text if len(text) <= _LONGEST else ""):
        if token["name"] or token["number"]:
            found.append(token["name"] or int(token["number"]))
        elif token["function"] in _FUNCTIONS:
            calls.append((token["function"], found))
            found = []
        elif token["end"] and calls and found:
            function, outer = calls.pop()
            outer.append(reduce(_FUNCTIONS[function], found))
            found = outer
        elif token.lastgroup:
            return None
    size = found[0] if len(found) == 1 and not calls else None
    return None if isinstance(size, int) and size < 0 else size
