"""What stands for a TorchScript value while its graph is converted.

Whatever is known at conversion time is plain Python: None, numbers, strings, and lists, tuples
and dicts of values. The classes below stand for what is known only at run time.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from xdsl.ir import Operation, SSAValue

from ...analysis._torch_rules import facts
from ...analysis._torch_rules.facts import Shape
from ...analysis._torch_rules.promotion import FLOATS
from ...dialects._data_ops import constant_of
from ...dialects._weights import WeightAttr

if TYPE_CHECKING:
    from ._builder import Builder

DTYPE_OF_KIND: dict[type, str] = {bool: "bool", int: "i64", float: "f64", str: "string"}
INT_MAX = 2**63 - 1
DIVIDE: Any = vars(operator)["truediv"]  # The stubs leave these two partly untyped.
FLOOR_DIVIDE: Any = vars(operator)["floordiv"]


class Refusal(Exception):
    """A lowering cannot handle its arguments."""


class UnknownRank(Refusal):
    def __init__(self) -> None:
        super().__init__("the rank of an operand is not known")


class Raises(Exception):
    """PyTorch is certain to raise an exception here, so the code that follows never runs."""

    at: Operation | None = None


def _tensor_operator(kind: str, reflected: bool = False) -> Callable[[Tensor, Operand], Tensor]:
    def apply(self: Tensor, other: Operand) -> Tensor:
        return self.builder.op(kind, *((other, self) if reflected else (self, other)))

    return apply


class Tensor(facts.Tensor):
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


def _scalar_operator(function: Any, reflected: bool = False) -> Callable[[Scalar, Operand], Any]:
    def apply(self: Scalar, other: Operand) -> Any:
        from ._arithmetic import compute

        if isinstance(other, Tensor):
            return NotImplemented
        return compute(function, *((other, self) if reflected else (self, other)))

    return apply


class Scalar(facts.Number):
    """A Python number or string, held in a tensor of shape `[]` or `[1]`."""

    kind: type

    def __init__(self, tensor: Tensor, kind: type, nonnegative: bool = False):
        self.tensor = tensor
        self.kind = kind  # pyright: ignore[reportIncompatibleVariableOverride]
        self.nonnegative = nonnegative
        self.size_of: tuple[Tensor, int] | None = None
        """The tensor and the axis, if this is the size of one."""

    __add__, __radd__ = _scalar_operator(operator.add), _scalar_operator(operator.add, True)
    __sub__, __rsub__ = _scalar_operator(operator.sub), _scalar_operator(operator.sub, True)
    __mul__, __rmul__ = _scalar_operator(operator.mul), _scalar_operator(operator.mul, True)
    __mod__, __rmod__ = _scalar_operator(operator.mod), _scalar_operator(operator.mod, True)
    __floordiv__ = _scalar_operator(FLOOR_DIVIDE)
    __rfloordiv__ = _scalar_operator(FLOOR_DIVIDE, True)
    __truediv__ = _scalar_operator(DIVIDE)
    __rtruediv__ = _scalar_operator(DIVIDE, True)
    __lt__, __le__ = _scalar_operator(operator.lt), _scalar_operator(operator.le)
    __gt__, __ge__ = _scalar_operator(operator.gt), _scalar_operator(operator.ge)

    def __bool__(self) -> bool:
        raise TypeError("the value of a scalar is not known while it is converted")


class Vector(facts.Items):
    """A list of numbers whose length is decided at run time, held in a tensor of rank 1."""

    def __init__(self, tensor: Tensor, kind: type):
        super().__init__(facts.Number(kind))
        self.tensor = tensor
        self.kind = kind


class Sequences(facts.Items):
    """Any other list whose length is decided at run time.

    `form` describes an item, and there is one ONNX sequence for each tensor that an item takes.
    """

    def __init__(self, form: Any, columns: Sequence[SSAValue]):
        super().__init__(form if isinstance(form, facts.Tensor) else facts.UNKNOWN)
        self.form = form
        self.columns = columns
        self.recipe: tuple[Int, Callable[[Int], Any]] | None = None
        """The length, and how to compute one item. With it, the sequences may go unused."""


class Maybe:
    """A value that is None or not, as decided at run time."""

    def __init__(self, present: Any, value: Any):
        self.present = present
        self.value = value


class Failed:
    """A value that could not be converted. That is an error only if an output depends on it."""

    def __init__(
        self,
        causes: Sequence[Failed] = (),
        refusal: Refusal | None = None,
        at: Operation | None = None,
    ):
        self.causes = causes
        self.refusal = refusal
        self.at = at


class Undefined:
    """A value that is never read."""


UNDEFINED = Undefined()

Int = int | Scalar
Number = int | float | Scalar
Operand = Tensor | Number
Ints = list[Int] | Vector
AnyList = list[Any] | Vector | Sequences
Tensors = list[Tensor] | Sequences


def kind_of(number: Any) -> type:
    return number.kind if isinstance(number, Scalar) else type(number)  # pyright: ignore


def is_constant(value: Any, number: float) -> bool:
    return isinstance(value, int | float) and value == number


def failures_in(value: Any) -> list[Failed]:
    if isinstance(value, Maybe):
        return failures_in([value.present, value.value])
    if type(value) in (list, tuple, dict):
        items = value.values() if type(value) is dict else value  # pyright: ignore
        return [failure for item in items for failure in failures_in(item)]  # pyright: ignore
    return [value] if isinstance(value, Failed) else []
