"""The facts of the results of ONNX operators."""

from __future__ import annotations

from collections.abc import Sequence

from ....dialects.core import types
from ....dialects.core.literals import Tagged
from ....dialects.nn import NOT_CONSTANT, OperatorOp, WeightAttr
from ..contents import FIRST_OPSET, Fact
from ..lattice import NEVER
from . import shapes
from .evaluation import evaluate
from .inference import infer_types

_STRICT = frozenset(
    f"onnx::{name}"
    for name in (
        *("Add", "Sub", "Mul", "Div", "Pow", "Equal", "Less", "Greater", "And", "Or", "Where"),
        *("MatMul", "Gemm", "Conv", "LSTM", "GRU", "RNN", "Concat", "Expand", "Gather", "Reshape"),
        *("Squeeze", "Unsqueeze", "Transpose"),
    )
)
"""Where onnx finds that the shapes of these do not fit, onnxruntime fails too."""


def is_plain(op: OperatorOp) -> bool:
    """Whether all attributes are values: in a function, they may refer to those of the call."""
    return not any(type(value) is Tagged for value in op.attrs.values())


def infer(op: OperatorOp, operands: Sequence[Fact], fold_limit: int) -> Sequence[Fact] | None:
    """None if nothing is known, and no facts at all if the operator is sure to fail."""
    if not is_plain(op) or any(known is NEVER for known, _ in operands):
        return None
    if op.kind == "onnx::Identity" and len(operands) == 1:
        return operands
    found = infer_types(op, operands)
    if not found:
        is_empty = any(0 in (getattr(known, "shape", None) or ()) for known, _ in operands)
        is_strict = op.kind in _STRICT and (op.opset or 0) >= FIRST_OPSET and not is_empty
        return () if found is not None and is_strict else None
    if len(found) == 1 and isinstance(found[0], types.AnyTensorType):
        known, content = shapes.follow(op, operands, found[0])
        if type(content) is WeightAttr:
            return [(known, content)]
        facts = [(known, content)]
    else:
        facts = [(known, NOT_CONSTANT) for known in found]
    weights = [content for _, content in operands]
    if weights and all(weight is None or type(weight) is WeightAttr for weight in weights):
        values = evaluate(op, weights, [known for known, _ in facts], fold_limit)
        if values is not None:
            return [(value.type, value) for value in values]
    return facts
