"""Generated ONNX models with control flow through the passes that edit a model."""

import random
import warnings
from functools import cache

import numpy as np
import onnx
import pytest

pytest.importorskip("onnxruntime")

from support import nested_models
from support.choices import from_seed
from support.onnx_runs import rewrite, same, session
from xdsl_nn.dialects.diagnostics import PassDiagnostic

FEEDS = nested_models.feeds()
SEEDS = [*range(30), *(pytest.param(seed, marks=pytest.mark.fuzz) for seed in range(30, 400))]


@cache
def generated(seed):
    return onnx.parser.parse_model(from_seed(nested_models.model, seed)[0])


def edited(model, pipeline):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        result = rewrite(model, pipeline)
    onnx.checker.check_model(result, full_check=True)
    return result


def outputs(model, feeds):
    runner, names = session(model), {value.name for value in model.graph.input}
    return [runner.run(None, {k: v for k, v in feed.items() if k in names}) for feed in feeds]


def copy_of(model):
    return onnx.ModelProto.FromString(model.SerializeToString())


def assert_close(expected, actual):
    if isinstance(expected, list):
        for pair in zip(expected, actual, strict=True):
            assert_close(*pair)
    else:
        np.testing.assert_allclose(actual, expected, rtol=4e-3, strict=True)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_parts_of_a_model_give_what_it_does(seed):
    model, chance = generated(seed), random.Random(seed)
    names = [name for node in model.graph.node for name in node.output]
    cut = chance.sample(names, min(2, len(names)))
    probed = copy_of(model)
    del probed.graph.output[:]
    probed.graph.output.extend(onnx.ValueInfoProto(name=name) for name in cut)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        head = rewrite(model, f"extract-graph{{outputs={','.join(cut)}}}")
        tail = rewrite(model, f"extract-graph{{inputs={','.join(cut)}}}")
    for part in () if any("checker" in str(w.message) for w in caught) else (head, tail):
        onnx.checker.check_model(part, full_check=True)
    middle = outputs(head, FEEDS)
    assert same(outputs(probed, FEEDS), middle)
    feeds = [feed | dict(zip(cut, values)) for feed, values in zip(FEEDS, middle)]
    assert same(outputs(model, FEEDS), outputs(tail, feeds))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_size_is_fixed_and_freed_again(seed):
    model = generated(seed)
    fixed = edited(model, 'resize-inputs{sizes="N=4"}')
    assert same(outputs(model, FEEDS[1:2]), outputs(fixed, FEEDS[1:2]))
    has_same_branches = str(fixed).count('"If"') == str(model).count('"If"')
    try:
        freed = edited(fixed, 'resize-inputs{inputs="t:[rows,3]"}')
    except PassDiagnostic as refusal:
        assert "changes from" in refusal.message
        return
    feeds = FEEDS if has_same_branches else FEEDS[1:2]
    assert same(outputs(model, feeds), outputs(freed, feeds))


@pytest.mark.parametrize("seed", SEEDS)
def test_frozen_and_stripped(seed):
    model, feeds = generated(seed), [feed for feed in FEEDS if "bias" not in feed]
    result = edited(model, "freeze-initializers,strip-metadata")
    assert "bias" not in [value.name for value in result.graph.input]
    assert same(outputs(model, feeds), outputs(result, feeds))


@pytest.mark.parametrize("seed", SEEDS)
def test_float16(seed):
    model = generated(seed)
    result = edited(model, "convert-to-float16")
    assert (result.graph.input, result.graph.output) == (model.graph.input, model.graph.output)
    assert_close(outputs(model, FEEDS), outputs(result, FEEDS))
