"""`resize-inputs`: gives the inputs of an ONNX model other sizes.

`_request` reads the options. A size that was fixed may also be written into the model's constants,
so each that changes becomes a symbol (`_changes`), and `_walk` follows the symbols through a copy
of the model. On the way, `_reshapes` and `_partners` repair the constants that must follow, with
ops from `_emit`, and `_hazards` finds the operators that cannot. `_failures` then tries the real
sizes, and `_declared` renews the types that the model declares.
"""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ...dialects.diagnostics import warn
from ...dialects.editing import copy_module, ops_under, paused_gc, replace_contents
from ...dialects.nn import CallOp
from ..embedding import on_nn_functions
from ..inline_calls import InlineCallsPass
from ..interface import model_entry, onnx_entry, require_known_opset
from ._changes import Changes
from ._declared import declare_anew
from ._failures import FailureFacts, require_runnable
from ._request import read_request
from ._walk import SymbolWalk

__all__ = ["ResizeInputsPass"]


def _inlined_copy(ctx: Context, module: ModuleOp) -> ModuleOp:
    """Two calls of one function may need different repairs."""
    copy = copy_module(module)
    if any(type(op) is CallOp for op in ops_under(copy)):
        InlineCallsPass().apply(ctx, copy)
    return copy


@dataclass(frozen=True)
class ResizeInputsPass(ModulePass):
    """Changes the sizes of an ONNX model's inputs, and whatever has to follow them."""

    name = "resize-inputs"

    inputs: tuple[str, ...] = ()
    """New shapes, such as `x:[batch,3,320,320]`."""
    sizes: tuple[str, ...] = ()
    """Values or other names for named sizes, such as `length=128`."""
    batch: int | str | None = None
    """The first size of the first input, and of each other input that starts with the same."""

    @paused_gc()
    @on_nn_functions
    def apply(self, ctx: Context, op: ModuleOp) -> None:
        func = onnx_entry(op, "--input-types states the sizes")
        request = read_request(func, self.inputs, self.sizes, self.batch)
        changes = Changes(func.block.arg_types, request.types)
        if changes.old:
            require_known_opset(func)
        copy = _inlined_copy(ctx, op)
        trial = model_entry(copy)
        before = FailureFacts(trial)
        walk = SymbolWalk(trial, changes, before, has_batch=self.batch is not None)
        doubts = walk.run() if changes.old else []
        doubts += require_runnable(trial, changes, before)
        for message, place in doubts:
            warn(message, place)
        if walk.repaired:
            replace_contents(op, copy)
        declare_anew(ctx, op, request, keeps_numbers=changes.only_narrows)
