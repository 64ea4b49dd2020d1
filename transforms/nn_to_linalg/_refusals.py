"""What cannot be lowered, and the one error that lists it all."""

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.ir import Operation

from ...dialects import nn
from ...dialects.diagnostics import PassDiagnostic

_MOST_PLACES = 3
_SUBJECTS: dict[type, str] = {nn.IfOp: "a branch", nn.LoopOp: "a loop", nn.FuncOp: "the function"}


class CannotLower(Exception):
    """Raised by a pattern that cannot lower its op. The text says why."""


class Blocked(Exception):
    """An operand has no lowered form, for a reason that is given where it is defined."""


class Leftover(NamedTuple):
    """What is refused, why, and where."""

    subject: str
    reason: str
    origin: nn.Origin

    @staticmethod
    def of(op: Operation, reason: str) -> "Leftover":
        subject = op.kind if type(op) is nn.OperatorOp else _SUBJECTS.get(type(op), op.name)
        return Leftover(subject, reason, PassDiagnostic("", op).origin)


def _result(origin: nn.Origin) -> str:
    """An ONNX node has no line, and may have no name. Then its result tells which one it is."""
    name = next(filter(None, origin.names), "")
    return f", for {name!r}" if name and not (origin.line or origin.node) else ""


def report(refusals: Sequence[Leftover]) -> PassDiagnostic:
    places: dict[tuple[str, str], list[nn.Origin]] = {}
    for subject, reason, origin in refusals:
        places.setdefault((subject, reason), []).append(origin)
    notes: list[tuple[str, nn.Origin]] = []
    for (subject, reason), (first, *others) in places.items():
        times = f" ({len(others) + 1} times)" if others else ""
        notes.append((f"cannot lower {subject}{times}{_result(first)}: {reason}", first))
        for other in others[: _MOST_PLACES - 1]:
            notes.append((f"{subject} again{_result(other)}", other))
    if len(places) == 1:
        return PassDiagnostic(*notes[0], notes[1:])
    message = f"{len(places)} things cannot be lowered to linalg"
    return PassDiagnostic(message, refusals[0].origin.file, notes)
