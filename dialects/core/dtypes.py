"""Element types, and what PyTorch, ONNX and numpy call them."""

from typing import NamedTuple


class DType(NamedTuple):
    """An element type: its name in the dialect, its width, and its names and codes elsewhere."""

    name: str
    bits: int
    numpy: str | None
    """An attribute of numpy or, failing that, of ml_dtypes."""
    onnx: int | None
    torch_code: int | None = None
    torch_text: str | None = None
    """The spelling in graph text."""
    torch: str | None = None
    """An attribute of the torch module."""


DTYPES = {
    dtype.name: dtype
    for dtype in (
        DType("f16", 16, "float16", 10, 5, "Half", "float16"),
        DType("bf16", 16, "bfloat16", 16, 15, "BFloat16", "bfloat16"),
        DType("f32", 32, "float32", 1, 6, "Float", "float32"),
        DType("f64", 64, "float64", 11, 7, "Double", "float64"),
        DType("bool", 8, "bool", 9, 11, "Bool", "bool"),
        DType("i8", 8, "int8", 3, 1, "Char", "int8"),
        DType("i16", 16, "int16", 5, 2, "Short", "int16"),
        DType("i32", 32, "int32", 6, 3, "Int", "int32"),
        DType("i64", 64, "int64", 7, 4, "Long", "int64"),
        DType("u8", 8, "uint8", 2, 0, "Byte", "uint8"),
        DType("u16", 16, "uint16", 4, 27, "UInt16", "uint16"),
        DType("u32", 32, "uint32", 12, 28, "UInt32", "uint32"),
        DType("u64", 64, "uint64", 13, 29, "UInt64", "uint64"),
        DType("c32", 32, None, None, 8, "ComplexHalf", "complex32"),
        DType("c64", 64, "complex64", 14, 9, "ComplexFloat", "complex64"),
        DType("c128", 128, "complex128", 15, 10, "ComplexDouble", "complex128"),
        DType("qi8", 8, None, None, 12, "QInt8", "qint8"),
        DType("qu8", 8, None, None, 13, "QUInt8", "quint8"),
        DType("qi32", 32, None, None, 14, "QInt32", "qint32"),
        DType("f8e4m3fn", 8, "float8_e4m3fn", 17, 24, "Float8_e4m3fn", "float8_e4m3fn"),
        DType("f8e4m3fnuz", 8, "float8_e4m3fnuz", 18, 26, "Float8_e4m3fnuz", "float8_e4m3fnuz"),
        DType("f8e5m2", 8, "float8_e5m2", 19, 23, "Float8_e5m2", "float8_e5m2"),
        DType("f8e5m2fnuz", 8, "float8_e5m2fnuz", 20, 25, "Float8_e5m2fnuz", "float8_e5m2fnuz"),
        DType("f8e8m0", 8, "float8_e8m0fnu", 24, 44, "Float8_e8m0fnu", "float8_e8m0fnu"),
        DType("f6e2m3", 6, "float6_e2m3fn", 27),
        DType("f6e3m2", 6, "float6_e3m2fn", 28),
        DType("f4e2m1", 4, "float4_e2m1fn", 23),
        DType("u4", 4, "uint4", 21),
        DType("i4", 4, "int4", 22),
        DType("u2", 2, "uint2", 25),
        DType("i2", 2, "int2", 26),
        DType("string", 0, "object_", 8),
    )
}

BY_ONNX_CODE = {d.onnx: d for d in DTYPES.values() if d.onnx is not None}
BY_TORCH_CODE = {d.torch_code: d for d in DTYPES.values() if d.torch_code is not None}
BY_TORCH_TEXT = {d.torch_text: d for d in DTYPES.values() if d.torch_text is not None}
BY_TORCH_NAME = {f"torch.{d.torch}": d for d in DTYPES.values() if d.torch is not None}
"""By the text of a `torch.dtype`."""

HALVES = ("f16", "bf16")
