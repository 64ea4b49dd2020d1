"""Finding the bytes of tensors without loading them: in the model's file, or in external data."""

from __future__ import annotations

import mmap
import os

from ...dialects.core.weight_files import FileRange, WeightFile, file_beside
from ...dialects.core.weights import LARGE
from ...dialects.formats.onnx import wire
from ...dialects.formats.onnx.protos import Malformed, Proto, text

# The fields that lead from each kind of message to tensors.
_PATHS = {
    "model": {7: "graph", 25: "function"},
    "function": {7: "node"},
    "graph": {1: "node", 5: "tensor"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph", 10: "tensor", 11: "graph"},
    "tensor": {},
}
_RAW_DATA = 9
_RAW_OR_PACKED_FLOATS = (_RAW_DATA, 4, 10)
_FIXED_SIZES = {1: 8, 5: 4}
_MOST_NESTED_MESSAGES = 100

Buffer = bytes | mmap.mmap


class _Unusual(Exception):
    """Protobuf itself had better judge these bytes."""


def _varint(data: Buffer, at: int) -> tuple[int, int]:
    number = 0
    for shift in range(0, 70, 7):
        byte = data[at]
        at += 1
        number |= (byte & 127) << shift
        if byte < 128:
            return number, at
    raise _Unusual


def _large_fields(data: Buffer, at: int, end: int) -> list[tuple[int, int, int, int]]:
    """The number of each large field of a message, and where it, its content and the next start."""
    found: list[tuple[int, int, int, int]] = []
    while at < end:
        start = at
        key, at = (data[at], at + 1) if data[at] < 128 else _varint(data, at)
        if key & 7 == 2:
            size, at = (data[at], at + 1) if data[at] < 128 else _varint(data, at)
            if size > LARGE:
                found.append((key >> 3, start, at, at + size))
            at += size
        elif key & 7 == 0:
            _, at = _varint(data, at)
        elif key & 7 in _FIXED_SIZES:
            at += _FIXED_SIZES[key & 7]
        else:
            raise _Unusual
    if at != end:
        raise _Unusual
    return found


class TensorLocator:
    """Where the tensors of one model are."""

    def __init__(self, model_path: str | None) -> None:
        self.uses_external_data = False
        self._model_path = model_path
        self._files: dict[str, WeightFile] = {}
        self._ticket = os.urandom(16)
        self._set_aside: list[memoryview | FileRange] = []

    def skeleton(self, source: bytes | WeightFile) -> bytes:
        """The serialized model, with a ticket for `locate` in the place of each large tensor."""
        if isinstance(source, bytes):
            return self._skeleton(source, source)
        if source.size <= LARGE:
            return source.read(0, source.size)
        with open(source, "rb") as f, mmap.mmap(f.fileno(), 0, access=mmap.ACCESS_READ) as data:
            return self._skeleton(data, source)

    def _skeleton(self, data: Buffer, source: bytes | WeightFile) -> bytes:
        def strip(kind: str, start: int, end: int, depth: int) -> bytes:
            if depth > _MOST_NESTED_MESSAGES:
                raise _Unusual
            parts: list[bytes] = []
            fields = _large_fields(data, start, end)
            for number, first, content, after in fields:
                if number in _PATHS[kind]:
                    inner = strip(_PATHS[kind][number], content, after, depth + 1)
                    parts += data[start:first], wire.blob(number, inner)
                elif kind == "tensor" and number in _RAW_OR_PACKED_FLOATS and len(fields) == 1:
                    ticket = self._set_range_aside(source, content, after)
                    parts += data[start:first], wire.blob(_RAW_DATA, ticket)
                else:
                    continue
                start = after
            return b"".join([*parts, data[start:end]])

        try:
            return strip("model", 0, len(data), 0)
        except (_Unusual, IndexError):
            return data[:]

    def _set_range_aside(self, source: bytes | WeightFile, start: int, end: int) -> bytes:
        if isinstance(source, bytes):
            self._set_aside.append(memoryview(source)[start:end])
        else:
            self._set_aside.append(FileRange(source, start, end - start))
        return self._ticket + str(len(self._set_aside) - 1).encode()

    def locate(self, tensor: Proto, size: int) -> bytes | memoryview | FileRange | None:
        if tensor.data_location:
            return self._external(tensor, size)
        raw: bytes = tensor.raw_data
        if raw.startswith(self._ticket):
            return self._set_aside[int(raw[len(self._ticket) :])]
        return raw or None

    def _external(self, tensor: Proto, size: int) -> bytes | FileRange:
        if self._model_path is None:
            raise Malformed("its data is in an external file, so give the model by its path")
        self.uses_external_data = True
        entries = {text(entry.key): text(entry.value) for entry in tensor.external_data}
        location = entries.get("location", "")
        if location not in self._files:
            self._files[location] = file_beside(self._model_path, location)
        file = self._files[location]
        offset, length = _count(entries, "offset", 0), _count(entries, "length", size) or size
        if offset + length > file.size:
            raise Malformed(
                f"the data file {location!r} is too short: "
                f"it has {file.size} bytes, and the tensor ends at byte {offset + length}"
            )
        return FileRange(file, offset, length) if length > LARGE else file.read(offset, length)


def _count(entries: dict[str, str], key: str, default: int) -> int:
    given = entries.get(key) or str(default)
    if not (given.isascii() and given.isdigit() and len(given) <= 20):
        raise Malformed(f"the {key} of its external data, {given!r}, is not a number of bytes")
    return int(given)
