"""How ONNX's protobuf messages correspond to the dialect, in both directions.

There is a module each for types, tensors, attributes, opsets and doc strings. `protos` loads the
message classes without importing `onnx`, and `splicing` keeps large tensors out of them.
"""
