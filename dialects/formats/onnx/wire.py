"""Writing protobuf's wire format, which lets large weights go from file to file."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, cast

from ...core.weights import WeightAttr


class Spliced:
    """An encoded message that refers to weights instead of holding their bytes."""

    def __init__(self, parts: Sequence[Encoded | WeightAttr]) -> None:
        self._parts = parts
        self._size = sum(p.nbytes if isinstance(p, WeightAttr) else len(p) for p in parts)

    def __len__(self) -> int:
        return self._size

    def __add__(self, other: Encoded) -> Spliced:
        return Spliced((self, other))

    def __radd__(self, other: bytes) -> Spliced:
        return Spliced((other, self))

    def chunks(self) -> Iterator[bytes | memoryview]:
        pending = list(reversed(self._parts))
        while pending:
            part = pending.pop()
            if isinstance(part, Spliced):
                pending += reversed(part._parts)
            elif isinstance(part, WeightAttr):
                yield from part.chunks()
            else:
                yield part


Encoded = bytes | Spliced

_ONE_BYTE = [bytes([number]) for number in range(128)]


def chunks(message: Encoded) -> Iterator[bytes | memoryview]:
    return message.chunks() if isinstance(message, Spliced) else iter((message,))


def flatten(message: Encoded) -> bytes:
    return b"".join(chunks(message))


def join(parts: Sequence[Encoded]) -> Encoded:
    try:
        return b"".join(cast(Any, parts))
    except TypeError:
        return Spliced(parts)


def varint(number: int) -> bytes:
    if 0 <= number < 128:
        return _ONE_BYTE[number]
    if 0 <= number < 1 << 14:
        return bytes((number & 127 | 128, number >> 7))
    if not -(1 << 63) <= number < 1 << 63:
        raise OverflowError(f"{number} does not fit in 64 bits")
    number &= (1 << 64) - 1
    encoded = bytearray()
    while number >= 128:
        encoded.append(number & 127 | 128)
        number >>= 7
    encoded.append(number)
    return bytes(encoded)


_DELIMITED = [varint(field << 3 | 2) for field in range(32)]


def integer(field: int, number: int) -> bytes:
    return varint(field << 3) + varint(number)


def blob(field: int, data: bytes) -> bytes:
    return _DELIMITED[field] + varint(len(data)) + data


def message(field: int, data: Encoded) -> Encoded:
    size = len(data)
    return _DELIMITED[field] + (_ONE_BYTE[size] if size < 128 else varint(size)) + data


def string(field: int, text: str) -> bytes:
    data = text.encode("utf-8", "surrogateescape")
    size = len(data)
    return _DELIMITED[field] + (_ONE_BYTE[size] if size < 128 else varint(size)) + data


def entry(field: int, key: str, value: str) -> bytes:
    """A `StringStringEntryProto`."""
    return blob(field, string(1, key) + string(2, value))
