"""Where a size that changes is after a `Reshape`, and what the target must then be.

A reshape keeps the order of the elements. So a size that came after `n` others, counted as a
product, belongs to the axis of the result that spans the same place under the old sizes. A size of
1 spans nothing, and may have several such axes: `_hazards` checks that the choice does no harm.
"""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from xdsl.ir import SSAValue

from ...analysis.facts import sizes
from ...dialects.core.types import Dim
from ...dialects.diagnostics import PassDiagnostic
from ...dialects.nn import OperatorOp, tensor
from ._changes import exact_quotient
from ._emit import SizeEmitter, SymbolFacts, label

Factors = dict[Dim, tuple[Dim, ...]]
"""For each size of a tensor that was merged from several, those in the order of the elements."""

_REST = -1


class _Factor(NamedTuple):
    """A factor of the operand's sizes that changes."""

    dim: Dim
    start: Dim
    """The product of the old sizes before it."""
    end: Dim
    ones_before: int
    """How many sizes of 1 come directly before it."""


def _products(dims: Sequence[Dim]) -> list[Dim]:
    return list(accumulate(dims, sizes.multiply, initial=1))


def _divides(part: Dim, whole: Dim) -> bool:
    return exact_quotient(whole, part) is not None


class Reshapes:
    """Repairs each `Reshape`, and keeps the order of the factors of merged sizes."""

    def __init__(self, facts: SymbolFacts) -> None:
        self._facts, self._changes = facts, facts.changes
        self.factors: dict[SSAValue, Factors] = {}
        self._repaired_shapes: dict[OperatorOp, list[Dim]] = {}

    def _changing_factors(self, value: SSAValue) -> list[_Factor]:
        merged, shape = self.factors.get(value, {}), self._facts.shape_of(value) or ()
        dims = [factor for dim in shape for factor in merged.get(dim, (dim,))]
        ends = _products(list(map(self._changes.before, dims)))
        return [
            _Factor(dim, ends[n], ends[n + 1], ends[:n].count(ends[n]))
            for n, dim in enumerate(dims)
            if self._changes.touches(dim)
        ]

    def _target(self, op: OperatorOp, source: Sequence[Dim]) -> list[Dim] | None:
        """The sizes that are asked for, with each 0 resolved."""
        if op.kind == "onnx::Flatten":
            axis = op.attribute("axis")
            return [sizes.product(source[:axis]), sizes.product(source[axis:])]
        if len(op.operands) < 2 or (items := self._facts.sizes_in(op.operands[1])) is None:
            return None
        copies = 0 if op.attrs.get("allowzero") else len(source)
        return [source[n] if item == 0 and n < copies else item for n, item in enumerate(items)]

    def _choose(
        self, op: OperatorOp, factor: _Factor, target: list[Dim], old: list[Dim]
    ) -> int | None:
        """The axis of the result that takes a factor; None if it is spread over several."""
        ends, symbols = _products(old), self._changes.symbols_in(factor.dim)
        axes = [
            axis
            for axis in range(len(old))
            if _divides(ends[axis], factor.start) and _divides(factor.end, ends[axis + 1])
        ]
        if any(symbols & sizes.names_in(dim) for dim in target):
            return next((axis for axis in axes if symbols & sizes.names_in(target[axis])), None)
        ones = [axis for axis in axes if old[axis] == 1]
        axes = ones or [axis for axis in axes if target[axis] == _REST] or axes
        if len(axes) < 2:
            return axes[0] if axes else None
        self._facts.guess = self._facts.guess or op
        if ones:
            return ones[min(factor.ones_before, len(ones) - 1)]
        # The last axis holds features: `[length*batch, width]`, but `[length, batch*heads, 8]`.
        return axes[0] if axes[-1] == len(old) - 1 else axes[-1]

    def _spread(self, op: OperatorOp, factor: _Factor, target: Sequence[Dim]) -> None:
        """A factor that no single axis takes is the model's own business if it computes a size."""
        if None in target or any(map(self._changes.touches, target)):
            return
        what = f"{label(op)} spreads {self._changes.describe(factor.dim)} over several axes"
        if _REST not in target:
            raise PassDiagnostic(f"{what} of fixed sizes, and nothing tells which to change", op)
        self._facts.doubts[op] = f"{what}, of which only the one given as -1 follows it"

    def _old_sizes(self, source: Sequence[Dim], target: Sequence[Dim]) -> list[Dim]:
        old = list(map(self._changes.before, target))
        if _REST in old:
            others = sizes.product(dim for dim in old if dim != _REST)
            total = self._changes.before(sizes.product(source))
            old[old.index(_REST)] = exact_quotient(total, others)
        return old

    def _merged(self, taken: Sequence[_Factor], start: Dim, end: Dim) -> tuple[Dim, ...]:
        """The factors of an axis that spans the old products from `start` to `end`."""
        found: list[Dim] = []
        for factor in taken:
            found += exact_quotient(factor.start, start), factor.dim
            start = factor.end
        return tuple(dim for dim in (*found, exact_quotient(end, start)) if dim != 1)

    def _repair(self, op: OperatorOp, source: Sequence[Dim], new: dict[int, Dim]) -> None:
        """A size that is no number is written as 0 or -1 where that says the same."""
        has_rest = _REST in (self._facts.sizes_in(op.operands[1]) or ())
        items = dict(new)
        for axis, dim in new.items():
            if type(self._changes.after(dim)) is int:
                continue
            if not op.attrs.get("allowzero") and source[axis : axis + 1] == (dim,):
                items[axis] = 0
            elif not has_rest:
                items[axis], has_rest = _REST, True
        SizeEmitter(self._facts, op).replace_sizes(1, items)

    def _doubt_unknown(self, op: OperatorOp) -> None:
        """For an operand whose sizes are not all known, and so may hide one that changes."""
        items = self._facts.sizes_in(op.operands[-1]) if op.kind == "onnx::Reshape" else None
        if not items or op.operands[0] not in self._facts.from_inputs:
            return
        is_fixed = all(type(item) is int and item > 0 for item in items)
        if is_fixed or not set(items[:1]).isdisjoint(self._changes.old.values()):
            cause = "and the sizes of its operand are not known, so it may hold an old size"
            self._facts.doubts[op] = f"{label(op)} has fixed sizes, {cause}"

    def visit(self, op: OperatorOp) -> None:
        """For a `Reshape` or a `Flatten`."""
        facts, data, result = self._facts, op.operands[0], op.results[0]
        source, changing = facts.shape_of(data), self._changing_factors(data)
        target = None if source is None else self._target(op, source)
        if not changing and (source is None or any(map(sizes.is_invented, source))):
            self._doubt_unknown(op)
        if source is None or target is None or not changing or op in facts.repaired:
            facts.infer(op)
            self._settle(op, self._repaired_shapes.get(op, ()))
            return
        old, taken = self._old_sizes(source, target), dict[int, list[_Factor]]()
        for factor in changing:
            if (axis := self._choose(op, factor, target, old)) is None:
                self._spread(op, factor, target)
            else:
                taken.setdefault(axis, []).append(factor)
        ends = _products(old)
        merged = {n: self._merged(taken[n], ends[n], ends[n + 1]) for n in taken}
        stale = [n for n in taken if target[n] != _REST and not self._changes.touches(target[n])]
        if new := {n: sizes.product(merged[n]) for n in stale}:
            self._repair(op, source, new)
        facts.infer(op)
        shape = [new.get(n, None if dim == _REST else dim) for n, dim in enumerate(target)]
        if _REST in target:
            rest = target.index(_REST)
            others = sizes.product(shape[:rest] + shape[rest + 1 :])
            shape[rest] = exact_quotient(sizes.product(source), others)
        self._repaired_shapes[op] = [new.get(axis) for axis in range(len(shape))]
        self._settle(op, shape)
        self.factors[result] = {sizes.product(f): f for f in merged.values() if None not in f}

    def _settle(self, op: OperatorOp, shape: Sequence[Dim]) -> None:
        """The inference allows for a size of 0, which means another, and so knows less."""
        facts, result = self._facts, op.results[0]
        inferred = facts.shape_of(result) or ()
        if shape and len(inferred) == len(shape):
            dims = tuple(found if dim is None else dim for dim, found in zip(shape, inferred))
            facts.assume(result, tensor(facts.dtype_of(result), dims), facts.content_of(result))
