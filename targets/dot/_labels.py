"""The short texts that stand for values and ops in a picture."""

from collections.abc import Mapping
from typing import Any

from xdsl.ir import Attribute, Operation, SSAValue

from ...dialects import nn
from ...dialects.core import types
from ...dialects.core.literals import Tagged
from ...dialects.core.weights import unpack
from ...dialects.nn import WeightAttr

_WIDTH = 44
_MOST_LINES = 6
_MOST_ELEMENTS = 4
_SHOWN_DTYPES = ("f32", "f64", "bool", "i32", "i64")


def shortened(text: str) -> str:
    """Cut the middle out of a long text, since a model's names differ mostly at their ends."""
    half = _WIDTH // 2
    return text if len(text) <= _WIDTH else f"{text[: half - 1]}…{text[-half:]}"


def wrapped(items: list[str]) -> list[str]:
    lines: list[str] = []
    for index, item in enumerate(map(shortened, items)):
        if lines and len(lines[-1]) + len(item) < _WIDTH:
            lines[-1] += f", {item}"
        elif len(lines) == _MOST_LINES:
            return [*lines, f"and {len(items) - index} more"]
        else:
            lines.append(item)
    return lines


def type_text(type: Attribute) -> str:
    """A short label for a type; "" if the type says too little to be worth showing."""
    if not isinstance(type, types.AnyTensorType):
        return ""
    if type.shape is None:
        return type.dtype or ""
    sizes = ",".join("?" if size is None else str(size) for size in type.shape)
    return f"{type.dtype or '?'}[{sizes}]"


def literal_text(value: Any) -> str:
    if isinstance(value, WeightAttr):
        if value.size > _MOST_ELEMENTS or value.data.dtype not in _SHOWN_DTYPES:
            return type_text(value.type)
        items = unpack(value.data.dtype, value.read())
        text = ", ".join(f"{item:.6g}" if type(item) is float else str(item) for item in items)
        rank = len(value.data.shape)
        return f"{'[' * rank}{text}{']' * rank}"
    if isinstance(value, list):
        return f"[{', '.join(map(literal_text, value[:_WIDTH]))}]"  # pyright: ignore
    if type(value) is float:
        return repr(float(f"{value:.6g}"))
    if isinstance(value, Tagged):
        return f"{value.tag}(…)"
    return str(value) if isinstance(value, Attribute) else repr(value)


def value_text(value: SSAValue) -> str:
    name = nn.name_of(value)
    return " : ".join(filter(None, (name and f"%{name}", type_text(value.type))))


def title(op: Operation) -> str:
    if type(op) is nn.OperatorOp:
        return op.kind
    if type(op) is nn.CallOp:
        return f"call {op.callee_name}"
    if isinstance(op, nn.GetAttrOp | nn.SetAttrOp):
        return f"{op.name.removeprefix('nn.')} {op.attribute_name}"
    if isinstance(op, nn.ConstantOp | nn.InitializerOp):
        return literal_text(op.value)
    return op.name.removeprefix("nn.")


def details(op: Operation, folded: Mapping[SSAValue, str]) -> list[str]:
    """The attributes of an op, and the operands that are folded into it."""
    schema = op.schema if type(op) is nn.OperatorOp else None
    names = [argument.name for argument in schema.arguments] if schema else []
    if type(op) is nn.LoopOp:
        names = ["trips", "while"]
    elif type(op) is nn.YieldOp and type(op.parent_op()) is nn.LoopOp:
        names = ["while"]
    items: list[str] = []
    for index, operand in enumerate(op.operands):
        text = folded.get(operand)
        if text is not None and not (index < len(names) and text == "None"):
            items.append(f"{names[index] if index < len(names) else f'#{index}'}={text}")
    if isinstance(op, nn.OperatorOp | nn.CallOp):
        items += [
            f"{name}={literal_text(value)}"
            for name, value in op.attrs.items()
            if not (isinstance(value, Tagged) and value.tag == "region")
        ]
    return wrapped(items)
