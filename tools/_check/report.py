"""What a check that found no difference has shown."""

from dataclasses import dataclass

TIMEOUT = 300.0
"""The default for the seconds that loading a model, or one run, may take."""

_MOST_LISTED = 8


@dataclass(frozen=True)
class CheckReport:
    """The result of a check that found no difference. As text, it is what `nn-opt` prints."""

    runs: int
    """On how many inputs the two models were compared."""
    branches: int
    """How many branches and loop bodies the original has that can run and return."""
    missed: tuple[str, ...]
    """The places of those that never ran."""
    compared_values: bool
    """False if the model draws random numbers, or its results are no evidence: see `notes`."""
    notes: tuple[str, ...]

    @property
    def complete(self) -> bool:
        """Whether every branch ran, and values were compared."""
        return self.compared_values and not self.missed

    def __str__(self) -> str:
        runs = f"{self.runs} run{'s' * (self.runs != 1)}"
        summary = f"check {'passed' if self.complete else 'incomplete'}: {runs} agreed"
        if self.missed:
            summary += f", but {len(self.missed)} of {self.branches} branches never ran"
        elif self.branches:
            summary += f", and took {self.branches} of {self.branches} branches"
        lines = [*self.missed[:_MOST_LISTED]]
        if self.missed[_MOST_LISTED:]:
            lines.append(f"and {len(self.missed) - _MOST_LISTED} more")
        return "\n  ".join([summary, *lines, *(f"note: {note}" for note in self.notes)])
