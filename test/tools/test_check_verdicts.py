"""`--check` on ONNX models that make a false pass, a false failure, or no answer likely."""

import itertools
import os
import signal

import numpy as np
import pytest

pytest.importorskip("onnxruntime")

from support.mutations import verdicts
from support.planted import Planted, skipping, swapping
from xdsl_nn.dialects import nn
from xdsl_nn.dialects.diagnostics import CheckDiagnostic, InputDiagnostic
from xdsl_nn.dialects.editing import ops_under
from xdsl_nn.tools import _nn_opt, check
from xdsl_nn.tools._check.onnx_runner import OnnxRunner

DROP_NEG = [Planted(skipping("onnx::Neg"))]


def model(graph):
    return f'<ir_version: 10, opset_import: ["" : 21]>\ng {graph}'


HIDDEN = {
    "beside a mask": """(float[8] x) => (float[8] y)
        <bool[8] m = {1,0,0,0,0,0,0,0}, float k = {-1e9}>
        { a = Neg (x)  y = Where (m, a, k) }""",
    "in small halves beside a mask": """(float16[8] x) => (float16[8] y)
        <bool[8] m = {1,1,1,1,0,0,0,0}, float k = {-6e4}, float s = {1e-4}> { a = Neg (x)
        hk = Cast <to = 10> (k)  hs = Cast <to = 10> (s)
        b = Mul (a, hs)  y = Where (m, b, hk) }""",
    "in tiny values beside a mask": """(float[8] x) => (float[8] y)
        <bool[8] m = {1,0,0,0,0,0,0,0}, float k = {-1e9}, float s = {1e-8}>
        { a = Neg (x)  b = Mul (a, s)  y = Where (m, b, k) }""",
    "in values too tiny for the halves elsewhere": """(float[8] x) => (float[8] y, float16[8] h)
        <float s = {1e-9}> { a = Neg (x)  y = Mul (a, s)  h = Cast <to = 10> (x) }""",
    "for negative integers": """(int32[9] x) => (int32[9] y)
        { a = Neg (x)  b = Max (a, x)  y = Identity (b) }""",
    "in half probabilities": """(float16[9000] x) => (float16[9000] y)
        { t = Tanh (x)  a = Neg (t)  y = Softmax (a) }""",
    "behind a logarithm": """(float[n,64] x) => (float[n,1] y) <int64[1] k = {1}>
        { l = Log (x)  a = Neg (l)  y = ReduceSum (a, k) }""",
    "in tiny values": """(float[8] x) => (float[8] y) <float k = {1e-20}>
        { a = Neg (x)  y = Mul (a, k) }""",
    "in tiny values beside others": """(float[8] x) => (float[16] y) <float k = {1e-9}>
        { a = Neg (x)  b = Mul (a, k)  y = Concat <axis = 0> (x, b) }""",
    "in bfloat16": """(bfloat16[3] x) => (bfloat16[3] y)
        { f = Cast <to = 1> (x)  a = Neg (f)  y = Cast <to = 16> (a) }""",
    "in float8": """(float8e5m2[3] x) => (float8e5m2[3] y)
        { f = Cast <to = 1> (x)  a = Neg (f)  y = Cast <to = 19> (a) }""",
    "until the input is long": """(float[b,n] x) => (float[b,?] y)
        <int64[1] skip = {400}, int64[1] end = {100000}, int64[1] time = {1}>
        { rest = Slice (x, skip, end, time)  y = Neg (rest) }""",
}


@pytest.mark.parametrize("name", HIDDEN)
def test_a_fault_is_caught(name):
    assert check(model(HIDDEN[name]), "nn-optimize").complete
    with pytest.raises(CheckDiagnostic, match="differs"):
        check(model(HIDDEN[name]), DROP_NEG)


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("z = Sub (a, a)  y = Div (z, z)", "was always NaN or infinite"),
        ("z = Constant <value_ints = [0]> ()  y = Slice (a, z, z)", "was always empty"),
        ("y = Sub (a, a)", "did not change with the inputs"),
    ],
)
def test_outputs_that_are_no_evidence(body, said):
    report = check(model(f"(float[n] x) => (float[?] y) {{ a = Neg (x)  {body} }}"), DROP_NEG)
    assert not report.complete
    assert f"output['y'] {said}, which is no evidence" in report.notes


def test_a_mask_does_not_widen_a_given_tolerance():
    with pytest.raises(CheckDiagnostic):
        check(model(HIDDEN["beside a mask"]), DROP_NEG, tolerance=1e-4)


def test_sizes_grow_however_few_runs_are_asked_for():
    text = model("(float[n] x) => (float y) <int64 i = {100}> { y = Gather (x, i) }")
    assert check(text, "", runs=2).runs == 2


def test_made_up_inputs_fit_in_memory():
    text = model("""(float[a,b,c,d,e,f,g,h] x) => (float[a,b,c,d,e,f,g,h] y, bool big)
        <int64 k = {63}> { y = Neg (x)  n = Size (x)  big = Greater (n, k) }""")
    assert check(text, "").complete
    with pytest.raises(InputDiagnostic, match="'x' does not fit in memory"):
        check(model("(float[100000,100000,100000] x) => (float[?,?,?] y) { y = Neg (x) }"), "")


def test_axes_with_one_name_are_tried_at_different_sizes():
    text = model("""(float[n] a, float[n] b) => (int64[1] p, int64[1] q)
        { p = Shape (a)  q = Shape (b) }""")

    def one_size(module):
        first, second = (op for op in ops_under(module) if nn.is_operator(op, "onnx::Shape"))
        second.operands = first.operands

    with pytest.raises(CheckDiagnostic, match="calls by one name had different sizes"):
        check(text, [Planted(one_size)])
    assert check(text, [Planted(one_size)], input_types="a:f32[m],b:f32[m]").complete


def summing_backwards(module):
    for op in ops_under(module):
        if nn.is_operator(op, "onnx::Sum"):
            op.operands = op.operands[::-1]


CANCELLING = model("""(float[64] x, float[64] z) => (float[64] y) <float k = {1e4}>
    { big = Mul (z, k)  back = Neg (big)  y = Sum (x, big, back) }""")


def test_rounding_is_judged_by_how_far_the_original_moves():
    assert check(CANCELLING, [Planted(summing_backwards)]).complete
    with pytest.raises(CheckDiagnostic, match=r"may be rounding: --check-tolerance 0\.0"):
        check(CANCELLING, [Planted(summing_backwards)], tolerance=1e-6)
    assert check(CANCELLING, [Planted(summing_backwards)], tolerance=1e-2).complete
    with pytest.raises(CheckDiagnostic):
        check(CANCELLING, [Planted(swapping("onnx::Sum", "onnx::Mean"))])


def test_an_output_that_rounding_decides_is_no_evidence():
    report = check(CANCELLING.replace("1e4", "1e9"), [Planted(summing_backwards)], runs=4)
    assert not report.complete


def test_rounding_is_that_of_the_narrowest_float_inside():
    text = model("""(float[n,64] x) => (float[n,64] y)
        { h = Cast <to = 10> (x)  p = Tanh (h)  q = Identity (p)  s = Identity (q)  r = Exp (s)
          y = Cast <to = 1> (r) }""")
    assert check(text, "nn-optimize").complete


def test_a_branch_that_a_constant_rules_out_is_not_counted():
    report = check(
        model("""(float[2] x) => (float[2] y) <bool on = {1}> { y = If (on) <
            then_branch = t () => (float[2] a) { a = Neg (x) },
            else_branch = e () => (float[2] b) { b = Relu (x) }> }"""),
        "nn-optimize",
    )
    assert (report.complete, report.branches) == (True, 1)


def test_a_stated_size_holds_of_every_axis_with_its_name():
    text = model("(float[b] x, float[b] z) => (float[b] y) { y = Add (x, z) }")
    assert check(text, "nn-optimize", input_types="x:f32[77]").complete


def test_sizes_for_the_check_do_not_reach_the_output(tmp_path, capfd):
    source, output = tmp_path / "in.onnxtxt", tmp_path / "out.onnxtxt"
    source.write_text(
        model("(float[n] x) => (float[7,11] y) <int64[2] s = {7,11}> { y = Reshape (x, s) }")
    )
    flags = ["--check", "--check-input-types", "x:f32[77]", "-o", str(output)]
    assert _nn_opt.run([str(source), "-p", "nn-optimize", *flags]) == 0
    assert capfd.readouterr().err.startswith("check passed")
    assert "float[n] x" in output.read_text()


def test_a_crash_of_the_runtime_is_a_verdict(monkeypatch):
    text, call = model("(float[2] x) => (float[2] y) { y = Neg (x) }"), OnnxRunner.call

    def crashing(self, feeds):
        results = call(self, feeds)
        if np.array_equal(results["y"], feeds["x"]) or feeds["x"][0] == 7:
            os.kill(os.getpid(), signal.SIGKILL)
        return results

    monkeypatch.setattr(OnnxRunner, "call", crashing)
    with pytest.raises(CheckDiagnostic, match=r"planted .* the runtime crashed \(Killed"):
        check(text, DROP_NEG)
    with pytest.raises(InputDiagnostic, match="fails on example 1: the runtime crashed"):
        check(text, "", inputs=[(np.float32([7, 7]),)])


def test_a_library_of_operators_that_cannot_be_loaded(tmp_path):
    with pytest.raises(InputDiagnostic, match=r"missing\.so"):
        check(CANCELLING, "", ops=[tmp_path / "missing.so"])


def test_random_values_may_decide_a_shape():
    text = model("""(float[99] x) => (int64[1,?] y)
        { unused = Neg (x)  r = RandomNormalLike (x)  p = Relu (r)  y = NonZero (p) }""")
    assert "values and shapes were not compared" in str(check(text, "nn-optimize"))


def test_planted_faults():
    pytest.importorskip("torch")  # The helpers that run a model need it.
    text = model("""(float[n,3] x) => (float[n,3] y)
        <float[3,3] w = {1,2,3,4,5,6,7,8,-9}, float[3] b = {1,2,3}> {
        h = MatMul (x, w)  s = Sub (h, b)  t = Softmax <axis = 0> (s)  y = Div (t, b) }""")
    examples = [(np.float32([[0.1, -0.2, 0.3], [0, 0.1, 0.2]]),)]
    found = list(itertools.islice(verdicts(text, "nn-optimize", examples, False), 6))
    assert len(found) == 6 and {verdict for _, verdict in found} == {"caught"}


def test_a_fault_that_needs_large_and_unequal_sizes():
    text = model("""(float[1,1,h,w] x) => (float[1,1,?,?] y) {
        p = MaxPool <kernel_shape = [1, 1], strides = [32, 32]> (x)
        y = Transpose <perm = [0, 1, 3, 2]> (p) }""")
    with pytest.raises(CheckDiagnostic):
        check(text, [Planted(skipping("onnx::Transpose"))])


def test_an_input_takes_the_value_that_it_is_compared_with():
    bounds = ", ".join(f"float k{n} = {{{n}.5}}" for n in range(200))
    others = " ".join(f"l{n} = Less (x, k{n})" for n in range(200))
    text = model(f"""(int64 rate, float[4] x) => (float[4] y) <int64 usual = {{16000}}, {bounds}> {{
        {others}  c = Equal (rate, usual)
        y = If (c) <then_branch = t () => (float[4] a) {{ a = Neg (x) }},
                    else_branch = e () => (float[4] b) {{ b = Relu (x) }}> }}""")
    assert all(check(text, "nn-simplify", seed=seed).complete for seed in range(3))
