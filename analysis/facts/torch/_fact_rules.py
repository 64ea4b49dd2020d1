"""The table of the rules that work on facts: those of containers, queries and type tests."""

from collections.abc import Callable, Sequence
from typing import Any

from ....dialects.core import types
from ....dialects.nn import OperatorOp
from ..contents import Fact
from ..queries import FactQueries

Found = Sequence[Fact] | None
"""A fact for each result, or None if the rule does not apply or cannot tell."""
FactRule = Callable[[OperatorOp, FactQueries], Found]

FACT_RULES: dict[str, list[FactRule]] = {}
"""By kind. The first that finds something is used."""


def fact_rule(*kinds: str) -> Callable[[FactRule], FactRule]:
    def register(rule: FactRule) -> FactRule:
        for kind in kinds:
            FACT_RULES.setdefault(kind, []).append(rule)
        return rule

    return register


def holding(content: Any) -> list[Fact]:
    """One result, of which only the content is found."""
    return [(types.UNKNOWN, content)]
