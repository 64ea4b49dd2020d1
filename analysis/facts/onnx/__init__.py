"""What is known of the results of ONNX operators.

`operators` is the entry. It sees an operator as a `node`, and takes its types from our `rules`,
from `sequences`, or for a few rare operators from onnx's own `inference`. `size_tensors` follows
shapes item by item, and `evaluation` folds constants; both compute with `_kernels`. `input_sizes`,
`bodies` and `calls` say what holds of the arguments of a model, a subgraph and a local function.

`test/analysis/test_onnx_sweep.py` compares all of it with onnxruntime.
"""
