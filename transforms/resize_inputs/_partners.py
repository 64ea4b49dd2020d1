"""Operands that must agree in a size: where one changes, a constant beside it has to follow."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from xdsl.ir import BlockArgument, Operation, SSAValue

from ...analysis.facts.einsum import split_equation
from ...analysis.facts.onnx.bodies import is_plain_scan
from ...analysis.facts.onnx.rules import RULES
from ...dialects.core.control_ops import terminator
from ...dialects.core.types import Dim
from ...dialects.diagnostics import PassDiagnostic
from ...dialects.nn import IfOp, LoopOp, OperatorOp, WeightAttr, is_operator, name_of
from ._emit import SizeEmitter, SymbolFacts, label

RECURRENT = ("onnx::RNN", "onnx::GRU", "onnx::LSTM")
_BATCH_OF_RECURRENT_OPERANDS = {0: 1, 4: 0, 5: 1, 6: 1}
"""The axis, by the position of the input, of the lengths and of the first states."""


class Axis(NamedTuple):
    """An axis of an operand."""

    op: Operation
    operand: int
    axis: int

    @property
    def value(self) -> SSAValue:
        return self.op.operands[self.operand]


def carried_values(op: Operation) -> list[tuple[int, SSAValue, int]]:
    """Of a `Loop` or a `Scan`: each argument, between the positions of its operand and yield."""
    if type(op) is LoopOp:
        return [(argument.index, argument, argument.index - 1) for argument in op.carried]
    if is_plain_scan(op):
        states = op.regions[0].block.args[: -op.attribute("num_scan_inputs")]
        return [(argument.index, argument, argument.index) for argument in states]
    return []


def _broadcasts(op: OperatorOp) -> bool:
    return op.kind in RULES and RULES[op.kind].shapes is RULES["onnx::Add"].shapes


class Partners:
    """Makes a partner follow if it is the same for every item along the axis, and else refuses."""

    def __init__(self, facts: SymbolFacts) -> None:
        self._facts, self._changes = facts, facts.changes

    def _shape(self, value: SSAValue) -> Sequence[Dim]:
        return self._facts.shape_of(value) or ()

    def _size(self, place: Axis) -> Dim:
        return self._shape(place.value)[place.axis]

    def _from_the_back(
        self, op: Operation, operands: Sequence[int], skipped: int
    ) -> Iterator[list[Axis]]:
        ranks = {index: len(self._shape(op.operands[index])) for index in operands}
        for back in range(skipped + 1, max(ranks.values(), default=0) + 1):
            yield [Axis(op, index, rank - back) for index, rank in ranks.items() if rank >= back]

    def _is_uniform(self, value: SSAValue, axis: int) -> bool:
        facts, shape = self._facts, self._shape(value)
        while is_operator(value.owner, "onnx::Identity", "onnx::Cast"):
            value = value.owner.operands[0]
        if shape[axis] == 1:
            return value not in facts.from_inputs
        if is_operator(value.owner, "onnx::Expand", "onnx::Tile"):
            source, back = facts.shape_of(value.owner.operands[0]), len(shape) - axis
            if source is not None and (len(source) < back or source[-back] == 1):
                return True
        if type(content := facts.content_of(value)) is WeightAttr:
            array = content.numpy()
            return bool((array == array.take([0], axis)).all())
        return is_operator(value.owner, "onnx::ConstantOfShape")

    def _follow_as_carried(self, place: Axis, dim: Dim) -> bool:
        """A value that a loop carries has the size of its first value."""
        value = place.value
        loop = value.block.parent_op() if type(value) is BlockArgument else None
        for position, argument, _ in carried_values(loop) if loop else ():
            if loop and argument is value:
                self._follow(Axis(loop, position, place.axis), dim, broadcasts=False)
                self._facts.assume(argument, self._facts.type_of(loop.operands[position]))
                return True
        return False

    def _follow(self, place: Axis, dim: Dim, broadcasts: bool) -> None:
        op, value, size = place.op, place.value, self._size(place)
        if type(size) is not int or (broadcasts and size == 1):
            return
        had_it = size == self._changes.before(dim)
        if not (had_it or broadcasts) or (had_it and self._follow_as_carried(place, dim)):
            return
        if not (had_it and self._is_uniform(value, place.axis)):
            fixed = f"axis {place.axis} of {name_of(value)!r} stays {size}"
            cure = "; does another input need the new size too?" * (
                value in self._facts.from_inputs
            )
            raise PassDiagnostic(
                f"{label(op)} meets {self._changes.describe(dim)}, but {fixed}{cure}", op
            )
        emit, rank = SizeEmitter(self._facts, op), len(self._shape(value))
        if size > 1:
            value = emit.apply("Gather", value, emit.numbers(0), axis=place.axis)
        if not broadcasts:
            target = emit.sizes([dim if axis == place.axis else 1 for axis in range(rank)])
            value = emit.apply("Expand", value, target)
        emit.replace(place.operand, value)

    def _agree(self, places: Sequence[Axis], broadcasts: bool = False) -> None:
        dim = next(filter(self._changes.touches, map(self._size, places)), None)
        for place in places if dim is not None else ():
            self._follow(place, dim, broadcasts)

    def _agree_in_all(
        self, operands: Sequence[tuple[Operation, int]], but: int | None = None
    ) -> None:
        """For tensors of one rank."""
        ranks = {entry: len(self._shape(entry[0].operands[entry[1]])) for entry in operands}
        rank = max(ranks.values())
        for axis in range(rank):
            if but not in (axis, axis - rank):
                self._agree([Axis(*entry, axis) for entry in operands if ranks[entry] == rank])

    def _expand(self, op: OperatorOp) -> None:
        shape, items = self._shape(op.operands[0]), self._facts.sizes_in(op.operands[1]) or ()
        stale: list[int] = []
        for position, axis in zip(reversed(range(len(items))), reversed(range(len(shape)))):
            item, dim = items[position], shape[axis]
            if self._changes.touches(item):
                self._follow(Axis(op, 0, axis), item, broadcasts=True)
            elif self._changes.touches(dim) and item == self._changes.before(dim) != 1:
                stale.append(position)
        if stale:
            SizeEmitter(self._facts, op).replace_sizes(1, dict.fromkeys(stale, 1))

    def _resize(self, op: OperatorOp) -> None:
        """An axis that was not resized is still not."""
        shape, items = self._shape(op.operands[0]), self._facts.sizes_in(op.operands[3]) or ()
        axes: Sequence[int] = op.attrs.get("axes") or range(len(shape))
        kept: dict[int, Dim] = {}
        for position, (axis, item) in enumerate(zip(axes if shape else (), items)):
            if self._changes.touches(dim := shape[axis]) and type(item) is int:
                if item == self._changes.before(dim):
                    kept[position] = dim
                else:
                    what = self._changes.describe(dim)
                    self._facts.doubts[op] = f"{label(op)} still gives {item} for {what}"
        if kept:
            SizeEmitter(self._facts, op).replace_sizes(3, kept)

    def _einsum(self, op: OperatorOp) -> None:
        """Axes with one letter agree. Those after an ellipsis are counted from the back."""
        terms, _ = split_equation(str(op.attribute("equation")))
        places: dict[str, list[Axis]] = {}
        for index, term in enumerate(terms):
            front, _, back = term.partition("...")
            rank = len(self._shape(op.operands[index]))
            axes = (*enumerate(front), *enumerate(back, rank - len(back)))
            for axis, letter in axes if rank else ():
                places.setdefault(letter, []).append(Axis(op, index, axis))
        for partners in places.values():
            self._agree(partners)

    def _share_batch(self, op: OperatorOp, axes: Mapping[int, int]) -> None:
        """`axes` has the axis of the batch, by the position of the operand."""
        given = [Axis(op, *entry) for entry in axes.items() if entry[0] < len(op.operands)]
        self._agree([place for place in given if place.axis < len(self._shape(place.value))])

    def of_operator(self, op: OperatorOp) -> None:
        everyone = range(len(op.operands))
        if _broadcasts(op) or op.kind == "onnx::MatMul":
            for places in self._from_the_back(op, everyone, 2 * (op.kind == "onnx::MatMul")):
                self._agree(places, broadcasts=True)
        elif op.kind == "onnx::Gemm" and op.argument("C") and not op.attribute("transA"):
            for places in self._from_the_back(op, (0, 2), 1):
                self._agree(places, broadcasts=True)
        elif op.kind == "onnx::Concat":
            self._agree_in_all([(op, index) for index in everyone], but=op.attribute("axis"))
        elif op.kind == "onnx::Expand":
            self._expand(op)
        elif op.kind == "onnx::Resize" and op.argument("sizes"):
            self._resize(op)
        elif op.kind in RECURRENT and not op.attrs.get("layout"):
            self._share_batch(op, _BATCH_OF_RECURRENT_OPERANDS)
        elif op.kind == "onnx::ReverseSequence":
            self._share_batch(op, {0: op.attribute("batch_axis"), 1: 0})
        elif op.kind == "onnx::GridSample":
            self._share_batch(op, {0: 0, 1: 0})
        elif op.kind == "onnx::Einsum":
            self._einsum(op)

    def of_branches(self, op: IfOp) -> None:
        """Branches may give different sizes, so only a constant is made to follow."""
        for index in range(len(op.results)):
            ends = [terminator(region) for region in op.regions]
            for end, other in (ends, ends[::-1]):
                self._follow_if_uniform(end, index, other.operands[index])

    def of_turn(self, loop: Operation) -> None:
        """After a walk of the first turn. A `Loop` may change the sizes, and a `Scan` may not."""
        end = terminator(loop.regions[0])
        for position, _, yielded in carried_values(loop):
            if type(loop) is LoopOp:
                self._follow_if_uniform(loop, position, end.operands[yielded])
            else:
                self._agree_in_all([(loop, position), (end, yielded)])

    def _follow_if_uniform(self, op: Operation, index: int, other: SSAValue) -> None:
        own, wanted = self._shape(op.operands[index]), self._shape(other)
        for axis, (size, dim) in enumerate(zip(own, wanted) if len(own) == len(wanted) else ()):
            if not (self._changes.touches(dim) and size == self._changes.before(dim)):
                continue
            if self._is_uniform(op.operands[index], axis):
                self._follow(Axis(op, index, axis), dim, broadcasts=False)
            else:
                kept = f"{name_of(op.operands[index])!r} keeps the old one"
                what = f"{label(op)} may give {self._changes.describe(dim)}"
                self._facts.doubts[op] = f"{what}, while {kept}"
