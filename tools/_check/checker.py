"""The check itself: choosing inputs, running both models on them, and finding the pass at fault."""

import copy
import time
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ...analysis.dominance import require_dominance
from ...dialects.diagnostics import CheckDiagnostic, Diagnostic, InputDiagnostic, OutputDiagnostic
from ...dialects.editing import functions, ops_under
from ...dialects.nn import OperatorOp, origin_of
from .._examples import Example, entry_of, holds_onnx, inputs_of
from .._pipeline import apply_passes
from .branches import OnnxProbe, TorchProbe, branches_of, inline_functions
from .comparison import EXACT, Comparison, map_leaves
from .input_files import save_arguments, save_arrays
from .judge import Judge
from .onnx_runner import ExportRunner, OnnxRunner
from .report import CheckReport
from .runs import Endless, Original, Outcome, RunFailed, Runner, copy_module, is_method
from .samples import Sampler
from .torch_runner import TorchRunner, asks_for_gradients, to_numpy

_FEWEST_RUNS = 4
_TRIES_PER_RUN = 4
_SEARCH_SECONDS = 30.0
_LEAST_PATIENCE = 10.0
_PATIENCE_FACTOR = 100


@dataclass(frozen=True)
class Settings:
    """The options of a check."""

    runs: int
    seed: int = 0
    tolerance: float | None = None
    input_types: Sequence[str] = ()
    save_as: Path | None = None
    """Where the inputs of a mismatch go, without the extension."""
    as_text: bool = False
    """Whether the result is to be written as graph text."""


def method_of(passes: Sequence[ModulePass]) -> str:
    """The function that the passes keep, if they name one."""
    return next(filter(None, (getattr(step, "method", "") for step in passes)), "")


def _is_random(module: ModuleOp) -> bool:
    return any(type(op) is OperatorOp and op.is_random for op in ops_under(module))


class Checker:
    """Compares a model with its rewritten form.

    It is made before the passes run, so that a model that cannot be checked is refused early.
    """

    def __init__(
        self,
        module: ModuleOp,
        original: Original | None,
        passes: Sequence[ModulePass],
        settings: Settings,
    ) -> None:
        if settings.runs < 1 or not (settings.tolerance or 0) >= 0:
            raise InputDiagnostic("a check needs at least one run, and no negative tolerance")
        require_dominance(module, InputDiagnostic)
        self._passes, self._settings = passes, settings
        self._before = copy_module(module, method_of(passes))
        self._source = copy_module(module) if method_of(passes) else self._before
        self._function = entry_of(self._before)
        self._file = origin_of(self._function).file or None
        self._names = [name for name, _ in inputs_of(self._function)]
        self._is_onnx = holds_onnx(module)
        self._gradients = asks_for_gradients(module)
        is_usable = original and original.format != "mlir"
        if original and original.format == "torchscript" and len(functions(module)) > 1:
            is_usable = False
        self._original = original if is_usable else None
        self._notes: list[str] = []
        self._reference = self._start_reference()
        self._first_state: dict[str, Any] = {}
        if isinstance(self._reference, TorchRunner):
            self._first_state = copy.deepcopy(self._reference.state())
            if self._original and not self._reference.runs_original:
                self._notes.append("PyTorch cannot parse the file, so it ran the graph as read")

    def _start_reference(self) -> Runner:
        if not self._is_onnx:
            seed, gradients = self._settings.seed, self._gradients
            return TorchRunner(self._before, seed, original=self._original, gradients=gradients)
        try:
            return OnnxRunner(self._before, self._original)
        except RunFailed as error:
            message = f"cannot check: onnxruntime does not load the original: {error}"
            raise InputDiagnostic(message, self._file) from None

    def start(self, module: ModuleOp) -> Runner:
        if self._is_onnx:
            return OnnxRunner(module)
        if holds_onnx(module):
            return ExportRunner(OnnxRunner(module), self._names, self._first_state)
        name = self._function.function_name
        return TorchRunner(
            module if entry_of(module).function_name == name else copy_module(module, name),
            self._settings.seed,
            as_text=self._settings.as_text,
            frozen=is_method(self._before) and not is_method(module),
            gradients=self._gradients,
        )

    def _judge(self, module: ModuleOp, passes: Sequence[ModulePass]) -> Judge:
        exported = holds_onnx(module) and not self._is_onnx
        random = holds_onnx(module) and _is_random(module)
        branching = any(op.regions for f in functions(self._before) for op in ops_under(f))
        tolerance = self._settings.tolerance
        comparison = Comparison(tolerance, exported, not random, not (random and branching))
        modes = {getattr(step, "inputs", "") for step in passes if step.name == "fix-inplace"}
        drops_writes = exported or bool(modes - {"copy-back"})
        return Judge(comparison, self._names, self._first_state, drops_writes, "return" in modes)

    def _start_probe(self) -> tuple[list[str], OnnxProbe | TorchProbe | None]:
        if not branches_of(self._before):
            return [], None
        marked = copy_module(self._before)
        places = [branch.place for branch in branches_of(marked)]
        try:
            if self._is_onnx:
                inline_functions(marked)
            branches = branches_of(marked)
            places = [branch.place for branch in branches]
            if self._is_onnx:
                return places, OnnxProbe(marked, branches)
            return places, TorchProbe(marked, branches, self._settings.seed, self._gradients)
        except (Diagnostic, RunFailed) as error:
            self._notes.append(f"branches could not be watched: {error.args[0]}")
            return places, None

    def _made_up(self, examples: Sequence[Example]) -> Iterator[Example]:
        stated = (getattr(step, "input_types", ()) for step in self._passes)
        input_types = self._settings.input_types or next(filter(None, stated), ())
        sampler = Sampler(self._before, input_types, self._settings.seed)
        deadline = time.monotonic() + _SEARCH_SECONDS
        for _ in range(self._settings.runs * _TRIES_PER_RUN):
            yield sampler.vary(examples) if examples else self._plain(sampler.sample())
            if time.monotonic() > deadline:
                return

    def _plain(self, example: Example) -> Example:
        if not self._is_onnx:
            return to_numpy(example)
        return map_leaves(lambda x: x.numpy(force=True) if hasattr(x, "detach") else x, example)

    def check(self, after: ModuleOp, examples: Sequence[Example]) -> CheckReport:
        examples = list(map(self._plain, examples))
        places, probe = self._start_probe()
        missed = set(range(len(places)))
        judge, candidate = self._judge(after, self._passes), _Candidate(self, after)
        history: list[Example] = []
        state, runs, rejection = self._first_state, 0, ""
        made_up = self._made_up(examples)
        for number in range(len(examples) + self._settings.runs * _TRIES_PER_RUN):
            is_given = number < len(examples)
            is_enough = (examples or runs >= _FEWEST_RUNS) and not (missed and probe)
            if not is_given and (is_enough or runs >= self._settings.runs):
                break
            if (example := examples[number] if is_given else next(made_up, None)) is None:
                break
            started = time.monotonic()
            try:
                taken = probe.taken(example, not is_given) if probe else set[int]()
                expected = self._reference.run(example)
            except RunFailed as error:
                if is_given:
                    message = f"cannot check: the original fails on example {number + 1}: {error}"
                    raise InputDiagnostic(message, self._file) from None
                rejection = rejection if isinstance(error, Endless) and rejection else str(error)
                if self._first_state and self._is_disturbed(probe, state):
                    self._restart(probe)
                    candidate, history, state = _Candidate(self, after), [], self._first_state
                continue
            if EXACT.difference("", state, dict(expected.state)):
                state = copy.deepcopy(dict(expected.state))
            history = [*history, example] if state is not self._first_state else [example]
            if candidate.difference(judge, example, expected, time.monotonic() - started):
                self._fail(history)
            runs += 1
            missed -= taken
        if not runs:
            cure = "give examples with --inputs, or shapes with --input-types"
            message = (
                f"cannot check: the original fails on all made-up inputs ({rejection}); {cure}"
            )
            raise InputDiagnostic(message, self._file)
        unvisited = tuple(places[number] for number in sorted(missed))
        notes = (*self._notes, *self._remarks(judge, after))
        return CheckReport(runs, len(places), unvisited, judge.comparison.values, notes)

    def _is_disturbed(self, probe: OnnxProbe | TorchProbe | None, state: dict[str, Any]) -> bool:
        """Whether a call that raised had changed the module by then."""
        runner = probe.runner if isinstance(probe, TorchProbe) else self._reference
        return isinstance(runner, TorchRunner) and bool(EXACT.difference("", state, runner.state()))

    def _restart(self, probe: OnnxProbe | TorchProbe | None) -> None:
        self._reference = self._start_reference()
        if isinstance(probe, TorchProbe):
            probe.restart()

    def _remarks(self, judge: Judge, after: ModuleOp) -> Iterator[str]:
        if judge.unwritten:
            names = ", ".join(judge.unwritten)
            yield f"as asked for, the result no longer writes to the caller's {names}"
        if not judge.comparison.values:
            skipped = "values" if judge.comparison.shapes else "values and shapes"
            yield f"the model draws random numbers, so {skipped} were not compared"
        if sum(not f.is_private for f in functions(after)) > 1 and not holds_onnx(after):
            yield f"only {self._function.function_name} was run"

    def _fail(self, history: Sequence[Example]) -> NoReturn:
        step, found = self._first_fault(history)
        culprit = step.name if step else "reading and writing the model"
        message = f"check failed: {culprit} changes what it does: {found}"
        notes = [(self._save(history, path), None)] if (path := self._settings.save_as) else []
        error = CheckDiagnostic(message, self._file, notes)
        error.culprit, error.inputs = step, list(history)
        raise error

    def _first_fault(self, history: Sequence[Example]) -> tuple[ModulePass | None, str]:
        """Find the pass that causes a difference, by applying the passes again one at a time."""
        module = copy_module(self._source)
        for count, step in enumerate([None, *self._passes]):
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                apply_passes(module, [step] if step else [])
            try:
                reference, candidate = self._start_reference(), _Candidate(self, module)
            except OutputDiagnostic:  # Only the last step has to give a model that runs.
                continue
            judge = self._judge(module, self._passes[:count])
            for example in history:
                started = time.monotonic()
                expected = reference.run(example)
                seconds = time.monotonic() - started
                if found := candidate.difference(judge, example, expected, seconds):
                    return step, found
        raise CheckDiagnostic(
            "check failed, but not when it was repeated: the model or a pass is not deterministic",
            self._file,
        )

    def _save(self, history: Sequence[Example], stem: Path) -> str:
        path = stem.with_name(stem.name + (".npz" if self._is_onnx else ".pt"))
        try:
            if self._is_onnx:
                save_arrays(self._names, history[-1], path)
            else:
                save_arguments(history, path)
        except OutputDiagnostic as error:
            return f"the inputs could not be saved as {path}: {error.message}"
        return f"to repeat this, add --inputs {path}"


class _Candidate:
    """A rewritten model, for which failing to load or to run is a difference like any other."""

    def __init__(self, checker: Checker, module: ModuleOp) -> None:
        self._runner: Runner | RunFailed
        try:
            self._runner = checker.start(module)
        except RunFailed as error:
            self._runner = error

    def difference(
        self, judge: Judge, example: Example, expected: Outcome, seconds: float
    ) -> str | None:
        runner = self._runner
        if isinstance(runner, RunFailed):
            return f"the result does not load: {runner}"
        model = runner.model if isinstance(runner, ExportRunner) else runner
        if isinstance(model, OnnxRunner):
            model.patience = max(_LEAST_PATIENCE, _PATIENCE_FACTOR * seconds)
        try:
            return judge.difference(example, expected, runner.run(example))
        except RunFailed as error:
            return f"the result fails where the original runs: {error}"
