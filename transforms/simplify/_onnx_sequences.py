"""ONNX sequences that only carry tensors from one operator to the next."""

from xdsl.ir import SSAValue

from ...analysis.facts.contents import MOST_DIMS, ItemTypes
from ...analysis.facts.onnx.node import shape_in
from ...analysis.facts.onnx.operators import is_plain
from ...dialects.nn import UNKNOWN, OperatorOp, is_operator, origin_of
from ._editor import Editor
from ._onnx_operands import (
    FIRST_OPSET_WITH_LIST_OPERANDS,
    integers,
    optional_operand,
    own_producer,
    producer,
    rebuild,
)
from .patterns import rule


def _position(op: OperatorOp, graph: Editor) -> int | None:
    """The position that a `SequenceAt` takes."""
    return graph.facts.count_of(op.operands[1]) if len(op.operands) == 2 else None


def _is_only_indexed(sequence: SSAValue, graph: Editor) -> bool:
    users = (use.operation for use in sequence.uses)
    return all(
        is_operator(user, "onnx::SequenceAt") and _position(user, graph) is not None
        for user in users
    )


def _drops_the_axis(split: OperatorOp) -> bool:
    return not split.attrs.get("keepdims", 1) and optional_operand(split, 1) is None


@rule("containers", "onnx::SplitToSequence")
def split_into_tensors(op: OperatorOp, graph: Editor) -> bool:
    """Leaves a `SequenceConstruct`, from which each user then takes its piece."""
    pieces = graph.facts.content_of(op.results[0])
    if type(pieces) is not ItemTypes or not pieces.items or _drops_the_axis(op):
        return False
    if not is_plain(op) or not _is_only_indexed(op.results[0], graph):
        return False
    axis = int(op.attrs.get("axis", 0))
    attrs: dict[str, object] = {"axis": axis}
    lengths = [(shape_in(piece) or ())[axis] for piece in pieces.items]
    constants = [length for length in lengths if type(length) is int]
    operands, takes_operand = [op.operands[0]], (op.opset or 0) >= FIRST_OPSET_WITH_LIST_OPERANDS
    if constants != lengths:
        if not takes_operand or graph.facts.dtype_of(op.operands[1]) != "i64":
            return False
        operands.append(op.operands[1])
    elif takes_operand:
        operands.append(integers(constants, op, graph))
    else:
        attrs["split"] = constants
    types, location = [UNKNOWN] * len(lengths), origin_of(op).named()
    split = OperatorOp("onnx::Split", operands, types, attrs, location, opset=op.opset)
    return rebuild(op, graph, graph.insert(split, op).results, {}, "onnx::SequenceConstruct")


@rule("containers", "onnx::SequenceAt")
def take_piece_of_tensor(op: OperatorOp, graph: Editor) -> bool:
    """For splits that no one `Split` can do: they drop the axis, or its size is not known."""
    split, position = producer(op, graph, "onnx::SplitToSequence"), _position(op, graph)
    if split is None or position is None or split.parent is not op.parent:
        return False
    source, axis = split.operands[0], split.attrs.get("axis", 0)
    if _drops_the_axis(split):
        is_scalar = graph.facts.shape_of(op.operands[1]) == ()
        operands = [source, op.operands[1]]
        return is_scalar and rebuild(op, graph, operands, {"axis": axis}, "onnx::Gather")
    given = optional_operand(split, 1)
    if given is not None and graph.facts.shape_of(given) != ():
        return False
    length = 1 if given is None else graph.facts.count_of(given)
    is_counted = type(graph.facts.content_of(op.operands[0])) is ItemTypes
    if is_counted or not split.attrs.get("keepdims", 1) or length is None or position < 0:
        return False
    if not 0 < (end := (position + 1) * length) < 2**31 - 1:
        return False
    bounds = [integers([bound], op, graph) for bound in (end - length, end, axis)]
    return rebuild(op, graph, [source, *bounds], {}, "onnx::Slice")


@rule("containers", "onnx::SequenceAt")
def take_item_of_sequence(op: OperatorOp, graph: Editor) -> bool:
    built, position = producer(op, graph, "onnx::SequenceConstruct"), _position(op, graph)
    if built is None or position is None:
        return False
    is_inside = -len(built.operands) <= position < len(built.operands)
    return is_inside and graph.replace(op, [built.operands[position]])


@rule("containers", "onnx::SequenceInsert")
def build_sequence_at_once(op: OperatorOp, graph: Editor) -> bool:
    if len(op.operands) < 2 or optional_operand(op, 2) is not None:
        return False
    if is_operator(op.operands[0].owner, "onnx::SequenceEmpty"):
        return rebuild(op, graph, [op.operands[1]], {}, "onnx::SequenceConstruct")
    built = own_producer(op, graph, "onnx::SequenceConstruct")
    if built is None or len(built.operands) >= MOST_DIMS:
        return False
    return rebuild(op, graph, [*built.operands, op.operands[1]], {}, built.kind)


@rule("containers", "onnx::ConcatFromSequence")
def concat_items_directly(op: OperatorOp, graph: Editor) -> bool:
    built = own_producer(op, graph, "onnx::SequenceConstruct")
    if built is None or op.attrs.get("new_axis") or "axis" not in op.attrs:
        return False
    return rebuild(op, graph, built.operands, {"axis": op.attrs["axis"]}, "onnx::Concat")
