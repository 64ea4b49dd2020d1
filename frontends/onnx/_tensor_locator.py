"""Finding the bytes of tensors without loading them: in the model's file, or in external data."""

from __future__ import annotations

import mmap
import os

from ...dialects.core.weight_files import FileRange, WeightFile, file_beside
from ...dialects.core.weights import LARGE
from ...dialects.formats.onnx.protos import Malformed, Proto, text
from ...dialects.formats.onnx.splicing import Buffer, LargeField, Unspliceable, chunks_of, splice

# The fields that lead to the tensors that `locate` is asked for. The reader keeps other messages
# serialized, so a ticket in one of them would never be exchanged.
_PATHS = {
    "ModelProto": ("graph", "functions"),
    "FunctionProto": ("node",),
    "GraphProto": ("node", "initializer"),
    "NodeProto": ("attribute",),
    "AttributeProto": ("t", "g", "tensors", "graphs"),
}
_RAW_OR_PACKED_FLOATS = ("raw_data", "float_data", "double_data")


def _leads_to_tensors(field: LargeField) -> bool:
    return field.descriptor.name in _PATHS.get(field.descriptor.containing_type.name, ())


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
        def exchange(field: LargeField, is_alone: bool) -> bytes | None:
            if is_alone and field.descriptor.name in _RAW_OR_PACKED_FLOATS:
                return self._set_range_aside(source, field.start, field.end)
            return None

        try:
            return b"".join(chunks_of(splice(data, _leads_to_tensors, exchange)))
        except (Unspliceable, IndexError):
            return data[:]  # Protobuf decides whether it is damaged.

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
