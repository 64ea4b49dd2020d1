"""Softmax and the normalizations that ONNX does not define by other operators."""

from xdsl.dialects import math

from .._pattern_table import onnx
from .._refusals import CannotLower
from .._scalars import ScalarValue
from .._sizes import from_front
from .._structured import LinalgBuilder, loops
from .._tensors import TensorValue
from ._arithmetic import absolute
from .reductions import greatest, mean, position_of_best, total


def _shifted(
    b: LinalgBuilder, x: TensorValue, axis: int
) -> tuple[TensorValue, TensorValue, TensorValue]:
    """`x` less its maximum, the exponentials of that, and their sum."""
    axes = [from_front(axis, x.rank)]
    shifted = b.map(lambda v, top: v - top, x, greatest(b, x, axes))
    powers = b.map(lambda v: v.apply(math.ExpOp), shifted)
    return shifted, powers, total(b, powers, axes)


@onnx("Softmax", in_f32=True)
def softmax(b: LinalgBuilder, x: TensorValue, *, axis: int) -> TensorValue:
    _, powers, sums = _shifted(b, x, axis)
    return b.map(lambda power, whole: power / whole, powers, sums)


@onnx("LogSoftmax", in_f32=True)
def log_softmax(b: LinalgBuilder, x: TensorValue, *, axis: int) -> TensorValue:
    shifted, _, sums = _shifted(b, x, axis)
    return b.map(lambda v, whole: v - whole.apply(math.LogOp), shifted, sums)


@onnx("Hardmax", in_f32=True)
def hardmax(b: LinalgBuilder, x: TensorValue, *, axis: int) -> TensorValue:
    axis = from_front(axis, x.rank)
    best = position_of_best(b, x, axis, is_greatest=True)
    return b.map(lambda _, at: b.position(axis).to("i64").equals(at).to(x.dtype), x, best)


def per_channel(b: LinalgBuilder, x: TensorValue, vector: TensorValue) -> TensorValue:
    """A vector, shaped to broadcast along the second axis of `x`."""
    b.check(vector.rank == 1, "the ranks of its operands do not fit")
    channels = x.sizes[1] if x.rank > 1 else 1
    vector = b.convert(b.fitted(vector, [channels]), x.dtype)
    return b.reshape(vector, [channels, *[1] * (x.rank - 2)])


def _normalized(
    b: LinalgBuilder, x: TensorValue, epsilon: float, *parameters: TensorValue
) -> TensorValue:
    def body(
        v: ScalarValue,
        scale: ScalarValue,
        bias: ScalarValue,
        centre: ScalarValue,
        variance: ScalarValue,
    ) -> ScalarValue:
        return (v - centre) / (variance + epsilon).apply(math.SqrtOp) * scale + bias

    return b.map(body, x, *parameters)


@onnx("BatchNormalization", in_f32=True)
def batch_norm(
    b: LinalgBuilder,
    x: TensorValue,
    *vectors: TensorValue,
    epsilon: float,
    momentum: float,
    training_mode: int,
) -> TensorValue:
    if training_mode:
        raise CannotLower("it is in training mode")
    return _normalized(b, x, epsilon, *(per_channel(b, x, vector) for vector in vectors))


@onnx("InstanceNormalization", in_f32=True)
def instance_norm(
    b: LinalgBuilder, x: TensorValue, scale: TensorValue, bias: TensorValue, *, epsilon: float
) -> TensorValue:
    image = range(2, x.rank)
    centre = mean(b, x, image)
    variance = mean(b, b.map(lambda v, m: (v - m) * (v - m), x, centre), image)
    return _normalized(
        b, x, epsilon, per_channel(b, x, scale), per_channel(b, x, bias), centre, variance
    )


@onnx("LpNormalization", in_f32=True)
def lp_norm(b: LinalgBuilder, x: TensorValue, *, axis: int, p: int) -> TensorValue:
    b.check(p in (1, 2), "p must be 1 or 2")
    sums = total(
        b, b.map(lambda v: absolute(v) if p == 1 else v * v, x), [from_front(axis, x.rank)]
    )
    norms = sums if p == 1 else b.map(lambda v: v.apply(math.SqrtOp), sums)
    return b.map(lambda v, norm: norm.equals(0).select(0, v / norm), x, norms)


@onnx("LRN", in_f32=True)
def lrn(
    b: LinalgBuilder, x: TensorValue, *, size: int, alpha: float, beta: float, bias: float
) -> TensorValue:
    b.check(x.rank > 1 and size > 0, "it has no channels to sum")
    before, after = ([0, amount, *[0] * (x.rank - 2)] for amount in ((size - 1) // 2, size // 2))
    batch, channel, *image, offset = loops(x.rank + 1)
    reads = [
        (b.pad(x, before, after, 0), [batch, channel + offset, *image]),
        (b.empty([size], x.dtype), [offset]),
    ]
    sums = b.accumulate(reads, b.full(x.sizes, 0, x.dtype), 1, lambda v, _, so_far: so_far + v * v)
    exponent = b.scalar(beta, x.dtype)
    return b.map(lambda v, s: v / (s * (alpha / size) + bias).apply(math.PowFOp, exponent), x, sums)
