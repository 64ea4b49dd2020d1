"""The facts of the results of ONNX operators."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ...dialects import _types as types
from ...dialects._literals import Tagged
from ...dialects._operator_op import OperatorOp
from ...dialects._weights import WeightAttr
from .._type_lattice import NEVER
from . import onnx_shapes
from .contents import UNKNOWN
from .onnx_evaluation import evaluate
from .onnx_types import infer_types

if TYPE_CHECKING:
    from .flow import Fact


def is_plain(op: OperatorOp) -> bool:
    """Whether all attributes are values: in a function, they may refer to those of the call."""
    return not any(type(value) is Tagged for value in op.attrs.values())


def infer(op: OperatorOp, operands: Sequence[Fact], fold_limit: int) -> Sequence[Fact] | None:
    if not is_plain(op) or any(known is NEVER for known, _ in operands):
        return None
    if op.kind == "onnx::Identity" and len(operands) == 1:
        return operands
    found = infer_types(op, operands)
    if found is None:
        return None
    if len(found) == 1 and isinstance(found[0], types.AnyTensorType):
        known, content = onnx_shapes.follow(op, operands, found[0])
        if type(content) is WeightAttr:
            return [(known, content)]
        facts = [(known, content)]
    else:
        facts = [(known, UNKNOWN) for known in found]
    weights = [content for _, content in operands]
    if weights and all(weight is None or type(weight) is WeightAttr for weight in weights):
        values = evaluate(op, weights, [known for known, _ in facts], fold_limit)
        if values is not None:
            return [(value.type, value) for value in values]
    return facts
