from xdsl.context import Context
from xdsl.dialects.builtin import Builtin
from xdsl.parser import Parser
from xdsl.pattern_rewriter import PatternRewriteWalker

from xdsl_nn.analysis import Aliases, Dominance
from xdsl_nn.dialects import nn
from xdsl_nn.transforms.hoist_clones import HoistClone
from xdsl_nn.transforms.verify_dominance import VerifyDominancePass

TEXT = """
nn.func @f(%x: !nn.ref, %c: !nn.bool) {
  %none = nn.constant none : !nn.none
  %a = nn.op "aten::sin"(%x) : (!nn.ref) -> !nn.ref
  %b = nn.op "aten::cos"(%x) : (!nn.ref) -> !nn.ref
  %r = nn.if(%c) : (!nn.bool) -> !nn.ref {
    %copy = nn.op "aten::clone"(%b, %none) : (!nn.ref, !nn.none) -> !nn.ref
    %t = nn.op "aten::t"(%a) : (!nn.ref) -> !nn.ref
    nn.yield %t : !nn.ref
  } else {
    %u = nn.op "aten::neg"(%copy) : (!nn.ref) -> !nn.ref
    nn.yield %u : !nn.ref
  }
  %w = nn.op "aten::relu_"(%r) : (!nn.ref) -> !nn.ref
  nn.return %b : !nn.ref
}
"""


def parsed():
    context = Context()
    context.load_dialect(Builtin)
    context.load_dialect(nn.NN)
    module = Parser(context, TEXT).parse_module()
    function = module.body.op
    values = {nn.name_of(v): v for op in function.walk() for v in op.results}
    return module, function, {"x": function.block.args[0], **values}


def test_order_and_dominance():
    _, function, v = parsed()
    order = Dominance(function)
    assert order.comes_before(v["r"].op, v["t"].op)
    assert order.comes_before(v["t"].op, v["u"].op)
    assert not order.comes_before(v["w"].op, v["u"].op)
    assert order.dominates(v["a"], v["u"].op)
    assert order.dominates(v["x"], v["u"].op)
    assert not order.dominates(v["copy"], v["u"].op)
    assert not order.dominates(v["r"], v["t"].op)
    users = [v["t"].op, v["u"].op]
    assert order.latest_point(users) is v["r"].op
    assert order.earliest_point(users, [v["a"]]) is v["b"].op
    assert order.earliest_point(users) is v["none"].op
    assert order.earliest_point(users, [v["copy"]]) is None


def test_aliases_pass_through_views_and_branches():
    _, function, v = parsed()
    aliases = Aliases(function)
    assert aliases.may_alias(v["a"], v["w"])
    assert not aliases.may_alias(v["b"], v["copy"])
    assert aliases.writes(v["a"]) == [v["w"].op]
    assert not aliases.is_written(v["x"])
    assert aliases.escapes(v["b"])
    assert not aliases.escapes(v["a"])


def test_the_pattern_repairs_dominance_in_a_stock_walker():
    module, _, v = parsed()
    PatternRewriteWalker(HoistClone()).rewrite_module(module)
    VerifyDominancePass().apply(Context(), module)
    assert v["copy"].op.prev_op is v["b"].op
