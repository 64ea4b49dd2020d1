"""Python arguments as the operands of a PyTorch operator, with the overload that they choose."""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any, NamedTuple, cast

from xdsl.ir import Attribute, SSAValue

from ...analysis.facts.lattice import join, map_tensors, without_shapes
from ...dialects import nn
from ...dialects.core import types
from ...dialects.core.operator_op import operator
from ...dialects.schemas.catalog import overloads, split_overload
from ...dialects.schemas.matching import accepts
from ...dialects.schemas.schema import TYPE_VARIABLES, Argument, Pattern, Schema
from ._draft import BadArguments, BoundCall, Draft, as_python, as_weight, is_array, unknown_name

_PLAIN_TYPES: dict[str, Attribute] = {
    **{python.__name__: ours for ours, python in types.PYTHON_TYPES.items()},
    "complex": types.COMPLEX,
    "Scalar": types.NUMBER,
    "NoneType": types.NONE,
    "Device": types.DEVICE,
}
_CONTAINERS = {
    "?": types.OptionalType,
    "[]": types.ListType,
    "()": types.TupleType,
    "Dict": types.DictType,
}


class _Planned(NamedTuple):
    """An operand before it is built, since another overload may want it otherwise."""

    value: Any
    type: Attribute


def _type_of(pattern: Pattern, tensor: Attribute, variables: Mapping[str, Attribute]) -> Attribute:
    head, *inner = pattern
    if head in _CONTAINERS:
        parts = tuple(_type_of(part, tensor, variables) for part in inner)
        return types.composite(_CONTAINERS[head], parts)
    return tensor if head == "Tensor" else _PLAIN_TYPES.get(head) or variables.get(head, types.ANY)


def _bind_variables(pattern: Pattern, given: Attribute, variables: dict[str, Attribute]) -> None:
    if pattern[0] in TYPE_VARIABLES:
        variables.setdefault(pattern[0], without_shapes(given, dtypes=False))
    elif pattern[0] == "?" and not isinstance(given, types.OptionalType):
        _bind_variables(pattern[1], given, variables)
    elif isinstance(given, types.CompositeType):
        for part, element in zip(pattern[1:], given.elements):
            _bind_variables(part, element, variables)


def _plan(value: Any, pattern: Pattern, tensor: Attribute, length: int | None = None) -> _Planned:
    if isinstance(value, SSAValue):
        return _Planned(value, value.type)  # pyright: ignore
    if value is None:
        return _Planned(None, types.NONE)
    pattern = pattern[1] if pattern[0] == "?" else pattern
    head = pattern[0]
    is_tensor = is_array(value) and (head == "Tensor" or (head != "[]" and value.ndim))
    if is_tensor or isinstance(value, nn.WeightAttr):
        weight = as_weight(value)
        return _Planned(weight, types.with_info(type(tensor), weight.type.data))  # pyright: ignore
    value = value.tolist() if is_array(value) else value
    if length is not None and type(value) is int:
        value = [value] * length
    if isinstance(value, list | tuple):
        element: Pattern = pattern[1] if head == "[]" else ("Any",)
        given = cast("Sequence[Any]", value)
        items = [_plan(item, element, tensor) for item in given]
        if element != ("Scalar",) and {item.type for item in items} == {types.INT, types.FLOAT}:
            items = [_plan(item, ("float",), tensor) for item in given]
        if items and element[0] != "?":
            held = reduce(join, (item.type for item in items))
        else:
            held = _type_of(element, tensor, {})
        return _Planned(items, types.list_of(without_shapes(held, dtypes=False)))
    value = float(value) if head == "float" and type(value) is int else as_python(value)
    name = "Device" if head == "Device" and type(value) is str else type(value).__name__
    if name not in _PLAIN_TYPES:
        raise BadArguments(f"a {name} cannot be an operand")
    return _Planned(value, _PLAIN_TYPES[name])


def _build(draft: Draft, planned: _Planned) -> SSAValue:
    value: Any = planned.value
    if isinstance(planned.value, SSAValue):
        return value
    if not isinstance(planned.value, list):
        return draft.constant(value, planned.type)
    items = [_build(draft, item) for item in value]
    return draft.add(
        nn.OperatorOp("prim::ListConstruct", items, [planned.type], None, draft.location)
    )


def _plans(
    schema: Schema, positional: Sequence[Any], named: Mapping[str, Any], tensor: Attribute
) -> list[_Planned] | None:
    rest = schema.arguments[len(positional) :]
    if not named.keys() <= {argument.name for argument in rest}:
        return None
    if any(argument.default is None and argument.name not in named for argument in rest):
        return None
    values = [*positional]
    for index, argument in enumerate(rest, len(positional)):
        values.append(named[argument.name] if argument.name in named else schema.default(index))
    arguments = schema.arguments + [Argument("", ("Any",), "")] * len(values)
    return [_plan(value, a.pattern, tensor, a.length) for value, a in zip(values, arguments)]


def _result_types(schema: Schema, given: list[Attribute], tensor: Attribute) -> list[Attribute]:
    if schema.kind == "prim::TupleConstruct":
        return [types.tuple_of(*given)]
    if schema.kind == "prim::ListConstruct" and given:
        return [types.list_of(without_shapes(reduce(join, given), dtypes=False))]
    if schema.kind == "prim::TupleUnpack" and isinstance(given[0], types.TupleType):
        return list(given[0].elements)
    variables: dict[str, Attribute] = {}
    for argument, each in zip(schema.arguments, given):
        _bind_variables(argument.pattern, each, variables)
    return [_type_of(result.pattern, tensor, variables) for result in schema.returns]


def _tensor_type(arguments: Sequence[Any], writable: bool) -> Attribute:
    """Values make values. Any other tensor can be written."""
    kinds: set[type] = set()
    pending = list(arguments)
    for item in pending:
        if isinstance(item, SSAValue):
            map_tensors(item.type, lambda each: kinds.add(type(each)) or each)  # pyright: ignore
        elif isinstance(item, list | tuple):
            pending += item  # pyright: ignore
    return types.TENSOR if kinds == {types.TensorType} and not writable else types.REF


def bind_torch(
    draft: Draft, name: str, positional: Sequence[Any], named: Mapping[str, Any], writable: bool
) -> BoundCall:
    kind, overload = split_overload(name)
    tensor = _tensor_type([*positional, *named.values()], writable)
    if not (every := overloads(kind)):
        operands = [_build(draft, _plan(value, ("Any",), tensor)) for value in positional]
        return BoundCall(operator(kind), operands, dict(named), [types.REF])
    candidates = [schema for schema in every if overload in ("", schema.overload)]
    planned = [(schema, _plans(schema, positional, named, tensor)) for schema in candidates]
    for lenient in (False, True):
        for schema, plans in planned:
            given = [plan.type for plan in plans or ()]
            results = len(schema.returns)
            if plans is not None and accepts(
                schema, given, results, lenient=lenient, defaults=False
            ):
                operands = [_build(draft, plan) for plan in plans]
                result_types = _result_types(schema, given, tensor)
                return BoundCall(operator(kind, schema.overload), operands, {}, result_types)
    known = [name for schema in every for name in schema.position]
    if unknown := named.keys() - set(known):
        raise unknown_name(min(unknown), known)
    texts = "; ".join(schema.text for schema in (candidates or every)[:3])
    raise BadArguments(f"no overload takes these arguments, such as {texts}")
