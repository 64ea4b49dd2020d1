"""`nn-optimize` fuses layers rightly, and takes apart none that onnxruntime would have fused."""

import itertools
import logging
import random
import subprocess
import sys

import numpy as np
import onnx
import pytest

pytest.importorskip("onnxruntime")

from support import layered_models, models, onnx_sweep
from support.choices import from_seed
from support.onnx_operator_cases import GENERATORS, ints
from support.onnx_runs import rewrite, same, session
from support.runtime_fusions import kinds, kinds_at_run_time, kinds_for_transformers, lost_fusions
from xdsl_nn.transforms.simplify import _idioms

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def outputs(model):
    runner = session(model, repacks=False)
    return [runner.run(None, feed)[0] for feed in layered_models.feeds()]


def lost_in_generated_model(seed):
    before, _ = from_seed(layered_models.model, seed)
    after, exact = rewrite(before, "nn-optimize"), rewrite(before, "nn-optimize{skip=fuse}")
    onnx.checker.check_model(after, full_check=True)
    expected = outputs(before)
    assert same(expected, outputs(exact))
    for want, got in zip(expected, outputs(after)):
        np.testing.assert_allclose(got, want, rtol=0, atol=1e-5 * np.abs(want).max())
    return lost_fusions(kinds_at_run_time(before), kinds_at_run_time(after))


def lost_by_seed(seeds):
    return {seed: lost for seed in seeds if (lost := lost_in_generated_model(seed))}


def test_generated_models():
    assert lost_by_seed(range(80)) == {}


@pytest.mark.fuzz
def test_generated_models_at_length():
    assert lost_by_seed(range(80, 2000)) == {}


def test_a_lost_fusion_is_noticed(monkeypatch):
    monkeypatch.setattr(_idioms, "_FORMS", {})
    assert any(map(lost_in_generated_model, range(80)))


@pytest.mark.parametrize("seed", range(8))
def test_attention_is_still_fused(seed, caplog):
    pytest.importorskip("torch")
    caplog.set_level(logging.ERROR)
    layers = layered_models.Layers(random.Random(seed).choice, opset=14)
    before = layers.model(
        "tokens", lambda: layers.attention(layers.gelu(layers.attention("tokens")))
    )
    for model in (before, rewrite(before, "nn-optimize")):
        fused = kinds_for_transformers(model, layered_models.HEADS, layers.width)
        assert (fused["Attention"], fused["Gelu"], fused["ReduceMean"]) == (2, 1, 0)


@pytest.mark.models
def test_minilm_is_fused_as_before():
    before = onnx.load(models.path("minilm"))
    after = rewrite(models.path("minilm"), "nn-optimize")
    assert lost_fusions(kinds_at_run_time(before), kinds_at_run_time(after)) == {}
    fused = kinds_for_transformers(after, 12, 384)
    assert (fused["Attention"], fused["EmbedLayerNormalization"]) == (6, 1)
    assert (fused["SkipLayerNormalization"], fused["BiasGelu"]) == (12, 6)


def _quantized_layer(source, name, after="Identity"):
    """The stored operands, which are equal for all names, and the nodes."""
    weight, scale = ",".join(str(n % 7) for n in range(1024)), ",".join(["0.5"] * 32)
    stored = f"int8[32,32] w{name} = {{{weight}}}, float[32] s{name} = {{{scale}}}"
    nodes = f"""t{name} = Transpose (w{name})  d{name} = DequantizeLinear (t{name}, s{name})
        i{name} = Identity (d{name})  p{name} = MatMul ({source}, i{name})
        {name} = {after} (p{name})"""
    return stored, nodes


def _subgraph(signature, name, after):
    stored, nodes = _quantized_layer("h" if "h" in signature else "x", name, after)
    return f"{signature} float[n,32] {name}) <{stored}> {{ {nodes} }}"


_TIED = [_quantized_layer("x", "a", "Relu"), _quantized_layer("a", "y", "Tanh")]
PACKED = {
    "tied": (", ".join(stored for stored, _ in _TIED), " ".join(nodes for _, nodes in _TIED)),
    "branches": (
        "int64 unused = {0}",
        f"""y = If (on) <then_branch = {_subgraph("yes () => (", "a", "Relu")},
                         else_branch = {_subgraph("no () => (", "b", "Tanh")}>""",
    ),
    "loop": (
        "int64 turns = {2}",
        f"""y = Loop (turns, on, x) <body =
            {_subgraph("b (int64 i, bool c, float[n,32] h) => (bool c,", "a", "Tanh")}>""",
    ),
}


@pytest.mark.parametrize("pipeline", ["nn-optimize", "nn-simplify,lift-constants"])
@pytest.mark.parametrize("name", PACKED)
def test_a_quantized_weight_stays_with_its_product(name, pipeline):
    stored, nodes = PACKED[name]
    before = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["" : 21]>
        model (float[n,32] x, bool on) => (float[n,32] y) <{stored}> {{ {nodes} }}""")
    after = rewrite(before, pipeline)
    assert lost_fusions(kinds_at_run_time(before), kinds_at_run_time(after)) == {}


LAYERS = ("Conv", "ConvTranspose", "Gemm", "MatMul", "MaxPool", "AveragePool")


def _padded(trial, x):
    """A `Pad` that gives the shape of `x`."""
    draw = trial.draw
    pads = [draw.one(0, 1, 2) * (axis > 1 or draw.random() < 0.03) for axis in range(x.ndim)] * 2
    pads = [min(draw.one(pad, 0), max(n - 1, 0) // 2) for pad, n in zip(pads, x.shape * 2)]
    inner = x[tuple(slice(a, n - b) for n, a, b in zip(x.shape, pads, pads[x.ndim :]))]
    source = trial.add(draw.one("Relu", "Neg"), [inner])
    filler, mode = draw.one(0.0, 0.0, 0.0, -np.inf, 1.0), draw.one(*["constant"] * 5, "edge")
    if draw.opset < 11:
        return trial.add("Pad", [source], {"pads": pads, "value": filler, "mode": mode})
    given = np.array(filler, x.dtype) if filler or draw.random() < 0.5 else None
    return trial.add("Pad", [source, ints(pads), given], {"mode": mode})


def layer_trial(name, seed):
    """A layer with odd attributes, perhaps after a `Pad`, and arithmetic that may fuse or not."""
    trial = onnx_sweep.Trial(f"{name}{seed}", (9, 11, 13, 15, 19, 22)[seed % 6])
    draw = trial.draw
    (x, *weights), attrs, *_ = GENERATORS[name](draw)
    if name == "MatMul" and seed % 3:
        x, weights = draw.array([draw.size(), 3], x.dtype), [draw.array([3, draw.size()], x.dtype)]
    is_padded = x.ndim > 2 and name != "MatMul" and (name.endswith("Pool") or draw.random() < 0.4)
    trial.add(name, [_padded(trial, x) if is_padded else x, *weights], attrs)
    if (results := trial.run()) is None or (y := results[-1]).dtype.kind != "f" or y.ndim < 2:
        return None
    for kind in draw.choices(
        ["BatchNormalization", "Add", "Sub", "Mul", "Div"], k=draw.randint(1, 3)
    ):
        if kind == "BatchNormalization":
            parts = [draw.array(y.shape[1:2], y.dtype, 0.5, 2) for _ in range(4)]
            trial.add(kind, [trial.outputs[-1], *parts], draw.some(epsilon=0.25))
        else:
            by_channel = [y.shape[1], *[1] * (y.ndim - 2)]
            shape = draw.one([], by_channel, [1, *by_channel], y.shape[-1:], [1, 1, *by_channel])
            operands = [trial.outputs[-1], draw.array(shape, y.dtype, 0.5, 2)]
            trial.add(kind, operands[:: 1 if kind == "Div" else draw.one(1, 1, -1)])
    return trial


def fuses_rightly(trial):
    """Whether anything was fused. A wrong result raises."""
    first, *stored = trial.feed
    shapes = {first: trial.feed[first].shape}
    before = trial.model(shapes, stored, trial.outputs[-1:])
    if (expected := onnx_sweep.outputs_of(before, trial.feed)) is None:
        return False
    # Given nothing to read, some kernels leave their results unset.
    is_set = all(value.size for value in trial.feed.values())
    after, (want,) = rewrite(before, "nn-optimize"), expected
    (got,) = session(after).run(None, {first: trial.feed[first]})
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    if is_set:
        largest = np.abs(want[np.isfinite(want)]).max(initial=10)
        error = 30 * np.finfo(want.dtype).eps * largest
        np.testing.assert_allclose(got, want, rtol=0, atol=max(error, 1e-6))
    return len(after.graph.node) < len(before.graph.node)


def fused_among(name, count):
    trials = filter(None, (layer_trial(name, seed) for seed in itertools.count()))
    return sum(map(fuses_rightly, itertools.islice(trials, count)))


@pytest.mark.parametrize("name", LAYERS)
def test_layers(name):
    assert fused_among(name, 40) > 0


@pytest.mark.fuzz
@pytest.mark.parametrize("name", LAYERS)
def test_layers_at_length(name):
    assert fused_among(name, 1000) > 100


def stack_of_layers(count, width):
    layers = layered_models.Layers(lambda options: options[0], width=width)

    def fill():
        x = "rows"
        for index in range(count):
            x = layers.op("Gemm", x, np.eye(width, k=index, dtype=np.float32))
            x = layers.op("Relu", layers.op("Mul", layers.op("Mul", x, 3.0), 0.5))
        return x

    return layers.model("rows", fill)


def test_fused_weights_pass_through_memory_one_by_one(tmp_path):
    count, width = 24, 512
    onnx.save(stack_of_layers(count, width), tmp_path / "in.onnx", save_as_external_data=True)
    script = """if True:
        import tracemalloc, numpy, onnx
        from xdsl_nn.frontends import load
        from xdsl_nn.targets import save
        from xdsl_nn.tools import run_passes
        def optimize():
            run_passes(module := load("in.onnx"), "nn-optimize")
            save(module, "out.onnx")
        optimize()
        tracemalloc.start()
        optimize()
        print(tracemalloc.get_traced_memory()[1])
    """
    peak = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)
    assert int(peak) < 4 * width**2 * count / 3
    after = onnx.load(tmp_path / "out.onnx")
    assert kinds(after) == {"Gemm": count, "Relu": count}
    assert {onnx.numpy_helper.to_array(w).max() for w in after.graph.initializer} == {1.5}
