"""Changing the types, the weights and the casts, once each unit has its precision."""

from collections.abc import Collection, Sequence
from typing import Any, TypeGuard, cast

import numpy as np
from xdsl.ir import Attribute, Block, Operation, SSAValue

from ...analysis.facts.lattice import map_tensors
from ...dialects.core import types
from ...dialects.core.dtypes import DTYPES
from ...dialects.core.literals import LiteralAttr
from ...dialects.core.operator_op import operator
from ...dialects.core.weights import LARGE, Derived, Weight
from ...dialects.editing import erase, ops_under, replace_uses, retype
from ...dialects.formats.onnx.opsets import OUTPUT_TYPES, opset_in
from ...dialects.nn import (
    ConstantOp,
    FuncOp,
    InitializerOp,
    OperatorOp,
    WeightAttr,
    constant_of,
    is_operator,
    name_of,
    origin_of,
)
from ._units import Operand, Unit, Units, is_stored


def _rounded(array: Any) -> Any:
    return array.astype(np.float16)


def _half_weight(weight: WeightAttr) -> WeightAttr:
    """A large one stays in its file, and is rounded when it is written."""
    if weight.nbytes <= 2 * LARGE:
        return WeightAttr.from_numpy(_rounded(weight.numpy()))
    content = Derived(weight, _rounded, weight.nbytes // 2)
    return WeightAttr(Weight("f16", weight.data.shape, content))


def _with_dtype(declared: Attribute, dtype: str) -> Attribute:
    return map_tensors(declared, lambda t: types.with_info(type(t), t.data._replace(dtype=dtype)))


def _insert_after(op: Operation, value: SSAValue) -> SSAValue:
    owner = value.owner
    if isinstance(owner, Block):
        owner.insert_op_before(op, cast(Operation, owner.first_op))
    else:
        cast(Block, owner.parent).insert_op_after(op, owner)
    return op.results[0]


def _is_cast(op: object) -> TypeGuard[OperatorOp]:
    return is_operator(op, "onnx::Cast", "onnx::CastLike")


class Narrowing:
    """Each value is cast at most once, where it is defined."""

    def __init__(
        self, func: FuncOp, units: Units, half: Collection[Unit], kept: Collection[Operation]
    ) -> None:
        self._func, self._units, self._kept = func, units, kept
        self._opset = opset_in(func, "")
        # A cast is no work of its own: it is made for each precision that its users want.
        self._half = [unit for unit in units.all if unit in half and not _is_cast(unit.op)]
        self._is_half = {value for unit in self._half for value in unit.outputs}
        self._wants_half = {use for unit in self._half for use in unit.inputs}

    def _cast(self, source: SSAValue, dtype: str, like: SSAValue) -> Operation:
        """`source` as the counterpart of `like` in another precision."""
        name = name_of(like)
        origin = origin_of(like)._replace(names=(name and f"{name}_{dtype}",), node="", notes=())
        declared = like.type if isinstance(like.type, types.TensorType) else types.UNKNOWN
        attrs = {"to": DTYPES[dtype].onnx}
        result = [_with_dtype(declared, dtype)]
        return OperatorOp("onnx::Cast", [source], result, attrs, origin, opset=self._opset)

    def _stored_half(self, value: SSAValue, is_shared: bool) -> Operation:
        weight, origin = _half_weight(constant_of(value)), origin_of(value)
        name = value.owner.weight_name if type(value.owner) is InitializerOp else name_of(value)
        if is_shared:
            name = name and f"{name}_f16"
            origin = origin._replace(names=(name,), node="", notes=())
        if type(value.owner) is InitializerOp:
            return InitializerOp(name, weight, None, origin)
        return ConstantOp(weight, None, origin)

    def _half_of(self, value: SSAValue, is_shared: bool) -> SSAValue:
        """A large weight that float32 needs too is cast, so that the file has it once."""
        owner = value.owner
        is_stored_twice = is_stored(value) and is_shared and constant_of(value).nbytes > LARGE
        if is_stored(value) and not is_stored_twice and owner not in self._kept:
            return _insert_after(self._stored_half(value, is_shared), value)
        source = value
        if _is_cast(owner) and owner.operands and owner not in self._kept:
            source = owner.operands[0]
            if self._units.type_of(source) == "f16":
                return source
            source = value if self._units.type_of(source) in (None, "string") else source
        return _insert_after(self._cast(source, "f16", value), value)

    def _counterpart(self, value: SSAValue) -> dict[Operand, SSAValue]:
        """The value in the other precision, for each use that wants that."""
        uses = [Operand(use.operation, use.index) for use in value.uses]
        is_half = value in self._is_half
        others = [use for use in uses if (use in self._wants_half) != is_half]
        if not others:
            return {}
        if is_half:
            new = _insert_after(self._cast(value, "f32", value), value)
        else:
            new = self._half_of(value, is_shared=len(others) < len(uses))
        return dict.fromkeys(others, new)

    def _convert_uses(self, values: Sequence[SSAValue]) -> None:
        """Each op gets its new operands at once, however many it has."""
        new = {use: other for value in values for use, other in self._counterpart(value).items()}
        replaced = {use.value: None for use in new}
        for op in {use.op: None for use in new}:
            op.operands = [new.get(Operand(op, n), value) for n, value in enumerate(op.operands)]
        for value in reversed(replaced):
            if value.first_use is None and (is_stored(value) or _is_cast(value.owner)):
                erase(cast(Operation, value.owner))

    def _adapt_casts(self) -> None:
        """A cast takes its operand as it comes, and goes if that is what it would give."""
        for unit in self._units.all:
            op = unit.op
            if not _is_cast(op) or (dtype := self._units.type_of(op.results[0])) is None:
                continue
            source, result = op.operands[0], op.results[0]
            is_half = source in self._is_half
            if self._units.type_of(source) == "f32" and dtype == "f32" and op not in self._kept:
                replace_uses({result: source})
                erase(op)
            elif is_half and dtype == "f16":
                self._wants_half.update(Operand(use.operation, use.index) for use in result.uses)
                replace_uses({result: source})
                erase(op)
            else:
                if is_half:
                    self._wants_half.add(Operand(op, 0))
                if len(op.operands) == 2 and dtype == "f32":
                    self._drop_like(op)

    def _drop_like(self, op: OperatorOp) -> None:
        """A `CastLike` would need its other operand in float32."""
        op.operands = [op.operands[0]]
        op.operator = operator("onnx::Cast", None, op.opset)
        op.attrs = {"to": DTYPES["f32"].onnx}

    def _narrow_attributes(self, unit: Unit) -> None:
        op = unit.op
        if is_operator(op, "onnx::ConstantOfShape"):
            value = op.attrs.get("value") or WeightAttr.from_numpy(np.zeros(1, np.float32))
            op.attrs = {"value": _half_weight(value)}
        elif is_operator(op, "onnx::SequenceEmpty"):
            op.attrs = {"dtype": DTYPES["f16"].onnx}
        elif is_operator(op, "onnx::Optional"):
            op.attrs = {}  # Its operand tells the type.
        for end, position in unit.inputs:
            if isinstance(stated := end.attributes.get(OUTPUT_TYPES), LiteralAttr):
                declared = list(stated.data)
                declared[position] = _with_dtype(declared[position], "f16")
                end.attributes[OUTPUT_TYPES] = LiteralAttr(declared)

    def apply(self) -> None:
        self._adapt_casts()
        ops = ops_under(self._func)
        blocks = [self._func.block, *(region.block for op in ops for region in op.regions)]
        values = [
            *(a for block in blocks for a in block.args),
            *(r for op in ops for r in op.results),
        ]
        self._convert_uses(values)
        for unit in self._half:
            self._narrow_attributes(unit)
        narrow = {value: _with_dtype(value.type, "f16") for value in self._is_half}
        retype({value: new for value, new in narrow.items() if new != value.type})
