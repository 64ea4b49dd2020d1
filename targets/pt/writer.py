"""Writes a TorchScript archive: source for the functions, and pickles for the objects."""

import io
import os
import re
import zipfile
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import IO, Any

from xdsl.dialects.builtin import ModuleOp

from ...analysis.dominance import require_dominance
from ...dialects.diagnostics import OutputDiagnostic
from ...dialects.editing import paused_gc
from ...dialects.formats.torchscript.pickler import Pickler
from ...dialects.formats.torchscript.pytorch import gist, import_torch
from ...dialects.formats.torchscript.stored_objects import Container
from ...dialects.nn import origin_of
from ..files import replacing
from ._program import Program
from ._source import Line

_FORMAT_VERSION = b"10\n"
_LARGE_SOURCE = 512 << 10
_INSIDE_A_STATEMENT = " " * 6
_POSITION = re.compile(r"(.*):(\d{1,9}):(\d{1,4})")
_COMPILED_LINE = re.compile(r'File "(code/[^"]*)", line (\d+)')


def _debug_info(lines: list[Line], tags: Iterator[int]) -> bytes:
    """Maps each line to the position in the model's Python source that its op came from."""
    strings = {"": 0}
    entries: list[Any] = []
    offset = 0

    def number(text: str) -> int:
        return strings.setdefault(text, len(strings))

    for text, op, _ in lines:
        span: Any = (Container([], "List[int]"), 0, 0), 0, 0
        if position := op and _POSITION.fullmatch(origin_of(op).source):
            column = int(position[3])
            shown = " " * column + text.lstrip()
            source = Container([number(shown)], "List[int]"), number(position[1]), int(position[2])
            span = source, column, len(shown) - 1
        entries.append((offset, span, next(tags)))
        offset += len(_encoded(text))
    return Pickler(("FORMAT_WITH_STRING_TABLE", tuple(strings), tuple(entries))).pickled


def _encoded(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def _source_file(lines: list[Line]) -> bytes:
    """The source, with blanks at its end if that spares PyTorch much work.

    For each variable that only one branch sets, its compiler prepares an error with a copy of the
    whole file, unless the file is large.
    """
    source = _encoded("".join(line.text for line in lines))
    nested_lines = sum(line.text.startswith(_INSIDE_A_STATEMENT) for line in lines)
    if nested_lines * len(source) < _LARGE_SOURCE:
        return source
    return (source + b"#").ljust(_LARGE_SOURCE) + b"\n"


def _write_archive(program: Program, destination: Path | IO[bytes]) -> None:
    with zipfile.ZipFile(destination, "w") as archive:

        def add(name: str, content: bytes | memoryview, compress: bool = False) -> None:
            method = zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED
            archive.writestr(zipfile.ZipInfo(f"archive/{name}"), content, method)

        for stem, pickler in (("data", program.data), ("constants", program.constants)):
            add(f"{stem}.pkl", pickler.pickled)
            for key, storage in enumerate(pickler.storages):
                entry = zipfile.ZipInfo(f"archive/{stem}/{key}")
                entry.file_size = storage.weight.nbytes
                with archive.open(entry, "w") as record:
                    record.writelines(storage.weight.chunks())
        tags = count()
        for name, lines in program.files.items():
            add(name, _source_file(lines), compress=True)
            add(f"{name}.debug_pkl", _debug_info(lines, tags), compress=True)
        for name, content in program.extra_files.items():
            add(f"extra/{name}", content)
        add("version", _FORMAT_VERSION)
        add("byteorder", b"little")


def _compile(torch: Any, program: Program, saved: bytes | Path) -> Any:
    """Load an archive, so that what PyTorch rejects is an error here and not in its user."""
    is_file = isinstance(saved, Path)
    load = torch._C.import_ir_module if is_file else torch._C.import_ir_module_from_buffer
    try:
        source = os.fsencode(saved) if is_file else saved
        return load(torch._C.CompilationUnit(), source, torch.device("cpu"), {}, False)
    except Exception as error:  # PyTorch maps its C++ errors to unrelated classes.
        found = _COMPILED_LINE.search(str(error))
        place = program.op_at(found[1], int(found[2])) if found else None
        raise OutputDiagnostic(f"PyTorch cannot compile this: {gist(error)}", place) from None


@paused_gc()
def write_saved(module: ModuleOp, path: str | os.PathLike[str]) -> None:
    """Write `module` as a file that `torch.jit.load` opens."""
    torch = import_torch("writing a .pt file", OutputDiagnostic, os.fspath(path))
    require_dominance(module, OutputDiagnostic)
    program = Program(module)
    with replacing(path) as draft:
        _write_archive(program, draft)
        _compile(torch, program, draft)


@paused_gc()
def to_script_module(module: ModuleOp) -> Any:
    """`module` as a `torch.jit.ScriptModule` on the CPU, with state of its own."""
    torch = import_torch("running TorchScript", OutputDiagnostic)
    require_dominance(module, OutputDiagnostic)
    program, buffer = Program(module), io.BytesIO()
    _write_archive(program, buffer)
    return torch.jit._recursive.wrap_cpp_module(_compile(torch, program, buffer.getvalue()))
