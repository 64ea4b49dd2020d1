"""PyTorch's type promotion, with float32 as the default dtype."""

from collections.abc import Iterable
from functools import cache
from typing import Any

from .arguments import Items, KnownTensor, Number, is_list

FLOATS = ("f16", "bf16", "f32", "f64")
INTEGERS = ("u8", "i8", "i16", "i32", "i64")
REAL = ("bool", *INTEGERS, *FLOATS)
COMPLEX_OF = {"f32": "c64", "f64": "c128"}
PART_OF = {whole: part for part, whole in COMPLEX_OF.items()}

UNNAMED = "?"
"""Starts a dtype that is known only to be the same as others of that text."""
UNNAMED_FLOAT = "?float"
"""Starts such a dtype that a Python float does not change."""

_OF_SCALAR: dict[type | None, str] = {bool: "bool", int: "i64", float: "f32"}
_MIXED = {frozenset[str](("u8", "i8")): "i16", frozenset[str](("f16", "bf16")): "f32"}
_DIMENSIONED, _ZERO_DIM, _SCALAR = range(3)
_Tiers = tuple[str | None, ...]


def category(dtype: str) -> int:
    return 2 if dtype in FLOATS else 0 if dtype == "bool" else 1


def scalar_dtype(value: Any) -> str | None:
    """The dtype of a tensor made from a Python number."""
    return _OF_SCALAR.get(value.kind if isinstance(value, Number) else type(value))  # pyright: ignore


def promote_types(a: str | None, b: str) -> str:
    if a is None:
        return b
    return _MIXED.get(frozenset((a, b))) or max(a, b, key=REAL.index)


def _decide(tiers: _Tiers) -> str | None:
    """A lower tier counts only if it is of a higher category."""
    result = None
    for dtype in tiers:
        if dtype is not None and (result is None or category(dtype) > category(result)):
            result = dtype
    return result


@cache
def _promoted(operands: frozenset[tuple[str, tuple[int, ...]]]) -> str | None:
    states: set[_Tiers] = {(None, None, None)}
    for dtype, tiers in operands:
        states = {
            (*state[:tier], promote_types(state[tier], dtype), *state[tier + 1 :])
            for state in states
            for tier in tiers
        }
    results = set(map(_decide, states))
    return results.pop() if len(results) == 1 else None


def _promoted_unnamed(operands: set[tuple[str, tuple[int, ...]]]) -> str | None:
    dtype, *others = {dtype for dtype, tiers in operands if tiers != (_SCALAR,)}
    numbers = {dtype for dtype, tiers in operands if tiers == (_SCALAR,)}
    if others or "f32" in numbers:
        return None if others else to_float(dtype)
    return dtype if "i64" not in numbers or dtype.startswith(UNNAMED_FLOAT) else None


def result_type(operands: Iterable[Any]) -> str | None:
    """Like `torch.result_type`. Where a rank is unknown, zero and the others must agree."""
    found: set[tuple[str, tuple[int, ...]]] = set()
    for operand in operands:
        if operand is None:
            continue
        if isinstance(operand, KnownTensor):
            dtype, rank = operand.dtype, operand.rank
            either = (_DIMENSIONED, _ZERO_DIM)
            tiers = either if rank is None else (_DIMENSIONED,) if rank else (_ZERO_DIM,)
        else:
            dtype, tiers = scalar_dtype(operand), (_SCALAR,)
        if dtype is None or not (dtype in REAL or dtype.startswith(UNNAMED)):
            return None
        found.add((dtype, tiers))
    is_named = all(dtype in REAL for dtype, _ in found)
    return _promoted(frozenset(found)) if is_named else _promoted_unnamed(found)


def list_type(items: Any) -> str | None:
    """The dtype to which `cat` and `stack` promote a list of tensors."""
    tensors = items if is_list(items) else [items.element] if isinstance(items, Items) else []
    dtypes = {item.dtype if isinstance(item, KnownTensor) else None for item in tensors}
    if len(dtypes) == 1:
        return dtypes.pop()
    return result_type(KnownTensor(dtype, (None,)) for dtype in dtypes)


def to_float(dtype: str | None) -> str | None:
    if dtype is not None and dtype.startswith(UNNAMED):
        return dtype if dtype.startswith(UNNAMED_FLOAT) else UNNAMED_FLOAT + dtype
    return dtype if dtype in FLOATS else "f32" if dtype in REAL else None
