"""What is proved of a function's values, and of which branches a run can finish."""

from collections.abc import Sequence

from xdsl.ir import Block, Operation

from ...analysis.facts.flow import Facts
from ...dialects import nn


class LoweringFacts(Facts):
    """Only values as small as a shape are folded."""

    def __init__(self, functions: Sequence[nn.FuncOp]) -> None:
        super().__init__(None)
        self.only_branch: dict[Operation, Block] = {}
        """For an `nn.if` of which a run can finish one block only, that block."""
        for function in functions:
            for op in function.block.ops:
                self.visit(op)

    def leave(self, op: Operation) -> None:
        super().leave(op)
        if type(op) is nn.IfOp:
            self._find_only_branch(op)
        elif type(op) is nn.LoopOp:
            self._rank_scan_outputs(op)

    def _find_only_branch(self, op: nn.IfOp) -> None:
        truth = self.truth_of(op.condition)
        live = [r.block for r, side in zip(op.regions, (True, False)) if truth in (None, side)]
        possible = [block for block in live if self._can_finish(op, block)]
        self.only_branch.pop(op, None)
        if len(possible) == 1:
            self.only_branch[op] = possible[0]

    def _can_finish(self, branch: nn.IfOp, block: Block) -> bool:
        """A result has a rank that a block does not give if that would fail further on."""
        yielded = block.last_op.operands if block.last_op else ()
        shapes = zip(map(self.shape_of, yielded), map(self.shape_of, branch.results))
        fits = all(own is None or ours is None or len(own) == len(ours) for own, ours in shapes)
        return fits and not self.raises(block)

    def _rank_scan_outputs(self, loop: nn.LoopOp) -> None:
        """A scan output has one axis more than its items even after no turns: we build it so."""
        for result, item in zip(loop.scanned_results, loop.scanned_yields):
            if self.shape_of(result) is None and (shape := self.shape_of(item)) is not None:
                static = (size if type(size) is int else None for size in shape)
                self.assume(result, nn.tensor(self.dtype_of(item), (None, *static)))
