"""The last steps for a simplified function."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeGuard, cast

from xdsl.ir import Attribute, Block, Operation, SSAValue

from ...analysis.facts.lattice import is_recorded
from ...dialects.core import types
from ...dialects.core.types import Dim
from ...dialects.editing import copy_op, ops_under
from ...dialects.nn import (
    AnyTensorType,
    ConstantOp,
    InitializerOp,
    LoopOp,
    OperatorOp,
    ReturnOp,
    WeightAttr,
    YieldOp,
    constant_of,
    is_operator,
)
from ..rewriting import Edits
from ._cse import SMALL_WEIGHT
from ._idioms import Idioms

if TYPE_CHECKING:
    from ...analysis.facts.flow import Facts

_FILLED_IN = (types.RefType, types.TensorType, types.SparseType, types.UnknownType)


def _filled(declared: Attribute, known: Attribute | None) -> Attribute:
    """`declared` with its gaps filled, and its stale sizes corrected."""
    if not isinstance(known, AnyTensorType) or known.data[:2] == (None, None):
        return declared
    if type(declared) is types.UnknownType:
        return known if known.dtype else declared
    if not isinstance(declared, AnyTensorType) or declared.data[:2] == known.data[:2]:
        return declared
    if is_recorded(declared):
        return declared  # What a tracer recorded is kept whole.

    def better(old: Dim, new: Dim) -> Dim:
        return old if new is None else new

    old, shape = declared.shape, known.shape
    if old is not None and shape is not None and len(old) == len(shape):
        shape = tuple(map(better, old, shape))
    elif shape is None:
        shape = old
    dtype = declared.dtype or known.dtype
    if dtype is None:
        return declared
    return types.with_info(type(declared), declared.data._replace(dtype=dtype, shape=shape))


def _stores_zero(value: SSAValue) -> bool:
    weight = constant_of(value)
    if type(weight) is not WeightAttr or weight.data.dtype[0] not in "iu" or not weight.size:
        return False
    data, width = bytes(weight.read()), max(1, weight.nbytes // weight.size)
    return any(not any(data[start : start + width]) for start in range(0, len(data), width))


def declare_known_types(
    ops: Sequence[Operation], facts: Facts, is_onnx: bool, edits: Edits
) -> None:
    """Put what inference has found into the types of the values.

    The types in a loop with scan outputs stay as they are if it may never run, since its empty
    outputs then take their shapes from those types.
    """
    found: dict[SSAValue, Attribute] = {}
    untouched: set[Operation] = set()
    for op in ops:
        if type(op) is ConstantOp or type(op) is InitializerOp or op in untouched:
            continue
        values: Sequence[SSAValue] = op.results
        if type(op) is LoopOp:
            if op.scanned_results and not facts.runs(op):
                untouched.update(ops_under(op))
            else:
                values = (*values, *op.carried)
        for value in values:
            if type(value.type) not in _FILLED_IN:
                continue
            new = _filled(value.type, facts.known_type(value))
            # PyTorch cannot read a type that has a dtype and no rank.
            if new is not value.type and (is_onnx or getattr(new, "shape", None) is not None):
                found[value] = new
    edits.retype({value: new for value, new in found.items() if new != value.type})


def _is_division(op: Operation) -> TypeGuard[OperatorOp]:
    return is_operator(op, "onnx::Div", "onnx::Mod") and bool(op.operands)


def hide_zero_divisors(ops: Sequence[Operation], edits: Edits) -> None:
    """onnxruntime loads no model that divides by a stored zero, even if it never would."""
    for op in ops:
        if _is_division(op) and _stores_zero(divisor := op.operands[-1]):
            copy = OperatorOp("onnx::Identity", [divisor], [divisor.type], opset=op.opset)
            edits.set_operands(op, [*op.operands[:-1], *edits.insert(copy, op).results])


def hides_zero_divisor(op: Operation) -> bool:
    if not (is_operator(op, "onnx::Identity") and op.operands and op.results):
        return False
    divides = any(_is_division(use.operation) and use.index for use in op.results[0].uses)
    return divides and _stores_zero(op.operands[0])


def copy_repeated_outputs(ops: Sequence[Operation]) -> None:
    """Copy a small initializer that is output more than once, to save ONNX an `Identity`."""
    for last in ops:
        if type(last) is not YieldOp and type(last) is not ReturnOp:
            continue
        values = list(last.operands)
        names: Sequence[str] = getattr(last.parent_op(), "info", {}).get("outputs", ())
        if len(set(names)) < len(names):
            continue  # Outputs that share a name must stay the same value.
        seen: set[SSAValue] = set()
        for index, value in enumerate(values):
            owner, is_repeat = value.owner, value in seen
            seen.add(value)
            if not is_repeat or type(owner) is not InitializerOp:
                continue
            if type(owner.value) is WeightAttr and owner.value.nbytes <= SMALL_WEIGHT:
                copy = copy_op(owner)
                cast(Block, last.parent).insert_op_before(copy, last)
                values[index] = copy.results[0]
        if len(seen) < len(values):
            last.operands = values


def packed_weights(ops: Sequence[Operation]) -> set[Operation]:
    """The quantized weights that must stay in their region, and apart from equal ones."""
    members = Idioms(op for op in ops if is_operator(op, "onnx::DequantizeLinear")).members
    return {op for op in members if type(op) is not OperatorOp}
