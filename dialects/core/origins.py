"""Where an op or a block argument came from, and what it was called there."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple, cast

from xdsl.dialects.builtin import (
    UNKNOWN_LOC,
    ArrayAttr,
    CallSiteLoc,
    FileLineColLoc,
    FusedLoc,
    IntAttr,
    LocationAttr,
    NameLoc,
    NoneAttr,
)
from xdsl.ir import Attribute, Operation, OpResult, SSAValue
from xdsl.printer import Printer

from ._strings import text_attr, text_of


class SourceFile(str):
    """A file name that holds on to the file's text, so that errors can quote even a pipe."""

    text: str

    def __new__(cls, name: str, text: str = "") -> SourceFile:
        file = super().__new__(cls, name)
        file.text = text
        return file

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *accumulate(len(line) + 1 for line in self.text.split("\n"))]

    def line(self, number: int) -> str:
        starts = self._line_starts
        if not 0 < number < len(starts):
            return ""
        return self.text[starts[number - 1] : starts[number] - 1].rstrip("\r")

    def at(self, offset: int) -> Origin:
        """The origin of the character at `offset`."""
        line = bisect_right(self._line_starts, offset)
        return Origin((), self, line, offset - self._line_starts[line - 1] + 1)


class Origin(NamedTuple):
    """The location of an `nn` op.

    It stands in for a builtin `FusedLoc` and prints as one. Building the builtin attributes for
    every op would cost several times as much as building the ops.
    """

    names: tuple[str, ...] = ()
    """What the source called the results, or the block argument; "" where it gave no name."""
    file: str = ""
    line: int = 0
    """Counted from 1, like `column`; 0 in a binary file."""
    column: int = 0
    source: str = ""
    """The position in the model's Python source, as `file:line:column`."""
    scope: str = ""
    node: str = ""
    """The name of the ONNX node."""
    notes: tuple[tuple[str, str], ...] = ()
    """Whatever else describes the op without changing it, such as a doc string."""
    caller: Origin | None = None
    """The call that this op was inlined from."""

    def named(self, *names: str) -> Origin:
        """The same place, for results with other names."""
        return Origin(names, *self[1:])

    @property
    def location(self) -> LocationAttr:
        """This origin, typed for assignment to `op.location`."""
        return cast(LocationAttr, self)

    @property
    def locations(self) -> ArrayAttr[Attribute]:
        return ArrayAttr([self._builtin()])

    @property
    def metadata(self) -> NoneAttr:
        return NoneAttr()

    def print_builtin(self, printer: Printer) -> None:
        printer.print_attribute(self._builtin())

    def _builtin(self) -> LocationAttr:
        parts = tuple(self._parts())
        own = UNKNOWN_LOC if not parts else parts[0] if len(parts) == 1 else _fused(parts)
        return own if self.caller is None else CallSiteLoc(own, self.caller._builtin())

    def _parts(self) -> Iterator[LocationAttr]:
        for name in self.names:
            yield _labelled("name", name)
        if self.file:
            yield FileLineColLoc(text_attr(self.file), IntAttr(self.line), IntAttr(self.column))
        for label, text in (("source", self.source), ("scope", self.scope), ("node", self.node)):
            if text:
                yield _labelled(label, text)
        for key, text in self.notes:
            yield _labelled(_NOTE + key, text)


FusedLoc.register(Origin)

NO_ORIGIN = Origin()
ITEM_ASSIGNMENT = ("fix-inplace", "item assignment")
"""The note on a sum of list slices that stands for `items[i] = item`, so that `i` is in range."""
ON_CONTIGUOUS = ("layout", "contiguous")
"""The note on an operator such as `as_strided` that sees only its operand, laid out row by row."""
_NOTE = "note:"


def _fused(parts: tuple[LocationAttr, ...]) -> FusedLoc:
    return FusedLoc(parts, NoneAttr())


def _labelled(label: str, text: str) -> NameLoc:
    return NameLoc(text_attr(label), NameLoc(text_attr(text), NoneAttr()))


def _decode(location: Attribute | Origin, found: Origin) -> Origin:
    """Add what `location` says to `found`. Any builtin location is understood."""
    if isinstance(location, Origin):
        return location if found is NO_ORIGIN else _decode(location.locations.data[0], found)
    if isinstance(location, FileLineColLoc):
        file = text_of(location.filename)
        return found._replace(file=file, line=location.line.data, column=location.column.data)
    if isinstance(location, CallSiteLoc):
        return _decode(location.callee, found)._replace(caller=_decode(location.caller, NO_ORIGIN))
    if isinstance(location, FusedLoc):
        names = list(found.names)
        for part in cast(ArrayAttr[Attribute], location.locations):
            found = _decode(part, found._replace(names=()))
            names += found.names
        return found._replace(names=tuple(names))
    if not isinstance(location, NameLoc):
        return found
    label = text_of(location.desc)
    if not isinstance(location.location, NameLoc):
        return _decode(location.location, found._replace(names=(*found.names, label)))
    text = text_of(location.location.desc)
    if label == "name":
        return found._replace(names=(*found.names, text))
    if label in ("source", "scope", "node"):
        return found._replace(**{label: text})  # pyright: ignore[reportArgumentType]
    return found._replace(notes=(*found.notes, (label.removeprefix(_NOTE), text)))


def origin_of(item: Operation | SSAValue) -> Origin:
    """The origin of an op, of the op that defines a result, or of a block argument."""
    holder: Any = item.op if type(item) is OpResult else item
    location = holder.location
    if type(location) is Origin:
        return location
    if location is UNKNOWN_LOC:
        return NO_ORIGIN
    origin = _decode(location, NO_ORIGIN)
    holder.location = origin.location  # Decode once: an op can have thousands of results.
    return origin


def name_of(value: SSAValue) -> str:
    """What the source called `value`, else its name in MLIR text, else ""."""
    names = origin_of(value).names
    index = value.index if type(value) is OpResult else 0
    return names[index] if index < len(names) else value.name_hint or ""


def source_name(name: str) -> str:
    """`x` for `x.1`: TorchScript numbers the values that one variable takes."""
    return re.sub(r"\.\d+$", "", name)
