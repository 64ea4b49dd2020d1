"""Whether operand types fit a schema."""

from collections.abc import Sequence

from xdsl.ir import Attribute

from ..core import types
from .schema import TYPE_VARIABLES, Pattern, Schema

_NUMBERS = (types.IntType, types.FloatType, types.ComplexType, types.NumberType)
_EXACT: dict[str, tuple[type[Attribute], ...]] = {
    "Tensor": (types.RefType, types.TensorType),
    "int": (types.IntType,),
    "float": (types.FloatType,),
    "complex": (types.ComplexType,),
    "bool": (types.BoolType,),
    "str": (types.StrType,),
    "Scalar": _NUMBERS,
    "NoneType": (types.NoneType,),
    "AnyClassType": (types.ObjectType,),
}
# Old graphs have no bool, and spell a device as a list of integers.
_LENIENT: dict[str, tuple[type[Attribute], ...]] = {
    "int": (types.BoolType,),
    "float": (types.IntType,),
    "bool": (types.IntType,),
    "Scalar": (types.BoolType,),
    "Device": (types.ListType, types.StrType),
}
_COMPOSITES = {"[]": types.ListType, "Dict": types.DictType, "()": types.TupleType}


def fits(pattern: Pattern, given: Attribute, lenient: bool) -> bool:
    head, kind = pattern[0], type(given)
    if kind in _EXACT.get(head, ()) or head == "Any" or head in TYPE_VARIABLES:
        return True
    if lenient and (kind in _LENIENT.get(head, ()) or kind is types.UnknownType):
        return True
    if isinstance(given, types.OpaqueType) and given.labels == ("Union",) and head != "Union":
        return all(fits(pattern, choice, lenient) for choice in given.elements)
    if head == "?":
        inner = given.element if isinstance(given, types.OptionalType) else given
        return kind is types.NoneType or fits(pattern[1], inner, lenient)
    if not isinstance(given, types.CompositeType):
        return False
    if head in _COMPOSITES:
        same_head = kind is _COMPOSITES[head]
    elif head == "AnyEnumType":
        same_head = kind is types.OpaqueType and given.labels[0].startswith("Enum<")
    else:
        same_head = kind is not types.TupleType and given.labels == (head,)
    return (
        same_head
        and len(given.elements) == len(pattern) - 1
        and all(fits(inner, item, lenient) for inner, item in zip(pattern[1:], given.elements))
    )


def accepts(
    schema: Schema, operands: Sequence[Attribute], results: int, *, lenient: bool, defaults: bool
) -> bool:
    """With `defaults`, trailing operands that have one may be missing."""
    missing = schema.arguments[len(operands) :]
    if missing and not (defaults and all(argument.default for argument in missing)):
        return False
    if len(operands) > len(schema.arguments) and not schema.variadic:
        return False
    if results != len(schema.returns) and not schema.variadic_returns:
        return False
    return all(fits(a.pattern, given, lenient) for a, given in zip(schema.arguments, operands))
