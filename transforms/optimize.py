"""`nn-optimize`"""

from collections.abc import Iterator
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from ..analysis.dominance import require_dominance
from ..dialects.core.function_info import MODEL_FACTS
from ..dialects.diagnostics import PassDiagnostic, warn
from ..dialects.editing import ops_under, paused_gc
from ..dialects.nn import OperatorOp, SetAttrOp
from .canonicalize_outputs import CanonicalizeOutputsPass
from .inline_calls import InlineCallsPass
from .input_types import entry_function, stated_types
from .lift_constants import LiftConstantsPass
from .simplify import PATTERN_NAMES, SimplifyPass
from .simplify.finish import copy_repeated_outputs
from .simplify.patterns import FOLD_LIMIT, check_options

__all__ = ["OptimizePass"]


def _writes(op: Operation) -> bool:
    return type(op) is SetAttrOp or (type(op) is OperatorOp and bool(op.written))


@dataclass(frozen=True)
class OptimizePass(ModulePass):
    """Inlines, removes mutation, simplifies, lifts constants and puts results in order."""

    name = "nn-optimize"

    input_types: tuple[str, ...] = ()
    """Types for the inputs of the entry function, such as `x:f32[batch,3]`."""
    skip: tuple[str, ...] = ()
    """Patterns of `nn-simplify` to leave out."""
    fold_limit: int = FOLD_LIMIT
    """The most bytes that folding may add to the model, for one operator and in all."""

    @paused_gc()
    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for step in self.steps(op):
            step.apply(ctx, op)

    def steps(self, module: ModuleOp) -> Iterator[ModulePass]:
        """The passes that make up this one. Apply each before asking for the next."""
        check_options(self.skip, self.fold_limit)
        if self.input_types:
            require_dominance(module)
            stated_types(entry_function(module), self.input_types)
        yield InlineCallsPass()
        yield SimplifyPass(PATTERN_NAMES, self.skip, self.input_types, self.fold_limit)
        if any(map(_writes, ops_under(module))):
            yield _TryFixInplacePass()
            yield SimplifyPass(PATTERN_NAMES, self.skip, (), self.fold_limit)
        yield LiftConstantsPass(scope="local")
        if MODEL_FACTS in module.attributes:
            copy_repeated_outputs(ops_under(module))
        yield CanonicalizeOutputsPass()


@dataclass(frozen=True)
class _TryFixInplacePass(ModulePass):
    """`fix-inplace`, with a refusal turned into a warning."""

    name = "fix-inplace"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        from .fix_inplace import FixInplacePass

        try:
            FixInplacePass(inputs="copy-back").apply(ctx, op)
        except PassDiagnostic as refusal:
            warn(f"the writes stay in place: {refusal.message}", refusal.origin)
