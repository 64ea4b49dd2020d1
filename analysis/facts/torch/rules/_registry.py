"""The table of rules. A rule is a function for the shape, and one for the dtype of each result."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from .....dialects.core.dtypes import BY_TORCH_CODE
from ..arguments import Call, DTypeCode, Items, KnownTensor, Shape, Undecided
from ..promotion import FLOATS, REAL, list_type, result_type, to_float

DTypeRule = Callable[[Call], str | None]
ShapeRule = Callable[[Call], Shape | list[Shape | None] | Items]
"""Gives one shape for all the results, or a list with one for each. For a result that is a list,
they are the shapes of its items; if their number is no constant, `Items` holds the shape of each.
"""
_Shapes = TypeVar("_Shapes", bound=Shape | list[Shape | None] | Items)


class OperatorRule(NamedTuple):
    """How to find the shapes of an operator's results, and the dtype of each."""

    shape: ShapeRule
    dtypes: tuple[DTypeRule, ...]


RULES: dict[str, OperatorRule] = {}
"""By `kind.overload`, or else by kind."""


def rule(
    names: str, *dtypes: DTypeRule
) -> Callable[[Callable[[Call], _Shapes]], Callable[[Call], _Shapes]]:
    """The results have the dtype of the first argument, unless `dtypes` says otherwise."""

    def register(shape: Callable[[Call], _Shapes]) -> Callable[[Call], _Shapes]:
        for name in names.split():
            RULES[name if "::" in name else f"aten::{name}"] = OperatorRule(
                shape, dtypes or (same,)
            )
        return shape

    return register


def like(key: int | str) -> DTypeRule:
    return lambda call: call[key].dtype if isinstance(call[key], KnownTensor) else None


def always(dtype: str) -> DTypeRule:
    return lambda call: dtype


same = like(0)
boolean = always("bool")
index = always("i64")


def shared(call: Call) -> str | None:
    """The dtype of the first two arguments. Where they differ, PyTorch raises or picks either."""
    return same(call) if same(call) == like(1)(call) else None


def real(call: Call) -> str | None:
    return same(call) if same(call) in REAL else None


def floating(call: Call) -> str | None:
    return to_float(same(call))


def promoted(*keys: int | str) -> DTypeRule:
    return lambda call: result_type([call[key] for key in keys])


def if_float(dtype: DTypeRule) -> DTypeRule:
    """For an operator that is meant for floats, and does odd things with some other inputs."""
    return lambda call: found if (found := dtype(call)) in FLOATS else None


def of_list(call: Call) -> str | None:
    return list_type(call["tensors"])


def accumulated(call: Call) -> str | None:
    return same(call) if same(call) in FLOATS else "i64" if same(call) in REAL else None


def stated(otherwise: DTypeRule) -> DTypeRule:
    """The `dtype` argument, if there is one."""

    def dtype(call: Call) -> str | None:
        code: Any = call.get("dtype", call["out_dtype"])
        if code is None:
            return otherwise(call)
        if isinstance(code, DTypeCode):
            return code.dtype
        return BY_TORCH_CODE[code].name if type(code) is int and code in BY_TORCH_CODE else None

    return dtype


def unchanged(call: Call) -> Shape:
    return call.shape


def no_shape(call: Call) -> Shape:
    raise Undecided
