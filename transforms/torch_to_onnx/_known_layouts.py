"""Marks the operators that see the strides of a tensor which is known to be contiguous.

It runs before `fix-inplace`, which keeps the values of tensors but not their layouts.
"""

from collections.abc import Collection
from enum import Flag, auto

from xdsl.ir import SSAValue

from ...analysis.aliases.graph import holds_tensor
from ...analysis.aliases.observers import frozen_state
from ...analysis.aliases.permissions import reshapes
from ...dialects.core.function_info import input_names
from ...dialects.core.origins import ON_CONTIGUOUS
from ...dialects.editing import ops_under
from ...dialects.nn import (
    AnyTensorType,
    FuncOp,
    InitializerOp,
    OperatorOp,
    constant_of,
    is_operator,
    origin_of,
)
from ...dialects.schemas import Schema
from ...dialects.schemas.kinds import MAKE_CONTIGUOUS, OFFSET_QUERIES, READ_STRIDES, RESHAPES, aten

UNKNOWN_LAYOUT = (
    "the strides of its operand are not known, and ONNX has none; "
    "clone it with memory_format=torch.contiguous_format first"
)
_SEE_STORAGE = OFFSET_QUERIES | aten("resize resize_")
_SEE_LAYOUT = READ_STRIDES | _SEE_STORAGE
_ALWAYS_CONTIGUOUS = aten("""
    mm bmm baddbmm matmul linear softmax log_softmax layer_norm _softmax _log_softmax mean sum
""")
_KEEP_LAYOUT = RESHAPES | aten("view view_as unsqueeze squeeze unflatten detach alias to type_as")
_PERMUTE = aten("t transpose permute movedim mT")
_TAKE_ROWS = aten("slice select narrow")
_JOIN = aten("cat concat concatenate stack")
_MAY_PUT_CHANNELS_LAST = _JOIN | aten("pad constant_pad_nd")
_CONTIGUOUS_FORMAT = 0


class _Layout(Flag):
    UNKNOWN = 0
    ORDERED = auto()
    """It is contiguous."""
    WHOLE = auto()
    """Its storage holds its elements and no others."""
    PLAIN = ORDERED | WHOLE


def _argument(op: OperatorOp, schema: Schema, name: str) -> object:
    position = schema.position.get(name, len(op.operands))
    return constant_of(op.operands[position]) if position < len(op.operands) else None


def _of_result(op: OperatorOp, schema: Schema, given: list[_Layout]) -> _Layout:
    """`given` has the layout of each operand that is a tensor."""
    first, memory_format = (given or [_Layout.UNKNOWN])[0], _argument(op, schema, "memory_format")
    if schema.writes:
        return first if schema.writes == (0,) else _Layout.UNKNOWN
    if memory_format not in (None, _CONTIGUOUS_FORMAT):
        return _Layout.UNKNOWN
    if op.kind == "aten::contiguous":
        return first | _Layout.ORDERED
    if op.kind in _KEEP_LAYOUT or op.kind in _PERMUTE:
        return first if op.kind in _KEEP_LAYOUT else first & _Layout.WHOLE
    if op.kind in _TAKE_ROWS and _argument(op, schema, "dim") == 0:
        is_dense = _argument(op, schema, "step") in (None, 1)
        return first & _Layout.ORDERED if is_dense else _Layout.UNKNOWN
    if op.kind in MAKE_CONTIGUOUS or op.kind in _ALWAYS_CONTIGUOUS:
        return _Layout.PLAIN
    if op.kind == "aten::addmm":  # TorchScript runs it as `mm` and an `add`, which keeps layouts.
        return _Layout.PLAIN if _Layout.ORDERED in first else _Layout.UNKNOWN
    if op.kind == "aten::clone" and memory_format == _CONTIGUOUS_FORMAT:
        return _Layout.PLAIN
    made = op.results[0].type
    may_have_channels = not isinstance(made, AnyTensorType) or made.rank in (None, 4, 5)
    if op.kind in _MAY_PUT_CHANNELS_LAST and not may_have_channels:
        return _Layout.PLAIN if op.kind in _JOIN or _Layout.ORDERED in first else _Layout.UNKNOWN
    if schema.is_pointwise and not (schema.may_alias or schema.is_view):
        return _Layout.PLAIN if all(_Layout.ORDERED in x for x in given) else _Layout.UNKNOWN
    return _Layout.UNKNOWN


def _from_outside(function: FuncOp, strided: Collection[int]) -> dict[SSAValue, _Layout]:
    state = {argument for _, argument, _ in frozen_state(function)}
    sampled = function.info.get("strided_samples", ())
    named = zip(input_names(function), function.block.args)
    unknown = state | {argument for name, argument in named if name in sampled}
    given = (x for x in function.block.args if x.index not in strided and x not in unknown)
    return dict.fromkeys(given, _Layout.PLAIN)


def mark_known_layouts(function: FuncOp, strided: Collection[int]) -> None:
    """Inputs count as contiguous, except those at the positions `strided` or exported so."""
    ops = ops_under(function)
    if not any(type(op) is OperatorOp and op.kind in _SEE_LAYOUT for op in ops):
        return
    if any(reshapes(op) and not is_operator(op, "aten::resize_") for op in ops):
        return  # A resize, unlike the others, leaves a contiguous tensor so.
    layouts = _from_outside(function, strided)
    for op in ops:
        if type(op) is InitializerOp and isinstance(op.result.type, AnyTensorType):
            layouts[op.result] = _Layout.UNKNOWN if op.result.type.data.strides else _Layout.ORDERED
        if type(op) is not OperatorOp or (schema := op.schema) is None:
            continue
        tensors = (x for x in op.operands if holds_tensor(x.type))
        given = [layouts.get(tensor, _Layout.UNKNOWN) for tensor in tensors]
        if op.kind in _SEE_LAYOUT and given:
            offset = _argument(op, schema, "storage_offset")
            sees_offset = op.kind in _SEE_STORAGE or offset is not None
            if (_Layout.PLAIN if sees_offset else _Layout.ORDERED) in given[0]:
                op.location = origin_of(op)._replace(notes=(ON_CONTIGUOUS,)).location
        if len(op.results) == 1:
            layouts[op.results[0]] = _of_result(op, schema, given)


def lacks_layout(op: OperatorOp) -> bool:
    return op.kind in _SEE_LAYOUT and ON_CONTIGUOUS not in origin_of(op).notes
