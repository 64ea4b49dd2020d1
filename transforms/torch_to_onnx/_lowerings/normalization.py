"""Batch, layer, group and instance normalization."""

from typing import Any

import numpy as np

from .._arithmetic import Int, Number
from .._builder import Builder, numpy_dtype
from .._lowering_table import lowers
from .._tensor import Tensor
from .promotion import precise
from .reductions import mean, norm, reduce
from .sizes import (
    along,
    axis,
    flat,
    full,
    full_like,
    product,
    reshape,
    reshape_like,
    size,
    sizes,
    squeeze,
)


def _standardized(g: Builder, x: Tensor, dims: list[int], eps: Number) -> tuple[Tensor, ...]:
    """The result, the mean and the variance, whose reduced axes are kept."""
    x = precise(x)
    center = mean(g, x, dims, True)
    deviation = x - center
    variance = mean(g, deviation * deviation, dims, True)
    return deviation / g.op("Sqrt", variance + eps), center, variance


def _by_channel(x: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    x = x if weight is None else x * along(weight.to(x.dtype), x, 1)
    return x if bias is None else x + along(bias.to(x.dtype), x, 1)


def _channels(x: Tensor) -> Tensor:
    """`x` as batch, channels and one more axis."""
    return reshape(x, [size(x, 0), size(x, 1), product(sizes(x, 2))])


@lowers("batch_norm")
def batch_norm(
    g: Builder,
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    training: bool,
    momentum: Number,
    eps: Number,
) -> Tensor:
    if x.rank == 1:  # PyTorch takes a vector only if it is empty.
        return x
    if training and (running_mean is not None or running_var is not None):
        g.refuse("it writes its running statistics")
    if running_mean is None or running_var is None:
        result = _standardized(g, _channels(x), [0, 2], eps)[0]
        return reshape_like(_by_channel(result, weight, bias), x)
    weight = full_like(running_mean, 1) if weight is None else weight
    bias = full_like(running_mean, 0) if bias is None else bias
    x = x.to(running_mean.dtype)
    if isinstance(eps, float) and x.dtype != "f64":
        return g.op("BatchNormalization", x, weight, bias, running_mean, running_var, epsilon=eps)
    scale = weight / g.op("Sqrt", running_var + eps)
    return _by_channel(x - along(running_mean, x, 1), scale, bias)


def _statistics(
    g: Builder, x: Tensor, dims: list[int], eps: Number, *parameters: Tensor | None
) -> list[Tensor]:
    """The mean, and one over the deviation. They have the dtype of the parameters, if any."""
    _, center, variance = _standardized(g, x, dims, eps)
    dtype = next((each.dtype for each in parameters if each is not None), x.dtype)
    return [center.to(dtype), (1 / g.op("Sqrt", variance + eps)).to(dtype)]


@lowers("native_batch_norm")
@lowers("_native_batch_norm_legit.no_stats", running_mean=None, running_var=None)
@lowers("_native_batch_norm_legit_no_training", training=False)
def native_batch_norm(
    g: Builder,
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    training: bool,
    momentum: Number,
    eps: Number,
) -> Any:
    result = batch_norm(g, x, weight, bias, running_mean, running_var, training, momentum, eps)
    found = _statistics(g, _channels(x), [0, 2], eps, weight, bias, running_mean)
    return result, *(flat(each) if training else full(g, [0], 0, each.dtype) for each in found)


@lowers("_native_batch_norm_legit_functional")
def batch_norm_with_statistics(
    g: Builder,
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor,
    running_var: Tensor,
    training: bool,
    momentum: Number,
    eps: Number,
) -> Any:
    running = running_mean, running_var
    if not training:
        return *native_batch_norm(g, x, weight, bias, *running, False, momentum, eps), *running
    channels = _channels(x)
    result, center, variance = _standardized(g, channels, [0, 2], eps)
    center, variance = reshape(center, [-1]), reshape(variance, [-1])
    count = size(channels, 0) * size(channels, 2)
    observed = center, variance * count / (count - 1)
    updated = (
        old.to(new.dtype) * (1 - momentum) + new * momentum for old, new in zip(running, observed)
    )
    result = reshape_like(_by_channel(result, weight, bias), x)
    return result, center, 1 / g.op("Sqrt", variance + eps), *updated


@lowers("_batch_norm_with_update_functional")
def batch_norm_with_update(
    g: Builder,
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor,
    running_var: Tensor,
    momentum: Number,
    eps: Number,
) -> Any:
    running = running_mean, running_var
    found = batch_norm_with_statistics(g, x, weight, bias, *running, True, momentum, eps)
    return *found[:3], full(g, [0], 0, "u8"), *found[3:]


@lowers("group_norm")
def group_norm(
    g: Builder, x: Tensor, num_groups: Int, weight: Tensor | None, bias: Tensor | None, eps: Number
) -> Tensor:
    groups = reshape(x, [size(x, 0), num_groups, product(sizes(x, 1)) // num_groups])
    if isinstance(eps, float) and x.dtype != "f64":
        ones, zeros = (full(g, [num_groups], value, x.dtype) for value in (1, 0))
        result = g.op("InstanceNormalization", groups, ones, zeros, epsilon=eps)
    else:
        result = _standardized(g, groups, [2], eps)[0]
    return _by_channel(reshape_like(result, x), weight, bias)


@lowers("native_group_norm")
def native_group_norm(
    g: Builder,
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    N: Int,
    C: Int,
    HxW: Int,
    group: Int,
    eps: Number,
) -> Any:
    found = _statistics(g, reshape(x, [N, group, C // group * HxW]), [2], eps, weight, bias)
    return group_norm(g, x, group, weight, bias, eps), *(squeeze(each, 2) for each in found)


@lowers("instance_norm")
def instance_norm(
    g: Builder,
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    use_input_stats: bool,
    momentum: Number,
    eps: Number,
) -> Tensor:
    if not use_input_stats or running_mean is not None or running_var is not None:
        statistics = running_mean, running_var
        return batch_norm(g, x, weight, bias, *statistics, use_input_stats, momentum, eps)
    is_plain = isinstance(eps, float) and x.dtype != "f64" and (x.rank or 0) > 2
    if is_plain and weight is not None and bias is not None and weight.dtype == x.dtype:
        return g.op("InstanceNormalization", x, weight, bias, epsilon=eps)
    return group_norm(g, x, size(x, 1), weight, bias, eps)


@lowers("layer_norm")
def layer_norm(
    g: Builder,
    x: Tensor,
    normalized_shape: list[Int],
    weight: Tensor | None,
    bias: Tensor | None,
    eps: Number,
) -> Tensor:
    count = len(normalized_shape)
    if isinstance(eps, float) and x.dtype != "f64":
        weight = full(g, normalized_shape, 1, x.dtype) if weight is None else weight
        bias = None if bias is None else bias.to(weight.dtype)
        return g.op(
            "LayerNormalization", x.to(weight.dtype), weight, bias, axis=-count, epsilon=eps
        )
    result = _standardized(g, x, list(range(-count, 0)), eps)[0]
    result = result if weight is None else result * weight.to(result.dtype)
    return result if bias is None else result + bias.to(result.dtype)


@lowers("native_layer_norm")
def native_layer_norm(
    g: Builder,
    x: Tensor,
    normalized_shape: list[Int],
    weight: Tensor | None,
    bias: Tensor | None,
    eps: Number,
) -> Any:
    result = layer_norm(g, x, normalized_shape, weight, bias, eps).to(x.dtype)
    return result, *_statistics(g, x, list(range(-len(normalized_shape), 0)), eps, weight, bias)


@lowers("rms_norm")
def rms_norm(
    g: Builder, x: Tensor, normalized_shape: list[Int], weight: Tensor | None, eps: Number | None
) -> Tensor:
    y = precise(x)
    eps = float(np.finfo(numpy_dtype(y.dtype)).eps) if eps is None else eps
    square = reduce("ReduceMean", y * y, list(range(-len(normalized_shape), 0)), True)
    y = y / g.op("Sqrt", square + eps)
    return (y if weight is None else y * weight.to(y.dtype)).to(x.dtype)


@lowers("_weight_norm")
def weight_norm(builder: Builder, v: Tensor, g: Tensor, dim: int) -> Tensor:
    """A `dim` of -1 stands for no axis. Other negative ones count from the end."""
    others = [each for each in range(v.ndim) if dim == -1 or each != axis(v, dim)]
    length = norm(builder, v, 2, others, dim != -1) if others else builder.op("Abs", v)
    lies_along = g.rank == v.ndim and all(g.dims[each] == 1 for each in others)
    if dim in (0, v.ndim - 1) and not lies_along:
        g = along(flat(g), v, dim)  # PyTorch's kernel for these axes ignores the shape of `g`.
    return v * (g / length.to(g.dtype))
