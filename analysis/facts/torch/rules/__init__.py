"""The dtypes and shapes of the results of PyTorch's operators.

A rule never claims what might be false: whatever it cannot tell stays None. The rules take the
default dtype to be float32, and autocast to be off: their caller allows for that.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from .....dialects.schemas import Schema
from ..arguments import Call, Items, KnownTensor, Shape, Undecided
from . import (
    _creation,
    _elementwise,
    _fourier,
    _indexing,
    _joining,
    _layers,
    _products,
    _reductions,
    _views,
    _vision,
    _windows,
)
from ._registry import RULES, OperatorRule

_FAMILIES = (
    *(_creation, _elementwise, _fourier, _indexing, _joining, _layers),
    *(_products, _reductions, _views, _vision, _windows),
)
_TENSOR = ("Tensor",)
_TENSOR_LIST = ("[]", _TENSOR)

_T = TypeVar("_T")

Inferred = KnownTensor | list[KnownTensor] | Items
"""What holds of a result, in the terms in which arguments are described."""


def _attempt(function: Callable[[Call], _T], call: Call) -> _T | None:
    try:
        return function(call)
    except (Undecided, LookupError, ValueError, ArithmeticError, AttributeError):
        return None  # An argument is unknown, or such that the operator will raise.


def rule_for(schema: Schema) -> OperatorRule | None:
    """The rule of an overload that writes nothing and gives tensors."""
    found = RULES.get(f"{schema.kind}.{schema.overload}") or RULES.get(schema.kind)
    if found is None or schema.writes or not schema.returns:
        return None
    if schema.is_generic and schema.kind not in ("aten::tensor", "aten::as_tensor"):
        return None
    return found if all(r.pattern in (_TENSOR, _TENSOR_LIST) for r in schema.returns) else None


def infer_dtype(found: OperatorRule, call: Call, position: int) -> str | None:
    return _attempt(found.dtypes[position], call) if position < len(found.dtypes) else None


def _tensor(dtype: str | None, shape: Shape | None) -> KnownTensor:
    is_impossible = shape and any(type(dim) is int and dim < 0 for dim in shape)
    return KnownTensor(dtype, None if is_impossible else shape)


def infer_call(schema: Schema, arguments: Sequence[Any]) -> list[Inferred] | None:
    """What holds of each result of a pure operator."""
    if (found := rule_for(schema)) is None:
        return None
    call = Call(schema, arguments)
    shapes = _attempt(found.shape, call)
    dtypes = [infer_dtype(found, call, position) for position in range(len(schema.returns))]
    if schema.returns[0].pattern == _TENSOR_LIST:
        if isinstance(shapes, list):
            return [[_tensor(dtypes[0], shape) for shape in shapes]]
        items = shapes if isinstance(shapes, Items) else Items(shapes)
        return [Items(_tensor(dtypes[0], items.element), items.length)]
    assert not isinstance(shapes, Items)
    each = [*shapes, *[None] * len(dtypes)] if isinstance(shapes, list) else [shapes] * len(dtypes)
    return list(map(_tensor, dtypes, each))
