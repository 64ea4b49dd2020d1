"""Moves ops out of branches and loops, unless they could then raise where they did not before."""

from collections.abc import Hashable, Iterator
from typing import cast

from xdsl.ir import Block, Operation, SSAValue

from ...analysis.facts.lattice import join
from ...dialects.core.data_ops import is_elided
from ...dialects.core.effects import Effect, effect_of
from ...dialects.core.raising import cannot_raise
from ...dialects.core.weights import WeightKey
from ...dialects.editing import ops_of
from ...dialects.nn import IfOp, LoopOp, OperatorOp
from ._branches import block_of
from ._cse import SMALL_WEIGHT, can_be_shared, expression_key, is_position_independent
from ._editor import Editor, is_onnx_value
from ._idioms import starts_a_fusion
from .patterns import rule


def _cannot_raise(op: Operation, graph: Editor) -> bool:
    if type(op) is not OperatorOp:
        return not op.operands
    return cannot_raise(op, graph.facts.dtype_of, graph.facts.shape_of)


def _is_free(op: Operation, block: Block) -> bool:
    return not op.regions and all(block_of(value) is not block for value in op.operands)


@rule("hoist-invariant", "nn.loop")
def hoist_invariant_ops(loop: LoopOp, graph: Editor) -> bool:
    block, sharing = loop.block, graph.sharing
    *ops, last = ops_of(block)
    # ONNX would need an Identity node to yield an outer value.
    yielded = set(last.operands) if is_onnx_value(block.args[0]) else set[SSAValue]()
    is_reached = bool(graph.facts.runs(loop))
    changed = False
    for op in ops:
        if not (_is_free(op, block) and is_position_independent(op, sharing)):
            is_reached = is_reached and not graph.has_effect(op)
        elif (
            (is_reached or _cannot_raise(op, graph))
            and can_be_shared(op, sharing)
            and yielded.isdisjoint(op.results)
            and graph.idioms.can_move(op)
        ):
            graph.move(op, loop)
            changed = True
    return changed


def _before_any_effect(block: Block, graph: Editor) -> Iterator[Operation]:
    for op in ops_of(block)[:-1]:
        if graph.has_effect(op):
            return
        if not op.regions:
            yield op


def _yield_positions(block: Block) -> dict[SSAValue, list[int]]:
    positions: dict[SSAValue, list[int]] = {}
    for index, value in enumerate(cast(Operation, block.last_op).operands):
        positions.setdefault(value, []).append(index)
    return positions


@rule("hoist-common", "nn.if")
def hoist_common_ops(branch: IfOp, graph: Editor) -> bool:
    """Move an op that both branches have in front of the `if`.

    Only one branch runs, so this is right even for an op that allocates.
    """
    first, second = (region.block for region in branch.regions)
    if first.first_op is first.last_op or second.first_op is second.last_op:
        return False
    candidates: dict[Hashable, Operation] = {}
    for op in _before_any_effect(first, graph):
        candidates.setdefault(expression_key(op, graph.weight_keys), op)
    candidates.pop(None, None)
    if not candidates:
        return False
    is_onnx = is_onnx_value(branch.operands[0])
    positions = _yield_positions(first) | _yield_positions(second) if is_onnx else {}
    twins: dict[SSAValue, SSAValue] = {}
    merged: list[Operation] = []
    for op in _before_any_effect(second, graph):
        if twins and not twins.keys().isdisjoint(op.operands):
            graph.set_operands(op, [twins.get(value, value) for value in op.operands])
        twin = candidates.get(key := expression_key(op, graph.weight_keys))
        if twin is None or not _is_free(twin, first) or _is_inexact(op):
            continue
        if any(starts_a_fusion(each) or not graph.idioms.can_move(each) for each in (op, twin)):
            continue
        if list(map(positions.get, op.results)) != list(map(positions.get, twin.results)):
            continue  # Each branch would need an Identity node.
        is_small = type(key) is WeightKey and key.weight.nbytes <= SMALL_WEIGHT
        if is_small and op.results[0] in positions:
            continue
        del candidates[key]
        graph.move(twin, branch)
        twins.update(zip(op.results, twin.results))
        merged.append(op)
    graph.replace_inside(twins)
    # A declared type holds only in its own branch.
    widened = {new: join(new.type, old.type) for old, new in twins.items() if new.type != old.type}
    for op in merged:
        graph.erase(op)
    for old, new in graph.retype(widened).items():
        if graph.sharing is not None:
            graph.sharing.replaced(old, new)
    return bool(merged)


def _is_inexact(op: Operation) -> bool:
    """Whether the op holds elided data, so that an op that prints the same may still differ."""
    return effect_of(op) is not Effect.PURE and any(
        is_elided(getattr(attribute, "data", None)) for attribute in op.properties.values()
    )
