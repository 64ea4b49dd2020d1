"""xDSL's own passes, equality saturation among them, judged in the real runtimes."""

import subprocess
from pathlib import Path

import pytest

pytest.importorskip("onnxruntime")

from support import nested_models, onnx_judge, onnx_runs
from support.choices import from_seed
from support.onnx_trials import onnx_trial
from support.pages import this_environment
from support.trials import FROM_SCF, TO_SCF, VERIFY, Case
from xdsl_nn.targets.mlir import mlir_text
from xdsl_nn.targets.onnx import to_model_proto
from xdsl_nn.tools import run_passes

SEEDS = pytest.mark.parametrize(
    "seeds", [range(12), pytest.param(range(12, 150), marks=pytest.mark.fuzz)]
)
HOISTING = TO_SCF, "licm", "control-flow-hoist", "cse", "canonicalize", "dce", FROM_SCF


@pytest.fixture(scope="module")
def saturate(tmp_path_factory):
    rules = Path(__file__).parent / "Inputs" / "rules.mlir"
    matcher = tmp_path_factory.mktemp("rules") / "matcher.mlir"
    lower = "convert-pdl-to-pdl-interp{convert-individually=true}"
    lower += ",convert-pdl-interp-to-eqsat-pdl-interp"
    command = ["xdsl-opt", rules, "-p", lower, "-o", matcher]
    subprocess.run(command, env=this_environment(), check=True)
    return (
        f'convert-nn-to-func,eqsat-create-eclasses,apply-eqsat-pdl-interp{{pdl_interp_file="{matcher}"}},'
        "eqsat-add-costs{default=1},eqsat-extract,convert-func-to-nn"
    )


@pytest.mark.parametrize("path", onnx_runs.CASES, ids=lambda path: path.stem)
def test_a_model_comes_back_whole_and_saturates_right(path, saturate):
    module = onnx_runs.read(path)
    before = mlir_text(module)
    onnx_runs.apply(module, "convert-nn-to-func,convert-func-to-nn")
    assert mlir_text(module) == before
    run_passes(module, f"infer-types,{saturate}")
    module.verify()
    assert onnx_judge.judge(path, to_model_proto(module)) == ""


def assert_mostly_run(outcomes):
    assert not [outcome for outcome in outcomes if outcome.startswith("refused")]
    assert sum(outcome.startswith("right") for outcome in outcomes) > len(outcomes) / 2


@SEEDS
def test_generated_onnx(seeds, saturate):
    sources = [from_seed(nested_models.model, seed)[0] for seed in seeds]
    assert_mostly_run([onnx_trial(Case(s, ("infer-types", saturate, VERIFY))) for s in sources])


@SEEDS
@pytest.mark.parametrize("first", [(), ("fix-inplace{inputs=copy-back}",)])
@pytest.mark.parametrize("job", ["saturate", "hoist"])
def test_generated_torchscript(job, first, seeds, saturate):
    pytest.importorskip("torch")
    from support import programs
    from support.torch_trials import torch_trial

    steps = *first, *(HOISTING if job == "hoist" else [saturate]), VERIFY
    sources = [from_seed(lambda pick: programs.program(pick, ["t_()"]), seed)[0] for seed in seeds]
    assert_mostly_run([torch_trial(Case(source, steps)) for source in sources])
