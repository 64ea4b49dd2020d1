"""Generated modules with state, through each pass that knows of it. `fuzz.py` is the long run."""

from functools import partial

import pytest

pytest.importorskip("torch")
pytest.importorskip("onnxruntime")

import torch

from support.choices import from_seed
from support.module_trials import EXPORT, module_case, module_trial
from support.planted import forgetting_state, skipping
from xdsl_nn.analysis.aliases import observers, permissions
from xdsl_nn.analysis.attributes.sharing import ModuleState


@pytest.fixture(autouse=True)
def _one_thread():
    """On tensors this small, threads only wait for each other."""
    count = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(count)


def outcomes(seeds, trial=module_trial):
    return (trial(from_seed(module_case, seed)[0]) for seed in seeds)


def test_modules():
    found = list(outcomes(range(40)))
    unshared = [outcome for outcome in found if "(shared)" not in outcome]
    others = [outcome for outcome in unshared if not outcome.startswith("right")]
    assert len(unshared) > 20 and len(others) <= 2, others


@pytest.mark.parametrize(
    ("step", "fault"),
    [
        ("fix-inplace", forgetting_state),
        ("fix-inplace", skipping("aten::copy_")),
        ("nn-freeze", skipping("aten::neg", "aten::neg_", "aten::relu", "aten::relu_")),
        (EXPORT, skipping("onnx::ScatterND")),
    ],
    ids=["store", "write-back", "frozen", "exported"],
)
def test_planted_faults_are_caught(step, fault):
    with pytest.raises(AssertionError):
        all(outcomes(range(40), partial(module_trial, plant=fault, steps=[step])))


def test_sharing_that_is_not_refused_is_caught(monkeypatch):
    monkeypatch.setattr(ModuleState, "require_apart", lambda self, frozen: None)
    cases = (from_seed(module_case, seed)[0] for seed in range(1000))
    with pytest.raises(AssertionError):
        all(module_trial(c, steps=["fix-inplace"]) for c in cases if c.model.sharing == "shared")


def test_strides_that_a_store_loses_are_caught(monkeypatch):
    for module in (observers, permissions):
        monkeypatch.setattr(module, "stores", lambda aliases: ())
    cases = (from_seed(module_case, seed)[0] for seed in range(1000))
    with pytest.raises(AssertionError):
        all(module_trial(c, steps=["nn-optimize"]) for c in cases if "stride(" in str(c))
