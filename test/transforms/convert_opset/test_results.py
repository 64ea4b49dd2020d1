"""A model gives the same results in onnxruntime after `convert-opset`, or is refused."""

import collections
import itertools
import warnings

import numpy as np
import onnx
import pytest

pytest.importorskip("onnxruntime")

from support import onnx_judge, onnx_sweep
from support.onnx_operator_cases import GENERATORS
from support.onnx_runs import CASES, apply, is_valid, node_test_feed, node_tests, read, rewrite, run
from xdsl_nn.dialects.diagnostics import PassDiagnostic

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

TARGETS = (13, 17, 21, 28)
STYLES = ("static", "static", "mixed")
CHANGED = {
    *("Clip", "DFT", "Gelu", "GridSample", "Hardmax", "HardSwish", "LayerNormalization", "Pad"),
    *("ReduceL1", "ReduceMax", "ReduceSum", "Reshape", "Resize", "RoiAlign", "Shape", "Slice"),
    *("Softmax", "Split", "TopK", "Trilu", "Unsqueeze", "Add", "Relu", "CastLike", "MaxPool"),
}
UNSTEADY = {"LeakyRelu", "Mish", "PRelu", "QLinearMatMul"}
"""onnxruntime has their doubles at only one opset, or leaves the product of nothing unset."""
RANDOM = ("Bernoulli", "Multinomial", "Random", "Dropout")


def assert_close(expected, actual):
    if isinstance(expected, list):
        for pair in zip(expected, actual, strict=True):
            assert_close(*pair)
    elif isinstance(expected, np.ndarray) and expected.dtype.kind == "f":
        tolerance = 1e-2 if expected.itemsize == 2 else 1e-4
        np.testing.assert_allclose(actual, expected, tolerance, tolerance / 10, strict=True)
    else:
        np.testing.assert_equal(actual, expected, strict=True)


def verdict(model, feed, expected, target):
    try:
        with warnings.catch_warnings(record=True) as warned:
            warnings.simplefilter("always")
            converted = rewrite(model, f"convert-opset{{opset={target}}}")
    except PassDiagnostic:
        return "refused"
    assert {entry.domain: entry.version for entry in converted.opset_import}[""] == target
    if is_valid(model):
        onnx.checker.check_model(converted, full_check=True)
    if any("only below opset" in str(each.message) for each in warned):
        return "no kernel"
    actual = run(converted, {v.name: feed[v.name] for v in converted.graph.input if v.name in feed})
    if not any(name.encode() in model.SerializeToString() for name in RANDOM):
        assert_close(expected, actual)
    return "right"


def outputs_or_none(model, feed):
    try:
        return run(model, feed)
    except Exception:  # onnxruntime raises many unrelated types.
        return None


def is_undefined(trial):
    """With an empty tensor, onnxruntime overlooks what ONNX forbids, or leaves a product unset."""
    (node,), operands = trial.nodes, list(trial.feed.values())
    attrs = {attribute.name: attribute.i for attribute in node.attribute}
    if node.op_type == "MatMulInteger":
        return operands[0].shape[-1] == 0
    if node.op_type == "Concat":
        return len({tuple(np.delete(x.shape, attrs["axis"])) for x in operands}) > 1
    return bool(attrs.get("allowzero")) and {0, -1} <= set(operands[1].tolist())


def sweep(name, count):
    verdicts = collections.Counter()
    trials = (onnx_sweep.operator_trial(name, seed) for seed in range(20 * count))
    runnable = (trial for trial in trials if trial.run() is not None and not is_undefined(trial))
    for trial, style in zip(itertools.islice(runnable, count), itertools.cycle(STYLES)):
        told = onnx_sweep.disclose(trial, style)
        model = trial.model(told.shapes, told.stored)
        expected = onnx_sweep.outputs_of(model, trial.feed)
        for target in TARGETS if expected is not None else ():
            try:
                verdicts[verdict(model, trial.feed, expected, target)] += 1
            except Exception as error:
                shapes = [value.shape for value in trial.feed.values()]
                error.add_note(f"to opset {target}, with {shapes}:\n{onnx.printer.to_text(model)}")
                raise
    assert verdicts["right"]


@pytest.mark.parametrize("name", sorted(CHANGED))
def test_operator(name):
    sweep(name, 8)


@pytest.mark.fuzz
@pytest.mark.parametrize("name", sorted(GENERATORS.keys() - UNSTEADY))
def test_operator_at_length(name):
    sweep(name, 40)


@pytest.mark.fuzz
def test_node_tests():
    verdicts = collections.Counter()
    for case in node_tests():
        feed, nodes = node_test_feed(case), case.model.graph.node
        is_standard = any(not entry.domain for entry in case.model.opset_import)
        # onnxruntime's Attention reports masked scores as the lowest float, and ONNX's as -inf.
        if "expanded" in case.name or "qk_matmul" in case.name or not (is_standard and nodes):
            continue
        if (expected := outputs_or_none(case.model, feed)) is not None:
            verdicts.update(verdict(case.model, feed, expected, target) for target in TARGETS)
    assert verdicts["right"] > 4000


@pytest.mark.parametrize("case", CASES, ids=lambda path: path.stem)
def test_models_with_regions_and_functions(case):
    model = onnx_judge.load(case)
    for feed in onnx_judge.runs(case)[:2]:
        assert verdict(model, feed, run(model, feed), 21) == "right"
        verdict(model, feed, run(model, feed), 13)


def test_a_refusal_changes_nothing():
    module = read("""<ir_version: 10, opset_import: ["" : 21]> g (int32[2] x) => (int32[2] y)
        { a = Shape <start = 0, end = 1> (x)  y = BitwiseNot (x) }""")
    before = str(module)
    with pytest.raises(PassDiagnostic, match="opset 13 cannot express onnx::BitwiseNot"):
        apply(module, "convert-opset{opset=13}")
    assert str(module) == before
