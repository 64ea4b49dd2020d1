"""onnxruntime gives the same results before and after the pass."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import pytest

from xdsl_nn.frontends import load
from xdsl_nn.targets import save


def run(path, feed):
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    return ort.InferenceSession(path, options).run(None, feed)


@pytest.mark.parametrize(("case", "left"), [("branches", 0), ("kept", 7)])
def test_results(case, left, tmp_path):
    before, after = tmp_path / "before.onnx", tmp_path / "after.onnx"
    save(load(Path(__file__).with_name(f"{case}.onnxtxt")), before)
    xdsl_opt, target = Path(sys.executable).with_name("xdsl-opt"), f'onnx{{path="{after}"}}'
    subprocess.run([xdsl_opt, before, "-p", "fold-batchnorm,dce", "-t", target], check=True)

    onnx.checker.check_model(after, full_check=True)
    assert str(onnx.load(after)).count("BatchNormalization") == left
    x = np.random.default_rng(0).normal(size=(1, 2, 4)).astype(np.float32)
    for on in (True, False):
        feed = {"on": np.array(on), "x": x}
        for want, got in zip(run(before, feed), run(after, feed), strict=True):
            np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-6)
