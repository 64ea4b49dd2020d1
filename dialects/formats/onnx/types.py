"""`TypeProto` to and from the dialect's types."""

from functools import lru_cache

from xdsl.ir import Attribute

from ...core import types
from ...core.dtypes import BY_ONNX_CODE, DTYPES
from . import wire
from .protos import Malformed, Proto, pb, text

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
    if isinstance(type, types.TensorType | types.SparseType):
        return _tensor_bytes(type)
    if isinstance(type, types.UnknownType | types.NoneType):
        return b""
    if isinstance(type, types.SequenceType | types.OptionalType):
        element = type_bytes(type.element)
        field = 4 if isinstance(type, types.SequenceType) else 9
        return element and wire.blob(field, wire.blob(1, element))
    if isinstance(type, types.MapType) and isinstance(key := type.elements[0], types.TensorType):
        value = wire.blob(2, type_bytes(type.element))
        return wire.blob(5, wire.integer(1, code_of(key.dtype or "?")) + value)
    if isinstance(type, types.OpaqueType) and type.labels[0].startswith(_OPAQUE):
        domain, _, name = type.labels[0].removeprefix(_OPAQUE).partition("::")
        return wire.blob(7, wire.string(1, domain) + wire.string(2, name))
    raise NotAnOnnxType(f"{type} is not an ONNX type")


def _tensor_bytes(type: types.AnyTensorType) -> bytes:
    if type.dtype is None:
        return b""
    notes = dict(type.data.notes)
    tensor = wire.integer(1, code_of(type.dtype))
    if type.shape is not None:
        dims = [_dim_bytes(d, notes.get(f"{_DENOTATION} {i}")) for i, d in enumerate(type.shape)]
        tensor += wire.blob(2, b"".join(dims))
    denotation = wire.string(6, notes[_DENOTATION]) if _DENOTATION in notes else b""
    return wire.blob(8 if isinstance(type, types.SparseType) else 1, tensor) + denotation


def _dim_bytes(dim: types.Dim, denotation: str | None) -> bytes:
    size = b""
    if dim is not None:
        size = wire.string(2, dim) if isinstance(dim, str) else wire.integer(1, dim)
    return wire.blob(1, size + wire.string(3, denotation) if denotation else size)


def type_to_proto(type: Attribute) -> Proto:
    return pb().TypeProto.FromString(type_bytes(type))
