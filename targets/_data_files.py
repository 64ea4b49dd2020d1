"""The file of weights that goes beside a model."""

import os
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from ..dialects.core.weight_files import FileRange, WeightFile
from ..dialects.nn import WeightAttr
from .files import replacing

_PAGE = 4096
_ALIGNMENT = 64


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


def data_path(model: Path, weights: Iterable[WeightAttr]) -> Path:
    """`model` with `.data` added, unless another model keeps some of `weights` in that file."""
    contents = (weight.data.content for weight in weights)
    files = {content.path for content in contents if isinstance(content, FileRange)}
    replaced = os.path.realpath(model)
    needed = {
        os.path.realpath(file)
        for file in files
        if not (isinstance(file, WeightFile) and file.referrer == replaced)
    }
    suffixes = (f".{number}.data" if number else ".data" for number in count())
    candidates = (model.with_name(model.name + suffix) for suffix in suffixes)
    return next(p for p in candidates if os.path.realpath(p) not in needed and not p.is_symlink())


@contextmanager
def replacing_both(model: Path, data: Path) -> Generator[tuple[Path, Path]]:
    """Like `replacing`, for a model and its data file.

    The old model does not fit the new data. So if an interrupt comes after the data file has been
    replaced, the model is replaced too before the interrupt is raised.
    """
    written: os.stat_result | None = None
    interruption: BaseException | None = None
    with replacing(model) as model_draft:
        try:
            with replacing(data) as data_draft:
                yield model_draft, data_draft
                written = data_draft.stat()
        except BaseException as error:
            if written is None or not (data.exists() and os.path.samestat(written, data.stat())):
                raise
            interruption = error
    if interruption is not None:
        raise interruption


def write_chunks(path: Path, chunks: Iterable[bytes | memoryview]) -> None:
    with open(path, "wb") as file:
        file.writelines(chunks)
