"""Each inferred dtype, rank, size and value of a generated model is what onnxruntime finds."""

import itertools

import pytest

pytest.importorskip("onnxruntime")

from support import onnx_sweep
from support.onnx_operator_cases import GENERATORS
from xdsl_nn.analysis.facts.onnx.evaluation import EXACT, RELABELLING
from xdsl_nn.analysis.facts.onnx.inference import TRUSTED
from xdsl_nn.analysis.facts.onnx.rules import RULES
from xdsl_nn.analysis.facts.onnx.sequences import CONTAINER_RULES
from xdsl_nn.analysis.facts.onnx.size_tensors import FOLLOWED

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

CHAINS = ["moving_trial", "arithmetic_trial", "sequence_trial", "body_trial"]
INTRICATE = {
    *("Reshape", "Squeeze", "Slice", "Concat", "Split", "Pad", "Range", "Einsum", "Resize"),
    *("Conv", "ConvTranspose", "MaxPool", "AveragePool"),
}
DATA_DEPENDENT = {"NonZero", "Compress", "Unique", "NonMaxSuppression"}


def judged(trials, count):
    """The facts of the first `count` trials that onnxruntime runs."""
    found = map(onnx_sweep.judge, itertools.islice(trials, 20 * count))
    facts = list(itertools.islice(filter(None, found), count))
    assert len(facts) == count
    return facts


def operator_trials(name):
    return (onnx_sweep.operator_trial(name, seed) for seed in itertools.count())


def has_full_sizes(known):
    shape = getattr(known, "shape", None)
    return shape is not None and all(type(dim) is int for dim in shape)


def test_everything_that_is_believed_is_swept():
    believed = {*RULES, *TRUSTED, *EXACT, *RELABELLING, *FOLLOWED}
    assert believed <= {f"onnx::{name}" for name in GENERATORS}
    trials = filter(onnx_sweep.Trial.run, map(onnx_sweep.sequence_trial, range(40)))
    used = {f"onnx::{node.op_type}" for trial in trials for node in trial.nodes}
    assert used >= CONTAINER_RULES.keys()


@pytest.mark.parametrize("name", GENERATORS)
def test_operator(name):
    facts = judged(operator_trials(name), 12 if name in INTRICATE else 2)
    # Knowing nothing would pass the sweep too.
    assert name in DATA_DEPENDENT or any(has_full_sizes(found["static"][0]) for found in facts)


@pytest.mark.parametrize("chain", CHAINS)
def test_chain(chain):
    judged(map(getattr(onnx_sweep, chain), itertools.count()), 25)


@pytest.mark.fuzz
@pytest.mark.parametrize("name", GENERATORS)
def test_operator_at_length(name):
    judged(operator_trials(name), 500 if name in INTRICATE else 40)


@pytest.mark.fuzz
@pytest.mark.parametrize("chain", CHAINS)
def test_chain_at_length(chain):
    judged(map(getattr(onnx_sweep, chain), itertools.count()), 800)
