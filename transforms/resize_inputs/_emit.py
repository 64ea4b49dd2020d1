"""The state that the repairs share, and the ops that they insert."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint

from ...analysis.facts import sizes
from ...analysis.facts.contents import Dims, integer_weight
from ...analysis.facts.flow import Facts
from ...analysis.facts.onnx.node import items_of
from ...dialects.core.types import Dim
from ...dialects.diagnostics import PassDiagnostic
from ...dialects.editing import function_around
from ...dialects.nn import UNKNOWN, name_of
from ..toolkit import OperatorBuilder
from ._changes import Changes, exact_quotient

FOLDED_BYTES = 1 << 20
"""Constants up to this size are computed, to see whether they are the same for every sample."""


def label(op: Operation) -> str:
    """Such as `the Reshape that gives 'y'`."""
    kind = getattr(op, "kind", "").partition("::")[2] or op.name.removeprefix("nn.").title()
    name = name_of(op.results[0]) if op.results else ""
    if kind == "Yield" and (outer := op.parent_op()):
        return label(outer)
    return f"the {kind} that gives {name!r}" if name else f"this {kind}"


class SymbolFacts(Facts):
    """The facts of a function whose inputs have symbols, and what has been done to it so far."""

    def __init__(self, changes: Changes, before: Facts) -> None:
        super().__init__(None, FOLDED_BYTES)
        self.changes, self._before = changes, before
        self.repaired: set[Operation] = set()
        self.guess: Operation | None = None
        """A `Reshape` whose result could have had the batch on another axis."""
        self.doubts: dict[Operation, str] = {}
        self.from_inputs: set[SSAValue] = set()
        """The values that depend on the elements of an input."""
        self.from_symbols: set[SSAValue] = set()
        """The integers that the model computes from a size that changes."""

    def infer(self, op: Operation) -> None:
        """Visit an op that needs no repair."""
        Facts.visit(self, op)

    def sizes_in(self, value: SSAValue) -> tuple[Dim, ...] | None:
        """The items of a list of sizes. A number that holds only in a loop's first turn is None."""
        items, lasting = items_of(self.of(value)), items_of(self._before.of(value))
        if items is None or lasting is None or len(items) != len(lasting):
            return items
        return tuple(None if type(a) is int and b is None else a for a, b in zip(items, lasting))


class SizeEmitter:
    """Inserts ops before `op`, and gives it other operands."""

    def __init__(self, facts: SymbolFacts, op: Operation) -> None:
        self._facts, self._op = facts, op
        self._builder = OperatorBuilder(InsertPoint.before(op))

    def apply(self, kind: str, *operands: SSAValue, **attrs: Any) -> SSAValue:
        result = self._builder.op(f"onnx::{kind}", *operands, results=[UNKNOWN], **attrs)
        self._facts.infer(result.op)
        return result

    def numbers(self, *dims: Dim) -> SSAValue:
        """A constant with the new values of `dims`. The walk goes on seeing their symbols."""
        items: Any = list(map(self._facts.changes.after, dims))
        value = self._builder.constant(integer_weight(items))
        if any(type(dim) is not int for dim in dims):
            self._facts.assume(value, value.type, Dims(dims))
        return value

    def _size_of(self, value: SSAValue, axis: int) -> SSAValue:
        return self.apply("Gather", self.apply("Shape", value), self.numbers(axis))

    def _computed(self, dim: Dim) -> SSAValue:
        """A size as a number times some sizes of an input of the model, or of the op."""
        changes, data = self._facts.changes, self._op.operands[0]
        if type(changes.after(dim)) is int:
            return self.numbers(dim)
        arguments = function_around(self._op).regions[0].block.args
        shape = self._facts.shape_of(data) or ()
        options = [(arguments[i], [axis]) for i, axis in changes.places.values()]
        options += [(data, list(range(*ends))) for ends in combinations(range(len(shape) + 1), 2)]
        for value, axes in options:
            known = self._facts.shape_of(value) or ()
            factor = exact_quotient(dim, sizes.product(known[axis] for axis in axes))
            if type(changes.after(factor)) is int:
                size = self._size_of(value, axes[0])
                for axis in axes[1:]:
                    size = self.apply("Mul", size, self._size_of(value, axis))
                return size if factor == 1 else self.apply("Mul", size, self.numbers(factor))
        cause = f"{label(self._op)} needs {changes.describe(dim)}, which no operand has"
        raise PassDiagnostic(f"{cause}; give the inputs numbers, not names", self._op)

    def sizes(self, dims: Sequence[Dim]) -> SSAValue:
        if all(type(self._facts.changes.after(dim)) is int for dim in dims):
            return self.numbers(*dims)
        return self.apply("Concat", *map(self._computed, dims), axis=0)

    def replace(self, index: int, value: SSAValue) -> None:
        self._op.operands[index] = value
        self._facts.repaired.add(self._op)

    def replace_sizes(self, index: int, new: Mapping[int, Dim]) -> None:
        """Change some items of an operand that lists sizes."""
        old = self._op.operands[index]
        items = self._facts.sizes_in(old) or ()
        if all(type(item) is int for item in items):
            self.replace(index, self.sizes([new.get(*entry) for entry in enumerate(items)]))
            return
        parts = [
            self._computed(new[n]) if n in new else self.apply("Gather", old, self.numbers(n))
            for n in range(len(items))
        ]
        self.replace(index, self.apply("Concat", *parts, axis=0))
