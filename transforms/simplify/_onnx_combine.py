"""ONNX operators that only move data, made fewer or simpler."""

from collections.abc import Mapping, Sequence
from typing import Any

from xdsl.ir import SSAValue

from ...analysis.facts.contents import integer_weight
from ...analysis.facts.onnx.evaluation import RELABELLING
from ...analysis.facts.onnx.node import constants_of, items_of
from ...analysis.facts.onnx.operators import constant_cuts, is_plain
from ...dialects.core.dtypes import DTYPES
from ...dialects.nn import UNKNOWN, OperatorOp, is_operator, origin_of
from ._editor import Editor
from .patterns import rule

_FIRST_OPSET_WITH_AXES_OPERAND = 13


def _rebuild(
    op: OperatorOp,
    graph: Editor,
    operands: Sequence[SSAValue],
    attrs: Mapping[str, Any],
    kind: str | None = None,
) -> bool:
    location = origin_of(op)
    new = OperatorOp(kind or op.kind, operands, op.result_types, attrs, location, opset=op.opset)
    return graph.replace(op, new)


def _producer(op: OperatorOp, *kinds: str) -> OperatorOp | None:
    """The op that gives the first operand, if it is of one of these kinds and of the same opset."""
    inner = op.operands[0].owner if op.operands else None
    if is_operator(inner, *kinds) and inner.operands and inner.opset == op.opset:
        return inner if is_plain(inner) and is_plain(op) else None
    return None


def _axes(op: OperatorOp, graph: Editor) -> list[int] | None:
    """The axes that an `Unsqueeze` adds or a `Squeeze` removes, counted from the front."""
    given = constants_of(graph.facts.of(op.operands[1])) if len(op.operands) > 1 else None
    axes: Sequence[int] | None = op.attrs.get("axes", given)
    if not axes:
        return None
    if min(axes) >= 0:
        return sorted(axes)
    shape = graph.facts.shape_of(op.operands[0] if op.kind == "onnx::Squeeze" else op.results[0])
    return sorted(axis + len(shape) * (axis < 0) for axis in axes) if shape else None


@rule("shapes", "onnx::Reshape")
def make_target_shape_constant(op: OperatorOp, graph: Editor) -> bool:
    """Spell a computed size as 0, which copies the operand's, or as -1, which takes the rest."""
    if len(op.operands) != 2 or not is_plain(op):
        return False
    source, target = graph.facts.shape_of(op.operands[0]) or (), graph.facts.of(op.operands[1])
    items = items_of(target)
    if items is None or constants_of(target) is not None:
        return False
    if op.attrs.get("allowzero") and 0 in items:
        return False
    copied = {axis for axis, size in enumerate(source[: len(items)]) if items[axis] == size}
    sizes = [
        item if type(item) is int else 0 if axis in copied else -1
        for axis, item in enumerate(items)
    ]
    if op.attrs.get("allowzero") and -1 in items and 0 in sizes:
        # Only with `allowzero` does onnxruntime find the rest of an empty tensor.
        rest = (graph.facts.shape_of(op.results[0]) or items)[items.index(-1)]
        if type(rest) is not int or rest <= 0 or sizes.count(-1) > 1:
            return False
        sizes[items.index(-1)] = rest
    # Beside a size that turns out to be zero, -1 would have no answer.
    if -1 in sizes and (sizes.count(-1) > 1 or (0 in sizes and -1 not in items)):
        return False
    attrs = {name: value for name, value in op.attrs.items() if name != "allowzero"}
    return _rebuild(op, graph, [op.operands[0], graph.constant(integer_weight(sizes), op)], attrs)


@rule("shapes", "onnx::CastLike")
def cast_to_known_type(op: OperatorOp, graph: Editor) -> bool:
    dtype = graph.facts.dtype_of(op.operands[-1]) if len(op.operands) == 2 else None
    if dtype is None or DTYPES[dtype].onnx is None:
        return False
    attrs = {**op.attrs, "to": DTYPES[dtype].onnx}
    return _rebuild(op, graph, op.operands[:1], attrs, "onnx::Cast")


@rule("shapes", "onnx::Concat")
def drop_empty_parts(op: OperatorOp, graph: Editor) -> bool:
    parts = [part for part in op.operands if graph.facts.shape_of(part) != (0,)]
    return 0 < len(parts) < len(op.operands) and _rebuild(op, graph, parts, op.attrs)


@rule("shapes", "onnx::Squeeze")
def omit_empty_axes(op: OperatorOp, graph: Editor) -> bool:
    """To onnxruntime an empty list of axes means all, but onnx sees that only if it is omitted."""
    is_empty = len(op.operands) == 2 and graph.facts.shape_of(op.operands[1]) == (0,)
    return (is_empty or op.attrs.get("axes") == []) and _rebuild(op, graph, op.operands[:1], {})


@rule("combine", "onnx::Reshape")
def reshape_once(op: OperatorOp, graph: Editor) -> bool:
    inner = _producer(op, *RELABELLING)
    if inner is None or len(op.operands) != 2:
        return False
    sizes = constants_of(graph.facts.of(op.operands[1]))
    if sizes is None or (0 in sizes and not op.attrs.get("allowzero")):
        return False
    return _rebuild(op, graph, [inner.operands[0], op.operands[1]], op.attrs)


@rule("combine", "onnx::Transpose")
def transpose_once(op: OperatorOp, graph: Editor) -> bool:
    inner = _producer(op, "onnx::Transpose")
    if inner is None:
        return False
    first, second = inner.attrs.get("perm"), op.attrs.get("perm")
    if first is None and second is None:
        return graph.replace(op, inner.operands[:1])
    if first is None or second is None or sorted(second) != list(range(len(first))):
        return False
    return _rebuild(op, graph, inner.operands[:1], {"perm": [first[axis] for axis in second]})


@rule("combine", "onnx::Squeeze", "onnx::Unsqueeze")
def cancel_opposite_axes(op: OperatorOp, graph: Editor) -> bool:
    inner = _producer(op, "onnx::Unsqueeze" if op.kind == "onnx::Squeeze" else "onnx::Squeeze")
    if inner is None or (axes := _axes(op, graph)) is None or axes != _axes(inner, graph):
        return False
    return graph.replace(op, inner.operands[:1])


@rule("combine", "onnx::Unsqueeze")
def unsqueeze_once(op: OperatorOp, graph: Editor) -> bool:
    inner = _producer(op, "onnx::Unsqueeze")
    if inner is None or not graph.has_one_use(op.operands[0]):
        return False
    earlier, later = _axes(inner, graph), _axes(op, graph)
    if earlier is None or later is None or len({*earlier}) + len({*later}) < len(earlier + later):
        return False
    if (earlier, later) == ([1], [2]) and len(graph.facts.shape_of(inner.operands[0]) or ()) == 2:
        return False  # This is how onnxruntime's transformer optimizer knows an attention mask.
    for added in later:
        earlier = [axis + (axis >= added) for axis in earlier]
    axes = sorted(earlier + later)
    if (op.opset or 0) < _FIRST_OPSET_WITH_AXES_OPERAND:
        return _rebuild(op, graph, inner.operands[:1], {"axes": axes})
    return _rebuild(op, graph, [inner.operands[0], graph.constant(integer_weight(axes), op)], {})


@rule("combine", "onnx::Unsqueeze")
def gather_with_the_axis_kept(op: OperatorOp, graph: Editor) -> bool:
    inner = _producer(op, "onnx::Gather")
    if inner is None or not graph.has_one_use(op.operands[0]) or len(inner.operands) != 2:
        return False
    source, position = inner.operands
    index = constants_of(graph.facts.of(position))
    if index is None or graph.facts.shape_of(position) != ():
        return False
    if _axes(op, graph) != [inner.attrs.get("axis", 0)]:
        return False
    indices = graph.constant(integer_weight(index), op)
    return _rebuild(op, graph, [source, indices], inner.attrs, "onnx::Gather")


@rule("combine", "onnx::Slice")
def slice_once(op: OperatorOp, graph: Editor) -> bool:
    """Merge a `Slice` of a `Slice` into one, if they cut different axes."""
    inner = _producer(op, "onnx::Slice")
    if inner is None or not graph.has_one_use(op.operands[0]) or len(op.operands) == 1:
        return False
    first, second = constant_cuts(inner, graph.facts), constant_cuts(op, graph.facts)
    if not first or not second:
        return False
    axes, starts, ends, steps = zip(*first, *second)
    if min(axes) < 0 or len(set(axes)) < len(axes):
        return False
    bounds = [graph.constant(integer_weight(part), op) for part in (starts, ends, axes, steps)]
    return _rebuild(op, graph, [inner.operands[0], *bounds], {})


@rule("combine", "onnx::Not")
def cancel_negations(op: OperatorOp, graph: Editor) -> bool:
    inner = _producer(op, "onnx::Not")
    return inner is not None and graph.replace(op, inner.operands[:1])


@rule("shapes", "onnx::Range")
def make_bounds_scalars(op: OperatorOp, graph: Editor) -> bool:
    """Squeeze the operands that are vectors of one item into scalars.

    onnxruntime accepts such a vector at run time, but refuses the model if it can infer the shape.
    """
    bounds = list(op.operands)
    for index, bound in enumerate(bounds):
        if graph.facts.shape_of(bound) == (1,):
            scalar = OperatorOp("onnx::Squeeze", [bound], [UNKNOWN], opset=op.opset)
            bounds[index] = graph.insert(scalar, op).results[0]
    return bounds != list(op.operands) and _rebuild(op, graph, bounds, op.attrs)
