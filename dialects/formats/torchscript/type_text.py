"""Types as TorchScript's graph text spells them."""

import re
from functools import lru_cache

from xdsl.ir import Attribute

from ...core import types
from ...core.dtypes import BY_TORCH_TEXT, DTYPES
from .scanner import Scanner

MAX_TYPE_DEPTH = 32

_PLAIN: dict[str, Attribute] = {
    "int": types.INT,
    "float": types.FLOAT,
    "complex": types.COMPLEX,
    "bool": types.BOOL,
    "Scalar": types.NUMBER,
    "str": types.STR,
    "NoneType": types.NONE,
}
_PLAIN_NAMES = {type(plain): name for name, plain in _PLAIN.items()}
_PLAIN.update(
    {"None": types.NONE, "number": types.NUMBER, "string": types.STR, "Dynamic": types.REF}
)
_CONTAINERS: dict[str, type[types.CompositeType]] = {
    "Dict": types.DictType,
    "List": types.ListType,
    "Optional": types.OptionalType,
    "Tuple": types.TupleType,
}
_GENERIC = (*_CONTAINERS, "Union", "Await", "Future", "RRef")
_UNDEFINED = ("undefined", "true")

_NAME = re.compile(r"\s*([^\W\d][\w.]*(?:<[^<>]*>[\w.]*)*)")
_FIELD = re.compile(r"\s*(\w+)\s*:")
_DETAIL = re.compile(
    r"\s*(?:(\d{1,19}|\*|SS\(-?\d+\))!?(?::(\d{1,19}|\*))?|strides=\[([\d\s,*-]*)\]"
    r"|requires_grad=([01])|device=([\w:]+))\s*(?:,|(?=\)))"
)


class TypeSyntaxError(ValueError):
    """Text is not a TorchScript type, or a type has no TorchScript text."""


def _dim(text: str) -> types.Dim:
    text = text.strip()
    if text.startswith("SS"):
        return text
    if text != "*" and not re.fullmatch(r"-?\d{1,19}", text):
        raise TypeSyntaxError(f"{text!r} is not a size")
    return None if text == "*" else int(text)


class _TypeReader(Scanner):
    """Reads one type, by recursive descent."""

    def fail(self, expected: str) -> TypeSyntaxError:
        rest = self.text[self.position :].strip()
        return TypeSyntaxError(f"expected {expected} " + (f"at {rest[:20]!r}" if rest else "next"))

    def type(self, depth: int) -> Attribute:
        if depth > MAX_TYPE_DEPTH:
            raise TypeSyntaxError(f"types nest more than {MAX_TYPE_DEPTH} deep")
        found = self.base(depth)
        for _ in range(depth, MAX_TYPE_DEPTH + 1):
            if self.take("?"):
                found = types.optional_of(found)
            elif self.take("[]"):
                found = types.list_of(found)
            else:
                return found
        raise TypeSyntaxError(f"types nest more than {MAX_TYPE_DEPTH} deep")

    def elements(
        self, closer: str, depth: int, labels: list[str] | None = None
    ) -> tuple[Attribute, ...]:
        found: list[Attribute] = []
        while not self.take(closer):
            if found and not self.take(","):
                raise self.fail(f"`,` or `{closer}`")
            if labels is not None:
                if not (field := self.match(_FIELD)):
                    raise self.fail("a field name")
                labels.append(field[1])
            found.append(self.type(depth + 1))
        return tuple(found)

    def base(self, depth: int) -> Attribute:
        if self.take("("):
            return types.tuple_of(*self.elements(")", depth))
        if not (word := self.match(_NAME)):
            raise self.fail("a type")
        name = word[1]
        if name in _PLAIN:
            return _PLAIN[name]
        if name == "NamedTuple" and self.take("("):
            labels: list[str] = []
            elements = self.elements(")", depth, labels)
            return types.composite(types.TupleType, elements, tuple(labels))
        if name in _GENERIC and (closer := ")" if self.take("(") else self.take("[") and "]"):
            return self.generic(name, self.elements(closer, depth))
        if name.startswith("ClassType<") or "." in name.partition("<")[0]:
            return types.object_of(name)
        if name == "Tensor" or name.removesuffix("Tensor") in BY_TORCH_TEXT:
            return self.tensor(name)
        if self.text.startswith("(", self.position):
            if _DETAIL.match(self.text, self.position + 1):
                return self.tensor(name)
            self.take("(")
            return types.opaque(name, *self.elements(")", depth))
        return types.opaque(name)

    def generic(self, name: str, elements: tuple[Attribute, ...]) -> Attribute:
        if (kind := _CONTAINERS.get(name)) is None:
            return types.opaque(name, *elements)
        if kind.element_count not in (None, len(elements)):
            raise TypeSyntaxError(f"{name} takes {kind.element_count} type(s)")
        return types.composite(kind, elements)

    def tensor(self, name: str) -> Attribute:
        element = name.removesuffix("Tensor")
        dtype = BY_TORCH_TEXT.get(element)
        notes = (("dtype", element),) if element and not dtype else ()
        info = types.TensorInfo(dtype.name if dtype else None, notes=notes)
        if self.take("("):
            info = self.details(
                info, ranked=element == name or self.text.startswith(")", self.position)
            )
        if self.take("[Undefined]"):
            info = info._replace(notes=(*info.notes, _UNDEFINED))
        return types.with_info(types.RefType, info)

    def details(self, info: types.TensorInfo, ranked: bool) -> types.TensorInfo:
        shape: list[types.Dim] = []
        strides: list[types.Dim] = []
        while not self.take(")"):
            if not (detail := self.match(_DETAIL)):
                raise self.fail("a size, strides, requires_grad, device or `)`")
            size, stride, listed, requires_grad, device = detail.groups()
            if size:
                shape.append(_dim(size))
                strides += [_dim(stride)] if stride else []
            elif listed:
                strides = [_dim(item) for item in listed.split(",")]
            elif requires_grad:
                info = info._replace(requires_grad=requires_grad == "1")
            elif device:
                info = info._replace(device=device)
        if strides and len(strides) != len(shape):
            raise TypeSyntaxError(f"{len(shape)} size(s) but {len(strides)} stride(s)")
        known = tuple(shape) if shape or ranked else None
        return info._replace(shape=known, strides=tuple(strides) or None)


@lru_cache(maxsize=1 << 14)
def parse_torch_type(text: str) -> Attribute:
    """The type for `Float(2, *)`, `int[]?` or `List[int]`. Raises `TypeSyntaxError`."""
    reader = _TypeReader(text.strip())
    found = reader.type(0)
    if reader.position < len(reader.text):
        raise reader.fail("the end of the type")
    return found


def _tensor_text(info: types.TensorInfo) -> str:
    known = DTYPES.get(info.dtype or "")
    element = (known and known.torch_text) or dict(info.notes).get("dtype", "")
    details = [
        str(dim) if isinstance(dim, int) or (dim and dim.startswith("SS(")) else "*"
        for dim in info.shape or ()
    ]
    if info.shape and info.strides and all(isinstance(step, int) for step in info.strides):
        details.append(f"strides={list(info.strides)}")
    if info.requires_grad is not None:
        details.append(f"requires_grad={info.requires_grad:d}")
    if info.device is not None:
        details.append(f"device={info.device}")
    text = element if element and info.shape is not None else element + "Tensor"
    if details or info.shape is not None:
        text += f"({', '.join(details)})"
    return text + "[Undefined]" * (_UNDEFINED in info.notes)


def torch_type_text(type: Attribute) -> str:
    """A type as graph text spells it. Raises `TypeSyntaxError` if TorchScript has no such type."""
    if name := _PLAIN_NAMES.get(type.__class__):
        return name
    if isinstance(type, types.RefType | types.TensorType):
        return _tensor_text(type.data)
    if isinstance(type, types.CompositeType):
        inner = [torch_type_text(element) for element in type.elements]
        listed = ", ".join(inner)
        if isinstance(type, types.ListType | types.OptionalType):
            return listed + ("[]" if isinstance(type, types.ListType) else "?")
        if isinstance(type, types.DictType):
            return f"Dict({listed})"
        if isinstance(type, types.TupleType):
            fields = ", ".join(f"{label} : {text}" for label, text in zip(type.labels, inner))
            return f"NamedTuple({fields})" if fields else f"({listed})"
        if isinstance(type, types.ObjectType | types.OpaqueType):
            name = type.labels[0]
            if not inner:
                return name
            return f"{name}[{listed}]" if name in ("Future", "RRef") else f"{name}({listed})"
    raise TypeSyntaxError(f"TorchScript has no type like {type}")


def python_type_text(type: Attribute) -> str:
    """A type as Python annotates it: `List[Optional[Tensor]]`."""
    if isinstance(type, types.AnyTensorType):
        return "Tensor"
    if not isinstance(type, types.CompositeType):
        return "number" if isinstance(type, types.NumberType) else torch_type_text(type)
    head = next((name for name, kind in _CONTAINERS.items() if isinstance(type, kind)), None)
    if head is None and not type.elements:
        return re.sub(r"^\w+<(.*)>$", r"\1", type.labels[0])
    return f"{head or type.labels[0]}[{', '.join(map(python_type_text, type.elements)) or '()'}]"
