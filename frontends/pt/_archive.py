"""The records of a TorchScript archive, read without running anything in it."""

import re
import struct
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

from ...dialects.core.weight_files import WeightFile
from ...dialects.diagnostics import InputDiagnostic
from ...dialects.formats.torchscript.saved_code import SavedCode
from ..records import Records
from ._unpickle import BAD_PICKLE, unpickle

_DEFINITION = re.compile(r"^(?=class |def )", re.MULTILINE)
_METHOD = re.compile(r"^(?=  def )", re.MULTILINE)
_DEFINED_NAME = re.compile(r"\s*\w+ ([^\s(:]+)")

_OPERATOR = re.compile(r"\btorch\.(\w+)\(")
_FIRST_VERSION_WITH_TYPE_TAGS = 3
_CHECKPOINT = (
    "this is a torch.save checkpoint, which holds no graph; "
    "save the model with torch.jit.save(torch.jit.script(model), path)"
)


class Archive(Records):
    """An open `.pt` file. Any other kind of archive or checkpoint is refused."""

    def __init__(self, source: WeightFile | bytes, name: str) -> None:
        super().__init__(source, name)
        if self.is_exported:
            message = "this is a .pt2 archive from torch.export, not a TorchScript model"
            raise InputDiagnostic(message, name)
        if "data.pkl" not in self:
            raise InputDiagnostic("this archive is not a saved TorchScript model", name)
        if "constants.pkl" not in self:
            raise InputDiagnostic(_CHECKPOINT, name)
        self.require_little_endian()

    def why_no_archive(self, start: bytes) -> str:
        return _CHECKPOINT if start.startswith(b"\x80") else "this is not a saved TorchScript model"

    @cached_property
    def _sources(self) -> dict[str, str]:
        """The text of each source file, by its qualifier."""
        texts: dict[str, str] = {}
        for record in self.under("code/"):
            if record.endswith(".py"):
                qualifier = record.removeprefix("code/").removesuffix(".py").replace("/", ".")
                texts[qualifier] = str(self.record(record), "utf-8", "surrogateescape")
        return texts

    def is_outdated(self, changed_in: Mapping[str, int]) -> bool:
        """Whether an operator has changed since this was saved, or the format is an old one."""
        record = ".data/version" if ".data/version" in self else "version"
        version = int(self.record(record))  # PyTorch has checked that it is a number.
        used = {kind for text in self._sources.values() for kind in _OPERATOR.findall(text)}
        changes = [changed_in.get(f"aten::{kind}", 0) for kind in used]
        return version < max([_FIRST_VERSION_WITH_TYPE_TAGS, *changes])

    def values(self, stem: str) -> Any:
        """What `data.pkl` or `constants.pkl` holds."""
        plain = {
            name for name, own in self._definitions.methods.items() if "__setstate__" not in own
        }
        try:
            pickled = self.record(f"{stem}.pkl")
            return unpickle(pickled, lambda key: self.storage(f"{stem}/{key}"), plain)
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
        stored: tuple[Any, ...] = self.values("constants")
        constants = dict(enumerate(stored))
        return replace(self._definitions, constants=constants, extra_files=self.extra_files())


def _defined_name(definition: str) -> str:
    match = _DEFINED_NAME.match(definition)
    return match[1] if match else ""
