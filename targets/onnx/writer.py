"""Writing a module as an ONNX model."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

from xdsl.dialects.builtin import ModuleOp

from ...dialects.diagnostics import OutputDiagnostic
from ...dialects.editing import paused_gc
from ...dialects.formats.onnx import wire
from ...dialects.formats.onnx.opsets import model_facts
from ...dialects.formats.onnx.protos import pb
from ...dialects.nn import WeightAttr
from .._data_files import DataFile, data_path, replacing_both, write_chunks
from ..files import is_stream, replacing, write_text_file
from ._model import ModelEncoder

if TYPE_CHECKING:
    from onnx import ModelProto

_MOST_BYTES = 2**31 - 1
"""The size of the largest message that protobuf reads."""


def _whole(encoded: wire.Encoded, encoder: ModelEncoder) -> wire.Encoded:
    if len(encoded) > _MOST_BYTES:
        message = "a model of over 2 GB can only be written as a .onnx file, with external data"
        raise OutputDiagnostic(message, encoder.main)
    return encoded


@paused_gc()
def to_model_proto(module: ModuleOp) -> ModelProto:
    """The module as an `onnx.ModelProto` that holds all its weights, so at most 2 GB of them."""
    encoder = ModelEncoder(module)
    return pb().ModelProto.FromString(wire.flatten(_whole(encoder.encode(), encoder)))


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
        encoded = encoder.encode()
        if len(encoded) <= _MOST_BYTES or is_stream(path):
            with replacing(path) as draft:
                write_chunks(draft, wire.chunks(_whole(encoded, encoder)))
            return
    _write_with_external_data(encoder, Path(path))


def _write_with_external_data(encoder: ModelEncoder, path: Path) -> None:
    data = DataFile()
    beside = data_path(path, ())

    def refer(weight: WeightAttr) -> bytes:
        entries = {"location": beside.name, "offset": data.place(weight), "length": weight.nbytes}
        fields = [wire.entry(13, key, str(value)) for key, value in entries.items()]
        return b"".join(fields) + wire.integer(14, 1)

    encoded = encoder.encode(refer)
    if (free := data_path(path, data.weights)) != beside:
        beside = free
        encoded = encoder.encode(refer)
    model = wire.chunks(_whole(encoded, encoder))
    if not data.weights:
        with replacing(path) as draft:
            write_chunks(draft, model)
        return
    with replacing_both(path, beside) as (draft, data_draft):
        write_chunks(draft, model)
        write_chunks(data_draft, data.chunks())
