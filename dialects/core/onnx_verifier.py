"""Whether an ONNX operator keeps to its schema. Nothing that onnxruntime runs is at fault.

The shapes that a model declares inside its graph are not looked at: they are often stale, and
runtimes bear with that.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any, cast

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from ..diagnostics import nearest
from ..formats.onnx.attributes import OVERLOAD, attribute_type
from ..formats.onnx.opsets import declared_opsets, kind_of, split_kind
from ..formats.onnx.protos import Malformed
from ..schemas.onnx_catalog import forms, newest_opset, onnx_kinds, onnx_schema
from ..schemas.onnx_schema import OnnxSchema, Parameter, parameter_at
from .control_ops import CallOp, FuncOp
from .function_info import is_onnx_function, is_reference, takes_any_dtypes
from .literals import Tagged
from .onnx_types import ANY_DTYPE, OMITTED, implied_spelling, spelling
from .onnx_values import value_faults

if TYPE_CHECKING:
    from .operator_op import OperatorOp

_EXPERIMENTAL = ("onnx::ATen", "onnx::ConstantFill")
"""They have no schema, and onnx's checker lets them pass."""

_EXAMPLES = {
    "int": "1",
    "float": "1.0",
    "string": '"text"',
    "ints": "[1]",
    "floats": "[1.0]",
    "strings": '["text"]',
    "tensor": "#nn.weight<f32[1] = [1.0]>",
    "graph": "region(0)",
}

Spellings = tuple[str | None, ...]


def onnx_fault(op: OperatorOp, opset: int) -> str | None:
    """The first rule that `op` breaks."""
    fault = next(_faults(op, opset), None)
    if fault is None or _is_excused(op):
        return None
    return f"{op.kind}<{opset}> {fault}"


def _can_run(function: FuncOp, functions: list[FuncOp]) -> bool:
    pending = [each for each in functions if not each.is_private]
    uncalled = {each.function_name: each for each in functions if each.is_private}
    while pending and function not in pending:
        called = {op.callee_name for op in pending.pop().walk() if type(op) is CallOp}
        pending += [uncalled.pop(name) for name in called if name in uncalled]
    return bool(pending)


def _is_excused(op: OperatorOp) -> bool:
    """Whether the op calls a local function, or stands in one that onnxruntime accepts.

    onnxruntime inlines a function at the model's opset, ignores the types that it declares, and
    never looks at one that nothing calls.
    """
    module = op.get_toplevel_object()
    if not isinstance(module, ModuleOp):
        return False
    functions = [each for each in module.ops if type(each) is FuncOp]
    local = list(filter(is_onnx_function, functions))
    if any(kind_of(f.info.get("domain", ""), f.info.get("name", "")) == op.kind for f in local):
        return True
    if (around := next((f for f in local if f.is_ancestor(op)), None)) is None:
        return False
    opsets = filter(None, (op.opset, declared_opsets(module).get(split_kind(op.kind)[0])))
    typed = not takes_any_dtypes(around)
    if any(not any(_faults(op, opset, typed)) for opset in opsets):
        return True
    return not _can_run(around, functions)


def _omissions(values: Sequence[SSAValue]) -> Spellings:
    return tuple(OMITTED if spelling(value.type) == OMITTED else None for value in values)


def _faults(op: OperatorOp, opset: int, typed: bool = True) -> Iterator[str]:
    kind = op.kind
    schema, newest = onnx_schema(kind, opset), newest_opset(kind)
    if schema is None or schema.is_standard:
        if newest is None or kind in _EXPERIMENTAL:
            return
        if opset > newest:
            yield from _lasting_faults(op, schema) if schema else ()
            return
        if schema is None or schema.is_deprecated:
            yield _absence(kind, opset, schema)
            return
    if typed:
        operands = tuple([implied_spelling(value) for value in op.operands])
        results = tuple([spelling(value.type) for value in op.results])
    else:
        operands, results = _omissions(op.operands), _omissions(op.results)
    yield from _attribute_faults(op, schema)
    if fault := _signature_fault(schema, operands, results):
        yield fault
    if schema.is_standard:
        yield from value_faults(op, schema, results)


def _lasting_faults(op: OperatorOp, last: OnnxSchema) -> Iterator[str]:
    """A later opset may add to an operator, but keeps what every form has had."""
    fewest = min(form.fewest_operands for form in forms(op.kind))
    if len(op.operands) < fewest or not op.results:
        yield f"needs at least {fewest} operand(s) and a result"
    for name, value in op.attrs.items():
        if name in last.attributes and (fault := _value_type_fault(op, last, name, value)):
            yield fault


def _absence(kind: str, opset: int, withdrawn: OnnxSchema | None) -> str:
    later = [form.since for form in forms(kind) if form.since > opset and not form.is_deprecated]
    if later:
        return f"does not exist at this opset: it comes with opset {later[0]}"
    if withdrawn:
        return f"does not exist at this opset: it was removed in opset {withdrawn.since}"
    by_name = {split_kind(known)[1]: known for known in onnx_kinds()}
    close = nearest(split_kind(kind)[1], by_name)
    return "is not an operator of ONNX" + (f"; did you mean {by_name[close]}?" if close else "")


def _unknown_attribute(schema: OnnxSchema, name: str) -> str:
    if name in schema.operand_position:
        hint = f"at this opset it is operand {schema.operand_position[name]}"
    elif close := nearest(name, schema.attributes):
        hint = f"did you mean {close}?"
    elif since := [f.since for f in forms(schema.kind) if name in f.attributes]:
        hint = f"it has one in opset {min(since, key=lambda n: abs(n - schema.since))}"
    else:
        hint = f"it has {', '.join(schema.attributes) or 'none'}"
    return f"has no attribute {name}; {hint}"


def _regions_in(value: Any) -> list[Any]:
    items = cast("Sequence[Any]", value if isinstance(value, list | tuple) else [value])
    return [item.value for item in items if type(item) is Tagged and item.tag == "region"]


def _value_type_fault(op: OperatorOp, schema: OnnxSchema, name: str, value: Any) -> str | None:
    if is_reference(value):
        return None
    expected = schema.attributes[name].type
    try:
        found = attribute_type(value)
    except Malformed:
        found = repr(value)
    if found != expected:
        example = f", as in {name} = {_EXAMPLES[expected]}" if expected in _EXAMPLES else ""
        return f"needs {expected} for attribute {name}, not {found}{example}"
    if found == "graph" and any(n not in range(len(op.regions)) for n in _regions_in(value)):
        return f"has no such region as attribute {name} names"
    return None


def _attribute_faults(op: OperatorOp, schema: OnnxSchema) -> Iterator[str]:
    attrs = op.attrs
    if op.regions and not any(map(_regions_in, attrs.values())):
        attrs = {**attrs, "body": Tagged("region", 0)}  # As the ONNX target writes it.
    for name, value in attrs.items():
        if name in schema.attributes:
            if fault := _value_type_fault(op, schema, name, value):
                yield fault
        elif not (schema.takes_any_attribute or name == OVERLOAD or name.startswith("__")):
            yield _unknown_attribute(schema, name)
    for name in schema.required_attributes:
        if name not in attrs:
            yield f"needs the attribute {name}"


def _count_fault(
    noun: str, parameters: list[Parameter], fewest: int, found: int, only: list[int] | None = None
) -> str | None:
    most = None if parameters and parameters[-1].is_variadic else len(parameters)
    if found in only if only else fewest <= found <= (found if most is None else most):
        return None
    if most is None:
        expected = f"at least {fewest}"
    else:
        expected = " or ".join(map(str, only)) if only else f"{fewest} to {most}"
    names = ", ".join(parameter.name for parameter in parameters)
    return f"needs {fewest if fewest == most else expected} {noun}(s) ({names}), not {found}"


def _is_allowed(found: str, allowed: tuple[str, ...]) -> bool:
    if not allowed or found in allowed:
        return True
    if ANY_DTYPE in found:
        pattern = re.compile(re.escape(found).replace(re.escape(ANY_DTYPE), r"\w+"))
        return any(map(pattern.fullmatch, allowed))
    return False


@lru_cache(maxsize=1 << 14)
def _signature_fault(schema: OnnxSchema, operands: Spellings, results: Spellings) -> str | None:
    fault = _count_fault(
        "operand", schema.operands, schema.fewest_operands, len(operands)
    ) or _count_fault(
        "result", schema.results, schema.fewest_results, len(results), schema.result_counts
    )
    if fault:
        return fault
    bound: dict[str, tuple[str, str]] = {}
    sides = ("operand", schema.operands, operands), ("result", schema.results, results)
    for noun, parameters, values in sides:
        for index, found in enumerate(values):
            parameter = cast(Parameter, parameter_at(parameters, index))
            which = f"{noun} {index} ({parameter.name})"
            if found == OMITTED:
                if not (parameter.is_optional or parameter.is_variadic):
                    return f"cannot do without {which}"
            elif found is None:
                continue
            elif not _is_allowed(found, parameter.allowed):
                return f"does not allow {found} for {which}, only {', '.join(parameter.allowed)}"
            elif parameter.variable and ANY_DTYPE not in found:
                first, expected = bound.setdefault(parameter.variable, (which, found))
                if found != expected:
                    return f"needs one type for {first} and {which}, not {expected} and {found}"
    return None
