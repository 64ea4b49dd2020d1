"""Runs a model before and after a pipeline, and compares what it does.

`checker` is in charge. `samples` makes up inputs, `branches` sees which branches they reach, and
`torch_runner` and `onnx_runner` run the models. `judge` decides what must be equal, `comparison`
compares two values, and `report` is the result.
"""
