"""ONNX operators that give back their first operand."""

import struct
from collections.abc import Callable
from functools import wraps

from ...analysis.facts.onnx.operators import constant_cuts, is_plain
from ...analysis.facts.sizes import LARGEST
from ...dialects.core.control_ops import may_flow
from ...dialects.core.dtypes import BY_ONNX_CODE
from ...dialects.nn import OperatorOp, WeightAttr, YieldOp
from ._editor import Editor
from ._onnx_operands import listed
from .patterns import Rewrite, rule

_Test = Callable[[OperatorOp, Editor], bool]


def _no_op(*names: str) -> Callable[[_Test], Rewrite]:
    def register(does_nothing: _Test) -> Rewrite:
        @wraps(does_nothing)
        def forward_operand(op: OperatorOp, graph: Editor) -> bool:
            if not (op.operands and op.results and is_plain(op) and does_nothing(op, graph)):
                return False
            return _forward(op, graph)

        return rule("no-op", *(f"onnx::{name}" for name in names))(forward_operand)

    return register


def _forward(op: OperatorOp, graph: Editor, operand: int = 0) -> bool:
    """Replace the op by an operand, unless control flow relies on a wrong kind that it declares."""
    value, result = op.operands[operand], op.results[0]
    if not may_flow(value.type, result.type):
        users = (use.operation for use in result.uses)
        if any(user.regions or type(user) is YieldOp for user in users):
            return False
    return graph.replace(op, [value])


def keeps_type(op: OperatorOp, graph: Editor, operand: int = 0) -> bool:
    """Whether the result has the dtype and the shape of an operand."""
    known = graph.facts.type_of(op.operands[operand])
    return getattr(known, "shape", None) is not None and known == graph.facts.type_of(op.results[0])


@_no_op("Identity", "Concat", "Sum", "Min", "Max")
def remove_copy_of_one_operand(op: OperatorOp, graph: Editor) -> bool:
    return len(op.operands) == 1


@_no_op("Cast")
def remove_cast_to_same_dtype(op: OperatorOp, graph: Editor) -> bool:
    target = BY_ONNX_CODE.get(op.attrs.get("to", 0))
    # A saturating cast clamps infinities, even between equal 8-bit types.
    if target is None or target.name.startswith("f8"):
        return False
    return target.name == graph.facts.dtype_of(op.operands[0])


@_no_op("Dropout")
def remove_dropout_in_inference(op: OperatorOp, graph: Editor) -> bool:
    return not op.is_random and not any(map(graph.is_used, op.results[1:]))


@_no_op("Reshape", "Flatten", "Expand", "Squeeze", "Tile")
def remove_reshape_to_same_shape(op: OperatorOp, graph: Editor) -> bool:
    return keeps_type(op, graph)


@_no_op("Transpose")
def remove_transpose_in_order(op: OperatorOp, graph: Editor) -> bool:
    order = op.attrs.get("perm")
    return order is not None and order == list(range(len(order)))


@_no_op("Slice")
def remove_whole_slice(op: OperatorOp, graph: Editor) -> bool:
    cuts = constant_cuts(op, graph.facts)
    if cuts is None or any(step != 1 for *_, step in cuts):
        return False
    return keeps_type(op, graph) or all(cut[1] == 0 and cut[2] == LARGEST for cut in cuts)


@_no_op("Pad")
def remove_empty_pad(op: OperatorOp, graph: Editor) -> bool:
    pads = listed(op, graph, 1, "pads")
    return bool(pads) and not any(pads)


@_no_op("Split")
def remove_split_into_one(op: OperatorOp, graph: Editor) -> bool:
    return len(op.results) == 1 and keeps_type(op, graph)


_NEUTRAL = {
    "onnx::Add": 0,
    "onnx::Sub": 0,
    "onnx::Mul": 1,
    "onnx::Div": 1,
    "onnx::And": 1,
    "onnx::Or": 0,
}
_COMMUTATIVE = ("onnx::Add", "onnx::Mul", "onnx::And", "onnx::Or")
_STRUCT_CODES = dict(
    zip(("bool", "i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64", "f32", "f64"), "?bhiqBHIQfd")
)
_MOST_COMPARED = 4096


def _is_neutral(kind: str, weight: object) -> bool:
    """Whether an operand leaves the other unchanged.

    The sign of zero matters: for `x` = -0.0, neither `x + 0.0` nor `x - -0.0` is `x`.
    """
    if type(weight) is not WeightAttr or not 0 < weight.size <= _MOST_COMPARED:
        return False
    if (dtype := weight.data.dtype) not in _STRUCT_CODES:
        return False
    neutral = -0.0 if kind == "onnx::Add" and dtype[0] == "f" else _NEUTRAL[kind]
    return weight.read() == struct.pack(f"<{_STRUCT_CODES[dtype]}", neutral) * weight.size


@rule("no-op", *_NEUTRAL)
def remove_neutral_operand(op: OperatorOp, graph: Editor) -> bool:
    if len(op.operands) != 2 or op.attrs:
        return False
    for kept in (0, 1) if op.kind in _COMMUTATIVE else (0,):
        weight = graph.facts.content_of(op.operands[1 - kept])
        if _is_neutral(op.kind, weight) and (not weight.data.shape or keeps_type(op, graph, kept)):
            return _forward(op, graph, kept)
    return False


@rule("no-op", "onnx::Where")
def take_only_choice(op: OperatorOp, graph: Editor) -> bool:
    """Not for floats: onnxruntime's `Where` may turn -0.0 into 0.0."""
    mask = graph.facts.content_of(op.operands[0]) if len(op.operands) == 3 else None
    if type(mask) is not WeightAttr or mask.size > _MOST_COMPARED:
        return False
    flags = set(map(bool, mask.read()))
    if len(flags) != 1 or (graph.facts.dtype_of(op.results[0]) or "f")[0] not in "iu":
        return False
    chosen = 1 if flags.pop() else 2
    return keeps_type(op, graph, chosen) and _forward(op, graph, chosen)
