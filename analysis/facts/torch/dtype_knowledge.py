"""Whether two tensors have one dtype, even where nobody knows which.

This asks the same rules as the forward walk, but only about the values that it is asked about, and
gives a name to each dtype that is not known.
"""

from typing import Any

from xdsl.ir import OpResult, SSAValue

from ....dialects import nn
from ....dialects.core.dtypes import DTYPES
from ...aliases.graph import returned_operand
from ..lattice import is_recorded
from .arguments import ANY_VALUE, NUMBER_KINDS, Call, DTypeCode, KnownTensor, Number
from .promotion import UNNAMED, UNNAMED_FLOAT
from .rules import infer_dtype, rule_for

_LOOKBACK = 16
_DEFAULT = f"{UNNAMED_FLOAT} by default"


class DTypeKnowledge:
    """Each answer is True only if it holds on every run."""

    def __init__(self) -> None:
        self._dtypes: dict[SSAValue, str] = {}

    def same(self, a: SSAValue, b: SSAValue) -> bool:
        return self._key(a) == self._key(b)

    def differ(self, a: SSAValue, b: SSAValue) -> bool:
        return not self.same(a, b) and self._key(a) in DTYPES and self._key(b) in DTYPES

    def is_bool(self, value: SSAValue) -> bool:
        return self._key(value) == "bool"

    def _key(self, value: SSAValue, budget: int = _LOOKBACK) -> str:
        """A key that is equal for two tensors only if their dtypes are."""
        key = self._dtypes.get(value)
        if key is None:
            is_proved = type(value.owner) is nn.ConstantOp or not is_recorded(value.type)
            key = getattr(value.type, "dtype", None) if is_proved else None
            if key is None and budget and type(value) is OpResult:
                key = self._result_dtype(value, budget - 1)
            key = self._dtypes[value] = key or f"{UNNAMED} {id(value)}"
        return key

    def note_same(self, value: SSAValue, other: SSAValue) -> None:
        """Note that a result of a branch or loop is always the tensor `other`."""
        self._dtypes[value] = self._key(other)

    def _result_dtype(self, value: OpResult, budget: int) -> str | None:
        op = value.op
        schema = op.schema if type(op) is nn.OperatorOp else None
        if schema is None or len(op.operands) < len(schema.arguments):
            return None
        if schema.writes:
            index = returned_operand(schema, value.index)
            return None if index is None else self._key(op.operands[index], budget)
        if (rule := rule_for(schema)) is None or not isinstance(value.type, nn.AnyTensorType):
            return None
        call = Call(schema, [self._described(operand, budget) for operand in op.operands])
        found = infer_dtype(rule, call, value.index)
        if found == "f32" and call["dtype"] is None:
            # The rules take the default dtype to be float32, which a program may change.
            is_given = any(getattr(argument, "dtype", None) == "f32" for argument in call.arguments)
            return found if is_given else _DEFAULT
        return found

    def _described(self, value: SSAValue, budget: int) -> Any:
        if isinstance(value.type, nn.AnyTensorType):
            return KnownTensor(self._key(value, budget))
        constant = nn.constant_of(value)
        if constant is None or type(constant) in (bool, int, float, str):
            return constant
        if nn.is_operator(value.owner, "prim::dtype"):
            return DTypeCode(self._key(value.owner.operands[0], budget))
        kind = type(value.type)
        return Number(NUMBER_KINDS[kind]) if kind in NUMBER_KINDS else ANY_VALUE
