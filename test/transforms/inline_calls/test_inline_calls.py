"""Inlining: judged by PyTorch and onnxruntime, and at its limits."""

from collections import Counter

import pytest
from xdsl.pattern_rewriter import PatternRewriteWalker

from support import onnx_runs
from support.onnx_runs import apply, parse_mlir
from xdsl_nn.dialects import nn
from xdsl_nn.dialects.diagnostics import DiagnosticWarning, PassDiagnostic
from xdsl_nn.dialects.editing import functions
from xdsl_nn.frontends import load
from xdsl_nn.targets.mlir import mlir_text
from xdsl_nn.targets.onnx import to_model_proto
from xdsl_nn.transforms.inline_calls import InlineCall


@pytest.fixture(scope="module")
def zoo():
    pytest.importorskip("torch")
    from support import zoo

    return zoo


def callees(function):
    names = [op.callee_name for op in function.walk() if isinstance(op, nn.CallOp)]
    return Counter(name.split(".")[-2] for name in names)


@pytest.mark.parametrize("name", ["resnet18", "transformer", "lstm", "streaming", "nested_shared"])
def test_operators_are_those_of_each_callee(zoo, name):
    import torch

    from support.torchscript import walk

    saved, unit = zoo.build(name)[0].save_to_buffer(), torch._C.CompilationUnit()
    native = torch._C.import_ir_module_from_buffer(unit, saved, None, {}, False)

    def expanded(graph):
        for node in walk(graph):
            if node.kind() in ("prim::CallFunction", "prim::CallMethod"):
                method = "." + node.s("name") if node.hasAttribute("name") else ""
                callee = unit.find_function(node.inputsAt(0).type().annotation_str + method)
                yield from expanded(callee.graph)
            elif node.kind() != "prim::Constant":
                yield node.kind()

    module = apply(load(saved), "inline-calls")
    assert not any(function.is_private for function in functions(module))
    kinds = {nn.IfOp: "If", nn.LoopOp: "Loop", nn.GetAttrOp: "GetAttr", nn.SetAttrOp: "SetAttr"}
    ops = [op for op in functions(module)[0].walk() if isinstance(op, (nn.OperatorOp, *kinds))]
    found = [getattr(op, "kind", None) or f"prim::{kinds[type(op)]}" for op in ops]
    assert found == list(expanded(native._get_method("forward").graph))


def test_kept_layers_are_untouched(zoo):
    module = load(zoo.build("nested_shared")[0])
    before = {function: str(function) for function in functions(module)}
    forward, *kept = functions(apply(module, "inline-calls{keep=torch-layers}"))
    assert callees(forward) == {"Linear": 5, "ReLU": 1, "Dropout": 1, "LayerNorm": 1}
    assert all(str(function) == before[function] for function in kept)


def test_module_ops_are_flat_inside(zoo, capsys):
    from support.saved_models import assert_same, rewritten, run

    scripted, examples = zoo.build("nested_shared")
    pipeline = 'inline-calls{module-ops="support.zoo.Gate" keep="torch.nn.Linear" report=true}'
    forward, *rest = functions(apply(load(scripted), pipeline))
    assert callees(forward) == {"Gate": 3, "Linear": 2}
    assert not any(callees(function) for function in rest)
    assert capsys.readouterr().err.split()[1::2] == [
        "torch.nn.functional.dropout",
        "torch.nn.functional.layer_norm",
        "torch.nn.functional.relu",
        "torch.nn.modules.activation.ReLU",
        "torch.nn.modules.dropout.Dropout",
        "torch.nn.modules.linear.Linear",
        "torch.nn.modules.normalization.LayerNorm",
    ]
    after = rewritten(scripted, pipeline)
    for example in examples:
        assert_same(run(scripted, example), run(after, example))


def test_a_name_that_matches_nothing_is_pointed_out(zoo):
    with pytest.warns(DiagnosticWarning, match=r"named Gat; nearest: support\.zoo\.Gate"):
        apply(load(zoo.build("nested_shared")[0]), "inline-calls{keep=Gat}")


def test_ops_know_their_submodule(zoo):
    forward = functions(apply(load(zoo.build("resnet18")[0]), "inline-calls"))[0]
    origins = [nn.origin_of(op) for op in forward.walk() if nn.is_operator(op, "aten::conv2d")]
    assert [origin.scope for origin in origins[:2]] == ["stem.0", "stages.0.0.first"]
    assert all(origin.caller.source for origin in origins)


@pytest.mark.parametrize("by_pattern", [False, True])
@pytest.mark.parametrize(
    "case", [case for case in onnx_runs.CASES if "func" in case.stem], ids=lambda case: case.stem
)
def test_onnx_functions(case, by_pattern):
    pytest.importorskip("onnxruntime")
    from support import onnx_judge

    module = onnx_runs.read(case)
    if by_pattern:
        PatternRewriteWalker(InlineCall(), walk_reverse=True).rewrite_module(module)
        assert not any(isinstance(op, nn.CallOp) for op in functions(module)[0].walk())
    model = to_model_proto(apply(module, "inline-calls"))
    assert not model.functions
    assert not onnx_judge.judge(case, model)


def chain(length, body):
    """Functions of which each has `body`, where NEXT stands for the next one."""
    bodies = [body.replace("NEXT", f"@f{i + 1}") for i in range(length)]
    texts = [
        f"nn.func {'private' * bool(i)} @f{i}(%c: !nn.bool) {{ {text} nn.return }}"
        for i, text in enumerate([*bodies, "%end = nn.constant 1 : !nn.int"])
    ]
    return parse_mlir("\n".join(texts))


CALL = "nn.call NEXT(%c) : (!nn.bool) -> ()\n"
BRANCH = f"nn.if(%c) : (!nn.bool) -> () {{ {CALL} nn.yield }} else {{ nn.yield }}"


def test_a_long_chain_needs_no_recursion():
    module = apply(chain(1500, CALL), "inline-calls")
    assert len(list(parse_mlir(mlir_text(module)).walk())) == 4


@pytest.mark.parametrize(
    ("length", "body", "message"),
    [(60, CALL * 2, "would copy more than"), (121, BRANCH, "would nest regions 121 deep")],
)
def test_limits_are_checked_first(length, body, message):
    module = chain(length, body)
    before = str(module)
    with pytest.raises(PassDiagnostic, match=message):
        apply(module, "inline-calls")
    assert str(module) == before


def test_the_deepest_nesting_is_inlined():
    module = apply(chain(120, BRANCH), "inline-calls")
    assert sum(isinstance(op, nn.IfOp) for op in module.walk()) == 120
