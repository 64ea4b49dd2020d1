"""Random numbers, which all come from ONNX's uniform and normal ones."""

import math
from typing import Any

from .._arithmetic import INT_MAX, Int, Number, Operand, Scalar
from .._builder import Builder
from .._control import loop
from .._lowering_table import lowers
from .._symbolic import Ints
from .._tensor import Tensor
from .indexing import searchsorted
from .joining import broadcast_tensors
from .promotion import dtype_of, precise
from .reductions import any_of, argsort, cumsum
from .scalars import converted
from .sizes import cut, full, full_like, sizes, where
from .transcendental import log1p, tan


def _random(kind: str, like: Tensor, dtype: str = "f64") -> Tensor:
    drawn = "f64" if dtype == "f64" else "f32"
    return like.builder.op(f"Random{kind}Like", full_like(like, 0, drawn)).to(dtype)


def _waiting_times(like: Tensor) -> Tensor:
    """Exponentially distributed, with a rate of 1."""
    return -log1p(-_random("Uniform", like))


@lowers("rand", kind="Uniform")
@lowers("randn", kind="Normal")
def random(g: Builder, size: Ints, dtype: int | None, kind: str) -> Tensor:
    return _random(kind, full(g, size, 0, "f32"), dtype_of(dtype, "f32"))


@lowers("rand_like", kind="Uniform")
@lowers("randn_like", kind="Normal")
def random_like(g: Builder, x: Tensor, dtype: int | None, kind: str) -> Tensor:
    return _random(kind, x, dtype_of(dtype, x.dtype))


@lowers("randint_like")
def randint_like(
    g: Builder, x: Tensor, high: Int | Tensor, dtype: int | None, low: Int = 0
) -> Tensor:
    steps = _random("Uniform", x) * (converted(g, high, int) - low)
    return (steps.to("i64") + low).to(dtype_of(dtype, x.dtype))


@lowers("randint")
def randint(g: Builder, high: Int, size: Ints, dtype: int | None, low: Int = 0) -> Tensor:
    return randint_like(g, full(g, size, 0, "i64"), high, dtype, low)


@lowers("randperm")
def randperm(g: Builder, n: Int, dtype: int | None) -> Tensor:
    keys = _random("Uniform", full(g, [n], 0, "f64"))
    return argsort(g, keys, 0, False).to(dtype_of(dtype, "i64"))


@lowers("uniform")
def uniform(g: Builder, x: Tensor, from_: Number = 0, to: Number = 1) -> Tensor:
    return _random("Uniform", x, precise(x).dtype) * (to - from_) + from_


@lowers("rrelu")
def random_slopes(g: Builder, x: Tensor, lower: Number, upper: Number, training: bool) -> Tensor:
    """The form outside training is among the activations."""
    return where(x > 0, x, x * uniform(g, x, lower, upper).to(x.dtype))


@lowers("normal_functional")
def normal_like(g: Builder, x: Tensor, mean: Operand, std: Operand) -> Tensor:
    return _random("Normal", x, x.dtype) * g.tensor(std, x.dtype) + g.tensor(mean, x.dtype)


@lowers("normal")
def normal(
    g: Builder, mean: Operand, std: Operand, size: Ints | None = None, dtype: int | None = None
) -> Tensor:
    given = [each for each in (mean, std) if isinstance(each, Tensor)]
    like = (
        broadcast_tensors(g, given)[0] if size is None else full(g, size, 0, dtype_of(dtype, "f32"))
    )
    return normal_like(g, like, mean, std)


@lowers("log_normal")
def log_normal(g: Builder, x: Tensor, mean: Number, std: Number) -> Tensor:
    return g.op("Exp", normal_like(g, precise(x), mean, std))


@lowers("exponential")
def exponential(g: Builder, x: Tensor, lambd: Number) -> Tensor:
    return _waiting_times(x) / lambd


@lowers("geometric")
def geometric(g: Builder, x: Tensor, p: Number) -> Tensor:
    return g.op("Floor", _waiting_times(x) / -log1p(-g.tensor(p, "f64"))) + 1


@lowers("cauchy")
def cauchy(g: Builder, x: Tensor, median: Number, sigma: Number) -> Tensor:
    return tan(g, (_random("Uniform", x) - 0.5) * math.pi) * sigma + median


@lowers("poisson")
def poisson(g: Builder, x: Tensor) -> Tensor:
    """Counts arrivals until the time is up, so it takes about as many turns as the largest rate."""

    def wait(turn: Scalar, carried: tuple[Tensor, Tensor]) -> Any:
        left = carried[0] - _waiting_times(x)
        return Scalar(any_of(g, left > 0), bool), (left, carried[1] + (left > 0).to("f64"))

    return loop(g, INT_MAX, True, (x.to("f64"), full_like(x, 0, "f64")), wait)[1]


@lowers("bernoulli")
def bernoulli(g: Builder, x: Tensor, p: Operand | None = None) -> Tensor:
    return _random("Uniform", x) < g.tensor(x if p is None else p, "f64")


@lowers("native_dropout")
def native_dropout(g: Builder, x: Tensor, p: Number, train: bool | None) -> tuple[Tensor, Tensor]:
    if train is False:
        return x, full_like(x, True, "bool")
    kept, y = bernoulli(g, x, 1 - p), precise(x)
    return y * where(kept, 1 / g.tensor(1 - p, y.dtype), 0), kept


@lowers("multinomial")
def multinomial(g: Builder, x: Tensor, num_samples: Int, replacement: bool) -> Tensor:
    x = x.to("f64")
    if replacement:
        ends = cumsum(g, x, -1)
        shares = _random("Uniform", full(g, [*sizes(x, 0, -1), num_samples], 0, "f64"))
        return searchsorted(g, ends, shares * cut(ends, -1, -1, None), False, True, None)
    # Each outcome waits for a time that has its weight as the rate, and the first to come win.
    times = -g.op("Log", _random("Uniform", x)) / x
    return g.ops("TopK", 2, times, [num_samples], axis=-1, largest=0)[1]
