"""The two text formats. ONNX's own is lossy, so it is read back and compared."""

from collections.abc import Iterator
from typing import Any

from google.protobuf import text_format
from google.protobuf.message import DecodeError

from ...dialects.core.dtypes import DTYPES
from ...dialects.core.weights import pack, unpack
from ...dialects.diagnostics import OutputDiagnostic, warn
from ...dialects.formats.onnx.protos import Malformed, Proto
from ...dialects.formats.onnx.tensors import typed_field, weight_from_proto

_OTHER_FORMATS = "write .onnx or .textproto instead"
_FIELD_NAMES = {
    "doc_string": "doc strings",
    "metadata_props": "metadata",
    "attribute_proto": "attribute defaults",
    "name": "names",
}


def _items(field: Any, value: Any) -> list[Any]:
    return list(value) if field.is_repeated else [value]


def _messages(root: Proto) -> Iterator[Proto]:
    pending = [root]
    while pending:
        yield (message := pending.pop())
        for field, value in message.ListFields():
            if field.message_type is not None:
                pending += _items(field, value)


def _spell_out_tensors(model: Proto) -> None:
    """Move elements from `raw_data` to the typed fields, which print as numbers."""
    for tensor in [m for m in _messages(model) if m.DESCRIPTOR.name == "TensorProto"]:
        if not tensor.HasField("raw_data"):
            continue
        dtype = weight_from_proto(tensor).data.dtype
        field, item_type = typed_field(dtype)
        raw = tensor.raw_data
        items = _six_bit_items(tensor) if DTYPES[dtype].bits == 6 else unpack(item_type, raw)
        if item_type[0] == "f" and any(item != item for item in items):
            plain = [item if item == item else float("nan") for item in items]
            if pack(item_type, plain) != raw:
                continue  # Text has only one NaN.
        tensor.ClearField("raw_data")
        getattr(tensor, field).extend(items)


def _six_bit_items(tensor: Proto) -> list[int]:
    return weight_from_proto(tensor).numpy().view("uint8").ravel().tolist()


def text_proto(model: Proto) -> str:
    _spell_out_tensors(model)
    return text_format.MessageToString(model, use_short_repeated_primitives=True)


def onnx_text(model: Proto) -> str:
    import onnx.parser
    import onnx.printer

    _spell_out_tensors(model)
    try:
        text = onnx.printer.to_text(model)
        parsed = onnx.parser.parse_model(text)
        losses = sorted(set(_differences(model, parsed)))
    except (onnx.parser.ParseError, DecodeError, ValueError, IndexError, RuntimeError) as error:
        cause = _unprintable(model, error)
        message = f"ONNX's text syntax cannot hold this model ({cause}): {_OTHER_FORMATS}"
        raise OutputDiagnostic(message) from None
    if losses:
        warn(f"ONNX's text syntax loses {', '.join(losses)}: {_OTHER_FORMATS} to keep them")
    return text if text.endswith("\n") else text + "\n"


def _unprintable(model: Proto, error: Exception) -> str:
    if any(message.DESCRIPTOR.name == "SparseTensorProto" for message in _messages(model)):
        return "it has sparse tensors"
    if isinstance(error, Malformed):
        return str(error)
    report = error.args[0] if error.args else ""
    report = report.decode(errors="replace") if isinstance(report, bytes) else str(error)
    return "its text would not parse back: " + " ".join(report.split())[:200]


def _differences(model: Proto, parsed: Proto) -> Iterator[str]:
    """What `model` has and `parsed` lacks."""
    pending = [(model, parsed)]
    while pending:
        mine, theirs = pending.pop()
        kind = mine.DESCRIPTOR.name.removesuffix("Proto")
        is_tensor = mine.DESCRIPTOR.name == "TensorProto"
        if is_tensor and weight_from_proto(mine) != weight_from_proto(theirs):
            yield "the exact values of tensors"
        for field, value in mine.ListFields():
            if is_tensor and field.name.endswith("_data"):
                continue
            if field.name == "sparse_initializer" and not theirs.sparse_initializer:
                raise Malformed("it has sparse tensors")
            given, kept = _items(field, value), _items(field, getattr(theirs, field.name))
            if field.message_type is not None and len(given) == len(kept):
                pending += zip(given, kept)
            elif field.message_type is not None or repr(given) != repr(kept):
                what = _FIELD_NAMES.get(field.name, f"field {field.name!r}")
                yield f"the {what} of {kind.lower()}s"
