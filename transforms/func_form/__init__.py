"""A model as `func.func` ops that xDSL's equality saturation can take, and the way back.

`_flatten` makes each function a flat list of ops with one result, and `_restore` undoes that.
"""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ...dialects.editing import paused_gc
from ._flatten import flatten
from ._restore import restore

__all__ = ["ConvertFuncToNNPass", "ConvertNNToFuncPass"]


@dataclass(frozen=True)
class ConvertNNToFuncPass(ModulePass):
    """Makes a `func.func` of each `nn.func` and of each region."""

    name = "convert-nn-to-func"

    @paused_gc()
    def apply(self, ctx: Context, op: ModuleOp) -> None:
        flatten(op)


@dataclass(frozen=True)
class ConvertFuncToNNPass(ModulePass):
    """Undoes `convert-nn-to-func`, and converts any other `func.func` that holds `nn` ops."""

    name = "convert-func-to-nn"

    @paused_gc()
    def apply(self, ctx: Context, op: ModuleOp) -> None:
        restore(op)
