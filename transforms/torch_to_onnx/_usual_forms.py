"""Puts an export into the forms that quantizers and optimizers look for."""

from functools import partial
from typing import Any, cast

import numpy as np
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects.core.dtypes import DTYPES
from ...dialects.editing import erase, ops_under
from ...dialects.nn import FuncOp, InitializerOp, OperatorOp, WeightAttr, constant_of, is_operator
from ..toolkit import OperatorBuilder
from ._kernels import OPSET


def _own_weight(value: SSAValue) -> WeightAttr | None:
    """The weight of an initializer that has one use, and so may change for it."""
    op = value.owner
    is_own = type(op) is InitializerOp and value.has_one_use()
    return weight if is_own and isinstance(weight := constant_of(value), WeightAttr) else None


def _store(value: SSAValue, weight: WeightAttr) -> SSAValue:
    """Give an initializer another weight, under its name."""
    old = cast(InitializerOp, value.owner)
    Rewriter.replace_op(old, new := InitializerOp(old.weight_name, weight, None, old.location))
    return new.result


def _store_transposed(op: OperatorOp) -> None:
    """Quantizers take a `MatMul` only if its weight is stored as it is used."""
    if (weight := _own_weight(op.operands[0])) is None or DTYPES[weight.data.dtype].bits < 8:
        return
    shape = weight.data.shape
    perm = op.attrs.get("perm") or range(len(shape))[::-1]
    turned = weight.derived(tuple(shape[axis] for axis in perm), partial(np.transpose, axes=perm))
    Rewriter.replace_op(op, [], [_store(op.operands[0], turned)])


def _fold_batch_norm(norm: OperatorOp) -> None:
    """Unlike `fuse-batch-norm`, this keeps the initializers, and does not read the kernel."""
    conv = norm.operands[0].owner
    if not (is_operator(conv, "onnx::Conv") and conv.results[0].has_one_use()):
        return
    old_bias, kernel = conv.argument("B"), _own_weight(conv.operands[1])
    home = norm.operands[2] if old_bias is None else old_bias
    parts = [constant_of(value) for value in (*norm.operands[1:], home)]
    if not (kernel and _own_weight(home) and all(isinstance(x, WeightAttr) for x in parts)):
        return
    dtype, shape, _ = kernel.data
    if dtype != "f32" or any(part.data.shape != shape[:1] for part in parts):
        return
    gain, shift, mean, variance, bias = (part.numpy().astype(np.float64) for part in parts)
    with np.errstate(all="ignore"):
        scale = (gain / np.sqrt(variance + norm.attribute("epsilon"))).astype(np.float32)
        bias = (shift + ((0 if old_bias is None else bias) - mean) * scale).astype(np.float32)
    if not (np.isfinite(scale).all() and np.isfinite(bias).all()):
        return
    by_row: Any = scale.reshape(-1, *[1] * (len(shape) - 1))
    scaled = kernel.derived(shape, partial(np.multiply, by_row))
    stored = _store(conv.operands[1], scaled), _store(home, WeightAttr.from_numpy(bias))
    conv.operands = [conv.operands[0], *stored]
    sources = {cast(Operation, value.owner): None for value in norm.operands[1:]}
    Rewriter.replace_op(norm, [], conv.results)
    for source in sources:
        if source.results[0].first_use is None:
            erase(source)


def _gather_length_of_positions(op: OperatorOp) -> None:
    """onnxruntime knows a table of positions by how it is cut to the input's length."""
    length = op.operands[2].owner
    if type(op.operands[0].owner) is not InitializerOp or not is_operator(length, "onnx::Shape"):
        return
    x = length.operands[0]
    if length.attrs == {"start": 1, "end": 2} and len(getattr(x.type, "shape", None) or ()) == 2:
        build = OperatorBuilder(InsertPoint.before(op), opset=OPSET)
        size = build.op("onnx::Gather", build.op("onnx::Shape", x), 1)
        op.operands[2] = build.op("onnx::Unsqueeze", size, [0])
        if length.results[0].first_use is None:
            erase(length)


_FORMS = {
    "onnx::Transpose": _store_transposed,
    "onnx::BatchNormalization": _fold_batch_norm,
    "onnx::Slice": _gather_length_of_positions,
}


def use_usual_forms(function: FuncOp) -> None:
    for op in ops_under(function):
        if type(op) is OperatorOp and op.kind in _FORMS:
            _FORMS[op.kind](op)
