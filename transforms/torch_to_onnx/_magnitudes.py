"""How large the elements of an emitted tensor can be, as far as the last few operators show."""

import math
import sys

import numpy as np
from xdsl.ir import SSAValue

from ...analysis.facts.onnx.evaluation import RELABELLING
from ...analysis.facts.torch.promotion import FLOATS
from ...dialects.core.dtypes import DTYPES
from ...dialects.nn import OperatorOp, WeightAttr, constant_of, is_operator
from ...dialects.schemas.kinds import onnx_kinds

_MOST_STEPS = 10
_MOST_READ = 1 << 16
_KEEP_ELEMENTS = RELABELLING | onnx_kinds("Cast Expand Slice Transpose")
LARGEST_FLOAT = {
    "f16": 65504.0,
    "bf16": float.fromhex("0x1.fep127"),
    "f32": float.fromhex("0x1.fffffep127"),
    "f64": sys.float_info.max,
}


def _bound(value: SSAValue, steps: int) -> float:
    dtype, weight, op = getattr(value.type, "dtype", None), constant_of(value), value.owner
    if is_operator(op, "onnx::ConstantOfShape"):
        weight = op.attrs.get("value")
    if isinstance(weight, WeightAttr) and weight.size <= _MOST_READ:
        largest = float(np.abs(weight.numpy().astype(np.float64)).max(initial=0))
        return math.inf if math.isnan(largest) else largest
    if dtype and dtype not in FLOATS:
        return 1 if dtype == "bool" else 2.0 ** DTYPES[dtype].bits
    if not (steps and dtype and type(op) is OperatorOp):
        return math.inf
    if op.kind in _KEEP_ELEMENTS:
        found = _bound(op.operands[0], steps - 1)
    elif op.kind == "onnx::Where":
        found = max(_bound(operand, steps - 1) for operand in op.operands[1:])
    elif op.kind in ("onnx::Add", "onnx::Sub", "onnx::Mul"):
        combine = math.prod if op.kind == "onnx::Mul" else sum
        found = combine(_bound(operand, steps - 1) for operand in op.operands)
    else:
        return math.inf
    return found if found <= LARGEST_FLOAT.get(dtype, math.inf) else math.inf


def is_surely_finite(value: SSAValue) -> bool:
    return _bound(value, _MOST_STEPS) < math.inf
