"""Operators that cut an axis, or add to its ends."""

from ....analysis.facts.onnx.node import NO_END
from .._pattern_table import onnx
from .._refusals import CannotLower
from .._scalars import ScalarValue
from .._sizes import Size, ceil_divide, choose, converted, equal, from_front, larger, smaller
from .._structured import LinalgBuilder
from .._tensors import TensorValue
from .._types import INDEX
from ._arithmetic import absolute

_LONGEST_STEP = 2**40
"""Any longer step takes one element as well, but would overflow."""


def _cut(
    b: LinalgBuilder, x: TensorValue, axis: int, start: Size, end: Size, step: Size
) -> TensorValue:
    """The bounds are i64, as they may not fit an index."""
    size = converted(x.sizes[axis], "i64")
    b.check((step < 0) | (step > 0), "a step is 0")
    step = smaller(larger(step, -_LONGEST_STEP), _LONGEST_STEP)

    def either(backwards: Size, forwards: Size) -> Size:
        return choose(step < 0, backwards, forwards, "i64")

    def clamped(bound: Size, least: Size) -> Size:
        inside = larger(choose(bound < 0, bound + size, bound, "i64"), least)
        return smaller(inside, either(size - 1, size))

    start = 0 if start == 0 else clamped(start, 0)
    has_no_end = equal(end, NO_END[0]) | equal(end, NO_END[1])
    end = choose(has_no_end, either(-1, size), clamped(end, either(-1, 0)), "i64")
    span = either(smaller(start - end, size), end - start)
    span = span if span == size else larger(span, 0)
    length = converted(ceil_divide(span, larger(either(0 - step, step), 1)), INDEX)
    start, step = converted(start, INDEX), converted(step, INDEX)
    if isinstance(step, int) and step > 0:
        return b.slice(x, axis, start, length, 1 if length == 1 else step)
    return b.remap(x, axis, length, lambda at: start + at * step)


@onnx("Slice")
def slice_(
    b: LinalgBuilder,
    x: TensorValue,
    starts: TensorValue,
    ends: TensorValue,
    axes: TensorValue | None = None,
    steps: TensorValue | None = None,
) -> TensorValue:
    listed = axes.known("axes") if axes else range(len(b.integers(starts)))
    chosen = [from_front(axis, x.rank) for axis in listed]
    b.check(len(set(chosen)) == len(chosen), "it has an axis twice")
    lists = [
        b.integers(b.fitted(given, [len(chosen)]), "i64") if given else [1] * len(chosen)
        for given in (starts, ends, steps)
    ]
    for axis, start, end, step in zip(chosen, *lists):
        x = _cut(b, x, axis, start, end, step)
    return x


@onnx("Split")
def split(
    b: LinalgBuilder,
    x: TensorValue,
    sizes: TensorValue | None = None,
    *,
    axis: int,
    results: int,
    num_outputs: int = 0,
) -> list[TensorValue]:
    axis = from_front(axis, x.rank)
    if sizes:
        lengths = b.integers(b.fitted(sizes, [results]))
        b.check(equal(sum(lengths), x.sizes[axis]), "its parts do not add up to its input")
    else:
        b.check(num_outputs == results, "num_outputs is not the number of its results")
        most = ceil_divide(x.sizes[axis], results)
        lengths = [*[most] * (results - 1), x.sizes[axis] - most * (results - 1)]
    parts: list[TensorValue] = []
    start: Size = 0
    for length in lengths:
        b.check(length >= 0, "a part has a negative size")
        parts.append(b.slice(x, axis, start, length))
        start += length
    return parts


def _source(mode: str, at: ScalarValue, size: Size) -> ScalarValue:
    """The position inside an axis that stands for one outside of it."""
    if mode == "edge":
        return at.clamp(0, size - 1)
    if mode == "wrap":
        return (at % larger(size, 1) + size) % larger(size, 1)
    period = larger(2 * (size - 1), 1)
    folded = absolute(at) % period
    return folded.min(period - folded)


@onnx("Pad")
def pad(
    b: LinalgBuilder,
    x: TensorValue,
    pads: TensorValue,
    value: TensorValue | None = None,
    axes: TensorValue | None = None,
    *,
    mode: str,
) -> TensorValue:
    if mode not in ("constant", "edge", "reflect", "wrap"):
        raise CannotLower(f"there is no mode {mode!r}")
    chosen = [from_front(axis, x.rank) for axis in (axes.known("axes") if axes else range(x.rank))]
    amounts = b.integers(b.fitted(pads, [2 * len(chosen)]))
    before: list[Size] = [0] * x.rank
    after: list[Size] = [0] * x.rank
    for axis, low, high in zip(chosen, amounts, amounts[len(chosen) :]):
        size = x.sizes[axis]
        kept = size + smaller(low, 0) + smaller(high, 0)
        if kept != size:
            b.check(size + low + high >= 0, "it cuts off more than there is")
            x = b.slice(x, axis, smaller(larger(0 - low, 0), size), larger(kept, 0))
        # What is cut off beyond the input comes out of the padding at the other end.
        excess = 0 if kept == size else smaller(kept, 0)
        before[axis], after[axis] = larger(low + excess, 0), larger(high + excess, 0)

    if mode != "constant":
        for axis, (size, low, high) in enumerate(zip(x.sizes, before, after)):
            if (low, high) != (0, 0):
                b.check((size > 0) | equal(low + high, 0), "it has no element to pad with")
                x = b.remap(
                    x, axis, size + low + high, lambda i, s=size, n=low: _source(mode, i - n, s)
                )
        return x
    if value is None or value.count == 0 or value.number is not None:
        return b.pad(x, before, after, value.number if value and value.number is not None else 0)
    is_input = b.pad(b.full(x.sizes, True, "bool"), before, after, False)
    filler = b.reshape(b.fitted(value, [1] * value.rank), ())
    return b.map(ScalarValue.select, is_input, b.pad(x, before, after, 0), filler)


@onnx("Trilu")
def trilu(
    b: LinalgBuilder, x: TensorValue, k: TensorValue | None = None, *, upper: int
) -> TensorValue:
    b.check(x.rank >= 2, "its input is no matrix")
    offset = b.only_element(k) if k else 0

    def element(*at: ScalarValue) -> ScalarValue:
        diagonal = (at[-1] - at[-2]).to("i64")
        return (diagonal >= offset if upper else diagonal <= offset).select(b.element(x, at), 0)

    return b.generate(x.sizes, element)
