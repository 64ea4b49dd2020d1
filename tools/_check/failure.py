"""The error for a difference: which pass made it, and how to see it again."""

import warnings
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ...dialects.diagnostics import CheckDiagnostic, OutputDiagnostic
from ...dialects.editing import copy_module
from .._examples import inputs_of
from .._pipeline import apply_passes
from .candidate import Candidate, Step
from .input_files import save_arguments, save_arrays
from .reference import Reference
from .runs import Invocation


def _first_fault(
    reference: Reference, source: ModuleOp, passes: Sequence[ModulePass], history: Sequence[Step]
) -> tuple[ModulePass | None, str] | None:
    """Apply the passes again one at a time, until the model differs."""
    module = copy_module(source)
    for count, applied in enumerate([None, *passes]):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            apply_passes(module, [applied] if applied else [])
        try:
            candidate = Candidate(reference, module, passes[:count])
        except OutputDiagnostic:  # Only the last pass has to give a model that runs.
            continue
        with closing(candidate):
            for step in history:
                if found := candidate.difference(step, candidate.run(step)):
                    return applied, found
    return None


def _save(reference: Reference, calls: Sequence[Invocation], stem: Path) -> str:
    path = stem.with_name(stem.name + (".npz" if reference.is_onnx else ".pt"))
    try:
        if reference.is_onnx:
            names = [name for name, _ in inputs_of(reference.function)]
            save_arrays(names, calls[-1].arguments, path)
        else:
            save_arguments(calls, path)
    except OutputDiagnostic as error:
        return f"the inputs could not be saved as {path}: {error.message}"
    return f"to repeat this, add --inputs {path}"


def failure(
    reference: Reference,
    source: ModuleOp,
    passes: Sequence[ModulePass],
    history: Sequence[Step],
    tolerance: float | None,
) -> CheckDiagnostic:
    """The last of `history` differed. `tolerance` is a small one that would have allowed it."""
    if (fault := _first_fault(reference, source, passes, history)) is None:
        cause = "the model or a pass is not deterministic"
        return CheckDiagnostic(
            f"check failed, but not when it was repeated: {cause}", reference.file
        )
    culprit, found = fault
    calls = [step.call for step in history]
    own = [call for call in calls if not call.method]
    notes = [calls[-1].remark] if calls[-1].remark else []
    if len(own) < len(calls):
        names = (call.method or reference.function.function_name for call in calls)
        notes.append(f"the calls were: {', '.join(names)}")
    if tolerance:
        notes.append(f"this may be rounding: --check-tolerance {tolerance:g} would allow it")
    if own and (stem := reference.settings.save_as):
        notes.append(_save(reference, own, stem))
    name = culprit.name if culprit else "reading and writing the model"
    message = f"check failed: {name} changes what it does: {found}"
    error = CheckDiagnostic(message, reference.file, [(note, None) for note in notes])
    error.culprit, error.inputs = culprit, [call.arguments for call in own]
    return error
