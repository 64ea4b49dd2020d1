"""Finding the schema of an ONNX operator at an opset, without importing onnx."""

import json
from functools import cache
from pathlib import Path

from .onnx_schema import OnnxSchema

DEFINED: dict[str, OnnxSchema] = {}
"""The operators that users have defined, by kind. They hold at every opset."""


@cache
def _table() -> tuple[dict[str, int], dict[str, list[str]]]:
    text = Path(__file__).with_name("onnx_schemas.txt").read_text(encoding="utf-8")
    _, newest, *rest = text.splitlines()
    lines: dict[str, list[str]] = {}
    for line in rest:
        lines.setdefault(line.partition("(")[0], []).append(line)
    return json.loads(newest), lines


def onnx_kinds() -> list[str]:
    return [*_table()[1], *DEFINED]


def newest_opset(kind: str) -> int | None:
    """The last version of the operator's domain that the table has; None for a custom domain."""
    return _table()[0].get(kind.partition("::")[0])


@cache
def forms(kind: str) -> tuple[OnnxSchema, ...]:
    """The schemas that the table has for `kind`, oldest first."""
    rows = (line.split("\t") for line in _table()[1].get(kind, ()))
    return tuple(OnnxSchema(text, tags) for text, *tags in rows)


@cache
def form_at(kind: str, opset: int) -> OnnxSchema | None:
    """The form in the table that is in force at `opset`, or else was last known to be."""
    return next((form for form in reversed(forms(kind)) if form.since <= opset), None)


def onnx_schema(kind: str, opset: int) -> OnnxSchema | None:
    return DEFINED.get(kind) or form_at(kind, opset)
