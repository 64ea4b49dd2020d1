"""Shapes of graphs on which the work once grew faster than the graph. Nothing here is timed."""

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from xdsl_nn.dialects import nn
from xdsl_nn.dialects.core.weights import Weight, WeightKeys
from xdsl_nn.dialects.editing import ops_under
from xdsl_nn.frontends import load
from xdsl_nn.tools import run_passes
from xdsl_nn.transforms.fix_inplace import _literals
from xdsl_nn.transforms.inline_calls import inliner
from xdsl_nn.transforms.simplify import fixpoint


@pytest.fixture
def count_calls(monkeypatch):
    def start(owner, name):
        calls, function = [], getattr(owner, name)

        def counted(*arguments, **keywords):
            calls.append(arguments)
            return function(*arguments, **keywords)

        monkeypatch.setattr(owner, name, counted)
        return calls

    return start


def sum_of_weights(last_elements):
    values = [np.float32([0] * 127 + [last]) for last in last_elements]
    weights = [numpy_helper.from_array(value, f"w{i}") for i, value in enumerate(values)]
    nodes = [helper.make_node("Add", [f"v{i}", f"w{i}"], [f"v{i + 1}"]) for i in range(len(values))]
    first, last = (
        helper.make_tensor_value_info(f"v{i}", TensorProto.FLOAT, [128]) for i in (0, len(values))
    )
    return helper.make_model(helper.make_graph(nodes, "sum", [first], [last], weights))


def test_weights_that_start_alike_are_not_compared_in_pairs(count_calls):
    module = load(sum_of_weights([*range(1, 101)] * 2))
    comparisons = count_calls(nn.WeightAttr, "__eq__")
    run_passes(module, "nn-optimize")
    assert sum(type(op) is nn.InitializerOp for op in ops_under(module)) == 100
    assert len(comparisons) < 1000


def test_weights_that_start_differently_are_not_read_whole(count_calls):
    reads, keys = count_calls(nn.WeightAttr, "chunks"), WeightKeys()
    weights = [nn.WeightAttr(Weight("u8", (4096,), bytes([i]) * 4096)) for i in range(3)]
    assert len(set(map(keys.of, weights))) == 3
    assert not reads


def loop_with_two_chains(length, step, after=""):
    """Each link of a chain becomes `step` of the link before it, and both start at one value."""
    links = [f"{chain}{i}" for chain in "ab" for i in range(length)]
    sources = {f"{c}{i}": f"{c}{i - 1}" if i else "start" for c in "ab" for i in range(length)}
    body = [f"%next_{link} : Tensor = {step.format(sources[link])}" for link in links]
    return "\n".join(
        [
            "graph(%x : Tensor, %n : int):",
            "  %none : NoneType = prim::Constant()",
            "  %true : bool = prim::Constant[value=1]()",
            f"  {', '.join(f'%last_{link} : Tensor' for link in links)}"
            f" = prim::Loop(%n, %true{', %x' * len(links)})",
            f"    block0(%i : int, {', '.join(f'%{link} : Tensor' for link in links)}):",
            "      %start : Tensor = aten::mul(%x, %i)",
            *(f"      {line}" for line in body),
            f"      -> (%true, {', '.join(f'%next_{link}' for link in links)})",
            f"  {after}",
            f"  %y : Tensor = aten::mul(%last_a{length - 1}, %last_b{length - 1})",
            "  return (%y)\n",
        ]
    )


def carried_count(module):
    (loop,) = (op for op in ops_under(module) if type(op) is nn.LoopOp)
    return len(loop.carried)


def test_carried_values_that_become_equal_one_by_one_take_no_round_each(count_calls):
    module = load(loop_with_two_chains(40, "aten::sin(%{})"))
    rounds = count_calls(fixpoint, "remove_dead_code")
    run_passes(module, "nn-simplify")
    assert carried_count(module) == 40
    assert len(rounds) <= 3


def test_carried_values_stay_apart_if_they_are_random():
    module = load(loop_with_two_chains(3, "aten::bernoulli(%{}, %none)"))
    run_passes(module, "nn-simplify")
    assert carried_count(module) == 6


def test_carried_values_stay_apart_if_one_is_written():
    module = load(loop_with_two_chains(3, "aten::sin(%{})", "%w : Tensor = aten::relu_(%last_a2)"))
    run_passes(module, "nn-simplify")
    assert carried_count(module) == 6


def chain_of_callers(length):
    """Each function passes a tensor to one that writes it, and calls the function before it."""
    typed = ": (!nn.ref) -> !nn.ref"
    text = f"""
        nn.func private @f0(%x: !nn.ref) {{
          %y = nn.op "aten::cos"(%x) {typed}
          nn.return %y : !nn.ref
        }}
        nn.func private @write(%x: !nn.ref) {{
          %y = nn.op "aten::relu_"(%x) {typed}
          nn.return %y : !nn.ref
        }}"""
    for i in range(1, length + 1):
        text += f"""
        nn.func {"private" if i < length else ""} @f{i}(%x: !nn.ref) {{
          %new = nn.op "aten::sin"(%x) {typed}
          %written = nn.call @write(%new) {typed}
          %called = nn.call @f{i - 1}(%x) {typed}
          %y = nn.op "aten::mul"(%written, %called) : (!nn.ref, !nn.ref) -> !nn.ref
          nn.return %y : !nn.ref
        }}"""
    return text


def test_fix_inplace_checks_each_call_a_few_times_at_most(count_calls):
    module = load(chain_of_callers(50))
    checks = count_calls(inliner, "count_fault")
    run_passes(module, "fix-inplace")
    assert 50 < len(checks) < 300


def test_fix_inplace_walks_the_module_once_for_all_written_constants(count_calls):
    lines = ["graph(%v0 : Tensor, %n : int):"]
    for i in range(20):
        lines += [
            f"  %k{i} : Float(requires_grad=0, device=cpu) = prim::Constant[value={{{i}}}]()",
            f"  %filled{i} : Tensor = aten::fill_(%k{i}, %n)",
            f"  %v{i + 1} : Tensor = aten::mul(%v{i}, %k{i})",
        ]
    module = load("\n".join([*lines, "  return (%v20)\n"]))
    walks = count_calls(_literals, "ops_under")
    run_passes(module, "fix-inplace")
    assert len(walks) == 1
