"""Python numbers and strings, and conversions between them and tensors."""

import math
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from .._arithmetic import (
    DIVIDE,
    DTYPE_OF_KIND,
    FLOOR_DIVIDE,
    Int,
    Number,
    Scalar,
    both,
    compute,
    either,
    kind_of,
    negated,
    range_length,
    wrapped,
)
from .._builder import Builder
from .._lowering_table import lowers
from .._symbolic import Vector
from .._tensor import Raises, Tensor
from .elementwise import bitwise, power, shift
from .promotion import dtype_of
from .sizes import reshape

for _name, _function in {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "floordiv": FLOOR_DIVIDE,
    "remainder": operator.mod,
    "div": DIVIDE,
    "lt": operator.lt,
    "le": operator.le,
    "gt": operator.gt,
    "ge": operator.ge,
    "prim::min": min,
    "prim::max": max,
}.items():

    @lowers(_name, function=_function)
    def binary(g: Builder, a: Number, b: Number, function: Any) -> Any:
        try:
            return compute(function, a, b)
        except ZeroDivisionError:
            return compute(function, _at_run_time(g, a, float), b)


def _at_run_time(g: Builder, number: Number, kind: type) -> Scalar:
    source = number.tensor if isinstance(number, Scalar) else number
    return Scalar(g.tensor(source, DTYPE_OF_KIND[kind]), kind)


@lowers("Int IntImplicit", kind=int)
@lowers("Float FloatImplicit", kind=float)
@lowers("Bool is_nonzero", kind=bool)
def converted(g: Builder, a: Number | Tensor, kind: type) -> Any:
    number = item(g, a) if isinstance(a, Tensor) else a
    if isinstance(number, Scalar):
        if number.kind is str:
            g.refuse("a string is parsed only if it is known at conversion time")
        return number if number.kind is kind else _at_run_time(g, number, kind)
    if kind is int and not math.isfinite(number):
        raise Raises(f"{number} is no integer")
    return wrapped(kind(number))


@lowers("item ScalarImplicit _local_scalar_dense")
def item(g: Builder, x: Tensor) -> Any:
    kind = float if x.is_float else bool if x.dtype == "bool" else int
    if (weight := x.weight) is not None and weight.size == 1:
        return kind(weight.numpy().item())
    return Scalar((x if x.shape in ((), (1,)) else reshape(x, [])).to(DTYPE_OF_KIND[kind]), kind)


@lowers("prim::NumToTensor")
def to_tensor(g: Builder, a: Number) -> Tensor:
    return g.tensor(a)


@lowers("scalar_tensor")
def scalar_tensor(g: Builder, s: Number, dtype: int | None) -> Tensor:
    return g.tensor(s, dtype_of(dtype, "f32"))


@lowers("__not__")
def logical_not(g: Builder, a: bool | Scalar) -> Any:
    return negated(a)


@lowers("__and__", name="And")
@lowers("__or__", name="Or")
@lowers("__xor__", name="Xor")
def bits(g: Builder, a: Int, b: Int, name: str) -> Any:
    if kind_of(a) is bool and name != "Xor":
        return both(a, b) if name == "And" else either(a, b)
    if isinstance(a, int) and isinstance(b, int):
        return getattr(operator, f"__{name.lower()}__")(a, b)
    return Scalar(bitwise(g, g.tensor(a), g.tensor(b), name), kind_of(a))


@lowers("__lshift__", left=True)
@lowers("__rshift__", left=False)
def shifted(g: Builder, a: Int, b: Int, left: bool) -> Any:
    if isinstance(a, int) and isinstance(b, int) and 0 <= b < 64:
        return wrapped(a << b if left else a >> b)
    return Scalar(shift(g, g.tensor(a), g.tensor(b), left), int)


@lowers("neg")
def negative(g: Builder, a: Number) -> Any:
    return Scalar(-a.tensor, a.kind) if isinstance(a, Scalar) else wrapped(-a)


@lowers("prim::abs")
def absolute(g: Builder, a: Number) -> Any:
    return Scalar(g.op("Abs", a.tensor), a.kind) if isinstance(a, Scalar) else wrapped(abs(a))


@lowers("pow")
def raised(g: Builder, a: Number, b: Number) -> Any:
    if isinstance(a, Scalar) or isinstance(b, Scalar):
        return Scalar(g.op("Pow", g.tensor(a, "f64"), g.tensor(b, "f64")), float)
    with np.errstate(all="ignore"):
        return float(np.power(float(a), float(b)))


@lowers("pow.int_to_int")
def raised_integer(g: Builder, a: Int, b: Int) -> Any:
    return Scalar(power(g, g.tensor(a), b), int)


for _name in ("sqrt", "exp", "log", "sin", "cos", "tanh"):

    @lowers(_name, name=_name)
    def real_function(g: Builder, a: Number, name: str) -> Any:
        if isinstance(a, Scalar):
            return Scalar(g.op(name.capitalize(), a.tensor.to("f64")), float)
        with np.errstate(all="ignore"):
            return float(getattr(np, name)(float(a)))


@lowers("log")
def logarithm(g: Builder, a: Number, b: Number) -> Any:
    return compute(DIVIDE, real_function(g, a, "log"), real_function(g, b, "log"))  # pyright: ignore


@lowers("log10")
def decimal_logarithm(g: Builder, a: Number) -> Any:
    return logarithm(g, a, 10) if isinstance(a, Scalar) or a <= 0 else math.log10(a)


@lowers("floor.int floor.float", name="Floor", function=math.floor, kind=int)
@lowers("ceil.int ceil.float", name="Ceil", function=math.ceil, kind=int)
@lowers("round.int round.float", name="Round", function=round, kind=float)
def rounded(g: Builder, a: Number, name: str, function: Callable[[Any], int], kind: type) -> Any:
    if isinstance(a, Scalar):
        a = Scalar(g.op(name, a.tensor), float) if a.kind is float else a
    elif math.isfinite(a):
        a = function(a)
    return converted(g, a, kind)


@lowers("isnan", name="IsNaN", function=math.isnan)
@lowers("isinf", name="IsInf", function=math.isinf)
def classified(g: Builder, a: Number, name: str, function: Callable[[Any], bool]) -> Any:
    return Scalar(g.op(name, a.tensor), bool) if isinstance(a, Scalar) else function(a)


@lowers("divmod")
def quotient_and_remainder(g: Builder, x: Number, y: Number) -> Any:
    rest = binary(g, x, y, operator.mod)
    exact = DIVIDE if kind_of(rest) is float else FLOOR_DIVIDE
    return binary(g, x - rest, y, exact), rest


@lowers("__range_length")
def length_of_range(g: Builder, lo: Int, hi: Int, step: Int) -> Int:
    return range_length(lo, hi, step)


@lowers("__derive_index")
def item_of_range(g: Builder, index: Int, start: Int, step: Int) -> Int:
    return start + index * step


@lowers("prim::min", function=min, name="ReduceMin")
@lowers("prim::max", function=max, name="ReduceMax")
def extreme(g: Builder, items: list[Number] | Vector, function: Any, name: str) -> Any:
    if isinstance(items, Vector):
        return Scalar(g.op(name, items.tensor), items.kind)
    if not items:
        raise Raises("the list is empty")
    return reduce(lambda a, b: compute(function, a, b), items)


@lowers("add")
def joined_strings(g: Builder, a: str, b: str) -> str:
    return a + b


@lowers("len")
def text_length(g: Builder, text: str) -> int:
    return len(text.encode())


@lowers("str")
def as_text(g: Builder, value: int | str) -> str:
    return str(value)


@lowers("startswith", method=str.startswith)
@lowers("endswith", method=str.endswith)
def has_affix(g: Builder, text: str, substr: str, method: Callable[[str, str], bool]) -> bool:
    return method(text, substr)


@lowers("lower", method=str.lower)
@lowers("upper", method=str.upper)
def recased(g: Builder, text: str, method: Callable[[str], str]) -> str:
    return method(text) if text.isascii() else g.refuse("only ASCII text is supported")
