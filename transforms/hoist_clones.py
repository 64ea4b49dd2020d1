"""`hoist-clones`: moves each clone that does not dominate its uses to where it does."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from dataclasses import dataclass
from typing import cast

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, OpResult, SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, PatternRewriterListener, RewritePattern

from ..analysis.aliases.graph import Aliases
from ..analysis.dominance import Dominance, LiveOrder, describe, undominated_uses
from ..analysis.region_flow import may_repeat
from ..dialects import nn
from ..dialects.diagnostics import PassDiagnostic
from ..dialects.editing import function_around, functions, paused_gc
from .embedding import on_nn_functions
from .rewriting import Edits, rewriter_for

__all__ = ["HoistClone", "HoistClonesPass"]


def _clone_defining(value: SSAValue) -> Operation | None:
    op = value.op if type(value) is OpResult else None
    return op if nn.is_operator(op, "aten::clone") else None


class _Moves:
    """Decides where clones go. Nothing moves until all is decided: a refusal changes nothing."""

    def __init__(self, function: Operation, clones: Iterable[Operation]) -> None:
        self._order = Dominance(function)
        self._aliases = Aliases(function)
        self._sorted_writes: dict[object, list[Operation]] = {}
        self._constants: dict[Operation, Operation] = {}
        self._clones: dict[Operation, Operation] = {}
        """For each op, the one that it goes before."""
        needs = self._with_sources(clones)
        for clone in sorted(needs, key=self._order.position):
            self._place(clone, needs[clone])

    def _with_sources(self, clones: Iterable[Operation]) -> dict[Operation, list[Operation]]:
        """The ops that each clone must dominate. A clone of a clone takes its source along."""
        order = self._order
        needs = {c: [c, *(use.operation for use in c.results[0].uses)] for c in clones}
        pending = sorted(needs, key=order.position)
        while pending:
            clone = pending.pop()
            point = order.latest_point(needs[clone])
            source = _clone_defining(clone.operands[0])
            if source is None or order.dominates(source.results[0], point):
                continue
            if order.position(source) >= order.position(clone):
                continue
            if source not in needs:
                needs[source] = [source]
                pending.append(source)
            needs[source].append(point)
        return needs

    def _place(self, clone: Operation, users: list[Operation]) -> None:
        order = self._order
        latest = order.latest_point(users)
        stray = next((u for u in users[1:] if not order.dominates(clone.results[0], u)), clone)
        constants = [
            v.op for v in clone.operands if type(v) is OpResult and type(v.op) is nn.ConstantOp
        ]
        bounds: list[Operation] = []
        for operand in clone.operands:
            if operand.owner in self._clones:
                bounds.append(self._clones[cast(Operation, operand.owner)])
            elif operand.owner in constants and operand is not clone.operands[0]:
                continue
            elif point := order.earliest_point([latest], [operand]):
                bounds.append(point)
            else:
                cause = f"it needs {describe(operand)}, which is defined only here"
                raise self._refusal(clone, stray, cause, operand)
        for write, bound in self._barriers(clone, latest):
            if bound is None:
                raise self._refusal(clone, stray, "it cannot move across this write", write)
            bounds.append(bound)
        point = self._clones[clone] = max(bounds, key=order.position)
        if order.position(point) > order.position(latest):
            cause = "its source cannot move far enough"
            raise self._refusal(clone, stray, cause, clone.operands[0])
        for constant in constants:
            if not order.dominates(constant.results[0], point):
                earlier = self._constants.get(constant, point)
                self._constants[constant] = min(earlier, point, key=order.position)

    def _writes(self, value: SSAValue) -> list[Operation]:
        key = self._aliases.class_of(value)
        if key not in self._sorted_writes:
            writes = self._aliases.writes(value)
            self._sorted_writes[key] = sorted(writes, key=self._order.position)
        return self._sorted_writes[key]

    def _barriers(
        self, clone: Operation, latest: Operation
    ) -> Iterable[tuple[Operation, Operation | None]]:
        """Writes that limit the move, each with the earliest point that it allows, if any."""
        order = self._order
        writes = self._writes(clone.operands[0])
        if before := bisect_left(writes, order.position(clone), key=order.position):
            write = writes[before - 1]
            yield write, self._point_after(write, latest)
        outer = clone.parent_op()
        while outer is not None and type(outer) is not nn.FuncOp:
            if may_repeat(outer):
                # A clone that is written needs a fresh copy on every iteration too.
                for candidates in (writes, self._writes(clone.results[0])):
                    index = bisect_right(candidates, order.position(outer), key=order.position)
                    for write in candidates[index : index + 1]:
                        if order.position(write) <= order.end(outer):
                            yield write, self._start_inside(outer, latest)
            outer = outer.parent_op()

    def _start_inside(self, op: Operation, latest: Operation) -> Operation | None:
        """The first op of the block of `op` that holds `latest`, if one does."""
        blocks = (block for region in op.regions for block in region.blocks)
        return next((b.first_op for b in blocks if self._order.contains(b, latest)), None)

    def _point_after(self, write: Operation, latest: Operation) -> Operation | None:
        """The first point after `write` that still dominates `latest`."""
        order = self._order
        if order.position(write) >= order.position(latest):
            return None
        while not order.contains(cast(Block, write.parent), latest):
            write = cast(Operation, write.parent_op())
        return self._start_inside(write, latest) or write.next_op

    @staticmethod
    def _refusal(
        clone: Operation, use: Operation, cause: str, place: Operation | SSAValue
    ) -> PassDiagnostic:
        name = describe(clone.results[0])
        notes = [(f"{name} is defined here", clone), (cause, place)]
        return PassDiagnostic(f"the clone {name} cannot be moved to dominate this use", use, notes)

    def apply(self, edits: Edits) -> None:
        moves = self._constants | self._clones
        for op, point in moves.items():
            while point in moves:
                point = cast(Operation, point.next_op)
            moves[op] = point
        for op, point in moves.items():
            edits.move(op, point)


def _misplaced(function: Operation) -> list[Operation]:
    found = (_clone_defining(value) for value, _ in undominated_uses(function))
    return [clone for clone in dict.fromkeys(found) if clone is not None]


class HoistClone(RewritePattern):
    """Moves a clone that does not dominate its uses; raises `PassDiagnostic` if it cannot.

    The other such clones of its function move with it if all can, as they share the analyses.
    """

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if not nn.is_operator(op, "aten::clone"):
            return
        order, copy = LiveOrder.of(rewriter), op.results[0]
        if not all(order.dominates(copy, use) for use in copy.uses):
            self._moves(op).apply(Edits(rewriter))

    def _moves(self, clone: Operation) -> _Moves:
        function = function_around(clone)
        try:
            return _Moves(function, _misplaced(function))
        except PassDiagnostic:  # Another pattern may yet clear the way for the other clones.
            return _Moves(function, [clone])


class _HoistAsPlanned(HoistClone):
    """Plans for a whole module first, so that a refusal in any function changes nothing."""

    def __init__(self, module: ModuleOp) -> None:
        misplaced = ((function, _misplaced(function)) for function in functions(module))
        self.plans = {found[0]: _Moves(function, found) for function, found in misplaced if found}

    def _moves(self, clone: Operation) -> _Moves:
        return self.plans[clone]


@dataclass(frozen=True)
class HoistClonesPass(ModulePass):
    """Moves each clone that does not dominate its uses to the earliest point that does."""

    name = "hoist-clones"

    @paused_gc()
    @on_nn_functions
    def apply(
        self, ctx: Context, op: ModuleOp, listener: PatternRewriterListener | None = None
    ) -> None:
        pattern, rewriter = _HoistAsPlanned(op), rewriter_for(op, listener)
        for clone in pattern.plans:
            pattern.match_and_rewrite(clone, rewriter)
