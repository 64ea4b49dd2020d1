"""What is known of the results of ONNX operators.

`operators` is the entry. It asks onnx's own `inference` for types, follows `shapes` item by item,
and folds constants by `evaluation`.
"""
