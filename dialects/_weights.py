"""Tensor data, left where its source keeps it."""

from __future__ import annotations

import math
import zlib
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from xdsl.ir import Data
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from ._dtypes import DTYPES
from ._literals import Tagged, parse_literal, print_literal
from ._types import AnyTensorType, tensor
from .diagnostics import InputDiagnostic

if TYPE_CHECKING:
    import numpy.typing as npt

_SAMPLED_BYTES = 256


class FileRange(NamedTuple):
    path: str
    offset: int
    length: int

    def read(self, limit: int | None = None) -> bytes:
        wanted = self.length if limit is None else min(limit, self.length)
        try:
            with open(self.path, "rb") as file:
                file.seek(self.offset)
                data = file.read(wanted)
        except OSError as error:
            raise InputDiagnostic(f"cannot read weights: {error.strerror}", self.path) from None
        if len(data) < wanted:
            end = self.offset + self.length
            raise InputDiagnostic(f"the file ends before byte {end}, inside a weight", self.path)
        return data


class Weight(NamedTuple):
    dtype: str
    shape: tuple[int, ...]
    content: bytes | memoryview | FileRange | tuple[bytes, ...]
    """Little-endian elements in row-major order; for strings, a tuple of them."""


@irdl_attr_definition
class WeightAttr(Data[Weight]):
    """A dense tensor. Its bytes are read only when they are needed, and compared by bits."""

    name = "nn.weight"

    @property
    def type(self) -> AnyTensorType:
        return tensor(self.data.dtype, self.data.shape)

    @property
    def size(self) -> int:
        return math.prod(self.data.shape)

    @property
    def nbytes(self) -> int:
        content = self.data.content
        if isinstance(content, FileRange):
            return content.length
        return sum(map(len, content)) if isinstance(content, tuple) else len(content)

    def read(self, limit: int | None = None) -> bytes | memoryview:
        """The raw bytes, or the first `limit` of them."""
        content = self.data.content
        if isinstance(content, FileRange):
            return content.read(limit)
        if isinstance(content, tuple):
            content = b"".join(len(item).to_bytes(8, "little") + item for item in content)
        return content if limit is None else content[:limit]

    def numpy(self) -> npt.NDArray[Any]:
        """The elements as a read-only array."""
        import numpy as np

        dtype, shape, content = self.data
        if dtype == "string":
            return np.array(content, dtype=object).reshape(shape)
        if hasattr(np, name := DTYPES[dtype].numpy or ""):
            return np.frombuffer(self.read(), getattr(np, name)).reshape(shape)
        import onnx

        code = DTYPES[dtype].onnx
        proto = onnx.TensorProto(data_type=code, dims=shape, raw_data=bytes(self.read()))
        return onnx.numpy_helper.to_array(proto)

    @staticmethod
    def from_numpy(array: npt.NDArray[Any]) -> WeightAttr:
        if array.dtype.kind in "OSU":
            items = [item.encode() if isinstance(item, str) else bytes(item) for item in array.flat]
            return WeightAttr(Weight("string", array.shape, tuple(items)))
        dtype = _BY_NUMPY_NAME[array.dtype.name]
        if dtype.bits >= 8:
            return WeightAttr(Weight(dtype.name, array.shape, array.tobytes()))
        import onnx

        packed = onnx.numpy_helper.from_array(array).raw_data
        return WeightAttr(Weight(dtype.name, array.shape, packed))

    @cached_property
    def _hash(self) -> int:
        return hash((self.data.dtype, self.data.shape, zlib.crc32(self.read(_SAMPLED_BYTES))))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        if self is other:
            return True
        if type(other) is not WeightAttr or self.data[:2] != other.data[:2]:
            return False
        return self.data.content == other.data.content or (
            self._hash == other._hash and self.read() == other.read()
        )

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Weight:
        with parser.in_angle_brackets():
            dtype = parser.parse_identifier()
            if dtype not in DTYPES:
                parser.raise_error(f"unknown element type {dtype}")
            square = parser.Delimiter.SQUARE
            shape = tuple(parser.parse_comma_separated_list(square, parser.parse_integer))
            parser.parse_punctuation("=")
            written = parse_literal(parser)
            try:
                return _from_literal(dtype, shape, written)
            except (TypeError, ValueError, OverflowError, AttributeError):
                parser.raise_error(f"this is not the content of a {dtype}{list(shape)} tensor")

    def print_parameter(self, printer: Printer) -> None:
        with printer.in_angle_brackets():
            printer.print_string(f"{self.data.dtype}{list(self.data.shape)} = ")
            print_literal(printer, self._as_literal())

    def _as_literal(self) -> Any:
        dtype, _, content = self.data
        if isinstance(content, FileRange):
            return Tagged("file", list(content))
        if isinstance(content, tuple):
            return [item.decode("utf-8", "surrogateescape") for item in content]
        if dtype in _LISTED_DTYPES and self.size <= _MOST_LISTED:
            items = self.numpy().ravel().tolist()
            if _from_literal(dtype, self.data.shape, items).content == content:
                return items
        return bytes(content)


_BY_NUMPY_NAME = {dtype.numpy: dtype for dtype in DTYPES.values()}
_LISTED_DTYPES = {"f16", "f32", "f64", "bool", "i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64"}
_MOST_LISTED = 32


def _from_literal(dtype: str, shape: tuple[int, ...], written: Any) -> Weight:
    size = math.prod(shape)
    if dtype == "string":
        strings = tuple(item.encode("utf-8", "surrogateescape") for item in written)
        if len(strings) != size:
            raise ValueError
        return Weight(dtype, shape, strings)
    if isinstance(written, Tagged):
        content = FileRange(*written.value)
    elif isinstance(written, bytes):
        content = written
    else:
        import numpy as np

        content = np.array(written, getattr(np, DTYPES[dtype].numpy or "")).tobytes()
    length = content.length if isinstance(content, FileRange) else len(content)
    if length != (size * DTYPES[dtype].bits + 7) // 8:
        raise ValueError
    return Weight(dtype, shape, content)
