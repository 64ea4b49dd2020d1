"""The ONNX tensor that lowerings compute with, and the errors that they raise."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from xdsl.ir import Operation, SSAValue

from ...analysis.facts.torch.arguments import KnownTensor, Shape
from ...analysis.facts.torch.promotion import FLOATS
from ...dialects.nn import WeightAttr, constant_of

if TYPE_CHECKING:
    from ._builder import Builder

MOST_OBJECTS = 16
"""A tensor that may be one of more PyTorch objects than this is taken to be any."""


class Refusal(Exception):
    """A lowering cannot handle its arguments."""


class UnknownRank(Refusal):
    """A lowering needs the rank of a tensor, and it is not known."""

    def __init__(self) -> None:
        super().__init__("the rank of an operand is not known")


class Raises(Exception):
    """PyTorch is certain to raise an exception here, so the code that follows never runs."""

    at: Operation | None = None


def _tensor_operator(kind: str, reflected: bool = False) -> Callable[[Tensor, Any], Tensor]:
    def apply(self: Tensor, other: Any) -> Tensor:
        return self.builder.op(kind, *((other, self) if reflected else (self, other)))

    return apply


class Tensor(KnownTensor):
    """An ONNX tensor. Its Python operators emit the ONNX ones, which promote no types."""

    dtype: str

    def __init__(self, builder: Builder, value: SSAValue, dtype: str, shape: Shape | None):
        self.builder = builder
        self.value = value
        self.dtype = dtype  # pyright: ignore[reportIncompatibleVariableOverride]
        self.shape = shape
        self.objects: frozenset[object] | None = None
        """The PyTorch tensor objects that this may be; None for any."""

    @property
    def dims(self) -> Shape:
        """The shape. A lowering that asks for it is refused where the rank is unknown."""
        if self.shape is None:
            raise UnknownRank
        return self.shape

    @property
    def ndim(self) -> int:
        """The rank. A lowering that asks for it is refused where it is unknown."""
        return len(self.dims)

    @property
    def is_float(self) -> bool:
        return self.dtype in FLOATS

    @property
    def weight(self) -> WeightAttr | None:
        found = constant_of(self.value)
        return found if isinstance(found, WeightAttr) else None

    def shaped(self, shape: Shape | None) -> Tensor:
        """The same tensor, which the caller knows to have this shape."""
        return Tensor(self.builder, self.value, self.dtype, shape)

    def to(self, dtype: str) -> Tensor:
        return self.builder.tensor(self, dtype)

    __add__, __radd__ = _tensor_operator("Add"), _tensor_operator("Add", True)
    __sub__, __rsub__ = _tensor_operator("Sub"), _tensor_operator("Sub", True)
    __mul__, __rmul__ = _tensor_operator("Mul"), _tensor_operator("Mul", True)
    __truediv__, __rtruediv__ = _tensor_operator("Div"), _tensor_operator("Div", True)
    __lt__, __le__ = _tensor_operator("Less"), _tensor_operator("LessOrEqual")
    __gt__, __ge__ = _tensor_operator("Greater"), _tensor_operator("GreaterOrEqual")
    __and__, __or__ = _tensor_operator("And"), _tensor_operator("Or")
    __xor__, __matmul__ = _tensor_operator("Xor"), _tensor_operator("MatMul")
    equals = _tensor_operator("Equal")

    def __neg__(self) -> Tensor:
        return self.builder.op("Neg", self)

    def __invert__(self) -> Tensor:
        return self.builder.op("Not", self)

    def __bool__(self) -> bool:
        raise TypeError("the value of a tensor is not known while it is converted")
