"""Taking large tensors out of a serialized model, and putting them in, without loading them.

Protobuf's classes hold all of a message in memory. So they only ever see a ticket in the place of
a large tensor, and the tickets are exchanged here, in the serialized bytes.
"""

import mmap
import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from ...core.weights import LARGE, WeightAttr
from .protos import Malformed, Proto, field_header, pb

Buffer = bytes | mmap.mmap
Piece = bytes | WeightAttr

_VARINT, _DELIMITED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}
_MOST_NESTED_MESSAGES = 100


class LargeField(NamedTuple):
    """A field of more than `LARGE` bytes, and where it lies in the serialized model."""

    descriptor: Any
    """None for a field that this version of ONNX does not know."""
    header: int
    start: int
    end: int


class Unspliceable(Malformed):
    """The bytes are damaged, or use a part of the wire format that ONNX does not."""


def _read_varint(data: Buffer, at: int) -> tuple[int, int]:
    number = 0
    for shift in range(0, 70, 7):
        byte = data[at]
        at += 1
        number |= (byte & 127) << shift
        if byte < 128:
            return number, at
    raise Unspliceable("a number is too long")


def _large_fields(data: Buffer, kind: Any, at: int, end: int) -> list[LargeField]:
    found: list[LargeField] = []
    while at < end:
        header = at
        key, at = (data[at], at + 1) if data[at] < 128 else _read_varint(data, at)
        if key & 7 == _DELIMITED:
            size, at = (data[at], at + 1) if data[at] < 128 else _read_varint(data, at)
            if size > LARGE:
                found.append(LargeField(kind.fields_by_number.get(key >> 3), header, at, at + size))
            at += size
        elif key & 7 == _VARINT:
            _, at = _read_varint(data, at)
        elif key & 7 in _FIXED_SIZES:
            at += _FIXED_SIZES[key & 7]
        else:
            raise Unspliceable("a field is of a kind that ONNX does not use")
    if at != end:
        raise Unspliceable("a field reaches past the end of its message")
    return found


def splice(
    data: Buffer,
    enters: Callable[[LargeField], bool],
    exchange: Callable[[LargeField, bool], Piece | None],
) -> list[Piece]:
    """The pieces of the serialized model `data`, with new `raw_data` in some of its tensors.

    `enters` chooses the messages to search. `exchange` is given each large field of a tensor, and
    whether it is the only one. It returns the `raw_data` to put in its place, or None to keep it.
    """
    tensor = pb().TensorProto.DESCRIPTOR
    raw_data = tensor.fields_by_name["raw_data"]

    def visit(kind: Any, at: int, end: int, depth: int) -> list[Piece]:
        if depth > _MOST_NESTED_MESSAGES:
            raise Unspliceable("messages nest deeper than protobuf can read")
        pieces: list[Piece] = []
        fields = _large_fields(data, kind, at, end)
        for field in fields:
            descriptor = field.descriptor
            if descriptor is None:
                continue
            if descriptor.message_type is not None and enters(field):
                content = visit(descriptor.message_type, field.start, field.end, depth + 1)
            elif kind is tensor and (new := exchange(field, len(fields) == 1)) is not None:
                descriptor, content = raw_data, [new]
            else:
                continue
            pieces += data[at : field.header], field_header(descriptor, size_of(content)), *content
            at = field.end
        return [*pieces, data[at:end]]

    return visit(pb().ModelProto.DESCRIPTOR, 0, len(data), 0)


def size_of(pieces: Iterable[Piece]) -> int:
    return sum([len(piece) if isinstance(piece, bytes) else piece.nbytes for piece in pieces])


def chunks_of(pieces: Iterable[Piece]) -> Iterator[bytes | memoryview]:
    for piece in pieces:
        yield from (piece,) if isinstance(piece, bytes) else piece.chunks()


class WeightTickets:
    """Stands in for the large weights of a model while it is built."""

    def __init__(self) -> None:
        self._mark = os.urandom(16)
        self._weights: list[WeightAttr] = []

    def store(self, tensor: Proto, weight: WeightAttr) -> None:
        # The padding makes it a large field, which is all that `splice` looks at.
        tensor.raw_data = self._mark + str(len(self._weights)).encode().ljust(LARGE)
        self._weights.append(weight)

    def serialize(self, model: Proto) -> list[Piece]:
        """The pieces of the model's file, with each weight in the place of its ticket."""
        data: bytes = model.SerializeToString()

        def has_ticket(field: LargeField) -> bool:
            return data.find(self._mark, field.start, field.end) >= 0

        def redeem(field: LargeField, is_alone: bool) -> WeightAttr | None:
            if not data.startswith(self._mark, field.start):
                return None
            return self._weights[int(data[field.start + len(self._mark) : field.end])]

        return splice(data, has_ticket, redeem) if self._weights else [data]
