"""A copy of an archive without its weights. PyTorch loads them all, though we want only code."""

import io
import zipfile
from typing import Any

from ...dialects.core.weights import byte_count
from ...dialects.formats.torchscript.pickler import Pickler
from ...dialects.formats.torchscript.stored_objects import (
    Instance,
    SavedStorage,
    StoredTensor,
    walk,
)
from ._archive import Archive

_FEW_BYTES = 32 << 20
"""Weights of this size are quicker to load than to leave out."""


class _HollowPickler(Pickler):
    """Writes each tensor as a single zero that is expanded to its shape."""

    def stand_in(self, tensor: StoredTensor) -> StoredTensor:
        dtype = tensor.storage.weight.data.dtype
        zero = SavedStorage.holding(dtype, bytes(byte_count(dtype, ())), "cpu")
        return StoredTensor(zero, 0, tensor.shape, (0,) * len(tensor.shape), tensor.requires_grad)


def hollow_copy(archive: Archive, root: Any) -> bytes | None:
    """None if the weights are few, or if loading runs a `__setstate__`, which may read them."""
    if archive.size_under("data/") <= _FEW_BYTES:
        return None
    if any(isinstance(part, Instance) and part.pickled for _, part in walk(root)):
        return None
    data, buffer = _HollowPickler(root), io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as copy:
        for record in archive.under(""):
            if not record.startswith(("data/", "data.pkl")):
                copy.writestr(f"archive/{record}", archive.record(record))
        copy.writestr("archive/data.pkl", data.pickled)
        for key, storage in enumerate(data.storages):
            copy.writestr(f"archive/data/{key}", storage.weight.read())
    return buffer.getvalue()
