"""Modules that passes built, with few names and types, still give models that run right."""

import numpy as np
import onnx
import pytest

from support.onnx_runs import CASES, parse_mlir, read, rewrite, run
from xdsl_nn.dialects import nn
from xdsl_nn.dialects.core import types
from xdsl_nn.dialects.diagnostics import DiagnosticWarning, OutputDiagnostic
from xdsl_nn.dialects.editing import functions, ops_under, retype
from xdsl_nn.targets.onnx import to_model_proto
from xdsl_nn.targets.onnx.writer import model_text

pytest.importorskip("onnxruntime")
ALIASES = """
!f = !nn.tensor<f32[1]>
!b = !nn.tensor<bool[]>
!i = !nn.tensor<i64[]>
!u = !nn.unknown
"""
X = np.float32([2])


def build(text):
    model = to_model_proto(parse_mlir(ALIASES + text))
    onnx.checker.check_model(model, full_check=True)
    return model


def results(model, **feed):
    return [np.asarray(y).tolist() for y in run(model, {k: np.array(v) for k, v in feed.items()})]


def kinds(graph):
    return [node.op_type for node in graph.node]


@pytest.mark.parametrize("name", ["", "x"], ids=["unnamed", "clashing"])
@pytest.mark.parametrize("case", CASES, ids=lambda path: path.stem)
def test_without_inner_names_and_types(case, name):
    from support import onnx_judge

    module = read(case)
    forgotten = []
    for func in functions(module):
        for op in ops_under(func):
            op.location = nn.origin_of(op).named(*[name] * len(op.results)).location
            if type(op) in (nn.OperatorOp, nn.IfOp, nn.CallOp):
                forgotten += [r for r in op.results if r.type is not nn.NONE]
            if type(op) is nn.LoopOp:
                forgotten += op.block.args
    retype(dict.fromkeys(forgotten, types.UNKNOWN))
    assert onnx_judge.judge(case, to_model_proto(module)) == ""


def test_branches_return_outer_and_repeated_values():
    model = build("""
    nn.func @main(%c: !b, %x: !f) {
      %p, %q = nn.if(%c) : (!b) -> (!u, !u) {
        %n = nn.op "onnx::Neg"<18>(%x) : (!f) -> !u
        nn.yield %n, %n : !u, !u
      } else {
        %w = nn.initializer "w" = #nn.weight<f32[1] = [5.0]> : !f
        nn.yield %x, %w : !f, !f
      }
      nn.return %p, %q : !u, !u
    }""")
    then, otherwise = (attribute.g for attribute in model.graph.node[0].attribute)
    assert (kinds(then), kinds(otherwise)) == (["Neg", "Identity"], ["Identity"])
    assert results(model, c=True, x=X) == [[-2], [-2]]
    assert results(model, c=False, x=X) == [[2], [5]]


def test_a_loop_returns_its_inputs():
    model = build("""
    nn.func @main(%n: !i, %x: !f) {
      %none = nn.constant none : !nn.none
      %r:4 = nn.loop(%n, %none, %x, %n) : (!i, !nn.none, !f, !i)
          -> (!f, !i, !nn.tensor<i64[?]>, !nn.tensor<f32[?, 1]>)
          do(%i: !u, %go: !u, %a: !u, %last: !u) {
        nn.yield %go, %a, %i, %i, %a : !u, !u, !u, !u, !u
      }
      nn.return %r#0, %r#1, %r#2, %r#3 : !f, !i, !nn.tensor<i64[?]>, !nn.tensor<f32[?, 1]>
    }""")
    assert kinds(model.graph.node[0].attribute[0].g) == ["Identity"] * 3
    assert results(model, n=3, x=X) == [[2], 2, [0, 1, 2], [[2]] * 3]
    assert run(model, {"n": np.array(0), "x": X})[3].shape == (0, 1)


def test_a_scan_returns_its_inputs():
    model = build("""
    nn.func @main(%x: !f, %rows: !nn.tensor<f32[2, 1]>) {
      %s, %y = nn.op "onnx::Scan"<18>[num_scan_inputs = 1](%x, %rows)
          : (!f, !nn.tensor<f32[2, 1]>) -> (!u, !u) with(%state: !f, %row: !f) {
        nn.yield %row, %state : !f, !f
      }
      nn.return %s, %y : !u, !u
    }""")
    assert results(model, x=X, rows=np.float32([[3], [4]])) == [[4], [[2], [3]]]


def test_the_interface_keeps_its_names():
    model = build("""
    nn.func @main(%x: !f) [inputs = ["in"], outputs = ["in", "a", "b", "a", "c"]] {
      %a = nn.op "onnx::Neg"<18>(%x) : (!f) -> !f loc("b")
      %b = nn.op "onnx::Exp"<18>(%x) : (!f) -> !f loc("c")
      nn.return %x, %a, %a, %a, %x : !f, !f, !f, !f, !f
    }""")
    assert [value.name for value in model.graph.output] == ["in", "a", "b", "a", "c"]
    assert kinds(model.graph).count("Identity") == 2
    assert results(model, **{"in": X}) == [[2], [-2], [-2], [-2], [2]]


def test_a_function_holds_an_initializer_and_returns_its_input():
    model = build("""
    nn.func private @f(%a: !u) {
      %w = nn.initializer "w" = #nn.weight<f32[1] = [5.0]> : !f
      nn.return %a, %w, %w : !u, !f, !f
    }
    nn.func @main(%x: !f) {
      %p, %q, %r = nn.call @f(%x) : (!f) -> (!f, !f, !f)
      nn.return %p, %q, %r : !f, !f, !f
    }""")
    assert results(model, x=X) == [[2], [5], [5]]


def test_a_sequence_is_copied_before_identity_took_one():
    model = build("""
    !s = !nn.sequence<!f>
    nn.func @main(%c: !b, %x: !f) {
      %s = nn.op "onnx::SequenceConstruct"<13>(%x) : (!f) -> !s
      %r = nn.if(%c) : (!b) -> !s { nn.yield %s : !s } else { nn.yield %s : !s }
      nn.return %r : !s
    }""")
    assert results(model, c=True, x=X) == [[[2]]]


def test_an_integer_constant_before_constant_took_one():
    model = build("""
    nn.func @main(%x: !f) {
      %shape = nn.constant #nn.weight<i64[2] = [1, 1]> : !nn.tensor<i64[2]>
      %y = nn.op "onnx::Reshape"<8>(%x, %shape) : (!f, !nn.tensor<i64[2]>) -> !u
      nn.return %y : !u
    }""")
    assert results(model, x=X) == [[[2]]]


TWO_OPSETS = """
nn.func @main(%%x: !f) {
  %%a = nn.op "onnx::%s"<%d>(%%x) : (!f) -> !f
  %%b = nn.op "onnx::Mish"<18>(%%a) : (!f) -> !f
  nn.return %%b : !f
}"""


def test_opsets_are_reconciled_where_operators_are_unchanged():
    assert [entry.version for entry in build(TWO_OPSETS % ("Neg", 13)).opset_import] == [18]
    with pytest.raises(OutputDiagnostic, match="Softmax of opset 11 means something else"):
        build(TWO_OPSETS % ("Softmax", 11))


def test_an_unknown_rank_is_reported():
    with pytest.warns(DiagnosticWarning) as caught:
        to_model_proto(parse_mlir("nn.func @f(%x: !nn.tensor<f32>) { nn.return }"))
    assert "rank of input 'x'" in str(caught[0].message)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("format", ["onnxtxt", "textproto"])
def test_text_keeps_floats_to_the_bit(format, tmp_path):
    values = np.random.default_rng(0).standard_normal(50)
    values[:5] = -0.0, np.inf, np.nan, 1e-30, 1 / 3
    model = onnx.parser.parse_model('<ir_version: 10, opset_import: ["": 21]> g () => () {}')
    for dtype in ("float16", "float32", "float64"):
        model.graph.initializer.append(onnx.numpy_helper.from_array(values.astype(dtype), dtype))
    path = tmp_path / f"m.{format}"
    path.write_text(model_text(read(model), format))
    assert rewrite(path).graph.initializer == model.graph.initializer


def test_a_sequence_that_a_loop_passes_on_stays_whole():
    text = """<ir_version: 10, opset_import: ["": 18]>
    g (float[1] x, int64 n) => (seq(float[1]) s, seq(float[1]) t) {
      s = SequenceConstruct(x)
      t = Loop(n, "", s) <body = b (int64 i, bool c, seq(float[1]) a)
        => (bool c, seq(float[1]) a) {}>
    }"""
    assert results(rewrite(text), x=X, n=2) == [[[2]], [[2]]]
