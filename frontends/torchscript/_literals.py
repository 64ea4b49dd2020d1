"""The values of constants and attributes in graph text."""

import math
import re
from collections.abc import Callable
from typing import Any

from xdsl.ir import Attribute

from ...dialects.core import types
from ...dialects.core.dtypes import BY_TORCH_TEXT, DTYPES
from ...dialects.core.literals import Tagged
from ...dialects.core.weights import Weight
from ...dialects.formats.torchscript.scanner import Scanner
from ...dialects.formats.torchscript.type_text import MAX_TYPE_DEPTH
from ...dialects.nn import WeightAttr
from ._lines import STRING

_REAL = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|inf|nan"
_NUMBER = re.compile(rf"(-?(?:{_REAL}))(?:([-+](?:{_REAL}))j)?(?![\w.])")
_STRING = re.compile(STRING)
_DEVICE = re.compile(rf"torch\.device\(({STRING})\)")
_KEYWORD = re.compile(r"(None|True|False)\b(?!\.)")
_KEYWORDS = {"None": None, "True": True, "False": False}
_ENUM_MEMBER = re.compile(r"\w+(?:\.\w+)+")
_ANNOTATE = re.compile(r"annotate\(\w+\[")
_ESCAPE = re.compile(rb"\\(?:([0-7)*+,./-]{3})|(.))", re.DOTALL)
_ESCAPES = dict(zip(b"abfnrtv\\'\"", b"\a\b\f\n\r\t\v\\'\""))
_STRUCTURE = re.compile(rf"{STRING}|[\[\](){{}},]")
_ATTRIBUTE_NAME = re.compile(r"\s*([\w.:]+)\s*=")
_TENSOR = re.compile(r"\{[^{}]+\}|<Tensor>|.*\[ \w.*\]", re.DOTALL)
_INTEGER_TENSOR = re.compile(r"([-\d\s]*)\[ CPU(\w+)Type\{([\d,]+)\} \]")
_INTEGER_DTYPES = ("bool", "u8", "i8", "i16", "i32", "i64")
_SCALARS = (types.IntType, types.FloatType, types.ComplexType, types.BoolType, types.StrType)
_PYTHON_TYPES: dict[type, type] = dict(
    zip((*_SCALARS, types.NoneType), (int, float, complex, bool, str, type(None)))
)


def _unescape(escape: re.Match[bytes]) -> bytes:
    if escape[1]:  # PyTorch prints the digits of a byte above 127 as if they were negative.
        high, middle, low = (digit - ord("0") for digit in escape[1])
        return bytes([(64 * high + 8 * middle + low) % 256])
    if escape[2][0] not in _ESCAPES:
        raise ValueError("the string has an unknown escape")
    return bytes([_ESCAPES[escape[2][0]]])


def _string(quoted: str) -> str:
    raw = _ESCAPE.sub(_unescape, quoted[1:-1].encode("utf-8", "surrogateescape"))
    return raw.decode("utf-8", "surrogateescape")


def _number(found: re.Match[str], expected: Attribute | None) -> Any:
    real, imaginary = found.groups()
    if imaginary or isinstance(expected, types.ComplexType):
        return complex(float(real), float(imaginary or 0))
    if isinstance(expected, types.FloatType) or not real.lstrip("-").isdigit():
        return float(real)
    if len(real) > 20 or not -(2**63) <= int(real) < 2**63:
        raise ValueError("the integer does not fit in 64 bits")
    is_bool = isinstance(expected, types.BoolType) and real in ("0", "1")
    return real == "1" if is_bool else int(real)


class _LiteralReader(Scanner):
    """Reads Python-like literals. The expected type, if any, tells `1` from `1.` and `True`."""

    def expect(self, token: str) -> None:
        if not self.take(token):
            raise ValueError(f"expected `{token}`")

    def items(self, closer: str, read: Callable[[int], Any]) -> list[Any]:
        found: list[Any] = []
        while not self.take(closer):
            found.append(read(len(found)))
            if not self.take(","):
                self.expect(closer)
                break
        return found

    def value(self, expected: Attribute | None, depth: int) -> Any:
        if depth > 2 * MAX_TYPE_DEPTH:
            raise ValueError("it nests too deep")
        self.take("")
        if isinstance(expected, types.OptionalType):
            if self.take("None"):
                return None
            expected = expected.element
        if self.match(_ANNOTATE):
            open_brackets = 1
            while open_brackets and self.position < len(self.text):
                open_brackets += {"[": 1, "]": -1}.get(self.text[self.position], 0)
                self.position += 1
            self.expect(",")
            value = self.value(expected, depth + 1)
            self.expect(")")
            return value
        value = self.bare_value(expected, depth + 1)
        if not _has_type(value, expected):
            raise ValueError("it has another type")
        return value

    def bare_value(self, expected: Attribute | None, depth: int) -> Any:
        inner = expected.elements if isinstance(expected, types.CompositeType) else ()
        known = inner if not isinstance(expected, types.OpaqueType) else ()

        def item(index: int) -> Any:
            return self.value(known[index] if index < len(known) else None, depth)

        def entry(_: int) -> tuple[Any, Any]:
            key = item(0)
            if isinstance(key, list | dict | tuple):
                raise ValueError("a container cannot be a key")
            self.expect(":")
            return key, item(1)

        if number := self.match(_NUMBER):
            return _number(number, expected)
        if string := self.match(_STRING):
            return _string(string[0])
        if keyword := self.match(_KEYWORD):
            return _KEYWORDS[keyword[1]]
        if self.take("["):
            return self.items("]", lambda _: item(0))
        if self.take("("):
            return tuple(self.items(")", item))
        if self.take("{"):
            return dict(self.items("}", entry))
        if expected == types.DEVICE and (device := self.match(_DEVICE)):
            return _string(device[1])
        is_enum = isinstance(expected, types.OpaqueType) and expected.labels[0].startswith("Enum<")
        if is_enum and (member := self.match(_ENUM_MEMBER)):
            return Tagged("enum", member[0])
        raise ValueError("expected a number, a string or a container")


def _has_type(value: Any, expected: Attribute | None) -> bool:
    if expected is None or isinstance(expected, types.OpaqueType):
        return True
    if isinstance(expected, types.TupleType):
        return type(value) is tuple and len(value) == len(expected.elements)  # pyright: ignore
    if isinstance(expected, types.ListType | types.DictType):
        return type(value) is (list if isinstance(expected, types.ListType) else dict)
    if isinstance(expected, types.NumberType):
        return type(value) in (int, float, complex, bool)
    return type(value) is _PYTHON_TYPES.get(type(expected))


def read_literal(text: str, expected: Attribute | None = None) -> Any:
    """Raises ValueError for what is not a literal of the expected type."""
    reader = _LiteralReader(text.strip())
    value = reader.value(expected, 0)
    if reader.position < len(reader.text):
        raise ValueError("there is text after it")
    return value


def _is_always_exact(type: Attribute) -> bool:
    if isinstance(type, types.ObjectType | types.OpaqueType | types.AnyTensorType):
        return False
    if isinstance(type, types.CompositeType):
        return all(map(_is_always_exact, type.elements))
    return not isinstance(type, types.NumberType)


def _exact_tensor(text: str, declared: types.AnyTensorType) -> WeightAttr | None:
    """Only small tensors of integers are printed in full."""
    if listed := _INTEGER_TENSOR.fullmatch(text):
        known = BY_TORCH_TEXT.get(listed[2])
        dtype, items = known and known.name, listed[1].split()
        shape = tuple(int(size) for size in listed[3].split(",") if size)
    elif re.fullmatch(r"\{-?\d+\}", text) and declared.shape is not None:
        dtype, items, shape = declared.dtype, [text[1:-1]], (1,) * len(declared.shape)
    else:
        return None
    if dtype not in _INTEGER_DTYPES or declared.data.device not in (None, "cpu"):
        return None
    if len(items) != math.prod(shape) or declared.dtype not in (None, dtype):
        return None
    if declared.shape is not None and declared.shape != shape:
        return None
    width, signed = DTYPES[dtype].bits // 8, dtype[0] == "i"
    try:
        content = b"".join(int(item).to_bytes(width, "little", signed=signed) for item in items)
    except (OverflowError, ValueError):
        return None
    return WeightAttr(Weight(dtype, shape, content))


def read_constant(attributes: str | None, type: Attribute) -> Any:
    """The value of a `prim::Constant` with these attributes and this result type."""
    entries = split_attributes(attributes or "")
    if not entries:
        if isinstance(type, _SCALARS):
            raise ValueError("it has no value")
        return None
    if list(entries) != ["value"]:
        if isinstance(type, (*_SCALARS, types.NoneType)):
            if "value" not in entries:
                raise ValueError("it has no value")
            return read_literal(entries["value"], type)
        values = read_attributes(attributes or "")
        named = type == types.FUNCTION and list(values) == ["name"]
        return values["name"] if named else Tagged("attributes", values)
    text = entries["value"].rstrip()
    if isinstance(type, types.AnyTensorType):
        if not _TENSOR.fullmatch(text):
            raise ValueError("it is not a tensor")
        return _exact_tensor(text, type) or Tagged("elided", text)
    try:
        return read_literal(text, type)
    except ValueError:
        if _is_always_exact(type):
            raise
        return Tagged("elided", text)


def split_attributes(text: str) -> dict[str, str]:
    """The names and the texts of the values in `a=1, b=[2, 3]`."""
    cuts, depth = [-1], 0
    for token in _STRUCTURE.finditer(text):
        depth += (token[0] in "[({") - (token[0] in "])}")
        if token[0] == "," and not depth:
            cuts.append(token.start())
    if depth:
        raise ValueError("its brackets do not match")
    entries: dict[str, str] = {}
    for start, end in zip(cuts, [*cuts[1:], len(text)]) if text.strip() else ():
        name = _ATTRIBUTE_NAME.match(text, start + 1, end)
        if not name or name[1] in entries or not text[name.end() : end].strip():
            raise ValueError("expected `name=value`, with each name once")
        entries[name[1]] = text[name.end() : end]
    return entries


def _attribute(text: str) -> Any:
    if _TENSOR.fullmatch(text) or text == "[<Tensors>]":
        return Tagged("elided", text)
    try:
        if "annotate(" not in text or text == "annotate(List[int], [])":
            return read_literal(text)
    except ValueError:
        if text.lstrip().startswith('"'):
            raise
    return Tagged("text", text)


def read_attributes(text: str) -> dict[str, Any]:
    """A value that is not a literal, such as a type, is kept as `text("...")`."""
    return {name: _attribute(value) for name, value in split_attributes(text).items()}
