"""Rules for matrix products and the layers of networks."""

from typing import Any

from ..arguments import (
    Call,
    Dim,
    Shape,
    Undecided,
    broadcast,
    is_list,
    items_of,
    known,
    shape_of,
    size,
    unknown,
    with_size,
)
from ._registry import index, like, of_list, promoted, rule, same, same_rank, stated

rule("cosine_similarity", promoted(0, 1))(
    lambda call: with_size(broadcast(call.shape, shape_of(call[1])), call["dim"])
)
rule("outer ger", promoted(0, 1))(lambda call: (*call.shape, *shape_of(call[1])))
rule("glu")(lambda call: with_size(call.shape, call[1], None))
rule("grid_sampler")(same_rank)
rule("cdist")(lambda call: unknown(max(len(call.shape), len(shape_of(call[1])))))
rule("im2col")(lambda call: unknown(len(call.shape) - 1))
rule("col2im")(lambda call: unknown(len(call.shape) + 1))


def _multiplied(left: Shape, right: Shape) -> Shape:
    return *broadcast(left[:-2], right[:-2]), *left[-2:-1], *(right[-1:] if right[1:] else ())


rule("matmul linalg_matmul mm bmm mv", stated(same))(lambda c: _multiplied(c.shape, shape_of(c[1])))
rule("addmm baddbmm addmv", stated(like(1)))(lambda c: _multiplied(shape_of(c[1]), shape_of(c[2])))


@rule("linear")
def linear(call: Call) -> Shape:
    shape = _multiplied(call.shape, shape_of(call[1])[::-1])
    return shape if call[2] is None or call[2].rank in (0, 1) else unknown(len(shape))


@rule("einsum", of_list)
def einsum(call: Call) -> Shape:
    equation = call[0]
    if not isinstance(equation, str) or "->" not in equation or "." in equation:
        raise Undecided
    return unknown(len(equation.partition("->")[2].replace(" ", "")))


@rule("scaled_dot_product_attention")
def attention(call: Call) -> Shape:
    query, key, value = call.shape, shape_of(call[1]), shape_of(call[2])
    return *unknown(max(len(query), len(key), len(value)) - 2), query[-2], value[-1]


def _spatial_rank(call: Call) -> int:
    return int(call.schema.kind.removesuffix("_with_indices")[-2])


def _per_axis(value: Any, count: int) -> list[Any]:
    values = value if is_list(value) else [None]
    return values * count if len(values) == 1 else values


def _windows(*numbers: Any) -> Dim:
    if not all(type(number) is int for number in numbers):
        return None
    length, kernel, stride, padding, dilation = numbers
    return (length + 2 * padding - dilation * (kernel - 1) - 1) // stride + 1


@rule("conv1d conv2d conv3d")
def convolved(call: Call) -> Shape:
    count, shape = _spatial_rank(call), call.shape
    weight = call[1].shape or unknown(count + 2)
    steps = (_per_axis(call[name], count) for name in ("stride", "padding", "dilation"))
    sizes = map(_windows, shape[-count:], weight[2:], *steps)
    channels = weight[0] if size(shape[-count - 1]) != 0 else None
    result = (*shape[: -count - 1], channels, *sizes)
    return result if len(result) == len(shape) else unknown(len(shape))


rule("convolution _convolution conv_transpose1d conv_transpose2d conv_transpose3d")(same_rank)


@rule("max_pool1d max_pool2d max_pool3d avg_pool1d avg_pool2d avg_pool3d")
@rule("max_pool1d_with_indices max_pool2d_with_indices max_pool3d_with_indices", same, index)
def pooled(call: Call) -> Shape:
    count, shape = _spatial_rank(call), call.shape
    kernel = call["kernel_size"]
    given = kernel, call["stride"] or kernel, call["padding"], call.get("dilation", [1])
    sizes = tuple(map(_windows, shape[-count:], *(_per_axis(value, count) for value in given)))
    exact = call["ceil_mode"] is False and len(sizes) == count
    return *shape[:-count], *(sizes if exact else unknown(count))


@rule("""
    adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d upsample_nearest1d
    upsample_nearest2d upsample_nearest3d upsample_linear1d upsample_bilinear2d upsample_bicubic2d
    upsample_trilinear3d _upsample_nearest_exact1d _upsample_nearest_exact2d
    _upsample_nearest_exact3d
""")
@rule("adaptive_max_pool1d adaptive_max_pool2d adaptive_max_pool3d", same, index)
def resized(call: Call) -> Shape:
    count = _spatial_rank(call)
    return *call.shape[:-count], *map(size, _per_axis(call["output_size"], count))


rule("__interpolate")(lambda call: (*call.shape[:2], *unknown(len(call.shape) - 2)))


@rule("native_batch_norm _native_batch_norm_legit_no_training")
def normalized(call: Call) -> list[Shape | None]:
    return [call.shape]


@rule("_native_batch_norm_legit_functional", same, like(3), like(3), like(3), like(4))
def normalized_with_statistics(call: Call) -> list[Shape | None]:
    return [call[0].shape, (None,), (None,), call[3].shape, call[4].shape]


@rule("lstm.input gru.input rnn_tanh.input rnn_relu.input", same, same, same)
def recurrent(call: Call) -> Shape:
    return unknown(3)


@rule("lstm_cell gru_cell rnn_tanh_cell rnn_relu_cell", same, same)
def cell(call: Call) -> Shape:
    if len(call.shape) != 2:
        raise Undecided
    return None, None


@rule("mse_loss l1_loss smooth_l1_loss huber_loss kl_div binary_cross_entropy", promoted(0, 1))
def loss(call: Call) -> Shape:
    return () if known(call["reduction"]) else broadcast(call.shape, shape_of(call[1]))


@rule("tensordot")
def contracted(call: Call) -> Shape:
    return unknown(len(call.shape) + len(shape_of(call[1])) - 2 * len(items_of(call[2])))
