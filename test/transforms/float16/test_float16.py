"""Numbers that float16 cannot hold.

onnxruntime keeps float32 between operators on the CPU, so onnx's own evaluator judges too.
"""

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

pytest.importorskip("onnxruntime")

from support.onnx_runs import rewrite, run
from xdsl_nn.dialects.diagnostics import DiagnosticWarning
from xdsl_nn.frontends import load
from xdsl_nn.targets import save
from xdsl_nn.tools import check, run_passes

X = np.float32([[0, 0, 0, 0], [300, -500, 2, 1], [1, 2, 3, 4]])


def model(body, constants="", output="float[3,4] y"):
    """`h` is the result of a layer, which must be converted whatever follows it."""
    unit = ",".join(map(str, np.eye(4).ravel()))
    stored = ", ".join(filter(None, (f"float[4,4] w = {{{unit}}}", constants)))
    return onnx.parser.parse_model(
        f"""<ir_version: 10, opset_import: ["" : 18, "custom" : 1]>
        model (float[3,4] x) => ({output}) <{stored}> {{ h = MatMul (x, w)  {body} }}"""
    )


def dtypes_of(converted, op_type):
    graph = onnx.shape_inference.infer_shapes(converted).graph
    known = {v.name: v.type.tensor_type.elem_type for v in (*graph.value_info, *graph.output)}
    nodes = [node for node in graph.node if node.op_type == op_type]
    return [onnx.helper.tensor_dtype_to_np_dtype(known[node.output[0]]).name for node in nodes]


LAST_LAYER = "  y = MatMul (r, w)"
RANGES = {
    "mask": (
        "off = Less (h, one)  m = Cast <to = 1> (off)  b = Mul (m, low)  s = Add (h, b)"
        "  r = Softmax (s)",
        "float one = {1}, float low = {-3.4e38}",
    ),
    "filled mask": (
        "n = Shape (h)  b = ConstantOfShape <value = float[1] {-1e9}> (n)  off = Less (h, one)"
        "  s = Where (off, b, h)  r = Softmax (s)",
        "float one = {1}",
    ),
    "epsilon": (
        "q = Mul (h, h)  v = ReduceMean (q, last)  e = Add (v, eps)  d = Sqrt (e)  r = Div (h, d)",
        "float eps = {1e-20}, int64[1] last = {-1}",
    ),
    "cast epsilon": (
        "eps = CastLike (wide, h)  a = Abs (h)  d = Max (a, eps)  r = Div (h, d)",
        "double wide = {1e-12}",
    ),
    "logarithm": ("a = Relu (h)  c = Clip (a, eps)  r = Log (c)", "float eps = {1e-10}"),
    "no limit": ("r = Clip (h, zero, high)", "float zero = {0}, float high = {3.4e38}"),
    "up and down": ("u = Mul (h, k)  a = Relu (u)  r = Div (a, k)", "float k = {1e6}"),
    "down and up": ("u = Div (h, k)  a = Relu (u)  r = Mul (a, k)", "float k = {1e12}"),
    "count": (
        "z = NonZero (h)  n = Size (z)  many = Mul (n, k)  f = Cast <to = 1> (many)"
        "  q = Mul (h, f)  r = Div (q, f)",
        "int64 k = {10000}",
    ),
    "positions": ("a = Add (h, p)  r = Sin (a)", "float[4] p = {4097, 4099, 5001, 7}"),
    "sum": (
        "few = Min (h, limit)  e = Exp (few)  t = ReduceSum (e)  r = Div (e, t)",
        "float limit = {20}",
    ),
}


@pytest.mark.parametrize("name", RANGES)
def test_results_stay_and_layers_are_converted(name):
    body, constants = RANGES[name]
    before = model(body + LAST_LAYER, constants)
    after = rewrite(before, "convert-to-float16")
    onnx.checker.check_model(after, full_check=True)
    (expected,) = run(before, {"x": X})
    for (actual,) in (run(after, {"x": X}), ReferenceEvaluator(after).run(None, {"x": X})):
        np.testing.assert_allclose(actual, expected, rtol=4e-3, atol=1e-4, strict=True)
    first, last = dtypes_of(after, "MatMul")
    assert first == "float16"
    assert last == "float16" or name in ("up and down", "down and up")
    made_by_casts = {node.output[0] for node in after.graph.node if node.op_type == "Cast"}
    assert not any(n.op_type == "Cast" and n.input[0] in made_by_casts for n in after.graph.node)


def test_sizes_that_are_computed_in_floats_stay_exact():
    body = """n = Size (h)  f = Cast <to = 1> (n)  m = Mul (f, k)  scaled = Add (m, h)
        whole = Floor (scaled)  y = Cast <to = 7> (whole)"""
    before = model(body, "float k = {341.75}", "int64[3,4] y")
    after = rewrite(before, "convert-to-float16")
    np.testing.assert_equal(ReferenceEvaluator(after).run(None, {"x": X}), run(before, {"x": X}))


def test_a_floor_that_is_an_attribute_stays():
    before = model("a = Relu (h)  c = Clip <min = 1e-10> (a)  y = Log (c)")
    before.opset_import[0].version = 10
    after = rewrite(before, "convert-to-float16")
    assert dtypes_of(after, "Clip") + dtypes_of(after, "Log") == ["float32", "float32"]


@pytest.mark.parametrize(
    ("variance", "epsilon", "dtype"),
    [(1e-8, 1e-5, "float16"), (1e-8, 1e-12, "float32"), (1e5, 1e-5, "float32")],
)
def test_a_variance_matters_to_its_batch_norm_alone(variance, epsilon, dtype):
    before = f"""<ir_version: 10, opset_import: ["" : 18]>
        model (float[9,9] x) => (float[9,9] y)
          <float[9] p = {{{"1," * 8}1}}, float[9] v = {{{"1," * 8}{variance}}}> {{
          n = BatchNormalization <epsilon = {epsilon}> (x, p, p, p, v)  y = MatMul (n, n) }}"""
    after = rewrite(before, "convert-to-float16")
    assert dtypes_of(after, "BatchNormalization") + dtypes_of(after, "MatMul") == [dtype, "float16"]


def test_a_counter_keeps_counting():
    body = """y = Loop (turns, "", zero) <body = b (int64 i, bool c, float t) => (bool d, float n) {
        d = Identity (c)  n = Add (t, one) }>"""
    before = model(body, "int64 turns = {3000}, float zero = {0}, float one = {1}", "float y")
    assert run(rewrite(before, "convert-to-float16"), {"x": X}) == [3000]


def test_quantized_groups_and_custom_operators_stay():
    body = """q = QuantizeLinear (x, k)  d = DequantizeLinear (q, k)  g = Gemm (d, w)
        y = custom.Odd (g, h)"""
    after = rewrite(model(body, "float k = {0.5}"), "convert-to-float16")
    assert dtypes_of(after, "Gemm") == ["float32"]
    assert list(after.graph.node[-1].input) == ["g", "h_f32"]


def two_layers(inputs=""):
    proto = onnx.parser.parse_model(
        f"""<ir_version: 10, opset_import: ["" : 18]>
        model (float[n,64] x{inputs}) => (float[n,64] y) {{ h = MatMul (x, w)  y = Gemm (h, w) }}"""
    )
    weights = np.random.default_rng(0).standard_normal((64, 64), np.float32) / 8
    proto.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    return proto


def test_a_shared_weight_is_stored_once_and_stays_exact():
    before = two_layers()
    after = rewrite(before, "convert-to-float16{keep=Gemm}")
    assert after.graph.initializer == before.graph.initializer
    assert (dtypes_of(after, "MatMul"), dtypes_of(after, "Gemm")) == (["float16"], ["float32"])


def test_weights_in_a_file_are_halved_and_pass_the_check(tmp_path):
    source, target = tmp_path / "full.onnx", tmp_path / "half.onnx"
    onnx.save(two_layers(), source, save_as_external_data=True, location="full.data")
    assert check(source, "convert-to-float16", tolerance=1e-2).complete
    module = load(source)
    run_passes(module, "convert-to-float16")
    save(module, target)
    (weight,) = onnx.load(target).graph.initializer
    expected = onnx.numpy_helper.to_array(two_layers().graph.initializer[0]).astype(np.float16)
    np.testing.assert_array_equal(onnx.numpy_helper.to_array(weight), expected, strict=True)


def test_weights_that_are_inputs_are_warned_of():
    with pytest.warns(DiagnosticWarning, match="freeze-initializers"):
        rewrite(two_layers(", float[64,64] w"), "convert-to-float16")
