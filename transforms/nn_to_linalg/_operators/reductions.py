"""Operators that fold axes."""

import operator
from collections.abc import Callable, Sequence
from typing import cast

from xdsl.dialects import math, tensor
from xdsl.dialects.builtin import TensorType
from xdsl.dialects.linalg import ops as linalg
from xdsl.ir import SSAValue

from .._pattern_table import onnx
from .._scalars import ScalarValue
from .._sizes import Size, converted, from_front, larger, product, replaced, smaller
from .._structured import Body, LinalgBuilder
from .._tensors import TensorValue
from .._types import FLOATS, limits

Reduction = Callable[[LinalgBuilder, TensorValue, Sequence[int]], TensorValue]
"""Keeps the folded axes, with a size of 1."""

_MOST_STEPS_BACK = 8
_MOVES = (
    *(tensor.CastOp, tensor.CollapseShapeOp, tensor.ExpandShapeOp, tensor.ExtractSliceOp),
    *(linalg.BroadcastOp, linalg.TransposeOp),
)


def _is_uniform(value: SSAValue, depth: int = _MOST_STEPS_BACK) -> bool:
    """Whether a tensor is a `linalg.fill`, or is made from some by maps and moves."""
    op = value.owner
    if isinstance(op, linalg.FillOp) or not depth:
        return isinstance(op, linalg.FillOp)
    if isinstance(op, linalg.GenericOp):
        is_map = len(op.iterator_types) == len(cast(TensorType, value.type).get_shape())
        is_map = is_map and not any(isinstance(each, linalg.IndexOp) for each in op.body.ops)
        return is_map and all(_is_uniform(each, depth - 1) for each in op.inputs)
    return isinstance(op, _MOVES) and _is_uniform(op.operands[0], depth - 1)


def total(b: LinalgBuilder, x: TensorValue, axes: Sequence[int]) -> TensorValue:
    if not _is_uniform(x.value):
        return b.reduce(x, axes, operator.add, 0, keep=True)
    # IREE would add only one element of each vector, so the sum of equal elements is a product.
    count = converted(product(x.sizes[axis] for axis in axes), x.dtype)
    for axis in axes:
        x = b.slice(x, axis, 0, smaller(x.sizes[axis], 1))
    return b.map(lambda one: one * count, b.reduce(x, axes, operator.add, 0, keep=True))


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


def _register_running(name: str, combine: Body, neutral: int) -> None:
    @onnx(name, in_f32=True)
    def _(
        b: LinalgBuilder, x: TensorValue, along: TensorValue, *, exclusive: int, reverse: int
    ) -> TensorValue:
        axis = from_front(along.known("axis")[0], x.rank)
        length = x.sizes[axis]

        def place(turn: Size) -> Size:
            return length - 1 - turn if reverse else turn

        def step(turn: ScalarValue, totals: TensorValue) -> TensorValue:
            before, here = place(turn), place(turn + 1)
            added = b.slice(x, axis, before if exclusive else here, 1)
            new = b.map(combine, b.slice(totals, axis, before, 1), added)
            return b.overwrite(totals, axis, here, new)

        first = b.full(x.sizes, neutral, x.dtype) if exclusive else x
        return b.repeat(larger(length - 1, 0), first, step)


_register_running("CumSum", operator.add, 0)
_register_running("CumProd", operator.mul, 1)
