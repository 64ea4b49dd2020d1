"""Operators that fold axes."""

import operator
from collections.abc import Callable, Sequence

from xdsl.dialects import math

from .._pattern_table import onnx
from .._scalars import ScalarValue
from .._sizes import Size, ceil_divide, converted, from_front, larger, product, replaced, smaller
from .._structured import Body, LinalgBuilder
from .._tensors import TensorValue
from .._types import FLOATS, INDEX, limits
from .gathers import picked_along

Reduction = Callable[[LinalgBuilder, TensorValue, Sequence[int]], TensorValue]
"""Keeps the folded axes, with a size of 1."""


def total(b: LinalgBuilder, x: TensorValue, axes: Sequence[int]) -> TensorValue:
    return b.reduce(x, axes, operator.add, 0, keep=True)


def greatest(b: LinalgBuilder, x: TensorValue, axes: Sequence[int]) -> TensorValue:
    return b.reduce(x, axes, ScalarValue.max, limits(x.dtype)[0], keep=True)


def least(b: LinalgBuilder, x: TensorValue, axes: Sequence[int]) -> TensorValue:
    return b.reduce(x, axes, ScalarValue.min, limits(x.dtype)[1], keep=True)


def mean(b: LinalgBuilder, x: TensorValue, axes: Sequence[int]) -> TensorValue:
    """That of no elements is 0, as in onnxruntime."""
    count = larger(product(x.sizes[axis] for axis in axes), 1)
    wide = x if x.dtype in FLOATS else b.convert(x, "i64")
    return b.map(
        lambda v: (v / converted(count, v.dtype)).to(x.dtype),
        total(b, wide, axes),
    )


def _product(b: LinalgBuilder, x: TensorValue, axes: Sequence[int]) -> TensorValue:
    return b.reduce(x, axes, operator.mul, 1, keep=True)


def _log_sum_exp(b: LinalgBuilder, x: TensorValue, axes: Sequence[int]) -> TensorValue:
    shift = b.map(lambda top: (top - top).equals(0).select(top, 0), greatest(b, x, axes))
    sums = total(b, b.map(lambda v, by: (v - by).apply(math.ExpOp), x, shift), axes)
    return b.map(lambda v, by: v.apply(math.LogOp) + by, sums, shift)


def _without(b: LinalgBuilder, kept: TensorValue, axes: Sequence[int]) -> TensorValue:
    return b.reshape(kept, [size for axis, size in enumerate(kept.sizes) if axis not in axes])


def _register(name: str, reduction: Reduction) -> None:
    @onnx(name, in_f32=True)
    def _(
        b: LinalgBuilder,
        x: TensorValue,
        axes: TensorValue | None = None,
        *,
        keepdims: int,
        noop_with_empty_axes: int,
    ) -> TensorValue:
        chosen = sorted({from_front(axis, x.rank) for axis in (axes.known("axes") if axes else ())})
        chosen = chosen or ([] if noop_with_empty_axes else list(range(x.rank)))
        kept = reduction(b, x, chosen)
        return kept if keepdims else _without(b, kept, chosen)


_register("ReduceSum", total)
_register("ReduceMax", greatest)
_register("ReduceMin", least)
_register("ReduceMean", mean)
_register("ReduceProd", _product)
_register("ReduceLogSumExp", _log_sum_exp)


def position_of_best(
    b: LinalgBuilder, x: TensorValue, axis: int, is_greatest: bool, is_last: bool = False
) -> TensorValue:
    """As in onnxruntime, a NaN wins if it comes first, and is passed over anywhere else."""
    worst = limits(x.dtype)[0 if is_greatest else 1]
    numbers = b.map(lambda v: v.differs(v).select(worst, v), x) if x.dtype in FLOATS else x
    best = (greatest if is_greatest else least)(b, numbers, [axis])
    nowhere = 0 if is_last else limits("i64")[1]

    def candidate(*at: ScalarValue) -> ScalarValue:
        is_best = b.element(x, at).equals(b.element(best, replaced(at, axis, 0)))
        first = b.element(x, replaced(at, axis, 0))
        place = is_best.select(at[axis].to("i64"), nowhere)
        return first.differs(first).select(0, place) if x.dtype in FLOATS else place

    return (greatest if is_last else least)(b, b.generate(x.sizes, candidate), [axis])


def _register_position(name: str, is_greatest: bool) -> None:
    @onnx(name, in_f32=True)
    def _(
        b: LinalgBuilder, x: TensorValue, *, axis: int, keepdims: int, select_last_index: int
    ) -> TensorValue:
        axis = from_front(axis, x.rank)
        kept = position_of_best(b, x, axis, is_greatest, bool(select_last_index))
        return kept if keepdims else _without(b, kept, [axis])


_register_position("ArgMax", is_greatest=True)
_register_position("ArgMin", is_greatest=False)


@onnx("TopK", in_f32=True)
def top_k(
    b: LinalgBuilder, x: TensorValue, k: TensorValue, *, axis: int, largest: int, sorted: int
) -> list[TensorValue]:
    """Takes the best that is left, `k` times. A NaN ranks as infinity."""
    axis, (count,) = from_front(axis, x.rank), b.integers(b.fitted(k, [1]))
    b.check((count >= 0) & (count <= x.sizes[axis]), "k is out of range")
    (low, high), nowhere = limits(x.dtype), limits("i64")[1]
    keys = b.map(lambda v: v.differs(v).select(high, v), x) if x.dtype in FLOATS else x
    places = b.generate(x.sizes, lambda *at: at[axis].to("i64"))
    chosen = b.full(replaced(x.sizes, axis, count), 0, "i64")

    def turn(
        number: ScalarValue, left: TensorValue, found: TensorValue
    ) -> list[ScalarValue | TensorValue]:
        left, worst = b.with_sizes(left, x.sizes), low if largest else high
        open_keys = b.map(lambda v, at: at.equals(nowhere).select(worst, v), keys, left)
        best = (greatest if largest else least)(b, open_keys, [axis])
        ties = b.map(lambda v, top, at: v.equals(top).select(at, nowhere), keys, best, left)
        first = least(b, ties, [axis])
        left = b.map(lambda at, taken: at.equals(taken).select(nowhere, at), left, first)
        return [
            number + 1,
            left,
            b.overwrite(b.with_sizes(found, chosen.sizes), axis, number, first),
        ]

    *_, last = b.loop((b.scalar(0, INDEX), places, chosen), lambda n, _, __: n < count, turn)
    last = b.with_sizes(last, chosen.sizes)
    return [picked_along(b, x, last, axis), last]


_RUNNING_WINDOWS = (64, 64)


def _register_running(name: str, combine: Body, neutral: int) -> None:
    """Windows of items, then windows of those results, and so on: no loop, and little more work."""

    def fold_windows(
        b: LinalgBuilder, x: TensorValue, axis: int, count: Size, first: int, step: int
    ) -> TensorValue:
        """Each position `i` gets the fold of `count` items, from `i + first` on by `step`."""

        def item(*at: ScalarValue) -> ScalarValue:
            place = at[axis] + at[-1] * step + first
            is_inside = (place >= 0) & (place < x.sizes[axis])
            found = b.element(x, replaced(at[:-1], axis, is_inside.select(place, at[axis])))
            return is_inside.select(found, neutral)

        return b.reduce(b.generate([*x.sizes, count], item), [x.rank], combine, neutral)

    @onnx(name, in_f32=True)
    def _(
        b: LinalgBuilder, x: TensorValue, along: TensorValue, *, exclusive: int, reverse: int
    ) -> TensorValue:
        b.check(along.count == 1, "it needs exactly one axis")
        axis = from_front(along.known("axis")[0], x.rank)
        step = 1 if reverse else -1
        left, first = larger(x.sizes[axis], 1), step if exclusive else 0
        for window in _RUNNING_WINDOWS:
            if isinstance(left, int) and left <= window:
                break
            x = fold_windows(b, x, axis, smaller(left, window), first, step)
            left, first, step = ceil_divide(left, window), 0, step * window
        return fold_windows(b, x, axis, left, first, step)


_register_running("CumSum", operator.add, 0)
_register_running("CumProd", operator.mul, 1)
