"""Names, types and literals in TorchScript's source syntax."""

import keyword
import math
import re
from collections.abc import Iterable
from typing import Any, cast

from xdsl.ir import Attribute

from ...dialects.core import types
from ...dialects.core.data_ops import is_elided
from ...dialects.core.literals import Tagged
from ...dialects.core.weights import Weight
from ...dialects.formats.torchscript.saved_code import SavedCode, quoted
from ...dialects.formats.torchscript.stored_objects import (
    SavedStorage,
    StoredTensor,
    contiguous_strides,
    decode,
    span_of,
)
from ...dialects.names import Namespace, Spelling
from ...dialects.nn import WeightAttr
from .._unwritable import Unwritable

BUILTINS = frozenset(
    (
        *("annotate", "aten", "attribute", "awaitable", "bool", "float", "fork", "getattr"),
        *("int", "isinstance", "ops", "print", "range", "str", "torch", "unchecked_cast"),
        "uninitialized",
    )
)
"""Names that the source may need, though an argument can have them."""
_RESERVED = BUILTINS | {
    *keyword.kwlist,
    *("__torch__", "CONSTANTS", "inf", "infj", "nan", "nanj", "NoneType", "Ellipsis"),
}
_NOT_IN_A_NAME = re.compile(r"\W", re.ASCII)
_APPENDED_NUMBER = Spelling(lambda stem, number: f"{stem}{number}")
_MOST_SKIPPED = 2**30
_PRINTABLE = re.compile(r"[ -~\n\t]*")
_PLAIN_TYPES: dict[type, str] = {
    types.IntType: "int",
    types.FloatType: "float",
    types.ComplexType: "complex",
    types.BoolType: "bool",
    types.NumberType: "number",
    types.StrType: "str",
    types.NoneType: "NoneType",
    types.RefType: "Tensor",
    types.TensorType: "Tensor",
}
_GENERIC_TYPES: dict[type, str] = {
    types.ListType: "List",
    types.DictType: "Dict",
    types.OptionalType: "Optional",
    types.TupleType: "Tuple",
}


def is_identifier(name: str) -> bool:
    return name.isascii() and name.isidentifier() and name not in _RESERVED


def member_name(name: str) -> str:
    if not name.isidentifier():
        raise Unwritable(f"{name!r} is not a name that TorchScript source can have")
    return name


class Identifiers:
    """Hands out distinct identifiers that are as near as possible to the names asked for."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._names = Namespace(_APPENDED_NUMBER, (*_RESERVED, "_", *taken))

    def fresh(self, wanted: str = "") -> str:
        stem, dot, suffix = wanted.rpartition(".")
        name = _NOT_IN_A_NAME.sub("_", stem if dot and suffix.isdigit() else wanted)
        if not name or name.isdigit():
            return self._names.claim("_")
        return self._names.claim(f"_{name}" if name[0].isdigit() else name)


def _stored_tensor(weight: WeightAttr, type: Attribute | None) -> StoredTensor:
    """A tensor constant, with the device and the strides that its type states."""
    dtype, shape, content = weight.data
    info = type.data if isinstance(type, types.AnyTensorType) else types.TensorInfo()
    strides, size = contiguous_strides(shape), weight.size
    stated = tuple(step for step in info.strides or () if isinstance(step, int) and step >= 0)
    if len(stated) == len(shape) and stated != strides and size:
        span = span_of(shape, stated)
        if span > size + _MOST_SKIPPED:
            raise Unwritable(f"the strides {list(stated)} leave too much of a storage unused")
        if (spread := _spread(weight, stated, span)) is not None:
            content, strides, size = spread, stated, span
    storage = SavedStorage(WeightAttr(Weight(dtype, (size,), content)), info.device or "cpu")
    return StoredTensor(storage, 0, shape, strides, bool(info.requires_grad))


def _spread(weight: WeightAttr, strides: tuple[int, ...], span: int) -> bytes | None:
    """A storage that has the elements at these strides. None if different ones would overlap."""
    import numpy as np

    shape, width = weight.data.shape, weight.nbytes // weight.size
    elements = np.frombuffer(weight.read(), f"V{width}").reshape(shape)
    storage = np.zeros(span, elements.dtype)
    view = np.ndarray(shape, elements.dtype, storage, 0, [step * width for step in strides])
    view[...] = elements
    return storage.tobytes() if np.array_equal(view, elements) else None


class Speller:
    """Spells types and literals, and collects the constants and declarations that they need."""

    def __init__(self, code: SavedCode, top_level: Identifiers) -> None:
        self.constants: list[Any] = []
        self._code = code
        self._top_level = top_level
        self._numbers: dict[int, tuple[Any, int]] = {}
        self._types: dict[Attribute, str] = {}

    def type(self, type: Attribute) -> str:
        if type not in self._types:
            self._types[type] = _PLAIN_TYPES.get(type.__class__) or self._composite(type)
        return self._types[type]

    def _composite(self, type: Attribute) -> str:
        if not isinstance(type, types.CompositeType) or isinstance(
            type, types.SequenceType | types.MapType
        ):
            raise Unwritable(f"TorchScript has no type {type}")
        elements = [self.type(element) for element in type.elements]
        if isinstance(type, types.TupleType) and type.labels:
            return self._named_tuple(type.labels, elements)
        if isinstance(type, types.ObjectType):
            return self._declared(type.labels[0])
        name = _GENERIC_TYPES.get(type.__class__) or type.labels[0]
        if name.startswith("Enum<"):
            return self._declared(name[5:-1])
        if name.startswith("InterfaceType<"):
            return self._interface(name[14:-1])
        return f"{name}[{', '.join(elements) or '()'}]" if elements or name == "Tuple" else name

    def _declared(self, name: str) -> str:
        if name not in self._code.classes and not name.startswith("__torch__.torch.classes."):
            raise Unwritable(f"the definition of {name} is missing: graph text does not have it")
        return name

    def _interface(self, short_name: str) -> str:
        for name, declaration in self._code.classes.items():
            is_interface = declaration.partition("\n")[0].endswith("Interface):")
            if is_interface and name.endswith(f".{short_name}"):
                return name
        return self._declared(short_name)

    def _named_tuple(self, labels: tuple[str, ...], elements: list[str]) -> str:
        if len(labels) > len(elements):
            return self._declared(labels[-1])
        if not all(label.isidentifier() for label in labels):
            raise Unwritable(f"a named tuple cannot have the fields {list(labels)}")
        fields = "".join(f"  {label} : {element}\n" for label, element in zip(labels, elements))
        for name, declaration in self._code.classes.items():
            if declaration.rstrip().endswith(f"(NamedTuple):\n{fields}".rstrip()):
                return name
        name = self._top_level.fresh("Record")
        self._code.classes[f"__torch__.{name}"] = f"class {name}(NamedTuple):\n{fields}"
        return f"__torch__.{name}"

    def stored(self, value: Any, key: Any = None) -> str:
        """A reference to `value` in the archive's table. Each `key` object is stored once."""
        key = value if key is None else key
        if id(key) not in self._numbers:
            self._numbers[id(key)] = key, len(self.constants)
            self.constants.append(value)
        return f"CONSTANTS.c{self._numbers[id(key)][1]}"

    def string(self, text: str) -> str:
        return quoted(text) if _PRINTABLE.fullmatch(text) else self.stored(text)

    def literal(self, value: Any, declared: Attribute | None) -> str:
        if isinstance(declared, types.OptionalType):
            declared = declared.element
        kind = cast("type[object]", type(value))
        if value is None or kind is bool or kind is int:
            return f"{value}.0" if declared == types.FLOAT and kind is int else repr(value)
        if kind is float:
            return "nan" if math.isnan(value) else repr(value)
        if kind is str:
            text = self.string(value)
            return f"torch.device({text})" if declared == types.DEVICE else text
        if kind is complex:
            return self.stored(value)
        if kind is WeightAttr:
            known = id(value) in self._numbers
            return self.stored(None if known else _stored_tensor(value, declared), value)
        if kind in (list, tuple, dict):
            return self._collection(value, declared)
        return self._tagged(value)

    def _collection(self, value: Any, declared: Attribute | None) -> str:
        typed = declared if isinstance(declared, types.CompositeType) else None
        if isinstance(typed, types.OpaqueType):
            typed = None
        elements = typed.elements if typed else ()
        if type(value) is tuple:
            parts = cast("tuple[Any, ...]", value)
            items = map(self.literal, parts, elements or [None] * len(parts))
            return self.tuple_of(items, typed)
        item_type = elements[-1] if elements else None
        if type(value) is list:
            text = f"[{', '.join(self.literal(i, item_type) for i in cast('list[Any]', value))}]"
        else:
            key_type = elements[0] if elements else None
            pairs = (
                f"{self.literal(key, key_type)}: {self.literal(item, item_type)}"
                for key, item in value.items()
            )
            text = f"{{{', '.join(pairs)}}}"
        return f"annotate({self.type(typed)}, {text})" if typed else text

    def tuple_of(self, items: Iterable[str], declared: Attribute | None) -> str:
        is_named = isinstance(declared, types.TupleType) and declared.labels
        maker = self.type(declared) if declared is not None and is_named else ""
        return f"{maker}({''.join(f'{item}, ' for item in items)})"

    def _tagged(self, value: Any) -> str:
        if isinstance(value, Tagged):
            if value.tag == "stored":
                return self.stored(decode(value.value), value)
            if value.tag == "enum":
                name, _, member = value.value.rpartition(".")
                if member.isidentifier():
                    return f"{self._declared(name)}.{member}"
        if is_elided(value):
            raise Unwritable("graph text does not give this constant exactly: start from the .pt")
        raise Unwritable("this constant cannot be saved")
