"""Reading a pipeline of passes, and running it."""

import dataclasses
import re
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import contextmanager
from typing import TypeVar

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.utils.arg_spec import ArgSpec, ArgSpecConvertible, parse_pipeline
from xdsl.utils.exceptions import ArgSpecParseError

from ..dialects.core.function_info import MODEL_FACTS
from ..dialects.diagnostics import InputDiagnostic, nearest
from ..dialects.editing import functions, paused_gc
from ._check.intent import intent_of

Configurable = TypeVar("Configurable", bound=ArgSpecConvertible)

_EXPORT = "convert-torch-to-onnx"


@contextmanager
def reading_spec(what: str, text: str) -> Generator[None]:
    try:
        yield
    except ArgSpecParseError as error:  # Not an `Exception`. Its last line gives the cause.
        cause = str(error).strip().splitlines()[-1].strip()
        raise InputDiagnostic(f"cannot read the {what} {text!r}: {cause}") from None


def _unknown(what: str, name: str, known: Iterable[str]) -> InputDiagnostic:
    close = nearest(name, known)
    hint = f"did you mean {close}?" if close else "--help lists them"
    return InputDiagnostic(f"there is no {what} named {name}; {hint}")


def configure(
    what: str, spec: ArgSpec, available: Mapping[str, Callable[[], type[Configurable]]]
) -> Configurable:
    """The pass, frontend or target that `spec` names, with its options set."""
    if spec.name not in available:
        raise _unknown(what, spec.name, available)
    chosen = available[spec.name]()
    fields = {f.name.replace("_", "-"): f for f in dataclasses.fields(chosen) if f.init}
    for option in spec.parameters:
        if option.replace("_", "-") not in fields:
            has = f"its options are {', '.join(fields)}" if fields else "it has none"
            raise InputDiagnostic(f"{spec.name} has no option {option}; {has}")
    try:
        return chosen.from_spec(spec)
    except (ValueError, TypeError) as error:
        cause = re.sub(r"\s+", " ", str(error)).replace("typing.", "")
        raise InputDiagnostic(f"bad options for {spec}: {cause}") from None


def parse_passes(
    text: str, available: Mapping[str, Callable[[], type[ModulePass]]] | None = None
) -> list[ModulePass]:
    if available is None:
        from xdsl.universe import Universe

        available = Universe.get_multiverse().all_passes
    with reading_spec("pipeline", text):
        specs = list(parse_pipeline(text))
    return [configure("pass", spec, available) for spec in specs]


def wants_input_types(step: ModulePass) -> bool:
    """Whether the pass has the option `input-types`, and was not given it."""
    return getattr(step, "input_types", None) == ()


def declare_input_types(
    module: ModuleOp, passes: Sequence[ModulePass], items: Sequence[str]
) -> None:
    """Write the types into the method that the passes keep, or else into the entry function."""
    from ..transforms.input_types import apply_input_types, entry_function

    method = intent_of(passes).method
    kept = next((f for f in functions(module) if method and f.function_name == method), None)
    apply_input_types(kept or entry_function(module), items)


def _repeats_a_size(items: Sequence[str]) -> bool:
    """In ONNX, a name that one input has twice binds only for a pass that is told the type."""
    from ..analysis.facts.onnx.input_sizes import repeated_names
    from ..transforms.input_types import parse_input_type

    return any(repeated_names(parse_input_type(item)[1]) for item in items)


def with_input_types(
    passes: Sequence[ModulePass], items: tuple[str, ...], source: ModuleOp | None = None
) -> list[ModulePass]:
    """The types are those of `source`. Once that is exported, the model has other inputs."""
    is_torch = source is not None and MODEL_FACTS not in source.attributes
    typed: list[ModulePass] = []
    for step in passes:
        is_told = wants_input_types(step)
        typed.append(dataclasses.replace(step, input_types=items) if is_told else step)
        if is_told and is_torch and step.name == _EXPORT and not _repeats_a_size(items):
            items = ()
    return typed


@paused_gc()
def apply_passes(module: ModuleOp, passes: Sequence[ModulePass]) -> None:
    from ..frontends.mlir import full_context

    ctx = full_context()
    ctx.load_registered_dialect("nn")
    for step in passes:
        step.apply(ctx, module)
