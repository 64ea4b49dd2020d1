"""An operator that is being put together, and is not yet in the graph."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from xdsl.ir import Attribute, Operation, SSAValue

from ...dialects import nn
from ...dialects.core.operation import Location
from ...dialects.core.operator_op import OperatorAttr
from ...dialects.diagnostics import did_you_mean


class BadArguments(Exception):
    """The arguments of a builder's call do not fit the operator."""


class BoundCall(NamedTuple):
    """A call, matched with its schema."""

    operator: OperatorAttr
    operands: Sequence[SSAValue]
    attrs: dict[str, Any]
    result_types: Sequence[Attribute]
    """As far as the schema tells them."""


def is_array(value: Any) -> bool:
    """Whether it is a numpy array or scalar. Asking this way imports nothing."""
    return hasattr(value, "dtype") and hasattr(value, "tolist") and not isinstance(value, type)


def as_python(value: Any) -> Any:
    """Numbers and lists in place of numpy's values and tuples."""
    if is_array(value):
        return value.tolist()
    items: Any = value
    return list(map(as_python, items)) if isinstance(value, list | tuple) else value


def as_weight(value: Any) -> nn.WeightAttr:
    import numpy as np

    if isinstance(value, nn.WeightAttr):
        return value
    return nn.WeightAttr.from_numpy(np.asarray(value))


def unknown_name(name: str, known: Sequence[str]) -> BadArguments:
    return BadArguments(f"it has no argument {name}{did_you_mean(name, known)}")


class Draft:
    """The new ops, in order. The last is the operator, and the others give its operands."""

    def __init__(self, location: Location) -> None:
        self.location = location
        self.ops: list[Operation] = []

    def add(self, op: Operation) -> SSAValue:
        self.ops.append(op)
        return op.results[0]

    def constant(self, value: Any, type: Attribute | None = None) -> SSAValue:
        return self.add(nn.ConstantOp(value, type, self.location))

    def discard(self) -> None:
        for op in reversed(self.ops):
            if op.parent is not None:  # An implicit builder has inserted it.
                op.detach()
            op.drop_all_references()
