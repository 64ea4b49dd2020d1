"""One overload of a PyTorch operator, parsed from its schema string."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import Any, NamedTuple

from ..formats.torchscript.scanner import Scanner
from . import corrections

Pattern = tuple[Any, ...]
"""A type in a schema: its head, such as "Tensor", "[]", "?" or "Dict", then its parameters."""

TYPE_VARIABLES = ("t", "t1", "t2", "tVal")

_INT_SPELLINGS = ("SymInt", "ScalarType", "Layout", "MemoryFormat", "QScheme", "DeviceIndex")
_HEADS = {**dict.fromkeys(_INT_SPELLINGS, "int"), "SymBool": "bool", "SymFloat": "float"}
_GENERIC = ("Dict", "Future", "RRef", "Await", "Union")
_NAME = re.compile(r"\s*([\w.]+::\w+)(?:\.(\w+))?\s*\(")
_WORD = re.compile(r"\s*([\w.]+)")
_SUFFIX = re.compile(r"\?|\[(\d*)\]|\([^()]*\)")
_DEFAULT = re.compile(r"""\s*=\s*("(?:\\.|[^"\\])*"|'[^']*'|\[[^\]]*\]|[^,)]+)""")


class Argument(NamedTuple):
    """An argument or a result."""

    name: str
    pattern: Pattern
    alias: str
    """The alias annotation without its parentheses, such as "a!"."""
    default: str | None = None
    keyword_only: bool = False
    length: int | None = None
    """N in `int[N]`, to which a single integer is repeated."""


class _Reader(Scanner):
    """Reads the arguments and results in the text of a schema."""

    def arguments(self) -> tuple[list[Argument], bool]:
        """Read through the closing parenthesis; also say whether the list ends in `...`."""
        found: list[Argument] = []
        keyword_only = variadic = False
        while not self.take(")"):
            if self.take("*"):
                keyword_only = True
            elif self.take("..."):
                variadic = True
            else:
                found.append(self.argument(keyword_only))
            self.take(",")
        return found, variadic

    def argument(self, keyword_only: bool = False) -> Argument:
        if self.take("("):
            pattern: Pattern = ("()", *(item.pattern for item in self.arguments()[0]))
        elif word := self.match(_WORD):
            pattern = (_HEADS.get(word[1], word[1]),)
            if word[1] in _GENERIC and self.take("("):
                pattern += tuple(item.pattern for item in self.arguments()[0])
        else:
            raise ValueError(f"expected a type at column {self.position + 1}")
        alias, length = "", None
        while suffix := self.match(_SUFFIX):
            if suffix[0][0] == "(":
                alias += suffix[0][1:-1]
            else:
                pattern = ("?" if suffix[0] == "?" else "[]", pattern)
                length = int(suffix[1]) if suffix[1] else length
        name, default = self.match(_WORD), self.match(_DEFAULT)
        return Argument(
            name[1] if name else "", pattern, alias, default and default[1], keyword_only, length
        )


def mentions(pattern: Pattern, heads: Collection[str]) -> bool:
    return pattern[0] in heads or any(mentions(inner, heads) for inner in pattern[1:])


class Schema:
    """What an overload takes, returns, writes and aliases, with the known corrections applied."""

    def __init__(self, text: str, tags: Collection[str] = ()) -> None:
        if not (name := _NAME.match(text)):
            raise ValueError("expected `namespace::name(`")
        reader = _Reader(text, name.end())
        self.text = text
        self.kind: str = name[1]
        self.overload: str = name[2] or ""
        self.arguments, self.variadic = reader.arguments()
        if not reader.take("->"):
            raise ValueError("expected `->`")
        if reader.take("..."):
            self.returns, self.variadic_returns = list[Argument](), True
        elif reader.take("("):
            self.returns, self.variadic_returns = reader.arguments()
        else:
            self.returns, self.variadic_returns = [reader.argument()], False
        self.position = {argument.name: index for index, argument in enumerate(self.arguments)}

        kind = self.kind
        self.writes = tuple(
            index
            for index, argument in enumerate(self.arguments)
            if "!" in argument.alias and (kind, argument.name) not in corrections.NOT_WRITTEN
        )
        """The operands that are always written."""
        self.writes_statistics = kind in corrections.UNDECLARED_WRITES
        self.is_generic = any(mentions(a.pattern, TYPE_VARIABLES) for a in self.arguments)
        takes_tensor = self.variadic or any(a.pattern == ("Tensor",) for a in self.arguments[:1])
        self.is_view = kind in corrections.VIEWS and takes_tensor and not self.writes
        """Whether the results always view the first operand."""
        declared = not self.is_generic and any(result.alias for result in self.returns)
        self.may_alias = (declared or kind in corrections.UNDECLARED_ALIASES) and not (
            self.writes or self.is_view
        )
        """Whether a result may be an operand, a view of one, or a copy."""
        self.is_pointwise = "pointwise" in tags
        self.resizes_to_contiguous = "generated" in tags or kind in corrections.CONTIGUOUS_RESIZES
        """Whether a tensor that it resizes ends up contiguous, not laid out as the pure result."""
        tagged = "random" in tags and kind not in corrections.NOT_RANDOM
        self.is_random = tagged or kind in corrections.RANDOM
        self.has_side_effect = (
            "effect" in tags
            or kind in corrections.SIDE_EFFECTS
            or not (self.returns or self.variadic_returns or self.writes)
        )
        self.sees_identity = kind in corrections.SEE_IDENTITY
        self.sees_layout = kind in corrections.SEE_LAYOUT or (
            kind == "aten::view" and self.overload == "dtype"
        )

    def default(self, index: int) -> Any:
        """The default of an argument that has one, as a Python value."""
        import ast

        argument = self.arguments[index]
        value = ast.literal_eval(argument.default or "")
        if argument.length is not None and type(value) is int:
            return [value] * argument.length
        return float(value) if argument.pattern == ("float",) else value

    def __repr__(self) -> str:
        return f"Schema({self.text!r})"
