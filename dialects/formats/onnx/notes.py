"""Doc strings and metadata, as the notes of an `Origin`.

A key is `doc`, or `meta:` and the key of a metadata entry. What describes a value, a tensor or an
attribute rather than the holder of the notes has a subject in front, as in `value 'x' doc`.
"""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from . import wire
from .protos import Proto, text

Notes = tuple[tuple[str, str], ...]

GRAPH_NAME = "graph"
OTHER_FIELDS = "protobuf"
"""Fields that are carried without being understood, serialized and in hex."""

_SUBJECT = re.compile(r"""\w+ (?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*") """)


class Fields(NamedTuple):
    """The field numbers of `doc_string` and `metadata_props` in a kind of message."""

    doc: int
    metadata: int


MODEL = Fields(6, 14)
GRAPH = Fields(10, 16)
FUNCTION = Fields(8, 14)
NODE = Fields(6, 9)
VALUE = Fields(3, 4)
TENSOR = Fields(12, 16)
ATTRIBUTE = Fields(13, 0)


def about(what: str, name: str) -> str:
    return f"{what} {name!r} "


def subject_of(key: str) -> str:
    match = _SUBJECT.match(key)
    return match[0] if match else ""


def read_notes(proto: Proto, subject: str = "") -> Notes:
    doc, metadata = proto.doc_string, proto.metadata_props
    notes: Notes = ((f"{subject}doc", text(doc)),) if doc else ()
    if metadata:
        notes += tuple([(f"{subject}meta:{text(e.key)}", text(e.value)) for e in metadata])
    return notes


def other_fields(proto: Proto, *names: str) -> Notes:
    present = {name: getattr(proto, name) for name in names if getattr(proto, name)}
    return ((OTHER_FIELDS, type(proto)(**present).SerializeToString().hex()),) if present else ()


def encode_notes(notes: Iterable[Sequence[str]], fields: Fields, subject: str = "") -> bytes:
    doc, metadata = f"{subject}doc", f"{subject}meta:"
    parts: list[bytes] = []
    for key, value in notes:
        if key == doc:
            parts.append(wire.string(fields.doc, value))
        elif key.startswith(metadata) and fields.metadata:
            parts.append(wire.entry(fields.metadata, key[len(metadata) :], value))
        elif key == OTHER_FIELDS and not subject:
            parts.append(bytes.fromhex(value))
    return b"".join(parts)
