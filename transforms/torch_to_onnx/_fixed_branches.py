"""Protects the results of branches that onnxruntime decides when it loads the model.

If such a branch gives a constant, and the subgraph around it yields that, the value is lost. A
`Cast` to the same dtype keeps it.
"""

from xdsl.ir import SSAValue

from ...dialects.core.dtypes import DTYPES
from ...dialects.editing import ops_under
from ...dialects.nn import FuncOp, IfOp, OperatorOp, TensorType, YieldOp
from ._kernels import OPSET


def protect_fixed_branches(function: FuncOp) -> None:
    fixed: set[SSAValue] = set()
    for op in ops_under(function):
        if type(op) is not YieldOp:
            if fixed.issuperset(op.operands):
                fixed.update(op.results)
            continue
        values = list(op.operands)
        for index, value in enumerate(values):
            dtype = value.type.dtype if isinstance(value.type, TensorType) else None
            if dtype and value in fixed and type(value.owner) is IfOp and op.parent is not None:
                attrs = {"to": DTYPES[dtype].onnx}
                cast = OperatorOp("onnx::Cast", [value], [value.type], attrs, opset=OPSET)
                op.parent.insert_op_before(cast, op)
                values[index] = cast.results[0]
                op.operands = values
