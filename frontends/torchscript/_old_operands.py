"""Operands that old versions of PyTorch left out, or gave as attributes."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from xdsl.ir import SSAValue

from ...dialects.core import types
from ...dialects.core.literals import Tagged
from ...dialects.nn import ConstantOp, Origin
from ...dialects.schemas.catalog import overloads, resolve
from ...dialects.schemas.matching import accepts
from ...dialects.schemas.schema import Schema

_BOXED_NUMBER = re.compile(r"\{(-?\d{1,18})\}|\{(-?(?=[\d.]*\d)\d*\.?\d*(?:e[-+]\d+)?)\}")
_PRINTED_DIGITS = 6


def _constant(value: Any, pattern: tuple[Any, ...], origin: Origin) -> ConstantOp | None:
    if isinstance(value, Tagged):
        if not (boxed := _BOXED_NUMBER.fullmatch(value.value)):
            return None
        digits = re.sub(r"e.*|\D", "", boxed[2] or "").lstrip("0")
        if len(digits) >= _PRINTED_DIGITS:  # It was probably rounded.
            return ConstantOp(value, types.NUMBER, origin)
        value = int(boxed[1]) if boxed[1] else float(boxed[2])
    if type(value) is int and pattern in (("bool",), ("float",)):
        value = bool(value) if pattern == ("bool",) else float(value)
    items: list[Any] = value if type(value) is list else [value]  # pyright: ignore
    if not all(item is None or type(item) in (bool, int, float, str) for item in items):
        return None
    return ConstantOp(value, None, origin)


def _fill(
    schema: Schema, given: Sequence[SSAValue], named: Mapping[str, Any], origin: Origin
) -> tuple[list[SSAValue], list[ConstantOp]] | None:
    remaining = list(reversed(given))
    operands: list[SSAValue] = []
    constants: list[ConstantOp] = []
    for index, argument in enumerate(schema.arguments):
        if argument.name not in named and remaining:
            operands.append(remaining.pop())
            continue
        if argument.name not in named and argument.default is None:
            return None
        value = named[argument.name] if argument.name in named else schema.default(index)
        if (constant := _constant(value, argument.pattern, origin)) is None:
            return None
        constants.append(constant)
        operands.append(constant.results[0])
    return None if remaining else (operands, constants)


def complete_operands(
    kind: str, given: Sequence[SSAValue], attrs: Mapping[str, Any], results: int, origin: Origin
) -> tuple[list[SSAValue], list[ConstantOp]] | None:
    """All the operands, and the new constants among them, if a schema takes more than `given`."""
    if attrs:
        candidates = [s for s in overloads(kind) if all(name in s.position for name in attrs)]
    else:
        schema = resolve(kind, tuple(value.type for value in given), results)
        candidates = [schema] if schema and len(schema.arguments) > len(given) else []
    for lenient in (False, True):
        for schema in candidates:
            if filled := _fill(schema, given, attrs, origin.named()):
                operand_types = [value.type for value in filled[0]]
                if accepts(schema, operand_types, results, lenient=lenient, defaults=False):
                    return filled
    return None
