"""An operator on its way to another opset, and the tables of the rules that take it there."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from xdsl.builder import Builder
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint

from ...analysis.facts.flow import Facts
from ...dialects import nn
from ...dialects.core.operator_op import operator
from ..toolkit import OperatorBuilder

_RULES_OPSET = 21
"""Rules build their operators in this opset. The walk then converts those too."""


class Unconvertible(Exception):
    """Says what an operator has or does that the other opset cannot express."""


class ConvertedNode:
    """Asks about an operator's operands, changes it in place, and builds operators before it."""

    def __init__(self, op: nn.OperatorOp, facts: Facts) -> None:
        self.op, self.facts = op, facts
        self.built: list[Operation] = []
        self._inserter = Builder(InsertPoint.before(op), operation_insertion_handler=[self._note])
        self._builder = OperatorBuilder(self._inserter, opset=_RULES_OPSET)

    def _note(self, op: Operation) -> None:
        self.built.append(op)
        self.facts.visit(op)

    def build(self, name: str, *operands: Any, **named: Any) -> Any:
        return self._builder.op(f"onnx::{name}", *operands, **named)

    def build_at(
        self,
        opset: int,
        kind: str,
        operands: Sequence[SSAValue],
        attrs: Mapping[str, Any],
        results: int,
    ) -> Sequence[SSAValue]:
        origin = nn.origin_of(self.op)._replace(names=(), node="", notes=())
        new = nn.OperatorOp(kind, operands, [nn.UNKNOWN] * results, attrs, origin, opset=opset)
        return self._inserter.insert(new).results

    def constant(self, value: Any, dtype: str | None = None) -> SSAValue:
        return self._builder.constant(value, dtype)

    def operand(self, index: int) -> SSAValue | None:
        """None if it is left out."""
        operands = self.op.operands
        is_given = index < len(operands) and operands[index].type != nn.NONE
        return operands[index] if is_given else None

    def set_operand(self, index: int, value: SSAValue | None) -> None:
        given = [*map(self.operand, range(max(index + 1, len(self.op.operands))))]
        given[index] = value
        while given and given[-1] is None:
            given.pop()
        self.op.operands = [self.constant(None) if each is None else each for each in given]

    def take(self, name: str) -> Any:
        """Remove an attribute, and give its value or its default."""
        value = self.op.attribute(name)
        self.op.attrs = {key: each for key, each in self.op.attrs.items() if key != name}
        return value

    def set(self, **attrs: Any) -> None:
        self.op.attrs = {**self.op.attrs, **attrs}

    def move_to(self, opset: int, kind: str = "") -> None:
        self.op.operator = operator(kind or self.op.kind, None, opset)

    def known(self, value: SSAValue, what: str) -> Any:
        """The value of an operand as Python's numbers."""
        weight = self.facts.literal_of(value)
        if not isinstance(weight, nn.WeightAttr):
            raise Unconvertible(f"a run-time value for {what}")
        return weight.numpy().tolist()

    def dtype(self, value: SSAValue) -> str:
        if (dtype := self.facts.dtype_of(value)) is None:
            raise Unconvertible("an operand whose dtype is not known")
        return dtype

    def rank(self, value: SSAValue) -> int:
        if (shape := self.facts.shape_of(value)) is None:
            raise Unconvertible("an operand whose rank is not known")
        return len(shape)

    def size(self, value: SSAValue, axis: int) -> SSAValue:
        """The size of an axis, as a scalar."""
        return self.build("Gather", self.build("Shape", value), self.constant(axis))


Replacement = SSAValue | Sequence[SSAValue] | None
"""What a rule gives: the values that replace the operator, or None if the operator stays."""

OpsetRule = Callable[[ConvertedNode], Replacement]


class RuleTable(dict[tuple[str, int], OpsetRule]):
    """Rules by kind, and by the opset in which the later of the two forms came."""

    def rule(self, since: int, *names: str) -> Callable[[OpsetRule], OpsetRule]:
        def register(function: OpsetRule) -> OpsetRule:
            self.update({(f"onnx::{name}", since): function for name in names})
            return function

        return register
