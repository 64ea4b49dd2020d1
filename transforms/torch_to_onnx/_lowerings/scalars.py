"""Python numbers and strings, and conversions between them and tensors.

The table folds constants before it calls a lowering. Those that still come here overflow, have no
finite result, or are ints given to a `Scalar` overload.
"""

import math
import operator
from functools import reduce
from typing import Any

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
    return Scalar(bitwise(g, g.tensor(a), g.tensor(b), name), kind_of(a))


@lowers("__lshift__", left=True)
@lowers("__rshift__", left=False)
def shifted(g: Builder, a: Int, b: Int, left: bool) -> Any:
    return Scalar(shift(g, g.tensor(a), g.tensor(b), left), int)


@lowers("neg")
def negative(g: Builder, a: Number) -> Any:
    return Scalar(-a.tensor, a.kind) if isinstance(a, Scalar) else wrapped(-a)


@lowers("prim::abs")
def absolute(g: Builder, a: Number) -> Any:
    return Scalar(g.op("Abs", a.tensor), a.kind) if isinstance(a, Scalar) else wrapped(abs(a))


@lowers("pow")
def raised(g: Builder, a: Number, b: Number) -> Any:
    return Scalar(g.op("Pow", g.tensor(a, "f64"), g.tensor(b, "f64")), float)


@lowers("pow.int_to_int")
def raised_integer(g: Builder, a: Int, b: Int) -> Any:
    return Scalar(power(g, g.tensor(a), b), int)


for _name in "sqrt exp log sin cos tan sinh cosh tanh asin acos atan".split():  # noqa: SIM905

    @lowers(_name, name=_name)
    def real_function(g: Builder, a: Number, name: str) -> Any:
        return Scalar(g.op(name.capitalize(), _at_run_time(g, a, float).tensor), float)


@lowers("log")
def logarithm(g: Builder, a: Number, b: Number) -> Any:
    return compute(DIVIDE, real_function(g, a, "log"), real_function(g, b, "log"))  # pyright: ignore


@lowers("log10")
def decimal_logarithm(g: Builder, a: Number) -> Any:
    return logarithm(g, a, 10)


@lowers("floor.int floor.float", name="Floor", kind=int)
@lowers("ceil.int ceil.float", name="Ceil", kind=int)
@lowers("round.int round.float", name="Round", kind=float)
def rounded(g: Builder, a: Number, name: str, kind: type) -> Any:
    if kind_of(a) is float and (isinstance(a, Scalar) or math.isfinite(a)):
        a = Scalar(g.op(name, _at_run_time(g, a, float).tensor), float)
    return converted(g, a, kind)


@lowers("isnan", name="IsNaN")
@lowers("isinf", name="IsInf")
def classified(g: Builder, a: Number, name: str) -> Any:
    return Scalar(g.op(name, _at_run_time(g, a, float).tensor), bool)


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


@lowers("add len str startswith endswith lower upper")
def on_text(g: Builder, text: str, b: str = "", substr: str = "") -> Any:
    g.refuse("only ASCII text is supported")
