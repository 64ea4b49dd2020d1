"""Telling formats apart by their content."""

import re

from .decoding import codec_of, decode

GRAPH_HEADER = re.compile(r"(?<![\w.@%`])graph ?\((?=\s*%|\)\s*[:{]|\s*$)")
NODE_MARK = re.compile(r"(?:^|\s)= (?:\w+::\w|\^)")

HEAD_BYTES = 1 << 16
"""How much of a file `detect` looks at."""

_COMMENTS = re.compile(r"(?:\s++|(?://|#(?![\w.]+ =))[^\n]*+)*+")
_STARTS = {
    "mlir": re.compile(
        r'"?builtin\.module\b|module\s*(?:[{@]|attributes)|(?:nn|func)\.func\b|"\w+\.[\w.]+"\('
        r'|[#!][\w.]+ =|%[\w.:, %]+= "?\w+\.\w'
    ),
    "textproto": re.compile(
        r"(?:ir_version|producer_name|producer_version|model_version)\s*:"
        r"|(?:graph|opset_import)\s*:?\s*\{"
    ),
    "onnxtxt": re.compile(
        r"<\s*(?:ir_version|opset_import|producer_name|domain|model_version|doc_string)\s*:"
        r"|\w+\s*\([^%()]*\)\s*=>"
    ),
}


def is_binary(data: bytes) -> bool:
    return codec_of(data) == "utf-8" and bool(re.search(rb"[\0-\x08]", data[:1024]))


def head_text(data: bytes) -> str:
    """The start of a file, which may end inside a character. Damage is for its reader to report."""
    return decode(data[:HEAD_BYTES], "", errors="replace")


def detect_text(text: str) -> str | None:
    start = _COMMENTS.match(text)
    for format, pattern in _STARTS.items():
        if pattern.match(text, start.end() if start else 0):
            return format
    plain = re.sub(r"\x1b\[[\d;]*m", "", text)
    return "torchscript" if GRAPH_HEADER.search(plain) or NODE_MARK.search(plain) else None


def detect(data: bytes) -> str | None:
    """The format of a file that starts with `data`, or None if its start does not show it."""
    if data.startswith(b"PK\x03\x04"):
        return "pt"
    if data.startswith(b"\x08"):  # The tag of a model's first field, ir_version.
        return "onnx"
    return None if is_binary(data) else detect_text(head_text(data))
