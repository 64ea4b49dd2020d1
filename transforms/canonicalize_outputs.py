"""`canonicalize-outputs`: orders the results of branches and loops by their first use.

    %a, %b = nn.if(%c) ...            %b, %a = nn.if(%c) ...
    nn.return %b, %a             ->   nn.return %b, %a

Unused results go last, in their old order. Scan outputs stay behind the carried values.
"""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern

from ..analysis.dominance import Dominance, require_dominance
from ..dialects.core.control_ops import terminator
from ..dialects.editing import function_around, ops_of, paused_gc, set_arguments, set_results
from ..dialects.nn import IfOp, LoopOp

__all__ = ["CanonicalizeOutputsPass", "OrderResultsByFirstUse"]

_Item = TypeVar("_Item")
_UNUSED = sys.maxsize, 0


def _permuted(items: Sequence[_Item], start: int, order: Sequence[int]) -> list[_Item]:
    items = list(items)
    items[start : start + len(order)] = [items[start + index] for index in order]
    return items


def _order_results(op: IfOp | LoopOp, position: Callable[[Operation], int]) -> bool:
    """Returns whether anything moved."""
    count = op.carried_count if isinstance(op, LoopOp) else len(op.results)
    if count < 2:
        return False

    def first_use(value: SSAValue) -> tuple[int, int]:
        return min(((position(use.operation), use.index) for use in value.uses), default=_UNUSED)

    order = sorted(range(count), key=lambda index: first_use(op.results[index]))
    if order == list(range(count)):
        return False
    set_results(op, _permuted(op.results, 0, order))
    for region in op.regions:
        end = terminator(region)
        end.operands = _permuted(end.operands, 1 if isinstance(op, LoopOp) else 0, order)
    if isinstance(op, LoopOp):
        op.operands = _permuted(op.operands, 2, order)
        set_arguments(op.body, _permuted(op.block.args, 2, order))
    return True


class OrderResultsByFirstUse(RewritePattern):
    """Orders the results of one `nn.if`, or the carried values of one `nn.loop`.

    An op's order depends on the ops around and after it, so a driver has to repeat until nothing
    changes.
    """

    def __init__(self) -> None:
        self._numbered: tuple[Operation, Dominance] | None = None

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if not isinstance(op, IfOp | LoopOp) or len(op.results) < 2:
            return
        if not _order_results(op, self._dominance_for(op).position):
            return
        rewriter.notify_op_modified(op)
        # The values that it takes and yields are now used in another order.
        for user in (op, *map(terminator, op.regions)):
            for value in user.operands:
                if isinstance(value.owner, IfOp | LoopOp):
                    rewriter.notify_op_modified(value.owner)

    def _dominance_for(self, op: Operation) -> Dominance:
        root = function_around(op)
        if self._numbered and self._numbered[0] is root and _is_current(self._numbered[1], op):
            return self._numbered[1]
        self._numbered = root, Dominance(root)
        return self._numbered[1]


def _is_current(dominance: Dominance, op: Operation) -> bool:
    """Whether the numbering knows the users of `op`, which other patterns may have replaced."""
    try:
        start = dominance.position(op)
        users = (use.operation for result in op.results for use in result.uses)
        return all(dominance.position(user) > start for user in users)
    except KeyError:
        return False


@dataclass(frozen=True)
class CanonicalizeOutputsPass(ModulePass):
    """Orders the results of each `if`, and the carried values of each `loop`, by first use."""

    name = "canonicalize-outputs"

    @paused_gc()
    def apply(self, ctx: Context, op: ModuleOp) -> None:
        require_dominance(op)
        position = Dominance(op).position

        def visit(block: Block) -> None:
            for inner in reversed(ops_of(block)):
                if inner.regions:
                    if isinstance(inner, IfOp | LoopOp):
                        _order_results(inner, position)
                    for region in inner.regions:
                        for nested in region.blocks:
                            visit(nested)

        visit(op.body.block)
