"""What xDSL's traits and interfaces say of our ops."""

import shutil

import pytest
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.traits import (
    ConstantLike,
    InvocationBounds,
    RegionBranchPoint,
    RegionSuccessor,
    is_speculatable,
)
from xdsl.utils.exceptions import VerifyException

from xdsl_nn.dialects.diagnostics import DiagnosticWarning
from xdsl_nn.frontends import load

ARGUMENTS = "%n: !nn.int, %c: !nn.bool, %flag: !nn.tensor<bool[]>, %any: !nn.tensor<bool[?]>"
CONSTANTS = """
%none = nn.constant none  %yes = nn.constant true  %no = nn.constant false
%zero = nn.constant 0  %two = nn.constant 2  %most = nn.constant 9223372036854775807
"""
RAISES = '%q = nn.op "aten::floordiv"(%n, %n) : (!nn.int, !nn.int) -> !nn.int'


def last_op(text):
    module = load(f"nn.func @f({ARGUMENTS}) {{ {CONSTANTS} {text} nn.return }}")
    return module.body.block.first_op.return_op.prev_op


def loop(count, condition, body=""):
    header = f"nn.loop(%i < %{count}, %go = %{condition}, %a = %n)"
    return last_op(f"%r = {header} {{ {body} nn.yield %go, %a }}")


def constants(op):
    return [ConstantLike.get_constant_value(value) for value in op.operands]


@pytest.mark.parametrize(
    ("text", "folds"),
    [
        ("1.5", True),
        ("1.5 : !nn.tensor<f32[2]>", True),
        ("[1, 2]", False),
        ("#nn.weight<f32[1] = 1.0> : !nn.ref", False),
        ('elided("...") : !nn.tensor', False),
    ],
)
def test_only_a_constant_that_is_known_and_cannot_change_folds(text, folds):
    op = last_op(f"%k = nn.constant {text}")
    assert ConstantLike.get_constant_value(op.result) == (op.literal if folds else None)


@pytest.mark.parametrize(
    ("count", "condition", "lower", "upper"),
    [
        ("n", "c", 0, None),
        ("two", "c", 0, 2),
        ("two", "yes", 1, 2),
        ("two", "none", 1, 2),
        ("none", "yes", 1, None),
        ("n", "yes", 0, None),
        ("zero", "yes", 0, 0),
        ("n", "no", 0, 0),
    ],
)
def test_how_often_a_loop_runs(count, condition, lower, upper):
    op = loop(count, condition)
    assert op.region_invocation_bounds(constants(op)) == [InvocationBounds(lower, upper)]
    body, end = RegionSuccessor(op.body), RegionSuccessor(op)
    assert op.entry_successor_regions(constants(op)) == [body] * (upper != 0) + [end] * (not lower)
    assert list(op.predecessors(end)) == [
        RegionBranchPoint.PARENT,
        RegionBranchPoint(op.block.last_op),
    ]
    assert (op.successor_inputs(body), op.successor_inputs(end)) == (op.carried, op.results)


@pytest.mark.parametrize(("condition", "taken"), [("c", (0, 1)), ("yes", (0,)), ("no", (1,))])
def test_which_branch_runs(condition, taken):
    op = last_op(f"nn.if(%{condition}) : (!nn.bool) -> () {{ nn.yield }} else {{ nn.yield }}")
    entered = op.entry_successor_regions(constants(op))
    assert entered == [RegionSuccessor(op.regions[index]) for index in taken]
    assert list(op.successor_regions_from_region(op.then_region)) == [RegionSuccessor(op)]


def test_what_may_raise_or_not_end_is_not_speculatable():
    def branch(condition, type, body=""):
        return last_op(
            f"nn.if({condition}) : ({type}) -> () {{ {body} nn.yield }} else {{ nn.yield }}"
        )

    safe = [loop("two", "c"), branch("%c", "!nn.bool"), branch("%flag", "!nn.tensor<bool[]>")]
    assert all(map(is_speculatable, safe))
    unsafe = [loop("n", "c"), loop("most", "c"), loop("two", "c", RAISES)]
    unsafe += [branch("%c", "!nn.bool", RAISES), branch("%any", "!nn.tensor<bool[?]>")]
    assert not any(map(is_speculatable, unsafe))


@pytest.mark.parametrize(
    "change", [lambda f: f.detach(), lambda f: setattr(f, "sym_name", StringAttr("h"))]
)
def test_a_callee_that_has_gone_is_missed(change):
    module = load("nn.func @f() { nn.call @g() : () -> () nn.return }\nnn.func @g() { nn.return }")
    change(module.body.block.last_op)
    with pytest.raises(VerifyException, match="no function 'g'"):
        module.verify()


def test_a_notebook_gets_a_picture_or_the_reason(monkeypatch):
    module = last_op(RAISES).get_toplevel_object()
    assert ModuleOp([])._repr_svg_() is None
    if shutil.which("dot"):
        assert "<svg" in module._repr_svg_()
    monkeypatch.setenv("PATH", "")
    with pytest.warns(DiagnosticWarning, match="needs Graphviz"):
        assert module._repr_svg_() is None
