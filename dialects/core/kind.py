"""The attribute by which a PDL pattern names an operator, whatever its opset."""

from collections.abc import Sequence
from typing import Any

from xdsl.ir import Data, Operation, SSAValue
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.traits import IsolatedFromAbove

from ..diagnostics import PassDiagnostic
from ..formats.onnx.opsets import opset_in, split_kind
from ._strings import parse_text, print_text
from .function_info import is_onnx


@irdl_attr_definition
class KindAttr(Data[str]):
    """For [PDL](xdsl.md#pdl): `#nn.kind<"onnx::Add">` is that operator at any opset or overload."""

    name = "nn.kind"

    def __eq__(self, other: Any) -> bool:
        """PDL matches by equality. No op holds this attribute, so no two ops get confused."""
        if type(other) is KindAttr:
            return self.data == other.data
        return getattr(other, "name", None) == "nn.operator" and other.data.kind == self.data

    def __hash__(self) -> int:
        return hash(self.data)

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> str:
        with parser.in_angle_brackets():
            start, kind = parser.pos, parse_text(parser)
        if "::" not in kind or "." in kind.rpartition("::")[2]:
            parser.raise_error('expected a kind without an overload, such as "aten::add"', start)
        return kind

    def print_parameter(self, printer: Printer) -> None:
        with printer.in_angle_brackets():
            print_text(printer, self.data)

    def opset_beside(self, operands: Sequence[SSAValue]) -> int | None:
        """The opset of a new op with these operands; None in TorchScript."""
        domain = split_kind(self.data)[0]
        function = _function_of(operands[0]) if operands else None
        opset = opset_in(function, domain) if function else None
        if opset is None and (not domain or (function and is_onnx(function))):
            advice = f'create it as #nn.operator<"{self.data}"<VERSION>>'
            raise PassDiagnostic(
                f"nothing tells the opset of a new {self.data}: {advice}", function
            )
        return opset


def _function_of(value: SSAValue) -> Operation | None:
    op = value.owner.parent_op()
    while op is not None and not op.has_trait(IsolatedFromAbove, value_if_unregistered=False):
        op = op.parent_op()
    return op
