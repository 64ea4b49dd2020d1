"""`canonicalize-outputs`: orders the results of branches and loops by their first use.

    %a, %b = nn.if(%c) ...            %b, %a = nn.if(%c) ...
    nn.return %b, %a             ->   nn.return %b, %a

Unused results go last, in their old order. Scan outputs stay behind the carried values.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar, cast

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, PatternRewriterListener, RewritePattern

from ..analysis.dominance import LiveOrder, require_dominance
from ..dialects.core.control_ops import terminator
from ..dialects.editing import ops_of, paused_gc
from ..dialects.nn import IfOp, LoopOp
from .rewriting import Edits, rewriter_for

__all__ = ["CanonicalizeOutputsPass", "OrderResultsByFirstUse"]

_Item = TypeVar("_Item")


def _permuted(items: Sequence[_Item], start: int, order: Sequence[int]) -> list[_Item]:
    items = list(items)
    items[start : start + len(order)] = [items[start + index] for index in order]
    return items


def _by_first_use(op: IfOp | LoopOp, count: int, order: LiveOrder) -> list[int]:
    """The indices of the first `count` results, in the order that they should have."""
    block = cast(Block, op.parent)
    first_uses = {
        result.index: min((order.position(use.operation, block), use.index) for use in result.uses)
        for result in op.results
        if result.index < count and result.first_use is not None
    }
    unused = [index for index in range(count) if index not in first_uses]
    return sorted(first_uses, key=first_uses.__getitem__) + unused


class OrderResultsByFirstUse(RewritePattern):
    """Orders the results of one `nn.if`, or the carried values of one `nn.loop`.

    An op's order depends on the ops around and after it, so a driver has to visit those first, or
    repeat until nothing changes.
    """

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if type(op) is not IfOp and type(op) is not LoopOp:
            return
        count = op.carried_count if type(op) is LoopOp else len(op.results)
        if count < 2:
            return
        order = _by_first_use(op, count, LiveOrder.of(rewriter))
        if order == sorted(order):
            return
        edits, ends = Edits(rewriter), list(map(terminator, op.regions))
        edits.set_results(op, _permuted(op.results, 0, order))
        for end in ends:
            edits.set_operands(end, _permuted(end.operands, 1 if type(op) is LoopOp else 0, order))
        if type(op) is LoopOp:
            edits.set_operands(op, _permuted(op.operands, 2, order))
            edits.set_arguments(op, _permuted(op.block.args, 2, order))
        # The values that it takes and yields are now used in another order.
        owners = (value.owner for user in (op, *ends) for value in user.operands)
        edits.modified(*(owner for owner in owners if type(owner) is IfOp or type(owner) is LoopOp))


@dataclass(frozen=True)
class CanonicalizeOutputsPass(ModulePass):
    """Orders the results of each `if`, and the carried values of each `loop`, by first use."""

    name = "canonicalize-outputs"

    @paused_gc()
    def apply(
        self, ctx: Context, op: ModuleOp, listener: PatternRewriterListener | None = None
    ) -> None:
        require_dominance(op)
        pattern, rewriter = OrderResultsByFirstUse(), rewriter_for(op, listener)

        def visit(block: Block) -> None:
            for inner in reversed(ops_of(block)):
                if inner.regions:
                    pattern.match_and_rewrite(inner, rewriter)
                    for region in inner.regions:
                        for nested in region.blocks:
                            visit(nested)

        visit(op.body.block)
