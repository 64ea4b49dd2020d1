"""Stored `.mlir` files can still be written to their source formats, and compute what they did."""

from pathlib import Path

import numpy as np
import onnx
import pytest

from xdsl_nn.frontends import load
from xdsl_nn.targets import save

V1 = Path(__file__).parent / "Inputs" / "v1"


def written(name, path):
    save(load(V1 / name), path)
    return str(path)


def test_a_scripted_module_keeps_its_state_sharing_and_code(tmp_path):
    torch = pytest.importorskip("torch")
    module = torch.jit.load(written("scripted.mlir", tmp_path / "m.pt"))
    for values, calls in ([5.5, 12.5], 1), ([9.5, 21.5], 2):
        result, count = module(torch.ones(2))
        assert (result.tolist(), count) == (values, calls)
    assert module.first.weight.data_ptr() == module.second.weight.data_ptr()
    assert (module.table, module.sizes, module.column.stride()) == ({"bias": 0.5}, [2], (2,))
    module.column.fill_(7)
    assert module.corner().item() == 7


def test_a_frozen_module_starts_from_its_initial_state(tmp_path):
    torch = pytest.importorskip("torch")
    module = torch.jit.load(written("frozen.mlir", tmp_path / "m.pt"))
    (first, _), total, calls = module(torch.ones(2))
    (second, _), total, calls = module(torch.ones(2), None, total, calls)
    assert (first.tolist(), second.tolist()) == ([5.5, 12.5], [9.5, 21.5])
    assert (total.tolist(), calls) == ([8, 18], 2)


def test_an_onnx_model_keeps_its_metadata(tmp_path):
    model = onnx.load(written("model.mlir", tmp_path / "m.onnx"))
    onnx.checker.check_model(model, full_check=True)
    assert (model.producer_name, model.model_version, model.doc_string) == ("tests", 2, "A model.")
    assert {entry.key: entry.value for entry in model.metadata_props} == {"licence": "none"}
    assert (model.graph.name, model.graph.input[0].doc_string) == ("model", "The rows.")
    assert (model.graph.node[0].name, model.graph.node[0].doc_string) == ("scan", "Running sums.")


@pytest.mark.parametrize(("flag", "y"), [(True, [30, 42]), (False, [-10, -14])])
def test_an_onnx_model_runs_with_the_weight_from_its_side_file(tmp_path, flag, y):
    onnxruntime = pytest.importorskip("onnxruntime")
    session = onnxruntime.InferenceSession(written("model.mlir", tmp_path / "m.onnx"))
    feed = {"x": np.ones((2, 2), "f4"), "n": np.array(2), "flag": np.array(flag)}
    results = [array.tolist() for array in session.run(None, feed)]
    assert results == [y, [[-5, -7], [-10, -14]], [[1.5, 2.5], [2.5, 3.5]], 299]
