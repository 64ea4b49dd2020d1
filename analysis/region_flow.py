"""How control and values flow through the regions of an op: ours, and those of `scf`.

Any other op may run its regions any number of times, and pass them anything.
"""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from ..dialects.core.control_ops import terminator
from ..dialects.nn import OperatorOp


class LoopShape(NamedTuple):
    """How many other values precede the carried ones, in each place that lists them.

    Each region yields to the next, and the last to the first. What the first yields also becomes
    the results.
    """

    operands: int
    arguments: tuple[int, ...]
    """For each region, like `yields`."""
    yields: tuple[int, ...]

    def carried(self, op: Operation, region: int) -> Sequence[SSAValue]:
        return op.regions[region].block.args[self.arguments[region] :]

    def yielded(self, op: Operation, region: int) -> Sequence[SSAValue]:
        return terminator(op.regions[region]).operands[self.yields[region] :]


class Passage(NamedTuple):
    """The operands of `sender`, from `start` on, become `receivers`."""

    sender: Operation
    start: int
    receivers: Sequence[SSAValue]

    def pairs(self) -> Iterator[tuple[SSAValue, SSAValue]]:
        return zip(islice(self.sender.operands, self.start, None), self.receivers)


_BRANCHES = ("nn.if", "scf.if", "scf.index_switch", "scf.execute_region")
_LOOPS = {
    "nn.loop": LoopShape(2, (2,), (1,)),
    "scf.for": LoopShape(3, (1,), (0,)),
    "scf.while": LoopShape(0, (0, 0), (1, 0)),
}


def is_branch(op: Operation) -> bool:
    """Whether `op` runs one of its regions once, and gives what that yields."""
    return op.name in _BRANCHES and all(r.first_block is r.last_block for r in op.regions)


def loop_shape(op: Operation) -> LoopShape | None:
    return _LOOPS.get(op.name)


def is_foreign(op: Operation) -> bool:
    """Whether `op` is of another dialect."""
    return type(op) is not OperatorOp and not op.name.startswith("nn.")


def sees_outer_values(op: Operation) -> bool:
    """Whether the regions of an op surely may capture values. Those of a fusion group may not."""
    if type(op) is OperatorOp:
        return op.opset is not None
    return op.name in _BRANCHES or op.name in _LOOPS


def may_repeat(op: Operation) -> bool:
    """Whether a region of `op` may run more than once each time that `op` does."""
    return not is_branch(op)


def passages(op: Operation) -> list[Passage] | None:
    """All the ways in which values enter and leave the regions; None if they are not known."""
    if is_branch(op):
        return [Passage(terminator(r), 0, op.results) for r in op.regions if r.first_block]
    if (shape := loop_shape(op)) is None:
        return None
    count = len(op.regions)
    found = [Passage(op, shape.operands, shape.carried(op, 0))]
    for index, region in enumerate(op.regions):
        following = shape.carried(op, (index + 1) % count)
        found.append(Passage(terminator(region), shape.yields[index], following))
    found.append(Passage(terminator(op.regions[0]), shape.yields[0], op.results))
    if count == 1:  # The body may never run.
        found.append(Passage(op, shape.operands, op.results))
    return found
