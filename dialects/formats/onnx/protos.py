"""ONNX's protobuf classes, without the second that `import onnx` takes."""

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
    """A message, or a value to write as one, makes no sense. The catcher knows where it is."""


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
