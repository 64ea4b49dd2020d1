"""The helpers that most patterns are a few lines over: maps, gathers and reductions in `linalg`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import reduce
from itertools import zip_longest
from typing import Any, TypeVar, cast

import numpy as np
from xdsl.dialects.builtin import AffineMapAttr, DenseArrayBase, TensorType, i64
from xdsl.dialects.linalg import ops as linalg
from xdsl.dialects.linalg.attrs import IteratorTypeAttr
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.ir.affine import AffineExpr, AffineMap
from xdsl.rewriter import InsertPoint

from ._fills import IDEMPOTENT, may_be_fill, unvectorized
from ._scalars import ScalarValue
from ._sizes import Size, choose, converted, equal, flat_position
from ._tensors import MOST_ITEMS, TensorBuilder, TensorValue
from ._types import INDEX, element_type

_Op = TypeVar("_Op", bound=Operation)

Body = (
    Callable[[ScalarValue], ScalarValue]
    | Callable[[ScalarValue, ScalarValue], ScalarValue]
    | Callable[[ScalarValue, ScalarValue, ScalarValue], ScalarValue]
    | Callable[[ScalarValue, ScalarValue, ScalarValue, ScalarValue], ScalarValue]
    | Callable[[ScalarValue, ScalarValue, ScalarValue, ScalarValue, ScalarValue], ScalarValue]
    | Callable[[*tuple[ScalarValue, ...]], ScalarValue]
)
"""A function of any number of scalars, spelled out so that a lambda gets its types."""

Read = tuple[TensorValue, Sequence[AffineExpr]]
"""An operand, and its position on each axis in terms of the loops."""

LISTED_DTYPES = ("i64", "bool")


def call(body: Body, scalars: Iterable[ScalarValue]) -> ScalarValue:
    return cast("Callable[..., ScalarValue]", body)(*scalars)


def loops(count: int) -> list[AffineExpr]:
    return [AffineExpr.dimension(number) for number in range(count)]


class LinalgBuilder(TensorBuilder):
    """What a pattern emits its ops through. Sizes are ints or scalars."""

    proved_sizes: Sequence[Size | None] = ()
    """What is proved of the first result of the operator that is being lowered."""

    def __init__(self, has_checks: bool) -> None:
        super().__init__(has_checks)
        self.fills: set[SSAValue] = set()
        """The tensors that a compiler might fold to one number."""

    def insert(self, op: _Op, point: InsertPoint | None = None) -> _Op:
        tensors = [result for result in op.results if isinstance(result.type, TensorType)]
        if tensors and may_be_fill(op, self.fills):
            self.fills.update(tensors)
        return super().insert(op, point)

    def settled(self, sizes: Sequence[Size]) -> list[Size]:
        """The sizes of the result, with the proved ones in the place of those worked out."""
        pairs = zip_longest(sizes, self.proved_sizes[: len(sizes)])
        return [own if proved is None else proved for own, proved in pairs]

    def full(self, sizes: Sequence[Size], value: float, dtype: str) -> TensorValue:
        into = self.empty(sizes, dtype)
        op = linalg.FillOp([self.scalar(value, dtype).value], [into.value])
        return self._result(op, dtype, sizes)

    def from_items(
        self, items: Sequence[Size], sizes: Sequence[int], dtype: str = "i64"
    ) -> TensorValue:
        """IREE cannot compile a `tensor.from_elements` of i1, or of a matrix."""
        if not items or (dtype != "bool" and len(sizes) < 2):
            return super().from_items(items, sizes, dtype)
        scalars = [self.scalar(converted(item, dtype), dtype) for item in items]

        def element(*at: ScalarValue) -> ScalarValue:
            place, chosen = flat_position(at, sizes), scalars[0]
            for number, other in enumerate(scalars[1:], 1):
                chosen = cast(ScalarValue, place).equals(number).select(other, chosen)
            return chosen

        return replace(self.generate(sizes, element), items=tuple(items))

    def pad(
        self, x: TensorValue, before: Sequence[Size], after: Sequence[Size], value: float
    ) -> TensorValue:
        padded = super().pad(x, before, after, value)
        return self.full(padded.sizes, value, x.dtype) if x.count == 0 else padded

    def copy(self, x: TensorValue) -> TensorValue:
        return self.named(linalg.CopyOp, [x], self.empty(x.sizes, x.dtype))

    def transpose(self, x: TensorValue, order: Sequence[int]) -> TensorValue:
        if list(order) == list(range(x.rank)):
            return x
        self.check(sorted(order) == list(range(x.rank)), "its order of axes is no permutation")
        into = self.empty([x.sizes[axis] for axis in order], x.dtype)
        op = linalg.TransposeOp(x.value, into.value, DenseArrayBase.from_list(i64, order))
        return self._result(op, x.dtype, into.sizes)

    def named(
        self,
        op_class: Callable[..., Operation],
        inputs: Sequence[TensorValue],
        into: TensorValue,
        **attrs: Any,
    ) -> TensorValue:
        """A named op, such as `linalg.matmul`."""
        if any(x.count == 0 for x in (*inputs, into)):
            return into
        op = op_class([x.value for x in inputs], [into.value], [into.value.type], **attrs)
        return self._result(op, into.dtype, into.sizes)

    def position(self, loop: int) -> ScalarValue:
        """In a body, the turn that one of the loops is at."""
        return self.compute(INDEX, linalg.IndexOp, loop)

    def _body(self, dtypes: Sequence[str], body: Body) -> tuple[Block, str]:
        block = Block(arg_types=map(element_type, dtypes))
        with self.inside(block):
            result = call(body, (ScalarValue(self, *pair) for pair in zip(block.args, dtypes)))
            self.insert(linalg.YieldOp(result.value))
        return block, result.dtype

    def are_fills(self, *tensors: TensorValue) -> bool:
        """If so, only `accumulate` and `reduce` may sum over them, and no named op."""
        return all(x.value in self.fills for x in tensors)

    def _folding(self, read: Sequence[TensorValue], dtype: str, body: Body) -> Block:
        """The block of a reduction, whose last argument is the total so far."""

        def guarded(*scalars: ScalarValue) -> ScalarValue:
            return unvectorized(call(body, scalars), scalars[-1])

        is_safe = body in IDEMPOTENT or not self.are_fills(*read)
        return self._body([*(x.dtype for x in read), dtype], body if is_safe else guarded)[0]

    def _generic(
        self, reads: Sequence[Read], into: TensorValue, block: Block, summed: int
    ) -> TensorValue:
        count = into.rank + summed
        places = [*(place for _, place in reads), loops(into.rank)]
        op = linalg.GenericOp(
            [x.value for x, _ in reads],
            [into.value],
            Region(block),
            [AffineMapAttr(AffineMap(count, 0, tuple(place))) for place in places],
            [IteratorTypeAttr.parallel()] * into.rank + [IteratorTypeAttr.reduction()] * summed,
            [into.value.type],
        )
        return self._result(op, into.dtype, into.sizes)

    def _parallel(self, reads: Sequence[Read], sizes: Sequence[Size], body: Body) -> TensorValue:
        block, dtype = self._body([x.dtype for x, _ in reads], body)
        block.insert_arg(element_type(dtype), len(reads))
        return self._generic(reads, self.empty(sizes, dtype), block, 0)

    def accumulate(
        self, reads: Sequence[Read], into: TensorValue, summed: int, body: Body
    ) -> TensorValue:
        """Applies `body(*elements, total)` in a loop for each axis of `into`, and `summed` more."""
        if any(x.count == 0 for x, _ in reads):
            return into
        block = self._folding([x for x, _ in reads], into.dtype, body)
        return self._generic(reads, into, block, summed)

    def generate(
        self, sizes: Sequence[Size], body: Callable[[*tuple[ScalarValue, ...]], ScalarValue]
    ) -> TensorValue:
        """The tensor that has `body(*position)` at each position. With `element`, a gather."""

        def element(*_: ScalarValue) -> ScalarValue:
            return body(*map(self.position, range(len(sizes))))

        return self._parallel([], sizes, element)

    def remap(
        self, x: TensorValue, axis: int, length: Size, source: Callable[[ScalarValue], Size]
    ) -> TensorValue:
        """A gather along one axis: position `i` takes what `x` has at `source(i)`."""
        sizes = (*x.sizes[:axis], length, *x.sizes[axis + 1 :])
        return self.generate(
            sizes, lambda *at: self.element(x, [*at[:axis], source(at[axis]), *at[axis + 1 :]])
        )

    def _broadcast_size(self, a: Size, b: Size) -> Size:
        if a == b or 1 in (a, b):
            return b if a == 1 else a
        a, b = (b, a) if isinstance(b, int) else (a, b)
        self.check(equal(a, b) | equal(b, 1) | equal(a, 1), "its operands do not broadcast")
        return choose(equal(a, 1), b, a)

    def broadcast_sizes(self, shapes: Iterable[Sequence[Size]]) -> tuple[Size, ...]:
        columns = zip_longest(*(shape[::-1] for shape in shapes), fillvalue=1)
        return tuple(reduce(self._broadcast_size, column) for column in columns)[::-1]

    def broadcast_read(self, x: TensorValue, sizes: Sequence[Size]) -> Read:
        """How loops over `sizes` read an operand that broadcasts to them."""
        wanted = list(zip(x.sizes, sizes[len(sizes) - x.rank :], strict=True))
        if any(own not in (1, size) for own, size in wanted):
            # An affine map cannot ask whether a dynamic size is 1, so this takes a gather.
            def source(*at: ScalarValue) -> ScalarValue:
                picks = zip(at, wanted)
                return self.element(
                    x,
                    [i if own == size else choose(equal(own, 1), 0, i) for i, (own, size) in picks],
                )

            stretched = self.generate([1 if own == 1 else size for own, size in wanted], source)
            return self.broadcast_read(stretched, sizes)
        own_loops = loops(len(sizes))[len(sizes) - x.rank :]
        stay = AffineExpr.constant(0)
        return x, [loop if own == size else stay for loop, (own, size) in zip(own_loops, wanted)]

    def expand(self, x: TensorValue, sizes: Sequence[Size]) -> TensorValue:
        """`x` broadcast to sizes that it is known to fit."""
        if x.number is not None:
            return self.full(sizes, x.number, x.dtype)
        x, place = self.broadcast_read(x, sizes)
        added = [axis for axis, loop in enumerate(loops(len(sizes))) if loop not in place]
        x = self.reshape(x, [size for axis, size in enumerate(sizes) if axis not in added])
        if not added:
            return x
        into = self.empty(sizes, x.dtype)
        op = linalg.BroadcastOp(x.value, into.value, DenseArrayBase.from_list(i64, added))
        return self._result(op, x.dtype, sizes)

    def map(self, body: Body, *operands: TensorValue) -> TensorValue:
        """Applies `body(*elements)` to operands that broadcast against each other."""
        sizes = self.broadcast_sizes(x.sizes for x in operands)
        if (unrolled := self._unrolled(body, operands, sizes)) is not None:
            return unrolled
        reads = [self.broadcast_read(x, sizes) for x in operands if x.number is None]

        def with_constants(*read: ScalarValue) -> ScalarValue:
            given = iter(read)
            return call(
                body, (next(given) if x.number is None else self.element(x, ()) for x in operands)
            )

        return self._parallel(reads, sizes, with_constants)

    def _unrolled(
        self, body: Body, operands: Sequence[TensorValue], sizes: Any
    ) -> TensorValue | None:
        """Arithmetic on sizes, counters and conditions is done on scalars."""
        is_short = all(x.items is not None or x.count == 1 for x in operands)
        if not is_short or any(x.dtype not in LISTED_DTYPES for x in operands):
            return None
        if not 0 < np.prod(sizes) <= MOST_ITEMS:
            return None
        columns: list[list[ScalarValue]] = []
        for x in operands:
            items = np.array(x.items or [self.only_element(x)], object)
            spread = np.broadcast_to(items.reshape(cast(Any, x.sizes)), sizes)
            columns.append([self.scalar(item, x.dtype) for item in spread.flat])
        results = [call(body, row) for row in zip(*columns)]
        dtype = results[0].dtype
        return self.from_items(results, sizes, dtype) if dtype in LISTED_DTYPES else None

    def convert(self, x: TensorValue, dtype: str) -> TensorValue:
        return x if x.dtype == dtype else self.map(lambda element: element.to(dtype), x)

    def reduce(
        self, x: TensorValue, axes: Iterable[int], combine: Body, initial: float, keep: bool = False
    ) -> TensorValue:
        """Folds axes with `combine(element, total)`. With `keep`, they stay with a size of 1."""
        axes = sorted(set(axes))
        if not axes:
            return x
        result = self.full([s for a, s in enumerate(x.sizes) if a not in axes], initial, x.dtype)
        if x.count != 0:
            block = self._folding([x], x.dtype, combine)
            listed = DenseArrayBase.from_list(i64, axes)
            op = linalg.ReduceOp(x.value, result.value, listed, Region(block))
            result = self._result(op, x.dtype, result.sizes)
        ones = [1 if axis in axes else size for axis, size in enumerate(x.sizes)]
        return self.reshape(result, ones) if keep else result
