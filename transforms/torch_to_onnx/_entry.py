"""Converts the entry function, with the module's state as further inputs and outputs."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from xdsl.ir import SSAValue

from ...analysis.attributes.layouts import initial_values
from ...dialects.core.origins import source_name
from ...dialects.diagnostics import PassDiagnostic
from ...dialects.names import UNDERSCORED, Namespace
from ...dialects.nn import FuncOp, Origin, ReturnOp, name_of, origin_of
from ._builder import Builder
from ._converter import Converter
from ._failures import HOW_TO_DESCRIBE, report
from ._forms import conform, join, same
from ._interface import Interface, Undescribed, form_of_type, state_form
from ._symbolic import failures_in
from ._tensor import Raises, Refusal


class Converted(NamedTuple):
    """The ONNX function, and the warnings to give if the whole conversion succeeds."""

    function: FuncOp
    warnings: list[tuple[str, Origin]]


def _input_names(function: FuncOp) -> Sequence[str]:
    written = [name_of(argument) or "input" for argument in function.block.args]
    return function.info.get("inputs") or _unique([source_name(n) for n in written])


def _unique(names: Sequence[str], taken: Sequence[str] = ()) -> list[str]:
    """Make names distinct. Of two equal ones the later stays, since state is last and named."""
    return list(map(Namespace(UNDERSCORED, taken).claim, reversed(names)))[::-1]


def _refusal_of_input(refusal: Refusal, name: str, argument: SSAValue) -> PassDiagnostic:
    cure = f"; {HOW_TO_DESCRIBE}" if isinstance(refusal, Undescribed) else ""
    return PassDiagnostic(f"cannot convert input {name!r}: {refusal}{cure}", argument)


def _first_forms(function: FuncOp) -> tuple[list[Any], list[int]]:
    """The form of each input, and the positions of those guessed from a state's initial value."""
    initial = initial_values(function)
    forms: list[Any] = []
    guessed: list[int] = []
    for name, argument in zip(_input_names(function), function.block.args):
        try:
            forms.append(form_of_type(argument.type))
        except Refusal as refusal:
            if name not in initial:
                raise _refusal_of_input(refusal, name, argument) from None
            guessed.append(len(forms))
            forms.append(state_form(initial[name]))
    return forms, guessed


def _attempt(function: FuncOp, forms: list[Any]) -> tuple[Interface, Converter, tuple[Any, ...]]:
    interface, arguments = Interface(Builder()), list[Any]()
    for name, form, argument in zip(_input_names(function), forms, function.block.args):
        try:
            arguments.append(interface.add_input(name, form, origin_of(argument)))
        except Refusal as refusal:
            raise _refusal_of_input(refusal, name, argument) from None
    converter = Converter(interface.g)
    try:
        return interface, converter, converter.run(function.block, arguments)
    except Raises as error:
        message = "the model raises an exception for all inputs of these types"
        raise PassDiagnostic(f"{message}: {error}" if str(error) else message, error.at) from None


def convert(function: FuncOp) -> Converted:
    """A new function of ONNX operators. `function` is only read."""
    forms, guessed = _first_forms(function)
    returned = function.return_op.operands
    offset = len(returned) - len(forms)  # State is last among both the inputs and the results.
    while True:
        interface, converter, results = _attempt(function, forms)
        if failures := [*failures_in(results), *converter.effects.values()]:
            raise report(failures, function)
        wider = {i: state_form(join(forms[i], state_form(results[i + offset]))) for i in guessed}
        if all(same(form, forms[index]) for index, form in wider.items()):
            break
        forms = [wider.get(index, form) for index, form in enumerate(forms)]

    g, first_state = interface.g, len(returned) - len(function.info.get("state", ()))
    g.origin = origin_of(function.return_op).named()
    numbered = ["output"] if len(returned) == 1 else [f"output_{i}" for i in range(len(returned))]
    for index, name in enumerate(function.info.get("outputs") or numbered):
        try:
            result = results[index]
            if index >= first_state and not same(state_form(result), forms[index - offset]):
                result = conform(g, result, join(forms[index - offset], state_form(result)))
            interface.add_output(name, result, returned[index].type)
        except Refusal as refusal:
            raise PassDiagnostic(f"cannot convert {name}: {refusal}", returned[index]) from None
    if not interface.outputs:
        raise PassDiagnostic("an ONNX model needs an output, and this one has none", function)
    return _assembled(function, interface)


def _assembled(source: FuncOp, interface: Interface) -> Converted:
    g = interface.g
    names, values, declared = zip(*interface.outputs)
    g.add(ReturnOp(*values))
    inputs = _unique(interface.inputs)
    outputs = _unique(names, inputs)
    info = {"inputs": inputs, "outputs": outputs, "output_types": list(declared)}
    warnings = [
        (f"onnxruntime has no float64 {kind}, so that is computed in float32", origin)
        for kind, origin in g.narrowed.items()
    ]
    return Converted(FuncOp("main", g.finish(), info, location=source.location), warnings)
