"""A scan output, as a tensor that a loop carries and fills with one item in each turn."""

from dataclasses import dataclass

from xdsl.ir import Attribute

from ._scalars import ScalarValue
from ._sizes import Size, equal
from ._structured import LinalgBuilder
from ._tensors import TensorValue
from ._types import INDEX


@dataclass
class Stack:
    """Where the number of turns is not known, the room doubles whenever it runs out."""

    b: LinalgBuilder
    item: TensorValue
    """What the body yields. Its dynamic sizes cannot be used outside of the body."""
    declared: Attribute
    """The type that the model gives the item, whose sizes count only if there is no turn."""
    length: Size | None = None
    """The number of turns."""

    @property
    def _is_allocated_first(self) -> bool:
        return self.length is not None and all(isinstance(size, int) for size in self.item.sizes)

    def first(self) -> TensorValue:
        b, item = self.b, self.item
        if self.length is not None and self._is_allocated_first:
            return b.empty((self.length, *item.sizes), item.dtype)
        declared = getattr(self.declared, "shape", None) or ()
        declared = declared if len(declared) == item.rank else (0,) * item.rank
        sizes = [
            size if isinstance(size, int) else b.scalar(dim if type(dim) is int else 0, INDEX)
            for size, dim in zip(item.sizes, declared)
        ]
        return b.empty((b.scalar(0, INDEX), *sizes), item.dtype)

    def push(
        self, held: TensorValue, turn: ScalarValue, position: Size | None = None
    ) -> TensorValue:
        b, item = self.b, self.item

        def with_more_room() -> TensorValue:
            room = 2 * turn + 1 if self.length is None else self.length
            larger = b.empty((room, *item.sizes), item.dtype)
            return larger if self.length is not None else b.overwrite(larger, 0, 0, held)

        if not self._is_allocated_first:
            for size, earlier in zip(item.sizes, held.sizes[1:]):
                if size != earlier:
                    b.check(
                        equal(size, earlier) | turn.equals(0), "a scan output changes its shape"
                    )
            held = b.changed_if(turn.equals(held.sizes[0]), held, with_more_room)
        row = b.reshape(item, (1, *item.sizes))
        return b.overwrite(held, 0, turn if position is None else position, row)
