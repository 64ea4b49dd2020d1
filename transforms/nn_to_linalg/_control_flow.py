"""`nn.if` becomes `scf.if`, and `nn.loop` and `Scan` become `scf.while`.

The ops in the regions have been lowered by now. A pattern first asks for all that it could be
refused, and only then moves them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, cast

from xdsl.dialects import builtin, scf
from xdsl.ir import Block, Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint

from ...dialects import nn
from ._conversion import Conversion
from ._refusals import CannotLower
from ._scalars import ScalarValue
from ._sizes import Size, from_front
from ._stacks import Stack
from ._tensors import TensorValue
from ._types import INDEX, tensor_type, type_fault


def _end(block: Block) -> Operation:
    return cast(Operation, block.last_op)


@dataclass
class LowerIf(RewritePattern):
    """A branch that no run can finish becomes an assertion that the other one is taken."""

    conversion: Conversion

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: nn.IfOp, rewriter: PatternRewriter) -> None:
        conversion, b = self.conversion, self.conversion.builder
        blocks = [region.block for region in op.regions]
        condition = b.only_element(conversion.tensor(op.condition))
        if (only := conversion.facts.only_branch.get(op)) is not None:
            if conversion.tensor(op.condition).number is None:
                b.check(
                    condition if only is blocks[0] else ~condition, "a branch that fails is taken"
                )
            values = _end(only).operands[:]
            rewriter.erase(_end(only))
            rewriter.inline_block(only, InsertPoint.before(op))
            return rewriter.replace(op, [], values)

        yielded = [list(map(conversion.tensor, _end(block).operands)) for block in blocks]
        types = [self._joined(*pair) for pair in zip(*yielded)]
        for index, pair in enumerate(zip(*yielded)):
            if pair[0].sizes != pair[1].sizes:
                side = self._side_to_copy(pair, blocks)
                with b.inside(blocks[side], before=_end(blocks[side])):
                    yielded[side][index] = b.copy(pair[side])
        for block, tensors in zip(blocks, yielded):
            rewriter.erase(_end(block))
            with b.inside(block):
                b.insert(scf.YieldOp(*map(b.cast, tensors, types)))
        then, otherwise = map(rewriter.move_region_contents_to_new_regions, op.regions)
        lowered = b.insert(scf.IfOp(condition.value, types, then, otherwise))
        results = [b.wrap(value, x.dtype) for value, x in zip(lowered.results, yielded[0])]
        conversion.replace(op, results, rewriter)

    @staticmethod
    def _side_to_copy(pair: Sequence[TensorValue], blocks: Sequence[Block]) -> int:
        """Without a copy in one side, MLIR may fold the branch to an `arith.select` of tensors.

        IREE computes that element by element, and so wrongly if their sizes differ. The copy costs
        nothing in a side that computes the tensor.
        """
        is_computed = cast(Operation, pair[0].value.owner).parent is blocks[0]
        return 0 if pair[1].count == 0 or (is_computed and pair[0].count != 0) else 1

    @staticmethod
    def _joined(a: TensorValue, b: TensorValue) -> builtin.TensorType:
        if (a.rank, a.dtype) != (b.rank, b.dtype):
            raise CannotLower(f"its sides give a {a.value.type} and a {b.value.type}")
        return tensor_type(a.dtype, [m if m == n else None for m, n in zip(a.sizes, b.sizes)])


class _LoopBody:
    """The lowered body of a loop, on its way into an `scf.while`."""

    def __init__(
        self, conversion: Conversion, block: Block, carried: Sequence[SSAValue], skipped: int = 0
    ) -> None:
        """`skipped` is the number of values that the block yields before the carried ones."""
        self._conversion, self._block, b = conversion, block, conversion.builder
        for argument in block.args:
            if argument not in conversion.arguments and (argument in carried or argument.first_use):
                fault = type_fault(conversion.facts.type_of(argument))
                raise CannotLower(f"the value {nn.name_of(argument)!r} {fault} in every turn")
        self.carried = [conversion.arguments[argument] for argument in carried]
        end = _end(block)
        self.leading = list(map(conversion.tensor, end.operands[:skipped]))
        yielded = list(map(conversion.tensor, end.operands[skipped:]))
        self.scanned = yielded[len(carried) :]
        self.declared = list(end.operand_types[skipped + len(carried) :])
        with b.inside(block, before=end):
            self.next = self.retyped(yielded[: len(carried)])

    def retyped(self, tensors: Sequence[TensorValue]) -> list[TensorValue]:
        """In the types that hold of the carried values in every turn."""
        b = self._conversion.builder
        b.check(len(tensors) == len(self.carried), "its body does not fit its operands")
        return [b.wrap(b.cast(x, y.type), x.dtype) for x, y in zip(tensors, self.carried)]

    def run(
        self, arguments: Sequence[TensorValue | ScalarValue], rewriter: PatternRewriter
    ) -> None:
        """Move the ops to where the builder is."""
        b, values = self._conversion.builder, list[SSAValue]()
        for argument, given in zip(self._block.args, arguments, strict=True):
            if (inner := self._conversion.arguments.get(argument)) is None:
                values.append(given.value)  # It is not used.
                continue
            if isinstance(given, ScalarValue):
                given = b.from_items([given], [1] * inner.rank, inner.dtype)
            values.append(b.cast(given, inner.type))
        rewriter.erase(_end(self._block))
        rewriter.inline_block(self._block, rewriter.insertion_point, values)


@dataclass
class LowerLoop(RewritePattern):
    """Carries the number of the turn, the condition, the loop's own values and the stacks."""

    conversion: Conversion

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: nn.LoopOp, rewriter: PatternRewriter) -> None:
        conversion, b = self.conversion, self.conversion.builder
        trips, starts = (
            None if value.type == nn.NONE else b.only_element(conversion.tensor(value))
            for value in (op.trip_count, op.condition)
        )
        initial = list(map(conversion.tensor, op.initial))
        body = _LoopBody(conversion, op.block, op.carried, skipped=1)
        stacks = [Stack(b, *pair) for pair in zip(body.scanned, body.declared)]
        b.check(body.leading[0].count in (1, None), "its condition has more than one element")

        def goes_on(number: ScalarValue, going: ScalarValue, *_: TensorValue) -> ScalarValue:
            return going if trips is None else going & (number < trips)

        def turn(
            number: ScalarValue, going: ScalarValue, *values: TensorValue
        ) -> list[ScalarValue | TensorValue]:
            body.run([number, going, *values[: len(initial)]], rewriter)
            held = values[len(initial) :]
            pushed = [stack.push(now, number.to(INDEX)) for stack, now in zip(stacks, held)]
            return [number + 1, b.only_element(body.leading[0]), *body.next, *pushed]

        control = b.scalar(0, "i64"), b.scalar(True if starts is None else starts, "bool")
        first: Any = (*control, *body.retyped(initial), *(stack.first() for stack in stacks))
        turns, _, *last = b.loop(first, goes_on, turn)
        stacked = [b.slice(held, 0, 0, turns.to(INDEX)) for held in last[len(initial) :]]
        conversion.replace(op, [*last[: len(initial)], *stacked], rewriter)


@dataclass
class LowerScan(RewritePattern):
    """Carries the number of the turn, the states and the stacks."""

    conversion: Conversion

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: nn.OperatorOp, rewriter: PatternRewriter) -> None:
        if op.kind != "onnx::Scan":
            return
        conversion, b, block = self.conversion, self.conversion.builder, op.regions[0].block
        conversion.require_usable(op)
        operands = list(map(conversion.tensor, op.operands))
        count = len(operands) - op.attribute("num_scan_inputs")
        body = _LoopBody(conversion, block, block.args[:count])
        inputs = _along(op, "input", operands[count:], 0)
        outputs = _along(op, "output", body.scanned, 1)
        length = reduce(b.same_size, (x.sizes[axis] for x, axis, _ in inputs))
        stacks = [Stack(b, *pair, length) for pair in zip(body.scanned, body.declared)]

        def position(number: ScalarValue, is_backwards: bool) -> Size:
            return length - 1 - number if is_backwards else number

        def turn(number: ScalarValue, *values: TensorValue) -> list[ScalarValue | TensorValue]:
            items = [b.pick(x, axis, position(number, back)) for x, axis, back in inputs]
            body.run([*values[:count], *items], rewriter)
            pushed = [
                stack.push(now, number, position(number, back))
                for stack, now, (_, _, back) in zip(stacks, values[count:], outputs)
            ]
            return [number + 1, *body.next, *pushed]

        def goes_on(number: ScalarValue, *_: TensorValue) -> ScalarValue:
            return number < length

        first: Any = b.scalar(0, INDEX), *body.retyped(operands[:count]), *map(Stack.first, stacks)
        _, *results = b.loop(first, goes_on, turn)
        for index, (_, axis, _) in enumerate(outputs, count):
            held = b.with_sizes(results[index], (length, *results[index].sizes[1:]))
            results[index] = b.transpose(
                held, [*range(1, axis + 1), 0, *range(axis + 1, held.rank)]
            )
        conversion.replace(op, results, rewriter)


def _along(
    op: nn.OperatorOp, side: str, tensors: Sequence[TensorValue], added_axes: int
) -> list[tuple[TensorValue, int, bool]]:
    """Each scanned input or output with its axis, and whether that is gone through backwards."""
    lists: list[Any] = [op.attribute(f"scan_{side}_{name}") for name in ("axes", "directions")]
    axes, directions = (given or [0] * len(tensors) for given in lists)
    if not len(axes) == len(directions) == len(tensors):
        raise CannotLower(f"it does not have an axis and a direction for each scanned {side}")
    return [
        (x, from_front(axis, x.rank + added_axes), bool(direction))
        for x, axis, direction in zip(tensors, axes, directions)
    ]
