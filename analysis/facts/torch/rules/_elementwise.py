"""Rules for operators that keep or broadcast the shapes of their arguments."""

from ..arguments import Call, Shape, broadcast, known, shape_of
from ..promotion import FLOATS, INTEGERS, result_type, to_float
from ._registry import (
    boolean,
    floating,
    if_float,
    like,
    promoted,
    real,
    rule,
    same,
    stated,
    unchanged,
)

rule("""
    neg negative positive ceil floor round trunc fix frac sign sgn bitwise_not relu relu6 elu selu
    celu gelu silu mish hardtanh hardsigmoid hardswish hardshrink softshrink softplus leaky_relu
    log_sigmoid threshold prelu rrelu nan_to_num clone contiguous detach alias prim::data data cpu
    lift_fresh lift_fresh_copy alias_copy detach_copy resolve_conj resolve_neg dropout
    feature_dropout alpha_dropout feature_alpha_dropout tril triu flip fliplr flipud roll copy fill
    zero index_put _unsafe_index_put index_add index_copy index_fill scatter scatter_add
    scatter_reduce select_scatter slice_scatter diagonal_scatter as_strided_scatter put batch_norm
    instance_norm layer_norm group_norm channel_shuffle bernoulli logcumsumexp normal_functional
    uniform conj rms_norm conj_physical _conj_physical _conj index_reduce renorm embedding_renorm
    msort log_normal exponential geometric cauchy poisson fake_quantize_per_tensor_affine
    fake_quantize_per_channel_affine linalg_inv inverse linalg_matrix_power matrix_power
""")(unchanged)
rule("abs absolute prim::abs real", real)(unchanged)
rule(
    """
    sqrt rsqrt reciprocal exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh
    tanh asinh acosh atanh arcsin arccos arctan arcsinh arccosh arctanh sigmoid special_expit logit
    erf erfc erfinv special_erf special_erfc sinc deg2rad rad2deg lgamma digamma special_log1p
    special_expm1 special_exp2 special_sinc special_logit special_ndtr special_entr special_i0e
    special_i0 i0 angle
    """,
    floating,
)(unchanged)
rule("isnan isinf isfinite isposinf isneginf signbit logical_not isin isreal", boolean)(unchanged)
rule("softmax log_softmax special_softmax special_log_softmax _safe_softmax", stated(same))(
    unchanged
)
rule("_softmax _log_softmax", lambda c: "f32" if known(c["half_to_float"]) else same(c))(unchanged)
rule("native_dropout", same, lambda call: None)(unchanged)
rule("to.dtype to.device to.dtype_layout to.prim_Device to.prim_dtype", stated(same))(unchanged)
rule("to.prim_other _to_copy", stated(same))(unchanged)
rule("to.other type_as", like(1))(unchanged)
rule("square", lambda call: result_type([call[0], 2]))(unchanged)


def _divided(call: Call) -> str | None:
    dtype, mode = result_type(call.arguments[:2]), call["rounding_mode"]
    return to_float(dtype) if mode is None else dtype if isinstance(mode, str) else None


def _scaled(call: Call) -> str | None:
    return same(call) if same(call) in FLOATS and like(1)(call) in INTEGERS else _divided(call)


@rule(
    """
    add sub subtract rsub mul multiply floor_divide remainder fmod pow maximum minimum max.other
    min.other fmax fmin bitwise_and bitwise_or bitwise_xor __and__ __or__ __xor__ __lshift__
    __rshift__ bitwise_left_shift bitwise_right_shift logaddexp logaddexp2 hypot heaviside
    """,
    promoted(0, 1),
)
@rule("div divide true_divide atan2 arctan2 xlogy special_xlogy special_xlog1py copysign", _divided)
@rule("ldexp", _scaled)
@rule("float_power", lambda call: promoted(0, 1)(call) and "f64")
@rule("eq ne lt le gt ge not_equal less less_equal greater greater_equal isclose", boolean)
@rule("logical_and logical_or logical_xor", boolean)
@rule("masked_fill masked_scatter")
def binary(call: Call) -> Shape:
    return broadcast(call.shape, shape_of(call[1]))


@rule("where.self where.ScalarSelf where.ScalarOther where.Scalar", promoted(1, 2))
@rule("addcmul addcdiv", promoted(0, 1, 2))
@rule("clamp clip clamp_min clamp_max", promoted(0, "min", "max"))
@rule("lerp", if_float(promoted(0, 1)))
def pointwise(call: Call) -> Shape:
    return broadcast(*(shape_of(value) for value in call.arguments[:3] if value is not None))
