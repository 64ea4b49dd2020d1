"""The one family of errors, and the one warning, that the library raises."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from xdsl.ir import Operation, SSAValue
from xdsl.utils.exceptions import DiagnosticException, PassFailedException

from .core.origins import NO_ORIGIN, Origin, SourceFile, origin_of

if TYPE_CHECKING:
    from xdsl.passes import ModulePass

__all__ = [
    "CheckDiagnostic",
    "Diagnostic",
    "DiagnosticWarning",
    "InputDiagnostic",
    "OutputDiagnostic",
    "PassDiagnostic",
]

Place = Origin | Operation | SSAValue | str | None
"""What a message can point at. A string is a file name."""

_QUOTED_WIDTH = 160


def _origin(place: Place) -> Origin:
    if place is None:
        return NO_ORIGIN
    if isinstance(place, str):
        return Origin(file=place)
    if isinstance(place, Origin):
        return place
    origin = origin_of(place)
    owner = place if isinstance(place, Operation) else place.owner
    outer = owner if isinstance(owner, Operation) else owner.parent_op()
    while not origin.file and outer is not None:
        around = origin_of(outer)
        origin = origin._replace(file=around.file, line=around.line, column=around.column)
        outer = outer.parent_op()
    return origin


def _quote(origin: Origin) -> Iterator[str]:
    text = origin.file.line(origin.line) if isinstance(origin.file, SourceFile) else ""
    if not text.strip():
        return
    indent = len(text) - len(text.lstrip())
    start = max(min(indent, origin.column - 1), origin.column - _QUOTED_WIDTH // 2, 0)
    shown = "".join(c if c.isprintable() else " " for c in text[start : start + _QUOTED_WIDTH])
    yield f"  {shown.rstrip()}"
    yield f"  {' ' * (origin.column - 1 - start)}^"


def _describe(origin: Origin, severity: str, message: str) -> Iterator[str]:
    where = f"{origin.file}:{origin.line}:{origin.column}" if origin.line else origin.file
    yield f"{where}: {severity}: {message}" if where else f"{severity}: {message}"
    yield from _quote(origin)
    if origin.node:
        yield f"  in node {origin.node!r}"
    if origin.source:
        yield f"  from {origin.source}"
    caller = origin.caller
    while caller is not None:
        if caller.source:
            yield f"  called from {caller.source}"
        caller = caller.caller


class Diagnostic(DiagnosticException):
    """An error with a cause, the place that it concerns, and notes on other places."""

    def __init__(self, message: str, at: Place = None, notes: Sequence[tuple[str, Place]] = ()):
        super().__init__(message)
        self.message = message
        self.origin = _origin(at)
        self.notes = [(text, _origin(place)) for text, place in notes]

    def __str__(self) -> str:
        lines = list(_describe(self.origin, "error", self.message))
        for text, origin in self.notes:
            lines += _describe(origin, "note", text)
        return "\n".join(lines)


class InputDiagnostic(Diagnostic):
    """A file, a model or an option cannot be read."""


class PassDiagnostic(Diagnostic, PassFailedException):
    """A pass refuses a graph."""


class OutputDiagnostic(Diagnostic):
    """A graph cannot be written in the format, or to the place, that was asked for."""


class CheckDiagnostic(Diagnostic):
    """A model does something else after a pipeline than it did before."""

    culprit: "ModulePass | None" = None
    """The first pass after which it does; None if it does without any."""
    inputs: Sequence[tuple[Any, ...]] = ()
    """The arguments of the calls that show it, in order."""


class DiagnosticWarning(UserWarning):
    """The category of the library's warnings."""


def nearest(word: str, known: Iterable[str], likeness: float = 0.6) -> str | None:
    """The known word that was probably meant, whatever its case."""
    from difflib import get_close_matches

    by_lower_case = {each.lower(): each for each in known}
    close = get_close_matches(word.lower(), by_lower_case, n=1, cutoff=likeness)
    return by_lower_case[close[0]] if close else None


def did_you_mean(word: str, known: Iterable[str], likeness: float = 0.6) -> str:
    """The end of a message that names the nearest valid spelling, or "" if none is near."""
    close = nearest(word, known, likeness)
    return "" if close is None else f"; did you mean {close!r}?"


def warn(message: str, at: Place = None) -> None:
    text = next(_describe(_origin(at), "warning", message))
    warnings.warn(text, DiagnosticWarning, stacklevel=2)
