"""The types and contents of values, propagated forwards through branches and loops.

`flow` walks a function, and asks `onnx` or `torch` about each operator. `lattice` combines types,
and `contents` describes values that are known in whole or in part.
"""
