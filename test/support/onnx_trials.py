"""Generated ONNX models through random passes, judged by onnxruntime."""

import numpy as np
import onnx

from xdsl_nn.targets.onnx import to_model_proto

from . import nested_models
from .onnx_runs import read, session
from .trials import Case, Invalid, slow_steps, some_passes, transformed, trial

FEEDS = nested_models.feeds()


def onnx_case(pick):
    steps = some_passes(pick, 1, 3, ["fix-inplace"]) + slow_steps(pick)
    return Case(nested_models.model(pick), tuple(steps))


def _assert_equal(expected, actual):
    if isinstance(expected, list):
        assert isinstance(actual, list)
        assert len(expected) == len(actual)
        for pair in zip(expected, actual):
            _assert_equal(*pair)
    elif (expected.dtype, expected.shape, expected.tobytes()) != (
        actual.dtype,
        actual.shape,
        actual.tobytes(),
    ):
        np.testing.assert_allclose(actual, expected, rtol=1e-6, strict=True)


def _interface(model):
    return [[value.name for value in values] for values in (model.graph.input, model.graph.output)]


@trial
def onnx_trial(case, plant):
    before = onnx.parser.parse_model(case.source)
    try:
        onnx.checker.check_model(before, full_check=True)
        runner = session(before)
        expected = [runner.run(None, feed) for feed in FEEDS]
    except Exception as error:  # onnxruntime raises many unrelated types.
        raise Invalid(str(error).rpartition(" : ")[2]) from None
    after = to_model_proto(transformed(read(before), case.steps, plant))
    onnx.checker.check_model(after, full_check=True)
    assert _interface(after) == _interface(before)
    runner = session(after)
    _assert_equal(expected, [runner.run(None, feed) for feed in FEEDS])
