"""The facts of the results of TorchScript's operators."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, cast

from xdsl.ir import Attribute, SSAValue

from ....dialects.core import types
from ....dialects.core.dtypes import DTYPES
from ....dialects.core.types import CompositeType
from ....dialects.nn import NOT_CONSTANT, AnyTensorType, OperatorOp
from ....dialects.schemas.kinds import CASTS, IDENTITY_TESTS, ITEM_READS, UNPACKS
from ...aliases.permissions import reshapes
from ..contents import Fact, content_of_dim, is_value
from ..lattice import NEVER, join, without_shapes
from ..queries import FactQueries
from . import arguments as described
from . import scalars
from .rules import infer_call

_Rule = Callable[[OperatorOp, FactQueries], Sequence[Fact] | None]
_RULES: dict[str, _Rule] = {}
_MOST_ITEMS = 512
"""Longer lists are not followed: a chain of concatenations would take quadratic time."""
_NUMBER_KINDS: dict[type[Attribute], type | None] = {
    types.BoolType: bool,
    types.IntType: int,
    types.FloatType: float,
    types.ComplexType: complex,
    types.NumberType: None,
}
_NEVER_NONE = (AnyTensorType, types.ListType, types.TupleType, types.DictType, types.ObjectType)


def _rule(*kinds: str) -> Callable[[_Rule], _Rule]:
    def register(rule: _Rule) -> _Rule:
        _RULES.update(dict.fromkeys(kinds, rule))
        return rule

    return register


def _holding(content: Any) -> list[Fact]:
    return [(types.UNKNOWN, content)]


@_rule("prim::Uninitialized")
def _(op: OperatorOp, facts: FactQueries) -> Sequence[Fact] | None:
    return [(NEVER, NOT_CONSTANT)]


@_rule(*CASTS)
def _(op: OperatorOp, facts: FactQueries) -> Sequence[Fact] | None:
    known, content = facts.of(op.operands[0])
    return None if content is None else [(known, content)]


@_rule(*IDENTITY_TESTS)
def _(op: OperatorOp, facts: FactQueries) -> Sequence[Fact] | None:
    a, b = map(facts.type_of, op.operands)
    other = b if a == types.NONE else a if b == types.NONE else None
    if other == types.NONE:
        return _holding(op.kind == "aten::__is__")
    if isinstance(other, (*_NEVER_NONE, *_NUMBER_KINDS, types.StrType)):
        return _holding(op.kind != "aten::__is__")
    return None


@_rule("aten::dim", "aten::numel", "aten::size", "aten::len")
def _(op: OperatorOp, facts: FactQueries) -> Sequence[Fact] | None:
    if (items := facts.items_of(op.operands[0])) is not None:
        return _holding(len(items))
    if (shape := facts.shape_of(op.operands[0])) is None:
        return None
    if op.kind == "aten::dim":
        return _holding(len(shape))
    if op.kind == "aten::numel":
        static = [dim for dim in shape if isinstance(dim, int)]
        return _holding(math.prod(static)) if len(static) == len(shape) else None
    if op.kind == "aten::size" and len(op.operands) == 1:
        return _holding(tuple(map(content_of_dim, shape)))
    axis = 0 if op.kind == "aten::len" else facts.content_of(op.operands[1])
    if type(axis) is int and -len(shape) <= axis < len(shape):
        return _holding(content_of_dim(shape[axis]))
    return None


@_rule("prim::dtype", "aten::is_floating_point", "aten::is_complex")
def _(op: OperatorOp, facts: FactQueries) -> Sequence[Fact] | None:
    dtype = DTYPES.get(facts.dtype_of(op.operands[0]) or "")
    if dtype is None or dtype.torch_code is None:
        return None
    if op.kind == "prim::dtype":
        return _holding(dtype.torch_code)
    return _holding(dtype.name.startswith("c" if op.kind == "aten::is_complex" else ("f", "bf")))


@_rule("prim::ListConstruct")
def _(op: OperatorOp, facts: FactQueries) -> Sequence[Fact] | None:
    element = reduce(join, map(facts.type_of, op.operands), NEVER)
    return [(types.list_of(element), tuple(op.operands))]


@_rule("prim::TupleConstruct")
def _(op: OperatorOp, facts: FactQueries) -> Sequence[Fact] | None:
    return [(types.tuple_of(*map(facts.type_of, op.operands)), tuple(op.operands))]


def _item(container: SSAValue, index: Any, facts: FactQueries) -> Fact:
    known, items = facts.type_of(container), facts.items_of(container)
    found: Attribute = types.UNKNOWN
    if isinstance(known, types.ListType) and known.element is not NEVER:
        found = known.element
    elif isinstance(known, types.TupleType) and type(index) is int:
        count = len(known.elements)
        found = known.elements[index] if -count <= index < count else found
    if items is None or type(index) is not int or not -len(items) <= index < len(items):
        return found, NOT_CONSTANT
    return facts.of(items[index]) if is_value(items[index]) else (found, items[index])


@_rule(*ITEM_READS)
def _(op: OperatorOp, facts: FactQueries) -> Sequence[Fact] | None:
    if len(op.operands) != 2:
        return None
    return [_item(op.operands[0], facts.content_of(op.operands[1]), facts)]


@_rule(*UNPACKS)
def _(op: OperatorOp, facts: FactQueries) -> Sequence[Fact] | None:
    items = facts.items_of(op.operands[0])
    if items is not None and len(items) != len(op.results):
        return None
    return [_item(op.operands[0], index, facts) for index in range(len(op.results))]


@_rule("aten::list", "aten::slice", "aten::add", "aten::copy")
def _(op: OperatorOp, facts: FactQueries) -> Sequence[Fact] | None:
    source, *rest = op.operands
    known, items = facts.type_of(source), facts.items_of(source)
    if not isinstance(known, types.ListType):
        return None
    if op.kind == "aten::add":
        more = facts.items_of(rest[0])
        joined = join(known, facts.type_of(rest[0]))
        if items is None or more is None or len(items) + len(more) > _MOST_ITEMS:
            return [(joined, NOT_CONSTANT)]
        return [(joined, items + more)]
    bounds = [facts.content_of(bound) for bound in rest]
    if items is None or any(b is not None and type(b) is not int for b in bounds):
        return [(known, NOT_CONSTANT)]
    if bounds[2:] not in ([], [1]):
        return [(known, NOT_CONSTANT)]
    return [(known, items[slice(*bounds)] if bounds else items)]


@_rule("aten::eq", "aten::ne")
def _(op: OperatorOp, facts: FactQueries) -> Sequence[Fact] | None:
    if op.results[0].type != types.BOOL or len(op.operands) != 2:
        return None
    a, b = (facts.item_contents(operand) for operand in op.operands)
    if a is None or b is None:
        return None
    equal = [scalars.evaluate("aten::eq", pair) for pair in zip(a, b)]
    if len(a) != len(b) or False in equal:
        return _holding(op.kind == "aten::ne")
    return None if NOT_CONSTANT in equal else _holding(op.kind == "aten::eq")


@_rule("aten::__contains__")
def _(op: OperatorOp, facts: FactQueries) -> Sequence[Fact] | None:
    items, wanted = facts.item_contents(op.operands[0]), facts.content_of(op.operands[1])
    if items is None:
        return None
    equal = [scalars.evaluate("aten::eq", (item, wanted)) for item in items]
    return _holding(True) if True in equal else None if NOT_CONSTANT in equal else _holding(False)


def _describe(known: Attribute, content: Any, facts: FactQueries) -> Any:
    """A fact in the terms of the table of dtype and shape rules."""
    if is_value(content):
        known, content = facts.of(content)
    if content is None or type(content) in (bool, int, float, str):
        return content
    if isinstance(known, AnyTensorType):
        return described.KnownTensor(known.dtype, known.shape)
    if isinstance(known, types.ListType):
        if type(content) is tuple:
            return [_describe(known.element, i, facts) for i in cast("tuple[Any, ...]", content)]
        return described.Items(_describe(known.element, NOT_CONSTANT, facts))
    if type(known) in _NUMBER_KINDS:
        return described.Number(_NUMBER_KINDS[type(known)])
    return described.ANY_VALUE


def _tensor_facts(op: OperatorOp, facts: FactQueries) -> Sequence[Fact] | None:
    schema = op.schema
    if schema is None or len(op.operands) < len(schema.arguments):
        return None
    if schema.writes:
        written = [op.operands[position] for position in schema.writes]
        if not all(isinstance(value.type, AnyTensorType) for value in (*written, *op.results)):
            return None
        if [schema.arguments[i].alias for i in schema.writes] != [r.alias for r in schema.returns]:
            return None
        known = map(facts.type_of, written)
        return [(without_shapes(t) if reshapes(op) else t, NOT_CONSTANT) for t in known]
    arguments = [_describe(*facts.of(operand), facts) for operand in op.operands]
    found = infer_call(schema, arguments)
    if found is None:
        return None
    tensors = [types.ref(item.dtype, item.shape) for item in found]
    return [
        (types.list_of(tensor) if isinstance(result.type, CompositeType) else tensor, NOT_CONSTANT)
        for tensor, result in zip(tensors, op.results)
    ]


def infer(op: OperatorOp, facts: FactQueries) -> Sequence[Fact] | None:
    kind = op.kind
    if not op.results or op.schema is None:
        return None
    if kind in _RULES and not op.schema.writes and (found := _RULES[kind](op, facts)) is not None:
        return found
    result = op.results[0].type
    if isinstance(result, AnyTensorType | types.ListType):
        return _tensor_facts(op, facts)
    if kind in scalars.KINDS:
        value = scalars.evaluate(kind, [facts.content_of(v) for v in op.operands])
        expected = str if result == types.STR else _NUMBER_KINDS.get(type(result))
        return _holding(value) if type(value) is expected else None
    return None
