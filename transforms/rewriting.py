"""Changing a graph so that a `PatternRewriter`, and whoever listens to it, hears of each change."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar, cast

from xdsl.ir import Attribute, Block, Operation, OpResult, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, PatternRewriterListener
from xdsl.rewriter import InsertPoint

from ..dialects import editing

_Op = TypeVar("_Op", bound=Operation)


def rewriter_for(
    root: Operation, listener: PatternRewriterListener | None = None
) -> PatternRewriter:
    """The rewriter for a walk of our own over a module or a function."""
    rewriter = PatternRewriter(InsertPoint.at_end(root.regions[0].block))
    if listener is not None:
        rewriter.extend_from_listener(listener)
    return rewriter


class Edits:
    """The edits of `dialects.editing`, each reported to a rewriter.

    The rewriter's own methods cannot move an op or reorder results, and copy a user's operands
    once for each value that they replace.
    """

    def __init__(self, rewriter: PatternRewriter) -> None:
        self.rewriter = rewriter

    def modified(self, *ops: Operation) -> None:
        """Report a change that was made in place."""
        if ops:
            self.rewriter.has_done_action = True
        if self.rewriter.operation_modification_handler:
            for op in ops:
                self.rewriter.handle_operation_modification(op)

    def insert(self, op: _Op, before: Operation) -> _Op:
        cast(Block, before.parent).insert_op_before(op, before)
        self.rewriter.has_done_action = True
        self.rewriter.handle_operation_insertion(op)
        return op

    def move(self, op: Operation, before: Operation) -> None:
        """As in MLIR, a move is reported as an insertion."""
        editing.move_before(op, before)
        self.rewriter.has_done_action = True
        self.rewriter.handle_operation_insertion(op)

    def inline_block(self, block: Block, before: Operation) -> list[SSAValue]:
        """Move all but the terminator out of a block, and give the values that it yields."""
        *ops, end = editing.ops_of(block)
        for op in ops:
            self.move(op, before)
        return list(end.operands)

    def erase(self, op: Operation) -> None:
        """Erase users first: xDSL's walker goes on to visit the ops that an erased one used."""
        self.rewriter.has_done_action = True
        self.rewriter.handle_operation_removal(op)
        editing.erase(op)

    def set_operands(self, op: Operation, operands: Sequence[SSAValue]) -> None:
        op.operands = operands
        self.rewriter.notify_op_modified(op)

    def replace_uses(self, replacements: Mapping[SSAValue, SSAValue]) -> None:
        self.modified(*editing.replace_uses(replacements))

    def set_results(
        self, op: Operation, results: Iterable[OpResult | Attribute]
    ) -> Sequence[OpResult]:
        new = editing.set_results(op, results)
        self.rewriter.notify_op_modified(op)
        return new

    def set_arguments(self, op: Operation, arguments: Sequence[SSAValue]) -> None:
        """Keep, reorder or drop the arguments of the only block of `op`."""
        block = editing.set_arguments(op.regions[0], arguments)
        self.rewriter.handle_block_creation(block)
        self._renewed(block.args)
        self.rewriter.notify_op_modified(op)

    def retype(self, new_types: Mapping[SSAValue, Attribute]) -> dict[SSAValue, SSAValue]:
        renewed = editing.retype(new_types)
        self._renewed(renewed.values())
        return renewed

    def _renewed(self, values: Iterable[SSAValue]) -> None:
        """Report the ops that define or use values which have taken the place of others."""
        ops: dict[Operation, None] = {}
        for value in values:
            self.rewriter.has_done_action = True
            if not self.rewriter.operation_modification_handler:
                return
            owner = value.owner
            ops[cast(Operation, owner.parent_op()) if isinstance(owner, Block) else owner] = None
            ops.update((use.operation, None) for use in value.uses)
        self.modified(*ops)
