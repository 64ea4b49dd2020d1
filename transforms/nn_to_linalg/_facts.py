"""What is proved of a function's values, and of which branches a run can finish."""

from collections.abc import Sequence

from xdsl.ir import Attribute, Block, Operation

from ...analysis.facts.contents import Fact
from ...analysis.facts.flow import Facts
from ...dialects import nn


class LoweringFacts(Facts):
    """Only values as small as a shape are folded."""

    def __init__(self, functions: Sequence[nn.FuncOp]) -> None:
        super().__init__(None)
        self.failing: set[Operation] = set()
        """The operators whose operands never fit."""
        self.only_branch: dict[Operation, Block] = {}
        """For an `nn.if` of which a run can finish one block only, that block."""
        for function in functions:
            self._walk(function.block)

    def _operator_facts(self, op: nn.OperatorOp) -> Sequence[Fact] | None:
        found = super()._operator_facts(op)
        self.failing.discard(op)  # An earlier walk of a loop knew more than holds in every turn.
        if found is not None and not found:
            self.failing.add(op)
        return found

    def leave(self, op: Operation) -> None:
        super().leave(op)
        if type(op) is nn.IfOp:
            possible = [block for block in self._live_blocks(op) if self._can_finish(op, block)]
            self.only_branch.pop(op, None)
            if len(possible) == 1:
                self.only_branch[op] = possible[0]

    def _can_finish(self, branch: nn.IfOp, block: Block) -> bool:
        """A result has a rank that a block does not give if that would fail further on."""
        yielded = block.last_op.operands if block.last_op else ()
        shapes = zip(map(self.shape_of, yielded), map(self.shape_of, branch.results))
        fits = all(own is None or ours is None or len(own) == len(ours) for own, ours in shapes)
        return fits and not self.raises(block)

    def _stacked(self, loop: nn.LoopOp, item: Attribute) -> Attribute:
        """A scan output has one axis more than its items even after no turns: we build it so."""
        known = super()._stacked(loop, item)
        if (
            getattr(known, "shape", None)
            or not isinstance(item, nn.TensorType)
            or item.shape is None
        ):
            return known
        return nn.tensor(item.dtype, (None, *(s if type(s) is int else None for s in item.shape)))
