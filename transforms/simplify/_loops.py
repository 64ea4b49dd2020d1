"""Patterns for `nn.loop`."""

from typing import cast

from xdsl.ir import SSAValue

from ...analysis.facts.contents import integer_weight, is_same
from ...dialects.core.weights import Weight
from ...dialects.nn import AnyTensorType, LoopOp, WeightAttr, constant_of
from ._editor import Editor, is_onnx_value
from ._equal_values import EqualValues
from .patterns import rule


def _no_rows(result: SSAValue, row: SSAValue) -> WeightAttr | None:
    """The empty scan output of a loop that never runs, with the row shape that it declares."""
    declared = result.type
    if not isinstance(declared, AnyTensorType) or declared.dtype is None or not declared.shape:
        return None
    if not all(type(dim) is int and dim >= 0 for dim in declared.shape[1:]):
        return None
    if getattr(row.type, "shape", None) != declared.shape[1:]:
        return None  # onnxruntime goes by the body, so the type of the result is stale.
    shape = (0, *cast("tuple[int, ...]", declared.shape[1:]))
    return WeightAttr(Weight(declared.dtype, shape, () if declared.dtype == "string" else b""))


@rule("trip-count", "nn.loop", early=True)
def remove_loop_that_never_runs(op: LoopOp, graph: Editor) -> bool:
    if graph.facts.runs(op) is not False:
        return False
    empty = list(map(_no_rows, op.scanned_results, op.yields[len(op.initial) :]))
    if None in empty:
        return False
    scans = map(graph.constant_for, op.scanned_results, empty)
    return graph.replace(op, [*op.initial, *scans])


@rule("trip-count", "nn.loop", early=True)
def inline_loop_that_runs_once(op: LoopOp, graph: Editor) -> bool:
    trips, _, *initial = op.operands
    if graph.facts.count_of(trips) != 1 or not graph.facts.runs(op):
        return False
    if len(op.results) != len(initial):
        return False
    index, going, *carried = op.block.args
    if is_onnx_value(index):
        if graph.facts.shape_of(op.condition) or getattr(index.type, "shape", None):
            return False  # The body takes them as tensors of rank 1.
        first = integer_weight([0], ()), WeightAttr(Weight("bool", (), b"\1"))
    else:
        first = 0, True
    values = [*(graph.constant(value, op) for value in first), *initial]
    graph.replace_inside(dict(zip((index, going, *carried), values)))
    return graph.replace(op, graph.inline_block(op.block, op)[1:])


def _unchanging(op: LoopOp, graph: Editor) -> set[int]:
    """The carried values that always equal their initial value, though they may trade places."""
    initial, yielded = op.initial, op.yields
    position: dict[SSAValue, int] = {value: index for index, value in enumerate(op.carried)}
    feeds: dict[int, list[int]] = {}
    changing: list[int] = []
    for index, (first, following) in enumerate(zip(initial, yielded)):
        source = position.get(following)
        if source is not None and initial[source] is first:
            feeds.setdefault(source, []).append(index)
        elif following is not first:
            weight = graph.facts.content_of(first)
            is_weight = type(weight) is WeightAttr
            if not (is_weight and is_same(weight, constant_of(following))):
                changing.append(index)
    for index in changing:
        changing += feeds.pop(index, ())
    return set(range(len(initial))).difference(changing)


@rule("constant-carried", "nn.loop", early=True)
def forward_unchanging_values(op: LoopOp, graph: Editor) -> bool:
    initial, carried = op.initial, op.carried
    unchanging = [
        index
        for index in sorted(_unchanging(op, graph))
        if graph.is_used(carried[index]) or graph.is_used(op.results[index])
    ]
    graph.replace_inside({carried[index]: initial[index] for index in unchanging})
    for index in unchanging:
        graph.redirect(op.results[index], initial[index])
    return bool(unchanging)


@rule("same-results", "nn.loop", early=True)
def merge_equal_carried_values(op: LoopOp, graph: Editor) -> bool:
    initial, carried, equal = op.initial, op.carried, EqualValues(op, graph)
    first_of: dict[tuple[object, ...], int] = {}
    merged: dict[SSAValue, SSAValue] = {}
    changed = False
    for index, following in enumerate(map(equal.number, op.yields)):
        result, is_carried = op.results[index], index < len(initial)
        key = (
            (following, initial[index], carried[index].type)
            if is_carried
            else (following, result.type)
        )
        if (first := first_of.setdefault(key, index)) == index:
            continue
        if is_carried and graph.is_used(carried[index]):
            merged[carried[index]] = carried[first]
        if graph.is_used(result):
            graph.redirect(result, op.results[first])
            changed = True
    graph.replace_inside(merged)
    return changed or bool(merged)
