"""Writing a module as an ONNX model."""

from __future__ import annotations

import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from google.protobuf.message import EncodeError
from xdsl.dialects.builtin import ModuleOp

from ...dialects.diagnostics import OutputDiagnostic
from ...dialects.editing import paused_gc
from ...dialects.formats.onnx.opsets import model_facts
from ...dialects.formats.onnx.protos import Proto, add_entry, pb
from ...dialects.formats.onnx.splicing import Piece, Unspliceable, WeightTickets, chunks_of, size_of
from ...dialects.formats.onnx.tensors import Store, Stores, copy_in
from ...dialects.nn import WeightAttr
from .._data_files import DataFile, write_chunks, write_with_data
from ..files import is_stream, replacing, write_text_file
from ._model import ModelEncoder
from ._parts import refusal

if TYPE_CHECKING:
    from onnx import ModelProto

_MOST_BYTES = 2**31 - 1
"""The size of the largest message that protobuf reads."""
_LONGEST_SIZES = 1 << 20


def _serialize(encoder: ModelEncoder, refer: Store | None = None) -> list[Piece] | None:
    """The model, or None if it is too large. It holds its weights unless `refer` stores them."""
    tickets = WeightTickets()
    try:
        pieces = tickets.serialize(encoder.encode(Stores(refer or tickets.store, tickets.store)))
    except EncodeError:  # It is too large even without its large weights.
        return None
    except Unspliceable as error:
        raise refusal(error, encoder.main) from None
    return pieces if size_of(pieces) <= _MOST_BYTES else None


def _chunks(pieces: list[Piece] | None, encoder: ModelEncoder) -> Iterator[bytes | memoryview]:
    if pieces is None:
        message = "a model of over 2 GB can only be written as a .onnx file, with external data"
        raise OutputDiagnostic(message, encoder.main)
    return chunks_of(pieces)


@paused_gc()
def to_model_proto(module: ModuleOp) -> ModelProto:
    """The module as an `onnx.ModelProto` that holds all its weights, so at most 2 GB of them."""
    encoder = ModelEncoder(module)
    return pb().ModelProto.FromString(b"".join(_chunks(_serialize(encoder), encoder)))


def model_text(module: ModuleOp, format: str) -> str:
    """The module in the format `onnxtxt` or `textproto`."""
    from ._text import onnx_text, text_proto

    model = to_model_proto(module)
    return onnx_text(model) if format == "onnxtxt" else text_proto(model)


@paused_gc()
def write_model(
    module: ModuleOp,
    path: str | os.PathLike[str],
    format: str = "onnx",
    *,
    external_data: bool | None = None,
) -> None:
    if format != "onnx":
        write_text_file(path, model_text(module, format))
        return
    encoder = ModelEncoder(module)
    if external_data is None:
        external_data = bool(model_facts(module).get("external_data"))
    if not external_data or is_stream(path):
        pieces = _serialize(encoder)
        if pieces is not None or is_stream(path):
            with replacing(path) as draft:
                write_chunks(draft, _chunks(pieces, encoder))
            return
    _write_with_external_data(encoder, Path(path))


def _is_read_on_loading(weight: WeightAttr) -> bool:
    """Runtimes infer shapes from vectors of sizes or axes, before they open any data file."""
    dtype, shape, _ = weight.data
    return dtype in ("i64", "i32") and len(shape) == 1 and weight.nbytes <= _LONGEST_SIZES


def _write_with_external_data(encoder: ModelEncoder, path: Path) -> None:
    data = DataFile()

    @cache
    def pieces_for(data_name: str) -> list[Piece] | None:
        def refer(tensor: Proto, weight: WeightAttr) -> None:
            if _is_read_on_loading(weight):
                copy_in(tensor, weight)
                return
            entries = {"location": data_name, "offset": data.place(weight), "length": weight.nbytes}
            for key, value in entries.items():
                add_entry(tensor.external_data, key, str(value))
            tensor.data_location = tensor.EXTERNAL

        return _serialize(encoder, refer)

    def write_proto(draft: Path, data_name: str) -> None:
        write_chunks(draft, _chunks(pieces_for(data_name), encoder))

    usual = f"{path.name}.data"
    pieces_for(usual)  # This places the weights.
    if data.weights:
        write_with_data(path, data.weights, lambda to: write_chunks(to, data.chunks()), write_proto)
    else:
        with replacing(path) as draft:
            write_proto(draft, usual)
