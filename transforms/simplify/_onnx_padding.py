"""A `Pad` becomes the padding of the convolution or the pool after it."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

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


def _can_pool(op: OperatorOp, pad: OperatorOp, graph: Editor, pads: Sequence[int]) -> bool:
    """Each window must fit and hold an item of the image. The indices of maxima would shift."""
    if len(op.results) != 1 or op.attrs.get("ceil_mode"):
        return False
    kernel = op.attrs.get("kernel_shape", [])
    if any(map(sizes.is_less, (graph.facts.shape_of(pad.results[0]) or ())[2:], kernel)):
        return False
    is_dense = all(step == 1 for step in op.attrs.get("dilations", ()))
    return is_dense and all(amount < size for amount, size in zip(pads, [*kernel, *kernel]))


def _with_margins(
    op: OperatorOp, attrs: Mapping[str, Any], pad: OperatorOp, graph: Editor
) -> dict[str, Any] | None:
    """The attributes with which `op` does the work of `pad` too."""
    rank = len(graph.facts.shape_of(op.results[0]) or ())
    mode = attrs.get("auto_pad", "NOTSET")
    if rank < 3 or mode not in ("NOTSET", "VALID"):
        return None
    margins = _image_margins(pad, graph, rank)
    if margins is None or not _is_own_filler(op, pad, _filler(pad, graph)):
        return None
    own = attrs.get("pads") or [0] * len(margins)
    if len(own) != len(margins) or (any(own) and mode == "VALID"):
        return None
    wider = {name: value for name, value in attrs.items() if name != "auto_pad"}
    wider["pads"] = [a + b for a, b in zip(own, margins)]
    if op.kind == "onnx::AveragePool":
        wider["count_include_pad"] = 1
    return wider if op.kind == "onnx::Conv" or _can_pool(op, pad, graph, wider["pads"]) else None


@rule("fuse", "onnx::Conv", "onnx::AveragePool", "onnx::MaxPool")
def fuse_padding(op: OperatorOp, graph: Editor) -> bool:
    """A chain goes at once: each `Pad` that is left unused would hold up the next for a round."""
    first, attrs = op, op.attrs
    while (op.opset or 0) >= FIRST_OPSET and (pad := own_producer(first, graph, "onnx::Pad")):
        if (wider := _with_margins(op, attrs, pad, graph)) is None:
            break
        first, attrs = pad, wider
    return first is not op and rebuild(op, graph, [first.operands[0], *op.operands[1:]], attrs)
