"""How large a function becomes, found before anything is inlined."""

from collections.abc import Callable
from typing import NamedTuple

from xdsl.ir import Block

from ...analysis.call_graph import CallGraph
from ...dialects.core.limits import MAX_DEPTH
from ...dialects.diagnostics import PassDiagnostic
from ...dialects.editing import ops_of
from ...dialects.nn import CallOp, FuncOp

MAX_COPIED_OPS = 1_000_000


class OpCount(NamedTuple):
    """The size of a function after inlining."""

    own: int
    copied: int
    """The ops that inlining copies into the function, the calls among them included."""
    depth: int


def sizes(
    graph: CallGraph,
    callees_first: list[FuncOp],
    inlines: Callable[[FuncOp], bool],
    known: dict[FuncOp, OpCount] | None = None,
) -> dict[FuncOp, OpCount]:
    """The size of each function once the callees that `inlines` chooses are inlined.

    The sizes are added to the `known` ones.
    """
    found = {} if known is None else known

    def measure(block: Block) -> OpCount:
        ops = ops_of(block)
        own, copied, depth = len(ops), 0, 0
        for op in ops:
            if type(op) is CallOp and (callee := graph.callee(op)) and inlines(callee):
                size = found[callee]
                copied, depth = copied + size.own + size.copied, max(depth, size.depth)
            for region in op.regions:
                for size in map(measure, region.blocks):
                    own, copied = own + size.own, copied + size.copied
                    depth = max(depth, size.depth + 1)
        return OpCount(own, copied, depth)

    for function in callees_first:
        found[function] = measure(function.block)
    return found


def require_room(function: FuncOp, copied: int, depth: int, limit: int = MAX_COPIED_OPS) -> None:
    name = function.function_name
    if copied > limit:
        count = f"{copied:,}" if copied < 10**15 else "more than 10^15"
        message = f"inlining into {name} would copy {count} ops; the limit is {limit:,}"
        raise PassDiagnostic(message, function)
    if depth > MAX_DEPTH:
        message = f"inlining into {name} would nest regions {depth} deep; the limit is {MAX_DEPTH}"
        raise PassDiagnostic(message, function)
