"""Patterns for `nn.if`."""

from typing import cast

from xdsl.ir import Attribute, Block, Operation, OpResult, SSAValue

from ...analysis.aliases.graph import is_uninitialized
from ...analysis.facts.contents import is_same
from ...dialects.core import types
from ...dialects.core.control_ops import terminator
from ...dialects.nn import (
    IfOp,
    InitializerOp,
    OperatorOp,
    WeightAttr,
    constant_of,
    is_operator,
    origin_of,
)
from ._cse import SMALL_WEIGHT
from ._editor import Editor, is_onnx_value
from .patterns import rule


def block_of(value: SSAValue) -> Block | None:
    owner = value.owner
    return owner if isinstance(owner, Block) else owner.parent


def _yields(op: IfOp) -> list[tuple[SSAValue, SSAValue]]:
    return list(zip(terminator(op.regions[0]).operands, terminator(op.regions[1]).operands))


@rule("known-condition", "nn.if", early=True)
def take_known_branch(op: IfOp, graph: Editor) -> bool:
    truth = graph.facts.truth_of(op.operands[0])
    if truth is None:
        return False
    return graph.replace(op, graph.inline_block(op.regions[0 if truth else 1].block, op))


@rule("known-condition", "nn.if")
def drop_impossible_branch(op: IfOp, graph: Editor) -> bool:
    """Replace an ONNX `If` by one branch, if the shapes in the other are known not to fit.

    That branch could never run, and a runtime would refuse to load a model that has it.
    """
    blocks = [region.block for region in op.regions if not graph.facts.raises(region.block)]
    if len(blocks) != 1 or graph.sharing is not None or not is_onnx_value(op.operands[0]):
        return False
    return graph.opset is not None and graph.replace(op, graph.inline_block(blocks[0], op))


@rule("negated-condition", "nn.if", early=True)
def swap_branches(op: IfOp, graph: Editor) -> bool:
    negation = op.operands[0].owner
    if not is_operator(negation, "onnx::Not", "aten::__not__"):
        return False
    op.add_region(op.detach_region(0))
    graph.set_operands(op, [negation.operands[0]])
    return True


@rule("same-results", "nn.if")
def forward_same_results(op: IfOp, graph: Editor) -> bool:
    """Replace a result that equals one outer value, the condition, or an earlier result."""
    facts, condition = graph.facts, op.operands[0]
    blocks = [region.block for region in op.regions]
    earlier: dict[tuple[object, ...], OpResult] = {}
    changed = False
    for result, pair in zip(op.results, _yields(op)):
        if not graph.is_used(result):
            continue
        reached = {
            value
            for value, block in zip(pair, blocks)
            if not (facts.raises(block) or is_uninitialized(value))
        }
        same = reached.pop() if len(reached) == 1 else None
        if same is None or block_of(same) in blocks:
            kind = type(result.type) if is_onnx_value(condition) else result.type
            same = earlier.setdefault((*pair, kind), result)
        contents = [facts.content_of(value) for value in pair]
        if is_same(contents, [True, False]) and condition.type == types.BOOL:
            same = condition
        if same is not result:
            graph.redirect(result, same)
            changed = True
    return changed


@rule("types", "nn.if")
def narrow_optional_results(op: IfOp, graph: Editor) -> bool:
    """Make a result's type non-optional if no branch that finishes yields None for it."""
    if is_onnx_value(op.operands[0]):
        return False
    lasts = [terminator(region) for region in op.regions]
    narrowed: dict[OpResult, Attribute] = {}
    yields = [list(last.operands) for last in lasts]
    for index, result in enumerate(op.results):
        if not isinstance(result.type, types.OptionalType) or not graph.is_used(result):
            continue
        wanted = result.type.element
        unfit = [k for k in (0, 1) if type(yields[k][index].type) is not type(wanted)]
        if len(unfit) == 2 or not all(
            graph.facts.raises(op.regions[k].block) or is_uninitialized(yields[k][index])
            for k in unfit
        ):
            continue
        narrowed[result] = wanted
        for k in unfit:
            filler = OperatorOp("prim::Uninitialized", (), [wanted], None, origin_of(op).named())
            yields[k][index] = graph.insert(filler, lasts[k]).results[0]
    if not narrowed:
        return False
    for last, values in zip(lasts, yields):
        graph.set_operands(last, values)
    old, location = list(op.results), op.location
    new = graph.set_results(op, [narrowed.get(result, result) for result in old])
    op.location = location
    for result in narrowed:
        graph.redirect(result, new[result.index])
    graph.facts.leave(op)
    return True


@rule("no-op", "nn.yield")
def yield_own_constants(op: Operation, graph: Editor) -> bool:
    """Copy a yielded outer constant into the region, where ONNX would need an `Identity`."""
    block = cast(Block, op.parent)
    if graph.opset is None or graph.sharing is not None:
        return False
    values = list(op.operands)
    for index, value in enumerate(values):
        weight = constant_of(value)
        is_small = type(weight) is WeightAttr and weight.nbytes <= SMALL_WEIGHT
        is_lifted = graph.among_patterns and type(value.owner) is InitializerOp
        if is_small and not is_lifted and block_of(value) is not block:
            values[index] = graph.constant(weight, op)
    if values == list(op.operands):
        return False
    graph.set_operands(op, values)
    return True
