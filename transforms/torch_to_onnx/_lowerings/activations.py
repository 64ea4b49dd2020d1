"""Activation functions, softmax and dropout."""

from .._arithmetic import Number
from .._builder import Builder
from .._lowering_table import lowers
from .._tensor import Tensor
from .elementwise import clamp
from .promotion import dtype_of, precise
from .sizes import along, axis, flat, full, full_like, reshape, sizes, where, with_an_axis
from .transcendental import expm1, log1p


@lowers("relu")
def relu(g: Builder, x: Tensor) -> Tensor:
    return g.op("Relu", x) if x.is_float else g.op("Max", x, 0)


@lowers("hardtanh")
@lowers("relu6", min_val=0, max_val=6)
def hardtanh(g: Builder, x: Tensor, min_val: Number, max_val: Number) -> Tensor:
    if not x.is_float and not (isinstance(min_val, int) and isinstance(max_val, int)):
        return clamp(g, x, g.tensor(min_val, x.dtype), g.tensor(max_val, x.dtype))
    return clamp(g, x, min_val, max_val)


@lowers("leaky_relu")
def leaky_relu(g: Builder, x: Tensor, negative_slope: Number) -> Tensor:
    if isinstance(negative_slope, int | float) and x.dtype != "f64":
        return g.op("LeakyRelu", x, alpha=float(negative_slope))
    x = precise(x)
    return where(x > 0, x, x * negative_slope)


@lowers("rrelu")
def rrelu(g: Builder, x: Tensor, lower: Number, upper: Number) -> Tensor:
    return leaky_relu(g, x, (lower + upper) / 2)


@lowers("prelu")
def prelu(g: Builder, x: Tensor, weight: Tensor) -> Tensor:
    is_shared = weight.shape in ((), (1,)) or x.ndim < 2
    slope = reshape(weight, []) if is_shared else along(flat(weight), x, 1)
    return where(x > 0, x, x * slope) if x.dtype == "f64" else g.op("PRelu", x, slope)


@lowers("elu")
@lowers("selu", alpha=1.6732632423543772, scale=1.0507009873554805, input_scale=1)
def elu(g: Builder, x: Tensor, alpha: float, scale: float, input_scale: float) -> Tensor:
    if input_scale != 1 or x.dtype == "f64":
        x = precise(x)
        return where(x > 0, x, expm1(x * input_scale) * alpha) * scale
    if scale == 1:
        return g.op("Elu", x, alpha=float(alpha))
    return g.op("Selu", x, alpha=float(alpha), gamma=float(scale))


@lowers("celu")
def celu(g: Builder, x: Tensor, alpha: float) -> Tensor:
    return elu(g, x, alpha, 1, 1 / alpha) if alpha else g.refuse("`alpha` is zero")


@lowers("gelu")
def gelu(g: Builder, x: Tensor, approximate: str) -> Tensor:
    if approximate not in ("none", "tanh"):
        g.refuse(f"there is no approximation {approximate!r}")
    return g.op("Gelu", x, approximate=None if approximate == "none" else approximate)


@lowers("silu")
def silu(g: Builder, x: Tensor) -> Tensor:
    return x * g.op("Sigmoid", x)


@lowers("softplus")
def softplus(g: Builder, x: Tensor, beta: Number = 1, threshold: Number = 20) -> Tensor:
    if x.dtype != "f64" and (beta, threshold) == (1, 20):
        return g.op("Softplus", x)
    x = precise(x)
    return where(x * beta > threshold, x, log1p(g.op("Exp", x * beta)) / beta)


@lowers("mish")
def mish(g: Builder, x: Tensor) -> Tensor:
    return x * g.op("Tanh", softplus(g, x))


@lowers("log_sigmoid")
def log_sigmoid(g: Builder, x: Tensor) -> Tensor:
    x = precise(x)
    return g.op("Min", x, 0) - log1p(g.op("Exp", -g.op("Abs", x)))


@lowers("hardsigmoid")
def hardsigmoid(g: Builder, x: Tensor) -> Tensor:
    if x.dtype == "f64":
        return g.op("Clip", x + 3, 0, 6) / 6
    return g.op("HardSigmoid", x, alpha=1 / 6, beta=0.5)


@lowers("hardswish")
def hardswish(g: Builder, x: Tensor) -> Tensor:
    return x * hardsigmoid(g, x)


@lowers("threshold")
def threshold(g: Builder, x: Tensor, threshold: Number, value: Number) -> Tensor:
    return where(x <= threshold, value, x)


@lowers("hardshrink")
def hardshrink(g: Builder, x: Tensor, lambd: Number) -> Tensor:
    return where(g.op("Abs", x) <= lambd, 0, x)


@lowers("softshrink")
def softshrink(g: Builder, x: Tensor, lambd: Number) -> Tensor:
    return where(x > lambd, x - lambd, where(x < 0 - lambd, x + lambd, x * 0))


@lowers("glu")
def glu(g: Builder, x: Tensor, dim: int) -> Tensor:
    values, gates = g.ops("Split", 2, x, axis=axis(x, dim), num_outputs=2)
    return values * g.op("Sigmoid", gates)


@lowers("softmax special_softmax", kind="Softmax")
@lowers("log_softmax special_log_softmax", kind="LogSoftmax")
def softmax(g: Builder, x: Tensor, dim: int, dtype: int | None, kind: str) -> Tensor:
    return with_an_axis(x.to(dtype_of(dtype, x.dtype)), lambda x: g.op(kind, x, axis=axis(x, dim)))


@lowers("dropout")
def dropout(g: Builder, x: Tensor, p: Number, train: bool) -> Tensor:
    if not train or p == 0:
        return x
    if p == 1:
        return x * 0
    x = precise(x)
    kept = g.op("RandomUniformLike", full_like(x, 0)) >= p
    return x * kept.to(x.dtype) / (1 - p)


@lowers("feature_dropout")
def feature_dropout(g: Builder, x: Tensor, p: Number, train: bool) -> Tensor:
    if not train or p == 0:
        return x
    channels = full(g, [*sizes(x, 0, 2), *[1] * (x.ndim - 2)], 1, precise(x).dtype)
    return precise(x) * dropout(g, channels, p, train)


@lowers("alpha_dropout feature_alpha_dropout")
def other_dropout(g: Builder, x: Tensor, p: Number, train: bool) -> Tensor:
    return x if not train or p == 0 else g.refuse("only evaluation mode is supported")
