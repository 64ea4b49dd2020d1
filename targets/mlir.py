"""MLIR text, with the locations that hold names and source positions."""

import os
import zlib
from collections.abc import Iterable
from io import StringIO
from pathlib import Path
from typing import Any

from xdsl.dialects.builtin import Builtin, ModuleOp
from xdsl.ir import BlockArgument, Dialect, Operation

from ..dialects.core.literals import Tagged, print_literal
from ..dialects.core.weight_files import SIDE_FILE_MARK, STAMP_LENGTH, FileRange
from ..dialects.core.weights import WeightPrinter
from ..dialects.editing import paused_gc
from ..dialects.nn import WeightAttr
from ._data_files import DataFile, write_with_data
from .files import is_stream, replacing, write_text_file


class _Printer(WeightPrinter):
    def print_operation_type(self, op: Operation) -> None:
        """xDSL would put the location of an `scf.while` in front of its body, where none parses."""
        if op.name == "scf.while" and not self.print_generic_format:
            self.print_function_type(op.operand_types, op.result_types)
        else:
            super().print_operation_type(op)

    def print_block_argument(self, arg: BlockArgument, print_type: bool = True) -> None:
        """Nor can it read the locations of the arguments of a `linalg.reduce`."""
        owner, wanted = arg.block.parent_op(), self.print_debuginfo
        self.print_debuginfo = wanted and not (owner and owner.name == "linalg.reduce")
        super().print_block_argument(arg, print_type)
        self.print_debuginfo = wanted


class _ElidingPrinter(_Printer):
    """Prints only the size of a large weight that is in no file."""

    def large_weight(self, weight: WeightAttr) -> Any:
        if isinstance(weight.data.content, FileRange):
            return super().large_weight(weight)
        return Tagged("elided", f"{weight.nbytes} bytes")

    def print_metadata(self, dialects: Iterable[Dialect]) -> None:
        if self._dialect_resources:
            self.print_string("\n// The data of the resources is left out: write a file with -o.")


class _SideFilePrinter(_Printer):
    """Prints large weights as references to a side file, and lays that file out.

    The file's name and stamp depend on all the weights, so placeholders are printed for them.
    """

    def __init__(self, stream: StringIO, generic: bool) -> None:
        super().__init__(stream, print_generic_format=generic, print_debuginfo=True)
        self.data = DataFile(len(SIDE_FILE_MARK) + STAMP_LENGTH)
        self.name_placeholder, self.stamp_placeholder = os.urandom(16).hex(), os.urandom(16).hex()

    def large_weight(self, weight: WeightAttr) -> Any:
        if weight.data.dtype == "string":
            return super().large_weight(weight)
        offset = self.data.place(weight)
        return Tagged(
            "file", [self.name_placeholder, offset, weight.nbytes, self.stamp_placeholder]
        )


@paused_gc()
def mlir_text(
    module: ModuleOp, *, locations: bool = True, generic: bool = False, elide: bool = False
) -> str:
    """Large weights print as references to their files.

    `elide` leaves out those that have none, and the data of each `dense_resource`.
    """
    text = StringIO()
    kind = _ElidingPrinter if elide else _Printer
    printer = kind(text, print_generic_format=generic, print_debuginfo=locations)
    printer.print_op(module)
    printer.print_metadata([Builtin])
    return text.getvalue() + "\n"


@paused_gc()
def write_mlir(module: ModuleOp, path: str | os.PathLike[str], *, generic: bool = False) -> None:
    """Large weights go to a file beside `path`, so that the two depend on nothing else."""
    if is_stream(path):
        write_text_file(path, mlir_text(module, generic=generic))
        return
    stream = StringIO()
    printer = _SideFilePrinter(stream, generic)
    printer.print_op(module)
    text, data = stream.getvalue(), printer.data
    if not data.weights:
        with replacing(path) as draft:
            _write_with_resources(draft, text, printer)
        return
    stamp = ""

    def write_data(draft: Path) -> None:
        nonlocal stamp
        stamp = _write_side_file(draft, data)

    def write_model(draft: Path, data_name: str) -> None:
        named = text.replace(f'"{printer.name_placeholder}"', _quoted(data_name))
        _write_with_resources(draft, named.replace(printer.stamp_placeholder, stamp), printer)

    write_with_data(Path(path), data.weights, write_data, write_model)


def _write_with_resources(path: Path, text: str, printer: WeightPrinter) -> None:
    """The resources that `printer` has met go straight to the file, one at a time."""
    with open(path, "w", encoding="utf-8", errors="surrogateescape", newline="") as file:
        file.write(text)
        printer.stream = file
        printer.print_metadata([Builtin])
        file.write("\n")


def _write_side_file(path: Path, data: DataFile) -> str:
    """Write the weights, and return the stamp that is put in the header: checksum and size."""
    checksum = 0
    with open(path, "wb") as file:
        file.write(SIDE_FILE_MARK + bytes(STAMP_LENGTH))
        for chunk in data.chunks():
            checksum = zlib.crc32(chunk, checksum)
            file.write(chunk)
        stamp = f"{checksum:08x}{file.tell() % 2**32:08x}"
        file.seek(len(SIDE_FILE_MARK))
        file.write(stamp.encode())
    return stamp


def _quoted(text: str) -> str:
    stream = StringIO()
    print_literal(WeightPrinter(stream), text)
    return stream.getvalue()
