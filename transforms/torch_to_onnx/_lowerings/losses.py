"""Loss functions, which a model may compute beside its predictions."""

from .._arithmetic import Int, Number
from .._builder import Builder
from .._lowering_table import lowers
from .._tensor import Tensor
from .activations import log_sigmoid
from .promotion import precise, promoted
from .reductions import mean, reduce
from .sizes import pick, squeeze, unsqueeze, where
from .transcendental import xlogy

_NONE, _MEAN = 0, 1
_LEAST_LOG = -100


def _reduced(g: Builder, losses: Tensor, reduction: int) -> Tensor:
    if reduction == _NONE:
        return losses
    return mean(g, losses) if reduction == _MEAN else reduce("ReduceSum", losses)


def _errors(g: Builder, x: Tensor, target: Tensor) -> Tensor:
    a, b = map(precise, promoted(g, x, target))
    return g.op("Abs", a - b)


@lowers("mse_loss")
def mse_loss(g: Builder, x: Tensor, target: Tensor, reduction: int) -> Tensor:
    errors = _errors(g, x, target)
    return _reduced(g, errors * errors, reduction)


@lowers("smooth_l1_loss")
@lowers("l1_loss", beta=0)
def smooth_l1_loss(g: Builder, x: Tensor, target: Tensor, reduction: int, beta: Number) -> Tensor:
    errors = _errors(g, x, target)
    if beta != 0:
        errors = where(errors < beta, errors * errors * 0.5 / beta, errors - 0.5 * beta)
    return _reduced(g, errors, reduction)


@lowers("huber_loss")
def huber_loss(g: Builder, x: Tensor, target: Tensor, reduction: int, delta: Number) -> Tensor:
    return smooth_l1_loss(g, x, target, reduction, delta) * delta


@lowers("kl_div")
def kl_div(g: Builder, x: Tensor, target: Tensor, reduction: int, log_target: bool) -> Tensor:
    a, b = map(precise, promoted(g, x, target))
    losses = g.op("Exp", b) * (b - a) if log_target else xlogy(g, b, b) - b * a
    return _reduced(g, losses, reduction)


@lowers("binary_cross_entropy")
def binary_cross_entropy(
    g: Builder, x: Tensor, target: Tensor, weight: Tensor | None, reduction: int
) -> Tensor:
    a, b = map(precise, promoted(g, x, target))
    hit, miss = (g.op("Max", g.op("Log", p), _LEAST_LOG) for p in (a, 1 - a))
    losses = (b - 1) * miss - b * hit
    return _reduced(g, losses if weight is None else losses * weight.to(a.dtype), reduction)


@lowers("binary_cross_entropy_with_logits")
def binary_cross_entropy_with_logits(
    g: Builder,
    x: Tensor,
    target: Tensor,
    weight: Tensor | None,
    pos_weight: Tensor | None,
    reduction: int,
) -> Tensor:
    dtype, x = target.dtype, precise(x)
    target, fit = target.to(x.dtype), log_sigmoid(g, x)
    fit = fit if pos_weight is None else fit * ((pos_weight.to(x.dtype) - 1) * target + 1)
    losses = (1 - target) * x - fit
    return _reduced(g, losses if weight is None else losses * weight.to(x.dtype), reduction).to(
        dtype
    )


@lowers("nll_loss_nd nll_loss nll_loss2d")
def nll_loss(
    g: Builder, x: Tensor, target: Tensor, weight: Tensor | None, reduction: int, ignore_index: Int
) -> Tensor:
    y, target, dim = precise(x), target.to("i64"), min(x.ndim - 1, 1)
    if x.ndim == 1 and target.ndim == 1:
        target = squeeze(target, 0)
    ignored = target.equals(ignore_index)
    classes = where(ignored, 0, target)
    losses = -squeeze(g.op("GatherElements", y, unsqueeze(classes, dim), axis=dim), dim)
    shares = (~ignored).to(y.dtype)
    shares = shares if weight is None else shares * pick(weight.to(y.dtype), 0, classes)
    losses = where(ignored, 0, losses * shares)
    if reduction == _MEAN:
        return (reduce("ReduceSum", losses) / reduce("ReduceSum", shares)).to(x.dtype)
    return _reduced(g, losses, reduction).to(x.dtype)


@lowers("cross_entropy_loss")
def cross_entropy(
    g: Builder, x: Tensor, target: Tensor, weight: Tensor | None, reduction: int, ignore_index: Int
) -> Tensor:
    if target.is_float:
        g.refuse("only class indices are supported as targets")
    scores = g.op("LogSoftmax", x, axis=min(x.ndim - 1, 1))
    return nll_loss(g, scores, target, weight, reduction, ignore_index)
