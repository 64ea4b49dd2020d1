import numpy as np
import onnx
import pytest
from xdsl.pattern_rewriter import PatternRewriteWalker

from support.onnx_runs import CASES, apply, parse_mlir, read, rewrite
from xdsl_nn.targets.mlir import mlir_text
from xdsl_nn.transforms.lift_constants import LiftConstants


def constants(graph):
    for node in graph.node:
        if node.op_type == "Constant":
            yield node.attribute[0].name
        for attribute in node.attribute:
            yield from constants(attribute.g)


@pytest.mark.parametrize("scope", ["main", "local"])
@pytest.mark.parametrize("case", CASES, ids=lambda path: path.stem)
def test_case(case, scope):
    pytest.importorskip("onnxruntime")
    from support import onnx_judge

    model = rewrite(case, f"lift-constants{{scope={scope}}}")
    assert onnx_judge.judge(case, model) == ""
    assert set(constants(model.graph)) <= {"sparse_value"}


@pytest.mark.parametrize("case", [c for c in CASES if "const" in c.stem], ids=lambda c: c.stem)
def test_the_pattern_does_what_the_pass_does(case):
    module = read(case)
    PatternRewriteWalker(LiftConstants()).rewrite_module(module)
    assert mlir_text(module) == mlir_text(apply(read(case), "lift-constants,lift-constants"))


def test_the_pattern_pools_torchscript_constants():
    module = parse_mlir("""
    nn.func @f(%x: !nn.int) {
      %y = nn.op "aten::neg"(%x) : (!nn.int) -> !nn.int
      %a = nn.constant 1 : !nn.int
      %b = nn.constant 1 : !nn.int
      nn.return %a, %b : !nn.int, !nn.int
    }""")
    PatternRewriteWalker(LiftConstants()).rewrite_module(module)
    func = module.body.block.first_op
    assert list(func.return_op.operands) == [func.block.first_op.result] * 2


def test_large_constants_are_compared_to_their_last_bit(tmp_path):
    zeros = np.zeros(1000, np.float32)
    arrays = {"a": zeros, "b": np.append(zeros[1:], np.float32(-0.0)), "c": zeros}
    make = onnx.helper
    nodes = [
        make.make_node("Constant", [], [name], value=onnx.numpy_helper.from_array(array))
        for name, array in arrays.items()
    ]
    nodes.append(make.make_node("Sum", list(arrays), ["y"]))
    graph = make.make_graph(nodes, "g", [], [make.make_tensor_value_info("y", 1, [1000])])
    onnx.save(make.make_model(graph), tmp_path / "m.onnx")
    (total,) = rewrite(tmp_path / "m.onnx", "lift-constants").graph.node
    assert total.input == ["a", "b", "a"]


def test_torchscript_gives_the_same_results():
    pytest.importorskip("torch")
    from support import torchscript
    from xdsl_nn.frontends.torchscript.reader import read_text
    from xdsl_nn.targets.torchscript.writer import write_text

    before = """graph(%n : int):
  %go : bool = prim::Constant[value=1]()
  %sizes : int[] = prim::Constant[value=[1, 2]]()
  %start : int = prim::Constant[value=0]()
  %grown : int[] = prim::Constant[value=[1, 2]]()
  %total : int = prim::Loop(%n, %go, %start)
    block0(%i : int, %sum : int):
      %zero : int = prim::Constant[value=0]()
      %again : int[] = prim::Constant[value=[1, 2]]()
      %longer : int[] = aten::append(%grown, %zero)
      %count : int = aten::len(%again)
      %next : int = aten::add(%sum, %count)
      -> (%go, %next)
  %short : int = aten::len(%sizes)
  %long : int = aten::len(%grown)
  %out : (int, int, int) = prim::TupleConstruct(%total, %short, %long)
  return (%out)
"""
    after = write_text(apply(read_text(before, "graph"), "lift-constants"))
    assert after.count("prim::Constant") == 4
    assert torchscript.execute(after, [3]) == torchscript.execute(before, [3]) == (6, 2, 5)
