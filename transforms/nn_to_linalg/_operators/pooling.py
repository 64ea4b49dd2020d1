"""Pools over windows, and over whole images."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects import math
from xdsl.dialects.linalg import ops as linalg

from .._pattern_table import onnx
from .._refusals import CannotLower
from .._scalars import ScalarValue
from .._sizes import Size, ceil_divide, choose, converted, flat_position, larger, product, smaller
from .._structured import Body, LinalgBuilder, Read, call, loops
from .._tensors import TensorValue
from .._types import FLOATS, INDEX, limits
from ._arithmetic import absolute, power
from ._windows import Ints, WindowAxis, auto_padded, places, stated_windows, steps, trimmed
from .reductions import greatest, mean, total


def _count(w: WindowAxis, ceil_mode: int) -> Size:
    """As in onnxruntime, a kernel that is too long by less than a stride still fits once."""
    if w.stride == 1:
        count = w.slack + 1
    else:
        moves = ceil_divide(w.slack, w.stride) if ceil_mode else w.slack // w.stride
        count = choose(w.slack < 0, 0 - larger(0 - w.slack, 0) // w.stride, moves) + 1
    # A last window that would start in the padding is dropped.
    return smaller(count, ceil_divide(w.size + w.before, w.stride)) if ceil_mode else count


@dataclass
class _Pool:
    b: LinalgBuilder
    windows: Sequence[WindowAxis]
    counts: Sequence[Size]

    @staticmethod
    def over(
        b: LinalgBuilder,
        x: TensorValue,
        auto_pad: str,
        ceil_mode: int,
        kernel: Ints,
        *attributes: Ints,
    ) -> "_Pool":
        windows = auto_padded(stated_windows(x.sizes[2:], kernel, *attributes), auto_pad)
        if auto_pad.startswith("SAME") and any(w.reach != w.kernel for w in windows):
            raise CannotLower("runtimes disagree on how auto_pad pads for a dilated kernel")
        counts = [_count(w, ceil_mode) for w in windows]
        for count in counts:
            b.check(count >= 0, "its kernel is larger than its input")
        return _Pool(b, windows, counts)

    def padded(self, x: TensorValue, value: float) -> TensorValue:
        """With the pads, and with what the last window needs beyond them."""
        before: list[Size] = [0, 0]
        after: list[Size] = [0, 0]
        for w, count in zip(self.windows, self.counts):
            beyond = 0 if w.stride == 1 else larger((count - 1) * w.stride - w.slack, 0)
            before.append(w.before)
            after.append(w.after + beyond)
        return trimmed(self.b, self.b.pad(x, before, after, value), self.windows, self.counts)

    def kernel(self, dtype: str) -> TensorValue:
        """The loops over a window take their bounds from this, which is never read."""
        return self.b.empty([w.kernel for w in self.windows], dtype)

    def start(self, x: TensorValue, value: float, dtype: str = "") -> TensorValue:
        return self.b.full([*x.sizes[:2], *self.counts], value, dtype or x.dtype)

    def fold(
        self, padded: Sequence[TensorValue], into: TensorValue, body: Body, *others: TensorValue
    ) -> TensorValue:
        """Applies `body(*elements, total)` over each window. The `others` are read like `into`."""
        every = loops(into.rank + len(self.windows))
        outputs, offsets = every[: into.rank], every[into.rank :]
        place = [*outputs[:2], *places(self.windows, outputs[2:], offsets)]
        reads: list[Read] = [(self.kernel(into.dtype), offsets), *((x, place) for x in padded)]
        reads += [(x, outputs) for x in others]

        def without_kernel(_: ScalarValue, *read: ScalarValue) -> ScalarValue:
            return call(body, read)

        return self.b.accumulate(reads, into, len(offsets), without_kernel)

    def sum(self, padded: TensorValue) -> TensorValue:
        return self.fold([padded], self.start(padded, 0), lambda v, so_far: so_far + v)


def _first_places(b: LinalgBuilder, pool: _Pool, x: TensorValue, best: TensorValue) -> TensorValue:
    """Where in the flattened input each window first has its maximum."""
    nowhere = limits("i64")[1]

    def flat(*at: ScalarValue) -> ScalarValue:
        return b.scalar(flat_position(at, x.sizes), INDEX).to("i64")

    padded = [pool.padded(x, 0), pool.padded(b.generate(x.sizes, flat), nowhere)]

    def earlier(
        v: ScalarValue, place: ScalarValue, top: ScalarValue, so_far: ScalarValue
    ) -> ScalarValue:
        return (v.equals(top) | v.differs(v)).select(place, nowhere).min(so_far)

    return pool.fold(padded, pool.start(x, nowhere, "i64"), earlier, best)


@onnx("MaxPool", in_f32=True)
def max_pool(
    b: LinalgBuilder,
    x: TensorValue,
    *,
    auto_pad: str,
    ceil_mode: int,
    kernel_shape: Ints,
    storage_order: int,
    results: int,
    strides: Ints = (),
    dilations: Ints = (),
    pads: Ints = (),
) -> list[TensorValue]:
    pool = _Pool.over(b, x, auto_pad, ceil_mode, kernel_shape, strides, dilations, pads)
    lowest = limits(x.dtype)[0]
    padded, into = pool.padded(x, lowest), pool.start(x, lowest)
    if x.rank == 4 and x.dtype in FLOATS:
        operands = [padded, pool.kernel(x.dtype)]
        best = b.named(linalg.PoolingNchwMaxOp, operands, into, **steps(pool.windows))
    else:
        best = pool.fold([padded], into, ScalarValue.max)
    if results > 1 and storage_order:
        raise CannotLower("its indices are in column-major order")
    return [best, _first_places(b, pool, x, best)] if results > 1 else [best]


def _counted(w: WindowAxis, output: ScalarValue, counts_pads: bool, ceil_mode: int) -> Size:
    """How many of the places of one window an average is over."""
    is_inside = counts_pads or (w.before, w.after) == (0, 0)
    if is_inside and not ceil_mode and isinstance(w.slack, int) and w.slack >= 0:
        return w.kernel
    low, high = (0, w.before + w.size + w.after) if counts_pads else (w.before, w.before + w.size)
    start = output * w.stride
    first, end = (ceil_divide((bound - start).max(0), w.dilation) for bound in (low, high))
    return larger(smaller(end, w.kernel) - first, 0)


@onnx("AveragePool", in_f32=True)
def average_pool(
    b: LinalgBuilder,
    x: TensorValue,
    *,
    auto_pad: str,
    ceil_mode: int,
    kernel_shape: Ints,
    count_include_pad: int,
    strides: Ints = (),
    dilations: Ints = (),
    pads: Ints = (),
) -> TensorValue:
    pool = _Pool.over(b, x, auto_pad, ceil_mode, kernel_shape, strides, dilations, pads)
    if ceil_mode and count_include_pad and any(w.reach != w.kernel for w in pool.windows):
        raise CannotLower("runtimes disagree on what a dilated window counts beyond the pads")

    def averaged(whole: ScalarValue) -> ScalarValue:
        counts = [
            _counted(w, b.position(axis), bool(count_include_pad), ceil_mode)
            for axis, w in enumerate(pool.windows, 2)
        ]
        return whole / converted(larger(product(counts), 1), x.dtype)

    return b.map(averaged, pool.sum(pool.padded(x, 0)))


def _to_the_power(b: LinalgBuilder, x: TensorValue, p: int) -> TensorValue:
    exponent = b.scalar(p, x.dtype)
    return b.map(lambda v: v * v if p == 2 else power(b, absolute(v), exponent), x)


def _root(b: LinalgBuilder, x: TensorValue, p: int) -> TensorValue:
    b.check(p > 0, "p is not positive")
    exponent = b.scalar(1 / p, x.dtype)
    return b.map(lambda v: v.apply(math.SqrtOp) if p == 2 else power(b, v, exponent), x)


@onnx("LpPool", in_f32=True)
def lp_pool(
    b: LinalgBuilder,
    x: TensorValue,
    *,
    auto_pad: str,
    ceil_mode: int,
    kernel_shape: Ints,
    p: int,
    strides: Ints = (),
    dilations: Ints = (),
    pads: Ints = (),
) -> TensorValue:
    pool = _Pool.over(b, x, auto_pad, ceil_mode, kernel_shape, strides, dilations, pads)
    return _root(b, pool.sum(pool.padded(_to_the_power(b, x, p), 0)), p)


@onnx("GlobalAveragePool", in_f32=True)
def global_average_pool(b: LinalgBuilder, x: TensorValue) -> TensorValue:
    return mean(b, x, range(2, x.rank))


@onnx("GlobalMaxPool", in_f32=True)
def global_max_pool(b: LinalgBuilder, x: TensorValue) -> TensorValue:
    return greatest(b, x, range(2, x.rank))


@onnx("GlobalLpPool", in_f32=True)
def global_lp_pool(b: LinalgBuilder, x: TensorValue, *, p: int) -> TensorValue:
    return _root(b, total(b, _to_the_power(b, x, p), range(2, x.rank)), p)
