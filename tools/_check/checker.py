"""The check itself: running both models on one call after another, until it has an answer."""

import time
from collections.abc import Iterator, Sequence
from itertools import cycle, islice

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ...analysis.dominance import require_dominance
from ...dialects.diagnostics import InputDiagnostic
from ...dialects.editing import copy_module, functions, ops_under
from ...dialects.nn import FuncOp, LoopOp
from ...dialects.reference_bodies import expanded
from ...transforms.input_types import fixed_defaults
from .._examples import Example, holds_onnx
from .calls import Caller
from .candidate import Candidate, Step
from .comparison import EXACT
from .coverage import Coverage
from .evidence import EMPTY, Evidence
from .failure import failure
from .intent import intent_of
from .reference import Reference
from .report import CheckReport
from .rounding import narrowest_float, narrowest_with
from .runs import Endless, Invocation, Original, Outcome, RunFailed, Settings, is_method
from .sizes import TRIES_TO_GROW

_FEWEST_RUNS = 4
_RUNS_TO_MOVE_A_CONSTANT = 8
_RUNS_TO_TAKE_A_BRANCH_AGAIN = 16
_TRIES_PER_RUN = 4
_FRUITLESS_TRIALS = 5
_SEARCH_SECONDS = 30.0
_PATIENCE = 10.0
"""The seconds after which a loop on made-up inputs is given up, until a run has been timed."""


class Checker:
    """Compares a model with its rewritten form. Close it, to end its processes.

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
        if not 0 < settings.timeout <= 1e8:
            raise InputDiagnostic("the time limit of a check must be a positive number of seconds")
        intent = intent_of(passes)
        if name := intent.unrunnable:
            message = f"a check cannot run what {name} writes: check the passes before it"
            raise InputDiagnostic(message)
        require_dominance(module, InputDiagnostic)
        self._passes = passes
        entered = copy_module(module, intent.method)
        self._source = copy_module(module) if intent.method else entered
        runnable = expanded(entered)
        self._reference = Reference(runnable, original if runnable is entered else None, settings)

    def check(self, after: ModuleOp, examples: Sequence[Example]) -> CheckReport:
        return _Search(self._reference, self._source, self._passes, after, examples).report()

    def close(self) -> None:
        self._reference.close()


def _other_methods(reference: Reference, after: ModuleOp) -> list[FuncOp]:
    """The methods beside the entry that both models have."""
    if not (is_method(reference.module) and is_method(after)):
        return []
    kept = {function.function_name for function in functions(after)}
    public = (f for f in functions(reference.module) if not f.is_private)
    return [f for f in public if f is not reference.function and f.function_name in kept]


class _Search:
    """One check in progress."""

    def __init__(
        self,
        reference: Reference,
        source: ModuleOp,
        passes: Sequence[ModulePass],
        after: ModuleOp,
        examples: Sequence[Example],
    ) -> None:
        self._reference, self._source, self._passes = reference, source, passes
        self._settings = settings = reference.settings
        intent = intent_of(passes)
        self._resets_state = intent.resets_state
        self._calls = Caller(
            reference,
            examples,
            settings.input_types or intent.input_types,
            _other_methods(reference, after),
            holds_onnx(after),
            {} if reference.is_onnx else fixed_defaults(reference.function, intent.fixed_defaults),
        )
        self._coverage, self._evidence = Coverage(reference, intent.input_types), Evidence()
        self._candidate = Candidate(reference, after, passes)
        self._has_loops = any(type(op) is LoopOp for op in ops_under(reference.module))
        self._narrowest = narrowest_float(reference.module)
        self._history: list[Step] = []
        """The calls that made the present state, and the last call."""
        self._runs = 0
        self._slowest = 0.0
        self._rejection = ""

    def report(self) -> CheckReport:
        calls = self._calls
        for call in calls.given:
            self._runs += self._run_with_methods(call)
        # A fault in how state is kept may show only some calls later.
        for again in islice(cycle(calls.given), _FEWEST_RUNS):
            is_wanted = self._is_stateful and len(self._history) < _FEWEST_RUNS
            if not (is_wanted and self._run_with_methods(again._replace(is_given=False))):
                break
        deadline = time.monotonic() + _SEARCH_SECONDS
        most_tries = self._settings.runs * _TRIES_PER_RUN
        for tries in range(max(most_tries, TRIES_TO_GROW)):
            is_growing = not calls.given and not calls.sampler.sizes.is_settled
            is_growing &= tries < most_tries
            if not is_growing and (self._runs >= self._settings.runs or self._is_enough()):
                break
            if tries and time.monotonic() > deadline:
                break
            self._runs += self._run_with_methods(calls.made_up(boldly=tries > 0))
        if not self._runs:
            cure = "give examples with --inputs, or shapes with --check-input-types"
            cause = f"the original fails on all made-up inputs ({self._rejection})"
            raise InputDiagnostic(f"cannot check: {cause}; {cure}", self._reference.file)
        for call in calls.with_unequal_sizes():
            self._run(call)
        compared = self._candidate.compares_values and self._evidence.is_enough
        coverage, notes = self._coverage, tuple(self._remarks())
        return CheckReport(self._runs, coverage.total, coverage.missed, compared, notes)

    @property
    def _is_stateful(self) -> bool:
        return bool(self._reference.model.changed)

    def _is_enough(self) -> bool:
        least = 2 if self._calls.given else _FEWEST_RUNS
        if self._evidence.has_constants or self._candidate.lacks(self._reference.model.changed):
            least = _RUNS_TO_MOVE_A_CONSTANT
        if self._coverage.is_thin and not self._calls.given:
            least = _RUNS_TO_TAKE_A_BRANCH_AGAIN
        if self._runs < least or self._calls.has_untried_methods:
            return False
        if self._candidate.compares_values and not self._evidence.is_enough:
            return False
        return not (self._coverage.probe and self._coverage.missed)

    def _run_with_methods(self, call: Invocation) -> bool:
        """Before each call of the entry but the first, another method has its turn."""
        if self._history and (other := self._calls.of_another_method(call)) and self._run(other):
            self._calls.never_ran.discard(other.method)
        return self._run(call)

    def _run(self, call: Invocation) -> bool:
        """Whether the original runs on the call. If the result then differs, this raises."""
        if self._resets_state and self._is_stateful:
            self._history = []
            self._restore_state()
        started = time.monotonic()
        try:
            taken, expected = self._run_original(call)
        except RunFailed as error:
            self._reject(call, error)
            return False
        seconds = time.monotonic() - started
        self._slowest = max(self._slowest, seconds)
        step = Step(call, expected, seconds, narrowest_with(call.arguments, self._narrowest))
        self._history = [*self._history, step] if self._is_stateful else [step]
        self._compare()
        self._coverage.count(taken)
        if not call.method:
            defects = self._evidence.observe(call.arguments, self._history[-1].expected.results)
            self._calls.sampler.sizes.tell(EMPTY not in defects)
            is_written = EXACT.difference("", call.arguments, expected.inputs or call.arguments)
            self._evidence.has_effects |= self._is_stateful or bool(is_written)
        return True

    def _run_original(self, call: Invocation) -> tuple[set[int], Outcome]:
        patience = None
        if self._has_loops and not call.is_given:
            patience = max(_PATIENCE / 10, 10 * self._slowest) if self._slowest else _PATIENCE
        return self._coverage.run(call, patience), self._reference.model.run(call, patience)

    def _reject(self, call: Invocation, error: RunFailed) -> None:
        if call.is_given:
            number = next(n for n, given in enumerate(self._calls.given, 1) if given is call)
            message = f"cannot check: the original fails on example {number}: {error}"
            cure = "; --check-timeout allows more" * isinstance(error, Endless)
            raise InputDiagnostic(message + cure, self._reference.file) from None
        if not call.method:
            self._calls.sampler.sizes.tell(False)
            if not (isinstance(error, Endless) and self._rejection):
                self._rejection = str(error)
        probe, model = self._coverage.probe, self._reference.model
        if model.is_disturbed or (probe and (probe.is_disturbed or probe.changed - model.changed)):
            self._restore_state()

    def _restore_state(self) -> None:
        """Load the models again, and repeat the calls that ran."""
        self._reference.restart()
        self._coverage.restart()
        self._candidate.restart()
        for step in self._history:
            try:
                self._run_original(step.call)
            except RunFailed:  # It has run before, so it is unsteady, or close to the time limit.
                self._history = []
                return self._restore_state()
            self._candidate.run(step)

    def _compare(self) -> None:
        """Run the result on the last call, and raise unless rounding explains what differs."""
        step = self._history[-1]
        actual = self._candidate.run(step)
        found = self._candidate.difference(step, actual)
        if found and isinstance(actual, Outcome) and self._settings.tolerance is None:
            calls, first = [each.call for each in self._history], found
            trials = self._reference.trials(calls, step.expected, step.narrowest, step.patience)
            for count, trial in enumerate(trials, 1):
                step = step.widened_by(trial)
                found = self._candidate.difference(step, actual)
                if not found or (found == first and count == _FRUITLESS_TRIALS):
                    break
            self._history[-1] = step
        if found:
            tolerance = self._candidate.tolerance_that_allows(step, actual)
            raise failure(self._reference, self._source, self._passes, self._history, tolerance)

    def _remarks(self) -> Iterator[str]:
        yield from self._reference.notes
        if self._coverage.problem:
            yield self._coverage.problem
        yield from self._candidate.remarks()
        if self._candidate.compares_values:
            yield from self._evidence.remarks()
        if names := ", ".join(sorted(self._calls.never_ran)):
            yield f"no arguments were found on which these methods run: {names}"
