"""The rules on the values of the attributes of standard operators, which no schema states."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from ..schemas.onnx_schema import OnnxSchema
from .control_ops import FuncOp
from .dtypes import BY_ONNX_CODE
from .function_info import is_reference
from .onnx_types import ANY_DTYPE, DTYPE_ATTRIBUTES, stated_dtype
from .raising import certain_shape

if TYPE_CHECKING:
    from .operator_op import OperatorOp

_AXIS_OF_FIRST_OPERAND = {
    **dict.fromkeys(("ArgMax", "ArgMin", "Softmax", "LogSoftmax", "Hardmax", "TopK", "Concat"), 0),
    **dict.fromkeys(("Gather", "GatherElements", "ScatterElements", "Split", "SplitToSequence"), 0),
    **dict.fromkeys(("Flatten", "LayerNormalization", "RMSNormalization"), 1),
}
"""By how much the axis may pass the last one."""


def _certain_rank(op: OperatorOp) -> int | None:
    """The rank of the first operand, unless the op is in a region that may never run."""
    shape = certain_shape(op.operands[0]) if type(op.parent_op()) is FuncOp else None
    return None if shape is None else len(shape)


def _fault_in(op: OperatorOp, schema: OnnxSchema, name: str, value: Any) -> str | None:
    operator = op.kind.removeprefix("onnx::")
    if name in DTYPE_ATTRIBUTES and type(value) is int:
        if value not in BY_ONNX_CODE and (value or name == "to"):
            return "is the code of no dtype"
    elif name in ("kernel_shape", "strides") and schema.attributes[name].type == "ints":
        if any(size < 1 for size in value):
            return "must hold positive numbers"
    elif name == "perm" and value:
        axes = list(range(_certain_rank(op) or len(value)))
        if sorted(value) != axes:
            return f"must hold each of the axes {axes} once"
    elif name == "axis" and operator in _AXIS_OF_FIRST_OPERAND and schema.since >= 11:
        rank = _certain_rank(op)
        if rank and not -rank <= value < rank + _AXIS_OF_FIRST_OPERAND[operator]:
            return f"is out of range for an operand of rank {rank}"
    elif name == "equation" and str(value).count(",") + 1 != len(op.operands):
        return f"is not for {len(op.operands)} operand(s)"
    return None


def value_faults(
    op: OperatorOp, schema: OnnxSchema, results: Sequence[str | None]
) -> Iterator[str]:
    """The counts, and the types of the attributes, must be right already."""
    attrs = op.attrs
    if attrs and any(map(is_reference, attrs.values())):
        return
    for name, value in attrs.items():
        if name in schema.attributes and (fault := _fault_in(op, schema, name, value)):
            yield f"has {name} = {value!r}, which {fault}"
    if op.kind == "onnx::Constant" and len(attrs.keys() & schema.attributes.keys()) != 1:
        yield f"needs exactly one of the attributes {', '.join(schema.attributes)}"
    if stated := stated_dtype(op, schema):
        result, allowed = results[0], schema.results[0].allowed
        if stated not in allowed:
            yield f"cannot give {stated}, as its attributes ask, but only {', '.join(allowed)}"
        if result and ANY_DTYPE not in result and result != stated:
            yield f"gives {stated} by its attributes, but its result is {result}"
