"""The branches that some input could take. One that a constant attribute rules out cannot be."""

import warnings
from collections.abc import Sequence
from contextlib import suppress

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from ...analysis.facts.flow import Facts
from ...dialects.diagnostics import Diagnostic
from ...dialects.editing import copy_module, ops_of, ops_under
from ...dialects.nn import ConstantOp, IfOp, LoopOp, OperatorOp, constant_of, is_operator
from ...dialects.schemas.kinds import PLAIN_ANSWERS
from ...transforms.freeze import FreezePass
from ...transforms.inline_calls import InlineCallsPass
from ...transforms.input_types import apply_input_types
from ...transforms.simplify import SimplifyPass
from ...transforms.torch_to_onnx import ConvertTorchToOnnxPass, lowering
from .._examples import entry_of
from .._pipeline import apply_passes
from .branches import MARK, Branch

_ANSWERS = PLAIN_ANSWERS | {"prim::requires_grad": True}


def _applies(step: ModulePass, module: ModuleOp) -> bool:
    with suppress(Diagnostic), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        apply_passes(module, [step])
        return True
    return False


def _exported_marks(marked: ModuleOp, input_types: tuple[str, ...]) -> set[int] | None:
    """The marks that the export meets. It follows lists and identities further than simplifying."""
    found: set[int] = set()

    def record(_: object, number: int) -> None:
        found.add(number)

    lowering(MARK)(record)
    return found if _applies(ConvertTorchToOnnxPass(input_types), copy_module(marked)) else None


def _simplified_marks(marked: ModuleOp, input_types: tuple[str, ...]) -> set[int]:
    module = copy_module(marked)
    for op in ops_under(module):
        if type(op) is OperatorOp and op.kind in _ANSWERS:
            Rewriter.replace_op(op, ConstantOp(_ANSWERS[op.kind]))
    for step in (InlineCallsPass(), FreezePass(), SimplifyPass(input_types=input_types)):
        _applies(step, module)
    return {constant_of(op.operands[0]) for op in ops_under(module) if is_operator(op, MARK)}


def reachable_marks(marked: ModuleOp, input_types: Sequence[str]) -> set[int]:
    """The marks that are left when a TorchScript module is frozen, on a plain CPU."""
    exported = _exported_marks(marked, tuple(input_types)) if input_types else None
    return _simplified_marks(marked, tuple(input_types)) if exported is None else exported


def reachable_in_onnx(
    module: ModuleOp, branches: Sequence[Branch], input_types: Sequence[str]
) -> set[int]:
    """The numbers of the branches that no known condition or trip count rules out."""
    main, facts = entry_of(module), Facts(None)
    apply_input_types(main, input_types)
    for op in ops_of(main.block):
        facts.visit(op)
    found: set[int] = set()
    numbers = {branch.block: number for number, branch in enumerate(branches)}
    pending = ops_of(main.block)
    while pending:
        op = pending.pop()
        for side, region in enumerate(op.regions):
            if type(op) is IfOp and facts.truth_of(op.operands[0]) is bool(side):
                continue
            if type(op) is LoopOp and facts.runs(op) is False:
                continue
            found.add(numbers.get(region.block, -1))
            pending += ops_of(region.block)
    return found - {-1}
