"""The options and refusals of the passes that edit a model, on the models of their lit files."""

import warnings
from pathlib import Path

import onnx
import pytest

from xdsl_nn.dialects.diagnostics import Diagnostic
from xdsl_nn.frontends import load
from xdsl_nn.targets.mlir import mlir_text
from xdsl_nn.targets.onnx import to_model_proto
from xdsl_nn.tools import run_passes

HERE = Path(__file__).parent
TORCH = HERE / "extract_graph/cut.torchscript"
STRIP = HERE / "strip_metadata/strip.textproto"
MODELS = {
    "extract-graph": HERE / "extract_graph/cut.onnxtxt",
    "resize-inputs": HERE / "resize_inputs/options.onnxtxt",
    "freeze-initializers": HERE / "freeze_initializers/freeze.onnxtxt",
    "convert-to-float16": HERE / "float16/convert.onnxtxt",
}


def model_for(pipeline):
    return load(MODELS[pipeline.partition("{")[0]])


def printed(module, pipeline):
    """The warnings, and then the result."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        run_passes(module, pipeline)
    module.verify()
    return "".join(f"{w.message}\n" for w in caught) + onnx.printer.to_text(to_model_proto(module))


def assert_refused(module, pipeline, message):
    before = mlir_text(module)
    with pytest.raises(Diagnostic) as refusal:
        run_passes(module, pipeline)
    assert message in str(refusal.value)
    assert mlir_text(module) == before


RESULTS = {
    # Only the other result of the `If` needs the input `other`.
    "extract-graph{outputs=y}": "(float[n,2] x, bool on) => (float[n,2] y)",
    "extract-graph{outputs=called}": "Twice (v) => (doubled)",
    "extract-graph{inputs=w,x outputs=first}": "(float[2] w, float[n,2] x) => (float[n,2] first) {",
    'extract-graph{inputs="x,on" outputs=first}': "the outputs do not depend on the input 'on'",
    "extract-graph{inputs=first outputs=first}": "(float[n,2] first) => (float[n,2] first)",
    'extract-graph{inputs="odd:0:f32[n,2]" outputs=7}': '(float[n,2] "odd:0") => (float[n,2] "7")',
    "extract-graph{outputs=7}": "the type of '7' is not known",
    'resize-inputs{sizes="n=2,length=tokens"}': "(float[2,tokens] y, float[?,classes] odd)",
    'resize-inputs{inputs="x:[n,5]"}': "(float[n,5] x, float[n,5] mask,",
    'resize-inputs{inputs="x:f32[?,?]"}': "(float[?,?] x, float[?,?] mask,",
    "freeze-initializers{names=w}": "(int64[2] x, int64 zero, bool on) =>",
    "convert-to-float16{keep=MatMul}": "p = MatMul (x, w)",
    "convert-to-float16{keep=product}": "p = MatMul (x, w)",
    "convert-to-float16{keep=p}": "p = MatMul (x, w)",
    "convert-to-float16{keep=Twice}": "y = local.Twice (sum_f32)",
    "convert-to-float16{keep=Loop}": "(int64 i, bool c, float[2,2] h, seq(float[2,2]) s)",
}


@pytest.mark.parametrize("pipeline", RESULTS)
def test_options(pipeline):
    assert RESULTS[pipeline] in printed(model_for(pipeline), pipeline)


REFUSALS = {
    "extract-graph": "needs names",
    "extract-graph{outputs=frist}": "there is no value 'frist'; did you mean 'first'?",
    "extract-graph{outputs=a}": "only inside a region; cut before the branch or loop around it, or "
    "at what that gives: 'y', 'z'",
    "extract-graph{outputs=doubled}": "inside the function local::Twice; run inline-calls first",
    "extract-graph{outputs=scale}": "'scale' is a node, not a value; it gives 'first'",
    'extract-graph{inputs="odd:0"}': "the type of 'odd:0' is not known; state it",
    'extract-graph{inputs="first:i64[2]"}': "'first' has type f32[n,2], which does not fit i64[2]",
    'extract-graph{inputs="x:f32[4,2]"}': "'x' is an input already",
    "resize-inputs": "needs one of the options",
    'resize-inputs{sizes="lenght=3"}': "no size named 'lenght'; did you mean 'length'?",
    "resize-inputs{sizes=n}": "expected a name and its size",
    'resize-inputs{sizes="n=2,n=3"}': "the size 'n' is given twice",
    "resize-inputs{batch=-1}": "expected a size, a name or '?', found '-1'",
    'resize-inputs{inputs="x:f32"}': "expected a shape",
    'resize-inputs{inputs="x:[1,2],x:[1,3]"}': "the shape of input 'x' is given twice",
    'resize-inputs{inputs="x:[3]"}': "only the sizes of a tensor can change",
    'resize-inputs{inputs="x:f16[3,3]"}': "only the sizes of a tensor can change",
    'resize-inputs{inputs="gain:[3]"}': "the initializer of input 'gain' is f32[1]",
    'resize-inputs{inputs="x:[2,3],mask:[2,4]"}': "'kept' cannot take f32[2,3] and f32[2,4]",
    "freeze-initializers{names=x}": "input 'x' has no initializer",
    "freeze-initializers{names=zer}": "there is no initializer 'zer'; did you mean 'zero'?",
    "convert-to-float16{keep=Matmul}": "'Matmul' to keep; did you mean 'MatMul'?",
}


@pytest.mark.parametrize("pipeline", REFUSALS)
def test_refusals(pipeline):
    assert_refused(model_for(pipeline), pipeline, REFUSALS[pipeline])


@pytest.mark.parametrize(
    ("pipeline", "message"),
    [
        ("extract-graph{outputs=pre}", "'pre' may be written in place after it is computed"),
        ("extract-graph{inputs=pre}", "note: the write is here"),
        ("extract-graph{outputs=view}", "did you mean 'view.1', 'view.2'?"),
        ("resize-inputs{batch=2}", "for TorchScript, --input-types states the sizes"),
        ("freeze-initializers", "for TorchScript, nn-freeze"),
        ("convert-to-float16", "for TorchScript, run convert-torch-to-onnx first"),
    ],
)
def test_refusals_of_torchscript(pipeline, message):
    assert_refused(load(TORCH), pipeline, message)


def test_float16_needs_opset_7():
    text = MODELS["freeze-initializers"].read_text().replace('"" : 11', '"" : 6')
    assert_refused(load(onnx.parser.parse_model(text)), "convert-to-float16", "opset 6 is too old")


def test_ir_version_3_stops_listing_its_initializers():
    old = onnx.parser.parse_model(MODELS["freeze-initializers"].read_text())
    old.ir_version = 3
    run_passes(module := load(old), "freeze-initializers{names=w}")
    onnx.checker.check_model(new := to_model_proto(module), full_check=True)
    assert (new.ir_version, [value.name for value in new.graph.input]) == (4, ["x", "on"])


def test_no_location_keeps_a_path():
    module = load(STRIP)
    assert all(text in mlir_text(module, locations=True) for text in ("secret", str(HERE)))
    run_passes(module, "strip-metadata")
    assert not any(text in mlir_text(module, locations=True) for text in ("secret", str(HERE)))


def test_the_metadata_of_the_model_goes_on_request():
    run_passes(module := load(STRIP), "strip-metadata{keep-model-metadata=false}")
    assert not to_model_proto(module).metadata_props
