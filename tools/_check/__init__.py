"""Runs a model before and after a pipeline, and compares what it does.

`checker` is in charge, and `report` or `failure` is its answer. The `reference` and a `candidate`
each run in a `child` process, through `torch_runner` or `onnx_runner`. `exported_model` loads a
`.pt2` archive for the first.

- What to run: `calls`, with values from `samples` and `sizes`.
- What must agree: `judge` and `comparison`, but for the `intent` of the passes, and within what
  `rounding` and `torch_rounding` measure.
- What that shows: `evidence` for outputs; `coverage`, `branches` and `reachable` for branches.
"""
