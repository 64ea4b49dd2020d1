"""Patterns for TorchScript's operators."""

from typing import Any

from xdsl.ir import Attribute, SSAValue

from ...analysis.facts.contents import is_value
from ...dialects.core import types
from ...dialects.nn import NOT_CONSTANT, OperatorOp, is_operator, origin_of
from ...dialects.schemas.kinds import CASTS, DROPOUTS, ITEM_READS, UNPACKS
from ._editor import Editor
from ._fold import is_printable
from .patterns import rule


def _can_stand_for(given: Attribute, wanted: Attribute) -> bool:
    """Whether the users of a value still find their overloads."""
    if isinstance(wanted, types.AnyTensorType):
        return isinstance(given, types.AnyTensorType)
    if isinstance(wanted, types.OptionalType) and not isinstance(given, types.OptionalType):
        return given == types.NONE or _can_stand_for(given, wanted.element)
    if isinstance(wanted, types.CompositeType) and isinstance(given, type(wanted)):
        pairs = zip(given.elements, wanted.elements)
        if isinstance(wanted, types.ListType | types.DictType):
            return all(_can_stand_for(a, b) and _can_stand_for(b, a) for a, b in pairs)
        same_form = given.labels == wanted.labels and len(given.elements) == len(wanted.elements)
        return same_form and all(_can_stand_for(a, b) for a, b in pairs)
    return given == wanted


def _forward(op: OperatorOp, value: SSAValue, graph: Editor) -> bool:
    return _can_stand_for(value.type, op.results[0].type) and graph.replace(op, [value])


@rule("no-op", *CASTS)
def remove_cast_to_same_type(op: OperatorOp, graph: Editor) -> bool:
    return _forward(op, op.operands[0], graph)


@rule("no-op", "aten::__not__")
def remove_double_negation(op: OperatorOp, graph: Editor) -> bool:
    inner = op.operands[0].owner
    return is_operator(inner, "aten::__not__") and _forward(op, inner.operands[0], graph)


@rule("no-op", *DROPOUTS)
def remove_idle_dropout(op: OperatorOp, graph: Editor) -> bool:
    """Outside training, dropout returns the very tensor that it was given."""
    if len(op.operands) != 3 or op.written:
        return False
    ratio, trains = map(graph.facts.content_of, list(op.operands)[1:])
    is_idle = type(ratio) is float and 0 <= ratio <= 1 and (trains is False or ratio == 0)
    return is_idle and _returns_operand(op, graph)


@rule("no-op", "aten::to")
def remove_conversion_to_same_dtype(op: OperatorOp, graph: Editor) -> bool:
    facts, schema = graph.facts, op.schema
    if schema is None or schema.overload != "dtype" or len(op.operands) != 5:
        return False
    source, _, _, copies, layout = op.operands
    if facts.content_of(copies) is not False or facts.content_of(layout) is not None:
        return False
    dtype = facts.dtype_of(source)
    return (
        dtype is not None and dtype == facts.dtype_of(op.results[0]) and _returns_operand(op, graph)
    )


def _returns_operand(op: OperatorOp, graph: Editor) -> bool:
    """Replace an op whose result is its operand, unless it turns a value into a reference."""
    source, result = op.operands[0], op.results[0]
    return type(source.type) is type(result.type) and graph.replace(op, [source])


@rule("clone", "aten::clone")
def remove_needless_clone(op: OperatorOp, graph: Editor) -> bool:
    source, result, sharing = op.operands[0], op.results[0], graph.sharing
    if op.schema is None or op.written:
        return False
    if sharing is None:
        return graph.replace(op, [source])
    if sharing.switches_modes or sharing.is_written(source) or not sharing.is_private(result):
        return False
    return not sharing.is_told_apart(result) and graph.replace(op, [source])


@rule("containers", *ITEM_READS)
def forward_item(op: OperatorOp, graph: Editor) -> bool:
    if len(op.operands) != 2:
        return False
    items, index = graph.facts.items_of(op.operands[0]), graph.facts.content_of(op.operands[1])
    if items is None or type(index) is not int or not -len(items) <= index < len(items):
        return False
    return is_value(items[index]) and _forward(op, items[index], graph)


@rule("containers", *UNPACKS)
def forward_unpacked_items(op: OperatorOp, graph: Editor) -> bool:
    items = graph.facts.items_of(op.operands[0])
    if items is None or len(items) != len(op.results):
        return False
    if not all(
        is_value(item) and _can_stand_for(item.type, result.type)
        for item, result in zip(items, op.results)
    ):
        return False
    return graph.replace(op, items)


def _is_at_hand(item: Any) -> bool:
    return item is not NOT_CONSTANT and (is_value(item) or is_printable(item))


@rule("containers", "aten::add", "aten::slice", "aten::list", "aten::copy")
def build_list_directly(op: OperatorOp, graph: Editor) -> bool:
    """A list that is cut from or joined of known lists is built from its items."""
    if len(op.results) != 1 or type(op.results[0].type) is not types.ListType:
        return False
    items = graph.facts.items_of(result := op.results[0])
    if items is None or not all(map(_is_at_hand, items)):
        return False
    if graph.has_one_use(result) and is_operator(result.get_user_of_unique_use(), "aten::add"):
        return False  # Only the end of a chain is worth building.
    values = [item if is_value(item) else graph.constant(item, op) for item in items]
    built = OperatorOp("prim::ListConstruct", values, [result.type], None, origin_of(op))
    return graph.replace(op, built)
