"""The dtypes and shapes of the results of PyTorch's operators.

A rule never claims what might be false: whatever it cannot tell stays None. The rules take the
default dtype to be float32, and autocast to be off.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from .....dialects.schemas import Schema
from ..arguments import Call, KnownTensor, Undecided
from . import _elementwise, _indexing, _layers, _reductions, _views
from ._registry import RULES

_FAMILIES = (_elementwise, _indexing, _layers, _reductions, _views)

_T = TypeVar("_T")


def _attempt(function: Callable[[Call], _T], call: Call) -> _T | None:
    try:
        return function(call)
    except (Undecided, IndexError, ValueError, ZeroDivisionError, AttributeError, OverflowError):
        return None  # An argument is unknown, or such that the operator will raise.


def infer_call(schema: Schema, arguments: Sequence[Any]) -> list[KnownTensor] | None:
    """What holds of each result of a pure operator; for a list, of each tensor in it."""
    found = RULES.get(f"{schema.kind}.{schema.overload}") or RULES.get(schema.kind)
    if found is None or (
        schema.is_generic and schema.kind not in ("aten::tensor", "aten::as_tensor")
    ):
        return None
    if not all(result.pattern in (("Tensor",), ("[]", ("Tensor",))) for result in schema.returns):
        return None
    call = Call(schema, arguments)
    shapes = _attempt(found.shape, call)
    results: list[KnownTensor] = []
    for position in range(len(schema.returns)):
        dtype = _attempt(found.dtypes[position], call) if position < len(found.dtypes) else None
        shape = (shapes[position:] or [None])[0] if isinstance(shapes, list) else shapes
        if shape and any(isinstance(dim, int) and dim < 0 for dim in shape):
            shape = None
        results.append(KnownTensor(dtype, shape))
    return results
