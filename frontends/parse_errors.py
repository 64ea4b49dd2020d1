"""Errors in text, in the form that `--parsing-diagnostics` of the stock `xdsl-opt` expects."""

import sys
from collections.abc import Generator
from contextlib import contextmanager
from typing import Any

from xdsl.utils.exceptions import ParseError
from xdsl.utils.lexer import Input, Span

from ..dialects.core.origins import SourceFile
from ..dialects.diagnostics import InputDiagnostic


class _TextDiagnostic(InputDiagnostic, ParseError):
    def __init__(self, error: InputDiagnostic) -> None:
        Exception.__init__(self, error.message)
        vars(self).update(vars(error))
        file, line, column = error.origin.file, error.origin.line, error.origin.column
        text = file.text if isinstance(file, SourceFile) else ""
        before = text.split("\n")[: line - 1] if line else []
        start = min(sum(len(item) + 1 for item in before) + max(column - 1, 0), len(text))
        self.span, self.msg = Span(start, start, Input(text, file)), error.message

    def __hash__(self) -> int:  # `ParseError` has none.
        return hash(self.message)

    def __reduce__(self) -> tuple[Any, ...]:
        return InputDiagnostic, (self.message, self.origin, self.notes)

    def __str__(self) -> str:
        """`--split-input-file` tells the span how many lines precede this piece."""
        origin, skipped = self.origin, self.span.line_offset
        if skipped and origin.line and isinstance(file := origin.file, SourceFile):
            whole = SourceFile(file, "\n" * skipped + file.text)
            origin = origin._replace(file=whole, line=origin.line + skipped)
        return str(InputDiagnostic(self.message, origin, self.notes))


@contextmanager
def as_parse_errors() -> Generator[None]:
    """Makes each `InputDiagnostic` a `ParseError` as well. Also usable as a decorator."""
    try:
        yield
    except InputDiagnostic as error:
        # xdsl-opt lets a `ParseError` escape `--verify-diagnostics`, and tells a frontend no flags.
        if "--verify-diagnostics" in sys.argv and "--parsing-diagnostics" not in sys.argv:
            raise
        raise _TextDiagnostic(error) from None
