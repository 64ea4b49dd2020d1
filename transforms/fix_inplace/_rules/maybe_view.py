"""An operator that copies only sometimes is settled from what is known, or makes a snapshot."""

from collections.abc import Sequence
from enum import Enum, auto
from typing import cast

from xdsl.ir import SSAValue

from ....analysis.aliases.graph import aliased_operands
from ....dialects import nn
from ....dialects.schemas.kinds import DROPOUTS, OVERLAPPING, RESHAPES
from ....dialects.schemas.schema import Schema
from .._action import Action
from .._groups import is_tensor
from .._refs import View
from .._trace import Trace
from .._traits import is_contiguous, is_default, producer
from .read import Drop, Read, decide_read
from .view import decide_view


class Sharing(Enum):
    """What an operator that copies only sometimes turns out to do."""

    SAME = auto()
    VIEW = auto()
    COPY = auto()
    UNDECIDED = auto()


def sources_of(op: nn.OperatorOp) -> Sequence[SSAValue]:
    return aliased_operands(op, cast(Schema, op.schema))


def may_view(op: nn.OperatorOp, trace: Trace) -> bool:
    return bool(trace.places(sources_of(op)))


def decide_maybe_view(op: nn.OperatorOp, trace: Trace) -> Action:
    match settle(op, trace):
        case Sharing.SAME:
            trace.by_value[op.results[0]] = trace.place(op.operands[0])
            return Drop(op)
        case Sharing.VIEW:
            return decide_view(op, trace)
        case Sharing.COPY:
            return decide_read(op, trace)
        case Sharing.UNDECIDED:
            places = trace.places(sources_of(op))
            if op.kind in OVERLAPPING:
                places = [View(place, op, op.results[0], 0, True) for place in places]
            for result in op.results:
                trace.define(result, op.parent, places)
            return Read(op)


def settle(op: nn.OperatorOp, trace: Trace) -> Sharing:
    kind, source = op.kind, op.operands[0]
    if list(sources_of(op)) != [source] or len(op.results) != 1 or not is_tensor(source.type):
        return Sharing.UNDECIDED
    if kind in DROPOUTS:
        off = nn.constant_of(op.operands[2]) is False or nn.constant_of(op.operands[1]) == 0
        return Sharing.SAME if off else Sharing.UNDECIDED
    if kind in ("aten::real", "aten::conj"):
        return Sharing.VIEW
    if kind in ("aten::positive", "prim::profile"):
        return Sharing.SAME
    if kind == "aten::dequantize" and _is_quantized(source):
        return Sharing.COPY
    if kind in ("aten::to", "aten::type_as"):
        return _settle_conversion(op, trace)
    if is_contiguous(source, trace.is_reshaped):
        if kind in RESHAPES:
            return Sharing.VIEW
        if kind == "aten::contiguous" and is_default(op, "memory_format", 0):
            return Sharing.SAME
    return Sharing.UNDECIDED


def _settle_conversion(op: nn.OperatorOp, trace: Trace) -> Sharing:
    source, result = op.operands[0], op.results[0]
    if trace.dtypes is None:
        return Sharing.UNDECIDED
    if trace.dtypes.differ(source, result):
        return Sharing.COPY
    one_device = not trace.options.strides  # As in ONNX.
    stays = one_device or (op.argument("other") is None and is_default(op, "device"))
    plain = is_default(op, "copy", False) and is_default(op, "memory_format")
    same = stays and plain and is_default(op, "layout") and trace.dtypes.same(source, result)
    return Sharing.SAME if same else Sharing.UNDECIDED


def _is_quantized(value: SSAValue) -> bool:
    op = producer(value)
    return op is not None and op.kind.startswith(("aten::quantize_per_", "quantized::conv"))
