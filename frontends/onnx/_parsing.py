"""From the bytes of a file to a `ModelProto`."""

import re

from google.protobuf.message import DecodeError

from ...dialects.core.origins import SourceFile
from ...dialects.core.weight_files import refuse_lfs_pointer
from ...dialects.diagnostics import InputDiagnostic
from ...dialects.formats.onnx.protos import MOST_NESTED_GRAPHS, Proto, pb
from ...dialects.nn import Origin
from ..decoding import decode

_TOO_DEEP = f"graphs nest more than {MOST_NESTED_GRAPHS} deep, which protobuf cannot read"
_MOST_OPEN_BRACKETS = 200
_BRACKETS = re.compile(r'"(?:[^"\\]|\\.)*"|#[^\n]*|([({\[])|([)}\]])', re.DOTALL)


def parse_binary(data: bytes, name: str) -> Proto:
    refuse_lfs_pointer(data, name)
    try:
        return pb().ModelProto.FromString(data)
    except (DecodeError, UnicodeDecodeError) as error:
        if "depth" in str(error).lower():
            raise InputDiagnostic(_TOO_DEEP, name) from None
        message = "cannot read the ONNX model: the file is truncated, damaged or of another format"
        raise InputDiagnostic(message, name) from None


def text_source(data: bytes, name: str) -> SourceFile:
    """The text of a model, once it is known to be safe to hand to a parser."""
    refuse_lfs_pointer(data, name)
    content = decode(data, name, errors="strict")  # Neither parser takes stray bytes.
    file = SourceFile(name, content if "\n" in content else content.replace("\r", "\n"))
    depth = 0
    for match in _BRACKETS.finditer(content):  # Both parsers recurse, one of them in C++.
        depth += bool(match[1]) - bool(match[2])
        if depth > _MOST_OPEN_BRACKETS:
            raise InputDiagnostic(_TOO_DEEP, file.at(match.start()))
    return file


def parse_onnx_text(file: SourceFile) -> Proto:
    import onnx.parser

    if "\0" in file.text:
        raise InputDiagnostic("unexpected NUL character", file.at(file.text.index("\0")))
    try:
        return onnx.parser.parse_model(file.text)
    except DecodeError:
        raise InputDiagnostic(_TOO_DEEP, str(file)) from None
    except (onnx.parser.ParseError, ValueError, IndexError, RuntimeError, OverflowError) as error:
        report = error.args[0] if error.args else ""
        report = report.decode(errors="replace") if isinstance(report, bytes) else str(error)
    position = re.search(r"line: (\d+) column: (\d+)", report)
    cause = report.strip().rpartition("\n")[2]
    line, column = (int(position[1]), int(position[2])) if position else (0, 0)
    raise InputDiagnostic(f"cannot parse the ONNX text: {cause}", Origin((), file, line, column))


def parse_text_proto(file: SourceFile) -> Proto:
    from google.protobuf import text_format

    model = pb().ModelProto()
    try:
        text_format.Parse(file.text, model)
    except text_format.ParseError as error:
        cause = re.sub(r"^\d+:\d+ : ('.*': )?", "", str(error))
        place = Origin((), file, error.GetLine() or 0, error.GetColumn() or 0)
        raise InputDiagnostic(f"cannot parse the protobuf text: {cause}", place) from None
    return parse_binary(model.SerializeToString(), str(file))
