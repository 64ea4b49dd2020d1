"""Whether the dtypes of an ONNX branch or loop agree. TorchScript's are free to differ."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, cast

from xdsl.ir import Operation, SSAValue
from xdsl.utils.exceptions import VerifyException

from . import types
from .dtypes import DTYPES
from .function_info import is_onnx, is_onnx_function
from .onnx_types import implied_spelling

if TYPE_CHECKING:
    from .control_ops import FuncOp

Agreement = tuple[str, Iterable[SSAValue | str]]
"""What some values are to their op, and the values, with any dtype that ONNX prescribes."""


def _dtype(value: SSAValue, op: Operation) -> str | None:
    if type(value.type) is types.TensorType and value.type.dtype:
        return value.type.dtype
    is_untyped = type(value.type) in (types.TensorType, types.UnknownType)
    # The ops in the regions may not be verified yet, so only those before `op` are asked.
    found = implied_spelling(value) if is_untyped and value in op.operands[:2] else None
    return found if found in DTYPES else None


def _is_in_onnx_graph(op: Operation) -> bool:
    """onnxruntime ignores the types that a local function declares."""
    function = op.parent_op()
    while function is not None and function.name != "nn.func":
        function = function.parent_op()
    if function is None:
        return False
    return is_onnx(function) and not is_onnx_function(cast("FuncOp", function))


def verify_onnx_dtypes(op: Operation, agreements: Iterable[Agreement]) -> None:
    for what, values in agreements:
        dtypes = (value if isinstance(value, str) else _dtype(value, op) for value in values)
        first, *others = [*dict.fromkeys(filter(None, dtypes))] or [None]
        if others:
            if _is_in_onnx_graph(op):
                raise VerifyException(f"in ONNX, {what} must be {first}, not {others[0]}")
            return
