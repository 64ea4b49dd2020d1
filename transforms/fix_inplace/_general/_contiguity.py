"""Without strides, inputs count as contiguous. Refuses where one may not be, and that matters."""

from xdsl.ir import SSAValue

from ....analysis.aliases.observers import aliased_from, computed_from, frozen_state
from ....analysis.attributes.layouts import saved_with_layout, strided_tensors
from ....dialects import nn
from ....dialects.core.function_info import input_names
from ....dialects.core.types import TensorInfo
from ....dialects.diagnostics import PassDiagnostic
from ....dialects.formats.torchscript.stored_objects import is_row_major, permutes_axes
from ....dialects.schemas.kinds import LAYOUT_DECIDES, aten
from .._plan import Plan
from ._layouts import may_permute

_LEAVE_NO_GAP = aten("alias detach squeeze unflatten unsqueeze view view_as prim::data data")


def _info(value: SSAValue) -> TensorInfo:
    return value.type.data if isinstance(value.type, nn.AnyTensorType) else TensorInfo()


def _is_vector(value: SSAValue) -> bool:
    return len(_info(value).shape or ()) == 1


def _unusual_layout(constant: nn.ConstantOp) -> tuple[tuple[int, ...], tuple[int, ...]] | None:
    """Its shape and strides, unless it is contiguous: a tracer states those strides too."""
    if not isinstance(weight := constant.value, nn.WeightAttr):
        return None
    shape, stated = weight.data.shape, _info(constant.result).strides or ()
    strides = tuple(step for step in stated if isinstance(step, int))
    is_unusual = len(strides) == len(shape) and not is_row_major(shape, strides)
    return (shape, strides) if is_unusual else None


def _is_part(value: SSAValue) -> bool:
    op = value.owner
    is_view = type(op) is nn.OperatorOp and op.schema is not None and op.schema.is_view
    return is_view and not nn.is_operator(op, *_LEAVE_NO_GAP)


class _OutsideLayouts:
    """The tensors from outside that may not be contiguous, with their names."""

    def __init__(self, function: nn.FuncOp, plan: Plan) -> None:
        self.gapped: dict[SSAValue, str] = {}
        self.permuted: dict[SSAValue, str] = {}
        """Operators pass the order of the axes on to their results, but close all gaps."""
        saved = saved_with_layout(function)
        for name, argument in zip(input_names(function), function.block.args):
            if argument.index in plan.options.strided_inputs:
                self._add(argument, name, True)
            for tensor in strided_tensors(saved.get(name)):
                self._add(argument, name, permutes_axes(tensor.shape, tensor.strides))
        for op in plan.groups.aliases.ops:
            if type(op) is nn.InitializerOp and _info(op.result).strides:
                self._add(op.result, op.weight_name, True)
            elif type(op) is nn.ConstantOp and (layout := _unusual_layout(op)):
                self._add(op.result, "a constant", permutes_axes(*layout))
        count = -1
        while count != (count := len(self.gapped) + len(self.permuted)):
            for name, argument, last in frozen_state(function):  # The next call starts with `last`.
                if may_permute([last]) or not computed_from([last]).isdisjoint(self.permuted):
                    self._add(argument, name, True)
                elif any(v in self.gapped or _is_part(v) for v in aliased_from([last])):
                    self._add(argument, name, False)

    def _add(self, value: SSAValue, name: str, is_permuted: bool) -> None:
        self.gapped[value] = name
        if is_permuted and not _is_vector(value):
            self.permuted[value] = name

    def behind(self, tensor: SSAValue) -> SSAValue | None:
        """One of them that `tensor` may have its strides from."""
        viewed = aliased_from([tensor])
        used = computed_from(value for value in viewed if not _is_vector(value))
        found = (v for v in self.gapped if v in viewed or (v in used and v in self.permuted))
        return next(found, None)


def require_contiguous(plan: Plan) -> None:
    asking = [
        op
        for op in plan.groups.aliases.ops
        if nn.is_operator(op, *LAYOUT_DECIDES)
        and plan.groups.tracked.get(op.operands[0]) in plan.conflicts
    ]
    if not asking or not isinstance(plan.function, nn.FuncOp):
        return
    strided = _OutsideLayouts(plan.function, plan)
    for op in asking if strided.gapped else ():
        if (source := strided.behind(op.operands[0])) is not None:
            name = strided.gapped[source]
            conflict = plan.conflicts[plan.groups.tracked[op.operands[0]]]
            message = (
                f"whether {op.kind} copies here depends on the strides of {name}, "
                "which may not be contiguous, and ONNX has no strides"
            )
            raise PassDiagnostic(message, op, conflict.notes())
