"""Chooses the reader for a source. Each is imported when it is needed."""

import os
from pathlib import Path
from typing import Any, Literal, cast

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from ..dialects.diagnostics import InputDiagnostic
from ..dialects.formats.extensions import EXTENSIONS
from .decoding import decode
from .detection import HEAD_BYTES, detect, detect_text, head_text, is_binary

_EXTENSIONS = {**EXTENSIONS, ".pt2": "pt2"}
FORMATS = frozenset(_EXTENSIONS.values())


def read_bytes(path: Path, limit: int = -1) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read(limit)
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputDiagnostic(f"cannot read: {cause}", str(path)) from None


def open_source(name: str) -> Path | bytes:
    """The path of a regular file, whose weights may never be read; the bytes of a pipe."""
    return Path(name) if os.path.isfile(name) else read_bytes(Path(name))


def choose_format(source: Path | bytes, name: str) -> str | None:
    """By content, then by extension."""
    head = source if isinstance(source, bytes) else read_bytes(source, HEAD_BYTES)
    if not head:
        raise InputDiagnostic("the file is empty", name)
    found, named = detect(head), _EXTENSIONS.get(Path(name).suffix.lower())
    if found == "pt":
        from .records import is_exported_archive

        return "pt2" if is_exported_archive(source, name) else "pt"
    if found == "torchscript" and named in ("mlir", "onnxtxt", "textproto"):
        # A graph may be quoted in a comment or a string of such a file.
        lines = (line.lstrip() for line in head_text(head).splitlines())
        return found if any(line.startswith("graph(") for line in lines) else named
    if found or named or is_binary(head):
        return found or named
    return detect_text(decode(source if isinstance(source, bytes) else read_bytes(source), name))


def unknown_format(name: str) -> InputDiagnostic:
    expected = "TorchScript graph text, a saved TorchScript model, a .pt2 archive, ONNX or MLIR"
    return InputDiagnostic(f"cannot tell the format: expected {expected}", name)


def read_as(format: str, source: Path | bytes, name: str, ctx: Context | None = None) -> ModuleOp:
    if format == "pt":
        from .pt.reader import read_saved

        return read_saved(source, name)
    if format == "pt2":
        from .pt2.reader import read_exported

        return read_exported(source, name)
    if format not in ("torchscript", "mlir"):
        from .onnx.reader import read_model

        return read_model(source, name, cast(Literal["onnx", "onnxtxt", "textproto"], format))
    text = read_source_text(source, name)
    if format == "torchscript":
        from .torchscript.reader import read_text

        return read_text(text, name)
    from ..analysis.verification import verify
    from .mlir import full_context, read_mlir

    module = read_mlir(text, name, ctx or full_context())
    verify(module, InputDiagnostic, name)
    return module


def read_source_text(source: Path | bytes, name: str) -> str:
    data = source if isinstance(source, bytes) else read_bytes(source)
    if is_binary(data):
        message = "expected text, but this is a binary file, or UTF-16 without a byte-order mark"
        raise InputDiagnostic(message, name)
    return decode(data, name)


def _is_text(source: str) -> bool:
    return "\n" in source or (not os.path.exists(source) and detect_text(source) is not None)


def is_exported_program(source: object) -> bool:
    return any(base.__name__ == "ExportedProgram" for base in type(source).__mro__)


def load_source(source: Any) -> ModuleOp:
    packages = {base.__module__.partition(".")[0] for base in type(source).__mro__}  # pyright: ignore
    if isinstance(source, str) and _is_text(source):
        content, name = source.encode("utf-8", "surrogateescape"), "<text>"
    elif isinstance(source, str | os.PathLike):
        name = os.fsdecode(cast("str | os.PathLike[str]", source))
        content = open_source(name)
    elif isinstance(source, bytes | bytearray | memoryview):
        content, name = bytes(cast(bytes, source)), "<bytes>"
    elif source.__class__.__name__ == "ModelProto":
        from .onnx.reader import read_model

        return read_model(source, "<model>", "onnx")
    elif is_exported_program(source):
        from .pt2.reader import read_exported

        return read_exported(source, "<model>")
    elif "torch" in packages:
        from .pt.reader import read_saved

        return read_saved(source, "<model>")
    else:
        expected = "a path, text, bytes, an ONNX ModelProto, TorchScript or an ExportedProgram"
        raise InputDiagnostic(
            f"cannot load an object of type {source.__class__.__name__}: expected {expected}"
        )
    if (format := choose_format(content, name)) is None:
        raise unknown_format(name)
    return read_as(format, content, name)
