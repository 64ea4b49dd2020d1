"""A rewritten model, for which failing to load or to run is a difference like any other."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, cast

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from ...dialects.editing import functions, ops_under
from ...dialects.nn import FuncOp, OperatorOp, ReturnOp, is_operator
from ...dialects.reference_bodies import expanded
from .._examples import entry_of, holds_onnx, inputs_of
from .child import Child
from .comparison import EXACT, Comparison
from .export_runner import is_within, result_names
from .intent import intent_of
from .judge import Judge
from .reference import Reference
from .rounding import widened
from .runs import Invocation, Outcome, RunFailed

_LEAST_PATIENCE = 10.0
_PATIENCE_FACTOR = 100
_TOLERANCES_TO_SUGGEST = (1e-4, 1e-3, 1e-2)
_ARITHMETIC = [
    f"onnx::{name}"
    for name in ("Add", "Sub", "Mul", "Div", "Neg", "Exp", "Log", "Relu", "Cast", "Identity")
]


class Step(NamedTuple):
    """A call, and what the original did with it."""

    call: Invocation
    expected: Outcome
    seconds: float
    narrowest: str
    """The narrowest float in the call or the model."""

    @property
    def patience(self) -> float:
        return max(_LEAST_PATIENCE, _PATIENCE_FACTOR * self.seconds)

    def widened_by(self, trial: Outcome) -> "Step":
        """An input that the original leaves alone stays exact, though the trial has shaken it."""
        results, inputs, state = self.expected
        triples = zip(self.call.arguments, inputs, trial.inputs)
        inputs = tuple(widened(b, c) if EXACT.difference("", a, b) else b for a, b, c in triples)
        expected = Outcome(widened(results, trial.results), inputs, widened(state, trial.state))
        return self._replace(expected=expected)


def _random_ops(module: ModuleOp) -> list[Operation]:
    return [op for op in ops_under(module) if type(op) is OperatorOp and op.is_random]


def _may_decide_shapes(ops: Sequence[Operation]) -> bool:
    """Whether the results of `ops` reach anything but arithmetic and the model's outputs."""
    pending, seen = list(ops), set[Operation]()
    while pending:
        for user in {use.operation for value in pending.pop().results for use in value.uses} - seen:
            is_output = type(user) is ReturnOp and not cast(FuncOp, user.parent_op()).is_private
            if not (is_output or is_operator(user, *_ARITHMETIC)):
                return True
            seen.add(user)
            pending.append(user)
    return False


class Candidate:
    """The module that `passes` made of the original, in its runtime."""

    def __init__(
        self, reference: Reference, module: ModuleOp, passes: Sequence[ModulePass]
    ) -> None:
        module = expanded(module)
        self._reference, self._module = reference, module
        exported = holds_onnx(module) and not reference.is_onnx
        random = _random_ops(module) if holds_onnx(module) else []
        intent, stated = intent_of(passes), reference.settings.tolerance
        tolerance = intent.tolerance if stated is None else stated
        self._comparison = Comparison(
            tolerance, exported, not random, not _may_decide_shapes(random)
        )
        self._modes = intent.input_modes
        self._functions = {f.function_name: f for f in functions(reference.module)}
        self._outputs = result_names(entry_of(module)) if exported else []
        self._unwritten: dict[str, None] = {}
        self._model: Child | RunFailed | None = None
        self.restart()

    def restart(self) -> None:
        self.close()
        try:
            self._model = self._reference.start_rewritten(self._module)
        except RunFailed as error:
            self._model = error

    def close(self) -> None:
        if isinstance(self._model, Child):
            self._model.close()

    @property
    def compares_values(self) -> bool:
        return self._comparison.values

    def lacks(self, paths: Collection[str]) -> bool:
        """Whether one of these attributes is not among its state, and so is never compared."""
        held = self._model.state if isinstance(self._model, Child) else {}
        return not all(any(is_within(key, path) for key in held) for path in paths)

    def run(self, step: Step) -> Outcome | str:
        """The outcome, or why there is none."""
        if not isinstance(self._model, Child):
            return f"the result does not load: {self._model}"
        try:
            return self._model.run(step.call, step.patience)
        except RunFailed as error:
            return f"the result fails where the original runs: {error}"

    def _judge(self, step: Step, comparison: Comparison) -> Judge:
        function = self._functions.get(step.call.method, self._reference.function)
        return Judge(
            replace(comparison, narrowest=step.narrowest),
            [name for name, _ in inputs_of(function)],
            self._reference.is_frozen(self._module),
            comparison.across_runtimes or bool(self._modes - {"copy-back"}),
            "return" in self._modes,
            self._unwritten,
            self._outputs,
        )

    def difference(self, step: Step, actual: Outcome | str) -> str | None:
        found = actual
        if isinstance(actual, Outcome):
            judge = self._judge(step, self._comparison)
            found = judge.difference(step.call.arguments, step.expected, actual)
        where = f"in {step.call.method}, " if step.call.method else ""
        return f"{where}{found}" if found else None

    def tolerance_that_allows(self, step: Step, actual: Outcome | str) -> float | None:
        """A small tolerance under which there would be no difference."""
        if not isinstance(actual, Outcome):
            return None
        for tolerance in _TOLERANCES_TO_SUGGEST:
            judge = self._judge(step, replace(self._comparison, tolerance=tolerance))
            if not judge.difference(step.call.arguments, step.expected, actual):
                return tolerance
        return None

    def remarks(self) -> Iterator[str]:
        if names := ", ".join(self._unwritten):
            yield f"as asked for, the result no longer writes to the caller's {names}"
        if not self._comparison.values:
            skipped = "values" if self._comparison.shapes else "values and shapes"
            yield f"the model draws random numbers, so {skipped} were not compared"
