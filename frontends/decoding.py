"""The one place where the bytes of a file become text."""

import codecs

from ..dialects.core.origins import Origin
from ..dialects.diagnostics import InputDiagnostic

# UTF-32's little-endian mark starts with UTF-16's, so it comes first.
_CODECS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}


def codec_of(data: bytes) -> str:
    """The codec that a byte-order mark names, and UTF-8 without one."""
    return next((codec for mark, codec in _CODECS.items() if data.startswith(mark)), "utf-8")


def decode(data: bytes, name: str, errors: str = "surrogateescape") -> str:
    """The text of the file `name`, without its byte-order mark.

    By default, stray bytes in UTF-8 are kept, and are written out again as they were. In UTF-16
    and UTF-32 they would shift all that follows, so there they are an error.
    """
    codec = codec_of(data)
    if codec != "utf-8" and errors == "surrogateescape":
        errors = "strict"
    try:
        return data.decode(codec, errors).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        line = decode(data[: error.start], name).count("\n") + 1
        message = f"this is not {codec.upper()} text: {error.reason}"
        raise InputDiagnostic(message, Origin((), name, line, 1)) from None
