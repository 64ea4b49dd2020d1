"""The types and contents of values, propagated forwards through branches and loops.

`flow` walks a function, and asks `onnx` or `torch` about each operator. `lattice` combines types,
`sizes` computes with their dimensions, and `contents` describes values that are known in whole or
in part. `table` keeps the facts, and decides what to believe of declared types. `queries` is what
a rule may ask of the walk, and `rank_checks` what a passed check proves. `einsum` reads
an equation for both sources.
"""
