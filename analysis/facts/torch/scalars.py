"""TorchScript's operators on numbers and strings, where Python computes the same."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from ....dialects.nn import NOT_CONSTANT
from ..contents import Size

_Function = Callable[..., Any]


def _from_python(names: str) -> dict[str, _Function]:
    return {f"aten::{name}": getattr(operator, name) for name in names.split()}


def _divide(a: float, b: float) -> float:
    return float(a) / float(b)


def _range_length(start: int, stop: int, step: int) -> int:
    return len(range(start, stop, step))


def _range_item(index: int, start: int, step: int) -> int:
    return start + index * step


_COMPARISONS = _from_python("eq ne lt le gt ge")
_ON_NUMBERS: dict[str, _Function] = {
    **_COMPARISONS,
    **_from_python("add sub mul neg"),
    "aten::div": _divide,
    "aten::sqrt": math.sqrt,
    "aten::floor": math.floor,
    "aten::ceil": math.ceil,
    "aten::Bool": bool,
    "aten::Int": int,
    "aten::Float": float,
    "prim::abs": abs,
}
_LOGIC = _from_python("__and__ __or__ __xor__")
_ON_INTEGERS: dict[str, _Function] = {
    **_ON_NUMBERS,
    **_LOGIC,
    **_from_python("floordiv"),
    "aten::remainder": operator.mod,
    "aten::__range_length": _range_length,
    "aten::__derive_index": _range_item,
    "prim::min": min,
    "prim::max": max,
}
_EQUALITY = _from_python("eq ne")
_ON_BOOLEANS: dict[str, _Function] = {
    **_EQUALITY,
    **_LOGIC,
    "aten::__not__": operator.not_,
    "aten::__is__": operator.eq,
    "aten::__isnot__": operator.ne,
    "aten::Int": int,
    "aten::Float": float,
}
_ON_STRINGS: dict[str, _Function] = {**_EQUALITY, "aten::add": operator.add, "aten::len": len}

_EXACT = frozenset((*_COMPARISONS, "aten::add", "aten::sub", "aten::mul", "prim::min", "prim::max"))
KINDS = frozenset((*_ON_INTEGERS, *_ON_BOOLEANS, *_ON_STRINGS, "aten::format"))


def _format(template: Any, *arguments: Any) -> Any:
    if type(template) is not str or any(type(item) not in (int, str) for item in arguments):
        return NOT_CONSTANT
    first, *rest = template.split("{}")
    if len(rest) != len(arguments):
        return NOT_CONSTANT
    return first + "".join(f"{item}{text}" for item, text in zip(arguments, rest))


def _compare_sizes(kind: str, a: Any, b: Any) -> Any:
    if a == b:
        return _COMPARISONS[kind](0, 0)
    if type(b) is int and b < 0:
        return _COMPARISONS[kind](0, b)
    return _COMPARISONS[kind](0, 0) if b == 0 and kind in ("aten::ge", "aten::lt") else NOT_CONSTANT


def evaluate(kind: str, arguments: Sequence[Any]) -> Any:
    """The result, or `NOT_CONSTANT` if an argument is unknown, or on an error or an overflow."""
    given: set[type] = set(map(type, arguments))
    if any(type(argument) is str and not argument.isascii() for argument in arguments):
        return NOT_CONSTANT  # TorchScript counts bytes.
    if kind == "aten::format":
        return _format(*arguments) if arguments else NOT_CONSTANT
    if kind in _COMPARISONS and len(arguments) == 2 and type(arguments[0]) is Size:
        return _compare_sizes(kind, *arguments)
    if kind not in _EXACT and any(type(a) is int and abs(a) > 2**53 for a in arguments):
        return NOT_CONSTANT  # TorchScript goes through floats, or overflows on the way.
    if given == {int, float}:
        arguments, given = list(map(float, arguments)), {float}
    tables: dict[type, dict[str, _Function]] = {
        int: _ON_INTEGERS,
        float: _ON_NUMBERS,
        bool: _ON_BOOLEANS,
        str: _ON_STRINGS,
    }
    function = tables.get(given.pop(), {}).get(kind) if len(given) == 1 else None
    if function is None:
        return NOT_CONSTANT
    try:
        result = function(*arguments)
    except (ArithmeticError, ValueError, TypeError):
        return NOT_CONSTANT
    return NOT_CONSTANT if type(result) is int and not -(2**63) <= result < 2**63 else result
