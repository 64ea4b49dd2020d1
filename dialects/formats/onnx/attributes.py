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
from typing import Any, cast

from xdsl.ir import TypeAttribute

from ...core.literals import Tagged
from ...core.weights import Weight, WeightAttr, pack
from . import tensors, wire
from .protos import Malformed, Proto, pb, text
from .types import type_bytes, type_from_proto

OVERLOAD = "nn.overload"
"""The entry in `attrs` for the overload of a node that calls no function of the model."""

# The name of each attribute type, with its code, and the name and number of its field.
_TYPES = {
    "float": (1, "f", 2),
    "int": (2, "i", 3),
    "string": (3, "s", 4),
    "tensor": (4, "t", 5),
    "graph": (5, "g", 6),
    "floats": (6, "floats", 7),
    "ints": (7, "ints", 8),
    "strings": (8, "strings", 9),
    "tensors": (9, "tensors", 10),
    "graphs": (10, "graphs", 11),
    "sparse_tensor": (11, "sparse_tensor", 22),
    "sparse_tensors": (12, "sparse_tensors", 23),
    "type_proto": (13, "tp", 14),
    "type_protos": (14, "type_protos", 15),
}
_BY_CODE = {code: name for name, (code, _, _) in _TYPES.items()}
_BY_FIELD = {field: name for name, (_, field, _) in _TYPES.items()}
_TAGGED_TYPES = {"region": "graph", "graph": "graph", "sparse": "sparse_tensor"}
_CONSTANT_DTYPES = {"value_int": "i64", "value_float": "f32", "value_string": "string"}


def _type_name(proto: Proto) -> str:
    if name := _BY_CODE.get(proto.type):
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
    field = getattr(proto, _TYPES[name][1])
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


def _float_bytes(value: float) -> bytes:
    try:
        return struct.pack("<f", value)
    except OverflowError:
        return struct.pack("<f", math.copysign(math.inf, value))


def encode_attribute(
    name: str,
    value: Any,
    store: tensors.Store = tensors.inline,
    subgraphs: Sequence[wire.Encoded] = (),
) -> wire.Encoded:
    def encode(item_type: str, field: int, item: Any) -> wire.Encoded:
        if item_type == "int":
            return wire.integer(field, int(item))
        if item_type == "float":
            return wire.varint(field << 3 | 5) + _float_bytes(item)
        if item_type == "string":
            return wire.blob(field, item) if isinstance(item, bytes) else wire.string(field, item)
        if item_type == "tensor":
            return wire.message(field, tensors.encode_tensor(item, "", store))
        if item_type == "sparse_tensor":
            return wire.message(field, tensors.encode_sparse(item))
        if item_type == "type_proto":
            return wire.blob(field, type_bytes(item))
        return wire.message(
            field, subgraphs[int(item.value)] if item.tag == "region" else item.value
        )

    head = wire.string(1, name)
    if isinstance(value, Tagged) and value.tag == "ref":
        target, type_name = value.value
        stated = wire.integer(20, _TYPES[type_name][0]) if type_name else b""
        return head + stated + wire.string(21, target)
    if isinstance(value, Tagged) and value.tag == "empty":
        return head + wire.integer(20, _TYPES[value.value][0])
    is_list = isinstance(value, list | tuple)
    items = cast(Sequence[Any], value if is_list else [value])
    item_types = set(map(_type_of, items)) or {"int"}
    item_type = "float" if item_types == {"int", "float"} else item_types.pop()
    if item_types and item_types != {"int", "float"}:
        raise Malformed(f"attribute {name!r} is a list of different kinds of value")
    code, _, field = _TYPES[item_type + "s" * is_list]
    return wire.join([head, *[encode(item_type, field, i) for i in items], wire.integer(20, code)])


def attribute_to_proto(name: str, value: Any) -> Proto:
    return pb().AttributeProto.FromString(wire.flatten(encode_attribute(name, value)))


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
    if (
        dtype is None
        or is_list != name.endswith("s")
        or any(type(i) is not expected for i in items)
    ):
        return None
    shape = (len(items),) if is_list else ()
    if dtype == "string":
        strings = tuple(item.encode("utf-8", "surrogateescape") for item in items)
        return WeightAttr(Weight(dtype, shape, strings))
    content = b"".join(map(_float_bytes, items)) if dtype == "f32" else pack(dtype, items)
    return WeightAttr(Weight(dtype, shape, content))
