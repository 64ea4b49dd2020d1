"""Models with an old size in their constants: repaired, warned of, or refused."""

import re
import warnings

import numpy as np
import onnx
import pytest

pytest.importorskip("onnxruntime")

from support.onnx_runs import apply, read, rewrite, run
from xdsl_nn.dialects.diagnostics import DiagnosticWarning, PassDiagnostic
from xdsl_nn.targets.mlir import mlir_text

FUNCTION = """<domain: "local", opset_import: ["" : 18]>
Rows (v) => (r) { s = Constant <value_ints = [$B, -1]> ()  r = Reshape (v, s) }"""


def model(body, batch=1, shape="$B,4,6"):
    """`$B` is the batch size, `[1,2]` after a comma is a constant, and `y` is the output."""
    stored = {}

    def constant(match):
        items = match[1].replace("$B", str(batch))
        stored[f"int64[{items.count(',') + 1}] c{len(stored)} = {{{items}}}"] = None
        return f", c{len(stored) - 1}"

    nodes = re.sub(r", \[([-\d$B,]+)\]", constant, body)
    text = f"""<ir_version: 10, opset_import: ["" : 18, "local" : 1, "custom" : 1]>
        model (float[{shape}] x) => (float[] y) <{", ".join([*stored, "int64 three = {3}"])}> {{
          {nodes}
        }} {FUNCTION * ("Rows" in body)}"""
    proto = onnx.parser.parse_model(text.replace("$B", str(batch)))
    return onnx.shape_inference.infer_shapes(proto)


ZEROS = "s = Concat <axis = 0> (e, [$B,4,6])  zeros = ConstantOfShape (s)"
EMPTY = "e = Constant <value = int64[0] {}> ()  "
REPAIRED = {
    "flatten": "y = Reshape (x, [$B,-1])",
    "heads": "y = Reshape (x, [$B,4,2,3])",
    "merged": "m = Reshape (x, [-1,6])  s = Softmax (m)  y = Reshape (s, [$B,24])",
    "batch second": """t = Transpose <perm = [1,0,2]> (x)  m = Reshape (t, [-1,6])  s = Softmax (m)
        b = Reshape (s, [4,$B,6])  y = Transpose <perm = [1,0,2]> (b)""",
    "partly computed": """n = Shape <start = 1, end = 2> (x)
        s = Concat <axis = 0> (e, [$B], n, [2,3])  y = Reshape (x, s)""",
    "token": """one = Constant <value = float[1,1,6] {1,2,3,4,5,6}> ()
        token = Expand (one, [$B,1,6])  y = Concat <axis = 1> (token, x)""",
    "broadcast": f"{ZEROS}  y = Add (x, zeros)",
    "expand": "u = Unsqueeze (x, [1])  y = Expand (u, [$B,2,4,6])",
    "resize": 'y = Resize (x, "", "", [$B,4,12])',
    "function": "y = local.Rows (x)",
    "recurrent": """t = Transpose <perm = [1,0,2]> (x)  half = Constant <value_float = 0.5> ()
        w = Expand (half, [1,2,6])  r = Expand (half, [1,2,2])  h = Expand (half, [1,$B,2])
        all, last = RNN <hidden_size = 2> (t, w, r, "", "", h)  y = Squeeze (last, [0])""",
    "einsum": f"""{ZEROS}  p = Einsum <equation = "b...w,b...w->b..."> (x, zeros)
        q = ReduceSum <keepdims = 0> (x, [2])  y = Concat <axis = 1> (q, p)""",
    "lengths": """all = Expand (three, [$B])
        y = ReverseSequence <batch_axis = 0, time_axis = 1> (x, all)""",
    "grid": """half = Constant <value_float = 0.5> ()  grid = Expand (half, [$B,1,1,2])
        image = Unsqueeze (x, [1])  y = GridSample (image, grid)""",
    "branch": f"""{ZEROS}  m = ReduceMax <keepdims = 0> (zeros)  r = RandomUniformLike (m)
        on = Less (m, r)
        y = If (on) <then_branch = a () => (float[$B,24] p) {{ p = Reshape (x, [$B,24]) }},
                     else_branch = b () => (float[$B,24] q) {{ q = Reshape (zeros, [$B,24]) }}>""",
    "loop": f"""{ZEROS}
        y = Loop (three, "", zeros) <
          body = b (int64 i, bool c, float[$B,4,6] h) => (bool d, float[$B,4,6] n) {{
          d = Identity (c)  both = Concat <axis = 2> (h, x)  pairs = Reshape (both, [$B,4,2,6])
          n = ReduceSum <keepdims = 0> (pairs, [2]) }}>""",
    "scan": """half = Constant <value_float = 0.5> ()  first = Expand (half, [$B,6])
        y = Scan (first, x) <num_scan_inputs = 1, scan_input_axes = [1],
          body = b (float[$B,6] h, float[$B,6] row) => (float[$B,6] n) { n = Add (h, row) }>""",
}


@pytest.mark.parametrize(("old", "new"), [(1, 6), (1, "n"), (2, 6), (2, "n")])
@pytest.mark.parametrize("name", REPAIRED)
def test_each_sample_gets_what_it_did(name, old, new):
    before = model(EMPTY + REPAIRED[name], old)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        after = rewrite(before, f"resize-inputs{{batch={new}}}")
    onnx.checker.check_model(after, full_check=True)
    x = np.random.default_rng(0).standard_normal((6, 4, 6), np.float32)
    expected = np.concatenate([run(before, {"x": part})[0] for part in np.split(x, 6 // old)])
    np.testing.assert_allclose(run(after, {"x": x})[0], expected, rtol=1e-5, strict=True)
    declared = after.graph.output[0].type.tensor_type.shape.dim[0]
    assert (declared.dim_value or declared.dim_param) == new


def test_an_image_size_is_followed():
    after = rewrite(model("y = Reshape (x, [1,2,2,6])"), 'resize-inputs{inputs="x:[1,4,width]"}')
    assert run(after, {"x": np.zeros((1, 4, 9), np.float32)})[0].shape == (1, 2, 2, 9)


def test_functions_stay_unless_something_is_repaired():
    after = rewrite(model("y = local.Rows (x)"), 'resize-inputs{inputs="x:[1,4,9]"}')
    assert [function.name for function in after.functions] == ["Rows"]
    assert run(after, {"x": np.zeros((1, 4, 9), np.float32)})[0].shape == (1, 36)


def test_a_branch_that_the_sizes_rule_out_goes():
    body = """n = Shape <start = 2> (x)  single = Equal (n, [1])
        y = If (single) <then_branch = a () => (float[] p) { p = Squeeze (x, [2]) },
                         else_branch = b () => (float[] q) { q = Identity (x) }>"""
    after = rewrite(model(body, shape="1,4,n"), 'resize-inputs{sizes="n=6"}')
    assert run(after, {"x": np.zeros((1, 4, 6), np.float32)})[0].shape == (1, 4, 6)


RNN = """half = Constant <value_float = 0.5> ()  w = Expand (half, [1,2,6])
    r = Expand (half, [1,2,2])  y = RNN <hidden_size = 2> (x, w, r"""


def test_an_input_may_have_its_time_first():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        after = rewrite(model(RNN + ")", shape="4,1,6"), 'resize-inputs{inputs="x:[t,n,6]"}')
    assert run(after, {"x": np.zeros((7, 3, 6), np.float32)})[0].shape == (7, 1, 3, 2)


@pytest.mark.parametrize(("size", "options"), [("n", 'sizes="n=3"'), (0, 'inputs="x:[3]"')])
def test_a_size_that_is_only_declared_is_not_fixed(size, options):
    """onnxruntime would fold the `Shape`."""
    before = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["" : 18]>
        model (float[{size}] x) => (int64[1] y) <float[{size}] u> {{
          u = Unique (x)  y = Shape (u) }}""")
    (declared,) = rewrite(before, f"resize-inputs{{{options}}}").graph.value_info
    assert not declared.type.tensor_type.shape.dim[0].HasField("dim_value")


def test_a_target_that_is_an_input_is_warned_of():
    before = model("y = Reshape (x, [1,-1])")
    before.graph.input.append(onnx.helper.make_tensor_value_info("c0", onnx.TensorProto.INT64, [2]))
    with pytest.warns(DiagnosticWarning, match="'c0' .* run freeze-initializers first"):
        rewrite(before, "resize-inputs{batch=2}")


def test_no_size_is_followed_in_the_oldest_opsets():
    before = """<ir_version: 3, opset_import: ["" : 4]>
        model (float[1,4] x) => (float[1,4] y) { y = Reshape <shape = [1, -1]> (x) }"""
    with pytest.raises(PassDiagnostic, match="opset 4 is too old"):
        rewrite(before, "resize-inputs{batch=2}")


RAMP = "k = Constant <value = float[6] {1,2,3,4,5,6}> ()  "
WIDER, NARROWER = 'inputs="x:[1,4,8]"', 'inputs="x:[1,4,1]"'
UNPOOL = "y = MaxUnpool <kernel_shape = [1]> (p, i, [1,4,6])"
REFUSED = [
    ("y = Reshape (x, [1,4,2,3])", WIDER, "spreads a size that changes from 6 to 8"),
    (RAMP + "y = Add (x, k)", NARROWER, "but axis 0 of 'k' stays 6"),
    (RAMP + "y = MatMul (x, k)", 'inputs="x:[1,4,n]"', "cannot run on the new sizes"),
    (RAMP + "y = LayerNormalization (x, k)", WIDER, "has fixed weights"),
    ("y = Slice (x, [0], [1], [0])", "batch=2", "ends at the old end"),
    ("y, z = Split <axis = 2> (x, [2,4])", WIDER, "cuts fixed parts"),
    ("y = Gather (x, [0])", "batch=2", "has indices for only the old part"),
    ("y = Gather <axis = 2> (x, [3])", NARROWER, "has an index beyond"),
    (RAMP + 'y = Einsum <equation = "bij,j->bi"> (x, k)', WIDER, "but axis 0 of 'k' stays 6"),
    (
        RAMP + "w = Expand (k, [4,1,6])  y = ConvTranspose <output_shape = [11]> (x, w)",
        WIDER,
        "fixed",
    ),
    ("p, i = MaxPool <kernel_shape = [1]> (x)  " + UNPOOL, WIDER, "has a fixed output_shape"),
    ("y, i = TopK (x, [3])", NARROWER, "takes 3 of"),
    ("y = Squeeze (x)", "batch=n", "names no axes"),
    ("y = Squeeze (x, [0])", "batch=n", "cannot run on the new sizes"),
    ("y = MaxPool <kernel_shape = [3]> (x)", NARROWER, "too small"),
    ("m = Reshape (x, [4,6])  y = Softmax <axis = 0> (m)", "batch=2", "depend on the others"),
    ("m = Reshape (x, [1,1,24])  y = Softmax <axis = 0> (m)", "batch=2", "depend on the others"),
]


@pytest.mark.parametrize(("body", "options", "cause"), REFUSED)
def test_refusals_change_nothing(body, options, cause):
    module = read(model(body))
    text = mlir_text(module)
    with pytest.raises(PassDiagnostic, match=cause) as refusal:
        apply(module, f"resize-inputs{{{options}}}")
    assert "that gives 'y'" in refusal.value.message
    assert mlir_text(module) == text


COUNTED = """y = Loop (three, "", x) <body = b (int64 i, bool c, float[] h) => (bool d, float[] n) {
    d = Identity (c)  n = Neg (h) }>"""
FAILING_BRANCH = """m = ReduceMax <keepdims = 0> (x)  on = Cast <to = 9> (m)
    y = If (on) <then_branch = a () => (float[] p) { p = Reshape (x, [24]) },
                 else_branch = b () => (float[] q) { q = Reshape (x, [-1]) }>"""
FOUR = "four = Constant <value = int32[1] {4}> ()  "
DOUBTED = [
    ("y = ReduceMean (x)", "1,4,6", "batch=2", "may depend on the others"),
    ("y = Reshape (x, [1,4,-1,3])", "1,4,6", 'inputs="x:[1,4,9]"', "only the one given as -1"),
    ('y = Resize (x, "", "", [1,4,12])', "1,4,6", WIDER, "still gives 12"),
    ("y = MaxPool <kernel_shape = [6]> (x)", "1,4,6", WIDER, "no longer covers all"),
    ("y = Gather <axis = 2> (x, [5])", "1,4,6", WIDER, "may stand for the end"),
    ("y = Slice (x, [0], [7], [2])", "1,4,6", WIDER, "takes no more than 7"),
    ("o = custom.Odd (x)  y = Reshape (o, [1,-1])", "1,4,6", "batch=2", "may hold an old size"),
    ("y, i = TopK (x, [6])", "1,4,6", WIDER, "no longer takes all"),
    ("y = ReverseSequence (x, [4])", "4,1,6", 'inputs="x:[5,1,6]"', "fixed sequence_lens"),
    (f'{FOUR}{RNN}, "", four)', "4,1,6", 'inputs="x:[5,1,6]"', "fixed sequence_lens"),
    (RNN + ")", "4,1,6", "batch=5", "may depend on the others"),
    (COUNTED, "1,4,3", WIDER, "runs 3 times"),
    (f"{EMPTY}{ZEROS}  y = Neg (zeros)", "1,4,6", "batch=2", "still starts with a size of 1"),
    (FAILING_BRANCH, "1,4,n", 'sizes="n=8"', "its region can no longer run"),
]


@pytest.mark.parametrize(("body", "shape", "options", "doubt"), DOUBTED)
def test_warnings(body, shape, options, doubt):
    with pytest.warns(DiagnosticWarning, match=doubt):
        rewrite(model(body, shape=shape), f"resize-inputs{{{options}}}")
