"""How facts pass through the ops and the regions of one function."""

from __future__ import annotations

from collections.abc import Generator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeGuard, cast

from xdsl.ir import Attribute, Block, Operation, SSAValue

from ...dialects.core import types
from ...dialects.nn import (
    NOT_CONSTANT,
    AnyTensorType,
    CallOp,
    ConstantOp,
    FuncOp,
    IfOp,
    InitializerOp,
    LoopOp,
    OperatorOp,
    WeightAttr,
    is_operator,
)
from .contents import (
    Fact,
    ItemTypes,
    integers_of,
    is_same,
    join_contents,
)
from .lattice import NEVER, join
from .onnx import operators as onnx_operators
from .onnx.bodies import body_arguments, body_results
from .onnx.calls import LocalCalls
from .onnx.node import OnnxNode
from .rank_checks import checked_rank
from .table import NOTHING, FactTable
from .user_rules import USER_RULES, ask_user_rule

if TYPE_CHECKING:
    from ..aliases.permissions import Permissions
    from .torch.operators import TorchRules

_UNREACHED: Fact = (NEVER, NOT_CONSTANT)
_LOOK_AHEAD = 64
_MOST_TURNS = 10
"""A loop whose facts have not settled after this many is given up on, to keep the work linear."""


def _join(a: Fact, b: Fact) -> Fact:
    if a[0] is NEVER or b[0] is NEVER:
        return b if a[0] is NEVER else a
    if ItemTypes(()) in (a[1], b[1]) and a[1] != b[1]:  # Any type holds of no items.
        return b[0] if a[1] == ItemTypes(()) else a[0], NOT_CONSTANT
    return join(a[0], b[0]), join_contents(a[1], b[1])


def _control_type(argument: SSAValue, dtype: str) -> Attribute:
    """onnxruntime gives a loop's iteration number and first condition the declared rank."""
    if not isinstance(argument.type, types.TensorType | types.UnknownType):
        return argument.type
    return types.tensor(dtype, (1,) if getattr(argument.type, "shape", None) else ())


def _has_onnx_body(op: Operation) -> TypeGuard[OperatorOp]:
    return is_operator(op, "onnx::Scan", "onnx::SequenceMap") and len(op.regions) == 1


class Facts(FactTable):
    """What is known of each value. Ops are shown to it in the order in which they run.

    `visit` takes a whole op. A caller that walks into regions itself calls `enter` first, walks
    each block `within` its scope, and calls `leave` last.
    """

    def __init__(self, sharing: Permissions | None, fold_limit: int = 0) -> None:
        super().__init__(sharing)
        self.fold_limit = fold_limit
        self._assumed: dict[SSAValue, bool] = {}
        self._unchecked: list[tuple[SSAValue, Fact]] = []
        """The tensors whose rank is assumed after a check, with their facts before it."""
        self._raising: set[Block | None] = set()
        self._carried: dict[Operation, list[Fact]] = {}
        self.is_looking_ahead = False
        """Whether ops are visited out of turn, to try out what a branch yields."""
        self.failing: set[Operation] = set()
        """The ONNX operators whose operands could not fit when they were last visited."""
        self._local_calls = LocalCalls()
        self._call_attributes: Mapping[str, Any] | None = None

    def truth_of(self, value: SSAValue) -> bool | None:
        content = self.content_of(value)
        if type(content) is WeightAttr and content.data.dtype == "bool" and content.size == 1:
            return any(content.read())
        return bool(content) if type(content) in (bool, int) else self._assumed.get(value)

    def count_of(self, value: SSAValue) -> int | None:
        content = self.content_of(value)
        items = integers_of(content) or (content,)
        return items[0] if len(items) == 1 and type(items[0]) is int else None

    def runs(self, loop: LoopOp) -> bool | None:
        """Whether the body of a loop runs at all."""
        trips, condition = loop.operands[0], loop.operands[1]
        count = 1 if type(trips.type) is types.NoneType else self.count_of(trips)
        starts = type(condition.type) is types.NoneType or self.truth_of(condition)
        if starts is False or (count is not None and count <= 0):
            return False
        return True if starts and count is not None else None

    def raises(self, block: Block) -> bool:
        """Whether no run reaches the end of a block that has been walked."""
        return block in self._raising

    def _yielded(self, block: Block) -> list[Fact]:
        values = cast(Operation, block.last_op).operands
        if block in self._raising:
            return [_UNREACHED] * len(values)
        return list(map(self.detached, values))

    def _next_turn(self, loop: Operation) -> list[Fact]:
        return [self.outside(loop, fact) for fact in self._yielded(loop.regions[0].block)]

    def visit(self, op: Operation) -> None:
        if op.regions:
            self._visit_regions(op)
        elif type(op) is OperatorOp:
            self._record_all(op.results, self._operator_facts(op))
        elif type(op) is CallOp:
            operands, outer = list(map(self.of, op.operands)), self._call_attributes
            found = self._local_calls.results(op, operands, outer, self._walk_local_function)
            self._record_all(op.results, found)
        elif type(op) is not ConstantOp and type(op) is not InitializerOp:
            self._record_all(op.results, None)

    def _walk_local_function(
        self, func: FuncOp, arguments: Sequence[Fact], attributes: Mapping[str, Any]
    ) -> list[Fact]:
        inner = Facts(None, self.fold_limit)
        inner._local_calls, inner._call_attributes = self._local_calls, attributes
        inner._record_all(func.block.args, arguments)
        inner._walk(func.block)
        return [NOTHING if fact[0] is NEVER else fact for fact in inner._next_turn(func)]

    def _onnx_node(self, op: OperatorOp) -> OnnxNode:
        return onnx_operators.node_of(op, list(map(self.of, op.operands)), self._call_attributes)

    def _operator_facts(self, op: OperatorOp) -> Sequence[Fact] | None:
        if USER_RULES and (stated := ask_user_rule(op, self)) is not None:
            return stated
        if op.opset is not None:
            found = onnx_operators.infer(self._onnx_node(op), self.fold_limit)
            self.failing.discard(op)
            if found is not None and not found:
                self.failing.add(op)
                self._raising.add(op.parent)
            return found
        if op.kind == "prim::RaiseException":
            self._raising.add(op.parent)
        return self._torch.infer(op)

    @cached_property
    def _torch(self) -> TorchRules:
        """Imported when first needed, with the table of PyTorch's rules."""
        from .torch.operators import TorchRules

        return TorchRules(self, self.outside)

    def _walk(self, block: Block) -> None:
        with self.within(block):
            op = block.first_op
            while op is not None:
                self.visit(op)
                op = op.next_op

    def _visit_regions(self, op: Operation) -> None:
        if type(op) is LoopOp:
            self._settle(op)
        else:
            self.enter(op)
            for block in self._live_blocks(op):
                self._walk(block)
        self.leave(op)

    def _live_blocks(self, op: Operation) -> list[Block]:
        truth = self.truth_of(op.operands[0]) if type(op) is IfOp else None
        regions = op.regions if truth is None else (op.regions[0 if truth else 1],)
        return [block for region in regions for block in region.blocks]

    def _settle(self, loop: LoopOp) -> None:
        """Widen the facts of the carried values until a turn of the body keeps them.

        A nested loop resumes from where it last settled; starting afresh would be exponential.
        """
        block = loop.block
        index, *carried = block.args
        self._record(index, _control_type(index, "i64"), NOT_CONSTANT)
        state = [(_control_type(carried[0], "bool"), NOT_CONSTANT)]
        state += map(self.detached, list(loop.operands)[2:])
        state = list(map(_join, state, self._carried.get(loop, state)))
        for turn in range(_MOST_TURNS + 1):
            if turn == _MOST_TURNS:
                state = [NOTHING] * len(state)
            self._record_all(carried, state)
            self._walk(block)
            widened = list(map(_join, state, self._next_turn(loop)))
            if all(a[0] == b[0] and is_same(a[1], b[1]) for a, b in zip(state, widened)):
                break
            state = widened
        self._carried[loop] = state

    def visit_first_turn(self, loop: Operation) -> None:
        """Walk the body of a loop or a `Scan` with the types of the first values alone."""
        if type(loop) is LoopOp:
            self._record(loop.iteration, _control_type(loop.iteration, "i64"), NOT_CONSTANT)
            for argument, first in zip(loop.carried, loop.initial):
                self.assume(argument, self.type_of(first))
        else:
            self.enter(loop)
        settled, self._carried = self._carried, {}
        self._walk(loop.regions[0].block)
        self._carried = settled

    def enter(self, op: Operation) -> None:
        if _has_onnx_body(op):
            self._record_all(op.regions[0].block.args, body_arguments(self._onnx_node(op)))
        if type(op) is not LoopOp:
            return
        if op in self._carried:  # It has settled along with a loop around it.
            self._record_all(op.block.args[1:], self._carried[op])
        else:
            self._settle(op)

    @contextmanager
    def within(self, block: Block) -> Generator[None]:
        """In a branch, its condition is known. What is assumed in a block ends with it."""
        self._raising.discard(block)
        conditions, tensors = len(self._assumed), len(self._unchecked)
        if type(op := block.parent_op()) is IfOp:
            self._assumed.setdefault(op.operands[0], block.parent is op.regions[0])
        yield
        while len(self._assumed) > conditions:
            self._assumed.popitem()
        while len(self._unchecked) > tensors:
            self._known.update([self._unchecked.pop()])

    def assume_passed(self, check: IfOp) -> None:
        """If one branch raises, take the other's condition as known in the rest of the block."""
        fails_if_true, fails_if_false = (self.raises(region.block) for region in check.regions)
        if fails_if_true == fails_if_false or (condition := check.operands[0]).type != types.BOOL:
            return
        self._assumed.setdefault(condition, fails_if_false)
        if (checked := checked_rank(condition, fails_if_false, self)) is None:
            return
        tensor, rank = checked
        known, content = fact = self.of(tensor)
        if isinstance(known, AnyTensorType) and known.shape is None:
            self._unchecked.append((tensor, fact))
            self._record(tensor, types.ref(known.dtype, (None,) * rank), content)

    def leave(self, op: Operation) -> None:
        if type(op) is IfOp:
            blocks = self._live_blocks(op)
            if len(blocks) == 2 and not self.is_looking_ahead and self._differ_in_rank(*blocks):
                blocks = [
                    block for block in blocks if not self._leads_to_error(op, block)
                ] or blocks
            if all(block in self._raising for block in blocks):
                self._raising.add(op.parent)
            joined = map(_join, self._yielded(blocks[0]), self._yielded(blocks[-1]))
            self._record_all(op.results, list(joined))
        elif type(op) is LoopOp:
            initial = list(map(self.detached, list(op.operands)[2:]))
            yielded = self._next_turn(op)[1:]
            self._record_all(op.results[: len(initial)], list(map(_join, initial, yielded)))
            for result, (known, _) in zip(op.results[len(initial) :], yielded[len(initial) :]):
                self._record(result, self._stacked(op, known), NOT_CONSTANT)
        elif _has_onnx_body(op):
            yielded = [known for known, _ in self._next_turn(op)]
            self._record_all(op.results, body_results(self._onnx_node(op), yielded))
        else:
            self._record_all(op.results, None)

    def _differ_in_rank(self, first: Block, second: Block) -> bool:
        return any(
            isinstance(a, types.TensorType)
            and isinstance(b, types.TensorType)
            and None not in (a.rank, b.rank)
            and a.rank != b.rank
            for (a, _), (b, _) in zip(self._yielded(first), self._yielded(second))
        )

    def _leads_to_error(self, branch: IfOp, block: Block) -> bool:
        """Whether what `block` yields soon meets an operator that cannot take it.

        PyTorch exports `squeeze` as such a branch, of which the model allows only one side.
        """
        if branch.parent in self._raising:
            return False
        self.is_looking_ahead, settled, self._carried = True, self._carried, {}
        self._record_all(branch.results, self._yielded(block))
        op, left = branch.next_op, _LOOK_AHEAD
        while op is not None and left and branch.parent not in self._raising:
            self.visit(op)
            op, left = op.next_op, left - 1
        self.is_looking_ahead, self._carried = False, settled
        fails = branch.parent in self._raising
        self._raising.discard(branch.parent)
        return fails

    def _stacked(self, loop: LoopOp, item: Attribute) -> Attribute:
        """The type of a scan output. After no turns, its shape depends on the runtime."""
        if not isinstance(item, AnyTensorType):
            return types.UNKNOWN
        if item.shape is None or not self.runs(loop):
            return types.tensor(item.dtype)
        return types.tensor(item.dtype, (self._turns(loop), *item.shape))

    def _turns(self, loop: LoopOp) -> int | None:
        """The number of turns of a loop that runs, if its condition never stops it."""
        condition = loop.next_condition
        while is_operator(condition.owner, "onnx::Identity"):
            condition = condition.owner.operands[0]
        goes_on = condition is loop.block.args[1] or self.truth_of(condition)
        return self.count_of(loop.operands[0]) if goes_on else None
