"""Faults to plant in a module, to show that a judge notices them."""

import os
from collections.abc import Callable
from dataclasses import dataclass

from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from xdsl_nn.dialects import nn
from xdsl_nn.dialects.editing import ops_under
from xdsl_nn.dialects.formats.onnx.opsets import declared_opsets

from .choices import from_seed


@dataclass(frozen=True)
class Planted(ModulePass):
    name = "planted"

    fault: Callable

    def apply(self, ctx, op):
        self.fault(op)


def _is_in_else(op):
    outer = op.parent_op()
    return isinstance(outer, nn.IfOp) and op.parent_region() is outer.else_region


def _operators(module, kinds):
    return [op for op in ops_under(module) if nn.is_operator(op, *kinds)]


def swapping(old, new, only_in_else=False):
    def fault(module):
        for op in _operators(module, [old]):
            if _is_in_else(op) or not only_in_else:
                other = nn.OperatorOp(new, op.operands, op.result_types, op.attrs, opset=op.opset)
                Rewriter.replace_op(op, other)

    return fault


def skipping(*kinds):
    """Each operator of these kinds gives its first operand."""

    def fault(module):
        for op in _operators(module, kinds):
            Rewriter.replace_op(op, [], op.operands[: len(op.results)])

    return fault


def forgetting_state(module):
    for op in ops_under(module):
        if isinstance(op, nn.SetAttrOp):
            Rewriter.erase_op(op)


def widening(module):
    """The first result of an ONNX model becomes a tensor of doubles."""
    main = module.body.block.first_op
    end = main.return_op
    if isinstance(declared := main.info["output_types"][0], nn.TensorType):
        wide = nn.tensor("f64", declared.shape)
        opset = declared_opsets(module)[""]
        cast = nn.OperatorOp("onnx::Cast", end.operands[:1], [wide], {"to": 11}, opset=opset)
        main.block.insert_op_before(cast, end)
        end.operands[0] = cast.results[0]
        main.info = {**main.info, "output_types": [wide, *main.info["output_types"][1:]]}


def dying_judge(kind):
    """A judge for `workers` that ends its process at case 1, as a crashing runtime would."""
    return lambda number: os._exit(3) if number == 1 else "right"


def first_noticed(generate, trial, fault, seeds=range(300)):
    """The first seed whose case is right as it is, and wrong with the fault."""
    for seed in seeds:
        case = from_seed(generate, seed)[0]
        try:
            trial(case, fault)
        except AssertionError:
            assert trial(case) == "right"
            return seed
        except Exception:  # A fault that makes the runtime raise is too easy to notice.
            continue
    return None
