"""Doc strings and metadata, as the notes of an `Origin`.

A key is `doc`, or `meta:` and the key of a metadata entry. What describes a value, a tensor or an
attribute rather than the holder of the notes has a subject in front, as in `value 'x' doc`.
"""

import re
from collections.abc import Iterable, Sequence

from .protos import Proto, add_entry, set_text, text

Notes = tuple[tuple[str, str], ...]

GRAPH_NAME = "graph"
OTHER_FIELDS = "protobuf"
"""Fields that are carried without being understood, serialized and in hex."""

_SUBJECT = re.compile(r"""\w+ (?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*") """)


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


def notes_about(notes: Iterable[Sequence[str]], subject: str) -> Notes:
    """The notes that have this subject, with the subject taken off their keys."""
    return tuple([(key[len(subject) :], value) for key, value in notes if key.startswith(subject)])


def write_notes(proto: Proto, notes: Iterable[Sequence[str]]) -> None:
    """Write the notes that have no subject."""
    for key, value in notes:
        if key == "doc":
            set_text(proto, "doc_string", value)
        elif key.startswith("meta:") and hasattr(proto, "metadata_props"):
            add_entry(proto.metadata_props, key.removeprefix("meta:"), value)
        elif key == OTHER_FIELDS:
            proto.MergeFromString(bytes.fromhex(value))
