"""Matrix products, normalizations with several results, and other layers."""

from .....dialects.core.types import Dim
from ... import sizes
from ...einsum import Label, operand_labels, result_labels, split_equation
from ...lattice import Shape
from ..node import Misfit, NotKnown, OnnxNode, axis_in, replaced, same_size
from ._elementwise import broadcast_shapes
from ._registry import from_attribute, rule, shared_dtype


def _product_shape(a: Shape, b: Shape) -> Shape:
    if not a or not b:
        raise Misfit
    same_size(a[-1], b[-2:][0])
    return *broadcast_shapes(a[:-2], b[:-2]), *a[-2:-1], *(b[-1:] if len(b) > 1 else ())


@rule("MatMul", shared_dtype)
@rule("MatMulInteger", "i32")
def _(node: OnnxNode) -> Shape:
    return _product_shape(node.shape(0), node.shape(1))


@rule("QLinearMatMul", 7)
def _(node: OnnxNode) -> Shape:
    return _product_shape(node.shape(0), node.shape(3))


@rule("Gemm", shared_dtype)
def _(node: OnnxNode) -> Shape | None:
    if len(node.shape_if_known(0) or ()) == 1:
        return None  # onnxruntime takes a vector as a row, and onnx does not.
    a, b = node.shape(0, 2), node.shape(1, 2)
    flips_a, flips_b = node.attrs.get("transA"), node.attrs.get("transB")
    return _product_shape(a[::-1] if flips_a else a, b[::-1] if flips_b else b)


@rule("Einsum", shared_dtype)
def _(node: OnnxNode) -> Shape:
    terms, result = split_equation(str(node.attrs["equation"]))
    met: dict[Label, list[Dim]] = {}
    for term, shape in zip(terms, map(node.shape, range(len(node.operands))), strict=True):
        for label, dim in zip(operand_labels(term, len(shape)), shape, strict=True):
            met.setdefault(label, []).append(dim)
    return tuple(_einsum_size(met[label]) for label in result_labels(result, set(met)))


def _einsum_size(dims: list[Dim]) -> Dim:
    """onnxruntime broadcasts a size of 1 under any label, where onnx takes the first size."""
    first = dims[0]
    if type(first) is int and first > 1:
        return first
    agrees = all(dim == first or (dim == 1 and sizes.is_less(0, first)) for dim in dims)
    return first if agrees else None


@rule("BatchNormalization", 0, 3)
def _(node: OnnxNode) -> list[Shape | None]:
    return [node.shape_if_known(0), *[node.shape_if_known(3)] * (node.result_count - 1)]


@rule("LayerNormalization", 0, from_attribute("stash_type", "f32"))
def _(node: OnnxNode) -> list[Shape | None]:
    shape = node.shape(0)
    axis = axis_in(node.attrs.get("axis", -1), len(shape))
    statistics = shape[:axis] + (1,) * (len(shape) - axis)
    return [shape, statistics, statistics]


@rule("RNN GRU LSTM")
def _(node: OnnxNode) -> list[Shape | None] | None:
    if node.attrs.get("layout"):
        return None
    steps, batch, _ = node.shape(0, 3)
    directions = 2 if node.attrs.get("direction") == "bidirectional" else 1
    state = directions, batch, node.attrs.get("hidden_size")
    return [(steps, *state), state, state]


@rule("Attention", 0, 0, 2, 0)
def _(node: OnnxNode) -> list[Shape | None]:
    """With packed heads, onnx gives a width of 0 for one that it does not know."""
    queries, values = node.shape(0), node.shape(2)
    width = values[-1]
    if len(queries) == 3:
        head = sizes.floor_divide(width, node.attrs["kv_num_heads"])
        width = sizes.multiply(head, node.attrs["q_num_heads"]) if type(head) is int else None
    return [(*queries[:-1], width), *[(None,) * 4] * 3]


@rule("DFT")
def _(node: OnnxNode) -> Shape:
    shape, is_onesided = node.shape(0), node.attrs.get("onesided")
    if is_onesided and node.attrs.get("inverse"):
        return (None,) * len(shape)
    try:
        (axis,) = node.constants(2) or (int(node.attrs.get("axis", 1 if node.opset < 20 else -2)),)
        (length,) = node.items(1) if node.has(1) else (shape[axis],)
    except NotKnown:
        return (None,) * len(shape)
    length = sizes.add(sizes.floor_divide(length, 2), 1) if is_onesided else length
    return *replaced(shape, axis, length)[:-1], 2
