"""The zip files that PyTorch saves models in, whose records all lie under one folder."""

import io
import struct
import zipfile
import zlib
from pathlib import Path
from typing import Self

from ..dialects.core.weight_files import FileRange, WeightFile, refuse_lfs_pointer
from ..dialects.core.weights import LARGE
from ..dialects.diagnostics import InputDiagnostic

Content = bytes | memoryview | FileRange

_LOCAL_HEADER = struct.Struct("<4s22xHH")
_LOCAL_MARK = b"PK\x03\x04"
_SNIFFED_BYTES = 64
_CUT_OFF = "the archive is cut off or damaged"
_DAMAGE = (KeyError, ValueError, RuntimeError, EOFError, OSError, zlib.error, zipfile.BadZipFile)


class Records:
    """An open archive, whose records are named without their folder."""

    def __init__(self, source: Path | WeightFile | bytes, name: str) -> None:
        self.source = source = WeightFile(source) if isinstance(source, Path) else source
        self.name = name
        start = bytes(self._range(0, _SNIFFED_BYTES))
        refuse_lfs_pointer(start, name)
        if not start.startswith(b"PK"):
            raise InputDiagnostic(
                self.why_no_archive(start) if start else "the file is empty", name
            )
        try:
            self._zip = zipfile.ZipFile(io.BytesIO(source) if isinstance(source, bytes) else source)
        except (zipfile.BadZipFile, OSError, ValueError, NotImplementedError):
            raise InputDiagnostic(_CUT_OFF, name) from None
        # What is left of a file may end with another archive, which was one of its records.
        if min((info.header_offset for info in self._zip.infolist()), default=0):
            raise InputDiagnostic(_CUT_OFF, name)
        self._records = {info.filename.partition("/")[2]: info for info in self._zip.infolist()}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._zip.close()

    def __contains__(self, record: str) -> bool:
        return record in self._records

    def why_no_archive(self, start: bytes) -> str:
        """What to say of a file that starts so."""
        return "this is not a zip archive"

    @property
    def is_exported(self) -> bool:
        """Whether `torch.export` wrote it, in today's layout or in an earlier one."""
        return "archive_format" in self or any(
            name.endswith("serialized_exported_program.json") for name in self._zip.namelist()
        )

    def require_little_endian(self) -> None:
        if "byteorder" in self and self.record("byteorder") != b"little":
            raise InputDiagnostic("big-endian archives are not supported", self.name)

    def damaged_at(self, record: str, cause: object = "") -> InputDiagnostic:
        detail = f": {cause}" if str(cause) else ""
        return InputDiagnostic(f"the archive is damaged at {record}{detail}", self.name)

    def under(self, folder: str) -> list[str]:
        return [name for name in self._records if name.startswith(folder) and name[-1] != "/"]

    def size_under(self, folder: str) -> int:
        return sum(self._records[name].file_size for name in self.under(folder))

    def record(self, record: str) -> bytes:
        try:
            return self._zip.read(self._records[record])
        except _DAMAGE:
            raise self.damaged_at(record) from None

    def extra_files(self) -> dict[str, bytes]:
        return {name.removeprefix("extra/"): self.record(name) for name in self.under("extra/")}

    def storage(self, record: str) -> Content:
        """A large record stays where it is, unless it is compressed."""
        info = self._records.get(record)
        if info is None or info.compress_type != zipfile.ZIP_STORED or info.file_size <= LARGE:
            return self.record(record)
        header = self._range(info.header_offset, _LOCAL_HEADER.size)
        mark, *skipped = _LOCAL_HEADER.unpack(bytes(header).ljust(_LOCAL_HEADER.size))
        start = info.header_offset + _LOCAL_HEADER.size + sum(skipped)
        is_whole = start + info.file_size <= self._size and info.compress_size == info.file_size
        if mark != _LOCAL_MARK or not is_whole:
            raise self.damaged_at(record)
        if isinstance(self.source, bytes):
            return self._range(start, info.file_size)
        return FileRange(self.source, start, info.file_size)

    @property
    def _size(self) -> int:
        return len(self.source) if isinstance(self.source, bytes) else self.source.size

    def _range(self, offset: int, length: int) -> bytes | memoryview:
        if isinstance(self.source, bytes):
            return memoryview(self.source)[offset : offset + length]
        return self.source.read(min(offset, self._size), max(0, min(length, self._size - offset)))


def is_exported_archive(source: Path | bytes, name: str) -> bool:
    with Records(source, name) as records:
        return records.is_exported
