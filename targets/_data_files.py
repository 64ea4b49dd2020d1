"""The file of weights that goes beside a model."""

import mmap
import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path

from ..dialects.core.weight_files import FileRange, WeightFile
from ..dialects.core.weights import Derived
from ..dialects.diagnostics import OutputDiagnostic
from ..dialects.nn import WeightAttr
from .files import replacing, write_errors

_PAGE = 4096
_ALIGNMENT = 64
_MODEL_NAME = re.compile(r"\.(onnx|mlir|textproto|pb)(?!.*data$)", re.IGNORECASE)


class DataFile:
    """Lays weights out one after another, aligned so that a runtime can map them."""

    def __init__(self, header_size: int = 0) -> None:
        self._start = self._end = header_size
        self._placed: dict[int, tuple[WeightAttr, int]] = {}

    @property
    def weights(self) -> list[WeightAttr]:
        return [weight for weight, _ in self._placed.values()]

    def place(self, weight: WeightAttr) -> int:
        """The offset of `weight`."""
        if id(weight) not in self._placed:
            alignment = _PAGE if weight.nbytes >= 16 * _PAGE else _ALIGNMENT
            offset = self._end + -self._end % alignment
            self._placed[id(weight)] = weight, offset
            self._end = offset + weight.nbytes
        return self._placed[id(weight)][1]

    def chunks(self) -> Iterator[bytes | memoryview]:
        """What follows the header."""
        end = self._start
        for weight, offset in self._placed.values():
            yield bytes(offset - end)
            yield from weight.chunks()
            end = offset + weight.nbytes


def _mentions(file: Path, name: str) -> bool:
    with (
        suppress(OSError, ValueError),  # An empty file cannot be mapped.
        open(file, "rb") as opened,
        mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ) as content,
    ):
        return content.find(os.fsencode(name)) >= 0
    return False


def _is_shared(data: Path, model: Path) -> bool:
    """Whether another model in the folder, such as a copy of this one, names the data file."""
    others = (file for file in model.parent.iterdir() if file != model and file.is_file())
    models = (file for file in others if _MODEL_NAME.search(file.name))
    return any(_mentions(file, data.name) for file in models)


def _stored_content(weight: WeightAttr) -> object:
    while isinstance(content := weight.data.content, Derived):
        weight = content.source
    return content


def _free_paths(model: Path, weights: Iterable[WeightAttr]) -> Iterator[Path]:
    """`model` with `.data`, `.1.data` and so on added, but for those that another model needs."""
    contents = map(_stored_content, weights)
    files = {content.path for content in contents if isinstance(content, FileRange)}
    replaced = os.path.realpath(model)
    needed = {
        os.path.realpath(file)
        for file in files
        if not (isinstance(file, WeightFile) and file.referrer == replaced)
    }
    for number in count():
        path = model.with_name(model.name + (f".{number}.data" if number else ".data"))
        is_needed = os.path.realpath(path) in needed or path.is_symlink()
        if not (is_needed or (path.exists() and _is_shared(path, model))):
            yield path


def write_with_data(
    model: Path,
    weights: Iterable[WeightAttr],
    write_data: Callable[[Path], None],
    write_model: Callable[[Path, str], None],
) -> None:
    """Write a model and its data file, so that a whole model is there at every moment.

    `write_model` gets the name of the data file. The old model does not fit the new data, so the
    new one first refers to a spare name, while the old data file is replaced.
    """
    paths = _free_paths(model, weights)
    with write_errors(model):
        wanted = next(paths)
        spare = next(path for path in paths if not path.exists()) if wanted.exists() else wanted
    with replacing(model) as draft, replacing(spare) as data_draft:
        write_data(data_draft)
        write_model(draft, spare.name)
    if spare == wanted:
        return
    # The model is whole under the spare name, and keeps it if the disk is too full for a copy.
    with suppress(OutputDiagnostic):
        with replacing(model) as draft, replacing(wanted) as data_draft:
            write_model(draft, wanted.name)
            shutil.copyfile(spare, data_draft)  # onnx refuses data that has a second hard link.
        spare.unlink()


def write_chunks(path: Path, chunks: Iterable[bytes | memoryview]) -> None:
    with open(path, "wb") as file:
        file.writelines(chunks)
