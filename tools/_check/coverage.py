"""Keeps count of the branches of the original that the runs have taken."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property

from ...dialects.diagnostics import Diagnostic
from ...dialects.editing import copy_module
from .branches import OnnxProbe, TorchProbe, branches_of, inline_functions, mark_branches
from .child import Child
from .reference import Reference
from .runs import Invocation, RunFailed, Runner


class Coverage:
    """Runs a probe beside the original, until every branch that can run has."""

    def __init__(self, reference: Reference, input_types: Sequence[str]) -> None:
        """`input_types` are those that the passes are told, and so hold of every input."""
        self._reference, self._input_types = reference, input_types
        self._taken = Counter[int]()
        self.probe: Child | None = None
        self.problem = ""
        self._module = copy_module(reference.module)
        self._branches = branches_of(self._module)
        if not self._branches:
            return
        try:
            if reference.is_onnx:
                inline_functions(self._module)
                self._branches = branches_of(self._module)
            else:
                mark_branches(self._branches)
            self.restart()
        except (Diagnostic, RunFailed) as error:
            self.problem = f"branches could not be watched: {error.args[0]}"

    def _build(self) -> Runner:
        settings = self._reference.settings
        if not self._reference.is_onnx:
            return TorchProbe(self._module, settings.seed)
        module = copy_module(self._module)
        return OnnxProbe(module, branches_of(module), settings.libraries)

    def restart(self) -> None:
        if self.probe:
            self.probe.close()
        if self._branches and not self.problem:
            self.probe = self._reference.child(self._build)

    def run(self, call: Invocation, seconds: float | None) -> set[int]:
        return self.probe.run(call, seconds).results if self.probe else set()

    def count(self, taken: set[int]) -> None:
        self._taken.update(taken)

    @cached_property
    def _reachable(self) -> set[int]:
        from .reachable import reachable_in_onnx, reachable_marks

        if self._reference.is_onnx:
            return reachable_in_onnx(self._module, self._branches, self._input_types)
        return reachable_marks(self._module, self._input_types)

    @property
    def missed(self) -> tuple[str, ...]:
        """The places of the branches that could run, and have not."""
        if len(self._taken) == len(self._branches):
            return ()
        return tuple(self._branches[n].place for n in sorted(self._reachable - set(self._taken)))

    @property
    def is_thin(self) -> bool:
        """Whether some branch has run only once."""
        return 1 in self._taken.values()

    @property
    def total(self) -> int:
        return len(self._taken) + len(self.missed)
