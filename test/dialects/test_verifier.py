"""The verifier of operators, against onnx's checker and onnxruntime."""

import subprocess
import sys
import warnings

import numpy as np
import onnx
import pytest
from xdsl.parser import Parser

from support import onnx_damage
from support.onnx_runs import parse_mlir, read, session
from support.sources import ROOT
from xdsl_nn.dialects.diagnostics import Diagnostic
from xdsl_nn.dialects.schemas.onnx_catalog import forms, onnx_kinds
from xdsl_nn.frontends import load
from xdsl_nn.frontends.mlir import full_context
from xdsl_nn.targets.mlir import mlir_text
from xdsl_nn.targets.onnx import to_model_proto
from xdsl_nn.tools import run_passes
from xdsl_nn.tools._generate_onnx_schemas import table

PASSES = "infer-types nn-simplify nn-optimize lift-constants inline-calls canonicalize,cse,dce"
GRAPH = "g (float[2,2] x, float[2] w) => (float[?,?] y)"
FUNCTION = '<domain: "{}", opset_import: ["" : {}]> {} (a) => (b) {{ b = {} (a) }}'

# Imports, nodes and functions.
RUNNABLE = {
    "own operator": ('"" : 13', "y = SimplifiedLayerNormalization <epsilon = 0.1> (x, w)", ""),
    "early form": ('"" : 12', "y = LayerNormalization (x, w, w)", ""),
    "withdrawn later": ('"" : 9', "y = Affine <alpha = 2.0, beta = 1.0> (x)", ""),
    "unchecked attribute": ('"" : 17', "y = LayerNormalization <extra = 1> (x, w)", ""),
    "internal attribute": ('"" : 18', "y = Relu <__mark = 1> (x)", ""),
    "custom domain": ('"" : 18, "com.microsoft" : 1', "y = com.microsoft.Gelu (x)", ""),
    "function of an old opset": ('"" : 20, "l" : 1', "y = l.F (x)", ("l", 13, "F", "Gelu")),
    "function that is never called": ('"" : 18, "l" : 1', "y = Neg (x)", ("l", 18, "F", "Gelu")),
}


def test_the_table_is_that_of_the_installed_packages():
    pytest.importorskip("onnxruntime")
    stored, fresh = (ROOT / "dialects/schemas/onnx_schemas.txt").read_text(), table()
    if stored.partition("\n")[0] != fresh.partition("\n")[0]:
        pytest.skip("the table is of other versions")
    assert stored == fresh


def test_the_table_reads_as_onnx_has_it():
    compared = 0
    for ours in (form for kind in onnx_kinds() for form in forms(kind)):
        domain, name = ours.kind.removeprefix("onnx").split("::")
        if not onnx.defs.has(name, ours.since, domain):
            continue
        theirs = onnx.defs.get_schema(name, ours.since, domain)
        compared += 1
        assert (ours.fewest_operands, ours.fewest_results) == (theirs.min_input, theirs.min_output)
        for mine, formal in zip(
            ours.operands + ours.results, theirs.inputs + theirs.outputs, strict=True
        ):
            assert (mine.name, len(mine.allowed)) == (formal.name, len(formal.types))
        assert ours.attributes.keys() == theirs.attributes.keys()
        for key, attribute in theirs.attributes.items():
            assert ours.attributes[key][:2] == (attribute.type.name.lower(), attribute.required)
            default = ours.attribute_default(key)
            assert (default is None) == (not attribute.default_value.type)
            if default is not None:
                assert onnx.helper.make_attribute(key, default) == attribute.default_value
    assert compared > 600


@pytest.mark.parametrize("name", RUNNABLE)
def test_what_onnxruntime_runs_verifies(name):
    pytest.importorskip("onnxruntime")
    imports, nodes, function = RUNNABLE[name]
    text = f"<ir_version: 10, opset_import: [{imports}]> {GRAPH} {{ {nodes} }}\n"
    text += function and FUNCTION.format(*function)
    session(onnx.parser.parse_model(text))
    parse_mlir(mlir_text(read(text))).verify()


def test_damage_that_the_checker_finds_is_found():
    rejected, caught = onnx_damage.measure(1500)
    del rejected[onnx_damage.STALE], caught[onnx_damage.STALE]
    assert rejected.total() > 1000 and caught.total() >= 0.95 * rejected.total()


def survivors(seeds):
    for seed in seeds:
        _, model = onnx_damage.damaged(seed)
        if onnx_damage.verified(model):
            yield model


@pytest.mark.parametrize("rounds", [250, pytest.param(15_000, marks=pytest.mark.fuzz)])
def test_no_pass_breaks_on_damage_that_verifies(rounds):
    models = list(survivors(range(rounds)))
    assert len(models) > rounds / 10
    for model in models:
        for pipeline in PASSES.split():
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                try:
                    run_passes(module := load(model), pipeline)
                    to_model_proto(module)
                except Diagnostic as error:
                    assert error.origin.file


def test_verifying_needs_no_onnx():
    program = """
import sys
from xdsl_nn.frontends import load

load('''nn.func @f(%x: !nn.tensor<f32[2]>) {
  %y = nn.op "onnx::Softmax"<18>[axis = 0](%x) : (!nn.tensor<f32[2]>) -> !nn.unknown
  nn.return %y : !nn.unknown
}''')
assert not {"onnx", "numpy", "google"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", program], check=True)


FLOW = """
!f = !nn.tensor<f32[]>
!i = !nn.tensor<i64[]>
!b = !nn.tensor<bool[]>
nn.func @main(%x: !f, %n: !i, %b: !b) {{
  %m = nn.op "onnx::Neg"<18>(%x) : (!f) -> !nn.unknown
  {}
  nn.return %y
}}"""
WRONG_FLOWS = {
    "%y = nn.if(%m) : (!nn.unknown) -> !f { nn.yield %x } else { nn.yield %x }": "the condition",
    "%y = nn.if(%b) : (!b) -> !f { nn.yield %x } else { nn.yield %n }": "result 0 in each branch",
    "%y = nn.loop(%i < %x, %go = %b, %a = %x) { nn.yield %go, %a }": "the trip count",
    "%y = nn.loop(%i < %n, %go = %x, %a = %x) { nn.yield %b, %a }": "each condition",
    "%y = nn.loop(%i < %n, %go = %b, %a = %x) { nn.yield %x, %a }": "each condition",
    "%y = nn.loop(%i < %n, %go = %b, %a = %x) { nn.yield %go, %n }": "carried value 0",
    "%y = nn.loop(%i < %n, %go = %b) -> !nn.tensor<i64[?]> { nn.yield %go, %x }": "scan output 0",
}


@pytest.mark.parametrize("flow", WRONG_FLOWS)
def test_dtypes_of_branches_and_loops_are_those_that_onnxruntime_needs(flow):
    text = FLOW.format(flow)
    with pytest.raises(Diagnostic, match=f"in ONNX, {WRONG_FLOWS[flow]}"):
        load(text)
    feed = {"x": np.array(1, "f"), "n": np.array(2), "b": np.array(True)}
    model = to_model_proto(Parser(full_context(), text).parse_module())
    with pytest.raises(Exception, match="ONNXRuntimeError"):
        session(model).run(None, feed)
    load(text.replace('"onnx::Neg"<18>', '"my::neg"'))  # TorchScript is free in this.


def test_a_pass_may_leave_the_lists_of_a_model_behind():
    module = load(f'<ir_version: 10, opset_import: ["" : 18]> {GRAPH} {{ y = Neg (x) }}')
    main = module.body.op
    added = main.block.insert_arg(main.block.args[1].type, 2)
    added.name_hint = "added"
    main.return_op.operands = [*main.return_op.operands, added]
    run_passes(module := load(mlir_text(module)), "nn-optimize")
    graph = to_model_proto(module).graph
    assert [value.name for value in graph.input] == ["x", "w", "added"] and len(graph.output) == 2


@pytest.mark.parametrize("pipeline", PASSES.split())
def test_a_local_function_may_declare_other_dtypes_than_it_gets(pipeline):
    pytest.importorskip("onnxruntime")
    text = f"""<ir_version: 10, opset_import: ["" : 18, "l" : 1]> {GRAPH} {{ y = l.F (x) }}
    <domain: "l", opset_import: ["" : 18]>
    F (int64[2,2] a) => (b) <double[2,2] m> {{
        m = Sin (a)  c = Cast <to = 11> (m)  b = CastLike (c, a)
    }}"""
    feed = {"x": np.ones((2, 2), "f"), "w": np.ones(2, "f")}
    (expected,) = session(onnx.parser.parse_model(text)).run(None, feed)
    run_passes(module := load(mlir_text(read(text))), pipeline)
    module.verify()
    assert session(to_model_proto(module)).run(None, feed)[0].tolist() == expected.tolist()
    with pytest.raises(Diagnostic, match="has no attribute too"):
        load(mlir_text(read(text.replace("to = 11", "too = 11"))))


@pytest.mark.parametrize("pipeline", ["nn-simplify", "infer-types,inline-calls", "nn-optimize"])
def test_one_local_function_serves_two_dtypes(pipeline):
    pytest.importorskip("onnxruntime")
    text = """<ir_version: 10, opset_import: ["" : 18, "l" : 1]>
    g (float[2] x, double[2] d, int64 n) => (float[2] y, double[2] z) {
        y = l.F (x, n)  z = l.F (d, n)
    }
    <domain: "l", opset_import: ["" : 18]>
    F (float[2] a, int64 n) => (b) <float[2] r> {
        r = Cast <to = 1> (a)
        s = CastLike (r, a)
        b = Loop (n, "", s) <body = l (int64 i, bool go, v) => (bool more, w) {
            more = Identity (go)  w = Add (v, a)
        }>
    }"""
    feed = {"x": np.ones(2, "f"), "d": np.full(2, 0.1), "n": np.array(2)}
    expected = session(onnx.parser.parse_model(text)).run(None, feed)
    run_passes(module := read(text), pipeline)
    module.verify()
    np.testing.assert_equal(session(to_model_proto(module)).run(None, feed), expected)
