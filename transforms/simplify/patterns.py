"""The names of the patterns, and the rules that make them up."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

from ...dialects.diagnostics import InputDiagnostic

if TYPE_CHECKING:
    from ._editor import Editor

PATTERN_NAMES = (
    "cse",
    "dce",
    "types",
    "fold",
    "no-op",
    "clone",
    "containers",
    "known-condition",
    "negated-condition",
    "same-results",
    "unused-results",
    "trip-count",
    "constant-carried",
    "hoist-common",
    "hoist-invariant",
    "shapes",
    "combine",
    "fuse",
)
EXACT_PATTERNS = tuple(name for name in PATTERN_NAMES if name != "fuse")
"""These keep every bit of the results, and are what runs where no pattern is named."""
STRUCTURAL = frozenset(("cse", "dce", "unused-results"))
"""These need no rules and no inference."""

FOLD_LIMIT = 1024

ANY_KIND = "*"

Rewrite = Callable[[Any, "Editor"], bool]
"""Says whether it changed anything. It may add ops before the given one, and may remove it.

It makes every change through the editor.
"""


class Rule(NamedTuple):
    """One rewrite, with the pattern that it belongs to and the ops that it is tried on."""

    name: str
    """That of its function, with hyphens. It is public."""
    pattern: str
    kinds: Sequence[str]
    """Operator kinds, op names such as `nn.if`, or `ANY_KIND`."""
    rewrite: Rewrite
    early: bool = False
    """For an op with regions: runs before they are simplified, rather than after."""


_RULE_MODULES = (
    "_onnx_no_ops",
    "_fold",
    "_hoist",
    "_branches",
    "_loops",
    "_torch",
    "_onnx_shapes",
    "_onnx_combine",
    "_onnx_sequences",
    "_onnx_padding",
    "_onnx_layers",
)
_registered: dict[str, list[Rule]] = {}


def rule(pattern: str, *kinds: str, early: bool = False) -> Callable[[Rewrite], Rewrite]:
    """Add a rule to the pass, and to the `Simplify` patterns."""

    def register(rewrite: Rewrite) -> Rewrite:
        module = rewrite.__module__.rpartition(".")[2]
        name = rewrite.__name__.replace("_", "-")
        _registered.setdefault(module, []).append(Rule(name, pattern, kinds, rewrite, early))
        return rewrite

    return register


@cache
def all_rules() -> tuple[Rule, ...]:
    """The rules, in the order in which they are tried."""
    for module in _RULE_MODULES:
        import_module(f".{module}", __package__)
    return tuple(found for module in _RULE_MODULES for found in _registered[module])


def rules_of(names: Collection[str]) -> list[Rule]:
    """The rules with these names, and those of the patterns with these names."""
    if STRUCTURAL.issuperset(names):
        return []
    return [found for found in all_rules() if found.pattern in names or found.name in names]


class Dispatch(dict[str, list[Rewrite]]):
    """The rewrites to try on each kind of op."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        super().__init__()
        self._rules = rules

    def __missing__(self, kind: str) -> list[Rewrite]:
        self[kind] = [found.rewrite for found in self.rules_for(kind)]
        return self[kind]

    def rules_for(self, kind: str) -> list[Rule]:
        return [found for found in self._rules if kind in found.kinds or ANY_KIND in found.kinds]


def check_options(names: Collection[str], fold_limit: int) -> None:
    if fold_limit < 0:
        raise InputDiagnostic("fold-limit cannot be negative")
    for name in names:
        if name not in PATTERN_NAMES:
            known = ", ".join(PATTERN_NAMES)
            raise InputDiagnostic(f"there is no pattern {name!r}; the patterns are: {known}")
