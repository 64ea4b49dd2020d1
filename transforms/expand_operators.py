"""`expand-operators`: replaces each operator of your own by its reference body."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ..analysis.dominance import require_dominance
from ..dialects.editing import paused_gc
from ..dialects.reference_bodies import expand_operators
from .embedding import on_nn_functions

__all__ = ["ExpandOperatorsPass"]


@dataclass(frozen=True)
class ExpandOperatorsPass(ModulePass):
    """Replaces the operators that `define_operator` has given a reference body by that body."""

    name = "expand-operators"

    @paused_gc()
    @on_nn_functions
    def apply(self, ctx: Context, op: ModuleOp) -> None:
        require_dominance(op)
        expand_operators(op)
