"""The dtypes and shapes of the results of PyTorch's operators.

A rule never claims what might be false: whatever it cannot tell stays None. The rules take the
default dtype to be float32, and autocast to be off.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from xdsl.ir import Attribute, SSAValue

from .....dialects.core import types
from .....dialects.nn import NOT_CONSTANT, OperatorOp, constant_of, is_operator
from .....dialects.schemas import Schema
from ..arguments import ANY_VALUE, Call, Items, KnownTensor, Number, Shape, Undecided, common_shape
from . import _elementwise, _indexing, _layers, _reductions, _views
from ._registry import RULES

_FAMILIES = (_elementwise, _indexing, _layers, _reductions, _views)
_KINDS: dict[Attribute, type | None] = {
    types.BOOL: bool,
    types.INT: int,
    types.FLOAT: float,
    types.COMPLEX: complex,
    types.NUMBER: None,
}
_READ_LISTS = ("aten::len", "aten::__getitem__", "prim::ListUnpack", "aten::list", "aten::slice")
_MOST_USES = 200
"""A list with more uses is not searched for a write, which keeps the work linear."""
_RESHAPE_IN_PLACE = ("squeeze_", "transpose_", "::t_", "::resize", "::set", "as_strided_", "::swap")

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


def _is_only_read(value: SSAValue) -> bool:
    """Whether a list keeps the items that it was made with."""
    for count, use in enumerate(value.uses):
        user = use.operation
        schema = user.schema if type(user) is OperatorOp else None
        if schema is None or count > _MOST_USES or use.index in schema.writes:
            return False
        keeps = schema.is_generic or schema.variadic
        if keeps and schema.kind not in (*_READ_LISTS, "aten::add", "aten::tensor"):
            return False
    return True


def _described(type: Attribute) -> Any:
    if isinstance(type, types.AnyTensorType):
        return KnownTensor(type.dtype, type.shape)
    if isinstance(type, types.ListType):
        return Items(_described(type.element))
    if type == types.NONE:
        return None
    return Number(_KINDS[type]) if type in _KINDS else ANY_VALUE


def _list_facts(value: SSAValue, type: types.ListType) -> Any:
    owner, constant = value.owner, constant_of(value)
    if isinstance(type.element, types.ListType) or not _is_only_read(value):
        return _described(type)
    if type.element in _KINDS and isinstance(constant, list):
        return constant  # pyright: ignore[reportUnknownVariableType]
    if is_operator(owner, "prim::ListConstruct"):
        return [_facts(item, item.type) for item in owner.operands]
    if is_operator(owner, "aten::size"):
        shape: Shape | None = getattr(owner.operands[0].type, "shape", None)
        if shape is not None:
            return [dim if isinstance(dim, int) else Number(int) for dim in shape]
    return _described(type)


def _facts(value: SSAValue, type: Attribute) -> Any:
    if isinstance(type, types.ListType):
        return _list_facts(value, type)
    constant = constant_of(value)
    if constant is not NOT_CONSTANT and isinstance(constant, int | float | str | None):
        return bool(constant) if type == types.BOOL else constant
    return _described(type)


def _typed(result: SSAValue, facts: Any) -> Attribute:
    declared = result.type
    if not isinstance(facts, KnownTensor):
        return declared
    info = types.TensorInfo(facts.dtype, facts.shape)
    if isinstance(declared, types.AnyTensorType):
        return types.with_info(type(declared), info)
    if not isinstance(declared, types.ListType) or not _is_only_read(result):
        return declared
    if not isinstance(declared.element, types.AnyTensorType):
        return declared
    return types.list_of(types.with_info(type(declared.element), info))


def _written(op: OperatorOp, schema: Schema, arguments: list[Any]) -> list[Any] | None:
    """An in-place operator returns its first operand; one with `out=` may resize what it writes."""
    if len(schema.writes) != len(op.results) or schema.is_generic:
        return None
    if any(part in schema.kind for part in ("::set", "::requires_grad")):
        return None
    written = [arguments[position] for position in schema.writes]
    if schema.writes == (0,) and not any(part in schema.kind for part in _RESHAPE_IN_PLACE):
        return written
    return [KnownTensor(item.dtype) if isinstance(item, KnownTensor) else None for item in written]


def _items(op: OperatorOp, items: Any) -> list[Any] | None:
    """What is taken out of a list of tensors."""
    if isinstance(items, Items):
        return [items.element] * len(op.results)
    tensors: list[Any] = items if isinstance(items, list) else []  # pyright: ignore
    if not tensors or not all(isinstance(item, KnownTensor) for item in tensors):
        return None
    if op.kind == "prim::ListUnpack":
        return tensors if len(tensors) == len(op.results) else None
    dtypes = {item.dtype for item in tensors}
    shape = common_shape([item.shape for item in tensors])
    return [KnownTensor(dtypes.pop() if len(dtypes) == 1 else None, shape)]


def infer(op: OperatorOp, operand_types: Sequence[Attribute]) -> Sequence[Attribute] | None:
    """The types of the results, from those of the operands and from constant operands.

    They hold when the op has just run. The items of a list that a `prim::ListConstruct` builds
    are taken to have the types of its operands.
    """
    schema = op.schema
    if schema is None or len(op.operands) < len(schema.arguments):
        return None
    takes_items = op.kind in ("aten::__getitem__", "prim::ListUnpack")
    has_rule = schema.kind in RULES or f"{schema.kind}.{schema.overload}" in RULES
    if not (has_rule or takes_items or schema.writes):
        return None
    arguments = list(map(_facts, op.operands, operand_types))
    if schema.writes:
        results = _written(op, schema, arguments)
    else:
        results = _items(op, arguments[0]) if takes_items else infer_call(schema, arguments)
    return None if results is None else list(map(_typed, op.results, results))
