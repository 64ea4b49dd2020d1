"""Operators that are sure to fail on the new sizes."""

from collections.abc import Sequence

from xdsl.ir import Attribute, Operation

from ...analysis.facts.flow import Facts
from ...dialects.diagnostics import PassDiagnostic
from ...dialects.editing import ops_under, retype
from ...dialects.nn import NONE, FuncOp
from ..input_types import format_type
from ..simplify.patterns import FOLD_LIMIT
from ._changes import Changes
from ._emit import label

Doubt = tuple[str, Operation]
"""A warning, and its place."""

_TRIED_MULTIPLES = (2, 3)
"""A size that becomes a name is tried at these multiples of what it was."""


def set_input_types(func: FuncOp, new_types: Sequence[Attribute]) -> None:
    retype({value: new for value, new in zip(func.block.args, new_types) if new != value.type})


class FailureFacts(Facts):
    """The facts of a function, and its operators whose operands cannot fit."""

    def __init__(self, func: FuncOp) -> None:
        super().__init__(None, FOLD_LIMIT)
        self.visit(func)

    def operand_types(self, op: Operation) -> str:
        given = [value for value in op.operands if value.type != NONE]
        return " and ".join(format_type(self.known_type(value) or value.type) for value in given)


def require_runnable(func: FuncOp, changes: Changes, before: FailureFacts) -> list[Doubt]:
    """If no fixed size changes, a failing branch is no new fault, and gets only a warning."""
    numbers = {symbol: size for symbol, size in changes.new.items() if type(size) is int}
    found: list[Doubt] = []
    for multiple in _TRIED_MULTIPLES[: 1 if numbers == changes.new else None]:
        tried = {symbol: multiple * old for symbol, old in changes.old.items()}
        set_input_types(func, changes.input_types(tried | numbers))
        facts = FailureFacts(func)
        new = filter((facts.failing - before.failing).__contains__, ops_under(func))
        failures = [(f"{label(op)} cannot take {facts.operand_types(op)}", op) for op in new]
        if not failures or not (changes.old or facts.raises(func.block)):
            return [(f"{message}, so its region can no longer run", op) for message, op in failures]
        found = found or failures
    message, op = found[0]
    raise PassDiagnostic(f"the model cannot run on the new sizes: {message}", op)
