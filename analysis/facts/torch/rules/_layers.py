"""Rules for normalizations, recurrent layers and losses."""

from ... import sizes
from ..arguments import (
    Call,
    Shape,
    Undecided,
    broadcast,
    is_list,
    known,
    shape_of,
    size_along,
    unknown,
    with_size,
)
from ._registry import always, if_float, like, promoted, rule, same, shared, unchanged


@rule("glu")
def gated(call: Call) -> Shape:
    return with_size(call.shape, call[1], sizes.floor_divide(size_along(call.shape, call[1]), 2))


@rule("native_batch_norm _native_batch_norm_legit _native_batch_norm_legit_no_training")
@rule("native_layer_norm native_group_norm")
def normalized(call: Call) -> list[Shape | None]:
    return [call.shape]


@rule("_native_batch_norm_legit_functional", same, like(3), like(3), like(3), like(4))
def normalized_with_statistics(call: Call) -> list[Shape | None]:
    return [call[0].shape, (None,), (None,), call[3].shape, call[4].shape]


@rule("_batch_norm_with_update_functional", same, like(3), like(3), always("u8"), like(3), like(4))
def normalized_with_update(call: Call) -> list[Shape | None]:
    return [call[0].shape, (None,), (None,), (None,), call[3].shape, call[4].shape]


@rule("_weight_norm", shared)
def weight_normalized(call: Call) -> Shape:
    """Some kernels broadcast the scale against the weight, and some do not."""
    shape = call.shape
    if broadcast(shape, shape_of(call[1])) != shape or None in shape:
        raise Undecided
    return shape


rule("_transformer_encoder_layer_fwd")(unchanged)
rule("dequantize", always("f32"))(unchanged)
# The other rules are not made for quantized dtypes, so those stay unknown.
rule("quantize_per_tensor int_repr", lambda call: None)(unchanged)


@rule("_native_multi_head_attention", same, same)
def self_attention(call: Call) -> list[Shape | None]:
    return [call.shape]


def _states(call: Call, count: int, rank: int) -> list[Shape]:
    given = call["hx"] if is_list(call["hx"]) else [call["hx"]] * count
    return [getattr(state, "shape", None) or unknown(rank) for state in given]


@rule("lstm gru rnn_tanh rnn_relu quantized_lstm quantized_gru", *[if_float(same)] * 3)
def recurrent(call: Call) -> list[Shape | None]:
    states, both = _states(call, 2, 3), call["bidirectional"]
    width = sizes.multiply(states[0][2], 1 + both if isinstance(both, bool) else None)
    steps = (call[0].shape or unknown(2 if call.schema.overload == "data" else 3))[:-1]
    return [(*steps, width), *states]


@rule("lstm_cell gru_cell rnn_tanh_cell rnn_relu_cell", *[if_float(same)] * 2)
def cell(call: Call) -> Shape:
    batch, _ = call.shape
    return batch, _states(call, 1, 2)[0][1]


@rule("mse_loss l1_loss smooth_l1_loss kl_div", if_float(promoted(0, 1)))
@rule("poisson_nll_loss", if_float(shared))
@rule("hinge_embedding_loss", if_float(same))
@rule("huber_loss", if_float(shared))
@rule("binary_cross_entropy_with_logits", like(1))
def loss(call: Call) -> Shape:
    return () if known(call["reduction"]) else broadcast(call.shape, shape_of(call[1]))


@rule("binary_cross_entropy soft_margin_loss")
def loss_of_each(call: Call) -> Shape:
    return () if known(call["reduction"]) else call.shape


@rule("margin_ranking_loss", if_float(promoted(0, 1, 2)))
def ranking_loss(call: Call) -> Shape:
    return () if known(call["reduction"]) else broadcast(*map(shape_of, call.arguments[:3]))


@rule("triplet_margin_loss", if_float(lambda c: shared(c) if same(c) == like(2)(c) else None))
def triplet_loss(call: Call) -> Shape:
    return ranking_loss(call)[:-1]


@rule("cosine_embedding_loss", if_float(promoted(0, 1)))
def embedding_loss(call: Call) -> Shape:
    if known(call["reduction"]):
        return ()
    return broadcast(call.shape[:-1], shape_of(call[1])[:-1], shape_of(call[2]))


def _unless_soft(call: Call) -> str | None:
    """Probabilities as the target take part in promotion."""
    return same(call) if like(1)(call) in (same(call), "i64") else None


@rule("nll_loss nll_loss2d nll_loss_nd cross_entropy_loss", _unless_soft)
def class_loss(call: Call) -> Shape:
    shape = () if known(call["reduction"]) else call.shape
    return (shape[0], *shape[2:]) if len(shape) > 1 else ()
