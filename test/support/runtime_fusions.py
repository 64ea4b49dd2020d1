"""What onnxruntime makes of a model: the graph that it runs, and its transformer optimizer's."""

import tempfile
from collections import Counter
from pathlib import Path

import onnx
import onnxruntime as ort

COSTLY = (
    *("QuantizeLinear", "DequantizeLinear", "MatMulInteger", "Softmax"),
    *("ReduceMean", "Pow", "Erf", "Tanh", "BatchNormalization", "Pad"),
)
"""One of these shows up where a fusion is lost. Fused operators also get fewer when twins merge."""


def _kinds_in(graph):
    found = Counter(node.op_type for node in graph.node)
    for node in graph.node:
        for attribute in node.attribute:
            for _ in range(2 if node.op_type == "Loop" else 1):
                found += _kinds_in(attribute.g)
    return found


def kinds(model):
    """The nodes by kind. Those in a loop count twice."""
    return _kinds_in(model.graph)


def kinds_at_run_time(model):
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    with tempfile.TemporaryDirectory() as folder:
        options.optimized_model_filepath = str(path := Path(folder, "fused.onnx"))
        ort.InferenceSession(model.SerializeToString(), options)
        return kinds(onnx.load(path))


def kinds_for_transformers(model, heads, width, family="bert"):
    """The optimizer imports PyTorch."""
    from onnxruntime.transformers.optimizer import optimize_by_fusion

    copy = onnx.ModelProto.FromString(model.SerializeToString())
    return kinds(optimize_by_fusion(copy, family, heads, width).model)


def lost_fusions(before, after):
    """Of two counts of kinds, the costly ones that have become more."""
    return {kind: (before[kind], after[kind]) for kind in COSTLY if after[kind] > before[kind]}
