"""`strip-metadata`: drops what only tells how a model was made."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import PureWindowsPath
from typing import Any

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import BlockArgument, Operation
from xdsl.passes import ModulePass

from ..dialects.core.function_info import MODEL_FACTS
from ..dialects.core.literals import LiteralAttr
from ..dialects.core.origins import SourceFile
from ..dialects.editing import ops_under, paused_gc
from ..dialects.formats.onnx.notes import Notes, subject_of
from ..dialects.formats.onnx.opsets import model_facts
from ..dialects.nn import FuncOp, origin_of

__all__ = ["StripMetadataPass"]


def _remaining(notes: Iterable[Sequence[str]], keeps_metadata: bool = False) -> Notes:
    """Notes other than doc strings and metadata stay: passes and runtimes read them."""

    def stays(key: str) -> bool:
        own = key.removeprefix(subject_of(key))
        return own != "doc" and (keeps_metadata or not own.startswith("meta:"))

    return tuple([(key, text) for key, text in notes if stays(key)])


def _with_fewer_notes(entries: Mapping[str, Any], keeps_metadata: bool = False) -> dict[str, Any]:
    others = {key: value for key, value in entries.items() if key != "notes"}
    notes = _remaining(entries.get("notes", ()), keeps_metadata)
    return {**entries, "notes": list(notes)} if notes else others


@lru_cache(maxsize=64)
def _file_name(path: str) -> str:
    return PureWindowsPath(path).name  # It takes both kinds of slash.


def _strip_location(holder: Operation | BlockArgument) -> None:
    """The name of the input file and the line in it stay, for the errors of later passes."""
    old = origin_of(holder)
    name = _file_name(old.file)
    file = SourceFile(name, old.file.text) if isinstance(old.file, SourceFile) else name
    new = old._replace(file=file, source="", notes=_remaining(old.notes), caller=None)
    if new != old:
        holder.location = new.location


@dataclass(frozen=True)
class StripMetadataPass(ModulePass):
    """Drops doc strings, metadata such as stack traces, and the paths in source locations."""

    name = "strip-metadata"

    keep_model_metadata: bool = True
    """Whether the model's own `metadata_props` stay, where it has its labels or its licence."""

    @paused_gc()
    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for inner in (op, *ops_under(op)):
            _strip_location(inner)
            for block in (block for region in inner.regions for block in region.blocks):
                for argument in block.args:
                    _strip_location(argument)
            if type(inner) is FuncOp:
                inner.info = _with_fewer_notes(inner.info)
        if facts := model_facts(op):
            kept = _with_fewer_notes(facts, self.keep_model_metadata)
            op.attributes[MODEL_FACTS] = LiteralAttr(kept)
