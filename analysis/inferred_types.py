"""The public view of what is inferred: `Types`, and `type_rule` for operators of one's own."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from xdsl.ir import Attribute, SSAValue

from ..dialects.core.types import Dim
from ..dialects.nn import FuncOp, OperatorOp
from .dominance import require_dominance

if TYPE_CHECKING:
    from .facts.queries import FactQueries

_MOST_CONSTANT_BYTES = 1024

_Rule = TypeVar(
    "_Rule", bound="Callable[[OperatorOp, Types], Attribute | Sequence[Attribute] | None]"
)


class Types:
    """What holds of each value of a function, in every run on inputs of the declared types.

    It changes nothing, and describes the function as it was when this was made.
    """

    def __init__(self, function: FuncOp) -> None:
        from .facts.calls import facts_of

        require_dominance(function)
        self._facts: FactQueries = facts_of(function, _MOST_CONSTANT_BYTES)

    def dtype(self, value: SSAValue) -> str | None:
        """A tensor's element type, such as "f32"."""
        return self._facts.dtype_of(value)

    def sizes(self, value: SSAValue) -> tuple[Dim, ...] | None:
        """A tensor's sizes, if its rank is known. Each is an int, a name, an expression or None."""
        from .facts.sizes import is_invented

        shape = self._facts.shape_of(value)
        return shape and tuple(None if is_invented(dim) else dim for dim in shape)

    def constant(self, value: SSAValue) -> Any:
        """What `nn.constant_of` would give if the value were folded, or `nn.NOT_CONSTANT`."""
        return self._facts.literal_of(value)

    @classmethod
    def _during(cls, facts: FactQueries) -> Types:
        """The view that a rule has of a walk that is under way."""
        view = cls.__new__(cls)
        view._facts = facts
        return view


def type_rule(*kinds: str) -> Callable[[_Rule], _Rule]:
    """Register `function(op, types)` as the type rule of these operators, of either source.

    A kind is a name such as `"my::scale"`, with or without an overload. The function asks `types`
    about the operands, and returns the type of the result, a sequence with one for each result, or
    None if it cannot tell. What it says is believed. It replaces any earlier rule.
    """
    from .facts.user_rules import USER_RULES

    def register(function: _Rule) -> _Rule:
        def rule(op: OperatorOp, facts: FactQueries) -> object:
            return function(op, Types._during(facts))  # pyright: ignore[reportPrivateUsage]

        USER_RULES.update(dict.fromkeys(kinds, rule))
        return function

    return register
