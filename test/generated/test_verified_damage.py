"""One op of a module is damaged. If it still verifies, no pass or target raises a Python error."""

import random
import traceback
from functools import cache

import pytest
from xdsl.passes import PassPipeline

from support.onnx_runs import CASES
from support.sources import ROOT
from xdsl_nn.analysis.verification import verify
from xdsl_nn.dialects import nn
from xdsl_nn.dialects.core.operator_op import operator
from xdsl_nn.dialects.diagnostics import Diagnostic, InputDiagnostic
from xdsl_nn.dialects.editing import copy_op, retype, set_results
from xdsl_nn.frontends import load
from xdsl_nn.frontends.mlir import full_context
from xdsl_nn.targets.onnx import to_model_proto
from xdsl_nn.targets.torchscript.writer import write_text
from xdsl_nn.tools._examples import holds_onnx
from xdsl_nn.tools._pipeline import parse_passes

pytestmark = pytest.mark.filterwarnings("ignore")

SHARED = ["infer-types", "nn-simplify", "nn-optimize", "canonicalize,cse,dce", "inline-calls"]
SOURCES = {
    "onnx": (CASES, [*SHARED, "lift-constants"]),
    "torchscript": (
        sorted((ROOT / "test" / "Inputs" / "torchscript").glob("[no]*.torchscript")),
        [*SHARED, "fix-inplace", "hoist-clones", "convert-torch-to-onnx"],
    ),
}
TYPES = [nn.UNKNOWN, nn.NONE, nn.INT, nn.REF, nn.TENSOR, nn.tensor("i64", ()), nn.list_of(nn.REF)]
VALUES = [0, -7, 99, 0.5, "text", [], [3, 1]]


def operators(module):
    return [op for op in module.walk() if isinstance(op, nn.OperatorOp)]


@cache
def intact(format):
    modules = [module for module in map(load, SOURCES[format][0]) if operators(module)]
    return modules, [op for module in modules for op in operators(module)]


def damage(op, other, chance):
    """`other` lends its kind or its attributes."""
    operands = list(op.operands)
    earlier = [*op.parent.args, *(op.prev_op.results if op.prev_op else ()), *operands]
    at = chance.randrange(len(operands) + 1)
    match chance.randrange(7):
        case 0:
            op.operands = operands[:at] + operands[at + 1 :]
        case 1:
            op.operands = operands[:at] + chance.sample(earlier, bool(earlier)) + operands[at + 1 :]
        case 2:
            op.operator = operator(other.kind, None, op.opset)
        case 3:
            op.attrs = {name: chance.choice(VALUES) for name in op.attrs or other.attrs}
        case 4:
            op.attrs = {}
        case 5:
            set_results(op, [*op.results, chance.choice(TYPES)])
        case 6:
            retype(dict.fromkeys(op.results[:1], chance.choice(TYPES)))
    if chance.random() < 0.5:  # As if it were written by hand, or for a later version.
        op.operator = operator(op.kind, None, op.opset and 99)


@pytest.mark.parametrize("rounds", [200, pytest.param(5_000, marks=pytest.mark.fuzz)])
@pytest.mark.parametrize("format", SOURCES)
def test_damage_that_verifies(format, rounds):
    modules, donors = intact(format)
    verified, errors, context = 0, {}, full_context()
    context.load_registered_dialect("nn")
    pipelines = {text: PassPipeline(tuple(parse_passes(text))) for text in SOURCES[format][1]}
    for seed in range(rounds):
        chance = random.Random(seed)
        module = copy_op(chance.choice(modules))
        damage(chance.choice(operators(module)), chance.choice(donors), chance)
        try:
            verify(module, InputDiagnostic)
        except InputDiagnostic:
            continue
        verified += 1
        for pipeline, passes in pipelines.items():
            try:
                passes.apply(context, result := copy_op(module))
                (to_model_proto if holds_onnx(result) else write_text)(result)
            except Diagnostic:
                pass
            except Exception as error:
                last = traceback.extract_tb(error.__traceback__)[-1]
                errors[f"{last.filename}:{last.lineno}"] = seed, pipeline, repr(error)[:100]
    assert not errors, "\n".join(map(str, errors.items()))
    assert rounds / 10 < verified < rounds
