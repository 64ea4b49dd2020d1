"""ONNX's protobuf classes, loaded without `import onnx`, which takes a second."""

import sys
from collections.abc import Sequence
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from typing import Any

Proto = Any
"""An instance of one of the classes, which type checkers cannot follow through `pb()`."""

MOST_NESTED_GRAPHS = 31
"""Protobuf reads messages nested 100 deep, and each subgraph takes three."""


class Malformed(ValueError):
    """A message, or a value to write as one, makes no sense. Its catcher adds the location."""


@cache
def pb() -> Any:
    """The module `onnx.onnx_ml_pb2`. A later `import onnx` gets the same classes."""
    if (loaded := sys.modules.get("onnx.onnx_ml_pb2")) is not None:
        return loaded
    package = find_spec("onnx")
    spec = package and PathFinder.find_spec("onnx_ml_pb2", package.submodule_search_locations)
    if spec is None or spec.loader is None:
        raise ModuleNotFoundError("No module named 'onnx'", name="onnx")
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def text(field: str | bytes) -> str:
    """Protobuf gives a string field that is not UTF-8 as bytes."""
    return field if isinstance(field, str) else field.decode("utf-8", "surrogateescape")


def texts(field: Sequence[Any]) -> list[str]:
    items: list[Any] = field[:]  # pyright: ignore[reportAssignmentType]
    try:
        "".join(items)
    except TypeError:
        return [text(item) for item in items]
    return items


def raw(string: str | bytes) -> bytes:
    """The inverse of `text`."""
    return string if isinstance(string, bytes) else string.encode("utf-8", "surrogateescape")


def field_header(descriptor: Any, size: int) -> bytes:
    """What comes before the `size` bytes of a string or a message in the wire format."""
    header = bytearray()
    for number in (descriptor.number << 3 | 2, size):
        while number >= 128:
            header.append(number & 127 | 128)
            number >>= 7
        header.append(number)
    return bytes(header)


def _merge_text(proto: Proto, field: str, string: str) -> None:
    """Protobuf refuses to be assigned a string that is not UTF-8, but it does parse one."""
    data = raw(string)
    proto.MergeFromString(field_header(proto.DESCRIPTOR.fields_by_name[field], len(data)) + data)


def set_text(proto: Proto, field: str, string: str) -> None:
    """Set a string field, keeping any bytes that are not UTF-8."""
    try:
        setattr(proto, field, string)
    except ValueError:
        _merge_text(proto, field, string)


def set_texts(proto: Proto, field: str, strings: Sequence[str]) -> None:
    """Set a repeated string field, keeping any bytes that are not UTF-8."""
    proto.ClearField(field)
    for string in strings:
        _merge_text(proto, field, string)


def add_entry(entries: Proto, key: str, value: str) -> None:
    """Add to a repeated `StringStringEntryProto`."""
    entry = entries.add()
    set_text(entry, "key", key)
    set_text(entry, "value", value)
