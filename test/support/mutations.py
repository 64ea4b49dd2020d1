"""Plants one small fault at a time in a rewritten model, and asks whether `check` notices.

Whether a fault changes a result is decided here, by running the model with and without it.
"""

import random
from dataclasses import dataclass

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from xdsl_nn.dialects import nn
from xdsl_nn.dialects.diagnostics import CheckDiagnostic, OutputDiagnostic
from xdsl_nn.dialects.editing import copy_module, erase, ops_of, ops_under
from xdsl_nn.frontends import load
from xdsl_nn.targets.onnx import to_model_proto
from xdsl_nn.tools import check, run_passes
from xdsl_nn.tools._check.child import Child
from xdsl_nn.tools._check.runs import Invocation, Outcome, RunFailed
from xdsl_nn.tools._examples import as_examples, holds_onnx, input_types_of
from xdsl_nn.tools._pipeline import parse_passes, with_input_types

VISIBLE = 1e-3
"""A result has changed if an element is off by this much of its own and the median magnitude."""
VISIBLE_IN_HALVES = 5e-2


def dropped(op):
    if len(op.results) == 1 and op.operands and _alike(op.operands[0], op.results[0]):
        Rewriter.replace_op(op, [], op.operands[:1])
        return True


def swapped(op):
    if len(op.operands) > 1 and _alike(*op.operands[:2]):
        op.operands = [op.operands[1], op.operands[0], *op.operands[2:]]
        return True


def with_another_constant(op):
    """A weight or a float grows by a tenth, and an integer, which may be an axis, by one."""
    for index, operand in reversed(list(enumerate(op.operands))):
        value = nn.constant_of(operand)
        if isinstance(value, nn.WeightAttr) and value.data.dtype != "bool":
            array = value.numpy()
            value = nn.WeightAttr.from_numpy(np.asarray(_nudged(array)).astype(array.dtype))
        elif type(value) in (int, float):
            value = type(value)(_nudged(np.array(value)))
        else:
            continue
        op.parent.insert_op_before(new := nn.ConstantOp(value, operand.type), op)
        op.operands[index] = new.result
        return True


def with_another_axis(op):
    if type(axis := op.attrs.get("axis")) is int:
        attrs = {**op.attrs, "axis": axis - 1 if axis else 1}
    elif len(perm := op.attrs.get("perm", ())) > 1:
        attrs = {"perm": [*perm[:-2], perm[-1], perm[-2]]}
    else:
        return None
    Rewriter.replace_op(
        op, nn.OperatorOp(op.kind, op.operands, op.result_types, attrs, opset=op.opset)
    )
    return True


def _alike(a, b):
    return type(a.type) is type(b.type)


def _nudged(array):
    return array + 1 if array.dtype.kind in "iu" else array * 1.1


@dataclass(frozen=True)
class Becomes(ModulePass):
    """Stands for a faulty pipeline, without the time that the pipeline takes."""

    name = "planted"

    result: ModuleOp
    input_types: tuple[str, ...] = ()

    def apply(self, ctx, op):
        for old in ops_of(op.body.block):
            erase(old)
        result = copy_module(self.result)
        op.body.block.add_ops([new.detach() or new for new in ops_of(result.body.block)])
        op.attributes = result.attributes


def _arrays(value):
    if isinstance(value, list | tuple | dict):
        items = value.values() if isinstance(value, dict) else value
        return [array for item in items for array in _arrays(item)]
    return [] if value is None else [np.asarray(value)]


class _Results:
    """Runs all the examples. It is loaded in a child process, since a fault may crash a runtime."""

    def __init__(self, module, examples):
        self.module, self.examples = module, examples

    def state(self):
        return {}

    def run(self, _):
        if not holds_onnx(self.module):
            from xdsl_nn.targets.pt.writer import to_script_module

            from .saved_models import run

            model = to_script_module(self.module)
            return Outcome([a for x in self.examples for a in _arrays(run(model, x))])
        from . import exports

        session = exports.session(to_model_proto(self.module))
        feeds = [[*exports.leaves(tuple(example))] for example in self.examples]
        return Outcome([a for values in feeds for a in _arrays(exports.run(session, values))])


def _results(module, examples):
    child = Child(lambda: _Results(module, examples), 20)
    try:
        return child.run(Invocation(())).results
    except (RunFailed, OutputDiagnostic):
        return None
    finally:
        child.close()


def _differs(before, after, visible):
    if [(a.shape, a.dtype) for a in before] != [(a.shape, a.dtype) for a in after]:
        return True
    for a, b in zip(before, after):
        a, b = a.astype(np.float64), b.astype(np.float64)
        scale = np.nanmedian(np.abs(a)) if a.size else 0
        if not np.allclose(b, a, visible, visible * scale, equal_nan=True):
            return True
    return False


def verdicts(source, pipeline, examples, gives_examples, seed=0, most_tries=1000):
    """For each planted fault that runs and changes a result: what it is, and what `check` says.

    `examples` decide what changes a result, and the check has them only if it is given them.
    """
    chance, right = random.Random(seed), load(source)
    types = input_types_of(as_examples(examples, right), right)
    run_passes(right, with_input_types(parse_passes(pipeline), types))
    if (before := _results(right, examples)) is None:
        return
    dtypes = {getattr(v.type, "dtype", None) for op in ops_under(right) for v in op.results}
    is_half = "f16" in dtypes or any(array.dtype == np.float16 for array in before)
    for _ in range(most_tries):
        faulty = copy_module(right)
        op = chance.choice([op for op in ops_under(faulty) if type(op) is nn.OperatorOp])
        fault = chance.choice([dropped, swapped, with_another_constant, with_another_axis])
        if not fault(op) or (after := _results(faulty, examples)) is None:
            continue
        if _differs(before, after, VISIBLE_IN_HALVES if is_half else VISIBLE):
            try:
                given = examples if gives_examples else ()
                report = check(source, [Becomes(faulty, types)], inputs=given)
                verdict = "missed" if report.complete else "incomplete"
            except CheckDiagnostic:
                verdict = "caught"
            yield f"{op.kind} {fault.__name__}", verdict
