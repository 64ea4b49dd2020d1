"""The passes are patterns: listeners hear of all that they do, and xDSL's walker can run them."""

import contextlib
import random

import pytest
from xdsl.context import Context
from xdsl.pattern_rewriter import GreedyRewritePatternApplier, PatternRewriteWalker, RewritePattern
from xdsl.rewriter import InsertPoint
from xdsl.transforms.canonicalize import CanonicalizationRewritePattern

from support.mirror import Mirror
from support.onnx_runs import CASES, parse_mlir
from support.sources import ROOT
from xdsl_nn.analysis import Dominance, LiveOrder
from xdsl_nn.analysis.dominance import undominated_uses
from xdsl_nn.dialects import nn
from xdsl_nn.dialects.diagnostics import Diagnostic, InputDiagnostic, PassDiagnostic
from xdsl_nn.dialects.editing import ops_under
from xdsl_nn.frontends import load
from xdsl_nn.targets.mlir import mlir_text
from xdsl_nn.targets.onnx import to_model_proto
from xdsl_nn.transforms.canonicalize_outputs import CanonicalizeOutputsPass, OrderResultsByFirstUse
from xdsl_nn.transforms.hoist_clones import HoistClone, HoistClonesPass
from xdsl_nn.transforms.inline_calls import InlineCall, InlineCallsPass
from xdsl_nn.transforms.lift_constants import LiftConstants, LiftConstantsPass
from xdsl_nn.transforms.rewriting import rewriter_for
from xdsl_nn.transforms.simplify import PATTERN_NAMES, Simplify, SimplifyPass

pytestmark = pytest.mark.filterwarnings("ignore::xdsl_nn.dialects.diagnostics.DiagnosticWarning")

CHAINS = """<ir_version: 10, opset_import: ["" : 18]>
g (float[2,3,4] x, bool c) => (float[?,?,?] y, bool d) {
  a = Transpose <perm = [1, 0, 2]> (x)
  y = Transpose <perm = [0, 2, 1]> (a)
  n = Not (c)
  d = Not (n)
}"""
BRANCH = """graph(%x : Tensor, %y : Tensor, %c : bool):
  %a : Tensor, %b : Tensor = prim::If(%c)
    block0():
      -> (%x, %y)
    block1():
      -> (%y, %x)
  %p : Tensor = aten::neg(%a)
  %q : Tensor = aten::sin(%b)
  return (%p, %q)
"""
WIDE = f"""<ir_version: 10, opset_import: ["" : 18]>
g (float[2] x) => (float[2] y) {{ a = Identity (x) y = Sum ({", ".join("a" * 40)}) }}"""


def examples(*folders):
    """The valid modules in the lit files of some passes."""
    for folder in folders:
        for path in sorted((ROOT / "test" / "transforms" / folder).iterdir()):
            if path.suffix in (".mlir", ".torchscript", ".onnxtxt"):
                for text in path.read_text().split("// -----"):
                    try:
                        yield load(text)
                    except Diagnostic:
                        continue


def modules(*folders):
    yield from examples(*folders, "embedding")
    yield from map(load, (*CASES, WIDE))


class Bounded(RewritePattern):
    """Fails where patterns would undo each other's work for ever."""

    def __init__(self, patterns):
        self.applier, self.left = GreedyRewritePatternApplier(patterns, dce_enabled=False), 2000

    def match_and_rewrite(self, op, rewriter, /):
        self.applier.match_and_rewrite(op, rewriter)
        self.left -= rewriter.has_done_action
        assert self.left, "the walker does not come to rest"


def walk(module, *patterns, **options):
    mirror = Mirror(module)
    walker = PatternRewriteWalker(Bounded(list(patterns)), listener=mirror.listener, **options)
    walker.rewrite_module(module)
    assert mirror.unheard() == []
    return module


def kinds(module):
    return [op.kind.partition("::")[2] for op in module.walk() if isinstance(op, nn.OperatorOp)]


def test_the_mirror_notices_silent_changes():
    mirror = Mirror(module := load(BRANCH))
    function = module.body.op
    branch, neg, sin, _ = function.block.ops
    sin.operands = [branch.results[0]]
    assert mirror.unheard() == [sin]
    function.block.insert_op_before(function.block.detach_op(sin), neg)
    assert mirror.unheard() == [function, sin]


@pytest.mark.parametrize(
    ("step", "folder"),
    [
        (HoistClonesPass(), "hoist_clones"),
        (InlineCallsPass(), "inline_calls"),
        (CanonicalizeOutputsPass(), "canonicalize_outputs"),
        (LiftConstantsPass(), "lift_constants"),
        (SimplifyPass(), "simplify"),
    ],
    ids=lambda item: getattr(item, "name", ""),
)
def test_a_listener_hears_of_all_that_a_pass_changes(step, folder):
    events = 0
    for module in modules(folder):
        mirror = Mirror(module)
        with contextlib.suppress(PassDiagnostic):
            step.apply(Context(), module, mirror.listener)
        assert mirror.unheard() == []
        events += mirror.events
    assert events


def test_a_listener_hears_of_stated_input_types():
    mirror = Mirror(module := load(BRANCH))
    SimplifyPass(only=("dce",), input_types=("x:f32[2]",)).apply(Context(), module, mirror.listener)
    assert module.body.op.block.args[0].type.shape == (2,)
    assert mirror.unheard() == []


def test_a_listener_hears_of_all_that_canonicalize_changes():
    for module in modules("simplify"):
        walk(module, CanonicalizationRewritePattern())


@pytest.mark.parametrize(
    ("step", "pattern", "folder"),
    [
        (HoistClonesPass(), HoistClone, "hoist_clones"),
        (InlineCallsPass(), InlineCall, "inline_calls"),
        (CanonicalizeOutputsPass(), OrderResultsByFirstUse, "canonicalize_outputs"),
        (LiftConstantsPass(), LiftConstants, "lift_constants"),
    ],
)
def test_a_pass_changes_functions_only_through_its_pattern(step, pattern, folder, monkeypatch):
    def changes_a_function(module):
        mirror = Mirror(module)
        with contextlib.suppress(PassDiagnostic):
            step.apply(Context(), module)
        return any(op is not module for op in mirror.unheard())

    assert any(map(changes_a_function, examples(folder)))
    monkeypatch.setattr(pattern, "match_and_rewrite", lambda *_: None)
    assert not any(map(changes_a_function, examples(folder)))


def test_the_walker_hoists_clones_to_where_the_pass_does():
    for by_pass, by_pattern in zip(examples("hoist_clones"), examples("hoist_clones")):
        try:
            HoistClonesPass().apply(Context(), by_pass)
        except PassDiagnostic:
            with pytest.raises(PassDiagnostic):
                walk(by_pattern, HoistClone())
        else:
            assert mlir_text(walk(by_pattern, HoistClone())) == mlir_text(by_pass)


def all_patterns():
    return Simplify(), HoistClone(), InlineCall(), OrderResultsByFirstUse(), LiftConstants()


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.stem)
def test_patterns_keep_what_a_model_computes(case):
    pytest.importorskip("onnxruntime")
    from support import onnx_judge

    module = walk(load(case), *all_patterns(), walk_regions_first=len(case.stem) % 2 == 0)
    module.verify()
    assert onnx_judge.judge(case, to_model_proto(module)) == ""


@pytest.mark.parametrize("options", [{}, {"walk_regions_first": True}])
def test_all_patterns_come_to_rest_together(options):
    for module in examples("simplify", "embedding", "hoist_clones"):
        beyond_repair = any(
            not nn.is_operator(value.owner, "aten::clone") for value, _ in undominated_uses(module)
        )
        with contextlib.suppress(PassDiagnostic):
            walk(module, *all_patterns(), **options).verify()
            assert beyond_repair or not undominated_uses(module)


def test_each_rule_has_its_own_name():
    names = [*PATTERN_NAMES, *Simplify().rule_names]
    assert len(set(names)) == len(names)
    assert all(Simplify(name).rule_names == (name,) for name in Simplify().rule_names)


def test_a_rule_is_taken_alone():
    once = walk(load(CHAINS), Simplify("transpose-once", "dce"))
    assert kinds(once) == ["Transpose", "Not", "Not"]
    assert kinds(walk(load(CHAINS), Simplify("cancel-negations", "dce"))) == ["Transpose"] * 2
    with pytest.raises(InputDiagnostic, match="nearest: transpose-once"):
        Simplify("transpose-ones")


def test_a_rule_rewrites_a_single_op():
    module = load(CHAINS)
    function = module.body.op
    Simplify("combine").match_and_rewrite(function.block.first_op.next_op, rewriter_for(module))
    assert function.return_op.operands[0].owner.attrs["perm"] == [1, 2, 0]
    assert kinds(module).count("Not") == 2


def test_a_branch_stays_while_another_uses_its_clone():
    module = parse_mlir("""nn.func @f(%x: !nn.ref) {
      %c = nn.constant false : !nn.bool
      %none = nn.constant none : !nn.none
      %r = nn.if(%c) : (!nn.bool) -> !nn.ref {
        %copy = nn.op "aten::clone"(%x, %none) : (!nn.ref, !nn.none) -> !nn.ref
        nn.yield %x : !nn.ref
      } else {
        nn.yield %copy : !nn.ref
      }
      nn.return %r : !nn.ref
    }""")
    function = walk(module, Simplify("known-condition"), HoistClone()).body.op
    assert function.return_op.operands[0].owner.parent is function.block
    assert kinds(module) == ["clone"]


def test_results_are_ordered_anew_when_another_pattern_moves_a_user():
    class SinFirst(RewritePattern):
        def match_and_rewrite(self, op, rewriter, /):
            if nn.is_operator(op, "aten::sin") and nn.is_operator(neg := op.prev_op, "aten::neg"):
                op.detach()
                rewriter.insert(op, InsertPoint.before(neg))

    _, sin, neg, _ = walk(load(BRANCH), OrderResultsByFirstUse(), SinFirst()).body.op.block.ops
    assert (sin.kind, sin.operands[0].index, neg.operands[0].index) == ("aten::sin", 0, 1)


@pytest.mark.parametrize("seed", range(5))
def test_the_live_order_agrees_with_a_new_numbering(seed):
    rng, function = random.Random(seed), load(ROOT / "examples" / "accumulate.torchscript").body.op
    order = LiveOrder.of(rewriter := rewriter_for(function))
    assert LiveOrder.of(rewriter) is order
    for _ in range(150):
        ops = ops_under(function)
        moved, point = rng.sample(ops, 2)
        if moved.next_op is not None and not moved.is_ancestor(point):
            moved.detach()
            rewriter.insert(moved, InsertPoint.before(point))
        # Insertions at one place use up the integers between two ranks.
        new = rewriter.insert(nn.ConstantOp(0), InsertPoint.before(function.return_op))
        fresh, some = Dominance(function), [new, function.return_op, *rng.sample(ops, 6)]
        by_rank = sorted(some, key=lambda op: order.position(op, function.block))
        assert by_rank == sorted(some, key=fresh.position)
        for value in (result for op in some for result in op.results):
            assert all(order.dominates(value, op) == fresh.dominates(value, op) for op in some)
