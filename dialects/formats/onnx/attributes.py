"""`AttributeProto` to and from Python values.

Numbers, strings, weights, types and lists of them stand for themselves. The rest is tagged:

    ref(("alpha", "float"))    refers to an attribute of the enclosing function
    region(0)                  a subgraph: the position of a region of the op
    sparse({...})              a sparse tensor
    empty("floats")            an empty list of something other than integers
    graph(bytes(...))          a serialized graph, as the default of a function's attribute
"""

import math
import struct
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, cast

from xdsl.ir import TypeAttribute

from ...core.literals import Tagged
from ...core.weights import Weight, WeightAttr, pack
from . import tensors
from .protos import Malformed, Proto, pb, raw, set_text, text
from .types import type_bytes, type_from_proto

OVERLOAD = "nn.overload"
"""The entry in `attrs` for the overload of a node that calls no function of the model."""

# The field that holds each type of attribute. Types go by their names in onnx.proto, in lower case.
_FIELDS = {
    "float": "f",
    "int": "i",
    "string": "s",
    "tensor": "t",
    "graph": "g",
    "floats": "floats",
    "ints": "ints",
    "strings": "strings",
    "tensors": "tensors",
    "graphs": "graphs",
    "sparse_tensor": "sparse_tensor",
    "sparse_tensors": "sparse_tensors",
    "type_proto": "tp",
    "type_protos": "type_protos",
}
_BY_FIELD = {field: name for name, field in _FIELDS.items()}
_PLAIN_VALUES: dict[str, Callable[[Any], Any]] = {"int": int, "float": float, "string": raw}
_TAGGED_TYPES = {"region": "graph", "graph": "graph", "sparse": "sparse_tensor"}
_CONSTANT_DTYPES = {"value_int": "i64", "value_float": "f32", "value_string": "string"}


@cache
def _codes() -> dict[str, int]:
    return {name: pb().AttributeProto.AttributeType.Value(name.upper()) for name in _FIELDS}


@cache
def _names_by_code() -> dict[int, str]:
    return {code: name for name, code in _codes().items()}


def _type_name(proto: Proto) -> str:
    if name := _names_by_code().get(proto.type):
        return name
    for field, _ in proto.ListFields():  # The first IR version states no type.
        if field.name in _BY_FIELD:
            return _BY_FIELD[field.name]
    if proto.ref_attr_name:
        return ""
    raise Malformed(f"attribute {text(proto.name)!r} has neither a type nor a value")


def _serialized_graph(graph: Proto) -> Tagged:
    return Tagged("graph", graph.SerializeToString())


def attribute_from_proto(
    proto: Proto,
    locate: tensors.Locate = tensors.in_message,
    read_graph: Callable[[Proto], Tagged] = _serialized_graph,
) -> Any:
    name = _type_name(proto)
    if proto.ref_attr_name:
        return Tagged("ref", (text(proto.ref_attr_name), name))
    field = getattr(proto, _FIELDS[name])
    item_type = name.removesuffix("s")

    def read(item: Any) -> Any:
        if item_type == "string":
            return text(item)
        if item_type == "tensor":
            return tensors.weight_from_proto(item, locate)
        if item_type == "sparse_tensor":
            return tensors.sparse_from_proto(item, locate)
        if item_type == "type_proto":
            return type_from_proto(item)
        return read_graph(item) if item_type == "graph" else item

    if name == item_type:
        return read(field)
    return [read(item) for item in field] if field or name == "ints" else Tagged("empty", name)


def _type_of(value: Any) -> str:
    if isinstance(value, int):
        return "int"
    if isinstance(value, float):
        return "float"
    if isinstance(value, str | bytes):
        return "string"
    if isinstance(value, WeightAttr):
        return "tensor"
    if isinstance(value, TypeAttribute):
        return "type_proto"
    if isinstance(value, Tagged) and value.tag in _TAGGED_TYPES:
        return _TAGGED_TYPES[value.tag]
    raise Malformed(f"{value!r} cannot be the value of an ONNX attribute")


def attribute_type(value: Any) -> str:
    """The type that a value is written as, such as "ints"."""
    if isinstance(value, Tagged) and value.tag == "empty":
        return str(value.value)
    if not isinstance(value, list | tuple):
        return _type_of(value)
    item_types = set(map(_type_of, cast(Sequence[Any], value))) or {"int"}
    if item_types == {"int", "float"}:
        return "floats"
    if len(item_types) > 1:
        raise Malformed("an attribute cannot be a list of different kinds of value")
    return f"{item_types.pop()}s"


def _float_bytes(value: float) -> bytes:
    try:
        return struct.pack("<f", value)
    except OverflowError:
        return struct.pack("<f", math.copysign(math.inf, value))


def write_attribute(
    proto: Proto,
    name: str,
    value: Any,
    stores: tensors.Stores = tensors.COPIED,
    subgraphs: Sequence[Proto] = (),
) -> None:
    """Fill an empty `AttributeProto`. The value `region(n)` stands for `subgraphs[n]`."""
    set_text(proto, "name", name)
    if isinstance(value, Tagged) and value.tag == "ref":
        target, type_name = value.value
        set_text(proto, "ref_attr_name", target)
        if type_name:
            proto.type = _codes()[type_name]
        return
    if isinstance(value, Tagged) and value.tag == "empty":
        proto.type = _codes()[value.value]
        return
    is_list = isinstance(value, list | tuple)
    items = cast(Sequence[Any], value if is_list else [value])
    type_name = attribute_type(value)
    item_type = type_name.removesuffix("s")
    proto.type, field = _codes()[type_name], _FIELDS[type_name]
    if convert := _PLAIN_VALUES.get(item_type):
        if is_list:
            getattr(proto, field).extend(map(convert, items))
        else:
            setattr(proto, field, convert(value))
        return
    for item in items:
        message = getattr(proto, field).add() if is_list else getattr(proto, field)
        if item_type == "tensor":
            tensors.write_tensor(message, item, "", stores.anywhere)
        elif item_type == "sparse_tensor":
            tensors.write_sparse(message, item, "", stores)
        elif item_type == "type_proto":
            message.MergeFromString(type_bytes(item))
        elif item.tag == "region":
            message.CopyFrom(subgraphs[int(item.value)])
        else:
            message.MergeFromString(item.value)


def attribute_to_proto(name: str, value: Any) -> Proto:
    proto = pb().AttributeProto()
    write_attribute(proto, name, value)
    return proto


def constant_value(attrs: Mapping[str, Any]) -> WeightAttr | Tagged | None:
    """The tensor that a `Constant` node with these attributes gives, if they say."""
    if len(attrs) != 1:
        return None
    ((name, value),) = attrs.items()
    if name in ("value", "sparse_value"):
        return value if isinstance(value, WeightAttr) or tensors.is_sparse(value) else None
    if isinstance(value, Tagged) and value.tag == "empty":
        value = []
    dtype = _CONSTANT_DTYPES.get(name.removesuffix("s"))
    is_list = isinstance(value, list)
    items = cast(list[Any], value if is_list else [value])
    expected = {"i64": int, "f32": float, "string": str}.get(dtype or "")
    fits = is_list == name.endswith("s") and all(type(item) is expected for item in items)
    if dtype is None or not fits:
        return None
    shape = (len(items),) if is_list else ()
    if dtype == "string":
        strings = tuple(map(raw, items))
        return WeightAttr(Weight(dtype, shape, strings))
    content = b"".join(map(_float_bytes, items)) if dtype == "f32" else pack(dtype, items)
    return WeightAttr(Weight(dtype, shape, content))
