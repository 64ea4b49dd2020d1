"""Turns the objects that are left after freezing into values, since ONNX has no objects.

Such an object is kept in an attribute or passes through a branch, and never changes once it is
built. It becomes a tuple, or a list if it holds only numbers: that is one input of the model.
"""

from collections.abc import Mapping, Sequence
from typing import cast

from xdsl.ir import Attribute, Operation, SSAValue

from ...analysis.attributes.accesses import is_created
from ...dialects import nn
from ...dialects.core import types
from ...dialects.editing import erase, ops_under, replace_uses, retype
from ..emitter import Emitter
from ..promote_state import initialises_object, whole_uses

_Fields = Mapping[str, Attribute]


def _stores(created: SSAValue, order: Mapping[Operation, int]) -> list[nn.SetAttrOp]:
    users = (use.operation for use in created.uses if not use.index)
    return sorted((op for op in users if type(op) is nn.SetAttrOp), key=order.__getitem__)


def _packed(fields: _Fields) -> types.CompositeType:
    if not all(type in types.CONVERSIONS for type in fields.values()):
        return nn.tuple_of(*fields.values())
    return nn.list_of(nn.FLOAT if nn.FLOAT in fields.values() else nn.INT)


def _classes(ops: Sequence[Operation]) -> dict[Attribute, _Fields]:
    """The attributes of each class whose objects are all complete before their first use."""
    order = {op: index for index, op in enumerate(ops)}
    found: dict[Attribute, _Fields] = {}
    unfit = {
        op.object.type for op in ops if type(op) is nn.SetAttrOp and not initialises_object(op)
    }
    for created in (value for op in ops for value in op.results if is_created(value)):
        stores = _stores(created, order)
        fields = {store.attribute_name: store.value.type for store in stores}
        others = (use.operation for use in created.uses if use.operation not in stores)
        if (
            not (stores and whole_uses(created))
            or found.setdefault(created.type, fields) != fields
            or any(order[op] < order[stores[-1]] for op in others)
        ):
            unfit.add(created.type)
    for op in (op for op in ops if type(op) is nn.GetAttrOp):
        if found.get(op.object.type, {}).get(op.attribute_name) != op.result.type:
            unfit.add(op.object.type)
    return {type: fields for type, fields in found.items() if type not in unfit}


def objects_to_values(function: nn.FuncOp) -> None:
    ops = ops_under(function)
    if not any(nn.is_operator(op, "prim::CreateObject") for op in ops):
        return
    classes, builder = _classes(ops), Emitter(function.block)
    order = {op: index for index, op in enumerate(ops)}
    holders = {op: op.object.type for op in ops if type(op) is nn.GetAttrOp}
    made = {op: op.results[0].type for op in ops if nn.is_operator(op, "prim::CreateObject")}

    def lowered(type: Attribute) -> Attribute:
        type = _packed(classes[type]) if type in classes else type
        if not isinstance(type, types.CompositeType):
            return type
        return types.composite(type.__class__, tuple(map(lowered, type.elements)), type.labels)

    def converted(value: SSAValue, to: Attribute) -> SSAValue:
        return value if value.type == to else builder.op(types.CONVERSIONS[to], value, type=to)

    values = [v for op in (function, *ops) for r in op.regions for v in r.block.args]
    values += [result for op in ops for result in op.results]
    retype({value: new for value in values if (new := lowered(value.type)) != value.type})
    for op, holder in (made | holders).items():
        if (fields := classes.get(holder)) is None:
            continue
        packed, result = cast(types.CompositeType, lowered(holder)), op.results[0]
        is_list = isinstance(packed, types.ListType)
        if isinstance(op, nn.GetAttrOp):
            builder.before(op)
            index = list(fields).index(op.attribute_name)
            kind = "aten::__getitem__" if is_list else "prim::TupleIndex"
            item = builder.op(kind, op.object, index, type=packed.elements[0 if is_list else index])
            new = converted(item, result.type)
        else:
            stores = _stores(result, order)
            builder.before(stores[-1])
            by_name = {store.attribute_name: store.value for store in stores}
            items = [by_name[name] for name in fields]
            items = [converted(item, packed.element) for item in items] if is_list else items
            kind = "prim::ListConstruct" if is_list else "prim::TupleConstruct"
            new = builder.op(kind, *items, type=packed)
            for store in stores:
                erase(store)
        replace_uses({result: new})
        erase(op)
