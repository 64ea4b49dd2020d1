"""An ONNX operator with the facts of its operands, as the rules see it."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, cast

from xdsl.ir import Attribute

from ....dialects.core import types
from ....dialects.core.types import Dim
from ....dialects.nn import WeightAttr
from ..contents import MOST_DIMS, Fact, integers_of
from ..lattice import Shape


class Misfit(Exception):
    """The shapes of the operands do not fit, so the operator fails."""


class NotKnown(Exception):
    """A rule needs a rank or a value that is not known."""


GIVING_UP = (NotKnown, ArithmeticError, AttributeError, LookupError, TypeError, ValueError)
"""All but the first are what a rule runs into on a malformed node, which is left as it is."""


def shape_in(known: Attribute) -> Shape | None:
    return known.data.shape if type(known) is types.TensorType else None


def items_of(fact: Fact) -> Shape | None:
    """The items of an integer tensor of rank 0 or 1, if at least their number is known."""
    shape = shape_in(fact[0])
    if shape is None or len(shape) > 1 or getattr(fact[0], "dtype", None) not in ("i64", "i32"):
        return None
    count = shape[0] if shape else 1
    if type(count) is not int or count > MOST_DIMS:
        return None
    return integers_of(fact[1]) or (None,) * count


def constants_of(fact: Fact) -> tuple[int, ...] | None:
    return cast("tuple[int, ...]", integers_of(fact[1])) if type(fact[1]) is WeightAttr else None


def axis_in(axis: int, rank: int) -> int:
    """An axis, counted from the front."""
    if not -rank <= axis < rank:
        raise Misfit
    return axis % rank


def same_size(a: Dim, b: Dim) -> Dim:
    """The more telling of two sizes that must be equal."""
    if type(a) is int and type(b) is int and a != b:
        raise Misfit
    return b if a is None or type(b) is int else a


def replaced(shape: Shape, axis: int, *dims: Dim) -> Shape:
    """`shape` with these sizes in the place of one."""
    axis = axis_in(axis, len(shape))
    return (*shape[:axis], *dims, *shape[axis + 1 :])


NO_END = (2**31 - 1, 2**63 - 1)
"""To onnxruntime these ends of a `Slice` mean "all the way", even going backwards."""


class Cut(NamedTuple):
    """What a `Slice` does on one axis."""

    axis: int
    start: Dim
    end: Dim
    step: Dim


class OnnxNode(NamedTuple):
    """One use of an operator. The methods that cannot give None raise `NotKnown` instead."""

    kind: str
    opset: int
    attrs: Mapping[str, Any]
    operands: Sequence[Fact]
    result_count: int

    def has(self, index: int) -> bool:
        return index < len(self.operands) and type(self.operands[index][0]) is not types.NoneType

    def dtype(self, index: int) -> str | None:
        return getattr(self.operands[index][0], "dtype", None)

    def shape_if_known(self, index: int) -> Shape | None:
        return shape_in(self.operands[index][0])

    def shape(self, index: int, rank: int | None = None) -> Shape:
        """The shape of an operand. If it must have some `rank`, that much is always known."""
        shape = shape_in(self.operands[index][0])
        if shape is None:
            if rank is None:
                raise NotKnown
            return (None,) * rank
        if rank is not None and len(shape) != rank:
            raise Misfit
        return shape

    def items(self, index: int, attribute: str = "") -> Shape:
        """An operand that lists sizes. Older opsets may have an `attribute` in its place."""
        if attribute in self.attrs:
            return tuple(self.attrs[attribute])
        if (items := items_of(self.operands[index])) is None:
            raise NotKnown
        return items

    def constants(self, index: int, attribute: str = "") -> tuple[int, ...] | None:
        """Like `items`, for numbers. None if the operand is omitted."""
        if attribute not in self.attrs and not self.has(index):
            return None
        items = self.items(index, attribute)
        if not all(type(item) is int for item in items):
            raise NotKnown
        return cast("tuple[int, ...]", items)

    def weight(self, index: int) -> WeightAttr:
        """A short constant operand."""
        content = self.operands[index][1]
        if type(content) is not WeightAttr or content.size > MOST_DIMS:
            raise NotKnown
        return content

    def cuts(self) -> list[Cut]:
        """The cuts of a `Slice`, whose axes must be known."""
        axes = self.constants(3, "axes")
        count = len(self.items(1, "starts") if axes is None else axes)

        def bounds(index: int, attribute: str = "") -> Shape:
            try:
                return self.items(index, attribute)
            except NotKnown:
                return (None,) * count

        steps = bounds(4) if self.has(4) else (1,) * count
        parts = axes or range(count), bounds(1, "starts"), bounds(2, "ends"), steps
        return [Cut(*cut) for cut in zip(*parts, strict=True)]

    def constant_cuts(self) -> list[tuple[int, int, int, int]]:
        cuts = self.cuts()
        if not all(type(part) is int for cut in cuts for part in cut):
            raise NotKnown
        return cast("list[tuple[int, int, int, int]]", cuts)
