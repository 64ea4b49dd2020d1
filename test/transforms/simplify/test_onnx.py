"""ONNX models, run in onnxruntime before and after `nn-optimize`."""

import subprocess
import sys

import numpy as np
import onnx
import pytest

pytest.importorskip("onnxruntime")

from xdsl.context import Context
from xdsl.transforms.canonicalize import CanonicalizePass

from support import models, onnx_judge, onnx_programs
from support.onnx_runs import CASES, node_test_faults, read, rewrite, same, session
from xdsl_nn.targets.onnx import to_model_proto
from xdsl_nn.tools.universe import UNIVERSE
from xdsl_nn.transforms.simplify import PATTERN_NAMES

HEADER = '<ir_version: 10, opset_import: ["" : 21]>\n'


def optimized(source, pipeline="nn-optimize"):
    model = rewrite(source, pipeline)
    assert rewrite(model, pipeline).SerializeToString() == model.SerializeToString()
    return model


def kinds(model):
    return sorted(node.op_type for node in onnx_judge._all_nodes(model))


def assert_same_outputs(before, after, feeds):
    onnx.checker.check_model(after, full_check=True)
    old, new = session(before), session(after)
    for feed in feeds:
        assert same(old.run(None, feed), new.run(None, feed))


@pytest.mark.parametrize("case", CASES, ids=lambda path: path.stem)
def test_cases(case):
    assert onnx_judge.judge(case, optimized(case)) == ""
    for pipeline in ("nn-simplify", "nn-simplify{only=cse,dce}"):
        assert onnx_judge.judge(case, rewrite(case, pipeline)) == ""


@pytest.mark.fuzz
def test_node_tests():
    faults, ran = node_test_faults("nn-optimize")
    assert faults == {}
    assert ran > 1000


@pytest.mark.parametrize("seed", range(60))
def test_random_programs(seed):
    before = onnx.parser.parse_model(onnx_programs.program(seed))
    assert_same_outputs(before, optimized(before), onnx_programs.feeds())


@pytest.mark.parametrize("choice", ["only", "skip"])
@pytest.mark.parametrize("name", PATTERN_NAMES)
def test_patterns_are_independent(name, choice):
    for seed in range(100, 103):
        before = onnx.parser.parse_model(onnx_programs.program(seed))
        after = rewrite(before, f"nn-simplify{{{choice}={name}}}")
        assert_same_outputs(before, after, onnx_programs.feeds())


def floats(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape) - 2


# Each model, inputs for it, and the nodes that must be left.
EXAMPLES = {
    "reshape_copies_sizes": (
        """g (float[B,T,4] x) => (float[B,T,2,2] y) <int64[2] tail = {2, 2}> {
          head = Shape <end = 2> (x)
          target = Concat <axis = 0> (head, tail)
          y = Reshape (x, target)
        }""",
        [{"x": floats(2, 3, 4)}, {"x": floats(0, 3, 4)}],
        ["Reshape"],
    ),
    "computed_zero_copies_a_size": (
        """g (float[A,B] x, float[C] z) => (int64[2] s) <int64[1] zero = {0}> {
          head = Shape (z)
          target = Concat <axis = 0> (head, zero)
          y = Reshape (x, target)
          s = Shape (y)
        }""",
        [{"x": floats(2, 3), "z": floats(2)}, {"x": floats(2, 3), "z": floats(0)}],
        ["Concat", "Reshape", "Shape", "Shape"],
    ),
    "stale_sizes": (
        """g (float[N,2] x) => (int64[2] s) <float[1,2] y> {
          y = Neg (x)
          s = Shape (y)
        }""",
        [{"x": floats(3, 2)}],
        ["Neg", "Shape"],
    ),
    "rest_of_an_empty_batch": (
        """g (float[N,M,4] x) => (float[?,?] y) <int64[1] rest = {-1}> {
          head = Shape <end = 1> (x)
          target = Concat <axis = 0> (head, rest)
          y = Reshape <allowzero = 1> (x, target)
        }""",
        [{"x": floats(0, 2, 4)}, {"x": floats(3, 2, 4)}],
        ["Concat", "Reshape", "Shape"],
    ),
    "divisor_that_folds_to_zero": (
        """g (bool c, int64[1] x) => (int64[1] y) <int64[1] three = {3}> {
          y = If (c) <
            then_branch = t () => (int64[1] a) { gap = Sub (three, three) a = Div (x, gap) },
            else_branch = e () => (int64[1] b) { b = Neg (x) }
          >
        }""",
        [{"c": np.array(False), "x": np.array([4])}],
        ["Div", "Identity", "If", "Neg"],
    ),
    "branch_that_cannot_fit": (
        """g (bool c, float[2] x, float[3] z) => (float[2] y) <bool yes = {1}> {
          w = If (yes) <
            then_branch = t () => (float[3] a) { a = Neg (z) },
            else_branch = e () => (float[2] b) { b = Neg (x) }
          >
          y = If (c) <
            then_branch = t () => (float[2] p) { p = Add (x, w) },
            else_branch = e () => (float[2] q) { q = Abs (x) }
          >
        }""",
        [{"c": np.array(False), "x": floats(2), "z": floats(3)}],
        ["Abs"],
    ),
    "rank_decided_by_a_later_operator": (
        """g (float[N,2,T] x) => (float[N,1] y, int64 rank)
            <int64[1] last = {-1}, int64[1] one = {1}, float[2,1] w = {1, 2}> {
          t = Shape <start = 2> (x)
          c = Equal (t, one)
          v = If (c) <
            then_branch = t () => (float[N,2] a) { a = Squeeze (x, last) },
            else_branch = e () => (float[N,2,T] b) { b = Identity (x) }
          >
          s = Shape (v)
          rank = Size (s)
          y = Gemm (v, w)
        }""",
        [{"x": floats(3, 2, 1)}],
        ["Equal", "Gemm", "Identity", "If", "Shape", "Squeeze"],
    ),
    "invariant_that_may_fail": (
        """g (int64 n, int64 k, float[2] x) => (float y) <bool go = {1}, float zero = {0}> {
          y = Loop (n, go, zero) <body = b (int64 i, bool ci, float v) => (bool co, float w) {
            co = Identity (ci)
            item = Gather (x, k)
            w = Add (v, item)
          }>
        }""",
        [{"n": np.array(n), "k": np.array(k), "x": floats(2)} for n, k in ((0, 7), (2, 0))],
        ["Add", "Gather", "Loop"],
    ),
    "no_turns_keep_the_scanned_shape": (
        """g (int64 n, float[2] x) => (float[?,2] s) <bool go = {1}> {
          s = Loop (n, go) <body = b (int64 i, bool ci) => (bool co, float[2] e) {
            co = Identity (ci)
            e = Identity (x)
          }>
        }""",
        [{"n": np.array(n), "x": floats(2)} for n in (0, 2)],
        ["Identity", "Loop"],
    ),
    "quantized_pair": (
        """g (float[2] x) => (float[2] y) <float[2] w = {0.3, 1.7}, float s = {0.5}> {
          q = QuantizeLinear (w, s)
          d = DequantizeLinear (q, s)
          y = Add (x, d)
        }""",
        [{"x": floats(2)}],
        ["Add", "DequantizeLinear", "QuantizeLinear"],
    ),
}


@pytest.mark.parametrize("name", EXAMPLES)
def test_examples(name):
    text, feeds, expected = EXAMPLES[name]
    before = onnx.parser.parse_model(HEADER + text)
    after = optimized(before)
    assert_same_outputs(before, after, feeds)
    assert kinds(after) == expected


def test_large_weight_is_folded_only_if_it_dies():
    def transposed(outputs):
        text = f"g () => ({outputs}) {{ t = Transpose (w) }}"
        model = onnx.parser.parse_model(HEADER + text)
        model.graph.initializer.append(onnx.numpy_helper.from_array(floats(40, 30), "w"))
        after = optimized(model)
        assert_same_outputs(model, after, [{}])
        return kinds(after)

    assert transposed("float[30,40] t") == []
    assert transposed("float[30,40] t, float[40,30] w") == ["Transpose"]


def test_fold_limit():
    text = HEADER + "g () => (float[1000] y) <int64[1] n = {1000}> { y = ConstantOfShape (n) }"
    assert kinds(rewrite(text, "nn-optimize")) == ["ConstantOfShape"]
    assert kinds(rewrite(text, "nn-optimize{fold-limit=4000}")) == []


def test_fold_limit_bounds_the_whole_model():
    count = 50
    fills = "".join(
        f"y{k} = ConstantOfShape <value = float[1] {{{k}}}> (n)\n" for k in range(count)
    )
    outputs = ", ".join(f"float[250] y{k}" for k in range(count))
    before = onnx.parser.parse_model(
        f"{HEADER}g () => ({outputs}) <int64[1] n = {{250}}> {{{fills}}}"
    )
    for limit, folded in ((1024, 1), (10_000, 10)):
        after = rewrite(before, f"nn-optimize{{fold-limit={limit}}}")
        assert len(after.graph.node) == count - folded
        assert after.ByteSize() <= before.ByteSize() + limit
        assert_same_outputs(before, after, [{}])


def test_stated_sizes_decide_a_branch():
    (case,) = (path for path in CASES if path.stem == "fold_if_symbolic")
    after = rewrite(case, 'nn-optimize{input-types="x:f32[1,2]"}')
    assert kinds(after) == ["Neg"]
    assert after.graph.output[0].type.tensor_type.shape.dim[0].dim_value == 1


@pytest.mark.models
@pytest.mark.parametrize(("name", "most"), [("silero", 92), ("minilm", 323), ("piper", 2100)])
def test_real_models(name, most):
    exact = optimized(models.path(name), "nn-optimize{skip=fuse}")
    assert_same_outputs(models.path(name), exact, models.feeds(name))
    after = optimized(models.path(name))
    for feed in models.feeds(name):
        for want, got in zip(*(session(model).run(None, feed) for model in (exact, after))):
            np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-4)
    assert onnx_judge.count(after) <= most


def canonicalized(model):
    module = read(model)
    UNIVERSE.all_dialects["nn"]()
    CanonicalizePass().apply(Context(), module)
    module.verify()
    return to_model_proto(module)


@pytest.mark.parametrize("seed", range(200, 210))
def test_stock_canonicalize(seed):
    before = onnx.parser.parse_model(onnx_programs.program(seed))
    after = canonicalized(before)
    assert_same_outputs(before, after, onnx_programs.feeds())
    assert onnx_judge.count(after) < onnx_judge.count(before)


@pytest.mark.parametrize("name", EXAMPLES)
def test_stock_canonicalize_on_examples(name):
    text, feeds, _ = EXAMPLES[name]
    before = onnx.parser.parse_model(HEADER + text)
    assert_same_outputs(before, canonicalized(before), feeds)


def test_ordinary_operators_need_no_onnx_package(tmp_path):
    onnx.save(onnx.parser.parse_model(onnx_programs.program(0)), tmp_path / "in.onnx")
    script = """if True:
        import sys
        from xdsl_nn.frontends import load
        from xdsl_nn.transforms.simplify import SimplifyPass
        SimplifyPass().apply(None, load("in.onnx"))
        assert "onnx" not in sys.modules
    """
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def test_merging_and_pruning_import_no_inference(tmp_path):
    onnx.save(onnx.parser.parse_model(onnx_programs.program(0)), tmp_path / "in.onnx")
    script = """if True:
        import sys
        from xdsl_nn.frontends import load
        from xdsl_nn.transforms.simplify import SimplifyPass
        SimplifyPass(only=("cse", "dce")).apply(None, load("in.onnx"))
        assert not {"onnx", "numpy", "xdsl_nn.analysis.facts.flow"} & sys.modules.keys()
    """
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
