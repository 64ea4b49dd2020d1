"""Single numbers at run time: Python's operators on a `ScalarValue` emit `arith` ops."""

from __future__ import annotations

from collections.abc import Callable, Generator, Hashable
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from itertools import count
from typing import Any, NoReturn, TypeVar

from xdsl.builder import Builder
from xdsl.dialects import arith, cf
from xdsl.dialects.builtin import FloatAttr, IntegerAttr
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint

from ...dialects import nn
from ...dialects.core.dtypes import HALVES
from ._refusals import CannotLower
from ._types import FLOATS, INDEX, element_type, is_unsigned, width

_Op = TypeVar("_Op", bound=Operation)
OpClass = Callable[..., Operation]

# For floats, signed integers and unsigned ones.
_BINARY: dict[str, tuple[OpClass | None, OpClass, OpClass]] = {
    "+": (arith.AddfOp, arith.AddiOp, arith.AddiOp),
    "-": (arith.SubfOp, arith.SubiOp, arith.SubiOp),
    "*": (arith.MulfOp, arith.MuliOp, arith.MuliOp),
    "/": (arith.DivfOp, arith.DivSIOp, arith.DivUIOp),
    "%": (None, arith.RemSIOp, arith.RemUIOp),
    "&": (None, arith.AndIOp, arith.AndIOp),
    "|": (None, arith.OrIOp, arith.OrIOp),
    "^": (None, arith.XOrIOp, arith.XOrIOp),
    "<<": (None, arith.ShLIOp, arith.ShLIOp),
    ">>": (None, arith.ShRSIOp, arith.ShRUIOp),
    "max": (arith.MaximumfOp, arith.MaxSIOp, arith.MaxUIOp),
    "min": (arith.MinimumfOp, arith.MinSIOp, arith.MinUIOp),
}
_PREDICATES = {
    "==": ("oeq", "eq", "eq"),
    "!=": ("une", "ne", "ne"),
    "<": ("olt", "slt", "ult"),
    "<=": ("ole", "sle", "ule"),
    ">": ("ogt", "sgt", "ugt"),
    ">=": ("oge", "sge", "uge"),
}
_NEUTRAL = {"+": 0, "-": 0, "*": 1, "/": 1, "|": 0}


def _operator(
    symbol: str, swapped: bool = False
) -> Callable[[ScalarValue, ScalarValue | float], ScalarValue]:
    def apply(self: ScalarValue, other: ScalarValue | float) -> ScalarValue:
        b, dtype = self.builder, self.dtype
        neutral = True if (symbol, dtype) == ("&", "bool") else _NEUTRAL.get(symbol)
        is_neutral = not isinstance(other, ScalarValue) and other == neutral
        if is_neutral and not swapped and not self.is_float:
            return self
        operands = (self, b.scalar(other, dtype))[:: -1 if swapped else 1]
        column = 0 if self.is_float else 2 if is_unsigned(dtype) else 1
        if symbol in _PREDICATES:
            compare = arith.CmpfOp if self.is_float else arith.CmpiOp
            return b.compute("bool", compare, *operands, _PREDICATES[symbol][column])
        if (op_class := _BINARY[symbol][column]) is None:
            raise CannotLower(f"there is no {symbol} for {dtype}")
        return b.compute(dtype, op_class, *operands)

    return apply


@dataclass(frozen=True, eq=False)
class ScalarValue:
    """An SSA value with a dtype. The same computation gives the same object.

    Division of integers and `%` round towards zero. `max` and `min` pass NaN on. `==` is identity:
    the test at run time is `equals`.
    """

    builder: ScalarBuilder
    value: SSAValue
    dtype: str
    serial: int = field(default_factory=count().__next__)
    """Later scalars have higher ones."""

    __add__ = __radd__ = _operator("+")
    __mul__ = __rmul__ = _operator("*")
    __sub__, __rsub__ = _operator("-"), _operator("-", swapped=True)
    __truediv__, __rtruediv__ = _operator("/"), _operator("/", swapped=True)
    __floordiv__, __rfloordiv__ = __truediv__, __rtruediv__
    __mod__, __rmod__ = _operator("%"), _operator("%", swapped=True)
    __and__ = __rand__ = _operator("&")
    __or__ = __ror__ = _operator("|")
    __xor__, __lshift__, __rshift__ = _operator("^"), _operator("<<"), _operator(">>")
    __lt__, __le__ = _operator("<"), _operator("<=")
    __gt__, __ge__ = _operator(">"), _operator(">=")
    equals, differs = _operator("=="), _operator("!=")
    max, min = _operator("max"), _operator("min")

    def __neg__(self) -> ScalarValue:
        return self.apply(arith.NegfOp) if self.is_float else 0 - self

    def __invert__(self) -> ScalarValue:
        return self ^ -1

    def __bool__(self) -> NoReturn:
        raise TypeError("a ScalarValue has no value before run time: use select")

    @property
    def is_float(self) -> bool:
        return self.dtype in FLOATS

    def apply(self, op_class: OpClass, *others: ScalarValue) -> ScalarValue:
        """An op such as `math.ExpOp`, whose result has the dtype of its operands."""
        return self.builder.compute(self.dtype, op_class, self, *others)

    def clamp(self, low: ScalarValue | float, high: ScalarValue | float) -> ScalarValue:
        return self.max(low).min(high)

    def select(
        self, chosen: ScalarValue | float, other: ScalarValue | float, dtype: str = INDEX
    ) -> ScalarValue:
        """`chosen if self else other`. `dtype` counts if both are Python's numbers."""
        b = self.builder
        dtype = next(
            (each.dtype for each in (chosen, other) if isinstance(each, ScalarValue)), dtype
        )
        return b.compute(
            dtype, arith.SelectOp, self, b.scalar(chosen, dtype), b.scalar(other, dtype)
        )

    def to(self, dtype: str) -> ScalarValue:
        """As ONNX's `Cast` converts: floats are cut towards zero, and integers wrap."""
        if dtype == self.dtype:
            return self
        if dtype == "bool":
            return self.differs(0)
        if (step := _step_between(self.dtype, dtype)) is not None:
            return self.to(step).to(dtype)
        b, target = self.builder, element_type(dtype)
        if target == self.value.type:
            return ScalarValue(b, self.value, dtype)
        result = b.compute(dtype, _conversion(self.dtype, dtype), self, target)
        if self.dtype == INDEX:  # A size that passes through a tensor of sizes stays itself.
            b.remember((INDEX, arith.IndexCastOp, result, self.value.type), self)
        return result


def _step_between(source: str, target: str) -> str | None:
    """The dtype that a conversion goes through, if it is not one op."""
    pair = {source, target}
    if INDEX in pair:
        return None if "i64" in pair else "i64"
    if pair.intersection(HALVES):
        return None if "f32" in pair else "f32"
    # A float outside of a narrow integer's range wraps, where the direct op would give poison.
    return "i64" if source in FLOATS and target not in FLOATS and width(target) < 64 else None


def _conversion(source: str, target: str) -> OpClass:
    if INDEX in (source, target):
        return arith.IndexCastOp
    if source in FLOATS and target in FLOATS:
        return arith.ExtFOp if width(source) < width(target) else arith.TruncFOp
    if source in FLOATS:
        return arith.FPToUIOp if is_unsigned(target) else arith.FPToSIOp
    if target in FLOATS:
        return arith.UIToFPOp if is_unsigned(source) else arith.SIToFPOp
    if width(source) > width(target):
        return arith.TruncIOp
    return arith.ExtUIOp if is_unsigned(source) else arith.ExtSIOp


class ScalarBuilder:
    """Inserts ops with the place of the op that is being lowered, and computes no scalar twice."""

    def __init__(self, has_checks: bool) -> None:
        self.has_checks = has_checks
        self.inserted: set[Operation] = set()
        self._known: dict[Hashable, tuple[ScalarValue, Block]] = {}
        self._scope: list[Block] = []
        """The blocks whose earlier values may be used, from the function's inwards."""
        self._inserter = Builder(InsertPoint.at_end(Block()))
        self._origin, self._subject = nn.Origin(), ""

    def start(self, op: Operation, inserter: Builder, scope: list[Block]) -> None:
        """Emit for `op` from now on."""
        self._inserter, self._scope = inserter, scope
        self._origin = nn.origin_of(op)._replace(names=(), notes=())
        self._subject = op.kind if type(op) is nn.OperatorOp else op.name

    def insert(self, op: _Op, point: InsertPoint | None = None) -> _Op:
        op.location = self._origin.location
        self.inserted.add(op)
        return self._inserter.insert(op, point)

    @contextmanager
    def at(self, point: InsertPoint, scope: list[Block]) -> Generator[None]:
        outer = self._inserter.insertion_point, self._scope
        self._inserter.insertion_point, self._scope = point, scope
        try:
            yield
        finally:
            self._inserter.insertion_point, self._scope = outer

    def inside(self, body: Block, before: Operation | None = None) -> AbstractContextManager[None]:
        """A context in which ops go to the end of a nested block, or before one of its ops."""
        return self.at(InsertPoint(body, before), [*self._scope, body])

    def remember(self, key: Hashable, scalar: ScalarValue) -> ScalarValue:
        self._known[key] = scalar, self._scope[-1]
        return scalar

    def recall(self, key: Hashable) -> ScalarValue | None:
        """What was remembered, if it is in scope here."""
        scalar, block = self._known.get(key, (None, None))
        return scalar if block in self._scope else None

    def compute(self, dtype: str, op_class: OpClass, *arguments: Any) -> ScalarValue:
        """The result of a pure op, whose constructor takes these arguments."""
        key = (dtype, op_class, *arguments)
        if (known := self.recall(key)) is not None:
            return known
        values = [each.value if isinstance(each, ScalarValue) else each for each in arguments]
        return self.remember(
            key, ScalarValue(self, self.insert(op_class(*values)).results[0], dtype)
        )

    def scalar(self, number: ScalarValue | float, dtype: str) -> ScalarValue:
        """A constant, which is put at the top of the function. A `ScalarValue` is given back."""
        if isinstance(number, ScalarValue):
            if number.dtype != dtype:
                raise CannotLower(f"its operands are of {dtype} and of {number.dtype}")
            return number
        key = dtype, float(number).hex() if dtype in FLOATS else int(number)
        if (known := self.recall(key)) is not None:
            return known
        target: Any = element_type(dtype)
        if dtype in FLOATS:
            value = FloatAttr(float(number), target)
        else:
            value = IntegerAttr(int(number), target, truncate_bits=dtype != INDEX)
        with self.at(InsertPoint.at_start(self._scope[0]), self._scope[:1]):
            return self.remember(
                key, ScalarValue(self, self.insert(arith.ConstantOp(value)).result, dtype)
            )

    def check(self, holds: ScalarValue | bool, failure: str) -> None:
        """Refuse now if `holds` is False, or stop a run in which it is false."""
        if not isinstance(holds, ScalarValue):
            if not holds:
                raise CannotLower(failure)
        elif self.has_checks and self.recall((cf.AssertOp, holds)) is None:
            self.remember((cf.AssertOp, holds), holds)
            node = f" {self._origin.node!a}" if self._origin.node else ""
            self.insert(cf.AssertOp(holds.value, f"{self._subject}{node}: {failure}"))
