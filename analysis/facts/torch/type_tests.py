"""Rules for casts, `is None`, `isinstance`, and the name and the value of an enum member."""

from collections.abc import Sequence
from typing import Any, cast

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute

from ....dialects.core import types
from ....dialects.core.types import CompositeType
from ....dialects.formats.torchscript.type_text import parse_torch_type
from ....dialects.nn import NOT_CONSTANT, AnyTensorType, OperatorOp
from ....dialects.schemas.kinds import CASTS, IDENTITY_TESTS
from ..contents import is_enum_member
from ..lattice import NEVER, is_open, without_shapes
from ..queries import FactQueries
from ..sizes import is_equal
from ._fact_rules import Found, fact_rule, holding

_NUMBERS = (types.INT, types.FLOAT, types.COMPLEX)
_CONTAINERS = (types.ListType, types.DictType, types.TupleType)
_ANY_OF_A_KIND = {
    "AnyListType": types.ListType,
    "AnyTupleType": types.TupleType,
    "list": types.ListType,
    "tuple": types.TupleType,
}


@fact_rule("prim::Uninitialized")
def _never_used(op: OperatorOp, facts: FactQueries) -> Found:
    return [(NEVER, NOT_CONSTANT)]


@fact_rule(*CASTS)
def _cast(op: OperatorOp, facts: FactQueries) -> Found:
    """In a branch that never runs, a value may be cast to a type that it does not have."""
    known, content = facts.of(op.operands[0])
    if content is None or _has_type(op.operands[0].type, op.results[0].type) is False:
        return None
    return [(known, content)]


def is_none(known: Attribute) -> bool | None:
    """Whether the values of a type are None."""
    return _has_type(known, types.NONE)


@fact_rule(*IDENTITY_TESTS)
def _compare_with_none(op: OperatorOp, facts: FactQueries) -> Found:
    absent = [is_none(facts.type_of(operand)) for operand in op.operands]
    if None in absent or not any(absent):
        return None
    return holding(all(absent) == (op.kind == "aten::__is__"))


@fact_rule(*IDENTITY_TESTS)
def _compare_tensors(op: OperatorOp, facts: FactQueries) -> Found:
    """Tensors of different shapes are different objects."""
    a, b = map(facts.shape_of, op.operands)
    if a is None or b is None or (len(a) == len(b) and False not in map(is_equal, a, b)):
        return None
    return holding(op.kind != "aten::__is__")


def tested_types(op: OperatorOp) -> Sequence[Attribute] | None:
    """The types that a `prim::isinstance` lists."""
    try:
        return cast(CompositeType, parse_torch_type(f"({op.attrs['types'].value[1:-1]})")).elements
    except (AttributeError, LookupError, TypeError, ValueError):
        return None


def any_of_a_kind(wanted: Attribute) -> type[CompositeType] | None:
    """The class of types that Python's `list` or `tuple` stands for in an `isinstance`."""
    return _ANY_OF_A_KIND.get(wanted.labels[0]) if isinstance(wanted, types.OpaqueType) else None


def _has_type(known: Attribute, wanted: Attribute) -> bool | None:
    if isinstance(known, types.OptionalType):
        present, absent = (_has_type(case, wanted) for case in (known.element, types.NONE))
        return present if present is absent else None
    if known == types.NUMBER:
        return None if is_open(wanted) or wanted in (*_NUMBERS, types.BOOL) else False
    if is_open(known):
        return None
    if isinstance(wanted, types.OptionalType):
        return known == types.NONE or _has_type(known, wanted.element)
    if kind := any_of_a_kind(wanted):
        return type(known) is kind
    if is_open(wanted):
        return True if wanted == types.NUMBER and known in _NUMBERS else None
    if isinstance(known, AnyTensorType):
        return isinstance(wanted, AnyTensorType)
    if type(known) is not type(wanted) or type(known) not in _CONTAINERS:
        return known == wanted
    own, other = cast(CompositeType, known), cast(CompositeType, wanted)
    if without_shapes(own, dtypes=False) == other:
        return True
    parts = map(_has_type, own.elements, other.elements)
    return False if len(own.elements) != len(other.elements) or False in parts else None


@fact_rule("prim::isinstance")
def _test_type(op: OperatorOp, facts: FactQueries) -> Found:
    """Whatever can be decided must be: the branch that is left would not type-check."""
    known, declared = facts.type_of(op.operands[0]), op.operands[0].type
    if type(known.element if isinstance(known, types.OptionalType) else known) in _CONTAINERS:
        known = declared  # What is inferred of the items may be narrower than the container's type.
    answers = [_has_type(known, wanted) for wanted in tested_types(op) or (types.ANY,)]
    return holding(True) if True in answers else None if None in answers else holding(False)


def enum_part(op: OperatorOp, member: Any) -> Any:
    """What a `prim::EnumName` or a `prim::EnumValue` gives, or `NOT_CONSTANT`."""
    from ....dialects.formats.torchscript.saved_code import SavedCode

    if not is_enum_member(member):
        return NOT_CONSTANT
    owner, _, name = member.value.rpartition(".")
    if op.kind == "prim::EnumName":
        return name
    module = op.get_toplevel_object()
    members = SavedCode.of(module).enum_members(owner) if isinstance(module, ModuleOp) else {}
    return members.get(name, NOT_CONSTANT)


@fact_rule("prim::EnumName", "prim::EnumValue")
def _read_member(op: OperatorOp, facts: FactQueries) -> Found:
    return holding(enum_part(op, facts.content_of(op.operands[0])))
