"""Loss functions, which a model may compute beside its predictions."""

import math

from .._arithmetic import Int, Number
from .._builder import Builder
from .._lowering_table import lowers
from .._tensor import Tensor
from .activations import log_sigmoid
from .elementwise import mul, sub
from .linear_algebra import pairwise_distance
from .promotion import as_float, precise, promoted
from .reductions import mean, reduce
from .sizes import along, full_like, pick, size, squeeze, unsqueeze, where
from .transcendental import xlogy

_NONE, _MEAN, _SUM = range(3)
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
    losses = losses if weight is None else losses * weight.to(x.dtype)
    return _reduced(g, losses, reduction).to(dtype)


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
    g: Builder,
    x: Tensor,
    target: Tensor,
    weight: Tensor | None,
    reduction: int,
    ignore_index: Int,
    label_smoothing: float,
) -> Tensor:
    dim = min(x.ndim - 1, 1)
    scores = g.op("LogSoftmax", x, axis=dim)
    weighted = scores if weight is None else mul(g, scores, along(weight, x, dim))
    even = g.tensor(label_smoothing / size(x, dim)) if label_smoothing else None
    if target.is_float:
        shares = target if even is None else target * (1 - label_smoothing) + even.to(target.dtype)
        return _reduced(g, -reduce("ReduceSum", mul(g, weighted, shares), dim), reduction)
    loss = nll_loss(g, scores, target, weight, reduction, ignore_index)
    if even is None:
        return loss
    # The smoothed part is reduced with the weights of the targets, but not multiplied by them.
    ignored = target.to("i64").equals(ignore_index)
    spread = where(ignored, 0, -reduce("ReduceSum", weighted, dim))
    spread = spread if reduction == _NONE else reduce("ReduceSum", spread)
    if reduction == _MEAN:
        spread = spread / nll_loss(g, full_like(x, -1), target, weight, _SUM, ignore_index)
    return loss * (1 - label_smoothing) + spread * even.to(spread.dtype)


@lowers("soft_margin_loss")
def soft_margin_loss(g: Builder, x: Tensor, target: Tensor, reduction: int) -> Tensor:
    return _reduced(g, -log_sigmoid(g, mul(g, x, target)), reduction)


def _hinge(x: Tensor) -> Tensor:
    return x.builder.op("Max", x, 0)


@lowers("margin_ranking_loss")
def margin_ranking_loss(
    g: Builder, x: Tensor, input2: Tensor, target: Tensor, margin: Number, reduction: int
) -> Tensor:
    lead = as_float(mul(g, sub(g, x, input2, 1), target))
    return _reduced(g, _hinge(margin - lead), reduction)


@lowers("hinge_embedding_loss")
def hinge_embedding_loss(
    g: Builder, x: Tensor, target: Tensor, margin: Number, reduction: int
) -> Tensor:
    if not x.is_float:
        g.refuse("only floats are supported")
    signs = precise(target)
    losses = where(signs.equals(1), 0, _hinge(margin - x)) + where(signs.equals(-1), 0, x)
    return _reduced(g, losses, reduction)


@lowers("cosine_embedding_loss")
def cosine_embedding_loss(
    g: Builder, x: Tensor, input2: Tensor, target: Tensor, margin: Number, reduction: int
) -> Tensor:
    (a, b), signs = promoted(g, x, input2, floating=True), precise(target)
    ab, aa, bb = (reduce("ReduceSum", each, target.ndim) for each in (a * b, a * a, b * b))
    cosine = ab / g.op("Sqrt", (aa + 1e-12) * (bb + 1e-12))
    apart = where(signs.equals(-1), _hinge(cosine - margin), 0)
    return _reduced(g, where(signs.equals(1), 1 - cosine, apart), reduction)


@lowers("triplet_margin_loss")
def triplet_margin_loss(
    g: Builder,
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: Number,
    p: float,
    eps: Number,
    swap: bool,
    reduction: int,
) -> Tensor:
    a, b, c = promoted(g, anchor, positive, negative)
    near, far = (pairwise_distance(g, a, other, p, eps, False) for other in (b, c))
    far = g.op("Min", far, pairwise_distance(g, b, c, p, eps, False)) if swap else far
    return _reduced(g, _hinge(near + margin - far), reduction)


@lowers("poisson_nll_loss")
def poisson_nll_loss(
    g: Builder, x: Tensor, target: Tensor, log_input: bool, full: bool, eps: Number, reduction: int
) -> Tensor:
    x, n = promoted(g, x, target, floating=True)
    losses = g.op("Exp", x) - n * x if log_input else x - n * g.op("Log", x + eps)
    stirling = n * g.op("Log", n) - n + 0.5 * g.op("Log", n * (2 * math.pi))
    return _reduced(g, losses + where(n <= 1, 0, stirling) if full else losses, reduction)
