"""The facts of the results of ONNX operators."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from xdsl.ir import Attribute
from xdsl.utils.exceptions import VerifyException

from ....dialects.core.function_info import bound_attributes
from ....dialects.core.literals import Tagged
from ....dialects.core.types import Dim
from ....dialects.formats.onnx.attributes import constant_value
from ....dialects.nn import NOT_CONSTANT, OperatorOp, WeightAttr
from ..contents import FIRST_OPSET, MOST_DIMS, Dims, Fact
from ..lattice import NEVER, map_sizes, meet, without_shapes
from ..queries import FactQueries
from ..sizes import SizeExpression
from .evaluation import evaluate
from .inference import TRUSTED, Rejected, ask_onnx
from .node import GIVING_UP, Misfit, OnnxNode, shape_in
from .rules import RULES
from .sequences import CONTAINER_RULES
from .size_tensors import FOLLOWED, follow

_SHAPE_BYTES = 8 * MOST_DIMS
"""Results as small as a shape are always computed, since sizes may depend on them."""


def _has_only_values(attrs: Mapping[str, Any]) -> bool:
    return not attrs or Tagged not in map(type, attrs.values())


def is_plain(op: OperatorOp) -> bool:
    """Whether all attributes are values: in a function, they may refer to those of the call."""
    return _has_only_values(op.attrs)


def is_well_formed(op: OperatorOp) -> bool:
    """Whether an operator fits its schema. A model is not verified when it is read."""
    try:
        op.verify_()
    except VerifyException:
        return False
    return True


def node_of(
    op: OperatorOp, operands: Sequence[Fact], call: Mapping[str, Any] | None = None
) -> OnnxNode:
    """`call` has the attributes of the call of the function around `op`, if that is known."""
    attrs = op.attrs if call is None else bound_attributes(op.attrs, call)
    return OnnxNode(op.kind, op.opset or 0, attrs, operands, len(op.results))


def constant_cuts(op: OperatorOp, facts: FactQueries) -> list[tuple[int, int, int, int]] | None:
    """The axis, start, end and step of each cut of a `Slice`, if they are constants."""
    with suppress(*GIVING_UP):
        return node_of(op, list(map(facts.of, op.operands))).constant_cuts()
    return None


def result_types(node: OnnxNode) -> Sequence[Attribute] | None:
    """The types of the results of an operator on tensors. May raise `Misfit`."""
    with suppress(Rejected, *GIVING_UP):
        if (rule := RULES.get(node.kind)) is not None:
            return rule.apply(node)
        if node.kind in TRUSTED:
            return ask_onnx(node)
    return None


def checked_types(node: OnnxNode) -> list[Attribute]:
    """The types for a new operator on tensors. Raises `Rejected` unless onnx accepts it.

    onnxruntime takes its dtypes from onnx, so those always hold. The sizes are plain names.
    """
    accepted = ask_onnx(node)
    if node.kind in TRUSTED:
        return accepted
    with suppress(Misfit):
        if found := result_types(node):
            return [
                map_sizes(meet(without_shapes(theirs), ours), _without_expression)
                for theirs, ours in zip(accepted, found)
            ]
    return list(map(without_shapes, accepted))


def _without_expression(dim: Dim) -> Dim:
    return None if type(dim) is SizeExpression else dim


def _contents(node: OnnxNode, found: Sequence[Attribute], fold_limit: int) -> Sequence[Any] | None:
    contents = [content for _, content in node.operands]
    is_constant = all(content is None or type(content) is WeightAttr for content in contents)
    if is_constant and (values := evaluate(node, found, max(fold_limit, _SHAPE_BYTES))):
        return values
    reads_sizes = node.kind in ("onnx::Shape", "onnx::Size")
    is_partly_known = Dims in map(type, contents) or WeightAttr in map(type, contents)
    if node.kind in FOLLOWED and (reads_sizes or is_partly_known):
        with suppress(*GIVING_UP):
            return follow(node, found)
    return None


def infer(node: OnnxNode, fold_limit: int) -> Sequence[Fact] | None:
    """None if nothing is known, and no facts at all if the operator is sure to fail."""
    operands = node.operands
    if not _has_only_values(node.attrs) or any(known is NEVER for known, _ in operands):
        return None
    if node.kind == "onnx::Identity" and len(operands) == 1:
        return operands
    if node.kind == "onnx::Constant" and type(value := constant_value(node.attrs)) is WeightAttr:
        return [(value.type, value)]
    if node.opset < FIRST_OPSET:
        return None
    if (rule := CONTAINER_RULES.get(node.kind)) is not None:
        with suppress(Misfit, *GIVING_UP):
            return [rule(node)]
        return None
    try:
        found = result_types(node)
    except Misfit:
        # onnxruntime checks less where a tensor is empty.
        return None if any(0 in (shape_in(known) or ()) for known, _ in operands) else ()
    if not found:
        return None
    contents = _contents(node, found, fold_limit)
    return list(zip(found, contents or [NOT_CONSTANT] * len(found)))
