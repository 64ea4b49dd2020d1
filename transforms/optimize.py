"""`nn-optimize`"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ..analysis.call_graph import CallGraph
from ..analysis.dominance import require_dominance
from ..dialects.core.function_info import MODEL_FACTS
from ..dialects.diagnostics import PassDiagnostic, warn
from ..dialects.editing import functions, ops_under, paused_gc
from ..dialects.nn import OperatorOp, SetAttrOp
from .canonicalize_outputs import CanonicalizeOutputsPass
from .embedding import on_nn_functions
from .inline_calls import InlineCallsPass
from .input_types import entry_function, stated_types
from .lift_constants import LiftConstantsPass
from .simplify import PATTERN_NAMES, SimplifyPass
from .simplify.callees import simplify_shared_callees
from .simplify.finish import copy_repeated_outputs
from .simplify.patterns import FOLD_LIMIT, check_options

__all__ = ["OptimizePass"]


def _has_writes(module: ModuleOp) -> bool:
    return any(
        type(op) is SetAttrOp or (type(op) is OperatorOp and op.written) for op in ops_under(module)
    )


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
        is_onnx = MODEL_FACTS in module.attributes
        if not is_onnx and any(function.is_private for function in functions(module)):
            yield _SimplifyCalleesPass(self.skip, self.fold_limit)
        yield InlineCallsPass()
        simplify = SimplifyPass(PATTERN_NAMES, self.skip, (), self.fold_limit)
        if is_onnx or not _has_writes(module):
            yield replace(simplify, input_types=self.input_types)
        else:
            yield _DraftSimplifyPass(PATTERN_NAMES, self.skip, self.input_types, self.fold_limit)
            if _has_writes(module):
                yield _TryFixInplacePass(simplify)
            yield simplify
        yield LiftConstantsPass(scope="local")
        if is_onnx:
            copy_repeated_outputs(ops_under(module))
        yield CanonicalizeOutputsPass()


@dataclass(frozen=True)
class _SimplifyCalleesPass(ModulePass):
    """Does once what each inlined copy of a layer would need."""

    name = "simplify-callees"

    skip: tuple[str, ...]
    fold_limit: int

    @on_nn_functions
    def apply(self, ctx: Context, op: ModuleOp) -> None:
        require_dominance(op)
        names = frozenset(PATTERN_NAMES).difference(self.skip)
        simplify_shared_callees(CallGraph(op), names, self.fold_limit)


class _DraftSimplifyPass(SimplifyPass):
    """`nn-simplify`, as far as it spares `fix-inplace` work."""

    _is_draft = True


@dataclass(frozen=True)
class _TryFixInplacePass(ModulePass):
    """`fix-inplace`, with a refusal turned into a warning."""

    name = "fix-inplace"

    simplify: SimplifyPass
    """Runs before a second try, since a draft may still hold dead code that is refused."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        from .fix_inplace import FixInplacePass

        fix = FixInplacePass(inputs="copy-back")
        with suppress(PassDiagnostic):
            return fix.apply(ctx, op)
        self.simplify.apply(ctx, op)
        try:
            fix.apply(ctx, op)
        except PassDiagnostic as refusal:
            warn(f"the writes stay in place: {refusal.message}", refusal.origin)
