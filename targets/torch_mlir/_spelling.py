"""How torch-mlir writes types, tensors and attributes."""

import math
import re
import struct
from functools import lru_cache
from typing import Any

from xdsl.ir import Attribute

from ...dialects.core import types
from ...dialects.core.literals import Tagged
from ...dialects.nn import WeightAttr
from .._unwritable import Unwritable

_INTEGERS = {
    f"{ours}{bits}": f"{theirs}{bits}"
    for ours, theirs in (("i", "si"), ("u", "ui"))
    for bits in (4, 8, 16, 32, 64)
}
_ELEMENTS = {
    **{name: name for name in ("f16", "bf16", "f32", "f64")},
    **{f"f8{kind}": f"f8{kind.upper()}" for kind in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz")},
    **_INTEGERS,
    "bool": "i1",
    "c64": "complex<f32>",
    "c128": "complex<f64>",
}
_MOST_LISTED = 32
_NEEDS_ESCAPE = re.compile(rb'[^ -~]|["\\]')


def quoted(text: str | bytes) -> str:
    raw = text.encode("utf-8", "surrogateescape") if isinstance(text, str) else text
    return '"' + _NEEDS_ESCAPE.sub(lambda byte: b"\\%02X" % byte[0][0], raw).decode() + '"'


def identifier(text: str) -> str:
    return text if re.fullmatch(r"[A-Za-z_][\w.]*", text, re.ASCII) else quoted(text)


def _element(dtype: str | None) -> str:
    if dtype is None:
        raise Unwritable("its element type is not known")
    if dtype not in _ELEMENTS:
        raise Unwritable(f"there are no tensors of {dtype}")
    return _ELEMENTS[dtype]


def _bare_type(type: Attribute) -> str:
    if isinstance(type, types.TensorType):
        sizes = (str(d) if isinstance(d, int) and d >= 0 else "?" for d in type.shape or ())
        shape = "*" if type.shape is None else f"[{','.join(sizes)}]"
        return f"vtensor<{shape},{_element(type.dtype)}>"
    if isinstance(type, types.SequenceType):
        return f"list<{_bare_type(type.element)}>"
    if isinstance(type, types.OptionalType):
        return f"optional<{_bare_type(type.element)}>"
    if isinstance(type, types.NoneType):
        return "none"
    if isinstance(type, types.UnknownType):
        raise Unwritable("its type is not known")
    if isinstance(type, types.SparseType | types.MapType):
        raise Unwritable(f"there is no type like {type}")
    raise Unwritable(f"{type} is not a type of ONNX: run convert-torch-to-onnx first")


@lru_cache(maxsize=1 << 12)
def type_text(type: Attribute) -> str:
    return f"!torch.{_bare_type(type)}"


def _dense(weight: WeightAttr) -> str:
    dtype, shape, _ = weight.data
    type = f"tensor<{''.join(f'{size}x' for size in shape)}{_element(dtype)}>"
    if weight.size == 0:
        elements = ""
    elif dtype == "bool":
        elements = str(weight.numpy().tolist()).lower()
    elif dtype in ("i4", "u4"):  # MLIR does not pack these as ONNX does.
        elements = str(weight.numpy().astype("int8").tolist())
    elif dtype in _INTEGERS and weight.size <= _MOST_LISTED:
        elements = str(weight.numpy().tolist())
    else:
        elements = f'"0x{weight.read().hex().upper()}"'
    return f"dense<{elements}> : {type}"


def _float(value: float) -> str:
    if abs(value) >= 2.0**128 - 2.0**103:  # From here on, a double rounds to infinity.
        value = math.copysign(math.inf, value)
    if math.isfinite(value):
        return f"{value:.8e} : f32"
    return f"0x{struct.pack('>f', value).hex().upper()} : f32"


def attribute_text(value: Any) -> str:
    if isinstance(value, int):
        return f"{value:d} : si64"
    if isinstance(value, float):
        return _float(value)
    if isinstance(value, str | bytes):
        return quoted(value)
    if isinstance(value, WeightAttr):
        return _dense(value)
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(attribute_text, value))}]"  # pyright: ignore
    if isinstance(value, Tagged) and value.tag == "empty":
        return "[]"
    kind = value.tag if isinstance(value, Tagged) else "type"
    raise Unwritable(f"there is no form for a {kind} value")
