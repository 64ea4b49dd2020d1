"""Python arguments as the operands and attributes of an ONNX operator."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

from xdsl.ir import Attribute, SSAValue

from ...dialects import nn
from ...dialects.core.dtypes import DTYPES
from ...dialects.core.literals import Tagged
from ...dialects.core.onnx_types import DTYPE_ATTRIBUTES, implied_spelling
from ...dialects.core.operator_op import operator
from ...dialects.schemas.onnx_catalog import onnx_schema
from ...dialects.schemas.onnx_schema import OnnxSchema, Parameter, parameter_at
from ._draft import BadArguments, BoundCall, Draft, as_python, as_weight, is_array, unknown_name

_FIRST_WITH_CAST_LIKE = 15
_NATURAL_DTYPES = {"b": "bool", "i": "i64", "f": "f32", "U": "string"}


def _attribute(name: str, value: Any, type_name: str) -> Any:
    if isinstance(value, Tagged):
        return value
    if type_name == "tensor" or (not type_name and getattr(value, "ndim", 0)):
        return as_weight(value)
    value = as_python(value)
    if type_name == "int" and name in DTYPE_ATTRIBUTES and isinstance(value, str):
        return DTYPES[value].onnx if value in DTYPES else value
    if type(value) is not list:
        is_whole = isinstance(value, int)
        return (float if type_name == "float" else int)(value) if is_whole else value
    items = cast("list[Any]", value)
    if not items and type_name.endswith("s") and type_name != "ints":
        return Tagged("empty", type_name)
    return [_attribute("", item, type_name.removesuffix("s")) for item in items]


def numbers_as_weight(value: Any, dtype: str | None) -> nn.WeightAttr:
    """Python's numbers as a tensor of `dtype`, or else of i64, f32, bool or string."""
    import ml_dtypes
    import numpy as np

    given = np.asarray(value)
    dtype = dtype or _NATURAL_DTYPES.get(given.dtype.kind)
    name = DTYPES[dtype].numpy if dtype in DTYPES else None
    if name is None or (given.dtype.kind not in "biufc") != (dtype == "string"):
        raise BadArguments(f"{value!r} cannot be a tensor{f' of {dtype}' * bool(dtype)}")
    with np.errstate(invalid="ignore"):
        array = given.astype(getattr(np, name, None) or getattr(ml_dtypes, name))
    if array.dtype.kind in "biu" and not np.array_equal(array, given):
        raise BadArguments(f"{value!r} does not fit in {dtype}")
    return as_weight(array)


def _numbers(
    draft: Draft, value: Any, parameter: Parameter | None, peer: SSAValue | None, opset: int
) -> SSAValue:
    """A constant of the dtype that the schema asks for, which may be that of the operand `peer`."""
    if peer is None:
        allowed = parameter.allowed if parameter else ()
        weight = numbers_as_weight(value, allowed[0] if len(allowed) == 1 else None)
        if allowed and weight.data.dtype not in allowed and "f32" in allowed:
            weight = numbers_as_weight(value, "f32")
        return draft.constant(weight)
    if (dtype := implied_spelling(peer)) in DTYPES:
        return draft.constant(numbers_as_weight(value, dtype))
    if opset < _FIRST_WITH_CAST_LIKE:
        raise BadArguments(f"the dtype for {value!r} is not known: give a numpy value")
    operands = [draft.constant(as_weight(value)), peer]
    return draft.add(
        nn.OperatorOp("onnx::CastLike", operands, [nn.UNKNOWN], None, draft.location, opset=opset)
    )


def _operands(
    draft: Draft, given: Sequence[Any], schema: OnnxSchema | None, opset: int
) -> list[SSAValue]:
    parameters = [schema and parameter_at(schema.operands, n) for n in range(len(given))]
    values = [
        draft.constant(as_weight(item)) if is_array(item) or type(item) is nn.WeightAttr else item
        for item in given
    ]
    peers: dict[str, SSAValue] = {}
    for parameter, value in zip(parameters, values):
        is_given = isinstance(value, SSAValue) and value.type != nn.NONE  # pyright: ignore
        if is_given and parameter and parameter.variable:
            known = peers.get(parameter.variable)
            if known is None or implied_spelling(known) not in DTYPES:
                peers[parameter.variable] = value
    for index, (parameter, value) in enumerate(zip(parameters, values)):
        if value is None:
            values[index] = draft.constant(None)
        elif not isinstance(value, SSAValue):
            peer = peers.get(parameter.variable or "") if parameter else None
            values[index] = _numbers(draft, value, parameter, peer, opset)
    return values


def _by_name(
    schema: OnnxSchema, positional: Sequence[Any], named: Mapping[str, Any]
) -> dict[str, Any]:
    """A user's operator is called as in PyTorch, so a positional argument may be an attribute."""
    if len(positional) > len(schema.arguments):
        raise BadArguments(f"it takes {len(schema.arguments)} argument(s), not {len(positional)}")
    given = dict(zip(schema.position, positional))
    for name in given.keys() & named.keys():
        raise BadArguments(f"{name} is given twice")
    return {**given, **named}


def bind_onnx(
    draft: Draft,
    kind: str,
    opset: int,
    positional: Sequence[Any],
    named: Mapping[str, Any],
    default_opset: int,
) -> BoundCall:
    """A name may be that of an operand or of an attribute, whichever it is at this opset."""
    schema = onnx_schema(kind, opset)
    given, attrs = list(positional), dict[str, Any]()
    if schema and not schema.is_standard:
        given, named = [], _by_name(schema, positional, named)
    for name, value in named.items():
        if schema is None or name in schema.attributes:
            if value is not None:
                attrs[name] = _attribute(
                    name, value, schema.attributes[name].type if schema else ""
                )
        elif (position := schema.operand_position.get(name)) is not None:
            given += [None] * (position + 1 - len(given))
            if given[position] is not None:
                raise BadArguments(f"{name} is given twice")
            is_many = schema.operands[position].is_variadic and isinstance(value, list | tuple)
            given[position : position + 1] = value if is_many else [value]
        else:
            raise unknown_name(name, list(schema.position))
    while given and given[-1] is None:
        given.pop()
    count = max(schema.fewest_results, 1) if schema else 1
    results: list[Attribute] = [nn.UNKNOWN] * count
    operands = _operands(draft, given, schema, default_opset)
    return BoundCall(operator(kind, None, opset), operands, attrs, results)
