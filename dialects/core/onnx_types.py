"""The types of values as ONNX's schemas spell them, and what the schemas say of untyped ones."""

from __future__ import annotations

from typing import TYPE_CHECKING, cast

from xdsl.ir import Attribute, OpResult, SSAValue

from ..schemas.onnx_schema import OnnxSchema, Parameter, parameter_at
from . import types
from .dtypes import BY_ONNX_CODE
from .weights import WeightAttr

if TYPE_CHECKING:
    from .operator_op import OperatorOp

OMITTED = "none"
ANY_DTYPE = "?"

DTYPE_ATTRIBUTES = ("to", "dtype", "output_dtype", "output_datatype")
"""Where a standard operator has one of these, it holds the code of its result's dtype."""

_CONTAINERS = {types.SequenceType: "seq", types.OptionalType: "optional", types.MapType: "map"}
_LOOK_BACK = 16


def spelling(declared: Attribute) -> str | None:
    """Such as "f32", "seq(?)" or "map(i64,f32)". None if the type tells nothing."""
    kind = type(declared)
    if kind is types.TensorType or kind is types.SparseType:  # Runtimes make sparse ones dense.
        return cast(types.AnyTensorType, declared).data.dtype or ANY_DTYPE
    if kind is types.UnknownType or not declared.name.startswith("nn."):
        return None
    if kind is types.NoneType:
        return OMITTED
    if kind not in _CONTAINERS:
        return str(declared)
    parts = [spelling(part) for part in cast(types.CompositeType, declared).elements]
    name = _CONTAINERS[kind]  # pyright: ignore[reportArgumentType]
    return None if None in parts else f"{name}({','.join(cast('list[str]', parts))})"


def stated_dtype(op: OperatorOp, schema: OnnxSchema) -> str | None:
    """The dtype that an attribute gives to the result."""
    if op.kind == "onnx::ConstantOfShape":
        value = op.attrs.get("value")
        return value.data.dtype if isinstance(value, WeightAttr) else None if op.attrs else "f32"
    for name, code in op.attrs.items() if schema.is_standard else ():
        if name in DTYPE_ATTRIBUTES and type(code) is int and code in BY_ONNX_CODE:
            dtype = BY_ONNX_CODE[code].name
            return f"seq({dtype})" if op.kind == "onnx::SequenceEmpty" else dtype
    return None


def _sharing_type(op: OperatorOp, schema: OnnxSchema, result: Parameter) -> list[SSAValue]:
    return [
        operand
        for index, operand in enumerate(op.operands)
        if (parameter := parameter_at(schema.operands, index))
        and parameter.variable == result.variable is not None
        and type(operand.type) is not types.NoneType
    ]


def _is_untyped(value: SSAValue) -> bool:
    return spelling(value.type) in (None, ANY_DTYPE)


def implied_spelling(value: SSAValue) -> str | None:
    """The declared type, or else what follows from the schemas of the few ops before the value.

    Most models declare no types between their inputs and outputs.
    """
    declared = spelling(value.type)
    if declared is not None and declared != ANY_DTYPE:
        return declared
    for _ in range(_LOOK_BACK):
        if type(value) is not OpResult or value.op.name != "nn.op":
            break
        op = cast("OperatorOp", value.op)
        schema = op.onnx_schema
        if schema is None or (result := parameter_at(schema.results, value.index)) is None:
            break
        if len(result.allowed) == 1:
            return result.allowed[0]
        if not (sources := _sharing_type(op, schema, result)):
            return stated_dtype(op, schema) or declared
        value = next((source for source in sources if not _is_untyped(source)), sources[0])
        if not _is_untyped(value):
            return spelling(value.type)
    return declared
