"""Arithmetic on sizes that are not constants: as ints, as floats, and as the tracer's tensors."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ....dialects.core.types import Dim
from ....dialects.nn import NOT_CONSTANT
from .. import sizes
from ..contents import Ratio, Size, content_of_dim, dim_of_content
from . import scalars


def _is_different(a: Dim, b: Dim) -> bool | None:
    is_equal = sizes.is_equal(a, b)
    return None if is_equal is None else not is_equal


def _negated(a: Dim) -> Dim:
    return sizes.subtract(0, a)


def _range_item(index: Dim, start: Dim, step: Dim) -> Dim:
    return sizes.add(start, sizes.multiply(index, step))


_UNARY: dict[str, Callable[[Dim], Dim | bool]] = {
    "aten::neg": _negated,
    "prim::abs": lambda a: sizes.maximum(a, _negated(a)),
    "aten::Int": lambda a: a,
    "aten::Bool": lambda a: _is_different(a, 0),
}
_BINARY: dict[str, Callable[[Dim, Dim], Dim | bool]] = {
    "aten::add": sizes.add,
    "aten::sub": sizes.subtract,
    "aten::mul": sizes.multiply,
    "aten::floordiv": sizes.floor_divide,
    "aten::remainder": sizes.remainder,
    "prim::min": sizes.minimum,
    "prim::max": sizes.maximum,
    "aten::eq": sizes.is_equal,
    "aten::ne": _is_different,
    "aten::lt": sizes.is_less,
    "aten::le": sizes.is_at_most,
    "aten::gt": lambda a, b: sizes.is_less(b, a),
    "aten::ge": lambda a, b: sizes.is_at_most(b, a),
}
_BY_OPERAND_COUNT: dict[int, Mapping[str, Callable[..., Dim | bool]]] = {
    1: _UNARY,
    2: _BINARY,
    3: {"aten::__range_length": sizes.range_length, "aten::__derive_index": _range_item},
}
_STANDS_FOR: dict[type, type] = {Size: int, Ratio: float}


def _as_ratio(content: Any) -> tuple[Dim, int]:
    if type(content) is Ratio:
        return content.dim, content.denominator
    if type(content) is float and abs(content) < 2**31:
        return content.as_integer_ratio()
    return dim_of_content(content), 1


def _on_floats(kind: str, arguments: Sequence[Any]) -> Any:
    """Follows `int(n / 2)` and `math.floor(n * 0.5)`, as long as at most one step is rounded."""
    dim, denominator = _as_ratio(arguments[0])
    if len(arguments) == 1:
        if kind == "aten::floor" or (kind == "aten::Int" and sizes.is_at_most(0, dim)):
            return content_of_dim(sizes.floor_divide(dim, denominator))
        if kind == "aten::ceil":
            return content_of_dim(sizes.ceil_divide(dim, denominator))
        return Ratio(dim, denominator) if kind == "aten::Float" else NOT_CONSTANT
    above, below = _as_ratio(arguments[1])
    if denominator.bit_count() != 1 or below.bit_count() != 1:
        return NOT_CONSTANT
    if kind == "aten::div" and type(above) is int and above > 0:
        above, below = below, above
    elif kind != "aten::mul":
        return NOT_CONSTANT
    dim, denominator = sizes.multiply(dim, above), denominator * below
    is_known = isinstance(dim, str) and denominator <= sizes.MOST_EXACT_DENOMINATOR
    return Ratio(dim, denominator) if is_known else NOT_CONSTANT


def evaluate(kind: str, arguments: Sequence[Any], expected: type | None = None) -> Any:
    """Like `scalars.evaluate`, for contents that may be sizes."""
    given: set[type] = set(map(type, arguments))
    if Size not in given and Ratio not in given:
        return scalars.evaluate(kind, arguments, expected)
    function = _BY_OPERAND_COUNT.get(len(arguments), {}).get(kind)
    result: object
    if function is not None and given <= {Size, int}:
        found = function(*map(dim_of_content, arguments))
        result = found if isinstance(found, bool) else content_of_dim(found)
    else:
        result = _on_floats(kind, arguments) if given <= {Size, Ratio, int, float} else NOT_CONSTANT
    python_type = _STANDS_FOR.get(type(result), type(result))
    return result if expected in (None, python_type) else NOT_CONSTANT


def on_tensor_items(kind: str, a: Dim, b: Dim, option: Any) -> Dim:
    """An elementwise operator on int64 tensors. `option` is its `alpha` or its rounding mode."""
    if kind in ("aten::add", "aten::sub", "aten::rsub"):
        a, b = (b, a) if kind == "aten::rsub" else (a, b)
        combine = sizes.add if kind == "aten::add" else sizes.subtract
        return combine(a, sizes.multiply(b, dim_of_content(option)))
    if kind == "aten::div" and option == "trunc":
        rounds_down = sizes.is_at_most(0, a) and sizes.is_at_most(0, b)
        return sizes.floor_divide(a, b) if rounds_down else None
    if kind == "aten::floor_divide" or (kind == "aten::div" and option == "floor"):
        return sizes.floor_divide(a, b)
    function = {"aten::mul": sizes.multiply, "aten::remainder": sizes.remainder}.get(kind)
    return None if function is None else function(a, b)
