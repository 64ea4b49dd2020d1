"""What goes into and comes out of the body of a `Scan` or a `SequenceMap`."""

from collections.abc import Sequence
from contextlib import suppress
from typing import TypeGuard

from xdsl.ir import Attribute, Operation

from ....dialects.core import types
from ....dialects.core.types import Dim
from ....dialects.nn import NOT_CONSTANT, OperatorOp, is_operator
from ..contents import Fact
from .node import GIVING_UP, Misfit, OnnxNode, axis_in, replaced, shape_in

FIRST_SCAN_WITHOUT_BATCH = 9


def is_plain_scan(op: Operation) -> TypeGuard[OperatorOp]:
    """Whether it is a `Scan` with one body and no axis for the batch."""
    if not is_operator(op, "onnx::Scan"):
        return False
    return len(op.regions) == 1 and (op.opset or 0) >= FIRST_SCAN_WITHOUT_BATCH


def _scan_parts(node: OnnxNode) -> tuple[list[Attribute], list[tuple[Attribute, int]]]:
    """The types of the states, which keep their shapes, and each scanned input with its axis."""
    given, count = [known for known, _ in node.operands], node.attrs["num_scan_inputs"]
    axes = node.attrs.get("scan_input_axes") or [0] * count
    return given[:-count], list(zip(given[-count:], axes, strict=True))


def _without_axis(known: Attribute, axis: int) -> Attribute:
    shape = shape_in(known)
    return types.tensor(getattr(known, "dtype", None), shape and replaced(shape, axis))


def _stacked(item: Attribute, axis: int, length: Dim) -> Attribute:
    if (shape := shape_in(item)) is not None:
        axis = axis_in(axis, len(shape) + 1)
        shape = (*shape[:axis], length, *shape[axis:])
    return types.tensor(getattr(item, "dtype", None), shape)


def _is_scan(node: OnnxNode) -> bool:
    return node.kind == "onnx::Scan" and node.opset >= FIRST_SCAN_WITHOUT_BATCH


def _facts(found: Sequence[Attribute]) -> list[Fact]:
    return [(known, NOT_CONSTANT) for known in found]


def body_arguments(node: OnnxNode) -> list[Fact] | None:
    if node.kind == "onnx::SequenceMap":
        return _facts([t.element if type(t) is types.SequenceType else t for t, _ in node.operands])
    with suppress(Misfit, *GIVING_UP):
        if _is_scan(node):
            states, scanned = _scan_parts(node)
            return _facts([*states, *(_without_axis(*entry) for entry in scanned)])
    return None


def body_results(node: OnnxNode, yielded: Sequence[Attribute]) -> list[Fact] | None:
    """The results of the operator, given what every turn of its body yields."""
    if node.kind == "onnx::SequenceMap":
        return _facts(
            [types.sequence_of(t if type(t) is types.TensorType else types.TENSOR) for t in yielded]
        )
    with suppress(Misfit, *GIVING_UP):
        if _is_scan(node):
            states, scanned = _scan_parts(node)
            length = next((shape[axis] for t, axis in scanned if (shape := shape_in(t))), None)
            items = yielded[len(states) :]
            axes = node.attrs.get("scan_output_axes") or [0] * len(items)
            return _facts([*states, *(_stacked(*pair, length) for pair in zip(items, axes))])
    return None
