"""Keeps a reduction of a constant away from MLIR's vectorizer.

A compiler may fold a `linalg.fill` into the reduction that reads it. The vectorizer of IREE 3.14
then takes one element of each vector, and the sum of 32 ones is 4.
"""

from xdsl.dialects import arith, scf, tensor
from xdsl.dialects.builtin import (
    DenseResourceAttr,
    IntegerType,
    TensorType,
    UnrealizedConversionCastOp,
)
from xdsl.dialects.linalg import ops as linalg
from xdsl.ir import Operation, SSAValue

from ._scalars import ScalarValue

IDEMPOTENT = (ScalarValue.max, ScalarValue.min, ScalarValue.__or__, ScalarValue.__and__)
"""For these, one of many equal elements is enough."""

_REVERSIBLE = (arith.AddiOp, arith.SubiOp, arith.ExtSIOp, arith.ExtUIOp, linalg.YieldOp)


def _may_cancel(op: linalg.GenericOp) -> bool:
    """Compilers know identities of integers, such as `x == x`, `x - x` and `x * 0`."""
    if not all(isinstance(element.type, IntegerType) for element in op.body.block.args):
        return False
    is_repeated = len(set(op.inputs)) < len(op.inputs)
    return is_repeated or not all(isinstance(each, _REVERSIBLE) for each in op.body.ops)


def may_be_fill(op: Operation, fills: set[SSAValue]) -> bool:
    """Whether a compiler might find that the results of an op depend on no data."""
    if isinstance(op, UnrealizedConversionCastOp):
        return False
    if isinstance(op, arith.ConstantOp):
        return not isinstance(op.value, DenseResourceAttr)
    if isinstance(op, scf.IfOp | scf.WhileOp):
        ends = (region.block.last_op for region in op.regions)
        return any(value in fills for end in (op, *ends) if end for value in end.operands)
    if isinstance(op, linalg.GenericOp) and not op.inputs:
        read = [each.tensor for each in op.body.ops if isinstance(each, tensor.ExtractOp)]
        return not read or not fills.isdisjoint(read)
    if isinstance(op, linalg.GenericOp) and _may_cancel(op):
        return True
    return all(value in fills for value in op.operands if isinstance(value.type, TensorType))


def unvectorized(new: ScalarValue, total: ScalarValue) -> ScalarValue:
    """`new`, in a form that the vectorizer does not take for a reduction."""
    return (new < total).select(new.min(total), new)
