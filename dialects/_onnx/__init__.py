"""How ONNX's types, tensors and attributes correspond to those of the dialect."""
