"""What a frontend of the stock `xdsl-opt` reads, given the stream that it is handed."""

import os
from pathlib import Path
from typing import IO


def _is_whole_file(stream: IO[bytes], name: str) -> bool:
    try:
        status = os.fstat(stream.fileno())
        return (
            os.path.isfile(name) and os.path.samestat(status, os.stat(name)) and not stream.tell()
        )
    except (OSError, ValueError):
        return False


def source_of(stream: IO[bytes], name: str) -> Path | bytes:
    """The path if the stream is that file, whose weights may then never be read; else the bytes."""
    return Path(name) if _is_whole_file(stream, name) else stream.read()
