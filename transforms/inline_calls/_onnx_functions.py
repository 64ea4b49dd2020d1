"""What an ONNX function leaves to each call: attribute values, and the meaning of named sizes."""

from functools import lru_cache
from typing import Any

from xdsl.ir import Attribute

from ...dialects.core import types
from ...dialects.core.control_ops import entries_of
from ...dialects.core.function_info import bound_attributes, is_reference
from ...dialects.core.literals import Tagged, literal
from ...dialects.core.onnx_types import ANY_DTYPE, OMITTED, implied_spelling, spelling
from ...dialects.core.operation import NNOperation
from ...dialects.editing import function_around
from ...dialects.nn import CallOp, ConstantOp, FuncOp, is_operator, origin_of


def _default(function: FuncOp, name: str) -> Any:
    return function.info.get("attributes", {}).get(name)


def needs_its_call(call: CallOp, callee: FuncOp) -> bool:
    """Whether `call` cannot be inlined until the function around it has been.

    It passes on an attribute of that function, which may be absent. The default of `callee` would
    then apply, and an inlined op has no way to say so.
    """
    for name, value in call.attrs.items():
        if is_reference(value) and _default(callee, name) is not None:
            caller = function_around(call)
            if type(caller) is FuncOp and _default(caller, value.value[0]) is None:
                return True
    return False


def bind(op: NNOperation, call: CallOp, callee: FuncOp) -> NNOperation:
    """Give each reference the call's value, else the function's default, else drop it."""
    attrs = entries_of(op, "entries")
    if not any(map(is_reference, attrs.values())):
        return op
    bound = bound_attributes(attrs, {**callee.info.get("attributes", {}), **call.attrs})
    if bound:
        op.properties["entries"] = literal(bound)
    else:
        del op.properties["entries"]
    if is_operator(op, "onnx::Constant"):
        from ...dialects.formats.onnx.attributes import constant_value

        if (weight := constant_value(bound)) is not None:
            stated = op.results[0].type if isinstance(weight, Tagged) else None
            return ConstantOp(weight, stated, origin_of(op))
    return op


def gives_other_dtypes(call: CallOp, callee: FuncOp) -> bool:
    """Whether the types that the function declares are those of some other call."""
    for operand, argument in zip(call.operands, callee.block.args):
        if (declared := spelling(argument.type)) is not None:
            pair = declared, implied_spelling(operand) or ANY_DTYPE
            if declared != pair[1] and not any(ANY_DTYPE in x or x == OMITTED for x in pair):
                return True
    return False


def without_type(type: Attribute) -> Attribute:
    return type if type == types.NONE else types.UNKNOWN


def without_dim_names(type: Attribute) -> Attribute:
    """The type with its named sizes made unknown, since each call may give `N` another value."""
    return type if type is types.UNKNOWN else _without_dim_names(type)


@lru_cache(maxsize=1 << 12)
def _without_dim_names(old: Attribute) -> Attribute:
    if isinstance(old, types.AnyTensorType) and old.shape:
        shape = tuple(None if isinstance(dim, str) else dim for dim in old.shape)
        return types.with_info(type(old), old.data._replace(shape=shape))
    if isinstance(old, types.CompositeType):
        return types.composite(type(old), tuple(map(without_dim_names, old.elements)), old.labels)
    return old
