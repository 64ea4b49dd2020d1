"""`infer-types`: writes the dtypes and sizes that can be proved into the types of the values."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ..analysis.call_graph import CallGraph
from ..analysis.dominance import require_dominance
from ..analysis.facts.calls import facts_of
from ..dialects.core.function_info import is_onnx
from ..dialects.editing import functions, ops_under, paused_gc
from .embedding import on_nn_functions
from .input_types import apply_input_types, entry_function
from .rewriting import Edits, rewriter_for
from .simplify.finish import declare_known_types
from .simplify.patterns import FOLD_LIMIT

__all__ = ["InferTypesPass"]


@dataclass(frozen=True)
class InferTypesPass(ModulePass):
    """Writes the inferred dtypes and sizes into the graph, and changes nothing else."""

    name = "infer-types"

    input_types: tuple[str, ...] = ()
    """Types for the inputs of the entry function, such as `x:f32[batch,3]`."""

    @paused_gc()
    @on_nn_functions
    def apply(self, ctx: Context, op: ModuleOp) -> None:
        require_dominance(op)
        if self.input_types:
            apply_input_types(entry_function(op), self.input_types)
        calls, edits = CallGraph(op), Edits(rewriter_for(op))
        for function in functions(op):
            facts = facts_of(function, FOLD_LIMIT, calls)
            declare_known_types(ops_under(function), facts, is_onnx(function), edits)
