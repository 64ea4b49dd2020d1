"""Files that hold weights, and the rules for which files a model may refer to."""

from __future__ import annotations

import os
import stat
import weakref
from collections.abc import Generator
from contextlib import contextmanager
from functools import cached_property
from typing import BinaryIO, ClassVar, NamedTuple

from ..diagnostics import InputDiagnostic

SIDE_FILE_MARK = b"xdsl-nn weights "
"""Starts the file beside a `.mlir` file. A checksum of `STAMP_LENGTH` hex digits follows."""
STAMP_LENGTH = 16

_LFS_MARK = b"version https://git-lfs"
_MOST_KEPT_OPEN = 128 if os.name == "posix" else 0  # Windows cannot replace an open file.
_MOST_READ_AT_ONCE = 1 << 30


def refuse_lfs_pointer(start: bytes, name: str) -> None:
    if start.startswith(_LFS_MARK):
        raise InputDiagnostic("this is a Git LFS pointer, not the data: run `git lfs pull`", name)


def _identity(status: os.stat_result) -> tuple[int, ...]:
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


class WeightFile(str):
    """The absolute path of a file, as the file was when a model was read.

    The file is kept open, so weights outlive its being moved, removed or replaced. If it is
    changed in place, reading fails rather than give other numbers.
    """

    _open_files: ClassVar[weakref.WeakSet[BinaryIO]] = weakref.WeakSet()

    size: int
    referrer: str
    """The model file that refers to this one, if it is not the model itself."""
    _identity: tuple[int, ...]
    _file: BinaryIO | None = None

    def __new__(cls, path: str | os.PathLike[str], referrer: str = "") -> WeightFile:
        self = super().__new__(cls, os.path.abspath(path))
        self.referrer = referrer
        with self._reporting():
            status = os.stat(self)
            if not stat.S_ISREG(status.st_mode):
                raise InputDiagnostic("cannot read weights: not a regular file", str(self))
            self.size, self._identity = status.st_size, _identity(status)
            if len(cls._open_files) < _MOST_KEPT_OPEN:
                # The file keeps its name, and would keep this object alive if that were the name.
                self._file = open(str(self), "rb", 0)  # noqa: SIM115 (closed with this object)
                cls._open_files.add(self._file)
                weakref.finalize(self, self._file.close)
        return self

    def __reduce__(self) -> tuple[type[WeightFile], tuple[str, str]]:
        return WeightFile, (str(self), self.referrer)

    def __deepcopy__(self, memo: object) -> WeightFile:
        return self

    @cached_property
    def stamp(self) -> str:
        """A hash that identifies this version of the file.

        It cannot be worked out without access to the file.
        """
        from hashlib import sha256

        return sha256(repr(self._identity).encode()).hexdigest()[:STAMP_LENGTH]

    @contextmanager
    def _reporting(self) -> Generator[None]:
        try:
            yield
        except OSError as error:
            raise InputDiagnostic(f"cannot read weights: {error.strerror}", str(self)) from None

    def read(self, offset: int, length: int) -> bytes:
        with self._reporting():
            if self._file is not None and length <= _MOST_READ_AT_ONCE:
                data = os.pread(self._file.fileno(), length, offset)
                status = os.fstat(self._file.fileno())
            else:
                with open(
                    self if self._file is None else os.dup(self._file.fileno()), "rb"
                ) as file:
                    file.seek(offset)
                    data, status = file.read(length), os.fstat(file.fileno())
        if _identity(status) != self._identity:
            raise InputDiagnostic("the file has changed since its weights were found", str(self))
        if len(data) < length:
            message = f"the file ends before byte {offset + length}, inside a weight"
            raise InputDiagnostic(message, str(self))
        return data


class FileRange(NamedTuple):
    """Bytes that stay in a file until they are read."""

    path: str
    """A `WeightFile` notices if the file changes. A plain path gives whatever is there now."""
    offset: int
    length: int

    @property
    def file(self) -> WeightFile:
        return self.path if isinstance(self.path, WeightFile) else WeightFile(self.path)

    def read(self, limit: int | None = None) -> bytes:
        wanted = self.length if limit is None else min(limit, self.length)
        return self.file.read(self.offset, wanted)


def file_beside(model: str, location: str) -> WeightFile:
    """The file that `model` calls `location`, which must not lead out of the model's folder.

    Where the model is itself a link, as in a download cache, the folder it leads to counts too.
    """
    folder = os.path.dirname(os.path.abspath(model))
    # A model spells the name in UTF-8, whatever the locale.
    path = os.path.join(folder, os.fsdecode(location.encode("utf-8", "surrogateescape")))
    climbs = os.path.normpath(location).split(os.sep)[0] == os.pardir
    if not location or "\0" in location:
        raise InputDiagnostic(f"{location!r} is not the name of a data file", model)
    homes = os.path.realpath(folder), os.path.dirname(os.path.realpath(model))
    inside = os.path.realpath(path).startswith(tuple(os.path.join(home, "") for home in homes))
    if os.path.isabs(location) or climbs or not inside:
        raise InputDiagnostic(f"the data file {location!r} is outside the model's folder", model)
    if not os.path.exists(path):
        raise InputDiagnostic(f"the data file {location!r} is missing", model)
    file = WeightFile(path, os.path.realpath(model))
    refuse_lfs_pointer(file.read(0, min(file.size, len(_LFS_MARK))), path)
    return file


def stamped_file(text_file: str, location: str, stamp: str) -> WeightFile:
    """The file that a weight in MLIR text refers to, if it is the one that the text was made from.

    Since the stamp must match, text from someone else cannot name one of the user's files and have
    it copied into a model.
    """
    if os.path.isabs(location):
        file = WeightFile(location)
        matches = file.stamp == stamp
    else:
        file = file_beside(text_file, location)
        header = SIDE_FILE_MARK + stamp.encode()
        matches = len(stamp) == STAMP_LENGTH and file.read(0, min(file.size, len(header))) == header
    if not matches:
        message = f"{location!r} is not the file that these weights were printed from"
        raise InputDiagnostic(message, text_file)
    return file
