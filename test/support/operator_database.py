"""PyTorch's own samples for each of its operators, `op_db`, judged against eager PyTorch.

A sample is traced, with its tensors as the inputs. Importing the database needs `expecttest`.
"""

import functools
import io
import warnings

import numpy as np
import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

from xdsl_nn.frontends import load
from xdsl_nn.targets.onnx import to_model_proto
from xdsl_nn.targets.pt.writer import to_script_module
from xdsl_nn.tools._examples import input_types_of
from xdsl_nn.transforms.torch_to_onnx import ConvertTorchToOnnxPass

from . import exports
from .torchscript import walk, writes
from .trials import Invalid, transformed, trial

OPERATORS = {"export": op_db, "fix-inplace": [op for op in op_db if op.inplace_variant]}
SAMPLES = {torch.float32: 4, torch.int64: 1}


class _Call(torch.nn.Module):
    """One sample of an operator, as a function of its tensors."""

    def __init__(self, function, sample):
        super().__init__()
        self.function = function
        self.leaves, self.spec = tree_flatten(((sample.input, *sample.args), sample.kwargs))

    def inputs(self):
        return tuple(leaf.clone() for leaf in self.leaves if torch.is_tensor(leaf))

    def forward(self, *tensors):
        given = iter(tensors)
        leaves = [next(given) if torch.is_tensor(leaf) else leaf for leaf in self.leaves]
        arguments, keywords = tree_unflatten(leaves, self.spec)
        results = tree_leaves(self.function(*arguments, **keywords))
        return tuple(result for result in results if result is not None)


def _samples(op):
    """A few of each dtype, spread evenly over those that the database has."""
    for dtype, count in SAMPLES.items():
        if dtype in op.supported_dtypes("cpu"):
            found = list(op.sample_inputs("cpu", dtype))
            picks = {(2 * i + 1) * len(found) // (2 * count) for i in range(count)}
            yield from (sample for i, sample in enumerate(found) if i in picks)


def _traced(call, sample):
    """The trace and the expected results."""
    try:
        expected = list(call(*call.inputs()))
        traced = torch.jit.trace(call, call.inputs(), check_trace=False)
        again = tree_leaves(torch.jit.load(io.BytesIO(traced.save_to_buffer()))(*call.inputs()))
        torch.testing.assert_close(again, expected, equal_nan=True)
    except Exception:
        raise Invalid("PyTorch cannot trace it, or its results vary") from None
    draws = any(node.isNondeterministic() for node in traced.graph.nodes())
    if draws and sample.kwargs.get("dropout_p") != 0:
        raise Invalid("it is random")
    return traced, expected


def _assert_close(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=1e-3, atol=1e-4, equal_nan=True)


def _judge_export(op, sample):
    """The export is told the dtypes and ranks of the inputs, and no sizes."""
    call = _Call(op.op, sample)
    traced, expected = _traced(call, sample)
    module = load(traced)
    export = ConvertTorchToOnnxPass(tuple(input_types_of([call.inputs()], module)))
    runner = exports.session(to_model_proto(transformed(module, [export])))
    feed = {item.name: np.asarray(x) for item, x in zip(runner.get_inputs(), call.inputs())}
    _assert_close([torch.tensor(output) for output in runner.run(None, feed)], expected)


def _judge_in_place(op, sample):
    def on_a_clone(x, *arguments, **keywords):
        op.inplace_variant(written := x.clone(), *arguments, **keywords)
        return written

    call = _Call(on_a_clone, sample)
    traced, expected = _traced(call, sample)
    pure = to_script_module(transformed(load(traced), ["fix-inplace"]))
    assert not any(map(writes, walk(pure.inlined_graph))), "a write is left"
    _assert_close(tree_leaves(pure(*call.inputs())), expected)


def _worst_outcome(kind, number):
    """An operator is right if one of its samples is, and none is refused."""
    op, judge = OPERATORS[kind][number], _judge_export if kind == "export" else _judge_in_place
    if "empty" in op.name or op.name == "bfloat16":
        return "invalid: it is uninitialized, or of a dtype that numpy lacks"
    outcomes = list(map(trial(lambda sample, _: judge(op, sample)), _samples(op)))
    refusals = [outcome for outcome in outcomes if outcome.startswith("refused")]
    if refusals or "right" not in outcomes:
        return (refusals or outcomes or ["invalid: it has no sample of these dtypes"])[0]
    return "right"


def judge_of_operators(kind):
    """A function of an operator's position in `OPERATORS[kind]`."""
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    return functools.partial(_worst_outcome, kind)
