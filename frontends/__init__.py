"""Files in."""

from xdsl.dialects.builtin import ModuleOp

__all__ = ["load"]


def load(source: object) -> ModuleOp:
    """Read a model into the `nn` dialect.

    `source` is a path, the text or the bytes of a file, an `onnx.ModelProto`, or a TorchScript
    module, function or graph. The format is chosen by content, and then by extension. What cannot
    be read raises `InputDiagnostic`.
    """
    from .loading import load_source

    return load_source(source)
