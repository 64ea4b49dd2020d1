"""Which operators cannot raise, and so may run where they would not have."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, cast

from xdsl.ir import Block, Operation, SSAValue
from xdsl.traits import ConditionallySpeculatable

from ..schemas.kinds import COMPARISONS, IDENTITY_TESTS, aten, onnx_kinds
from . import types
from .control_ops import FuncOp
from .data_ops import constant_of
from .effects import Effect
from .function_info import is_onnx_function
from .weights import WeightAttr

if TYPE_CHECKING:
    from .operator_op import OperatorOp

Sizes = tuple[types.Dim, ...]

_NEVER_RAISE = frozenset(
    (
        *("onnx::Abs", "onnx::Ceil", "onnx::Cos", "onnx::Erf", "onnx::Exp", "onnx::Floor"),
        *("onnx::Identity", "onnx::LeakyRelu", "onnx::Log", "onnx::Neg", "onnx::Not"),
        *("onnx::Reciprocal", "onnx::Relu", "onnx::Round", "onnx::Shape", "onnx::Sigmoid"),
        *("onnx::Sign", "onnx::Sin", "onnx::Size", "onnx::Sqrt", "onnx::Tanh"),
        *("prim::ListConstruct", "prim::TupleConstruct", "aten::__not__"),
        *IDENTITY_TESTS,
    )
)
_BROADCAST = onnx_kinds("Add Sub Mul And Or Xor Equal Less Greater Min Max")
_ON_SCALARS = COMPARISONS | aten("add sub mul neg")


def cannot_raise(
    op: OperatorOp,
    dtype_of: Callable[[SSAValue], str | None],
    shape_of: Callable[[SSAValue], Sizes | None],
) -> bool:
    """The two functions say what is certain of an operand."""
    kind = op.kind
    if kind in _ON_SCALARS:
        return all(value.type in (types.INT, types.FLOAT, types.BOOL) for value in op.operands)
    if kind == "onnx::Cast" and op.operands:
        return dtype_of(op.operands[0]) not in (None, "string")
    if kind == "onnx::Transpose" and op.operands:
        shape, perm = shape_of(op.operands[0]), op.attrs.get("perm")
        if shape is None or perm is None:
            return shape is not None
        return isinstance(perm, list | tuple) and len(cast("list[int]", perm)) == len(shape)
    if kind in _BROADCAST and len(op.operands) == 2:
        a, b = map(shape_of, op.operands)
        if a is None or b is None:
            return () in (a, b)
        return all(x == 1 or y == 1 or (x == y and x is not None) for x, y in zip(a[::-1], b[::-1]))
    return kind in _NEVER_RAISE


def certain_shape(value: SSAValue) -> Sizes | None:
    """That of a constant, or the numbers in that of a model's input. Others may be stale."""
    if isinstance(weight := constant_of(value), WeightAttr):
        return weight.data.shape
    function = value.owner.parent_op() if isinstance(value.owner, Block) else None
    if type(function) is not FuncOp or function.is_private or is_onnx_function(function):
        return None
    shape = value.type.shape if isinstance(value.type, types.TensorType) else None
    return shape and tuple(size if type(size) is int and size >= 0 else None for size in shape)


class SpeculatableIfSafe(ConditionallySpeculatable):
    """Lets xDSL's passes, such as `licm`, move an operator that is pure and cannot raise."""

    @classmethod
    def is_speculatable(cls, op: Operation) -> bool:
        op = cast("OperatorOp", op)
        return op.effect is Effect.PURE and cannot_raise(
            op, lambda value: getattr(value.type, "dtype", None), certain_shape
        )
