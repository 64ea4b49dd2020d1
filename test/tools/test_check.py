"""`--check` on ONNX models, with faults planted by passes and in the reader."""

import numpy as np
import onnx
import pytest

pytest.importorskip("onnxruntime")

from support.onnx_runs import CASES
from support.planted import Planted, swapping
from xdsl_nn.dialects.diagnostics import CheckDiagnostic, InputDiagnostic
from xdsl_nn.frontends import load, loading
from xdsl_nn.targets.mlir import mlir_text
from xdsl_nn.tools import _nn_opt, check
from xdsl_nn.tools._check import candidate, checker
from xdsl_nn.tools._check.comparison import Comparison
from xdsl_nn.transforms.simplify import SimplifyPass

HEAD = '<ir_version: 10, opset_import: ["": 18]>\n'
BRANCHING = (
    HEAD
    + """g (float[N,3] x, int64 rate) => (float[N,3] y) <int64 usual = {16000}> {
  same = Equal(rate, usual)
  y = If(same) <
    then_branch = t () => (float[N,3] a) { a = Neg(x) },
    else_branch = e () => (float[N,3] b) { b = Relu(x) }>
}"""
)
WRONG_THEN = swapping("onnx::Neg", "onnx::Abs")


def test_every_branch_is_taken():
    report = check(BRANCHING, "nn-optimize")
    assert (report.complete, report.branches, report.missed) == (True, 2, ())
    assert str(report) == f"check passed: {report.runs} runs agreed, and took 2 of 2 branches"


def test_a_branch_that_never_ran_is_no_full_pass():
    example = {"x": np.ones((1, 3), np.float32), "rate": 8000}
    report = check(BRANCHING, [Planted(WRONG_THEN)], inputs=[example], runs=1)
    assert not report.complete
    summary, place = str(report).splitlines()
    assert summary == "check incomplete: 1 run agreed, but 1 of 2 branches never ran"
    assert place.endswith(": the then branch of 'y'")


def test_a_fault_in_one_branch_names_its_pass_and_leaves_the_module():
    module, bad = load(BRANCHING), Planted(WRONG_THEN)
    text = mlir_text(module)
    with pytest.raises(CheckDiagnostic, match=r"planted .*output\['y'\] differs in") as caught:
        check(module, [SimplifyPass(), bad, SimplifyPass()])
    assert caught.value.culprit is bad
    assert caught.value.inputs[0][1] == 16000
    assert mlir_text(module) == text


def test_examples_are_varied_to_reach_other_branches():
    with pytest.raises(CheckDiagnostic):
        check(BRANCHING, [Planted(WRONG_THEN)], inputs=[(np.ones((1, 3), np.float32), np.array(1))])


def test_a_result_that_does_not_load():
    with pytest.raises(CheckDiagnostic, match=r"planted .*does not load"):
        check(BRANCHING, [Planted(swapping("onnx::Neg", "onnx::Not"))])


def test_command_saves_the_inputs_and_writes_nothing(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    onnx.save(onnx.parser.parse_model(BRANCHING), "in.onnx")
    command = ["in.onnx", "-p", "nn-simplify", "-o", "out.onnx", "--check"]
    with monkeypatch.context() as patch:
        patch.setattr(SimplifyPass, "apply", lambda _, ctx, module: WRONG_THEN(module))
        assert _nn_opt.run(command) == 1
        first = capfd.readouterr().err
        assert first.startswith("in.onnx: error: check failed: nn-simplify changes")
        assert first.endswith("add --inputs out.mismatch.npz\n")
        assert sorted(path.name for path in tmp_path.iterdir()) == ["in.onnx", "out.mismatch.npz"]
        assert _nn_opt.run([*command, "--inputs", "out.mismatch.npz", "--check-runs", "1"]) == 1
        assert capfd.readouterr().err == first
    assert _nn_opt.run(command) == 0
    assert capfd.readouterr().err.startswith("check passed")
    assert (tmp_path / "out.onnx").exists()


def test_a_fault_of_the_reader_is_caught(monkeypatch):
    read = loading.read_as
    monkeypatch.setattr(
        loading,
        "read_as",
        lambda format, text, name: read(format, text.replace(b"Neg", b"Abs"), name),
    )
    with pytest.raises(CheckDiagnostic, match="reading and writing the model") as caught:
        check(BRANCHING, "nn-simplify")
    assert caught.value.culprit is None


def test_random_values_are_not_compared():
    report = check(HEAD + "g (float[3] x) => (float[3] y) { y = RandomUniformLike(x) }", "cse")
    assert not report.complete
    assert "values were not compared" in str(report)


def test_a_model_that_takes_no_made_up_input():
    text = HEAD + "g (float[N] x) => (float[7,11] y) <int64[2] s = {7,11}> { y = Reshape(x, s) }"
    with pytest.raises(InputDiagnostic, match=r"fails on all made-up inputs .*--check-input-types"):
        check(text, "")
    assert check(text, "", input_types="x:f32[77]").complete
    with pytest.raises(InputDiagnostic, match="fails on example 1"):
        check(text, "", inputs=[(np.ones(2, np.float32),)])


def test_endless_loops(monkeypatch):
    monkeypatch.setattr(checker, "_PATIENCE", 0.2)
    monkeypatch.setattr(candidate, "_LEAST_PATIENCE", 0.2)
    text = (
        HEAD
        + """g (bool c, float x) => (float y) {
      y = Loop("", c, x) <body = b (int64 i, bool go, float v) => (bool more, float w) {
        more = Identity(go)
        w = Neg(v)
      }>
    }"""
    )
    assert len(check(text, "", runs=2).missed) == 1
    with pytest.raises(CheckDiagnostic, match="a loop does not end"):
        check(text.replace("Identity", "Not"), [Planted(swapping("onnx::Not", "onnx::Identity"))])


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.stem)
def test_no_false_alarm(case, monkeypatch):
    monkeypatch.setattr(checker, "_PATIENCE", 2.0)
    report = check(case, "nn-optimize", runs=8)
    assert not [note for note in report.notes if "watched" in note]


@pytest.mark.parametrize(
    ("expected", "actual", "message"),
    [
        ([1.0, np.nan, np.inf], [1.0 + 1e-12, np.nan, np.inf], None),
        (
            [1.0, 2.0],
            [1.0, 2.5],
            "y differs in 1 of 2 elements, by up to 0.5: y[1] is 2.5, not 2.0",
        ),
        (1.0, np.nan, "y is nan, not 1.0"),
        (np.inf, -np.inf, "y is -inf, not inf"),
        ([1e30, 1.0, 1.0], [1e30, 1.0, 2.0], "y[2] is 2.0"),
        (2**62, 2**62 + 1, "1 of 1"),
        ([True], [False], "y[0] is False"),
        ([1.0], [[1.0]], "y is float64[1, 1], not float64[1]"),
        ([1.0], [1], "y is int64[1], not float64[1]"),
    ],
)
def test_comparison(expected, actual, message):
    found = Comparison().difference("y", np.array(expected), np.array(actual))
    assert found is None if message is None else message in found
