"""Runs a frozen function in PyTorch, beside the module that it came from."""

import copy

import torch

from support.saved_models import apply, assert_same, reloaded, run
from xdsl_nn.dialects.editing import functions
from xdsl_nn.frontends import load
from xdsl_nn.targets.pt.writer import to_script_module

PIPELINES = ["nn-freeze", "fix-inplace,nn-freeze", "nn-freeze,fix-inplace"]
X = torch.tensor([[1.0, -2.0], [0.5, 4.0]])


def check(scripted, examples, pipeline="nn-freeze"):
    """Thread the state through the examples, and return the frozen function."""
    module = apply(load(scripted), pipeline)
    (function,) = functions(module)
    reference, frozen = reloaded(scripted), to_script_module(module)
    formals = frozen.forward.schema.arguments[1:]
    count = len(formals) - len(function.info.get("state", ()))
    state = [formal.default_value for formal in formals[count:]]
    for example in examples:
        given = *copy.deepcopy(example), *(f.default_value for f in formals[len(example) : count])
        old, pristine = state, copy.deepcopy(state)
        with torch.no_grad(), torch.jit.optimized_execution(False):
            result = frozen(*given, *state)
        if state:
            result, *state = result
        assert_same(run(reference, example), result)
        assert_same(pristine, old)
    return function
