"""Arithmetic after a convolution or a matrix product becomes part of it. Rounding changes."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from xdsl.ir import SSAValue

from ...analysis.facts.contents import FIRST_OPSET
from ...analysis.facts.onnx.evaluation import evaluate
from ...analysis.facts.onnx.operators import node_of
from ...dialects.core.weights import LARGE, Derived, Weight
from ...dialects.nn import (
    NONE,
    ConstantOp,
    OperatorOp,
    WeightAttr,
    is_operator,
    name_of,
    origin_of,
)
from ._editor import Editor
from ._onnx_operands import absorb, optional_operand, own_producer
from .patterns import rule

if TYPE_CHECKING:
    import numpy.typing as npt

    Array = npt.NDArray[Any]

_FLOATS = ("f16", "f32", "f64")
_LAYERS = ("onnx::Conv", "onnx::ConvTranspose", "onnx::Gemm")
_MOST_BIAS_BYTES = 1 << 20
_FIRST_OPSET_WITH_OPTIONAL_ADDEND = 11

_Grouping = tuple[int, int, int, int]
"""A weight seen as groups, what comes before a group's output channels, those, and the rest."""


class _Layer(NamedTuple):
    """An operator that is linear in a constant weight, and whose result has channels on axis 1."""

    op: OperatorOp
    weight: WeightAttr
    grouping: _Grouping

    @property
    def channels(self) -> int:
        return self.grouping[0] * self.grouping[2]


def _own_layer(op: OperatorOp, graph: Editor, index: int, *kinds: str) -> OperatorOp | None:
    inner = own_producer(op, graph, *kinds, index=index)
    if inner is None or len(inner.operands) < 2 or (op.opset or 0) < FIRST_OPSET:
        return None
    is_float = graph.facts.dtype_of(inner.results[0]) in _FLOATS
    return inner if is_float and inner not in graph.idioms.members else None


def _with_weight(op: OperatorOp | None, graph: Editor) -> _Layer | None:
    weight = op and graph.facts.content_of(op.operands[1])
    if op is None or type(weight) is not WeightAttr or not weight.size:
        return None
    if len(shape := weight.data.shape) != len(graph.facts.shape_of(op.results[0]) or ()):
        return None
    if len(shape) < 2 or (groups := op.attrs.get("group", 1)) < 1 or shape[0] % groups:
        return None
    if op.kind == "onnx::Conv" or op.attrs.get("transB"):
        return _Layer(op, weight, (1, 1, shape[0], -1))
    return _Layer(op, weight, (groups, shape[0] // groups, shape[1], -1))


def _numbers(value: SSAValue, graph: Editor) -> Array | None:
    """A constant of about the size of a bias, even a filled one that is too large to fold."""
    content, op = graph.facts.content_of(value), value.owner
    if type(content) is not WeightAttr and is_operator(op, "onnx::Expand", "onnx::ConstantOfShape"):
        operands = list(map(graph.facts.of, op.operands))
        if all(type(given) is WeightAttr for _, given in operands):
            filled = evaluate(node_of(op, operands), [graph.facts.type_of(value)], _MOST_BIAS_BYTES)
            content = filled and filled[0]
    if type(content) is not WeightAttr or content.nbytes > _MOST_BIAS_BYTES:
        return None
    return content.numpy().astype("f8") if content.data.dtype in _FLOATS else None


def _multiply(grouping: _Grouping, factors: Array, weight: Array) -> Array:
    import numpy as np

    product = np.empty_like(grouped := weight.reshape(grouping))
    np.multiply(grouped, factors.reshape(grouping[0], 1, -1, 1), out=product)
    return product.reshape(weight.shape)


class _Scaled(Derived):
    """A weight times a factor for each output channel."""

    def __init__(self, source: WeightAttr, grouping: _Grouping, factors: Array) -> None:
        super().__init__(source, partial(_multiply, grouping, factors))
        self.grouping, self.factors = grouping, factors


def _scaled_weight(layer: _Layer, factors: Array) -> WeightAttr | None:
    """None if the products leave the range of the dtype, which the two steps may not."""
    import numpy as np

    source, grouping = layer.weight, layer.grouping
    dtype, shape, content = source.data
    if type(content) is _Scaled and content.grouping == grouping:
        source, factors = content.source, content.factors * factors
    grouped = source.numpy().reshape(grouping)
    largest = np.maximum(grouped.max((1, 3)), -grouped.min((1, 3))).ravel() * np.abs(factors)
    limits: Any = np.finfo(grouped.dtype)
    underflows = dtype == "f16" and ((largest > 0) & (largest < limits.tiny)).any()
    if underflows or not (largest <= limits.max).all():
        return None
    if source.nbytes <= LARGE:
        return WeightAttr.from_numpy(_multiply(grouping, factors, source.numpy()))
    return WeightAttr(Weight(dtype, shape, _Scaled(source, grouping, factors)))


def _stored(weight: WeightAttr, like: SSAValue, before: OperatorOp, graph: Editor) -> SSAValue:
    location = origin_of(like)._replace(names=(name_of(like),), node="", notes=())
    return graph.insert(ConstantOp(weight, None, location), before).result


def _fuse(op: OperatorOp, graph: Editor, layer: _Layer, scale: Any, shift: Any) -> bool:
    """Replace `op`, which gives `scale * x + shift` with a number or one for each channel."""
    import numpy as np

    source, weight = layer.op.operands[0], layer.op.operands[1]
    attrs, bias = dict(layer.op.attrs), optional_operand(layer.op, 2)
    old_bias = np.zeros(1) if bias is None else _numbers(bias, graph)
    if old_bias is None or old_bias.shape[-1:] not in ((), (1,), (layer.channels,)):
        return False
    kind = "onnx::Gemm" if layer.op.kind == "onnx::MatMul" else layer.op.kind
    needs_bias = kind == "onnx::Gemm" and (op.opset or 0) < _FIRST_OPSET_WITH_OPTIONAL_ADDEND
    replaced: dict[SSAValue, WeightAttr | None] = {}
    with np.errstate(all="ignore"):
        factors = scale * np.ones(layer.channels)
        if (factors != 1).any():
            replaced[weight] = _scaled_weight(layer, factors)
        if bias is not None or np.any(shift) or needs_bias:
            # A new bias takes the place, and the name, of what `op` adds.
            bias = bias or [value for value in op.operands[:3] if value.owner is not layer.op][-1]
            total = attrs.pop("beta", 1.0) * old_bias * factors + shift
            total = total.astype(layer.weight.data.dtype.replace("f", "float"))
            if bias is weight or not np.isfinite(total).all():
                return False
            replaced[bias] = WeightAttr.from_numpy(total)
    new = {value: changed for value, changed in replaced.items() if changed is not None}
    if len(new) < len(replaced):
        return False
    if not graph.growth.take(new.values(), graph.freed_bytes({*new, *op.operands})):
        return False
    given = [weight] if bias is None else [weight, bias]
    operands = [_stored(new[v], v, op, graph) if v in new else v for v in given]
    return absorb(op, graph, layer.op, [source, *operands], attrs, kind)


def _is_inference(norm: OperatorOp) -> bool:
    """Training goes by the statistics of the batch."""
    has_statistics = any(result.type != NONE for result in norm.results[1:])
    is_per_channel = norm.attrs.get("spatial", 1)
    return is_per_channel and not has_statistics and not norm.attrs.get("training_mode")


@rule("fuse", "onnx::BatchNormalization")
def fuse_batch_norm(op: OperatorOp, graph: Editor) -> bool:
    layer = _with_weight(_own_layer(op, graph, 0, *_LAYERS, "onnx::MatMul"), graph)
    if layer is None or len(op.operands) != 5 or not _is_inference(op):
        return False
    if layer.op.kind == "onnx::MatMul" and not _multiplies_matrices(layer.op, graph):
        return False
    found = (_numbers(value, graph) for value in op.operands[1:])
    parts = [part for part in found if part is not None and part.shape == (layer.channels,)]
    if len(parts) != 4:
        return False
    import numpy as np

    gain, offset, mean, variance = parts
    with np.errstate(all="ignore"):
        scale = gain / np.sqrt(variance + op.attribute("epsilon"))
        return _fuse(op, graph, layer, scale, offset - mean * scale)


def _per_channel(value: SSAValue, graph: Editor, layer: _Layer) -> Array | None:
    """The items of a constant that varies along the channels at most, when it is broadcast."""
    numbers, rank = _numbers(value, graph), len(layer.weight.data.shape)
    if numbers is None or numbers.ndim > rank:
        return None
    channels = ((1,) * (rank - numbers.ndim) + numbers.shape)[1]
    return numbers.ravel() if numbers.size == channels in (1, layer.channels) else None


@rule("fuse", "onnx::Add", "onnx::Sub", "onnx::Mul", "onnx::Div")
def fuse_scale_or_shift(op: OperatorOp, graph: Editor) -> bool:
    if len(op.operands) != 2:
        return False
    for index in (0, 1) if op.kind in ("onnx::Add", "onnx::Mul") else (0,):
        layer = _with_weight(_own_layer(op, graph, index, *_LAYERS), graph)
        numbers = layer and _per_channel(op.operands[1 - index], graph, layer)
        if layer is None or numbers is None:
            continue
        if op.kind in ("onnx::Add", "onnx::Sub"):
            return _fuse(op, graph, layer, 1, numbers if op.kind == "onnx::Add" else -numbers)
        if op.kind == "onnx::Mul":
            return _fuse(op, graph, layer, numbers, 0)
        return bool(numbers.all()) and _fuse(op, graph, layer, 1 / numbers, 0)
    return False


def _multiplies_matrices(product: OperatorOp, graph: Editor) -> bool:
    return all(len(graph.facts.shape_of(value) or ()) == 2 for value in product.operands[:2])


@rule("fuse", "onnx::Add")
def fuse_addend_into_product(op: OperatorOp, graph: Editor) -> bool:
    """`Gemm` broadcasts its third operand to the product, but not the product to it."""
    for index in (0, 1) if len(op.operands) == 2 else ():
        product = _own_layer(op, graph, index, "onnx::MatMul", "onnx::Gemm")
        if not product or optional_operand(product, 2) or not _multiplies_matrices(product, graph):
            continue
        addend = op.operands[1 - index]
        whole, part = graph.facts.shape_of(product.results[0]), graph.facts.shape_of(addend)
        if whole is None or part is None or len(part) > 2:
            continue
        if all(size in (1, full) for size, full in zip(part[::-1], whole[::-1])):
            attrs = {name: value for name, value in product.attrs.items() if name != "beta"}
            operands = [*product.operands[:2], addend]
            return absorb(op, graph, product, operands, attrs, "onnx::Gemm")
    return False
