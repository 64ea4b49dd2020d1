"""Sizes and dtypes that an ONNX model computes, though they are known or can be read."""

from xdsl.ir import Operation, SSAValue

from ...analysis.facts.onnx.node import constants_of, items_of
from ...analysis.facts.onnx.operators import is_plain
from ...analysis.facts.onnx.size_tensors import FOLLOWED
from ...dialects.core.dtypes import DTYPES
from ...dialects.nn import UNKNOWN, OperatorOp, is_operator, origin_of
from ._editor import Editor
from ._onnx_operands import integers, own_producer, rebuild
from .patterns import rule

_FIRST_OPSET_WITH_SHAPE_RANGE = 15
_MOST_STEPS = 16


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
    return rebuild(op, graph, [op.operands[0], integers(sizes, op, graph)], attrs)


@rule("shapes", "onnx::Reshape")
def copy_sizes_of_the_operand(op: OperatorOp, graph: Editor) -> bool:
    """Where a target cannot be constant as a whole, spell the operand's own sizes as 0."""
    joined = own_producer(op, graph, "onnx::Concat", index=1)
    if joined is None or op.attrs.get("allowzero"):
        return False
    source, parts, start = graph.facts.shape_of(op.operands[0]) or (), list(joined.operands), 0
    for index, part in enumerate(parts):
        if (items := items_of(fact := graph.facts.of(part))) is None:
            break
        if items and constants_of(fact) is None and items == source[start : start + len(items)]:
            parts[index] = integers([0] * len(items), op, graph)
        start += len(items)
    if parts == list(joined.operands):
        return False
    location = origin_of(joined)
    target = OperatorOp(joined.operator, parts, joined.result_types, joined.attrs, location)
    return rebuild(op, graph, [op.operands[0], *graph.insert(target, op).results], op.attrs)


def _measured_for(op: OperatorOp) -> tuple[list[SSAValue], set[Operation]]:
    """The tensors whose sizes `op` computes with, and the operators that serve `op` alone."""
    measured: list[SSAValue] = []
    seen: list[Operation] = [op]
    own: set[Operation] = {op}
    for inner in seen:
        if is_operator(inner, "onnx::Shape"):
            measured += inner.operands
            continue
        for value in inner.operands[:_MOST_STEPS]:
            source = value.owner
            if type(source) is OperatorOp and source not in seen and len(seen) < _MOST_STEPS:
                seen.append(source)
                if inner in own and value.has_one_use():
                    own.add(source)
    return measured, own - {op}


@rule("shapes", *FOLLOWED - {"onnx::Shape"})
def read_sizes_directly(op: OperatorOp, graph: Editor) -> bool:
    """Replace arithmetic that gives adjacent sizes of a tensor by one `Shape`.

    Only a tensor that is measured already will do: a new user could keep its op from being fused.
    """
    if len(op.results) != 1 or graph.facts.sizes_key(op.results[0]) is None:
        return False
    items = items_of(graph.facts.of(op.results[0]))
    if not items or graph.facts.shape_of(op.results[0]) == ():
        return False
    measured, own = _measured_for(op)
    for tensor in measured if own else ():
        shape = graph.facts.shape_of(tensor) or ()
        if shape == items:
            return rebuild(op, graph, [tensor], {}, "onnx::Shape")
        for start in range(len(shape)) if (op.opset or 0) >= _FIRST_OPSET_WITH_SHAPE_RANGE else ():
            if shape[start : (end := start + len(items))] == items:
                return rebuild(op, graph, [tensor], {"start": start, "end": end}, "onnx::Shape")
    return False


@rule("shapes", "onnx::CastLike")
def cast_to_known_type(op: OperatorOp, graph: Editor) -> bool:
    dtype = graph.facts.dtype_of(op.operands[-1]) if len(op.operands) == 2 else None
    if dtype is None or DTYPES[dtype].onnx is None:
        return False
    attrs = {**op.attrs, "to": DTYPES[dtype].onnx}
    return rebuild(op, graph, op.operands[:1], attrs, "onnx::Cast")


@rule("shapes", "onnx::Concat")
def drop_empty_parts(op: OperatorOp, graph: Editor) -> bool:
    parts = [part for part in op.operands if graph.facts.shape_of(part) != (0,)]
    return 0 < len(parts) < len(op.operands) and rebuild(op, graph, parts, op.attrs)


@rule("shapes", "onnx::Squeeze")
def omit_empty_axes(op: OperatorOp, graph: Editor) -> bool:
    """To onnxruntime an empty list of axes means all, but onnx sees that only if it is omitted."""
    is_empty = len(op.operands) == 2 and graph.facts.shape_of(op.operands[1]) == (0,)
    return (is_empty or op.attrs.get("axes") == []) and rebuild(op, graph, op.operands[:1], {})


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
    return bounds != list(op.operands) and rebuild(op, graph, bounds, op.attrs)
