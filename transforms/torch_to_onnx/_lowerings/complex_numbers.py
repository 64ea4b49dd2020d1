"""Complex tensors: making them, taking them apart, and the arithmetic that is not linear.

`_complex_calls` derives the linear operators from their real lowerings.
"""

from ....analysis.facts.torch.promotion import COMPLEX_OF
from .._arithmetic import Operand
from .._builder import Builder
from .._lowering_table import lowers
from .._symbolic import Complex
from .._tensor import Tensor
from .elementwise import div
from .joining import broadcast_tensors, stack
from .promotion import common_dtype, dtype_of
from .sizes import full_like, pick, swap, where
from .transcendental import atan2, hypot


def _tensor_parts(g: Builder, x: Complex) -> tuple[Tensor, Tensor]:
    if not isinstance(x.real, Tensor):
        g.refuse("arithmetic on complex numbers is supported only together with a tensor")
    return x.real, x.imag


def _checked(g: Builder, real: Tensor, imag: Tensor) -> Complex:
    if real.dtype not in COMPLEX_OF:
        g.refuse(f"complex tensors with parts of dtype {real.dtype} are not supported")
    return Complex(real, imag)


@lowers("complex")
def from_parts(g: Builder, real: Tensor, imag: Tensor) -> Complex:
    return _checked(g, *broadcast_tensors(g, [real, imag]))


@lowers("polar")
def polar(g: Builder, length: Tensor, angle: Tensor) -> Complex:
    return _checked(g, length * g.op("Cos", angle), length * g.op("Sin", angle))


@lowers("view_as_complex view_as_complex_copy")
def from_pairs(g: Builder, x: Tensor) -> Complex:
    return _checked(g, pick(x, -1, 0), pick(x, -1, 1))


@lowers("view_as_real view_as_real_copy")
def pairs(g: Builder, x: Complex) -> Tensor:
    return stack(g, list(_tensor_parts(g, x)), -1)


@lowers("real", index=0)
@lowers("imag", index=1)
def part(g: Builder, x: Complex, index: int) -> Tensor:
    return _tensor_parts(g, x)[index]


@lowers("to _to_copy")
def to_real(g: Builder, x: Complex, dtype: int) -> Tensor:
    (real, imag), wanted = _tensor_parts(g, x), dtype_of(dtype, "")
    return real.to("bool") | imag.to("bool") if wanted == "bool" else real.to(wanted)


@lowers("conj _conj conj_physical _conj_physical")
def conjugate(g: Builder, x: Complex) -> Complex:
    real, imag = _tensor_parts(g, x)
    return Complex(real, -imag)


@lowers("mH adjoint")
def adjoint(g: Builder, x: Complex) -> Complex:
    return conjugate(g, Complex(*(swap(part, -1, -2) for part in _tensor_parts(g, x))))


@lowers("ones_like")
def ones_like(g: Builder, x: Complex) -> Complex:
    return Complex(*(full_like(_tensor_parts(g, x)[0], value) for value in (1, 0)))


@lowers("abs absolute prim::abs")
def magnitude(g: Builder, x: Complex) -> Tensor:
    return hypot(g, *_tensor_parts(g, x))


@lowers("angle")
def phase(g: Builder, x: Complex) -> Tensor:
    real, imag = _tensor_parts(g, x)
    return atan2(g, imag, real)


@lowers("exp")
def exp(g: Builder, x: Complex) -> Complex:
    real, imag = _tensor_parts(g, x)
    return polar(g, g.op("Exp", real), imag)


@lowers("log")
def logarithm(g: Builder, x: Complex) -> Complex:
    return Complex(g.op("Log", magnitude(g, x)), phase(g, x))


@lowers("sgn")
def direction(g: Builder, x: Complex) -> Complex:
    length = magnitude(g, x)
    return quotient(g, x, where(length.equals(0), 1, length))


@lowers("div divide true_divide")
def quotient(g: Builder, x: Complex | Tensor, other: Complex | Operand) -> Complex:
    a, b = _tensor_parts(g, x) if isinstance(x, Complex) else (x, 0)
    if not isinstance(other, Complex):
        return _checked(g, div(g, a, other), div(g, g.tensor(b), other))
    dtype = common_dtype(a, other.real)
    a, b, c, d = (g.tensor(each, dtype) for each in (a, b, other.real, other.imag))
    length = hypot(g, c, d)  # Dividing by it twice keeps its square from overflowing.
    c, d = c / length, d / length
    return _checked(g, (a * c + b * d) / length, (b * c - a * d) / length)


@lowers("reciprocal")
def reciprocal(g: Builder, x: Complex) -> Complex:
    return quotient(g, full_like(_tensor_parts(g, x)[0], 1), x)


@lowers("pow")
@lowers("square", exponent=2)
@lowers("sqrt", exponent=0.5)
def power(g: Builder, x: Complex, exponent: float) -> Complex:
    real, imag = _tensor_parts(g, x)
    if exponent == 2:
        return Complex(real * real - imag * imag, real * imag * 2)
    return polar(g, g.op("Pow", magnitude(g, x), exponent), phase(g, x) * exponent)
