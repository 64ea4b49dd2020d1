"""Reads models into the `nn` dialect.

`loading` chooses a reader, `detection` tells formats apart, and `decoding` turns bytes into text.
The readers are `torchscript` (graph text), `pt` (saved and live TorchScript), `pt2`
(`torch.export`), `onnx` and `mlir`. `records` opens PyTorch's zip files for two of them.
`streams` and `parse_errors` fit a reader to the stock `xdsl-opt`.
"""

from xdsl.dialects.builtin import ModuleOp

__all__ = ["load"]


def load(source: object) -> ModuleOp:
    """Read a model into the `nn` dialect.

    `source` is a path, the text or the bytes of a file, an `onnx.ModelProto`, an `ExportedProgram`,
    or a TorchScript module, function or graph. The format is chosen by content, and then by
    extension. What cannot be read raises `InputDiagnostic`.
    """
    from .loading import load_source

    return load_source(source)
