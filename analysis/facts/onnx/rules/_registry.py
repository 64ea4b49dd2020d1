"""The table of rules, and the ways in which a rule names its dtypes."""

from collections.abc import Callable
from typing import NamedTuple

from xdsl.ir import Attribute

from .....dialects.core import types
from .....dialects.core.dtypes import BY_ONNX_CODE
from ...lattice import Shape
from ..node import GIVING_UP, OnnxNode

DTypeSource = int | str | Callable[[OnnxNode], str | None]
"""The position of the operand that has the dtype, the dtype itself, or a function that finds it."""

ShapeRule = Callable[[OnnxNode], Shape | list[Shape | None] | None]
"""Gives the shape of all the results, or a list with that of each."""


def _dtype(source: DTypeSource, node: OnnxNode) -> str | None:
    if isinstance(source, int):
        return node.dtype(source)
    return source if isinstance(source, str) else source(node)


class TypeRule(NamedTuple):
    """How to find the types of an operator's results. The last dtype serves any further ones."""

    dtypes: tuple[DTypeSource, ...]
    shapes: ShapeRule

    def apply(self, node: OnnxNode) -> list[Attribute]:
        count = node.result_count
        try:
            found = self.shapes(node)
        except GIVING_UP:
            found = None
        shapes = found if isinstance(found, list) else [found] * count
        last = len(self.dtypes) - 1
        return [
            types.tensor(_dtype(self.dtypes[min(index, last)], node), _possible(shapes[index]))
            for index in range(count)
        ]


def _possible(shape: Shape | None) -> Shape | None:
    for dim in shape or ():
        if type(dim) is int and dim < 0:
            return (None,) * len(shape or ())
    return shape


RULES: dict[str, TypeRule] = {}


def rule(names: str, *dtypes: DTypeSource) -> Callable[[ShapeRule], ShapeRule]:
    """Register a rule. Without `dtypes`, the results have that of the first operand."""

    def register(shapes: ShapeRule) -> ShapeRule:
        for name in names.split():
            RULES[f"onnx::{name}"] = TypeRule(dtypes or (0,), shapes)
        return shapes

    return register


def from_attribute(name: str, otherwise: DTypeSource) -> DTypeSource:
    def find(node: OnnxNode) -> str | None:
        code = node.attrs.get(name)
        return BY_ONNX_CODE[code].name if code else _dtype(otherwise, node)

    return find


def shared_dtype(node: OnnxNode) -> str | None:
    """For operators whose operands all have one dtype."""
    return next(filter(None, map(node.dtype, range(len(node.operands)))), None)
