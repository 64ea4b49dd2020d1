"""Tensors with their sizes, the `tensor` ops that move them, and the `scf` ops that carry them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVarTuple, cast

import numpy as np
from xdsl.dialects import builtin, scf, tensor
from xdsl.dialects.builtin import DYNAMIC_INDEX, ArrayAttr, DenseArrayBase, IntegerAttr, i64
from xdsl.ir import Block, Operation, Region, SSAValue

from ...dialects import nn
from ._refusals import CannotLower
from ._scalars import ScalarBuilder, ScalarValue
from ._sizes import Size, converted, equal, product, replaced
from ._types import INDEX, element_type, tensor_type

_Carried = TypeVarTuple("_Carried")

MOST_ITEMS = 16
"""Longer tensors are data, not sizes."""


@dataclass(frozen=True, eq=False)
class TensorValue:
    """A value of a builtin tensor type, which is static on just the axes whose size is an int."""

    value: SSAValue
    dtype: str
    sizes: tuple[Size, ...]
    items: tuple[Size, ...] | None = None
    """The elements of a short tensor of sizes or flags, so that arithmetic on it stays scalar."""
    constant: nn.WeightAttr | None = None
    """The elements in row-major order, if they are known."""
    cut: tuple[TensorValue, int, Size, int] | None = None
    """For a slice: the whole tensor, the axis, the start and the step."""

    @property
    def type(self) -> builtin.TensorType:
        return cast(builtin.TensorType, self.value.type)

    @property
    def rank(self) -> int:
        return len(self.sizes)

    @property
    def count(self) -> int | None:
        """The number of elements, if it is static."""
        static = [size for size in self.sizes if isinstance(size, int)]
        return math.prod(static) if len(static) == self.rank or 0 in static else None

    @property
    def number(self) -> float | None:
        """The value of a constant with one element."""
        return self.constant.numpy().item() if self.constant and self.count == 1 else None

    def known(self, what: str) -> list[Any]:
        """The elements of an operand that must be a constant."""
        if self.count == 0:
            return []
        if self.constant is None:
            raise CannotLower(f"its {what} must be a constant")
        return self.constant.numpy().ravel().tolist()


def _split(sizes: Sequence[Size]) -> tuple[list[int], list[SSAValue]]:
    """Sizes as MLIR lists them: the static ones with gaps, and the values for the gaps."""
    static = [size if isinstance(size, int) else DYNAMIC_INDEX for size in sizes]
    return static, [size.value for size in sizes if isinstance(size, ScalarValue)]


def _grouping(rank: int, start: int, stop: int) -> ArrayAttr[ArrayAttr[IntegerAttr]]:
    """The reassociation that merges these axes of a tensor into one."""
    groups = [*zip(range(start)), range(start, stop), *zip(range(stop, rank))] if rank else []
    return ArrayAttr([ArrayAttr([IntegerAttr(axis, i64) for axis in each]) for each in groups])


def _shared_ends(a: Sequence[Size], b: Sequence[Size], kinds: Any) -> tuple[int, int]:
    """How many sizes of these kinds two shapes start and end with, leaving each at least one."""

    def shared(a: Sequence[Size], b: Sequence[Size]) -> int:
        most = min(len(a), len(b)) - 1
        return next((k for k in range(most) if a[k] != b[k] or not isinstance(a[k], kinds)), most)

    start = shared(a, b)
    return start, shared(a[start:][::-1], b[start:][::-1])


def _listed(x: TensorValue) -> Any:
    return np.array(x.items, object).reshape(cast("tuple[int, ...]", x.sizes))


class TensorBuilder(ScalarBuilder):
    """No op reads or computes a tensor that is known to be empty: it is a `tensor.empty`."""

    def wrap(self, value: SSAValue, dtype: str) -> TensorValue:
        """Any value of a ranked tensor type."""
        sizes = [
            self.compute(INDEX, tensor.DimOp, value, self.scalar(axis, INDEX))
            if size == DYNAMIC_INDEX
            else size
            for axis, size in enumerate(cast(builtin.TensorType, value.type).get_shape())
        ]
        return TensorValue(value, dtype, tuple(sizes))

    def _result(self, op: Operation, dtype: str, sizes: Sequence[Size]) -> TensorValue:
        value = self.insert(op).results[0]
        return self.empty(sizes, dtype) if 0 in sizes else TensorValue(value, dtype, tuple(sizes))

    def empty(self, sizes: Sequence[Size], dtype: str) -> TensorValue:
        self.check(all(isinstance(s, ScalarValue) or s >= 0 for s in sizes), "a size is negative")
        op = self.insert(tensor.EmptyOp(_split(sizes)[1], tensor_type(dtype, sizes)))
        return TensorValue(op.tensor, dtype, tuple(sizes))

    def same_size(self, a: Size, b: Size) -> Size:
        """The more static of two sizes that must be equal."""
        self.check(equal(a, b), "the sizes of its operands do not fit")
        return b if isinstance(b, int) else a

    def cast(self, x: TensorValue, target: builtin.TensorType) -> SSAValue:
        """The value of `x` in a type with more static sizes, or fewer."""
        if x.value.type == target:
            return x.value
        shape = target.get_shape()
        fits = len(shape) == x.rank and all(
            isinstance(old, ScalarValue) or new in (old, DYNAMIC_INDEX)
            for old, new in zip(x.sizes, shape)
        )
        if not fits or element_type(x.dtype) != target.element_type:
            raise CannotLower(f"it has a {x.value.type} where a {target} is needed")
        return self.insert(tensor.CastOp(x.value, target)).dest

    def with_sizes(self, x: TensorValue, sizes: Sequence[Size]) -> TensorValue:
        """`x`, described by other sizes that are equal to its own."""
        return replace(x, value=self.cast(x, tensor_type(x.dtype, sizes)), sizes=tuple(sizes))

    def fitted(self, x: TensorValue, sizes: Sequence[Size]) -> TensorValue:
        """Like `with_sizes`, for sizes that have to be checked."""
        self.check(x.rank == len(sizes), "the ranks of its operands do not fit")
        for own, wanted in zip(x.sizes, sizes):
            self.same_size(own, wanted)
        return self.with_sizes(x, sizes)

    def from_items(
        self, items: Sequence[Size], sizes: Sequence[int], dtype: str = "i64"
    ) -> TensorValue:
        if not items:
            return self.empty(sizes, dtype)
        items = tuple(converted(item, dtype) for item in items)
        values = [self.scalar(item, dtype).value for item in items]
        op = self.insert(tensor.FromElementsOp(*values, result_type=tensor_type(dtype, sizes)))
        return TensorValue(op.result, dtype, tuple(sizes), items)

    def element(self, x: TensorValue, position: Sequence[Size]) -> ScalarValue:
        if x.count == 0 or x.number is not None:
            return self.scalar(x.number if x.number is not None else 0, x.dtype)
        if x.items is not None and len(x.items) == 1:
            return self.scalar(x.items[0], x.dtype)
        while x.cut is not None:  # IREE cannot compile a gather from a strided slice.
            x, axis, start, step = x.cut
            position = replaced(position, axis, position[axis] * step + start)
        indices = [self.scalar(index, INDEX).value for index in position]
        op = self.insert(tensor.ExtractOp(x.value, indices, element_type(x.dtype)))
        return ScalarValue(self, op.result, x.dtype)

    def only_element(self, x: TensorValue) -> ScalarValue:
        return self.element(self.fitted(x, [1] * x.rank), [0] * x.rank)

    def integers(self, x: TensorValue, dtype: str = INDEX) -> list[Size]:
        """The elements of an operand that lists sizes, bounds or counts."""
        if x.constant is not None or x.count == 0:
            return x.known("")
        if x.items is not None:
            return [converted(item, dtype) for item in x.items]
        if x.count is None:
            raise CannotLower("the length of a list of sizes is known only at run time")
        positions = np.ndindex(cast("tuple[int, ...]", x.sizes))
        return [self.element(x, position).to(dtype) for position in positions]

    def reshape(self, x: TensorValue, sizes: Sequence[Size]) -> TensorValue:
        """To sizes that are known to hold as many elements."""
        sizes = tuple(sizes)
        if sizes == x.sizes:
            return x
        if 0 in sizes or x.count == 0:
            return self.empty(sizes, x.dtype)
        if x.items is not None and all(isinstance(size, int) for size in sizes):
            moved = self.from_items(x.items, cast("tuple[int, ...]", sizes), x.dtype)
        elif not sizes:
            ones = self.with_sizes(x, [1] * x.rank)
            moved = self._collapse(ones, _grouping(0, 0, 0), ())
        elif not x.sizes:
            moved = self._from_scalar(x, sizes)
        else:
            moved = self._regroup(x, sizes)
        return replace(moved, constant=x.constant)

    def _from_scalar(self, x: TensorValue, sizes: tuple[Size, ...]) -> TensorValue:
        """xDSL's verifier rejects a `tensor.expand_shape` of rank 0."""
        ones = self.empty([1] * len(sizes), x.dtype)
        return self.with_sizes(self.overwrite(ones, 0, 0, replace(x, sizes=ones.sizes)), sizes)

    def _regroup(self, x: TensorValue, sizes: tuple[Size, ...]) -> TensorValue:
        """Merge the axes between those that stay, and split the merged axis anew."""
        start, tail = _shared_ends(x.sizes, sizes, Size)

        def merged(shape: tuple[Size, ...]) -> tuple[Size, ...]:
            stop = len(shape) - tail
            return *shape[:start], product(shape[start:stop]), *shape[stop:]

        if merged(x.sizes) != merged(sizes):  # They may differ, if a size that stays is 0.
            start, tail = _shared_ends(x.sizes, sizes, int)
        if x.rank - tail - start > 1:
            x = self._collapse(x, _grouping(x.rank, start, x.rank - tail), merged(x.sizes))
        x = self.with_sizes(x, merged(sizes))
        if x.rank < len(sizes):
            x = self._expand(x, _grouping(len(sizes), start, len(sizes) - tail), sizes)
        return x

    def _collapse(
        self, x: TensorValue, groups: ArrayAttr[Any], sizes: Sequence[Size]
    ) -> TensorValue:
        op = tensor.CollapseShapeOp(
            operands=[x.value],
            result_types=[tensor_type(x.dtype, sizes)],
            properties={"reassociation": groups},
        )
        return self._result(op, x.dtype, sizes)

    def _expand(self, x: TensorValue, groups: ArrayAttr[Any], sizes: Sequence[Size]) -> TensorValue:
        static, dynamic = _split(sizes)
        op = tensor.ExpandShapeOp(x.value, dynamic, groups, static, tensor_type(x.dtype, sizes))
        return self._result(op, x.dtype, sizes)

    def slice(
        self, x: TensorValue, axis: int, start: Size, length: Size, step: int = 1
    ) -> TensorValue:
        """Part of one axis, which must lie inside of it. The step is positive."""
        sizes = replaced(x.sizes, axis, 0 if start == x.sizes[axis] else length)
        if start == 0 and sizes == x.sizes:
            return x
        if x.count == 0:
            return self.empty(sizes, x.dtype)
        if x.items is not None and isinstance(start, int) and isinstance(length, int):
            part = _listed(x).take(range(start, start + length * step, step), axis)
            return self.from_items(part.ravel().tolist(), part.shape, x.dtype)
        lists = replaced([0] * x.rank, axis, start), sizes, replaced([1] * x.rank, axis, step)
        mixed = ([s if isinstance(s, int) else s.value for s in each] for each in lists)
        offsets, lengths, steps = mixed
        op = tensor.ExtractSliceOp(x.value, offsets, lengths, steps, tensor_type(x.dtype, sizes))
        return replace(self._result(op, x.dtype, sizes), cut=(x, axis, start, step))

    def pick(self, x: TensorValue, axis: int, position: Size) -> TensorValue:
        """`x` at one position of an axis, without that axis."""
        return self.reshape(self.slice(x, axis, position, 1), replaced(x.sizes, axis))

    def overwrite(self, x: TensorValue, axis: int, start: Size, part: TensorValue) -> TensorValue:
        """`x` with `part` in the place of its elements from `start` on."""
        if 0 in (part.count, x.count):
            return x
        offsets, sizes = _split(replaced([0] * x.rank, axis, start)), _split(part.sizes)
        lists = {"offsets": offsets[0], "sizes": sizes[0], "strides": [1] * x.rank}
        op = tensor.InsertSliceOp.build(
            operands=[part.value, x.value, offsets[1], sizes[1], []],
            result_types=[x.value.type],
            properties={f"static_{k}": DenseArrayBase.from_list(i64, v) for k, v in lists.items()},
        )
        return self._result(op, x.dtype, x.sizes)

    def concat(self, parts: Sequence[TensorValue], axis: int) -> TensorValue:
        """Tensors whose other sizes are the same."""
        dtype, length = parts[0].dtype, sum(part.sizes[axis] for part in parts)
        sizes = replaced(parts[0].sizes, axis, length)
        parts = [part for part in parts if part.count != 0]
        if len(parts) < 2:
            return parts[0] if parts else self.empty(sizes, dtype)
        if all(part.items is not None for part in parts) and len(parts) <= MOST_ITEMS:
            whole = np.concatenate(list(map(_listed, parts)), axis)
            if whole.size <= MOST_ITEMS:
                return self.from_items(whole.ravel().tolist(), whole.shape, dtype)
        op = tensor.ConcatOp([part.value for part in parts], axis, tensor_type(dtype, sizes))
        return self._result(op, dtype, sizes)

    def pad(
        self, x: TensorValue, before: Sequence[Size], after: Sequence[Size], value: float
    ) -> TensorValue:
        """By amounts that are not negative."""
        if all(amount == 0 for amount in (*before, *after)):
            return x
        sizes = [size + low + high for size, low, high in zip(x.sizes, before, after)]
        body = Block(arg_types=[element_type(INDEX)] * x.rank)
        with self.inside(body):
            self.insert(tensor.YieldOp(self.scalar(value, x.dtype).value))
        (low, lows), (high, highs) = _split(before), _split(after)
        op = tensor.PadOp(
            x.value, lows, highs, Region(body), low, high, tensor_type(x.dtype, sizes)
        )
        return self._result(op, x.dtype, sizes)

    def _like(self, models: Sequence[Any], values: Sequence[SSAValue]) -> Any:
        return [
            self.wrap(new, old.dtype)
            if isinstance(old, TensorValue)
            else ScalarValue(self, new, old.dtype)
            for old, new in zip(models, values, strict=True)
        ]

    def _yield(self, models: Sequence[Any], given: Sequence[Any]) -> None:
        values = [
            self.cast(new, old.type) if isinstance(old, TensorValue) else new.value
            for old, new in zip(models, given, strict=True)
        ]
        self.insert(scf.YieldOp(*values))

    def loop(
        self,
        initial: tuple[*_Carried],
        goes_on: Callable[[*_Carried], ScalarValue],
        turn: Callable[[*_Carried], Sequence[ScalarValue | TensorValue]],
    ) -> list[Any]:
        """An `scf.while`. Both functions take the carried values, which keep their first types.

        The tensors come first in the op. MLIR drops a result that is not used, such as the
        condition, and IREE crashes if that moves a tensor to the place of a scalar.
        """
        given: tuple[Any, ...] = initial
        order = sorted(range(len(given)), key=lambda k: isinstance(given[k], ScalarValue))
        models = [given[k] for k in order]

        def as_given(values: Sequence[SSAValue]) -> list[Any]:
            by_place = dict(zip(order, self._like(models, values)))
            return [by_place[k] for k in range(len(given))]

        types = [each.value.type for each in models]
        test, body = Block(arg_types=types), Block(arg_types=types)
        with self.inside(test):
            holds = cast(Any, goes_on)(*as_given(test.args))
            self.insert(scf.ConditionOp(holds.value, *test.args))
        with self.inside(body):
            following = cast(Any, turn)(*as_given(body.args))
            self._yield(models, [following[k] for k in order])
        op = self.insert(scf.WhileOp([each.value for each in models], types, [test], [body]))
        return as_given(op.results)

    def repeat(
        self, count: Size, x: TensorValue, turn: Callable[[ScalarValue, TensorValue], TensorValue]
    ) -> TensorValue:
        """Applies `turn(number, x)` so many times to a tensor that keeps its sizes."""
        if count == 0 or x.count == 0:
            return x
        _, last = self.loop(
            (self.scalar(0, INDEX), x),
            lambda number, _: number < count,
            lambda number, now: [number + 1, turn(number, self.with_sizes(now, x.sizes))],
        )
        return self.with_sizes(last, x.sizes)

    def changed_if(
        self, condition: ScalarValue, x: TensorValue, change: Callable[[], TensorValue]
    ) -> TensorValue:
        """An `scf.if` that gives `change()` or else `x`."""
        blocks = Block(), Block()
        for block, result in zip(blocks, (change, lambda: x)):
            with self.inside(block):
                self._yield([x], [result()])
        op = self.insert(scf.IfOp(condition.value, [x.value.type], blocks[:1], blocks[1:]))
        return self.wrap(op.results[0], x.dtype)
