"""`verify-dominance`: the check that `verify` leaves out, so that a broken graph can be loaded."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ..analysis.dominance import require_dominance

__all__ = ["VerifyDominancePass"]


@dataclass(frozen=True)
class VerifyDominancePass(ModulePass):
    """Refuses a graph that uses a value where its definition does not reach."""

    name = "verify-dominance"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        require_dominance(op)
