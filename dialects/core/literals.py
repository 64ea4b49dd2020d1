"""Python data as an attribute: the values of constants and the attributes of operators."""

from __future__ import annotations

import math
import struct
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

from xdsl.ir import Data
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from ._strings import parse_optional_text, parse_text, print_text
from .read_only import ReadOnlyDict, ReadOnlyList, plain_entries, read_only

_DOUBLE = struct.Struct("<d")
_PLAIN_KINDS: dict[type[object], type[object]] = {ReadOnlyList: list, ReadOnlyDict: dict}
_KEYWORDS = {"none": None, "true": True, "false": False, "inf": math.inf, "nan": math.nan}


@dataclass(frozen=True)
class Tagged:
    """A literal that Python has no type for, written `tag(value)`."""

    tag: str
    value: Any


def literal_key(value: Any) -> Hashable:
    """A key that tells apart what `==` confuses (1, 1.0 and True; 0.0 and -0.0) and joins NaNs."""
    kind = cast("type[object]", type(value))
    if kind is int or kind is str:
        return value
    if kind is float:
        return float, _DOUBLE.pack(value)
    kind = _PLAIN_KINDS.get(kind, kind)
    if kind is list or kind is tuple:
        return kind, *map(literal_key, value)
    if kind is dict:
        return dict, *[(literal_key(key), literal_key(item)) for key, item in value.items()]
    if kind is complex:
        return complex, _DOUBLE.pack(value.real), _DOUBLE.pack(value.imag)
    if kind is Tagged:
        return Tagged, value.tag, literal_key(value.value)
    return kind, value


def _float_text(value: float) -> str:
    if math.isnan(value):
        bits = _DOUBLE.pack(value)
        return "nan" if bits == _DOUBLE.pack(math.nan) else f'float("{bits.hex()}")'
    mantissa, e, exponent = repr(value).partition("e")
    return f"{mantissa}.0e{exponent}" if e and "." not in mantissa else repr(value)


def print_literal(printer: Printer, value: Any) -> None:
    def print_entry(entry: tuple[Any, Any]) -> None:
        print_literal(printer, entry[0])
        printer.print_string(": ")
        print_literal(printer, entry[1])

    kind = cast("type[object]", type(value))
    kind = _PLAIN_KINDS.get(kind, kind)
    if value is None or kind in (bool, int):
        printer.print_string(str(value).lower())
    elif kind is float:
        printer.print_string(_float_text(value))
    elif kind is str:
        print_text(printer, value)
    elif kind in (list, tuple):
        with printer.in_square_brackets() if kind is list else printer.in_parens():
            printer.print_list(value, lambda item: print_literal(printer, item))
    elif kind is dict:
        with printer.in_braces():
            printer.print_list(value.items(), print_entry)
    elif kind is complex:
        print_literal(printer, Tagged("complex", [value.real, value.imag]))
    elif kind is bytes:
        print_literal(printer, Tagged("bytes", value.hex()))
    elif kind is Tagged:
        printer.print_string(value.tag)
        with printer.in_parens():
            print_literal(printer, value.value)
    else:
        printer.print_attribute(value)


def _parse_tagged(parser: AttrParser, tag: str) -> Any:
    with parser.in_parens():
        value = parse_literal(parser)
    try:
        if tag == "complex":
            return complex(*value)
        if tag == "bytes":
            return bytes.fromhex(value)
        if tag == "float":
            return _DOUBLE.unpack(bytes.fromhex(value))[0]
    except (TypeError, ValueError, struct.error):
        parser.raise_error(f"malformed {tag} literal")
    return Tagged(tag, value)


def parse_literal(parser: AttrParser) -> Any:
    def parse_item() -> Any:
        return parse_literal(parser)

    def parse_entry() -> tuple[Any, Any]:
        key = parse_item()
        if not isinstance(key, Hashable):
            parser.raise_error("a list or a dict cannot be a key")
        parser.parse_punctuation(":")
        return key, parse_item()

    if parser.parse_optional_punctuation("-"):
        return -math.inf if parser.parse_optional_keyword("inf") else -parser.parse_number()
    if (number := parser.parse_optional_number()) is not None:
        return number
    if (text := parse_optional_text(parser)) is not None:
        return text
    if (word := parser.parse_optional_identifier()) is not None:
        return _KEYWORDS[word] if word in _KEYWORDS else _parse_tagged(parser, word)
    parse_list, delimiter = parser.parse_optional_comma_separated_list, parser.Delimiter
    if (items := parse_list(delimiter.SQUARE, parse_item)) is not None:
        return items
    if (items := parse_list(delimiter.PAREN, parse_item)) is not None:
        return tuple(items)
    if (entries := parse_list(delimiter.BRACES, parse_entry)) is not None:
        return dict(entries)
    return parser.parse_attribute()


def print_named_literals(printer: Printer, entries: Mapping[str, Any]) -> None:
    """Print `[name = literal, ...]`, or nothing if there are no entries."""

    def print_entry(name: str) -> None:
        if name.isascii() and name.isidentifier():
            printer.print_string(name)
        else:
            print_text(printer, name)
        printer.print_string(" = ")
        print_literal(printer, entries[name])

    if entries:
        with printer.in_square_brackets():
            printer.print_list(entries, print_entry)


def parse_named_literals(parser: AttrParser) -> dict[str, Any]:
    def parse_entry() -> tuple[str, Any]:
        name = parser.parse_optional_identifier() or parse_text(parser)
        parser.parse_punctuation("=")
        return name, parse_literal(parser)

    square = parser.Delimiter.SQUARE
    return dict(parser.parse_optional_comma_separated_list(square, parse_entry) or ())


@irdl_attr_definition
class LiteralAttr(Data[Any]):
    """None, a number, a string, bytes, an attribute, or a list, tuple, dict or `Tagged` of them.

    Literals are compared by bits. The data is shared between ops: never change it in place.
    """

    name = "nn.literal"

    @cached_property
    def key(self) -> Hashable:
        return literal_key(self.data)

    @cached_property
    def entries(self) -> Mapping[str, Any]:
        """The data of a dict, in a form that refuses to be changed."""
        return read_only(self.data)

    @cached_property
    def _hash(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return self is other or (type(other) is LiteralAttr and self.key == other.key)

    def __hash__(self) -> int:
        return self._hash

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Any:
        with parser.in_angle_brackets():
            return parse_literal(parser)

    def print_parameter(self, printer: Printer) -> None:
        with printer.in_angle_brackets():
            print_literal(printer, self.data)


def literal(value: Any) -> LiteralAttr:
    """`value` as an attribute. One that is an attribute already is shared, which is cheaper."""
    if type(value) is LiteralAttr:
        return value
    return LiteralAttr(list(value) if type(value) is ReadOnlyList else value)


def entries_literal(entries: Mapping[str, Any] | LiteralAttr) -> LiteralAttr:
    """The entries of an op, as its property."""
    return entries if isinstance(entries, LiteralAttr) else LiteralAttr(plain_entries(entries))
