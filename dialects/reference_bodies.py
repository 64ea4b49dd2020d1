"""Replacing the operators that users have defined by their reference bodies."""

from collections.abc import Callable

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from .diagnostics import PassDiagnostic
from .editing import copy_module, ops_under
from .nn import OperatorOp

EXPANSIONS: dict[str, Callable[[OperatorOp], list[Operation]]] = {}
"""By kind. Each replaces an op, and gives the ops that it has made."""


def _has_body(op: Operation) -> bool:
    return type(op) is OperatorOp and op.kind in EXPANSIONS


def expand_operators(
    module: ModuleOp, keeps: Callable[[OperatorOp], object] = lambda _: False
) -> None:
    """A body may use further operators that have one."""

    def expand(op: Operation, within: tuple[str, ...]) -> None:
        if not (type(op) is OperatorOp and _has_body(op)) or keeps(op):
            return
        if op.kind in within:
            raise PassDiagnostic(f"the body of {op.kind} uses that operator itself", op)
        for new in EXPANSIONS[op.kind](op):
            expand(new, (*within, op.kind))

    for op in ops_under(module) if EXPANSIONS else ():
        expand(op, ())


def expanded(module: ModuleOp) -> ModuleOp:
    """An expanded copy that shares the weights, or `module` itself if nothing has a body."""
    if not (EXPANSIONS and any(map(_has_body, ops_under(module)))):
        return module
    copy = copy_module(module)
    expand_operators(copy)
    return copy
