"""The names by which users choose classes and functions."""

import difflib
import re
from collections.abc import Collection, Iterable

from xdsl.dialects.builtin import ModuleOp

from ...dialects.diagnostics import warn
from ...dialects.formats.torchscript.saved_code import SavedCode
from ...dialects.nn import FuncOp

TORCH_LAYERS = "torch-layers"

_DECORATION = re.compile(r"^__torch__\.|___torch_mangle_\d+\.")
_TORCH_LAYER = re.compile(r"torch\.(ao\.)?nn\.(\w+\.)*modules\.(?!container\.)")
_LAYER_FILE = re.compile(r"(?<=^torch\.nn\.)modules\.\w+\.")
_SEQUENTIAL = "torch.nn.modules.container.Sequential"


def plain_name(name: str) -> str:
    return _DECORATION.sub("", name)


def display_name(function: FuncOp) -> str:
    """The class of a method, or the name of any other function."""
    return plain_name(function.info.get("class") or function.function_name)


def _spellings(name: str) -> set[str]:
    """`torch.nn.modules.conv.Conv2d` is also `torch.nn.Conv2d`."""
    return {name, _LAYER_FILE.sub("", name)}


def _names_of(function: FuncOp) -> set[str]:
    info, shown = function.info, display_name(function)
    names = {*_spellings(shown), plain_name(function.function_name)}
    if "class" in info and _TORCH_LAYER.match(shown):
        names.add(TORCH_LAYERS)
    if "domain" in info and "name" in info:
        domain, name = info["domain"], info["name"]
        names |= {name, f"{domain}.{name}", f"{domain}::{name}"}
    return names


def select(module: ModuleOp, functions: Collection[FuncOp], wanted: Iterable[str]) -> set[FuncOp]:
    """The functions that the names mean. Warns of each name that means nothing."""
    names = {plain_name(name): None for name in wanted}
    if not names:
        return set()
    named = {function: _names_of(function) for function in functions}
    declared = [_spellings(plain_name(name)) for name in SavedCode.of(module).classes]
    known = {TORCH_LAYERS}.union(*named.values(), *declared)
    for name in names:
        if name not in known:
            nearest = ", ".join(_nearest(name, known))
            warn(f"no class or function is named {name}" + (nearest and f"; nearest: {nearest}"))
    return {function for function in functions if not named[function].isdisjoint(names)}


def _nearest(name: str, known: set[str]) -> list[str]:
    def likeness(candidate: str) -> float:
        ends = (candidate, candidate.rpartition(".")[2])
        return max(difflib.SequenceMatcher(None, name, end).ratio() for end in ends)

    return sorted(known - {TORCH_LAYERS} or known, key=lambda c: (-likeness(c), c))[:3]


def report_names(inlined: Iterable[FuncOp]) -> list[str]:
    return sorted({display_name(function) for function in inlined} - {_SEQUENTIAL})
