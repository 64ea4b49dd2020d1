"""The one evaluator of TorchScript's operators on numbers, strings and enum members."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from ....dialects.core.literals import Tagged
from ....dialects.nn import NOT_CONSTANT
from ..contents import is_enum_member

_Function = Callable[..., Any]


def _from(module: Any, names: str) -> dict[str, _Function]:
    return {f"aten::{name}": getattr(module, name) for name in names.split()}


def _divide(a: float, b: float) -> float:
    return float(a) / float(b)


def _floor_divide(a: float, b: float) -> float:
    """TorchScript, unlike Python, rounds the quotient first."""
    quotient = a / b
    return math.copysign(math.floor(quotient), quotient)


def _smaller(a: float, b: float) -> float:
    """Unlike Python's `min`, this gives the second of two zeros, or where one is NaN."""
    return a if a < b else b


def _larger(a: float, b: float) -> float:
    return a if a > b else b


def _logarithm(a: float, base: float | None = None) -> float:
    return math.log(a) if base is None else math.log(a) / math.log(base)


def _rounded(a: float) -> Any:
    is_negative_zero = not round(a) and math.copysign(1, a) < 0
    return NOT_CONSTANT if is_negative_zero else float(round(a))


def _range_length(start: int, stop: int, step: int) -> int:
    return len(range(start, stop, step))


def _range_item(index: int, start: int, step: int) -> int:
    return start + index * step


def _shift(function: _Function) -> _Function:
    def shifted(a: int, count: int) -> Any:
        return function(a, count) if 0 <= count < 64 else NOT_CONSTANT

    return shifted


def _if_ascii(function: _Function) -> _Function:
    def recased(text: str) -> Any:
        return function(text) if text.isascii() else NOT_CONSTANT

    return recased


def _byte_count(text: str) -> int:
    return len(text.encode())


def _affix_test(function: _Function) -> _Function:
    def has_affix(text: str, affix: str, start: int = 0, end: int = -1) -> Any:
        return function(text, affix) if (start, end) == (0, -1) else NOT_CONSTANT

    return has_affix


def _format(template: Any, *arguments: Any) -> Any:
    if type(template) is not str or any(type(item) not in (bool, int, str) for item in arguments):
        return NOT_CONSTANT
    first, *rest = template.split("{}")
    if len(rest) > len(arguments):
        return NOT_CONSTANT
    return first + "".join(f"{item}{text}" for item, text in zip(arguments, rest))


_EQUALITY = _from(operator, "eq ne")
_COMPARISONS = _EQUALITY | _from(operator, "lt le gt ge")
_LOGIC = _from(operator, "__and__ __or__ __xor__")
_ON_NUMBERS: dict[str, _Function] = {
    **_COMPARISONS,
    **_from(operator, "add sub mul neg"),
    **_from(math, "sqrt floor ceil exp log10 sin cos tanh pow isnan isinf"),
    "aten::div": _divide,
    "aten::log": _logarithm,
    "aten::round": _rounded,
    "aten::Bool": bool,
    "aten::Int": int,
    "aten::Float": float,
    "prim::abs": abs,
    "prim::min": _smaller,
    "prim::max": _larger,
}
_TABLES: dict[type, dict[str, _Function]] = {
    float: {**_ON_NUMBERS, "aten::floordiv": _floor_divide},
    int: {
        **_ON_NUMBERS,
        **_LOGIC,
        **_from(operator, "floordiv"),
        "aten::remainder": operator.mod,
        **{kind: _shift(f) for kind, f in _from(operator, "__lshift__ __rshift__").items()},
        "aten::__range_length": _range_length,
        "aten::__derive_index": _range_item,
        "aten::str": str,
    },
    bool: {
        **_EQUALITY,
        **_LOGIC,
        "aten::__not__": operator.not_,
        "aten::__is__": operator.eq,
        "aten::__isnot__": operator.ne,
        "aten::Int": int,
        "aten::Float": float,
        "aten::str": str,
    },
    str: {
        **_EQUALITY,
        "aten::add": operator.add,
        "aten::len": _byte_count,
        "aten::str": str,
        "aten::lower": _if_ascii(str.lower),
        "aten::upper": _if_ascii(str.upper),
        "aten::startswith": _affix_test(str.startswith),
        "aten::endswith": _affix_test(str.endswith),
    },
    Tagged: _EQUALITY,
}
_AFFIX_TESTS = ("aten::startswith", "aten::endswith")
_EXACT_ON_LARGE_INTEGERS = frozenset(
    (
        *_COMPARISONS,
        *_LOGIC,
        *("aten::add", "aten::sub", "aten::mul", "aten::neg", "aten::Int", "aten::Bool"),
        *("aten::__lshift__", "aten::__rshift__", "aten::str", "prim::min", "prim::max"),
    )
)

KINDS = frozenset(("aten::format", *(kind for table in _TABLES.values() for kind in table)))


def _function(kind: str, arguments: Sequence[Any]) -> _Function | None:
    if kind == "aten::format":
        return _format
    given: set[type] = set(map(type, arguments[:2] if kind in _AFFIX_TESTS else arguments))
    if Tagged in given and not all(map(is_enum_member, arguments)):
        return None
    is_large = int in given and any(type(a) is int and abs(a) > 2**53 for a in arguments)
    if is_large and (kind not in _EXACT_ON_LARGE_INTEGERS or float in given):
        return None  # TorchScript goes through floats, or overflows on the way.
    if given == {int, float}:
        function = _TABLES[float].get(kind)
        return function and (lambda *numbers: function(*map(float, numbers)))  # pyright: ignore
    return _TABLES.get(given.pop(), {}).get(kind) if len(given) == 1 else None


def evaluate(kind: str, arguments: Sequence[Any], expected: type | None = None) -> Any:
    """The result, or `NOT_CONSTANT` if an argument is unknown, or on an error or an overflow.

    `expected` is the class that the overload returns: there are two of `pow` on ints, for one.
    """
    if (function := _function(kind, arguments)) is None:
        return NOT_CONSTANT
    try:
        result = function(*arguments)
    except (ArithmeticError, ValueError, TypeError):
        return NOT_CONSTANT
    overflows = type(result) is int and not -(2**63) <= result < 2**63
    return NOT_CONSTANT if overflows or expected not in (None, type(result)) else result
