"""The `nn_flat` dialect: stand-ins for the ops that equality saturation cannot take.

xDSL's e-graphs take only ops with one result and no regions, and they drop, merge and reorder
those as if they were pure. `convert-nn-to-func` seals every other op.
"""

from typing import cast

from xdsl.dialects.builtin import (
    ArrayAttr,
    DictionaryAttr,
    IntAttr,
    StringAttr,
    SymbolRefAttr,
    TupleType,
)
from xdsl.ir import Dialect
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    prop_def,
    result_def,
    var_operand_def,
)
from xdsl.utils.exceptions import VerifyException


@irdl_op_definition
class SealedOp(IRDLOperation):
    """An `nn` op whose results are one tuple, and whose regions are functions.

    Its operands are the op's own, then what each region captures. If it has an effect, the last
    is the result of the sealed op with an effect before it, which keeps both alive and in order.
    """

    name = "nn_flat.sealed"
    op_name = prop_def(StringAttr, prop_name="op")
    held = prop_def(DictionaryAttr)
    """The properties of the op."""
    bodies = prop_def(ArrayAttr[SymbolRefAttr])
    counts = prop_def(ArrayAttr[IntAttr])
    """How many operands are the op's own, and then how many each region captures."""
    inputs = var_operand_def()
    result = result_def(TupleType)

    def verify_(self) -> None:
        counts = [count.data for count in self.counts]
        fits = len(counts) == len(self.bodies) + 1 and min(counts) >= 0
        if not fits or len(self.inputs) - sum(counts) not in (0, 1):
            raise VerifyException("the counts do not fit the operands and the bodies")


@irdl_op_definition
class PartOp(IRDLOperation):
    """One of the results of a sealed op."""

    name = "nn_flat.part"
    index = prop_def(IntAttr)
    sealed = operand_def(TupleType)
    result = result_def()

    def verify_(self) -> None:
        parts, index = cast(TupleType, self.sealed.type).types.data, self.index.data
        if not 0 <= index < len(parts) or parts[index] != self.result.type:
            raise VerifyException(f"{self.sealed.type} has no part {index} of this type")


FLAT = Dialect("nn_flat", [SealedOp, PartOp])
