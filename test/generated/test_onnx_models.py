"""Generated ONNX models through random passes. `fuzz.py` is the long run."""

import pytest

pytest.importorskip("onnxruntime")

from hypothesis import given

from support.choices import from_seed, quick, shrink, strategy
from support.onnx_trials import onnx_case, onnx_trial
from support.planted import first_noticed, swapping, widening


@quick(120)
@given(strategy(onnx_case))
def test_random_passes(case):
    assert onnx_trial(case) == "right"


@pytest.mark.parametrize(
    "fault",
    [
        swapping("onnx::Add", "onnx::Sub"),
        swapping("onnx::Add", "onnx::Sub", only_in_else=True),
        widening,
    ],
    ids=["operator", "one branch", "dtype"],
)
def test_planted_faults_are_caught(fault):
    assert first_noticed(onnx_case, onnx_trial, fault) is not None


def test_shrinking_a_seed():
    cases = (from_seed(onnx_case, seed) for seed in range(100))
    case, recording = next(found for found in cases if "Scan(" in found[0].source)
    small = shrink(onnx_case, recording, lambda smaller: "Scan(" in smaller.source)
    assert "Scan(" in small.source
    assert len(small.source) < len(case.source)
