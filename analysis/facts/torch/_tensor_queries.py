"""Rules for the operators that ask a tensor for its sizes, its dtype or an int that it holds."""

from typing import Any

from xdsl.ir import SSAValue

from ....dialects.core import types
from ....dialects.core.dtypes import DTYPES
from ....dialects.core.types import Dim
from ....dialects.nn import NOT_CONSTANT, AnyTensorType, OperatorOp
from ....dialects.schemas.kinds import aten
from .. import sizes
from ..contents import MOST_DIMS, Dims, content_of_dim, dim_of_content, integers_of
from ..queries import FactQueries
from ._fact_rules import Found, fact_rule, holding
from .size_arithmetic import on_tensor_items

_KEEP_ITEMS = aten("""
    to detach clone contiguous alias view reshape flatten squeeze unsqueeze lift_fresh
    lift_fresh_copy
""")
_FROM_NUMBERS = aten("prim::NumToTensor tensor as_tensor scalar_tensor")
_ARITHMETIC = aten("add sub rsub mul div floor_divide remainder")
GIVE_SIZE_TENSORS = _KEEP_ITEMS | _FROM_NUMBERS | _ARITHMETIC | aten("neg select _shape_as_tensor")


@fact_rule(*aten("dim numel sym_numel size sym_size len"))
def _measure(op: OperatorOp, facts: FactQueries) -> Found:
    if (shape := facts.shape_of(op.operands[0])) is None:
        return None
    if op.kind == "aten::dim":
        return holding(len(shape))
    if op.kind.endswith("numel"):
        return holding(content_of_dim(sizes.product(shape)))
    if op.kind != "aten::len" and len(op.operands) == 1:
        return holding(tuple(map(content_of_dim, shape)))
    axis = 0 if op.kind == "aten::len" else facts.content_of(op.operands[1])
    if type(axis) is int and -len(shape) <= axis < len(shape):
        return holding(content_of_dim(shape[axis]))
    return None


@fact_rule(*aten("prim::dtype is_floating_point is_complex element_size"))
def _describe_dtype(op: OperatorOp, facts: FactQueries) -> Found:
    dtype = DTYPES.get(facts.dtype_of(op.operands[0]) or "")
    if dtype is None or dtype.torch_code is None:
        return None
    if op.kind in ("prim::dtype", "aten::element_size"):
        return holding(dtype.torch_code if op.kind == "prim::dtype" else dtype.bits // 8)
    return holding(dtype.name.startswith("c" if op.kind == "aten::is_complex" else ("f", "bf")))


def _items(value: SSAValue, facts: FactQueries) -> tuple[Dim, ...] | None:
    """The items of an int64 tensor of rank 0 or 1, of a list of ints, or of one int."""
    known, content = facts.of(value)
    if isinstance(known, AnyTensorType):
        return integers_of(content) if known.dtype == "i64" and known.rank in (0, 1) else None
    if (items := facts.item_contents(value)) is not None:
        return tuple(map(dim_of_content, items))
    return None if (dim := dim_of_content(content)) is None else (dim,)


@fact_rule(*aten("Int IntImplicit ScalarImplicit item _local_scalar_dense"))
def _read_int(op: OperatorOp, facts: FactQueries) -> Found:
    is_tensor = isinstance(op.operands[0].type, AnyTensorType)
    items = _items(op.operands[0], facts) if is_tensor else None
    if items is None or len(items) != 1:
        return None
    return [(types.INT, content_of_dim(items[0]))]


def _computed_items(op: OperatorOp, facts: FactQueries) -> tuple[Dim, ...] | None:
    kind, (source, *rest) = op.kind, op.operands
    if kind == "aten::_shape_as_tensor":
        return facts.shape_of(source)
    items = _items(source, facts)
    if items is None or kind in _KEEP_ITEMS or kind in _FROM_NUMBERS:
        return items
    if kind == "aten::neg":
        return tuple(sizes.subtract(0, item) for item in items)
    if kind == "aten::select":
        index = facts.content_of(rest[1])
        return (items[index],) if type(index) is int and -len(items) <= index < len(items) else None
    others = _items(rest[0], facts)
    if not others or not items:
        return None
    count, option = max(len(items), len(others)), facts.content_of(rest[-1])
    pairs = zip(items * (count // len(items)), others * (count // len(others)))
    return tuple(on_tensor_items(kind, a, b, option) for a, b in pairs)


def size_tensor_content(op: OperatorOp, known: AnyTensorType, facts: FactQueries) -> Any:
    """The tracer holds sizes in tensors. `op` is one of `GIVE_SIZE_TENSORS`, and gives `known`."""
    if known.dtype != "i64" or known.shape is None or len(known.shape) > 1:
        return NOT_CONSTANT
    items = _computed_items(op, facts)
    if not items or len(items) != sizes.product(known.shape) or len(items) > MOST_DIMS:
        return NOT_CONSTANT
    return Dims(items) if any(item is not None for item in items) else NOT_CONSTANT
