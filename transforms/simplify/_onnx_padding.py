"""A `Pad` becomes the padding of the convolution or the pool after it."""

import math
from collections.abc import Sequence

from ...analysis.facts import sizes
from ...analysis.facts.contents import FIRST_OPSET
from ...dialects.nn import OperatorOp, WeightAttr, is_operator
from ._editor import Editor
from ._onnx_operands import listed, optional_operand, own_producer, rebuild
from .patterns import rule


def _filler(pad: OperatorOp, graph: Editor) -> float | None:
    if pad.attrs.get("mode", "constant") != "constant":
        return None
    if (given := optional_operand(pad, 2)) is None:
        return pad.attrs.get("value", 0.0)
    weight = graph.facts.content_of(given)
    return weight.numpy().item() if type(weight) is WeightAttr and weight.size == 1 else None


def _image_margins(pad: OperatorOp, graph: Editor, rank: int) -> list[int] | None:
    """What `pad` adds before and then after each axis of an image, if it does nothing else."""
    amounts = listed(pad, graph, 1, "pads")
    axes = range(rank) if optional_operand(pad, 3) is None else listed(pad, graph, 3, "axes")
    if not amounts or axes is None or len(amounts) != 2 * len(axes) or min(amounts) < 0:
        return None
    margins = [0] * 2 * rank
    for axis, before, after in zip(axes, amounts, amounts[len(axes) :]):
        margins[axis % rank], margins[axis % rank + rank] = before, after
    befores, afters = margins[:rank], margins[rank:]
    return None if any(befores[:2] + afters[:2]) else befores[2:] + afters[2:]


def _is_own_filler(op: OperatorOp, pad: OperatorOp, filler: float | None) -> bool:
    """Whether `op` treats its own padding like this value."""
    if op.kind == "onnx::MaxPool":
        has_no_negatives = is_operator(pad.operands[0].owner, "onnx::Relu")
        return filler == -math.inf or (filler == 0 and has_no_negatives)
    if op.kind == "onnx::AveragePool" and any(op.attrs.get("pads", ())):
        return filler == 0 and bool(op.attrs.get("count_include_pad"))
    return filler == 0


def _can_pool(op: OperatorOp, graph: Editor, pads: Sequence[int]) -> bool:
    """Each window must fit and hold an item of the image. The indices of maxima would shift."""
    if len(op.results) != 1 or op.attrs.get("ceil_mode"):
        return False
    kernel = op.attrs.get("kernel_shape", [])
    if any(map(sizes.is_less, (graph.facts.shape_of(op.operands[0]) or ())[2:], kernel)):
        return False
    is_dense = all(step == 1 for step in op.attrs.get("dilations", ()))
    return is_dense and all(amount < size for amount, size in zip(pads, [*kernel, *kernel]))


@rule("fuse", "onnx::Conv", "onnx::AveragePool", "onnx::MaxPool")
def fuse_padding(op: OperatorOp, graph: Editor) -> bool:
    pad = own_producer(op, graph, "onnx::Pad")
    if pad is None or (op.opset or 0) < FIRST_OPSET:
        return False
    rank = len(graph.facts.shape_of(op.results[0]) or ())
    attrs = dict(op.attrs)
    if rank < 3 or attrs.pop("auto_pad", "NOTSET") not in ("NOTSET", "VALID"):
        return False
    margins = _image_margins(pad, graph, rank)
    if margins is None or not _is_own_filler(op, pad, _filler(pad, graph)):
        return False
    own = attrs.get("pads") or [0] * len(margins)
    if len(own) != len(margins) or (any(own) and op.attrs.get("auto_pad") == "VALID"):
        return False
    attrs["pads"] = [a + b for a, b in zip(own, margins)]
    if op.kind != "onnx::Conv" and not _can_pool(op, graph, attrs["pads"]):
        return False
    if op.kind == "onnx::AveragePool":
        attrs["count_include_pad"] = 1
    return rebuild(op, graph, [pad.operands[0], *op.operands[1:]], attrs)
