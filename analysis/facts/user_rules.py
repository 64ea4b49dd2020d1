"""The type rules that users register for operators of their own."""

from collections.abc import Callable, Sequence

from xdsl.ir import Attribute

from ...dialects.diagnostics import PassDiagnostic
from ...dialects.nn import NOT_CONSTANT, OperatorOp
from .contents import Fact
from .lattice import NEVER
from .queries import FactQueries

UserRule = Callable[[OperatorOp, FactQueries], object]

USER_RULES: dict[str, UserRule] = {}
"""By `kind.overload`, or else by kind."""


def ask_user_rule(op: OperatorOp, facts: FactQueries) -> Sequence[Fact] | None:
    rule = USER_RULES.get(f"{op.kind}.{op.operator.data.overload}") or USER_RULES.get(op.kind)
    if rule is None or any(facts.type_of(operand) is NEVER for operand in op.operands):
        return None
    if (answer := rule(op, facts)) is None:
        return None
    found: list[object] = [*answer] if isinstance(answer, list | tuple) else [answer]  # pyright: ignore
    known = [item for item in found if isinstance(item, Attribute)]
    if not len(known) == len(found) == len(op.results):
        raise PassDiagnostic(f"the type rule of {op.kind} must give {len(op.results)} type(s)", op)
    return [(item, NOT_CONSTANT) for item in known]
