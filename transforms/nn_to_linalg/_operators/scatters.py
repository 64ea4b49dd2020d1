"""Operators that write at the positions in a tensor: a loop over the updates, in their order."""

import operator
from collections.abc import Sequence

from .._pattern_table import onnx
from .._scalars import ScalarValue
from .._sizes import Size, flat_position, from_front, product, replaced
from .._structured import Body, LinalgBuilder
from .._tensors import TensorValue
from .._types import INDEX
from .gathers import element_positions, tuple_positions

_REDUCTIONS: dict[str, Body] = {
    "add": operator.add,
    "mul": operator.mul,
    "max": ScalarValue.max,
    "min": ScalarValue.min,
}
_OF_BOOLS = {"add": "max", "mul": "min"}


def _row(b: LinalgBuilder, position: Sequence[Size], sizes: Sequence[Size]) -> ScalarValue:
    return b.scalar(flat_position(position, sizes), INDEX).to("i64")


def _scatter(
    b: LinalgBuilder,
    x: TensorValue,
    depth: int,
    rows: TensorValue,
    updates: TensorValue,
    reduction: str,
) -> TensorValue:
    """`rows` has a position among the first `depth` axes of `x` for each update."""
    b.check(reduction in ("none", *_REDUCTIONS), f"there is no reduction {reduction!r}")
    b.check(x.dtype == updates.dtype, "its operands do not fit")
    reduction = _OF_BOOLS.get(reduction, reduction) if x.dtype == "bool" else reduction
    count, width = product(rows.sizes), product(x.sizes[depth:])
    rows, updates = b.reshape(rows, [count]), b.reshape(updates, [count, width])

    def write(number: ScalarValue, table: TensorValue) -> TensorValue:
        row, new = b.element(rows, [number]).to(INDEX), b.slice(updates, 0, number, 1)
        if reduction != "none":
            new = b.map(_REDUCTIONS[reduction], b.slice(table, 0, row, 1), new)
        return b.overwrite(table, 0, row, new)

    table = b.reshape(x, [product(x.sizes[:depth]), width])
    return b.reshape(b.repeat(count, table, write), x.sizes)


@onnx("ScatterElements")
def scatter_elements(
    b: LinalgBuilder,
    x: TensorValue,
    indices: TensorValue,
    updates: TensorValue,
    *,
    axis: int,
    reduction: str,
) -> TensorValue:
    axis = from_front(axis, x.rank)
    inside = element_positions(b, x, indices, axis)
    rows = b.generate(
        inside.sizes,
        lambda *at: _row(b, replaced(at, axis, b.element(inside, at).to(INDEX)), x.sizes),
    )
    return _scatter(b, x, x.rank, rows, b.fitted(updates, rows.sizes), reduction)


@onnx("ScatterND")
def scatter_nd(
    b: LinalgBuilder, x: TensorValue, indices: TensorValue, updates: TensorValue, *, reduction: str
) -> TensorValue:
    columns = tuple_positions(b, x.sizes, indices)
    rows = b.generate(
        indices.sizes[:-1],
        lambda *at: _row(b, [b.element(c, at).to(INDEX) for c in columns], x.sizes),
    )
    updates = b.fitted(updates, [*rows.sizes, *x.sizes[len(columns) :]])
    return _scatter(b, x, len(columns), rows, updates, reduction)
