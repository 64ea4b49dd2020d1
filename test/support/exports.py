"""Export TorchScript to ONNX, and compare onnxruntime with PyTorch.

The model's inputs are the arguments that are not None, in order, then one for each piece of module
state. Its outputs are the results that are not None, tuples flattened, then the new state.
"""

import copy
import functools
import warnings

import numpy as np
import onnx
import onnxruntime as ort
import torch
from xdsl.context import Context

from xdsl_nn.dialects.diagnostics import DiagnosticWarning
from xdsl_nn.frontends import load
from xdsl_nn.targets.onnx import to_model_proto
from xdsl_nn.tools._examples import input_types_of
from xdsl_nn.transforms.torch_to_onnx import ConvertTorchToOnnxPass

TOLERANCES = {"float16": 1e-2, "float32": 1e-4, "float64": 1e-5}


def signature(value):
    """What one exported model is fixed to: dtypes, ranks, and which arguments are None."""
    if isinstance(value, torch.Tensor):
        return value.dtype, value.dim()
    if isinstance(value, list | tuple):
        parts = tuple(map(signature, value))
        return parts if isinstance(value, tuple) else frozenset(parts)
    return type(value)


def by_signature(examples):
    groups = {}
    for example in map(tuple, examples):
        groups.setdefault(signature(example), []).append(example)
    return list(groups.values())


def leaves(value):
    if isinstance(value, tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item)
    elif value is not None:
        yield value


def export(source, examples=(), input_types=None):
    """The checked `ModelProto` for anything that `load` takes."""
    module = load(source)
    if input_types is None:
        input_types = input_types_of(examples, module)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DiagnosticWarning)
        ConvertTorchToOnnxPass(tuple(input_types)).apply(Context(), module)
        module.verify()
        model = to_model_proto(module)
    onnx.checker.check_model(with_output_shapes(model), full_check=True)
    return model


def with_output_shapes(model):
    """A copy for the checker, which wants a shape even of an output whose rank varies."""
    filled = copy.deepcopy(model)
    for output in filled.graph.output:
        if output.type.HasField("tensor_type"):
            output.type.tensor_type.shape.SetInParent()
    return filled


def session(model):
    options = ort.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    return ort.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])


def _feed(value, onnx_type):
    element = onnx_type.rstrip(")").rpartition("(")[2]
    dtype = {"float": "float32", "double": "float64", "string": object}.get(element, element)
    if "seq(" in onnx_type:
        return [np.array(np.asarray(item), dtype) for item in value]
    return None if value is None else np.array(np.asarray(value), dtype)


def assert_same(want, got):
    if isinstance(want, list | tuple):
        assert len(want) == len(got), f"expected {len(want)} values, got {len(got)}"
        for pair in zip(want, got):
            assert_same(*pair)
        return
    got = np.asarray(got)
    want = want.detach().numpy() if isinstance(want, torch.Tensor) else np.asarray(want)
    assert (want.dtype, want.shape) == (got.dtype, got.shape), (
        f"expected {want.dtype}{list(want.shape)}, got {got.dtype}{list(got.shape)}"
    )
    tolerance = TOLERANCES.get(got.dtype.name)
    if tolerance is None:
        np.testing.assert_array_equal(got, want)
    else:
        np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance)


def _assert_declared_shapes(runner, outputs):
    for declared, value in zip(runner.get_outputs(), outputs):
        if isinstance(value, np.ndarray) and declared.shape:
            assert len(declared.shape) == value.ndim, f"{declared.shape} is not {value.shape}"
            assert all(a == b for a, b in zip(declared.shape, value.shape) if isinstance(a, int))


def run(runner, values):
    """The outputs for one value to each input; None leaves an optional one empty."""
    feeds = {i.name: _feed(v, i.type) for i, v in zip(runner.get_inputs(), values, strict=True)}
    outputs = runner.run(None, {name: value for name, value in feeds.items() if value is not None})
    _assert_declared_shapes(runner, outputs)
    return outputs


def _part(holder, name):
    return holder[int(name)] if isinstance(holder, tuple) else getattr(holder, name)


def judge(model, reference, examples):
    """Assert that `model` gives what `reference` does on `examples`, taken in order."""
    runner = session(model)
    inputs = runner.get_inputs()
    given = len(list(leaves(tuple(examples[0]))))
    state = [
        copy.deepcopy(functools.reduce(_part, item.name.split("."), reference))
        for item in inputs[given:]
    ]
    for example in examples:
        outputs = run(runner, [*leaves(tuple(example)), *state])
        split = len(outputs) - len(state)
        results, state = [o for o in outputs[:split] if o is not None], outputs[split:]
        with torch.no_grad(), torch.jit.optimized_execution(False):
            assert_same(list(leaves(reference(*copy.deepcopy(example)))), results)
