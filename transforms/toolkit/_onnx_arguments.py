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
from ...dialects.schemas.onnx_schema import OnnxSchema, parameter_at
from ._draft import BadArguments, BoundCall, Draft, as_python, as_weight, is_array, unknown_name

_FIRST_WITH_CAST_LIKE = 15
_NATURAL_DTYPES = {"b": "bool", "i": "i64", "f": "f32", "U": "string"}


def _is_tensor(value: Any) -> bool:
    return is_array(value) or type(value) is nn.WeightAttr


def _dtype_code(value: Any) -> Any:
    """ONNX's code for one of our names or for a numpy dtype. Any other value stays."""
    name = getattr(value, "__name__", None) or str(value)
    found = DTYPES.get(name) or next((d for d in DTYPES.values() if d.numpy == name), None)
    return value if found is None else found.onnx


def _attribute(name: str, value: Any, type_name: str) -> Any:
    if isinstance(value, Tagged):
        return value
    if type_name == "tensor" or (not type_name and getattr(value, "ndim", 0)):
        return as_weight(value) if _is_tensor(value) else numbers_as_weight(value, None)
    value = as_python(value)
    if type_name == "int" and name in DTYPE_ATTRIBUTES:
        value = _dtype_code(value)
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

    try:
        given = np.asarray(value)
    except ValueError:
        raise BadArguments(f"the rows of {value!r} differ in length") from None
    dtype = dtype or _NATURAL_DTYPES.get(given.dtype.kind)
    name = DTYPES[dtype].numpy if dtype in DTYPES else None
    if name is None or (given.dtype.kind not in "biufc") != (dtype == "string"):
        raise BadArguments(f"{value!r} cannot be a tensor{f' of {dtype}' * bool(dtype)}")
    with np.errstate(invalid="ignore", over="ignore"):
        array = given.astype(getattr(np, name, None) or getattr(ml_dtypes, name))
    if dtype == "string":
        return as_weight(array)
    is_exact = dtype == "bool" or "int" in name
    if not np.all(array == given if is_exact else np.isfinite(array) == np.isfinite(given)):
        raise BadArguments(f"{value!r} does not fit in {dtype}")
    return as_weight(array)


def _free_numbers(value: Any, allowed: Sequence[str], beside_f64: bool) -> nn.WeightAttr:
    """Numbers whose dtype no other operand fixes, such as an exponent."""
    if len(allowed) == 1:
        return numbers_as_weight(value, allowed[0])
    weight = numbers_as_weight(value, None)
    is_float = weight.data.dtype == "f32" or (weight.data.dtype not in allowed and "f32" in allowed)
    if not is_float:
        return weight
    return numbers_as_weight(value, "f64" if beside_f64 and "f64" in allowed else "f32")


def _numbers_like(draft: Draft, value: Any, peer: SSAValue, opset: int) -> SSAValue:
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
    values = [draft.constant(as_weight(item)) if _is_tensor(item) else item for item in given]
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
        elif isinstance(value, SSAValue):
            continue
        elif parameter and parameter.variable in peers:
            values[index] = _numbers_like(draft, value, peers[parameter.variable], opset)
        else:
            allowed = parameter.allowed if parameter else ()
            beside_f64 = "f64" in map(implied_spelling, peers.values())
            values[index] = draft.constant(_free_numbers(value, allowed, beside_f64))
    return values


def _by_name(
    schema: OnnxSchema, positional: Sequence[Any], named: Mapping[str, Any]
) -> dict[str, Any]:
    """A user's operator is called as in PyTorch, so a positional argument may be an attribute."""
    if len(positional) > len(schema.arguments):
        raise BadArguments(f"it takes {len(schema.arguments)} argument(s), not {len(positional)}")
    given = dict(zip(schema.position, positional))
    if repeated := given.keys() & named.keys():
        raise BadArguments(f"{min(repeated)} is given twice")
    return {**given, **named}


def _stands_for_many(last: Any, schema: OnnxSchema) -> bool:
    """A list of numbers is one tensor."""
    items = cast("Sequence[Any]", last if isinstance(last, list | tuple) else ())
    return schema.operands[-1].is_variadic and any(isinstance(item, SSAValue) for item in items)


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
    elif schema and len(given) == len(schema.operands) > 0 and _stands_for_many(given[-1], schema):
        given += given.pop()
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
            items = cast("Sequence[Any]", value if is_many else [value])
            if len(items) != 1 and position < len(schema.operands) - 1:
                raise BadArguments(f"in ONNX, {name} must have one item, as it is not last")
            given[position : position + 1] = items
        else:
            raise unknown_name(name, list(schema.position))
    while given and given[-1] is None:
        given.pop()
    count = max(schema.fewest_results, 1) if schema else 1
    results: list[Attribute] = [nn.UNKNOWN] * count
    operands = _operands(draft, given, schema, default_opset)
    return BoundCall(operator(kind, None, opset), operands, attrs, results)
