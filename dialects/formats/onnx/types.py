"""`TypeProto` to and from the dialect's types."""

from functools import lru_cache

from xdsl.ir import Attribute

from ...core import types
from ...core.dtypes import BY_ONNX_CODE, DTYPES
from .protos import Malformed, Proto, pb, set_text, text

_DENOTATION = "denotation"
_OPAQUE = "onnx::"


def dtype_of(code: int) -> str:
    if code not in BY_ONNX_CODE:
        raise Malformed(f"unknown element type {code}")
    return BY_ONNX_CODE[code].name


def code_of(dtype: str) -> int:
    code = DTYPES[dtype].onnx if dtype in DTYPES else None
    if code is None:
        raise Malformed(f"ONNX has no element type {dtype}")
    return code


def type_from_proto(proto: Proto) -> Attribute:
    return _decode(proto.SerializeToString())


@lru_cache(maxsize=1 << 14)
def _decode(serialized: bytes) -> Attribute:
    proto = pb().TypeProto.FromString(serialized)
    kind = proto.WhichOneof("value")
    if kind is None:
        return types.UNKNOWN
    inner = getattr(proto, kind)
    if kind == "sequence_type":
        return types.sequence_of(type_from_proto(inner.elem_type))
    if kind == "optional_type":
        return types.optional_of(type_from_proto(inner.elem_type))
    if kind == "map_type":
        key = types.tensor(dtype_of(inner.key_type), ())
        return types.composite(types.MapType, (key, type_from_proto(inner.value_type)))
    if kind == "opaque_type":
        return types.opaque(f"{_OPAQUE}{text(inner.domain)}::{text(inner.name)}")
    notes = [(_DENOTATION, text(proto.denotation))] if proto.denotation else []
    shape: list[types.Dim] = []
    for axis, dim in enumerate(inner.shape.dim):
        shape.append(dim.dim_value if dim.HasField("dim_value") else text(dim.dim_param) or None)
        if dim.denotation:
            notes.append((f"{_DENOTATION} {axis}", text(dim.denotation)))
    info = types.TensorInfo(
        dtype_of(inner.elem_type) if inner.elem_type else None,
        tuple(shape) if inner.HasField("shape") else None,
        notes=tuple(notes),
    )
    return types.with_info(types.TensorType if kind == "tensor_type" else types.SparseType, info)


class NotAnOnnxType(Malformed):
    """The type belongs to TorchScript, or to another dialect."""


@lru_cache(maxsize=1 << 14)
def type_bytes(type: Attribute) -> bytes:
    """A serialized `TypeProto`, or nothing if not even the element type is known."""
    proto = pb().TypeProto()
    if isinstance(type, types.TensorType | types.SparseType):
        _write_tensor_type(proto, type)
    elif isinstance(type, types.SequenceType | types.OptionalType):
        if element := type_bytes(type.element):
            is_sequence = isinstance(type, types.SequenceType)
            holder = proto.sequence_type if is_sequence else proto.optional_type
            holder.elem_type.MergeFromString(element)
    elif isinstance(type, types.MapType) and isinstance(key := type.elements[0], types.TensorType):
        proto.map_type.value_type.MergeFromString(type_bytes(type.element))
        proto.map_type.key_type = code_of(key.dtype or "?")
    elif isinstance(type, types.OpaqueType) and type.labels[0].startswith(_OPAQUE):
        domain, _, name = type.labels[0].removeprefix(_OPAQUE).partition("::")
        set_text(proto.opaque_type, "domain", domain)
        set_text(proto.opaque_type, "name", name)
    elif not isinstance(type, types.UnknownType | types.NoneType):
        raise NotAnOnnxType(f"{type} is not an ONNX type")
    return proto.SerializeToString()


def _write_tensor_type(proto: Proto, type: types.AnyTensorType) -> None:
    if type.dtype is None:
        return
    notes = dict(type.data.notes)
    tensor = proto.sparse_tensor_type if isinstance(type, types.SparseType) else proto.tensor_type
    tensor.elem_type = code_of(type.dtype)
    if type.shape is not None:
        tensor.shape.SetInParent()  # A scalar has a shape too.
    for axis, size in enumerate(type.shape or ()):
        dim = tensor.shape.dim.add()
        if isinstance(size, str):
            set_text(dim, "dim_param", size)
        elif size is not None:
            dim.dim_value = size
        if denotation := notes.get(f"{_DENOTATION} {axis}"):
            set_text(dim, "denotation", denotation)
    if _DENOTATION in notes:
        set_text(proto, "denotation", notes[_DENOTATION])


def type_to_proto(type: Attribute) -> Proto:
    return pb().TypeProto.FromString(type_bytes(type))
