"""Generated TorchScript through random passes and the export. `fuzz.py` is the long run."""

import pytest

pytest.importorskip("torch")
pytest.importorskip("onnxruntime")

from hypothesis import given

from support.choices import quick, strategy
from support.planted import first_noticed, skipping, swapping, widening
from support.torch_trials import export_case, export_trial, torch_case, torch_trial


@pytest.mark.parametrize(
    ("generate", "trial", "count", "least_right"),
    [(torch_case, torch_trial, 120, 0.98), (export_case, export_trial, 60, 0.9)],
    ids=["passes", "export"],
)
def test_programs(generate, trial, count, least_right):
    outcomes = []

    @quick(count)
    @given(strategy(generate))
    def judge(case):
        outcomes.append(trial(case))

    judge()
    others = [outcome for outcome in outcomes if not outcome.startswith("right")]
    assert len(others) <= (1 - least_right) * len(outcomes), others


@pytest.mark.parametrize(
    "fault",
    [
        skipping("aten::copy_"),
        skipping("aten::select_scatter"),
        skipping("aten::type_as", "aten::to"),
        swapping("aten::mul", "aten::div", only_in_else=True),
    ],
    ids=["write-back to an input", "write-back to a base", "dtype", "one branch"],
)
def test_planted_faults_are_caught(fault):
    assert first_noticed(torch_case, torch_trial, fault) is not None


@pytest.mark.parametrize(
    "fault",
    [
        skipping("onnx::ScatterND"),
        widening,
        swapping("onnx::Add", "onnx::Sub", only_in_else=True),
    ],
    ids=["write-back", "dtype", "one branch"],
)
def test_planted_faults_in_the_export_are_caught(fault):
    assert first_noticed(export_case, export_trial, fault) is not None
