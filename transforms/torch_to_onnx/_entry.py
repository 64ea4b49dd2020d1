"""Converts the entry function, with the module's state as further inputs and outputs."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from xdsl.ir import Attribute, SSAValue

from ...analysis.attributes.layouts import initial_values
from ...analysis.facts.torch.arguments import is_list
from ...dialects.core.origins import source_name
from ...dialects.diagnostics import PassDiagnostic
from ...dialects.names import UNDERSCORED, Namespace
from ...dialects.nn import FuncOp, Origin, ReturnOp, name_of, origin_of
from ._builder import Builder
from ._converter import Converter
from ._failures import HOW_TO_DESCRIBE, report
from ._forms import ListSlot, conform, join, same
from ._interface import (
    Interface,
    Undescribed,
    form_of_type,
    input_values,
    state_form,
    type_text,
    without_empty_lists,
)
from ._lowerings.lists import item_at
from ._symbolic import failures_in
from ._tensor import Raises, Refusal

_LONGEST_KNOWN_STATE = 64


class Converted(NamedTuple):
    """The ONNX function, and the warnings to give if the whole conversion succeeds."""

    function: FuncOp
    warnings: list[tuple[str, Origin]]


class Inputs(NamedTuple):
    """What is known of the arguments beside their types, by position."""

    layouts: Mapping[int, Attribute]
    constants: Mapping[int, Any]
    """The values of those that are not to be inputs. State among them is no output either."""


def _input_names(function: FuncOp) -> Sequence[str]:
    written = [name_of(argument) or "input" for argument in function.block.args]
    return function.info.get("inputs") or _unique([source_name(n) for n in written])


def _unique(names: Sequence[str], taken: Sequence[str] = ()) -> list[str]:
    """Make names distinct. Of two equal ones the later stays, since state is last and named."""
    return list(map(Namespace(UNDERSCORED, taken).claim, reversed(names)))[::-1]


def _refusal_of_input(refusal: Refusal, name: str, argument: SSAValue) -> PassDiagnostic:
    cure = f"; {HOW_TO_DESCRIBE}" if isinstance(refusal, Undescribed) else ""
    return PassDiagnostic(f"cannot convert input {name!r}: {refusal}{cure}", argument)


def _first_forms(function: FuncOp, inputs: Inputs) -> tuple[list[Any], list[int]]:
    """The form of each input, and the positions of those guessed from a state's initial value."""
    initial = initial_values(function)
    forms: list[Any] = []
    guessed: list[int] = []
    for name, argument in zip(_input_names(function), function.block.args):
        try:
            declared = inputs.layouts.get(argument.index, argument.type)
            forms.append(None if argument.index in inputs.constants else form_of_type(declared))
        except Refusal as refusal:
            if name not in initial:
                raise _refusal_of_input(refusal, name, argument) from None
            guessed.append(len(forms))
            forms.append(state_form(initial[name]))
    return forms, guessed


def _attempt(
    function: FuncOp,
    forms: list[Any],
    constants: Mapping[int, Any],
    lengths: Mapping[int, int],
    unrolls_lists: bool,
) -> tuple[Interface, Converter, tuple[Any, ...]]:
    interface, arguments = Interface(Builder()), list[Any]()
    converter, initial = Converter(interface.g, unrolls_lists), initial_values(function)
    for name, form, argument in zip(_input_names(function), forms, function.block.args):
        start = len(interface.inputs)
        try:
            if argument.index in constants:
                arguments.append(converter.constant(constants[argument.index]))
            else:
                arguments.append(interface.add_input(name, form, origin_of(argument)))
        except Refusal as refusal:
            raise _refusal_of_input(refusal, name, argument) from None
        if argument.index in lengths:
            items = range(lengths[argument.index])
            arguments[-1] = [item_at(interface.g, arguments[-1], index) for index in items]
        if name in initial:
            added = interface.inputs[start:]
            first = dict(input_values(name, initial[name], set(added)))
            interface.state.update(enumerate(map(first.get, added), start))
    try:
        return interface, converter, converter.run(function.block, arguments)
    except Raises as error:
        message = "the model raises an exception for all inputs of these types"
        raise PassDiagnostic(f"{message}: {error}" if str(error) else message, error.at) from None


def _saved_lengths(function: FuncOp, forms: list[Any]) -> dict[int, int]:
    """The first length of each piece of state that is a short list, by position."""
    initial = initial_values(function)
    saved = [(i, initial[name]) for i, name in enumerate(_input_names(function)) if name in initial]
    lists = {i: len(x) for i, x in saved if is_list(x) and isinstance(forms[i], ListSlot)}
    return {index: count for index, count in lists.items() if 0 < count <= _LONGEST_KNOWN_STATE}


def convert(function: FuncOp, inputs: Inputs) -> Converted:
    """A new function of ONNX operators. `function` is only read."""
    forms, guessed = _first_forms(function, inputs)
    returned = function.return_op.operands
    offset = len(returned) - len(forms)  # State is last among both the inputs and the results.
    first_state = len(returned) - len(function.info.get("state", ()))
    count = first_state if first_state - offset in inputs.constants else len(returned)
    # Only if the model needs it, a list in the state is taken to keep its length, which is checked.
    lengths: dict[int, int] | None = None
    unrolls_lists = False
    while True:
        interface, converter, results = _attempt(
            function, forms, inputs.constants, lengths or {}, unrolls_lists
        )
        ends = {index: results[index + offset] for index in lengths or ()}
        kept = {i: len(end) for i, end in ends.items() if is_list(end)}
        if lengths and kept != lengths:
            lengths = dict(kept.items() & lengths.items())
            continue
        if failures := [*failures_in(results[:count]), *converter.effects.values()]:
            if converter.could_unroll_lists:
                unrolls_lists = True
                continue
            if lengths is None and (lengths := _saved_lengths(function, forms)):
                continue
            raise report(failures, function)
        wider = {i: state_form(join(forms[i], state_form(results[i + offset]))) for i in guessed}
        if all(same(form, forms[index]) for index, form in wider.items()):
            break
        forms = [wider.get(index, form) for index, form in enumerate(forms)]

    g = interface.g
    g.origin = origin_of(function.return_op).named()
    numbered = ["output"] if len(returned) == 1 else [f"output_{i}" for i in range(len(returned))]
    for index, name in enumerate((function.info.get("outputs") or numbered)[:count]):
        try:
            result = results[index]
            if index >= first_state and not same(state_form(result), forms[index - offset]):
                result = conform(g, result, join(forms[index - offset], state_form(result)))
            result = without_empty_lists(result) if index >= first_state else result
            interface.add_output(name, result, returned[index].type)
        except Refusal as refusal:
            cause = f"{refusal} (its type is {type_text(returned[index].type)})"
            raise PassDiagnostic(f"cannot convert {name}: {cause}", returned[index]) from None
    if not interface.outputs:
        raise PassDiagnostic("an ONNX model needs an output, and this one has none", function)
    return _assembled(function, interface)


def _assembled(source: FuncOp, interface: Interface) -> Converted:
    g = interface.g
    names, values, declared = zip(*interface.outputs)
    g.add(ReturnOp(*values))
    inputs = _unique(interface.inputs)
    outputs = _unique(names, inputs)
    info: dict[str, Any] = {"inputs": inputs, "outputs": outputs, "output_types": list(declared)}
    if interface.state:
        info["state_inputs"] = {inputs[index]: first for index, first in interface.state.items()}
    warnings = [
        (f"onnxruntime has no float64 {kind}, so that is computed in float32", origin)
        for kind, origin in g.narrowed.items()
    ]
    warnings += [(caution, origin_of(source)) for caution in interface.cautions]
    return Converted(FuncOp("main", g.finish(), info, location=source.location), warnings)
