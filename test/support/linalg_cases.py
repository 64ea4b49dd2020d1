"""Cases for `convert-nn-to-linalg` from the generators of operators and of nested models."""

import random

import numpy as np
import onnx
from onnx import numpy_helper

from xdsl_nn.dialects.diagnostics import PassDiagnostic
from xdsl_nn.transforms.nn_to_linalg._pattern_table import OPSET, PATTERNS
from xdsl_nn.transforms.nn_to_linalg._preparation import BY_DEFINITION

from . import nested_models, onnx_sweep
from .iree_runs import Case, lowered
from .onnx_runs import node_test_feed, session

COVERED = sorted(
    {kind.removeprefix("onnx::") for kind in (*PATTERNS, *BY_DEFINITION) if "onnx::" in kind}
    | {"If", "Loop", "Scan", "Constant"}
)


def against_onnxruntime(name, model, feeds):
    """A feed has the inputs by name, or in their order."""
    model = onnx.parser.parse_model(model) if isinstance(model, str) else model
    runner = session(model)
    inputs = [slot.name for slot in runner.get_inputs()]
    feeds = [feed if isinstance(feed, dict) else dict(zip(inputs, feed)) for feed in feeds]
    feeds = [{key: np.asarray(feed[key]) for key in inputs} for feed in feeds]
    runs = [(list(feed.values()), runner.run(None, feed)) for feed in feeds]
    return Case(name, lowered(model), runs)


def operator_case(name, seed):
    """None if onnxruntime rejects the use. Raises `PassDiagnostic` if the pass refuses it."""
    trial = onnx_sweep.operator_trial(name, seed)
    if trial.run() is None:
        return None
    told = onnx_sweep.disclose(trial, "mixed" if seed % 3 else "static")
    shapes = {key: told.shapes.get(key, value.shape) for key, value in trial.feed.items()}
    # The pass would fold a constant first operand, and leave nothing to test.
    stored = [key for key in told.stored if key != next(iter(trial.feed))]
    model = trial.model(shapes, stored)
    if onnx_sweep.outputs_of(model, trial.feed) is None:
        return None
    return against_onnxruntime(f"{name} {seed}", model, [trial.feed])


def nested_case(seed):
    """None if onnxruntime rejects the model. Raises `PassDiagnostic` if the pass refuses it."""
    model = onnx.parser.parse_model(nested_models.model(random.Random(seed).choice))
    feeds = [
        feed
        for feed in nested_models.feeds()
        if onnx_sweep.outputs_of(
            model, {"bias": numpy_helper.to_array(model.graph.initializer[-1])} | feed
        )
    ]
    return against_onnxruntime(f"nested {seed}", model, feeds) if feeds else None


def node_test_case(test):
    """Short operands become constants if need be. Raises `PassDiagnostic` if that is no help."""
    model, feed = onnx.ModelProto(), node_test_feed(test)
    model.CopyFrom(test.model)
    for entry in model.opset_import:
        entry.version = min(max(entry.version, 7), OPSET) if not entry.domain else entry.version
    try:
        module = lowered(model)
    except PassDiagnostic:
        for slot in model.graph.input[1:]:
            if getattr(feed[slot.name], "size", 99) <= 8 and feed[slot.name].ndim < 2:
                model.graph.initializer.append(
                    numpy_helper.from_array(feed.pop(slot.name), slot.name)
                )
        module = lowered(model)
    expected = [
        numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value
        for value in test.data_sets[0][1]
    ]
    return Case(test.name, module, [(list(feed.values()), expected)])
