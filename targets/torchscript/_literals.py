"""Constants and attributes as PyTorch prints them."""

import math
import re
from collections.abc import Mapping
from typing import Any, cast

from xdsl.ir import Attribute

from ...dialects.core import types
from ...dialects.core.literals import Tagged
from ...dialects.formats.torchscript.type_text import python_type_text, torch_type_text
from ...dialects.nn import WeightAttr
from ._tensors import tensor_text

_ESCAPES = {ord(plain): f"\\{code}" for plain, code in zip("\a\b\f\n\r\t\v\\'\"", "abfnrtv\\'\"")}
_NEEDS_ESCAPE = re.compile(r"[^ !#-&(-\[\]-~]")


def _escape(byte: int) -> str:
    if byte in _ESCAPES:
        return _ESCAPES[byte]
    if byte < 128:
        return f"\\{byte:03o}"
    # PyTorch reads the byte as a negative char. Its octal digits then fall below "0" in ASCII.
    return "\\" + "".join(chr(2 * ord("0") - ord(digit)) for digit in f"{256 - byte:03o}")


def quoted(text: str) -> str:
    def escape(found: re.Match[str]) -> str:
        return "".join(map(_escape, found[0].encode("utf-8", "surrogateescape")))

    return f'"{_NEEDS_ESCAPE.sub(escape, text)}"'


def _float_text(value: float, whole_below: float) -> str:
    if abs(value) < whole_below and value == int(value):
        return f"{value:.0f}."
    negative_nan = math.isnan(value) and math.copysign(1, value) < 0
    return "-nan" if negative_nan else f"{value:.17g}"


def _needs_annotation(element: Attribute | None) -> bool:
    if isinstance(element, types.OpaqueType):
        return element.labels[0].startswith(("Union", "Any", "InterfaceType<"))
    return isinstance(element, types.OptionalType | types.NumberType)


def _container_text(value: Any, declared: Attribute | None) -> str:
    kinds = (types.ListType, types.TupleType, types.DictType)
    inner: tuple[Attribute | None, ...] = declared.elements if isinstance(declared, kinds) else ()
    if type(value) is tuple:
        items = cast("tuple[Any, ...]", value)
        texts = list(map(value_text, items, inner + (None,) * len(items)))
        return f"({texts[0]},)" if len(texts) == 1 else f"({', '.join(texts)})"
    first, last = (inner[0], inner[-1]) if inner else (None, None)
    is_list = issubclass(value.__class__, list)
    if is_list:
        if isinstance(last, types.AnyTensorType) or (
            last is None and any(isinstance(item, WeightAttr) for item in value)
        ):
            return "[<Tensors>]"
        text = f"[{', '.join(value_text(item, last) for item in value)}]"
    else:
        pairs = (f"{value_text(k, first)}: {value_text(v, last)}" for k, v in value.items())
        text = f"{{{', '.join(pairs)}}}"
    if value and not _needs_annotation(last):
        return text
    if declared is None or not inner:
        return "annotate(List[int], [])" if is_list else text
    return f"annotate({python_type_text(declared)},{' ' * is_list}{text})"


def value_text(value: Any, declared: Attribute | None = None) -> str:
    """A value inside a container or an attribute. Raises ValueError for what has no text."""
    if isinstance(declared, types.OptionalType):
        declared = declared.element
    if value is None or isinstance(value, int):
        return str(value)
    if isinstance(value, float):
        return _float_text(value, 1e10)
    if isinstance(value, complex):
        real, imaginary = (_float_text(part, 2.0**63) for part in (value.real, abs(value.imag)))
        return f"{real}{'+' if value.imag >= 0 else '-'}{imaginary}j"
    if isinstance(value, str):
        return f"torch.device({quoted(value)})" if declared == types.DEVICE else quoted(value)
    if isinstance(value, list | tuple | dict):
        return _container_text(value, declared)
    if isinstance(value, WeightAttr):
        return tensor_text(value)
    if isinstance(value, Tagged):
        if value.tag in ("elided", "text", "enum") and isinstance(value.value, str):
            return one_line(value.value)
        if isinstance(declared, types.AnyTensorType):
            return "<Tensor>"
        if isinstance(declared, types.ObjectType):
            return "object(0x0)"
        raise ValueError(f"graph text has no form for a {value.tag} literal")
    if isinstance(value, Attribute):
        return torch_type_text(value)
    raise ValueError(f"graph text has no form for a {value.__class__.__name__} literal")


def one_line(text: str) -> str:
    return text if text.isprintable() else re.sub(r"[\n\r]", " ", text)


def attributes_text(attrs: Mapping[str, Any]) -> str:
    entries = (
        f"{name}={int(value) if type(value) is bool else value_text(value)}"
        for name, value in attrs.items()
    )
    return f"[{one_line(', '.join(entries))}]" if attrs else ""


def constant_text(value: Any, declared: Attribute) -> str:
    """The attributes of the `prim::Constant` for `value`."""
    if value is None:
        return ""
    if isinstance(value, Tagged) and value.tag == "attributes" and type(value.value) is dict:
        return attributes_text(value.value)  # pyright: ignore[reportUnknownArgumentType, reportUnknownMemberType]
    if type(value) is str or type(value) is bool:
        return attributes_text({"name" if declared == types.FUNCTION else "value": value})
    return f"[value={value_text(value, declared)}]"
