"""Operators in terms of older ones: by a rule, or else by the body that ONNX defines for them.

A rule is written where ONNX has no body, or where runtimes fuse another pattern than its body.
"""

import math
from typing import Any

from xdsl.ir import SSAValue

from ...dialects import nn
from ...dialects.core.function_info import bound_attributes
from ...dialects.formats.onnx.attributes import (
    attribute_from_proto,
    attribute_to_proto,
    constant_value,
)
from ...dialects.formats.onnx.types import type_to_proto
from ._node import ConvertedNode, Replacement, RuleTable, Unconvertible

EXPANSIONS = RuleTable()


@EXPANSIONS.rule(14, "Trilu")
def _trilu(node: ConvertedNode) -> Replacement:
    x, given = node.op.operands[0], node.operand(1)
    rows, columns = (node.build("Range", 0, node.size(x, axis), 1) for axis in (-2, -1))
    diagonals = node.build("Sub", columns, node.build("Unsqueeze", rows, [1]))
    test = "GreaterOrEqual" if node.op.attribute("upper") else "LessOrEqual"
    kept = node.build(test, diagonals, 0 if given is None else given)
    if (dtype := node.dtype(x)) == "bool":
        return node.build("And", kept, x)
    return node.build("Where", kept, x, node.constant(0, dtype))


@EXPANSIONS.rule(15, "CastLike")
def _cast_like(node: ConvertedNode) -> Replacement:
    x, like = node.op.operands
    return node.build("Cast", x, to=node.dtype(like))


@EXPANSIONS.rule(17, "LayerNormalization")
def _layer_norm(node: ConvertedNode) -> Replacement:
    op, x, bias = node.op, node.op.operands[0], node.operand(2)
    axis, dtype = op.attribute("axis"), node.dtype(x)
    axes = list(range(axis if axis < 0 else axis - node.rank(x), 0))
    wide = "f64" if dtype == "f64" else "f32"

    def cast(value: SSAValue, to: str) -> SSAValue:
        return value if node.facts.dtype_of(value) == to else node.build("Cast", value, to=to)

    x = cast(x, wide)
    mean = node.build("ReduceMean", x, axes)
    centred = node.build("Sub", x, mean)
    variance = node.build("ReduceMean", node.build("Pow", centred, node.constant(2, wide)), axes)
    epsilon = node.constant(op.attribute("epsilon"), wide)
    deviation = node.build("Sqrt", node.build("Add", variance, epsilon))
    y = node.build("Mul", cast(node.build("Div", centred, deviation), dtype), op.operands[1])
    results = [y if bias is None else node.build("Add", y, bias)]
    if len(op.results) > 1:
        results.append(cast(mean, "f32"))
    if len(op.results) > 2:
        results.append(cast(node.build("Reciprocal", deviation), "f32"))
    return results


@EXPANSIONS.rule(20, "Gelu")
def _gelu(node: ConvertedNode) -> Replacement:
    x = node.op.operands[0]

    def applied(name: str, value: SSAValue, number: float) -> SSAValue:
        return node.build(name, value, node.constant(float(number), node.dtype(x)))

    if node.op.attribute("approximate") == "tanh":
        cubic = node.build("Add", x, applied("Mul", applied("Pow", x, 3), 0.044715))
        curve = node.build("Tanh", applied("Mul", cubic, math.sqrt(2 / math.pi)))
    else:
        curve = node.build("Erf", applied("Div", x, math.sqrt(2)))
    return applied("Mul", node.build("Mul", x, applied("Add", curve, 1)), 0.5)


def _defining_function(node: ConvertedNode) -> Any:
    """ONNX's `FunctionProto` for the operator, which may depend on its attributes and types."""
    import onnx

    op, name = node.op, node.op.kind.removeprefix("onnx::")
    opset = op.opset or 0
    schema: Any = onnx.defs.get_schema(name, opset) if onnx.defs.has(name, opset) else None
    if schema is None or op.regions:
        return None
    if versions := schema.context_dependent_function_opset_versions:
        inputs = [f"in{n}" * (node.operand(n) is not None) for n in range(len(op.operands))]
        call = onnx.helper.make_node(name, inputs, [f"out{n}" for n in range(len(op.results))])
        call.attribute.extend(attribute_to_proto(*entry) for entry in op.attrs.items())
        types = [
            type_to_proto(node.facts.known_type(value) or value.type).SerializeToString()
            if given and node.dtype(value)
            else b""
            for given, value in zip(inputs, op.operands)
        ]
        body = schema.get_context_dependent_function_with_opset_version(
            min(versions), call.SerializeToString(), types
        )
    elif versions := schema.function_opset_versions:
        body = schema.get_function_with_opset_version(min(versions))
    else:
        return None
    return onnx.FunctionProto.FromString(body) if body else None


@EXPANSIONS.rule(21, "GroupNormalization")
def by_definition(node: ConvertedNode) -> Replacement:
    function, op, schema = _defining_function(node), node.op, node.op.onnx_schema
    has_graphs = function and any(a.HasField("g") for n in function.node for a in n.attribute)
    if function is None or schema is None or has_graphs:
        raise Unconvertible
    opset = next(entry.version for entry in function.opset_import if not entry.domain)
    given = {name: value for name in schema.attributes if (value := op.attribute(name)) is not None}
    values: dict[str, SSAValue] = dict(zip(function.input, op.operands))
    for step in function.node:
        attrs = bound_attributes({a.name: attribute_from_proto(a) for a in step.attribute}, given)
        weight = constant_value(attrs) if step.op_type == "Constant" else None
        if isinstance(weight, nn.WeightAttr):
            results = [node.constant(weight)]
        else:
            operands = [values.get(name) or node.constant(None) for name in step.input]
            kind = f"onnx::{step.op_type}"
            results = node.build_at(opset, kind, operands, attrs, len(step.output))
        values.update((name, value) for name, value in zip(step.output, results) if name)
    return [values.get(name) or node.constant(None) for name in function.output[: len(op.results)]]


def in_simpler_operators(node: ConvertedNode) -> Replacement:
    rules = (rule for (kind, _), rule in EXPANSIONS.items() if kind == node.op.kind)
    return next(rules, by_definition)(node)
