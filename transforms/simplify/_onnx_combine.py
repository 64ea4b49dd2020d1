"""Chains of ONNX operators that only move data, made shorter."""

from xdsl.ir import Operation, SSAValue

from ...analysis.facts.onnx.evaluation import RELABELLING
from ...analysis.facts.onnx.node import constants_of
from ...analysis.facts.onnx.operators import constant_cuts
from ...dialects.nn import OperatorOp, is_operator
from ._editor import Editor
from ._onnx_operands import (
    FIRST_OPSET_WITH_LIST_OPERANDS,
    absorb,
    integers,
    listed,
    own_producer,
    producer,
    rebuild,
)
from .patterns import rule

_REDUCTIONS = tuple(
    f"onnx::Reduce{name}"
    for name in (
        *("Sum", "Mean", "Prod", "Min", "Max"),
        *("L1", "L2", "LogSum", "LogSumExp", "SumSquare"),
    )
)
_SEARCHES = ("onnx::ArgMax", "onnx::ArgMin")


def _axes(op: OperatorOp, graph: Editor) -> list[int] | None:
    """The axes that an `Unsqueeze` adds or a `Squeeze` removes, counted from the front."""
    axes = listed(op, graph, 1, "axes")
    if not axes:
        return None
    if min(axes) >= 0:
        return sorted(axes)
    shape = graph.facts.shape_of(op.operands[0] if op.kind == "onnx::Squeeze" else op.results[0])
    return sorted(axis + len(shape) * (axis < 0) for axis in axes) if shape else None


@rule("combine", "onnx::Reshape")
def reshape_once(op: OperatorOp, graph: Editor) -> bool:
    inner = producer(op, graph, *RELABELLING)
    if inner is None or len(op.operands) != 2:
        return False
    sizes = constants_of(graph.facts.of(op.operands[1]))
    if sizes is None or (0 in sizes and not op.attrs.get("allowzero")):
        return False
    return rebuild(op, graph, [inner.operands[0], op.operands[1]], op.attrs)


@rule("combine", "onnx::Transpose")
def transpose_once(op: OperatorOp, graph: Editor) -> bool:
    inner = producer(op, graph, "onnx::Transpose")
    if inner is None:
        return False
    first, second = inner.attrs.get("perm"), op.attrs.get("perm")
    if first is None and second is None:
        return graph.replace(op, inner.operands[:1])
    if first is None or second is None or sorted(second) != list(range(len(first))):
        return False
    return rebuild(op, graph, inner.operands[:1], {"perm": [first[axis] for axis in second]})


@rule("combine", "onnx::Squeeze", "onnx::Unsqueeze")
def cancel_opposite_axes(op: OperatorOp, graph: Editor) -> bool:
    inner = producer(
        op, graph, "onnx::Unsqueeze" if op.kind == "onnx::Squeeze" else "onnx::Squeeze"
    )
    if inner is None or (axes := _axes(op, graph)) is None or axes != _axes(inner, graph):
        return False
    return graph.replace(op, inner.operands[:1])


@rule("combine", "onnx::Unsqueeze")
def unsqueeze_once(op: OperatorOp, graph: Editor) -> bool:
    inner = producer(op, graph, "onnx::Unsqueeze")
    if inner is None or not graph.has_one_use(op.operands[0]):
        return False
    earlier, later = _axes(inner, graph), _axes(op, graph)
    if earlier is None or later is None or len({*earlier}) + len({*later}) < len(earlier + later):
        return False
    for added in later:
        earlier = [axis + (axis >= added) for axis in earlier]
    axes = sorted(earlier + later)
    if (op.opset or 0) < FIRST_OPSET_WITH_LIST_OPERANDS:
        return rebuild(op, graph, inner.operands[:1], {"axes": axes})
    return rebuild(op, graph, [inner.operands[0], integers(axes, op, graph)], {})


@rule("combine", "onnx::Unsqueeze")
def gather_with_the_axis_kept(op: OperatorOp, graph: Editor) -> bool:
    inner = producer(op, graph, "onnx::Gather")
    if inner is None or not graph.has_one_use(op.operands[0]) or len(inner.operands) != 2:
        return False
    source, position = inner.operands
    index = constants_of(graph.facts.of(position))
    if index is None or graph.facts.shape_of(position) != ():
        return False
    if _axes(op, graph) != [inner.attrs.get("axis", 0)]:
        return False
    indices = integers(index, op, graph)
    return rebuild(op, graph, [source, indices], inner.attrs, "onnx::Gather")


@rule("combine", "onnx::Slice")
def slice_once(op: OperatorOp, graph: Editor) -> bool:
    """Merge a `Slice` of a `Slice` into one, if they cut different axes."""
    inner = producer(op, graph, "onnx::Slice")
    if inner is None or not graph.has_one_use(op.operands[0]) or len(op.operands) == 1:
        return False
    first, second = constant_cuts(inner, graph.facts), constant_cuts(op, graph.facts)
    if not first or not second:
        return False
    axes, starts, ends, steps = zip(*first, *second)
    if min(axes) < 0 or len(set(axes)) < len(axes):
        return False
    bounds = [integers(part, op, graph) for part in (starts, ends, axes, steps)]
    return rebuild(op, graph, [inner.operands[0], *bounds], {})


@rule("combine", "onnx::Not")
def cancel_negations(op: OperatorOp, graph: Editor) -> bool:
    inner = producer(op, graph, "onnx::Not")
    return inner is not None and graph.replace(op, inner.operands[:1])


@rule("combine", "onnx::Squeeze", "onnx::Unsqueeze")
def reduce_to_the_wanted_rank(op: OperatorOp, graph: Editor) -> bool:
    """Set `keepdims` of a reduction whose axes are then put back, or taken out."""
    inner, keeps = own_producer(op, graph, *_REDUCTIONS, *_SEARCHES), op.kind == "onnx::Unsqueeze"
    if inner is None or bool(inner.attrs.get("keepdims", 1)) == keeps:
        return False
    is_search = inner.kind in _SEARCHES
    reduced = [inner.attrs.get("axis", 0)] if is_search else listed(inner, graph, 1, "axes")
    changed, shape = listed(op, graph, 1, "axes"), graph.facts.shape_of(inner.operands[0])
    if not reduced or not changed or shape == ():
        return False
    if shape is not None:
        reduced, changed = ([a + len(shape) * (a < 0) for a in axes] for axes in (reduced, changed))
    if sorted(reduced) != sorted(changed):
        return False
    return absorb(op, graph, inner, inner.operands, {**inner.attrs, "keepdims": int(keeps)})


def _joined_concat(outer: Operation, index: int, graph: Editor) -> OperatorOp | None:
    """The `Concat` that gives an operand of another, if the two can be one."""
    if not is_operator(outer, "onnx::Concat") or outer in graph.idioms.fixed:
        return None
    inner = own_producer(outer, graph, "onnx::Concat", index=index)
    if inner is None or "axis" not in inner.attrs or "axis" not in outer.attrs:
        return None
    rank = len(graph.facts.shape_of(inner.results[0]) or ())
    return inner if abs(inner.attrs["axis"] - outer.attrs["axis"]) in (0, rank) else None


@rule("combine", "onnx::Concat")
def concat_once(op: OperatorOp, graph: Editor) -> bool:
    """The last `Concat` of a chain takes all parts: one by one, that would take quadratic time."""
    use = op.results[0].first_use
    if use is not None and _joined_concat(use.operation, use.index, graph):
        return False
    parts: list[SSAValue] = []
    pending = [(op, index) for index in reversed(range(len(op.operands)))]
    while pending:
        outer, index = pending.pop()
        if (inner := _joined_concat(outer, index, graph)) is None:
            parts.append(outer.operands[index])
        else:
            pending += [(inner, index) for index in reversed(range(len(inner.operands)))]
    return parts != list(op.operands) and rebuild(op, graph, parts, op.attrs)
