"""What can be told of a tensor's layout, and of a few other values, from how they were made."""

from collections.abc import Callable

from xdsl.ir import OpResult, SSAValue

from ...dialects import nn
from ...dialects.schemas.kinds import MAKE_CONTIGUOUS, RESHAPES, aten

_REINTERPRETING = aten("view_as_real view_as_complex real imag")
_KEEP_CONTIGUITY = RESHAPES | aten("view view_as unsqueeze squeeze unflatten detach alias clone")
_LOOKBACK = 16


def producer(value: SSAValue) -> nn.OperatorOp | None:
    op = value.op if type(value) is OpResult else None
    return op if type(op) is nn.OperatorOp and op.schema is not None else None


def reinterprets(op: nn.OperatorOp) -> bool:
    """Whether a view has another dtype than its base."""
    return op.kind in _REINTERPRETING or (op.kind == "aten::view" and op.operands[1].type == nn.INT)


def is_default(op: nn.OperatorOp, name: str, *defaults: object) -> bool:
    operand = op.argument(name)
    return operand is None or nn.constant_of(operand) in (None, *defaults)


def is_contiguous(value: SSAValue, is_reshaped: Callable[[SSAValue], bool]) -> bool:
    """The strides in a type count for nothing: they are those of a tracer's example.

    `is_reshaped` says whether `t_`, `out=` or the like may change a tensor after it is made.
    """
    for _ in range(_LOOKBACK):
        op = producer(value)
        if op is None or op.schema is None or is_reshaped(value):
            return False
        if not is_default(op, "memory_format", 0):
            return False
        if op.kind in MAKE_CONTIGUOUS and not op.schema.writes:
            return True
        if op.kind not in _KEEP_CONTIGUITY and op.schema.writes != (0,):
            return False
        value = op.operands[0]
    return False
