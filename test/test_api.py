"""The Python API, used as a program that embeds the library would."""

import gc
import importlib
import subprocess
import sys

import numpy as np
import pytest
from xdsl.builder import Builder
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block
from xdsl.pattern_rewriter import GreedyRewritePatternApplier, PatternRewriteWalker
from xdsl.rewriter import InsertPoint

from support.sources import ROOT, modules
from xdsl_nn.dialects import nn
from xdsl_nn.dialects.diagnostics import Diagnostic, PassDiagnostic
from xdsl_nn.frontends import load
from xdsl_nn.targets import save
from xdsl_nn.tools import run_passes
from xdsl_nn.transforms.canonicalize_outputs import OrderResultsByFirstUse
from xdsl_nn.transforms.hoist_clones import HoistClone
from xdsl_nn.transforms.inline_calls import InlineCall
from xdsl_nn.transforms.lift_constants import LiftConstants

DEMO = ROOT / "examples" / "accumulate.torchscript"

# Each of these is a promise: add to the table freely, but take nothing away.
PUBLIC = {
    "analysis": "Aliases Dominance LiveOrder Types sizes type_rule",
    "dialects": "",
    "dialects.diagnostics": """
        CheckDiagnostic Diagnostic DiagnosticWarning InputDiagnostic OutputDiagnostic PassDiagnostic
    """,
    "dialects.nn": """
        BOOL FLOAT INT NN NONE NOT_CONSTANT REF STR TENSOR UNKNOWN AnyTensorType CallOp ConstantOp
        FuncOp GetAttrOp IfOp InitializerOp LoopOp OperatorOp Origin RefType ReturnOp SetAttrOp
        TensorType WeightAttr YieldOp array_of constant_of dict_of is_operator list_of name_of
        optional_of origin_of ref sequence_of tensor tuple_of
        CompositeType DictType ListType MapType OptionalType SequenceType TupleType
    """,
    "dialects.schemas": "Schema find_schema register_schema",
    "frontends": "load",
    "frontends.onnx": "OnnxFrontend OnnxTextFrontend TextProtoFrontend",
    "frontends.pt": "SavedModelFrontend",
    "frontends.pt2": "ExportedProgramFrontend",
    "frontends.torchscript": "TorchScriptFrontend",
    "targets": "save",
    "targets.dot": "DotTarget SvgTarget",
    "targets.onnx": "OnnxTarget OnnxTextTarget TextProtoTarget to_model_proto",
    "targets.pt": "SavedModelTarget",
    "targets.torch_mlir": "TorchMlirTarget",
    "targets.torchscript": "TorchScriptTarget",
    "tools": "CheckReport check run_passes",
    "tools.universe": "UNIVERSE",
    "transforms": "",
    "transforms.canonicalize_names": "CanonicalizeNamesPass",
    "transforms.canonicalize_outputs": "CanonicalizeOutputsPass OrderResultsByFirstUse",
    "transforms.convert_opset": "ConvertOpsetPass",
    "transforms.expand_operators": "ExpandOperatorsPass",
    "transforms.extract_graph": "ExtractGraphPass",
    "transforms.fix_inplace": "FixInplacePass",
    "transforms.float16": "ConvertToFloat16Pass",
    "transforms.freeze": "FreezePass",
    "transforms.freeze_initializers": "FreezeInitializersPass",
    "transforms.func_form": "ConvertFuncToNNPass ConvertNNToFuncPass",
    "transforms.hoist_clones": "HoistClone HoistClonesPass",
    "transforms.infer_types": "InferTypesPass",
    "transforms.inline_calls": "InlineCall InlineCallsPass",
    "transforms.lift_constants": "LiftConstants LiftConstantsPass",
    "transforms.nn_to_linalg": "CannotLower ConvertNNToLinalgPass LinalgBuilder linalg_pattern",
    "transforms.optimize": "OptimizePass",
    "transforms.resize_inputs": "ResizeInputsPass",
    "transforms.simplify": "PATTERN_NAMES Simplify SimplifyPass",
    "transforms.strip_metadata": "StripMetadataPass",
    "transforms.toolkit": "OperatorBuilder define_operator inline_region match_chain",
    "transforms.torch_to_onnx": "ConvertTorchToOnnxPass lowering",
    "transforms.verify_dominance": "VerifyDominancePass",
}

TANGLED = """
nn.func @main(%x: !nn.ref, %c: !nn.bool) {
  %a, %b = nn.if(%c) : (!nn.bool) -> (!nn.ref, !nn.ref) {
    %none = nn.constant none : !nn.none
    %copy = nn.op "aten::clone"(%x, %none) : (!nn.ref, !nn.none) -> !nn.ref
    nn.yield %copy, %x : !nn.ref, !nn.ref
  } else {
    nn.yield %x, %copy : !nn.ref, !nn.ref
  }
  %y = nn.call @minus(%b, %a) : (!nn.ref, !nn.ref) -> !nn.ref
  nn.return %y : !nn.ref
}
nn.func private @minus(%p: !nn.ref, %q: !nn.ref) {
  %one = nn.constant 1 : !nn.int
  %r = nn.op "aten::sub"(%p, %q, %one) : (!nn.ref, !nn.ref, !nn.int) -> !nn.ref
  nn.return %r : !nn.ref
}
"""


def test_public_names():
    """A module has an `__all__` if, and only if, it promises something."""
    found = {}
    for name in modules():
        module = importlib.import_module(name)
        exported = getattr(module, "__all__", ())
        assert all(hasattr(module, item) for item in exported), name
        if exported or name.removeprefix("xdsl_nn.") in PUBLIC:
            found[name.removeprefix("xdsl_nn.")] = set(exported)
    assert found == {name: set(names.split()) for name, names in PUBLIC.items()}


def test_the_stock_builder_makes_torchscript(tmp_path):
    block = Block(arg_types=[nn.REF, nn.INT])
    builder = Builder(InsertPoint.at_end(block))
    one = builder.insert(nn.ConstantOp(1)).result
    add = builder.insert(nn.OperatorOp("aten::add", [*block.args, one], [nn.REF]))
    builder.insert(nn.ReturnOp(*add.results))
    module = ModuleOp([nn.FuncOp("main", block)])
    module.verify()
    assert add.schema.overload == "Scalar" and add.argument("alpha") is one
    save(module, tmp_path / "built.torchscript")
    assert "aten::add.Scalar" in str(load(tmp_path / "built.torchscript"))


def test_an_array_is_not_a_literal():
    with pytest.raises(TypeError, match=r"WeightAttr\.from_numpy"):
        nn.ConstantOp(np.zeros(2))


def test_array_of():
    module = load("""<ir_version: 10, opset_import: ["" : 18]>
    g (float[2] x, float[2] given = {5, 6}) => (float[2] y) <float[2] stored = {1, 2}> {
      node = Constant <value_floats = [3.0, 4.0]> ()
      y = Sum (stored, node, x, given)
    }""")
    (total,) = [op for op in module.walk() if nn.is_operator(op, "onnx::Sum")]
    stored, node, *inputs = map(nn.array_of, total.operands)
    assert (stored.tolist(), node.tolist(), inputs) == ([1, 2], [3, 4], [None, None])
    assert node.dtype == np.float32 and not stored.flags.writeable


@pytest.mark.parametrize("options", [{}, {"walk_reverse": True}, {"walk_regions_first": True}])
def test_the_patterns_work_together_in_the_stock_walker(options):
    module = load(TANGLED)
    patterns = [HoistClone(), InlineCall(), OrderResultsByFirstUse(), LiftConstants()]
    PatternRewriteWalker(GreedyRewritePatternApplier(patterns), **options).rewrite_module(module)
    module.verify()
    run_passes(module, "verify-dominance")
    *constants, clone, branch, sub, _ = module.body.block.first_op.block.ops
    assert {op.value for op in constants} == {None, 1}
    assert (clone.kind, sub.kind) == ("aten::clone", "aten::sub")
    assert list(sub.operands[:2]) == list(branch.results)
    assert branch.else_region.block.last_op.operands[0].owner is clone


def test_a_callee_is_inlined_once_it_is_repaired():
    caller = """nn.func @entry(%x: !nn.ref, %c: !nn.bool) {
      %y = nn.call @main(%x, %c) : (!nn.ref, !nn.bool) -> !nn.ref
      nn.return %y : !nn.ref
    }"""
    module = load(caller + TANGLED)
    entry = module.body.block.first_op
    PatternRewriteWalker(InlineCall()).rewrite_module(module)
    assert isinstance(entry.block.first_op, nn.CallOp)
    patterns = GreedyRewritePatternApplier([InlineCall(), HoistClone()])
    PatternRewriteWalker(patterns).rewrite_module(module)
    run_passes(module, "verify-dominance")
    assert not any(isinstance(op, nn.CallOp) for op in entry.walk())


def test_a_refusal_keeps_its_class_and_place_in_the_stock_walker():
    module = load("nn.func @main() {\n  nn.call @main() : () -> ()\n  nn.return\n}")
    with pytest.raises(PassDiagnostic, match="recurs") as raised:
        PatternRewriteWalker(InlineCall()).rewrite_module(module)
    assert raised.value.origin.line == 2


@pytest.mark.parametrize("collecting", [True, False])
def test_the_collector_is_left_as_it_was(collecting, tmp_path):
    failures = [
        lambda: load("graph(%x : Tensor):\n  return (%y)\n"),
        lambda: run_passes(load(TANGLED), "nn-simplify"),
        lambda: save(load(DEMO), tmp_path / "out.onnx"),
    ]
    (gc.enable if collecting else gc.disable)()
    try:
        run_passes(module := load(DEMO), "fix-inplace,nn-simplify")
        save(module, tmp_path / "out.mlir")
        assert gc.isenabled() == collecting
        for failure in failures:
            with pytest.raises(Diagnostic):
                failure()
            assert gc.isenabled() == collecting
    finally:
        gc.enable()


def test_nothing_is_printed_and_no_setting_is_changed(tmp_path):
    program = f"""
import gc, os, signal, sys, warnings
import numpy, onnx

def settings():
    return (
        sys.getrecursionlimit(), gc.isenabled(), gc.get_threshold(), gc.get_freeze_count(),
        list(warnings.filters), warnings.showwarning, sys.excepthook, numpy.geterr(),
        signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGPIPE), dict(os.environ),
    )

before = settings()
from xdsl_nn.frontends import load
from xdsl_nn.targets import save
from xdsl_nn.tools import run_passes

module = load({str(DEMO)!r})
run_passes(module, 'nn-optimize,convert-torch-to-onnx{{input-types="f32[2,3]"}}')
for name in ("m.onnx", "m.onnxtxt", "m.mlir"):
    save(module, name)
    run_passes(load(name), "nn-optimize")
assert settings() == before, [pair for pair in zip(before, settings()) if pair[0] != pair[1]]
"""
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True)
    assert (done.stdout, done.stderr.decode(), done.returncode) == (b"", "", 0)
