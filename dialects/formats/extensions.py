"""The format that a file's extension names, for reading and for writing."""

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
"""Of the formats that are both read and written."""
