"""`convert-opset`: takes an ONNX model to another version of the default domain.

`_walk` moves each operator through its forms, one at a time. Most steps follow from the two schemas
(`_signatures`). The others have a rule: in `_upward` for a step to a later form, in `_downward` for
one to an earlier form, and in `_expansions` where an operator does not exist yet. A rule works on a
`_node.ConvertedNode`.
"""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ...analysis.dominance import require_dominance
from ...dialects.editing import paused_gc
from ..embedding import on_nn_functions
from ._walk import convert_function as convert_function
from ._walk import convert_opset

__all__ = ["ConvertOpsetPass"]


@dataclass(frozen=True)
class ConvertOpsetPass(ModulePass):
    """Rewrites an ONNX model for an older or a newer opset."""

    name = "convert-opset"

    opset: int
    """The version to write, from 13 to 28."""

    @paused_gc()
    @on_nn_functions
    def apply(self, ctx: Context, op: ModuleOp) -> None:
        require_dominance(op)
        convert_opset(op, self.opset)
