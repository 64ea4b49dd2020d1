"""`TensorProto` and `SparseTensorProto` to and from weights."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

from ...core.dtypes import DTYPES
from ...core.literals import Tagged
from ...core.types import AnyTensorType, tensor
from ...core.weight_files import FileRange
from ...core.weights import LARGE, Weight, WeightAttr, byte_count, pack
from .protos import Malformed, Proto, pb, set_text, text
from .types import code_of, dtype_of

Locate = Callable[[Proto, int], bytes | memoryview | FileRange | None]
"""Finds the given number of bytes of a tensor, or None if they are in its typed fields."""

Store = Callable[[Proto, WeightAttr], None]
"""Makes a `TensorProto` hold, or refer to, the bytes of a large weight."""

_TYPED_FIELDS = {
    "f32": ("float_data", "f32"),
    "c64": ("float_data", "f32"),
    "f64": ("double_data", "f64"),
    "c128": ("double_data", "f64"),
    "i64": ("int64_data", "i64"),
    "u32": ("uint64_data", "u32"),
    "u64": ("uint64_data", "u64"),
}


def typed_field(dtype: str) -> tuple[str, str]:
    """The field that holds such elements when `raw_data` does not, and the type of its items."""
    if dtype in ("i8", "i16", "i32"):
        return "int32_data", dtype
    return _TYPED_FIELDS.get(dtype, ("int32_data", "u16" if DTYPES[dtype].bits == 16 else "u8"))


def in_message(proto: Proto, size: int) -> bytes | None:
    if proto.data_location:
        raise Malformed("its data is in an external file, so the model must be read from its path")
    return proto.raw_data or None


def weight_from_proto(proto: Proto, locate: Locate = in_message) -> WeightAttr:
    try:
        return WeightAttr(_read(proto, locate))
    except Malformed as error:
        name = f"tensor {text(proto.name)!r}" if proto.name else "a tensor"
        raise Malformed(f"{name}: {error}") from None


def _read(proto: Proto, locate: Locate) -> Weight:
    dtype, shape = dtype_of(proto.data_type), tuple(proto.dims[:])
    if shape and min(shape) < 0:
        raise Malformed(f"its shape {list(shape)} has a negative size")
    if proto.HasField("segment"):
        raise Malformed("tensors in segments are not supported")
    if dtype == "string":
        content = tuple(proto.string_data)
        found, wanted, unit = len(content), math.prod(shape), "strings"
    else:
        wanted, unit = byte_count(dtype, shape), "bytes"
        content = locate(proto, wanted)
        if content is None:
            content = _from_typed_field(proto, dtype)
        found = content.length if isinstance(content, FileRange) else len(content)
    if found != wanted:
        raise Malformed(f"{dtype}{list(shape)} takes {wanted} {unit}, but there are {found}")
    return Weight(dtype, shape, content)


def _from_typed_field(proto: Proto, dtype: str) -> bytes:
    field, item_type = typed_field(dtype)
    items = getattr(proto, field)[:]
    if item_type[0] == "f":
        return pack(item_type, items)
    if DTYPES[dtype].bits == 6:
        return _pack_six_bits(items)
    bits = DTYPES[item_type].bits
    mask = (1 << bits) - 1
    return pack(f"u{bits}", [item & mask for item in items])


def _pack_six_bits(items: list[int]) -> bytes:
    groups = (items[start : start + 4] for start in range(0, len(items), 4))
    words = (sum((item & 63) << 6 * i for i, item in enumerate(group)) for group in groups)
    return b"".join(word.to_bytes(3, "little") for word in words)[: (len(items) * 6 + 7) // 8]


def sparse_from_proto(proto: Proto, locate: Locate = in_message) -> Tagged:
    values = weight_from_proto(proto.values, locate)
    indices = WeightAttr(Weight("i64", (0,), b""))
    if proto.HasField("indices"):
        indices = weight_from_proto(proto.indices, locate)
    return Tagged("sparse", {"values": values, "indices": indices, "shape": list(proto.dims)})


def is_sparse(value: Any) -> bool:
    return type(value) is Tagged and value.tag == "sparse"


def dense_type(value: WeightAttr | Tagged) -> AnyTensorType:
    """The type of the dense tensor that a weight or a sparse literal stands for."""
    if isinstance(value, WeightAttr):
        return value.type
    return tensor(value.value["values"].data.dtype, tuple(value.value["shape"]))


def copy_in(proto: Proto, weight: WeightAttr) -> None:
    proto.raw_data = bytes(weight.read())


class Stores(NamedTuple):
    """How large weights are written."""

    anywhere: Store
    inside: Store
    """For the tensors whose data `onnx.load` does not look for in other files."""

    def only_inside(self) -> "Stores":
        return Stores(self.inside, self.inside)


COPIED = Stores(copy_in, copy_in)


@lru_cache(maxsize=1 << 12)
def _header(dtype: str, shape: tuple[int, ...]) -> bytes:
    return pb().TensorProto(dims=shape, data_type=code_of(dtype)).SerializeToString()


def write_tensor(proto: Proto, weight: WeightAttr, name: str, store: Store) -> None:
    dtype, shape, content = weight.data
    proto.MergeFromString(_header(dtype, shape))
    if name:
        set_text(proto, "name", name)
    if type(content) is bytes and len(content) <= LARGE:
        proto.raw_data = content
    elif type(content) is tuple:
        proto.string_data.extend(content)
    elif weight.nbytes > LARGE:
        store(proto, weight)
    else:
        copy_in(proto, weight)


def write_sparse(proto: Proto, sparse: Tagged, name: str, stores: Stores) -> None:
    parts = sparse.value
    write_tensor(proto.values, parts["values"], name, stores.inside)
    write_tensor(proto.indices, parts["indices"], "", stores.inside)
    proto.dims.extend(parts["shape"])


def weight_to_proto(weight: WeightAttr, name: str = "") -> Proto:
    proto = pb().TensorProto()
    write_tensor(proto, weight, name, copy_in)
    return proto
