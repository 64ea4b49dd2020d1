"""Roots, exponentials, logarithms and trigonometry."""

import math
from collections.abc import Callable

from .._arithmetic import Operand
from .._builder import Builder
from .._lowering_table import lowers
from .._tensor import Tensor
from .promotion import as_float, precise, promoted
from .sizes import is_nan, where

for _names in [
    "sqrt",
    "exp",
    "log",
    "sin",
    "cos",
    "sinh",
    "cosh",
    "tanh",
    "reciprocal",
    "erf special_erf",
    "sigmoid special_expit",
    "asin arcsin",
    "acos arccos",
    "atan arctan",
    "asinh arcsinh",
    "acosh arccosh",
    "atanh arctanh",
]:

    @lowers(_names, kind=_names.split()[0].capitalize())
    def real_function(g: Builder, x: Tensor, kind: str) -> Tensor:
        return g.op(kind, as_float(x))


def log1p(x: Tensor) -> Tensor:
    """Dividing by what was really added to 1 cancels the error of that sum."""
    g, total = x.builder, x + 1
    corrected = g.op("Log", total) * (x / (total - 1))
    return where(total.equals(1) | x.equals(math.inf), x, corrected)


def expm1(x: Tensor) -> Tensor:
    g = x.builder
    half = g.op("Tanh", x * 0.5)
    return where(g.op("Abs", x) < 0.5, 2 * half / (1 - half), g.op("Exp", x) - 1)


def _sinc(x: Tensor) -> Tensor:
    return where(x.equals(0), 1, x.builder.op("Sin", x * math.pi) / (x * math.pi))


def damped_bessel(x: Tensor) -> Tensor:
    """`exp(-|x|) I0(x)` in float64: its power series up to 16, and its asymptotic one beyond."""
    g = x.builder
    x = g.op("Abs", x.to("f64"))
    near = far = g.tensor(1.0)
    for k in range(30, 0, -1):
        near = 1 + near * (x * x) / (4 * k * k)
    for k in range(16, 0, -1):
        far = 1 + far / x * ((2 * k - 1) ** 2 / (8 * k))
    return where(x < 16, near * g.op("Exp", -x), far / g.op("Sqrt", x * (2 * math.pi)))


_FORMULAS: dict[str, Callable[[Tensor], Tensor]] = {
    "rsqrt": lambda x: x.builder.op("Reciprocal", x.builder.op("Sqrt", x)),
    "exp2 special_exp2": lambda x: x.builder.op("Pow", 2, x),
    "log2": lambda x: x.builder.op("Log", x) / math.log(2),
    "log10": lambda x: x.builder.op("Log", x) / math.log(10),
    "erfc special_erfc": lambda x: 1 - x.builder.op("Erf", x),
    "deg2rad": lambda x: x * (math.pi / 180),
    "rad2deg": lambda x: x * (180 / math.pi),
    "log1p special_log1p": log1p,
    "expm1 special_expm1": expm1,
    "sinc special_sinc": _sinc,
    "special_ndtr": lambda x: (1 + x.builder.op("Erf", x * math.sqrt(0.5))) * 0.5,
    "special_entr": lambda x: where(x < 0, -math.inf, -xlogy(x.builder, x, x)),
    "special_i0e": damped_bessel,
    "i0 special_i0": lambda x: (
        damped_bessel(x) * x.builder.op("Exp", x.builder.op("Abs", x.to("f64")))
    ),
}
for _names, _formula in _FORMULAS.items():

    @lowers(_names, formula=_formula)
    def by_formula(g: Builder, x: Tensor, formula: Callable[[Tensor], Tensor]) -> Tensor:
        return formula(precise(x))


@lowers("logit special_logit")
def logit(g: Builder, x: Tensor, eps: float | None) -> Tensor:
    x = precise(x)
    x = x if eps is None or eps < 0 else where(x < eps, eps, where(x > 1 - eps, 1 - eps, x))
    return g.op("Log", x / (1 - x))


def _floats(g: Builder, x: Operand, other: Operand) -> list[Tensor]:
    return list(map(precise, promoted(g, x, other, floating=True)))


def _has_sign(x: Tensor) -> Tensor:
    return (x < 0) | (1 / x < 0)


@lowers("atan2 arctan2")
def atan2(g: Builder, y: Tensor, other: Tensor) -> Tensor:
    y, x = _floats(g, y, other)
    rise, run = g.op("Abs", y), g.op("Abs", x)
    slope = where(rise.equals(run), (rise > 0).to(y.dtype), rise / run)
    angle = g.op("Atan", slope)
    angle = where(_has_sign(x), math.pi - angle, angle)
    return where(_has_sign(y), -angle, angle)


@lowers("tan")
def tan(g: Builder, x: Tensor) -> Tensor:
    return g.op("Sin", x) / g.op("Cos", x) if x.dtype == "f64" else g.op("Tan", as_float(x))


@lowers("signbit")
def signbit(g: Builder, x: Tensor) -> Tensor:
    return _has_sign(precise(x))


@lowers("heaviside")
def heaviside(g: Builder, x: Tensor, values: Tensor) -> Tensor:
    return where(x.equals(0), values, (x > 0).to(x.dtype))


@lowers("copysign")
def copysign(g: Builder, x: Tensor, other: Operand) -> Tensor:
    a, b = _floats(g, x, other)
    return g.op("Abs", a) * (1 - 2 * _has_sign(b).to(a.dtype))


@lowers("hypot")
def hypot(g: Builder, x: Tensor, other: Tensor) -> Tensor:
    a, b = (g.op("Abs", each) for each in _floats(g, x, other))
    large, small = g.op("Max", a, b), g.op("Min", a, b)
    ratio = where(large.equals(small), 1, small / large)
    infinite = a.equals(math.inf) | b.equals(math.inf)
    return where(infinite, math.inf, large * g.op("Sqrt", 1 + ratio * ratio))


@lowers("logaddexp")
def logaddexp(g: Builder, x: Tensor, other: Tensor) -> Tensor:
    a, b = _floats(g, x, other)
    gap = where(a.equals(b), 0, g.op("Abs", a - b))
    return g.op("Max", a, b) + log1p(g.op("Exp", -gap))


@lowers("xlogy special_xlogy")
def xlogy(g: Builder, x: Operand, other: Operand) -> Tensor:
    a, b = _floats(g, x, other)
    return where(a.equals(0) & ~is_nan(b), 0, a * g.op("Log", b))


@lowers("special_xlog1py")
def xlog1py(g: Builder, x: Operand, other: Operand) -> Tensor:
    a, b = _floats(g, x, other)
    return where(a.equals(0) & ~is_nan(b), 0, a * log1p(b))
