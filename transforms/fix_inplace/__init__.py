"""`fix-inplace`: removes every mutation from a TorchScript graph.

`steps` runs the steps in order. `_decide` makes a plan for a function, and `_rewrite` carries it
out. The architecture page describes the method.
"""

from dataclasses import dataclass
from typing import Literal

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from .steps import fix_inplace

__all__ = ["FixInplacePass"]


@dataclass(frozen=True)
class FixInplacePass(ModulePass):
    """Replaces writes to tensors, lists, dicts and attributes by pure operators."""

    name = "fix-inplace"

    inputs: Literal["clone", "copy-back", "return"] = "clone"
    """What becomes of a write to a graph input."""
    pure: tuple[str, ...] = ()
    """Operators with no schema that only read their operands and return new tensors."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        fix_inplace(op, self.inputs, self.pure)
