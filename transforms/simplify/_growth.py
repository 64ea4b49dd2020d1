"""How much the constants that rules store may add to a model."""

from collections.abc import Iterable

from xdsl.ir import Operation

from ...dialects.nn import ConstantOp, InitializerOp, WeightAttr

NODE_BYTES = 64
"""About what a node takes in a file, with its names."""


def size_of(ops: Iterable[Operation]) -> int:
    total = 0
    for op in ops:
        if type(op) is not ConstantOp and type(op) is not InitializerOp:
            total += NODE_BYTES
        elif type(weight := op.value) is WeightAttr:
            total += weight.nbytes
    return total


class Growth:
    """The bytes by which a model may still grow. What is removed from it makes room."""

    def __init__(self, room: int) -> None:
        self.room = room

    def take(self, stored: Iterable[WeightAttr], freed: int) -> bool:
        """Make room for weights that replace a node and `freed` bytes, if there is enough."""
        added = sum(weight.nbytes for weight in stored) - freed - NODE_BYTES
        if added > max(self.room, 0):
            return False
        self.room -= added
        return True
