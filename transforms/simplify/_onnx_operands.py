"""What the rules on ONNX operators share: reading operands, and replacing an op."""

from collections.abc import Mapping, Sequence
from typing import Any

from xdsl.ir import SSAValue

from ...analysis.facts.contents import integer_weight
from ...analysis.facts.onnx.node import constants_of
from ...analysis.facts.onnx.operators import is_plain, is_well_formed
from ...dialects.nn import NONE, OperatorOp, is_operator, name_of, origin_of
from ._editor import Editor

FIRST_OPSET_WITH_LIST_OPERANDS = 13
"""Before it, the axes of `Unsqueeze` and the lengths of `Split` are attributes."""


def optional_operand(op: OperatorOp, index: int) -> SSAValue | None:
    is_given = index < len(op.operands) and op.operands[index].type != NONE
    return op.operands[index] if is_given else None


def listed(op: OperatorOp, graph: Editor, index: int, attribute: str) -> Sequence[int] | None:
    """Constant integers that are an operand, or in older opsets an attribute."""
    operand = optional_operand(op, index)
    return op.attrs.get(attribute) if operand is None else constants_of(graph.facts.of(operand))


def integers(items: Sequence[int], before: OperatorOp, graph: Editor) -> SSAValue:
    return graph.constant(integer_weight(items), before)


def producer(op: OperatorOp, graph: Editor, *kinds: str, index: int = 0) -> OperatorOp | None:
    """The op that gives an operand, if it is of one of these kinds and a rule may bypass it."""
    inner = op.operands[index].owner if index < len(op.operands) else None
    if not (is_operator(inner, *kinds) and inner.operands and inner.opset == op.opset):
        return None
    return inner if is_plain(inner) and is_plain(op) and inner not in graph.idioms.fixed else None


def own_producer(op: OperatorOp, graph: Editor, *kinds: str, index: int = 0) -> OperatorOp | None:
    """Like `producer`, for one whose work `op` may take over: it is then done no more often."""
    inner = producer(op, graph, *kinds, index=index)
    if inner is None or inner.parent is not op.parent or len(inner.results) != 1:
        return None
    is_own = graph.has_one_use(inner.results[0])
    return inner if is_own and is_well_formed(inner) and is_well_formed(op) else None


def rebuild(
    op: OperatorOp,
    graph: Editor,
    operands: Sequence[SSAValue],
    attrs: Mapping[str, Any],
    kind: str | None = None,
) -> bool:
    location = origin_of(op)
    new = OperatorOp(kind or op.kind, operands, op.result_types, attrs, location, opset=op.opset)
    return graph.replace(op, new)


def absorb(
    op: OperatorOp,
    graph: Editor,
    inner: OperatorOp,
    operands: Sequence[SSAValue],
    attrs: Mapping[str, Any],
    kind: str | None = None,
) -> bool:
    """Replace `op` by a changed copy of its producer, which keeps its place in the source."""
    location = origin_of(inner).named(name_of(op.results[0]))
    graph.absorbed.add(inner)
    types = op.result_types[:1]
    new = OperatorOp(kind or inner.kind, operands, types, attrs, location, opset=op.opset)
    return graph.replace(op, new)
