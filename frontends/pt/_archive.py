"""The records of a TorchScript archive, read without running anything in it."""

import io
import re
import struct
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

from ...dialects.core.weight_files import FileRange, WeightFile, refuse_lfs_pointer
from ...dialects.core.weights import LARGE
from ...dialects.diagnostics import InputDiagnostic
from ...dialects.formats.torchscript.saved_code import SavedCode
from ._unpickle import BAD_PICKLE, Content, unpickle

_LOCAL_HEADER = struct.Struct("<26xHH")
_DEFINITION = re.compile(r"^(?=class |def )", re.MULTILINE)
_METHOD = re.compile(r"^(?=  def )", re.MULTILINE)
_DEFINED_NAME = re.compile(r"\s*\w+ ([^\s(:]+)")

_OPERATOR = re.compile(r"\btorch\.(\w+)\(")
_SNIFFED_BYTES = 64
_DAMAGE = (KeyError, ValueError, RuntimeError, EOFError, OSError, zlib.error, zipfile.BadZipFile)
_FIRST_VERSION_WITH_TYPE_TAGS = 3


class Archive:
    """An open `.pt` file. Any other kind of archive or checkpoint is refused."""

    def __init__(self, source: WeightFile | bytes, name: str) -> None:
        self.source = source
        self.name = name
        start = bytes(self._range(0, _SNIFFED_BYTES))
        refuse_lfs_pointer(start, name)
        if start.startswith(b"\x80"):
            raise self._checkpoint()
        if not start.startswith(b"PK"):
            cause = "this is not a saved TorchScript model" if start else "the file is empty"
            raise InputDiagnostic(cause, name)
        try:
            self._zip = zipfile.ZipFile(io.BytesIO(source) if isinstance(source, bytes) else source)
        except (zipfile.BadZipFile, OSError, ValueError, NotImplementedError):
            raise InputDiagnostic("the archive is cut off or damaged", name) from None
        self._records = {info.filename.partition("/")[2]: info for info in self._zip.infolist()}
        self._require_torchscript()

    def __enter__(self) -> "Archive":
        return self

    def __exit__(self, *error: object) -> None:
        self._zip.close()

    def _checkpoint(self) -> InputDiagnostic:
        return InputDiagnostic(
            "this is a torch.save checkpoint, which holds no graph; "
            "save the model with torch.jit.save(torch.jit.script(model), path)",
            self.name,
        )

    def _require_torchscript(self) -> None:
        if "archive_format" in self._records or any(
            info.filename.endswith("serialized_exported_program.json")
            for info in self._zip.infolist()
        ):
            message = "this is a .pt2 archive from torch.export, not a TorchScript model"
            raise InputDiagnostic(message, self.name)
        if "data.pkl" not in self._records:
            raise InputDiagnostic("this archive is not a saved TorchScript model", self.name)
        if "constants.pkl" not in self._records:
            raise self._checkpoint()
        if "byteorder" in self._records and self._record("byteorder") != b"little":
            raise InputDiagnostic("big-endian archives are not supported", self.name)

    def _range(self, offset: int, length: int) -> bytes | memoryview:
        if isinstance(self.source, bytes):
            return memoryview(self.source)[offset : offset + length]
        return self.source.read(offset, max(0, min(length, self.source.size - offset)))

    def _record(self, record: str) -> bytes:
        try:
            return self._zip.read(self._records[record])
        except _DAMAGE:
            raise InputDiagnostic(f"the archive is damaged at {record}", self.name) from None

    def _storage(self, record: str) -> Content:
        """A large storage stays where it is."""
        info = self._records.get(record)
        if info is None or info.compress_type != zipfile.ZIP_STORED or info.file_size <= LARGE:
            return self._record(record)
        header = self._range(info.header_offset, _LOCAL_HEADER.size)
        start = info.header_offset + _LOCAL_HEADER.size + sum(_LOCAL_HEADER.unpack(header))
        if isinstance(self.source, bytes):
            return self._range(start, info.file_size)
        return FileRange(self.source, start, info.file_size)

    def _under(self, folder: str) -> list[str]:
        return [name for name in self._records if name.startswith(folder) and name[-1] != "/"]

    @cached_property
    def _sources(self) -> dict[str, str]:
        """The text of each source file, by its qualifier."""
        texts: dict[str, str] = {}
        for record in self._under("code/"):
            if record.endswith(".py"):
                qualifier = record.removeprefix("code/").removesuffix(".py").replace("/", ".")
                texts[qualifier] = str(self._record(record), "utf-8", "surrogateescape")
        return texts

    def is_outdated(self, changed_in: Mapping[str, int]) -> bool:
        """Whether an operator has changed since this was saved, or the format is an old one."""
        record = ".data/version" if ".data/version" in self._records else "version"
        version = int(self._record(record))  # PyTorch has checked that it is a number.
        used = {kind for text in self._sources.values() for kind in _OPERATOR.findall(text)}
        changes = [changed_in.get(f"aten::{kind}", 0) for kind in used]
        return version < max([_FIRST_VERSION_WITH_TYPE_TAGS, *changes])

    def values(self, stem: str) -> Any:
        """What `data.pkl` or `constants.pkl` holds."""
        plain = {
            name for name, own in self._definitions.methods.items() if "__setstate__" not in own
        }
        try:
            pickled = self._record(f"{stem}.pkl")
            return unpickle(pickled, lambda key: self._storage(f"{stem}/{key}"), plain)
        except (*BAD_PICKLE, struct.error) as error:
            raise InputDiagnostic(f"cannot read {stem}.pkl: {error}", self.name) from None

    @cached_property
    def _definitions(self) -> SavedCode:
        code = SavedCode()
        for qualifier, source in self._sources.items():
            for text in _DEFINITION.split(source)[1:]:
                name = f"{qualifier}.{_defined_name(text)}"
                if text.startswith("def "):
                    code.functions[name] = text
                elif text.partition("\n")[0].endswith("Interface):"):
                    code.classes[name] = text
                else:
                    code.classes[name], *methods = _METHOD.split(text)
                    code.methods[name] = {_defined_name(method): method for method in methods}
        return code

    def code(self) -> SavedCode:
        extra_files = {
            name.removeprefix("extra/"): self._record(name) for name in self._under("extra/")
        }
        stored: tuple[Any, ...] = self.values("constants")
        constants = dict(enumerate(stored))
        return replace(self._definitions, constants=constants, extra_files=extra_files)


def _defined_name(definition: str) -> str:
    match = _DEFINED_NAME.match(definition)
    return match[1] if match else ""
