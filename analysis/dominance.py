"""Order and dominance in nested single-block regions."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, cast

from xdsl.ir import Block, Operation, OpResult, SSAValue, Use

from ..dialects.diagnostics import Diagnostic, PassDiagnostic
from ..dialects.editing import ops_under
from ..dialects.nn import name_of
from .region_flow import sees_outer_values

if TYPE_CHECKING:
    from fractions import Fraction

    from xdsl.pattern_rewriter import PatternRewriter

    Rank = int | Fraction

_RANK_STEP = 1 << 28


class Dominance:
    """Numbers the ops under `root` once, in the order of a dump, and answers from the numbers.

    It describes the graph as it was when built: ask only about ops that have not moved since.
    `LiveOrder` follows changes.
    """

    def __init__(self, root: Operation) -> None:
        self._ops = ops_under(root)
        self._start: dict[Operation, int] = {op: index for index, op in enumerate(self._ops)}
        self._start[root] = -1
        self._ends: dict[Operation, int] = {}
        for op in (*reversed(self._ops), root):
            if op.regions:
                lasts = [b.last_op for region in op.regions for b in region.blocks if b.last_op]
                self._ends[op] = self.end(lasts[-1]) if lasts else self._start[op]

    def position(self, op: Operation) -> int:
        """An op comes before what it contains, and the first region before the second."""
        return self._start[op]

    def end(self, op: Operation) -> int:
        """The position of the last op inside `op`, or its own."""
        return self._ends[op] if op.regions else self._start[op]

    def use_position(self, use: Use) -> tuple[int, int]:
        """A sort key for uses: by op, and within one op by operand."""
        return self._start[use.operation], use.index

    def comes_before(self, first: Operation | Use, second: Operation | Use) -> bool:
        """Which of two ops or uses comes first in a dump."""
        a, b = (
            self.use_position(item) if isinstance(item, Use) else (self._start[item], -1)
            for item in (first, second)
        )
        return a < b

    def contains(self, block: Block, op: Operation) -> bool:
        """Whether `op` is in `block`, at any depth."""
        first, last = block.first_op, block.last_op
        if first is None or last is None:
            return False
        return self._start[first] <= self._start[op] <= self.end(last)

    def dominates(self, value: SSAValue, user: Operation | Use) -> bool:
        """Whether `value` is defined on every path to `user`, and is in scope there."""
        op = user.operation if isinstance(user, Use) else user
        owner = value.owner
        if isinstance(owner, Block):
            return self.contains(owner, op)
        if owner not in self._start or owner.parent is None:
            return False
        return self.end(owner) < self._start[op] and self.contains(owner.parent, op)

    def latest_point(self, users: Iterable[Operation | Use]) -> Operation:
        """The op before which a definition dominates all `users`, as late as possible."""
        ops = [user.operation if isinstance(user, Use) else user for user in users]
        point, last = min(ops, key=self.position), max(ops, key=self.position)
        while not self.contains(cast(Block, point.parent), last):
            point = cast(Operation, point.parent_op())
        return point

    def earliest_point(
        self, users: Iterable[Operation | Use], operands: Iterable[SSAValue] = ()
    ) -> Operation | None:
        """The first op before which an op on `operands` would dominate all `users`, if any."""
        latest = self.latest_point(users)
        points: list[Operation] = []
        for operand in operands:
            if not self.dominates(operand, latest):
                return None
            owner = operand.owner
            points.append(
                cast(Operation, owner.first_op if isinstance(owner, Block) else owner.next_op)
            )
        if points:
            return max(points, key=self.position)
        while (outer := latest.parent_op()) is not None and sees_outer_values(outer):
            latest = outer
        return cast(Block, latest.parent).first_op


class LiveOrder:
    """Order and dominance for a pattern. It stays right, as it listens to the rewriter.

    Each op has a rank in its block, given when first needed. An op that is inserted or modified
    loses its rank, and gets one between its neighbours', so a change renumbers no other op.
    """

    def __init__(self) -> None:
        self._ranks: dict[Operation, tuple[Block, Rank]] = {}

    @staticmethod
    def of(rewriter: PatternRewriter) -> LiveOrder:
        """The one that listens to `rewriter`. Ask in each match: a walker changes rewriters."""
        for handler in rewriter.operation_insertion_handler:
            if isinstance(order := getattr(handler, "__self__", None), LiveOrder):
                return order
        order = LiveOrder()
        rewriter.operation_insertion_handler.append(order._forget)
        rewriter.operation_modification_handler.append(order._forget)
        return order

    def position(self, op: Operation, block: Block) -> tuple[Rank, ...]:
        """A sort key for the ops in `block`, at any depth, until the next change; else empty."""
        key: tuple[Rank, ...] = ()
        while (inner := op.parent) is not block:
            if inner is None or (region := inner.parent) is None or region.parent is None:
                return ()
            key = self._rank(op, inner), *key
            op = region.parent
            key = op.get_region_index(region), region.get_block_index(inner), *key
        return self._rank(op, block), *key

    def dominates(self, value: SSAValue, user: Operation | Use) -> bool:
        """Whether `value` is defined on every path to `user`, and is in scope there."""
        owner = value.owner
        block = owner if isinstance(owner, Block) else owner.parent
        op = user.operation if isinstance(user, Use) else user
        if block is None or not (position := self.position(op, block)):
            return False
        return isinstance(owner, Block) or self._rank(owner, block) < position[0]

    def _forget(self, op: Operation) -> None:
        self._ranks.pop(op, None)

    def _known_rank(self, op: Operation, block: Block) -> Rank | None:
        # `PatternRewriter.inline_block` reports nothing, but its ops change blocks.
        known = self._ranks.get(op)
        return known[1] if known is not None and known[0] is block else None

    def _rank(self, op: Operation, block: Block) -> Rank:
        if (rank := self._known_rank(op, block)) is not None:
            return rank
        run, low, high = [op], None, None
        other = op.prev_op
        while other is not None and (low := self._known_rank(other, block)) is None:
            run.append(other)
            other = other.prev_op
        run.reverse()
        other = op.next_op
        while other is not None and (high := self._known_rank(other, block)) is None:
            run.append(other)
            other = other.next_op
        step = _RANK_STEP
        if low is None:
            low = (high or 0) - step * (len(run) + 1)
        elif high is not None:
            step = _share(high - low, len(run) + 1)
        for other in run:
            low += step
            self._ranks[other] = block, low
        return self._ranks[op][1]


def _share(gap: Rank, parts: int) -> Rank:
    if gap >= parts:
        return gap // parts
    from fractions import Fraction  # Slow to import, and seldom needed.

    return Fraction(gap, parts)


def undominated_uses(root: Operation) -> list[tuple[SSAValue, Operation]]:
    """Each value and user under `root` where the value does not dominate the user."""
    found: list[tuple[SSAValue, Operation]] = []
    visible: dict[int, None] = {}

    def visit(block: Block) -> None:
        outer_count = len(visible)
        for argument in block.args:
            visible[id(argument)] = None
        op = block.first_op
        while op is not None:
            for value in op.operands:
                if id(value) not in visible:
                    found.append((value, op))
            for region in op.regions:
                inner = region.first_block
                while inner is not None:
                    visit(inner)
                    inner = inner.next_block
            for result in op.results:
                visible[id(result)] = None
            op = op.next_op
        for _ in range(len(visible) - outer_count):
            visible.popitem()

    for region in root.regions:
        for block in region.blocks:
            visit(block)
    return found


def describe(value: SSAValue) -> str:
    """How a message refers to a value."""
    if name := name_of(value):
        return f"%{name}"
    owner = value.owner
    if type(value) is OpResult:
        return f"the result of {getattr(owner, 'kind', value.op.name)}"
    return "a block argument"


def require_dominance(root: Operation, error: type[Diagnostic] = PassDiagnostic) -> None:
    """Refuse a graph in which a value is used where its definition does not reach."""
    for value, user in undominated_uses(root)[:1]:
        name = describe(value)
        message = f"the definition of {name} does not dominate this use"
        raise error(message, user, [(f"{name} is defined here", value)])
