"""The types of the `nn` dialect. Build them with the functions below, which intern them."""

from __future__ import annotations

from abc import ABC
from functools import cached_property, lru_cache
from typing import ClassVar, NamedTuple

from xdsl.ir import Attribute, Data, TypeAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from ._strings import parse_optional_text, parse_text, print_text

Dim = int | str | None
"""A static size, a named size, or an unknown one."""

_interned = lru_cache(maxsize=1 << 14)


class TensorInfo(NamedTuple):
    """What is known of a tensor. None stands for a part that is unknown."""

    dtype: str | None = None
    shape: tuple[Dim, ...] | None = None
    strides: tuple[Dim, ...] | None = None
    requires_grad: bool | None = None
    device: str | None = None
    notes: tuple[tuple[str, str], ...] = ()
    """Anything else that the source says of the type, such as ONNX's denotations."""


def _parse_dim(parser: AttrParser) -> Dim:
    if parser.parse_optional_punctuation("?"):
        return None
    if (name := parse_optional_text(parser)) is not None:
        return name
    return parser.parse_integer(allow_boolean=False)


def _print_dims(printer: Printer, dims: tuple[Dim, ...]) -> None:
    def print_dim(dim: Dim) -> None:
        if isinstance(dim, str):
            print_text(printer, dim)
        else:
            printer.print_string("?" if dim is None else str(dim))

    with printer.in_square_brackets():
        printer.print_list(dims, print_dim)


def _parse_dims(parser: AttrParser) -> tuple[Dim, ...] | None:
    square = parser.Delimiter.SQUARE
    dims = parser.parse_optional_comma_separated_list(square, lambda: _parse_dim(parser))
    return None if dims is None else tuple(dims)


class AnyTensorType(Data[TensorInfo], TypeAttribute, ABC):
    """A tensor, as in `<f32[2, "batch", ?], device = "cpu">`; any part may be unknown."""

    mutable: ClassVar[bool] = False

    @property
    def dtype(self) -> str | None:
        return self.data.dtype

    @property
    def shape(self) -> tuple[Dim, ...] | None:
        return self.data.shape

    @property
    def rank(self) -> int | None:
        return None if self.data.shape is None else len(self.data.shape)

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> TensorInfo:
        if not parser.parse_optional_punctuation("<"):
            return TensorInfo()
        dtype = None if parser.parse_optional_punctuation("?") else parser.parse_identifier()
        info = TensorInfo(dtype, _parse_dims(parser))
        while parser.parse_optional_punctuation(","):
            key = parse_optional_text(parser)
            keyword = parser.parse_identifier() if key is None else None
            parser.parse_punctuation("=")
            if key is not None:
                info = info._replace(notes=(*info.notes, (key, parse_text(parser))))
            elif keyword == "strides":
                info = info._replace(strides=_parse_dims(parser))
            elif keyword == "requires_grad":
                info = info._replace(requires_grad=parser.parse_boolean())
            elif keyword == "device":
                info = info._replace(device=parse_text(parser))
            else:
                parser.raise_error("expected strides, requires_grad, device or a quoted key")
        parser.parse_punctuation(">")
        return info

    def print_parameter(self, printer: Printer) -> None:
        info = self.data
        if info == TensorInfo():
            return
        with printer.in_angle_brackets():
            printer.print_string(info.dtype or "?")
            if info.shape is not None:
                _print_dims(printer, info.shape)
            if info.strides is not None:
                printer.print_string(", strides = ")
                _print_dims(printer, info.strides)
            if info.requires_grad is not None:
                printer.print_string(f", requires_grad = {str(info.requires_grad).lower()}")
            if info.device is not None:
                printer.print_string(", device = ")
                print_text(printer, info.device)
            for key, text in info.notes:
                printer.print_string(", ")
                print_text(printer, key)
                printer.print_string(" = ")
                print_text(printer, text)


@irdl_attr_definition
class TensorType(AnyTensorType):
    """A tensor value: it cannot be written, and has neither layout nor identity."""

    name = "nn.tensor"


@irdl_attr_definition
class RefType(AnyTensorType):
    """A TorchScript tensor: it can be written, and may share its storage with others."""

    name = "nn.ref"
    mutable = True


@irdl_attr_definition
class SparseType(AnyTensorType):
    """An ONNX sparse tensor."""

    name = "nn.sparse"


class _PlainType(Data[None], TypeAttribute, ABC):
    """A type without parameters."""

    mutable: ClassVar[bool] = False

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> None:
        return None

    def print_parameter(self, printer: Printer) -> None:
        pass


@irdl_attr_definition
class IntType(_PlainType):
    """A Python integer of 64 bits."""

    name = "nn.int"


@irdl_attr_definition
class FloatType(_PlainType):
    """A Python float."""

    name = "nn.float"


@irdl_attr_definition
class ComplexType(_PlainType):
    """A Python complex number."""

    name = "nn.complex"


@irdl_attr_definition
class BoolType(_PlainType):
    """A Python boolean."""

    name = "nn.bool"


@irdl_attr_definition
class NumberType(_PlainType):
    """TorchScript's `Scalar`: a number whose kind is decided at run time."""

    name = "nn.number"


@irdl_attr_definition
class StrType(_PlainType):
    """A Python string."""

    name = "nn.str"


@irdl_attr_definition
class NoneType(_PlainType):
    """Python's None, and an input or output that an ONNX node omits."""

    name = "nn.none"


@irdl_attr_definition
class UnknownType(_PlainType):
    """An ONNX value whose type the model does not state."""

    name = "nn.unknown"


class Composition(NamedTuple):
    """The parameters of a `CompositeType`."""

    elements: tuple[Attribute, ...]
    labels: tuple[str, ...] = ()


class CompositeType(Data[Composition], TypeAttribute, ABC):
    """A type made of strings and then other types, as in `<"Future", !nn.ref>`."""

    element_count: ClassVar[int | None] = None
    label_count: ClassVar[int | None] = 0

    @property
    def elements(self) -> tuple[Attribute, ...]:
        return self.data.elements

    @property
    def element(self) -> Attribute:
        """The last type parameter: the item of a list or optional, or the value of a dict."""
        return self.data.elements[-1]

    @property
    def labels(self) -> tuple[str, ...]:
        return self.data.labels

    @property
    def is_writable(self) -> bool:
        """Whether the container itself, rather than something in it, can be changed."""
        return False

    @cached_property
    def mutable(self) -> bool:
        return self.is_writable or any(map(is_mutable, self.data.elements))

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Composition:
        def parse_part() -> str | Attribute:
            text = parse_optional_text(parser)
            return parser.parse_type() if text is None else text

        parts = parser.parse_comma_separated_list(parser.Delimiter.ANGLE, parse_part)
        labels = tuple(part for part in parts if isinstance(part, str))
        elements = tuple(part for part in parts if not isinstance(part, str))
        if cls.element_count not in (None, len(elements)):
            parser.raise_error(f"!{cls.name} takes {cls.element_count} type(s)")
        if cls.label_count not in (None, len(labels)):
            parser.raise_error(f"!{cls.name} takes {cls.label_count} string(s)")
        return Composition(elements, labels)

    def print_parameter(self, printer: Printer) -> None:
        def print_part(part: str | Attribute) -> None:
            if isinstance(part, str):
                print_text(printer, part)
            else:
                printer.print_attribute(part)

        with printer.in_angle_brackets():
            printer.print_list((*self.labels, *self.elements), print_part)


@irdl_attr_definition
class ListType(CompositeType):
    """A TorchScript list, which can be written."""

    name = "nn.list"
    element_count = 1

    @property
    def is_writable(self) -> bool:
        return True


@irdl_attr_definition
class DictType(CompositeType):
    """A TorchScript dict, which can be written."""

    name = "nn.dict"
    element_count = 2

    @property
    def is_writable(self) -> bool:
        return True


@irdl_attr_definition
class SequenceType(CompositeType):
    """An ONNX sequence, which is a value."""

    name = "nn.sequence"
    element_count = 1


@irdl_attr_definition
class MapType(CompositeType):
    """An ONNX map, which is a value. Its key is given as a tensor type."""

    name = "nn.map"
    element_count = 2


@irdl_attr_definition
class OptionalType(CompositeType):
    """A value of the element type, or none."""

    name = "nn.optional"
    element_count = 1


@irdl_attr_definition
class TupleType(CompositeType):
    """A tuple. A named tuple lists its field names first.

    Its class follows them if another class of the model has the same fields.
    """

    name = "nn.tuple"
    label_count = None


@irdl_attr_definition
class ObjectType(CompositeType):
    """An instance of the named class, such as a module."""

    name = "nn.object"
    element_count = 0
    label_count = 1

    @property
    def is_writable(self) -> bool:
        return True


@irdl_attr_definition
class OpaqueType(CompositeType):
    """Any other type, by its name in the source: `Device`, `Any`, `Union`, `Future` and so on."""

    name = "nn.opaque"
    label_count = 1

    @property
    def is_writable(self) -> bool:
        label = self.labels[0]
        return label not in ("Device", "Function", "Union") and not label.startswith("Enum<")


def is_mutable(type: Attribute) -> bool:
    """Whether a value of this type is, or holds, something that can be written."""
    return getattr(type, "mutable", False)


@_interned
def with_info(kind: type[AnyTensorType], info: TensorInfo) -> AnyTensorType:
    return kind(info)


@_interned
def composite(
    kind: type[CompositeType], elements: tuple[Attribute, ...], labels: tuple[str, ...] = ()
) -> CompositeType:
    return kind(Composition(elements, labels))


def tensor(dtype: str | None = None, shape: tuple[Dim, ...] | None = None) -> AnyTensorType:
    """The type of a tensor value, such as `tensor("f32", (2, "batch", None))`."""
    return with_info(TensorType, TensorInfo(dtype, shape))


def ref(dtype: str | None = None, shape: tuple[Dim, ...] | None = None) -> AnyTensorType:
    """The type of a tensor that can be written."""
    return with_info(RefType, TensorInfo(dtype, shape))


def list_of(element: Attribute) -> CompositeType:
    return composite(ListType, (element,))


def dict_of(key: Attribute, value: Attribute) -> CompositeType:
    return composite(DictType, (key, value))


def sequence_of(element: Attribute) -> CompositeType:
    return composite(SequenceType, (element,))


def optional_of(element: Attribute) -> CompositeType:
    return composite(OptionalType, (element,))


def tuple_of(*elements: Attribute) -> CompositeType:
    return composite(TupleType, elements)


def object_of(class_name: str) -> CompositeType:
    return composite(ObjectType, (), (class_name,))


def opaque(name: str, *elements: Attribute) -> CompositeType:
    return composite(OpaqueType, elements, (name,))


INT = IntType(None)
FLOAT = FloatType(None)
COMPLEX = ComplexType(None)
BOOL = BoolType(None)
NUMBER = NumberType(None)
STR = StrType(None)
NONE = NoneType(None)
UNKNOWN = UnknownType(None)
TENSOR = tensor()
REF = ref()
ANY = opaque("Any")
DEVICE = opaque("Device")
FUNCTION = opaque("Function")

PYTHON_TYPES: dict[Attribute, type] = {BOOL: bool, INT: int, FLOAT: float, STR: str}
"""The plain types that an input may have, and the class of their values in Python."""
CONVERSIONS: dict[Attribute, str] = {BOOL: "aten::Bool", INT: "aten::Int", FLOAT: "aten::Float"}
"""The operator that turns a number into one of each type."""

TYPES: list[type[Attribute]] = [
    TensorType,
    RefType,
    SparseType,
    IntType,
    FloatType,
    ComplexType,
    BoolType,
    NumberType,
    StrType,
    NoneType,
    UnknownType,
    ListType,
    DictType,
    SequenceType,
    MapType,
    OptionalType,
    TupleType,
    ObjectType,
    OpaqueType,
]
