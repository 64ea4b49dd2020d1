"""Tensor data, left where its source keeps it."""

from __future__ import annotations

import math
import struct
import zlib
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from xdsl.ir import Data
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from ..diagnostics import InputDiagnostic
from .dtypes import DTYPES
from .literals import LiteralAttr, Tagged, parse_literal, print_literal
from .types import AnyTensorType, tensor
from .weight_files import FileRange, WeightFile, stamped_file

if TYPE_CHECKING:
    import numpy.typing as npt

    ArrayChange = Callable[[npt.NDArray[Any]], npt.NDArray[Any]]


LARGE = 1024
"""A weight of more bytes than this stays in its file, and is printed as a reference."""

_SAMPLED_BYTES = 256
_CHUNK_BYTES = 1 << 20


def byte_count(dtype: str, shape: Sequence[int]) -> int:
    return (math.prod(shape) * DTYPES[dtype].bits + 7) // 8


class Derived:
    """Bytes that are worked out from another weight whenever they are read, and never kept."""

    def __init__(self, source: WeightAttr, change: ArrayChange, length: int | None = None) -> None:
        self.source, self._change = source, change
        self.length = source.nbytes if length is None else length

    def read(self, limit: int | None = None) -> bytes:
        return self._change(self.source.numpy()).tobytes()[:limit]


_ON_DEMAND = (FileRange, Derived)


class Weight(NamedTuple):
    """The dtype, shape and elements of a dense tensor."""

    dtype: str
    shape: tuple[int, ...]
    content: bytes | memoryview | FileRange | Derived | tuple[bytes, ...]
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
        if isinstance(content, _ON_DEMAND):
            return content.length
        return sum(map(len, content)) if isinstance(content, tuple) else len(content)

    def read(self, limit: int | None = None) -> bytes | memoryview:
        """The raw bytes, or the first `limit` of them."""
        content = self.data.content
        if isinstance(content, _ON_DEMAND):
            return content.read(limit)
        if isinstance(content, tuple):
            content = b"".join(len(item).to_bytes(8, "little") + item for item in content)
        return content if limit is None else content[:limit]

    def chunks(self) -> Iterator[bytes | memoryview]:
        """The raw bytes, in pieces small enough to pass through memory."""
        content = self.data.content
        if isinstance(content, FileRange):
            file, end = content.file, content.offset + content.length
            for start in range(content.offset, end, _CHUNK_BYTES):
                yield file.read(start, min(_CHUNK_BYTES, end - start))
        else:
            whole = memoryview(self.read())
            for start in range(0, len(whole), _CHUNK_BYTES):
                yield whole[start : start + _CHUNK_BYTES]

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
            array = array.byteswap() if array.dtype.byteorder == ">" else array
            return WeightAttr(Weight(dtype.name, array.shape, array.tobytes()))
        import onnx

        packed = onnx.numpy_helper.from_array(array).raw_data
        return WeightAttr(Weight(dtype.name, array.shape, packed))

    def derived(self, shape: tuple[int, ...], change: ArrayChange) -> WeightAttr:
        """As many elements of the same dtype. Large ones are changed at each read, not kept."""
        if self.nbytes <= LARGE:
            return WeightAttr.from_numpy(change(self.numpy()))
        return WeightAttr(Weight(self.data.dtype, shape, Derived(self, change)))

    @cached_property
    def _hash(self) -> int:
        return hash((self.data.dtype, self.data.shape, zlib.crc32(self.read(_SAMPLED_BYTES))))

    @cached_property
    def checksum(self) -> int:
        """A checksum of all the bytes. `hash` reads only the first few."""
        checksum = 0
        for chunk in self.chunks():
            checksum = zlib.crc32(chunk, checksum)
        return checksum

    def __hash__(self) -> int:
        content = self.data.content
        if type(content) is bytes and len(content) <= _SAMPLED_BYTES:
            return hash((self.data.dtype, self.data.shape, zlib.crc32(content)))
        return self._hash

    def __eq__(self, other: object) -> bool:
        if self is other:
            return True
        if type(other) is not WeightAttr or self.data[:2] != other.data[:2]:
            return False
        mine, theirs = self.data.content, other.data.content
        if not isinstance(mine, _ON_DEMAND) and not isinstance(theirs, _ON_DEMAND):
            return mine == theirs
        if isinstance(mine, FileRange) and isinstance(theirs, FileRange):  # noqa: SIM102
            if mine.path is theirs.path and mine.offset == theirs.offset:
                return True
        return (
            self._hash == other._hash
            and self.checksum == other.checksum
            and all(bytes(a) == bytes(b) for a, b in zip(self.chunks(), other.chunks()))
        )

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Weight:
        with parser.in_angle_brackets():
            dtype = parser.parse_identifier()
            if dtype not in DTYPES:
                parser.raise_error(f"unknown element type {dtype}")
            sizes = parser.parse_comma_separated_list(
                parser.Delimiter.SQUARE, lambda: parser.parse_integer(False, False)
            )
            parser.parse_punctuation("=")
            start = parser.pos
            written = parse_literal(parser)
            try:
                if isinstance(written, Tagged):
                    written = _resolve_reference(parser, written)
            except InputDiagnostic as error:
                where = "" if error.origin.file == parser.lexer.input.name else error.origin.file
                parser.raise_error(f"{where}: {error.message}" if where else error.message, start)
            except (TypeError, ValueError, OverflowError, AttributeError):
                parser.raise_error(f"this is not the content of a {dtype}{sizes} tensor", start)
            try:
                return weight_of(dtype, tuple(sizes), written)
            except ValueError as error:
                parser.raise_error(str(error), start)

    def print_parameter(self, printer: Printer) -> None:
        with printer.in_angle_brackets():
            printer.print_string(f"{self.data.dtype}{list(self.data.shape)} = ")
            if self.nbytes <= LARGE:
                print_literal(printer, _elements(self))
            elif isinstance(printer, WeightPrinter):
                print_literal(printer, printer.large_weight(self))
            else:
                print_literal(printer, _reference(self))


class WeightKey:
    """Stands for equal weights in a set or a dict."""

    def __init__(self, weight: WeightAttr) -> None:
        self.weight = weight


class WeightKeys:
    """Gives equal weights the same key, without comparing them in pairs.

    A weight's own hash reads only its first bytes, which many weights may have in common. The rest
    is read only when two do.
    """

    def __init__(self) -> None:
        self._by_id: dict[int, tuple[WeightKey, WeightAttr]] = {}
        """The entry keeps its weight alive."""
        self._by_hash: dict[int, WeightKey] = {}
        self._by_checksum: dict[tuple[int, WeightAttr], WeightKey] = {}

    def of(self, weight: WeightAttr) -> WeightKey:
        if id(weight) not in self._by_id:
            new = WeightKey(weight)
            key = self._by_hash.setdefault(hash(weight), new)
            if key is not new and key.weight != weight:
                key = self._by_checksum.setdefault((weight.checksum, weight), new)
            self._by_id[id(weight)] = key, weight
        return self._by_id[id(weight)][0]

    def of_literal(self, literal: LiteralAttr) -> WeightKey | LiteralAttr:
        return self.of(literal.data) if type(literal.data) is WeightAttr else literal


class WeightPrinter(Printer):
    """A printer whose subclasses decide what stands for a large weight."""

    def large_weight(self, weight: WeightAttr) -> Any:
        return _reference(weight)


_BY_NUMPY_NAME = {dtype.numpy: dtype for dtype in DTYPES.values()}
PACKED_DTYPES = ("f16", "f32", "f64", "bool", "i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64")
"""Those that Python's `struct` knows."""
_STRUCT_CODES: dict[str, str] = dict(zip(PACKED_DTYPES, "efd?bhiqBHIQ"))
_MOST_LISTED = 32
_MOST_IN_A_SPLAT = 1 << 28


def pack(dtype: str, items: Sequence[float]) -> bytes:
    """The raw bytes of numbers, for one of the `PACKED_DTYPES`."""
    return struct.pack(f"<{len(items)}{_STRUCT_CODES[dtype]}", *items)


def unpack(dtype: str, raw: bytes | memoryview) -> list[Any]:
    return [item for (item,) in struct.iter_unpack(f"<{_STRUCT_CODES[dtype]}", raw)]


def _elements(weight: WeightAttr) -> Any:
    dtype, _, content = weight.data
    if not isinstance(content, FileRange) and isinstance(content, tuple):
        return [item.decode("utf-8", "surrogateescape") for item in content]
    raw = bytes(weight.read())
    if dtype not in _STRUCT_CODES or weight.size > _MOST_IN_A_SPLAT:
        return raw
    if weight.size <= _MOST_LISTED:
        items = unpack(dtype, raw)
        return items if pack(dtype, items) == raw else raw
    first = unpack(dtype, raw[: byte_count(dtype, ())])
    element = pack(dtype, first)
    return first[0] if raw.endswith(element) and raw == element * weight.size else raw


def _reference(weight: WeightAttr) -> Any:
    content = weight.data.content
    if not isinstance(content, FileRange):
        return _elements(weight)
    file = content.file
    return Tagged("file", [str(file), content.offset, content.length, file.stamp])


def _resolve_reference(parser: AttrParser, written: Tagged) -> FileRange:
    text_file = parser.lexer.input.name
    if written.tag == "elided":
        message = "this weight was left out when the text was printed: write a .mlir file with -o"
        raise InputDiagnostic(message, text_file)
    location, offset, length, stamp = written.value
    if written.tag != "file" or type(offset) is not int or type(length) is not int or offset < 0:
        raise ValueError
    files: dict[tuple[str, str], WeightFile] = vars(parser).setdefault("nn_weight_files", {})
    if (location, stamp) not in files:
        files[location, stamp] = stamped_file(text_file, location, stamp)
    if offset + length > files[location, stamp].size:
        raise InputDiagnostic(f"{location!r} ends before byte {offset + length}", text_file)
    return FileRange(files[location, stamp], offset, length)


def weight_of(dtype: str, shape: tuple[int, ...], written: Any) -> Weight:
    """The weight with these bytes, these elements or this one everywhere; else a `ValueError`."""
    if dtype not in (*_STRUCT_CODES, "string") and not isinstance(written, FileRange | bytes):
        raise ValueError(f'the elements of {dtype} cannot be listed: give them as bytes("...")')
    is_splat = isinstance(written, int | float | str)
    if is_splat and math.prod(shape) > _MOST_IN_A_SPLAT:
        raise ValueError(f"a {dtype}{list(shape)} tensor is too large to fill with one element")
    try:
        if not is_splat:
            return _from_literal(dtype, shape, written)
        element = cast("bytes", _from_literal(dtype, (), [written]).content)
        return Weight(dtype, shape, element * math.prod(shape))
    except (TypeError, ValueError, OverflowError, AttributeError):
        raise ValueError(f"this is not the content of a {dtype}{list(shape)} tensor") from None


def _from_literal(dtype: str, shape: tuple[int, ...], written: Any) -> Weight:
    if dtype == "string":
        strings = tuple(item.encode("utf-8", "surrogateescape") for item in written)
        if len(strings) != math.prod(shape):
            raise ValueError
        return Weight(dtype, shape, strings)
    if dtype == "bool" and not isinstance(written, FileRange | bytes) and set(written) - {0, 1}:
        raise ValueError
    try:
        content = written if isinstance(written, FileRange | bytes) else pack(dtype, written)
    except (KeyError, struct.error):
        raise ValueError from None
    length = content.length if isinstance(content, FileRange) else len(content)
    if length != byte_count(dtype, shape):
        raise ValueError
    return Weight(dtype, shape, content)
