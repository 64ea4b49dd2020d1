"""Results whose content is known become constants."""

import math
from typing import Any

from xdsl.ir import Operation, OpResult

from ...analysis.facts.onnx.evaluation import EXACT, MOST_READ, RELABELLING, evaluate
from ...analysis.facts.onnx.operators import is_plain, node_of
from ...dialects.core import types
from ...dialects.core.effects import Effect, effect_of
from ...dialects.nn import NOT_CONSTANT, IfOp, LoopOp, OperatorOp, WeightAttr
from ._editor import Editor
from .patterns import ANY_KIND, rule


def is_printable(content: Any) -> bool:
    """Whether a scalar can be a constant. PyTorch cannot read `inf` or `nan` back as one."""
    return math.isfinite(content) if type(content) is float else type(content) in (bool, int, str)


def _literal(result: OpResult, graph: Editor) -> Any:
    known, content = graph.facts.of(result)
    if content is NOT_CONSTANT or is_printable(content):
        return content
    if type(content) is WeightAttr:
        return content if content.nbytes <= graph.facts.fold_limit else NOT_CONSTANT
    if type(known) is types.NoneType and type(result.type) is not types.NoneType:
        return None
    if type(content) is tuple and content and result.type == types.list_of(types.INT):
        items = graph.facts.item_contents(result) or []
        # All runs would share the constant list, so nothing may write or keep it.
        if (
            all(type(i) is int for i in items)
            and graph.sharing
            and graph.sharing.is_private(result)
        ):
            return items
    return NOT_CONSTANT


@rule("fold", ANY_KIND)
def fold_known_results(op: Operation, graph: Editor) -> bool:
    if type(op) is not OperatorOp and type(op) is not IfOp and type(op) is not LoopOp:
        return False
    known = [
        (result, literal)
        for result in op.results
        if (literal := _literal(result, graph)) is not NOT_CONSTANT and graph.is_used(result)
    ]
    if not known or effect_of(op) >= Effect.WRITE:
        return False
    weights = [literal for _, literal in known if type(literal) is WeightAttr]
    if weights and not graph.growth.take(weights, graph.freed_bytes(op.operands)):
        return False
    for result, literal in known:
        graph.redirect(result, graph.constant_for(result, literal))
    if not op.regions and len(known) == len(op.results):
        graph.erase(op)
    return True


@rule("fold", *EXACT, *RELABELLING)
def fold_large_results(op: OperatorOp, graph: Editor) -> bool:
    """A large result is stored if it takes the place of weights that are about as large."""
    if op.opset is None or not op.operands:
        return False
    facts = graph.facts
    weights = [facts.content_of(operand) for operand in op.operands]
    if not all(weight is None or type(weight) is WeightAttr for weight in weights):
        return False
    if not is_plain(op):
        return False
    freed = graph.freed_bytes(op.operands)
    limit = min(freed, MOST_READ) + facts.fold_limit
    node = node_of(op, list(map(facts.of, op.operands)))
    values = freed and evaluate(node, list(map(facts.type_of, op.results)), limit)
    if not values or not graph.growth.take(values, freed):
        return False
    return graph.replace(op, list(map(graph.constant_for, op.results, values)))
