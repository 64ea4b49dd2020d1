"""Arbitrary strings in MLIR text.

xDSL reads a string literal that holds non-ASCII bytes back as bytes, and rejects one in a location
or a symbol. These helpers keep such text whole.
"""

import re
from urllib.parse import unquote

from xdsl.dialects.builtin import StringAttr
from xdsl.parser import AttrParser
from xdsl.printer import Printer

_NEEDS_QUOTING = re.compile(r"[^\x00-\x7f]|%(?=[0-9A-Fa-f]{2})")
_PLAIN = re.compile(r"[ !#-\[\]-~]*")


def _percent(match: re.Match[str]) -> str:
    return "".join(f"%{byte:02X}" for byte in match[0].encode("utf-8", "surrogateescape"))


def text_attr(text: str) -> StringAttr:
    """A builtin string that survives printing and parsing; `text_of` gives `text` back."""
    return StringAttr(_NEEDS_QUOTING.sub(_percent, text))


def text_of(attr: StringAttr) -> str:
    return unquote(attr.data, errors="surrogateescape")


def print_text(printer: Printer, text: str) -> None:
    if _PLAIN.fullmatch(text):
        printer.print_string(f'"{text}"')
    else:
        printer.print_bytes_literal(text.encode("utf-8", "surrogateescape"))


def parse_optional_text(parser: AttrParser) -> str | None:
    if (text := parser.parse_optional_str_literal()) is not None:
        return text
    if (raw := parser.parse_optional_bytes_literal()) is not None:
        return raw.decode("utf-8", "surrogateescape")
    return None


def parse_text(parser: AttrParser) -> str:
    return parser.expect(lambda: parse_optional_text(parser), "expected a string")
