"""Telling formats apart by their content."""

import codecs
import re

GRAPH_HEADER = re.compile(r"(?<![\w.@%`])graph ?\((?=\s*%|\)\s*[:{]|\s*$)")
NODE_MARK = re.compile(r"(?:^|\s)= (?:\w+::\w|\^)")

EXTENSIONS = {
    ".torchscript": "torchscript",
    ".pt": "pt",
    ".pth": "pt",
    ".jit": "pt",
    ".onnx": "onnx",
    ".onnxtxt": "onnxtxt",
    ".onnxtext": "onnxtxt",
    ".textproto": "textproto",
    ".txtpb": "textproto",
    ".pbtxt": "textproto",
    ".prototxt": "textproto",
    ".mlir": "mlir",
}
HEAD_BYTES = 1 << 16
"""How much of a file `detect` looks at."""

_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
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


def _wide_encoding(data: bytes) -> str | None:
    for mark, encoding in _BYTE_ORDER_MARKS:
        if data.startswith(mark):
            return encoding
    if re.match(rb"(?:[\t-~]\0){8}", data):
        return "utf-16-le"
    return "utf-16-be" if re.match(rb"(?:\0[\t-~]){8}", data) else None


def decode(data: bytes) -> str:
    """Text in UTF-8, or in UTF-16 as PowerShell redirects it. Stray bytes are kept."""
    if encoding := _wide_encoding(data):
        return data.decode(encoding, "replace")
    return data.decode("utf-8-sig", "surrogateescape")


def is_binary(data: bytes) -> bool:
    return not _wide_encoding(data) and bool(re.search(rb"[\0-\x08]", data[:1024]))


def detect_text(text: str) -> str | None:
    start = _COMMENTS.match(text)
    for format, pattern in _STARTS.items():
        if pattern.match(text, start.end() if start else 0):
            return format
    plain = re.sub(r"\x1b\[[\d;]*m", "", text)
    return "torchscript" if GRAPH_HEADER.search(plain) or NODE_MARK.search(plain) else None


def detect(data: bytes) -> str | None:
    """The format of a file that starts with `data`, if that tells."""
    if data.startswith(b"PK\x03\x04"):
        return "pt"
    if data.startswith(b"\x08"):  # The tag of a model's first field, ir_version.
        return "onnx"
    return None if is_binary(data) else detect_text(decode(data[:HEAD_BYTES]))
