"""The part of a step between two forms of an operator that their schemas tell."""

from xdsl.ir import SSAValue

from ...dialects.schemas.kinds import onnx_kinds
from ...dialects.schemas.onnx_schema import OnnxSchema, Parameter, parameter_at
from ._node import ConvertedNode, Replacement, Unconvertible

_WIDER_FLOATS = {"f16": "f32", "bf16": "f32"}
_WIDER_INTEGERS = dict.fromkeys(("bool", "u8", "i8", "u16", "i16"), "i32")
_EXACT_IN_WIDER_INTEGERS = onnx_kinds("Add Sub Mul Div ReduceMax ReduceMin TopK")
_DEPEND_ON_THE_DTYPE = onnx_kinds("QuantizeLinear DequantizeLinear BitCast")


def adapt_arguments(node: ConvertedNode, old: OnnxSchema, new: OnnxSchema) -> None:
    """Attributes become operands of the same name, or the reverse. One at its default may go."""
    for name in [name for name in node.op.attrs if name not in new.attributes]:
        value = node.take(name)
        if (index := new.operand_position.get(name)) is not None:
            dtype = _dtype_for(node, new.operands[index], new.operands[0])
            node.set_operand(index, node.constant(value, dtype))
        elif value != old.attribute_default(name) and not (name == "dilations" and {*value} == {1}):
            raise Unconvertible(f"{name} = {value!r}")
    for name, index in old.operand_position.items():
        if name in new.attributes and (operand := node.operand(index)) is not None:
            node.set(**{name: node.known(operand, name)})
            node.set_operand(index, None)
    if len(node.op.operands) > len(new.operands):
        node.set_operand(0, node.operand(0))  # Drops those at the end that are left out.


def _dtype_for(node: ConvertedNode, parameter: Parameter, first: Parameter) -> str | None:
    if parameter.variable and parameter.variable == first.variable:
        return node.dtype(node.op.operands[0])
    return parameter.allowed[0] if len(parameter.allowed) == 1 else None


def _wider(kind: str, dtype: str) -> str | None:
    if kind in _EXACT_IN_WIDER_INTEGERS and dtype in _WIDER_INTEGERS:
        return _WIDER_INTEGERS[dtype]
    return None if kind in _DEPEND_ON_THE_DTYPE else _WIDER_FLOATS.get(dtype)


def in_allowed_dtypes(node: ConvertedNode, form: OnnxSchema) -> Replacement:
    """If the form lacks the dtype of an operand, the operator in a wider one, between casts."""
    op, operands = node.op, list[SSAValue]()
    narrow: dict[str | None, str] = {}
    for index, value in enumerate(op.operands):
        parameter, dtype = parameter_at(form.operands, index), node.facts.dtype_of(value)
        if parameter and parameter.allowed and dtype and dtype not in parameter.allowed:
            if (wide := _wider(op.kind, dtype)) not in parameter.allowed or op.regions:
                raise Unconvertible(f"{dtype} for {parameter.name}")
            narrow[parameter.variable] = dtype
            value = node.build("Cast", value, to=wide)
        operands.append(value)
    if not narrow:
        return None
    results = list(node.build_at(op.opset or 0, op.kind, operands, op.attrs, len(op.results)))
    for index, value in enumerate(results):
        parameter = parameter_at(form.results, index)
        if parameter and parameter.variable and parameter.variable in narrow:
            results[index] = node.build("Cast", value, to=narrow[parameter.variable])
    return results
