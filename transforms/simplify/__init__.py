"""`nn-simplify`: small, named rewrites, applied until none applies.

`patterns` names them and registers their rules, which are in the private modules and change the
graph through `_editor`. `fixpoint` runs them, along with `_cse` and `_dce`, and `finish` holds the
last steps. `_local` tries rules on a single op, and `canonical` offers some of those to xDSL's
`canonicalize`. `_idioms` knows what runtimes fuse, `_growth` how much a model may grow, and
`_equal_values` which values of a loop are equal. `callees` works ahead of inlining.
"""

from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from typing import ClassVar

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, PatternRewriterListener, RewritePattern

from ...analysis.call_graph import CallGraph
from ...analysis.dominance import require_dominance, undominated_uses
from ...dialects.diagnostics import InputDiagnostic
from ...dialects.editing import functions, ops_under, paused_gc
from ...dialects.formats.onnx.opsets import declared_opsets
from ...dialects.nn import FuncOp
from ..embedding import foreign_types_kept, has_foreign_user, on_nn_functions
from ..inline_calls.inliner import remove_uncalled
from ..rewriting import Edits, rewriter_for
from ._growth import Growth
from .fixpoint import simplify_function
from .patterns import EXACT_PATTERNS, FOLD_LIMIT, PATTERN_NAMES, all_rules, check_options, rules_of

__all__ = ["PATTERN_NAMES", "Simplify", "SimplifyPass"]


class Simplify(RewritePattern):
    """The patterns or single rules of `nn-simplify` with these names; by default, all but `fuse`.

    On an `nn.func` it does what the pass does, once the function respects dominance. On any other
    op it tries the rules with what the op and its operands show.
    """

    def __init__(self, *names: str, fold_limit: int = FOLD_LIMIT) -> None:
        check_options((), fold_limit)
        known = [*PATTERN_NAMES, *(rule.name for rule in all_rules())]
        for name in names:
            if name not in known:
                nearest = ", ".join(get_close_matches(name, known, cutoff=0))
                raise InputDiagnostic(f"there is no pattern or rule {name!r}; nearest: {nearest}")
        self._names, self._fold_limit = frozenset(names or EXACT_PATTERNS), fold_limit

    @property
    def rule_names(self) -> tuple[str, ...]:
        """The single rules that it consists of, in the order in which they are tried."""
        return tuple(rule.name for rule in rules_of(self._names))

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if type(op) is not FuncOp:
            if not has_foreign_user(op):
                self._local.match_and_rewrite(op, rewriter)
        elif not undominated_uses(op):
            module = op.parent_op()
            opset = declared_opsets(module).get("") if isinstance(module, ModuleOp) else None
            with foreign_types_kept(op, Edits(rewriter)):
                simplify_function(
                    op, self._names, self._fold_limit, opset, rewriter, among_patterns=True
                )

    @cached_property
    def _local(self) -> RewritePattern:
        from ._local import LocalRules  # It loads the inference, which not every pass needs.

        return LocalRules(self._names, self._fold_limit)


@dataclass(frozen=True)
class SimplifyPass(ModulePass):
    """Applies small, named rewrites until none applies."""

    name = "nn-simplify"

    only: tuple[str, ...] = ()
    """The patterns to run; all but `fuse` if empty."""
    skip: tuple[str, ...] = ()
    input_types: tuple[str, ...] = ()
    """Types for the inputs of the entry function, such as `x:f32[batch,3]`."""
    fold_limit: int = FOLD_LIMIT
    """The most bytes that folding may add to the model, for one operator and in all."""
    _is_draft: ClassVar[bool] = False

    @paused_gc()
    @on_nn_functions
    def apply(
        self, ctx: Context, op: ModuleOp, listener: PatternRewriterListener | None = None
    ) -> None:
        check_options((*self.only, *self.skip), self.fold_limit)
        names = frozenset(self.only or EXACT_PATTERNS).difference(self.skip)
        require_dominance(op)
        rewriter = rewriter_for(op, listener)
        if self.input_types:
            from ..input_types import apply_input_types, entry_function

            apply_input_types(entry := entry_function(op), self.input_types)
            Edits(rewriter).modified(entry, *ops_under(entry))  # Any may have been retyped.
        opset = declared_opsets(op).get("")
        growth = Growth(self.fold_limit)
        calls = CallGraph(op) if opset is None else None
        for function in functions(op):
            simplify_function(
                function,
                names,
                self.fold_limit,
                opset,
                rewriter,
                growth=growth,
                calls=calls,
                is_draft=self._is_draft,
            )
        if "dce" in names:
            remove_uncalled(op, listener=listener)
