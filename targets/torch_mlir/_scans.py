"""IREE scans forwards along the first axis, whatever a `Scan` says, so its data is rearranged."""

from typing import NamedTuple, cast

from xdsl.ir import Attribute

from ...analysis.facts.onnx.bodies import FIRST_SCAN_WITHOUT_BATCH
from ...dialects import nn
from .._unwritable import Unwritable
from ._spelling import type_text
from ._text import Text, Typed


class ScanOrder(NamedTuple):
    """How one input or result is scanned."""

    type: Attribute
    axis: int = 0
    is_reversed: bool = False

    @property
    def _permutation(self) -> list[int]:
        """The axes, with the scanned one first."""
        rank = len(self._tensor.shape or ())
        return sorted(range(rank), key=lambda axis: axis != self.axis)

    @property
    def _tensor(self) -> nn.TensorType:
        assert isinstance(self.type, nn.TensorType)
        return self.type

    @property
    def plain_type(self) -> str:
        if not self.axis:
            return type_text(self.type)
        shape = self._tensor.shape or ()
        return type_text(nn.tensor(self._tensor.dtype, tuple(shape[i] for i in self._permutation)))

    def to_plain(self, text: Text, value: Typed) -> Typed:
        if self.axis:
            value = text.apply("Transpose", self.plain_type, value, perm=self._permutation)
        return self._reversed(text, value)

    def from_plain(self, text: Text, value: Typed) -> Typed:
        value = self._reversed(text, value)
        if not self.axis:
            return value
        inverse = list(map(self._permutation.index, sorted(self._permutation)))
        return text.apply("Transpose", type_text(self.type), value, perm=inverse)

    def _reversed(self, text: Text, value: Typed) -> Typed:
        if not self.is_reversed:
            return value
        length = (self._tensor.shape or ())[self.axis]
        if not isinstance(length, int):
            raise Unwritable("it scans only forwards, and the length to reverse is not known")
        positions = text.constant("i64", (length,), range(length)[::-1])
        return text.apply("Gather", value[1], value, positions, axis=0)


def _listed(op: nn.OperatorOp, name: str, count: int) -> list[int]:
    """An attribute that is absent or empty stands for zeros."""
    given = op.attrs.get(name, [])
    if not isinstance(given, list | tuple):
        raise Unwritable(f"{name} of this Scan is not a list")
    return list(cast("list[int]", given)) or [0] * count


def scan_orders(op: nn.OperatorOp, side: str, types: list[Attribute]) -> list[ScanOrder]:
    """The order of each `"input"` or `"output"`, given their types. The states come first."""
    if (op.opset or 0) < FIRST_SCAN_WITHOUT_BATCH:
        raise Unwritable(f"it has no Scan before opset {FIRST_SCAN_WITHOUT_BATCH}")
    scanned = op.attrs.get("num_scan_inputs")
    if not isinstance(scanned, int) or not 0 < scanned <= len(op.operands):
        raise Unwritable("num_scan_inputs does not fit the operands of this Scan")
    states = len(op.operands) - scanned
    orders = [ScanOrder(type) for type in types[:states]]
    count = len(types) - states
    axes, directions = (_listed(op, f"scan_{side}_{key}", count) for key in ("axes", "directions"))
    if not len(axes) == len(directions) == count:
        raise Unwritable(f"this Scan needs an axis and a direction for each scan {side}")
    for type, axis, direction in zip(types[states:], axes, directions):
        if axis or direction:
            rank = type.rank if isinstance(type, nn.TensorType) else None
            if rank is None or not -rank <= axis < rank:
                raise Unwritable(f"a scan {side} of type {type} is not known to have axis {axis}")
            axis %= rank
        orders.append(ScanOrder(type, axis, bool(direction)))
    return orders
