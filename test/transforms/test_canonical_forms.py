"""PyTorch's compiler emits results in canonical order, so shuffling them must be undone."""

import random

import pytest
from xdsl.pattern_rewriter import PatternRewriteWalker

from support import onnx_runs
from support.onnx_runs import apply
from xdsl_nn.dialects import nn
from xdsl_nn.dialects.editing import set_arguments, set_results
from xdsl_nn.frontends import load
from xdsl_nn.targets.torchscript.writer import write_text
from xdsl_nn.transforms.canonicalize_outputs import OrderResultsByFirstUse

NAMES = "canonicalize-names{keep-names=false}"


def program(rng):
    """Source with nested branches and loops that all assign the same few variables."""

    def suite(depth):
        for _ in range(rng.randint(2, 3)):
            a, b, c = rng.sample("pqrst", 3)
            heads = rng.choice([(), (f"if {a} > {b}:", "else:"), (f"for _ in range({a}):",)])
            for head in heads if depth else ():
                yield head
                yield from ("  " + line for line in suite(depth - 1))
            yield f"{a} = {b} - {c}"

    lines = [*suite(3), f"return {', '.join(rng.sample('pqrst', 5))}"]
    return "def f(p: int, q: int, r: int, s: int, t: int):\n  " + "\n  ".join(lines) + "\n"


def shuffle(module, rng):
    for op in [op for op in module.walk() if isinstance(op, nn.IfOp | nn.LoopOp)]:
        used = [result.index for result in op.results if result.uses]
        moved = dict(zip(used, rng.sample(used, len(used))))
        order = [moved.get(index, index) for index in range(len(op.results))]

        def permuted(items, order=order):
            items = list(items)
            fixed = len(items) - len(order)
            return items[:fixed] + [items[fixed + index] for index in order]

        set_results(op, permuted(op.results))
        for region in op.regions:
            region.block.last_op.operands = permuted(region.block.last_op.operands)
        if isinstance(op, nn.LoopOp):
            op.operands = permuted(op.operands)
            set_arguments(op.body, permuted(op.block.args))
    return module


@pytest.mark.parametrize("seed", range(40))
def test_shuffled_results_are_restored(seed):
    torch = pytest.importorskip("torch")
    rng = random.Random(seed)
    graph = torch.jit.CompilationUnit(program(rng)).f.graph
    expected = write_text(apply(load(graph), NAMES))
    module = shuffle(load(graph), rng)
    for _ in range(2):
        assert write_text(apply(module, f"canonicalize-outputs,{NAMES}")) == expected
    PatternRewriteWalker(OrderResultsByFirstUse()).rewrite_module(shuffle(module, rng))
    assert write_text(apply(module, NAMES)) == expected


def test_attached_subgraphs_are_numbered_on_their_own():
    text = """graph(%x : Tensor):
  %later : Future[Tensor] = prim::fork_0(%x)
  return (%later)
with prim::fork_0 = graph(%77 : Tensor):
  %y : Tensor = aten::neg(%77)
  return (%y)
"""
    assert write_text(apply(load(text), "canonicalize-names")) == text.replace("77", "0")
    numbered = text.replace("%x", "%0").replace("77", "0").replace("later", "1").replace("%y", "%1")
    assert write_text(apply(load(text), NAMES)) == numbered


@pytest.mark.parametrize("case", onnx_runs.CASES, ids=lambda case: case.stem)
def test_onnx_results_and_interfaces_are_kept(case):
    pytest.importorskip("onnxruntime")
    from support import onnx_judge

    pipeline = f"inline-calls,canonicalize-outputs,{NAMES}"
    model = onnx_runs.rewrite(case, pipeline)
    assert not onnx_judge.judge(case, model)
    assert onnx_runs.rewrite(case, f"{pipeline},{pipeline}") == model
