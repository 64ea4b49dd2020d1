"""Ops that supply data: constants, initializers and the attributes of objects."""

from __future__ import annotations

from abc import ABC
from typing import TYPE_CHECKING, Any, Self, cast

from xdsl.interfaces import HasFolderInterface
from xdsl.ir import Attribute, OpResult, SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, prop_def, result_def, traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import AlwaysSpeculatable, ConstantLike
from xdsl.utils.exceptions import VerifyException

from . import _syntax as syntax
from . import types
from ._strings import parse_text, print_text
from .effects import DeclaredEffects, Effect, EffectfulOperation
from .literals import LiteralAttr, Tagged, literal, parse_literal, print_literal
from .operation import Canonicalizable, Location
from .weights import WeightAttr, weight_of

if TYPE_CHECKING:
    import numpy.typing as npt

_SCALAR_TYPES: dict[type, Attribute] = {
    type(None): types.NONE,
    bool: types.BOOL,
    int: types.INT,
    float: types.FLOAT,
    complex: types.COMPLEX,
    str: types.STR,
}
_ELEMENTS = (int, float, str, list)
"""What may be written for a tensor: one element, or all."""
_SCALAR_TYPE_CLASSES = {type(t): python for python, t in _SCALAR_TYPES.items()}


def _type_of(value: Any) -> Attribute:
    if isinstance(value, WeightAttr):
        return value.type
    if isinstance(value, list):
        return types.list_of(_type_of(value[0]) if value else types.INT)
    kind = cast("type[object]", type(value))
    if kind not in _SCALAR_TYPES:
        hint = "give an array as WeightAttr.from_numpy(array), and other values with their type"
        raise TypeError(f"cannot tell the type of a constant {kind.__name__}: {hint}")
    return _SCALAR_TYPES[kind]


def is_elided(value: Any) -> bool:
    """Whether a literal holds `elided("text")`: data that graph text rounds or leaves out."""
    if isinstance(value, Tagged):
        return value.tag == "elided"
    if isinstance(value, dict):
        return any(map(is_elided, cast("dict[Any, Any]", value).items()))
    return isinstance(value, list | tuple) and any(map(is_elided, cast("list[Any]", value)))


def _verify_weight(weight: WeightAttr, declared: Attribute) -> None:
    if not isinstance(declared, types.AnyTensorType):
        return
    dtype, shape, _ = weight.data
    if declared.dtype not in (None, dtype) or declared.rank not in (None, len(shape)):
        raise VerifyException(f"a {dtype}{list(shape)} weight cannot have type {declared}")


def _parse_typed_literal(parser: Parser) -> tuple[Any, Attribute]:
    """Parse `literal : type`. Either may say less than it would when printed."""
    start = parser.pos
    value = parse_literal(parser)
    try:
        if not parser.parse_optional_punctuation(":"):
            return value, _type_of(value)
    except TypeError:
        parser.raise_error("expected ':' and the type of this constant", start)
    declared = parser.parse_type()
    if not (isinstance(declared, types.AnyTensorType) and isinstance(value, _ELEMENTS)):
        return value, declared
    dtype, shape = declared.dtype, declared.shape
    if dtype is None or shape is None or not all(type(n) is int and n >= 0 for n in shape):
        parser.raise_error(f"to fill {declared}, its dtype and sizes must be known", start)
    try:
        return WeightAttr(weight_of(dtype, cast("tuple[int, ...]", shape), value)), declared
    except ValueError as error:
        parser.raise_error(str(error), start)


class _Stored(EffectfulOperation, HasFolderInterface, ABC):
    """An op that gives the same object each time it runs, even if that can be written."""

    traits = traits_def(DeclaredEffects(), ConstantLike(), AlwaysSpeculatable())

    def fold(self) -> tuple[Attribute] | None:
        """The `#nn.literal`, unless it is elided or may have been written since."""
        return (self.properties["literal"],) if self.effect is Effect.PURE else None


@irdl_op_definition
class ConstantOp(_Stored):
    """A literal, or a tensor given as `#nn.weight`.

        %half = nn.constant 0.5 : !nn.float
        %bias = nn.constant #nn.weight<f32[2] = [1.0, 2.0]> : !nn.tensor<f32[2]>

    By hand, a type that is plain from the literal may be left out. With a tensor type of known
    sizes, a list gives the elements, and one number gives them all:

        %two = nn.constant 2
        %ones = nn.constant 1.0 : !nn.tensor<f32[64, 64]>

    `elided("text")` stands for data that graph text does not give exactly. Such a constant is
    never merged or folded.
    """

    name = "nn.constant"
    literal = prop_def(LiteralAttr)
    result = result_def()

    def __init__(self, value: Any, type: Attribute | None = None, location: Location = None):
        attr = literal(value)
        self.fill((), (type or _type_of(attr.data),), {"literal": attr}, location)

    @property
    def value(self) -> Any:
        return cast(LiteralAttr, self.properties["literal"]).data

    @property
    def effect(self) -> Effect:
        if types.is_mutable(self.results[0].type):
            return Effect.ALLOCATE
        value = self.value
        plain = type(value) in _SCALAR_TYPES or type(value) is WeightAttr
        return Effect.PURE if plain or not is_elided(value) else Effect.ALLOCATE

    def verify_(self) -> None:
        expected = _SCALAR_TYPE_CLASSES.get(type(self.result.type))
        if isinstance(self.result.type, types.AnyTensorType):
            fits = not isinstance(self.value, _ELEMENTS)
        else:
            fits = expected is None or type(self.value) is expected
        if not fits:
            raise VerifyException(f"{self.value!r} is not a constant of type {self.result.type}")
        if isinstance(self.value, WeightAttr):
            _verify_weight(self.value, self.result.type)

    @classmethod
    def parse_fields(cls, parser: Parser) -> Self:
        return cls(*_parse_typed_literal(parser))

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        print_literal(printer, self.value)
        printer.print_string(" : ")
        printer.print_attribute(self.result.type)
        syntax.print_attributes(printer, self)


@irdl_op_definition
class InitializerOp(_Stored):
    """A named weight that is stored with its graph and cannot be overridden.

    %w = nn.initializer "fc.weight" = #nn.weight<f32[1] = [2.0]> : !nn.tensor<f32[1]>
    """

    name = "nn.initializer"
    label = prop_def(LiteralAttr)
    literal = prop_def(LiteralAttr)
    result = result_def()

    def __init__(
        self, name: str, value: Any, type: Attribute | None = None, location: Location = None
    ):
        attr = literal(value)
        properties: dict[str, Attribute] = {"label": literal(name), "literal": attr}
        self.fill((), (type or _type_of(attr.data),), properties, location)

    @property
    def weight_name(self) -> str:
        return self.label.data

    @property
    def value(self) -> Any:
        """A `WeightAttr`, or a `Tagged` literal for what is not a dense tensor."""
        return cast(LiteralAttr, self.properties["literal"]).data

    @property
    def effect(self) -> Effect:
        return self.effect_of_types()

    def verify_(self) -> None:
        if isinstance(self.value, WeightAttr):
            _verify_weight(self.value, self.result.type)
        elif not isinstance(self.value, Tagged):
            raise VerifyException("an initializer holds a tensor")

    @classmethod
    def parse_fields(cls, parser: Parser) -> Self:
        name = parse_text(parser)
        parser.parse_punctuation("=")
        return cls(name, *_parse_typed_literal(parser))

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        print_text(printer, self.weight_name)
        printer.print_string(" = ")
        print_literal(printer, self.value)
        printer.print_string(" : ")
        printer.print_attribute(self.result.type)
        syntax.print_attributes(printer, self)


NOT_CONSTANT = Tagged("not_constant", None)


def constant_of(value: SSAValue) -> Any:
    """The literal or `WeightAttr` that defines `value`, or else `NOT_CONSTANT`.

    A constant of a mutable type may have been written since: ask the alias analysis.
    """
    if type(value) is OpResult:
        op = value.op
        if type(op) is ConstantOp or type(op) is InitializerOp:
            return op.value
    return None if type(value.type) is types.NoneType else NOT_CONSTANT


def array_of(value: SSAValue) -> npt.NDArray[Any] | None:
    """The tensor of a constant or an initializer as a read-only array; None for any other value.

    An ONNX input that has an initializer is not constant: a caller may override it.
    """
    constant = constant_of(value)
    return constant.numpy() if isinstance(constant, WeightAttr) else None


def _parse_access(parser: Parser) -> tuple[str, list[SSAValue], list[Attribute]]:
    name = parse_text(parser)
    operands, result_types = syntax.parse_application(parser)
    return name, operands, list(result_types)


def _print_access(printer: Printer, op: GetAttrOp | SetAttrOp) -> None:
    printer.print_string(" ")
    print_text(printer, op.attribute_name)
    syntax.print_application(printer, op)
    syntax.print_attributes(printer, op)


@irdl_op_definition
class GetAttrOp(EffectfulOperation):
    """Reads an attribute of an object.

    %w = nn.get_attr "weight"(%self) : (!nn.object<"Net">) -> !nn.ref
    """

    name = "nn.get_attr"
    label = prop_def(LiteralAttr)
    object = operand_def()
    result = result_def()
    traits = traits_def(DeclaredEffects(), Canonicalizable())

    def __init__(self, object: SSAValue, name: str, type: Attribute, location: Location = None):
        self.fill((object,), (type,), {"label": literal(name)}, location)

    @property
    def attribute_name(self) -> str:
        return self.label.data

    @property
    def effect(self) -> Effect:
        return Effect.READ

    @classmethod
    def parse_fields(cls, parser: Parser) -> Self:
        name, operands, result_types = _parse_access(parser)
        if len(operands) != 1 or len(result_types) != 1:
            parser.raise_error("nn.get_attr has one operand and one result")
        return cls(operands[0], name, result_types[0])

    def print(self, printer: Printer) -> None:
        _print_access(printer, self)


@irdl_op_definition
class SetAttrOp(EffectfulOperation):
    """Binds an attribute of an object to another value.

    nn.set_attr "calls"(%self, %n) : (!nn.object<"Net">, !nn.int) -> ()
    """

    name = "nn.set_attr"
    label = prop_def(LiteralAttr)
    object = operand_def()
    value = operand_def()
    traits = traits_def(DeclaredEffects())

    def __init__(self, object: SSAValue, name: str, value: SSAValue, location: Location = None):
        self.fill((object, value), (), {"label": literal(name)}, location)

    @property
    def attribute_name(self) -> str:
        return self.label.data

    @property
    def effect(self) -> Effect:
        return Effect.WRITE

    @classmethod
    def parse_fields(cls, parser: Parser) -> Self:
        name, operands, result_types = _parse_access(parser)
        if len(operands) != 2 or result_types:
            parser.raise_error("nn.set_attr has two operands and no result")
        return cls(operands[0], name, operands[1])

    def print(self, printer: Printer) -> None:
        _print_access(printer, self)
