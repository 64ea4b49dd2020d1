"""Taking ONNX models through a pipeline in this process, and comparing them in onnxruntime."""

import functools
import warnings
from pathlib import Path

import numpy as np
import onnx
from xdsl.context import Context
from xdsl.dialects.builtin import Builtin
from xdsl.parser import Parser
from xdsl.passes import PassPipeline

from xdsl_nn.dialects.nn import NN
from xdsl_nn.frontends.onnx.reader import read_model
from xdsl_nn.targets.mlir import mlir_text
from xdsl_nn.targets.onnx import to_model_proto
from xdsl_nn.tools.universe import UNIVERSE

CASES = sorted(
    path
    for path in (Path(__file__).parents[1] / "Inputs" / "onnx").iterdir()
    if path.suffix in (".onnxtxt", ".textproto")
)
"""Small models, each with inputs for `onnx_judge.judge`."""


def parse_mlir(text, name="<text>"):
    context = Context()
    context.load_dialect(Builtin)
    context.load_dialect(NN)
    return Parser(context, text, name).parse_module()


def read(source):
    """A module from a path, a `ModelProto` or ONNX text."""
    if isinstance(source, Path):
        return read_model(source, str(source), source.suffix[1:])
    if isinstance(source, str):
        return read_model(source.encode(), "model.onnxtxt", "onnxtxt")
    return read_model(source, "model")


def apply(module, pipeline):
    for step in PassPipeline.parse_spec(UNIVERSE.all_passes, pipeline).passes if pipeline else ():
        step.apply(Context(), module)
        module.verify()
    return module


def rewrite(source, pipeline="", through_mlir=False):
    """The `ModelProto` that `pipeline` makes of `source`."""
    module = read(source)
    module.verify()
    if through_mlir:
        module = parse_mlir(mlir_text(module))
    return to_model_proto(apply(module, pipeline))


def session(model, repacks=True):
    """Whether onnxruntime repacks a weight, which changes last bits, depends on where it is."""
    import onnxruntime as ort

    ort.set_default_logger_severity(4)
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    options.add_session_config_entry("session.disable_prepacking", "0" if repacks else "1")
    source = str(model) if isinstance(model, Path) else model.SerializeToString()
    return ort.InferenceSession(source, options, providers=["CPUExecutionProvider"])


def run(model, feed):
    """The outputs of a `ModelProto` or a file."""
    return session(model).run(None, feed)


def same(a, b):
    """Whether two outputs are equal to the bit."""
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(map(same, a, b))
    if not (isinstance(a, np.ndarray) and isinstance(b, np.ndarray)):
        return type(a) is type(b) and a == b
    if (a.dtype, a.shape) != (b.dtype, b.shape):
        return False
    return a.tolist() == b.tolist() if a.dtype == object else a.tobytes() == b.tobytes()


def is_valid(model):
    try:
        onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError):
        return False
    return True


@functools.cache
def node_tests():
    """The test cases that the onnx package builds for its operators."""
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        return collect_testcases(None)


def node_test_feed(case):
    def plain(value):
        if isinstance(value, onnx.TensorProto):
            return onnx.numpy_helper.to_array(value)
        return np.asarray(value) if isinstance(value, np.generic) else value

    return {v.name: plain(x) for v, x in zip(case.model.graph.input, case.data_sets[0][0])}


@functools.cache
def _reference(index):
    """Whether the checker takes the case, its outputs if onnxruntime runs it, and if they vary."""
    case = node_tests()[index]
    try:
        runner = session(case.model)
        outputs, again = (
            runner.run(None, node_test_feed(case)),
            runner.run(None, node_test_feed(case)),
        )
    except Exception:  # onnxruntime raises many unrelated types.
        outputs = again = None
    return is_valid(case.model), outputs, not same(outputs, again)


def node_test_faults(pipeline="", through_mlir=False):
    """What `pipeline` breaks, by the name of the node test, and how many tests onnxruntime ran."""
    faults, ran = {}, 0
    for index, case in enumerate(node_tests()):
        valid, expected, is_random = _reference(index)
        try:
            model = rewrite(case.model, pipeline, through_mlir)
            if valid:
                onnx.checker.check_model(model, full_check=True)
            if expected is not None:
                ran += 1
                actual = run(model, node_test_feed(case))
                if is_random:
                    assert [(a.dtype, a.shape) for a in actual] == [
                        (e.dtype, e.shape) for e in expected
                    ], "other types"
                else:
                    assert same(expected, actual), "other values"
        except Exception as error:
            faults[case.name] = f"{type(error).__name__}: {error}"[:300]
    return faults, ran
