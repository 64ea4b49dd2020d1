"""`nn-simplify`: small, named rewrites, applied until none applies.

`patterns` names them and registers their rules, which are in the private modules and change the
graph through `_editor`. `fixpoint` runs them, along with `_cse` and `_dce`, and `finish` holds the
last steps. `canonical` offers the local rules to xDSL's `canonicalize`.
"""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ...analysis.dominance import require_dominance
from ...dialects.editing import functions, paused_gc
from ...dialects.formats.onnx.opsets import declared_opsets
from ..embedding import on_nn_functions
from ..inline_calls.inliner import remove_uncalled
from .fixpoint import simplify_function
from .patterns import FOLD_LIMIT, PATTERN_NAMES, check_options

__all__ = ["PATTERN_NAMES", "SimplifyPass"]


@dataclass(frozen=True)
class SimplifyPass(ModulePass):
    """Applies small, named rewrites until none applies."""

    name = "nn-simplify"

    only: tuple[str, ...] = ()
    """The patterns to run; all of them if empty."""
    skip: tuple[str, ...] = ()
    input_types: tuple[str, ...] = ()
    """Types for the inputs of the entry function, such as `x:f32[batch,3]`."""
    fold_limit: int = FOLD_LIMIT
    """The most bytes that folding one operator may add to the model."""

    @paused_gc()
    @on_nn_functions
    def apply(self, ctx: Context, op: ModuleOp) -> None:
        check_options((*self.only, *self.skip), self.fold_limit)
        names = frozenset(self.only or PATTERN_NAMES).difference(self.skip)
        require_dominance(op)
        if self.input_types:
            from ..input_types import apply_input_types, entry_function

            apply_input_types(entry_function(op), self.input_types)
        opset = declared_opsets(op).get("")
        for function in functions(op):
            simplify_function(function, (), names, self.fold_limit, opset)
        if "dce" in names:
            remove_uncalled(op)
