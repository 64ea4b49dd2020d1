"""Steps that many patterns share."""

from collections.abc import Collection, Sequence
from itertools import islice

from xdsl.ir import Operation, Region, SSAValue
from xdsl.pattern_rewriter import PatternRewriter
from xdsl.traits import MemoryEffectKind, get_effects

from ...dialects import nn
from ...dialects.core.effects import Effect
from ...dialects.diagnostics import PassDiagnostic
from ...dialects.editing import ops_of


def _may_write(op: Operation) -> bool:
    effects = get_effects(op)
    return effects is None or any(each.kind is MemoryEffectKind.WRITE for each in effects)


def _can_join(first: nn.OperatorOp, user: Operation, last: Operation) -> bool:
    """Whether nothing could tell if `first` ran as a part of `last`."""
    users = [use.operation for result in first.results for use in islice(result.uses, 2)]
    if first.parent is not last.parent or users != [user]:
        return False
    if first.effect is Effect.PURE:
        return True
    between: Operation | None = first
    while between is not None and between is not last and not _may_write(between):
        between = between.next_op
    return between is last


def match_chain(last: Operation, *kinds: str | Collection[str]) -> tuple[nn.OperatorOp, ...] | None:
    """The operators of these kinds, in the order in which they run, that end in `last`.

    Each is used once, by the next and by nothing else. They are in one block, and none but the last
    writes, nor does anything between them, so one op in the place of `last` can do the work of all.
    A kind may be a collection of kinds.
    """
    *earlier, kind = kinds
    if not nn.is_operator(last, *([kind] if isinstance(kind, str) else kind)):
        return None
    if not earlier:
        return (last,)
    for operand in last.operands:
        if isinstance(operand.owner, Operation):
            chain = match_chain(operand.owner, *earlier)
            if chain and all(_can_join(a, b, last) for a, b in zip(chain, (*chain[1:], last))):
                return *chain, last
    return None


def inline_region(
    rewriter: PatternRewriter, region: Region, arguments: Sequence[SSAValue] = ()
) -> list[SSAValue]:
    """Move a region's ops to the rewriter's insertion point, and give the values that it yields.

    `arguments` stand for those of its block. The region's own op is left to be replaced.
    """
    block = region.block
    if len(arguments) != len(block.args):
        message = f"the region takes {len(block.args)} argument(s), not {len(arguments)}"
        raise PassDiagnostic(message, region.parent_op())
    for argument, value in zip(block.args, arguments):
        rewriter.replace_all_uses_with(argument, value)
    *ops, end = ops_of(block)
    rewriter.insert([block.detach_op(op) for op in ops])
    return list(end.operands)
