"""Which branches an input takes, found by running a copy of the model that records them."""

import threading
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from ...analysis.call_graph import CallGraph
from ...analysis.facts.onnx.bodies import is_plain_scan
from ...dialects.core import types
from ...dialects.diagnostics import Diagnostic
from ...dialects.editing import ops_of, ops_under, set_results
from ...dialects.formats.onnx.opsets import declared_opsets
from ...dialects.nn import (
    ConstantOp,
    IfOp,
    LoopOp,
    OperatorOp,
    WeightAttr,
    YieldOp,
    constant_of,
    is_operator,
    name_of,
    origin_of,
)
from .._examples import entry_of
from .onnx_runner import OnnxRunner
from .runs import Endless, Invocation, Outcome, RunFailed
from .torch_runner import TorchRunner, pytorch

MARK = "xdsl_nn::mark"
_MOST_MARKS = 100_000
_OUTPUT = "branches taken"


class Branch(NamedTuple):
    block: Block
    place: str


def _place(op: Operation, part: str) -> str:
    origin = Diagnostic("", op).origin
    where = origin.source or (f"{origin.file}:{origin.line}" if origin.line else origin.file)
    name = origin_of(op).node or (name_of(op.results[0]) if op.results else "")
    return f"{where}: {part}" + (f" of {name!r}" if name and not origin.source else "")


def _raises(block: Block) -> bool:
    return any(is_operator(op, "prim::RaiseException") for op in ops_of(block))


def _leads_to_raise(value: SSAValue, truth: bool) -> bool:
    """Whether the call is sure to raise once this condition has this value."""
    near = (use for use in value.uses if use.operation.parent is value.owner.parent)
    return any(_use_leads_to_raise(use.operation, use.index, truth) for use in near)


def _use_leads_to_raise(op: Operation, index: int, truth: bool) -> bool:
    if type(op) is IfOp:
        taken = op.regions[not truth].block
        return _raises(taken) or _settles_a_failing_test(taken)
    if type(op) is YieldOp and type(outer := op.parent_op()) is IfOp:
        return _leads_to_raise(outer.results[index], truth)
    return is_operator(op, "aten::__not__") and _leads_to_raise(op.results[0], not truth)


def _settles_a_failing_test(block: Block) -> bool:
    """As the branch in which `a` is false does for `assert a and b`."""
    if type(owner := block.parent_op()) is not IfOp:
        return False
    known = (constant_of(value) for value in ops_of(block)[-1].operands)
    return any(type(x) is bool and _leads_to_raise(r, x) for r, x in zip(owner.results, known))


def branches_of(module: ModuleOp) -> list[Branch]:
    """The branches and loop bodies that a call can get through without raising."""
    found: list[Branch] = []

    def visit(ops: Sequence[Operation]) -> None:
        for op in ops:
            for region, side in zip(op.regions, ("then", "else")):
                if _raises(region.block) or _settles_a_failing_test(region.block):
                    continue
                if type(op) in (IfOp, LoopOp):
                    part = f"the {side} branch" if type(op) is IfOp else "the loop body"
                    found.append(Branch(region.block, _place(op, part)))
                visit(ops_of(region.block))

    for function in CallGraph(module).reachable([entry_of(module)]):
        visit(ops_of(function.block))
    return found


class _Marks(threading.local):
    seen: set[int]
    allowed: float = 0


_marks = _Marks()


def _mark(number: int) -> None:
    _marks.seen.add(number)
    _marks.allowed -= 1
    if _marks.allowed < 0:
        raise Endless


@cache
def _define_mark(torch: Any) -> object:
    """The operator lasts as long as the library that this returns."""
    library = torch.library.Library("xdsl_nn", "FRAGMENT")
    library.define("mark(int branch) -> ()", alias_analysis="CONSERVATIVE")
    library.impl("mark", _mark, "CompositeExplicitAutograd")
    return library


def mark_branches(branches: Sequence[Branch]) -> None:
    """Start each block of a TorchScript module with an operator that records its number."""
    for number, (block, _) in enumerate(branches):
        constant = ConstantOp(number)
        mark = OperatorOp(MARK, constant.results, ())
        block.insert_ops_before([constant, mark], ops_of(block)[0])


class TorchProbe(TorchRunner):
    """Runs a module with marks. Its result is the numbers of the branches that ran."""

    def __init__(self, marked: ModuleOp, seed: int) -> None:
        _define_mark(pytorch())
        super().__init__(marked, seed)

    def run(self, call: Invocation) -> Outcome:
        _marks.seen, _marks.allowed = set(), float("inf") if call.is_given else _MOST_MARKS
        try:
            super().run(call)
        except RunFailed:
            if _marks.allowed < 0:
                raise Endless from None
            raise
        return Outcome(_marks.seen)


class OnnxProbe(OnnxRunner):
    """Like `TorchProbe`: it passes a vector of flags through every If, Loop and Scan."""

    def __init__(
        self, module: ModuleOp, branches: Sequence[Branch], libraries: Sequence[str]
    ) -> None:
        main = entry_of(module)
        operators = (op for op in ops_under(main) if type(op) is OperatorOp)
        opsets = (op.opset for op in operators if op.kind.startswith("onnx::"))
        self._opset = declared_opsets(module).get("") or next(opsets, None) or 18
        self._numbers = {branch.block: number for number, branch in enumerate(branches)}
        self._type = types.tensor("bool", (len(branches),))
        self._all = _constant(np.arange(len(branches), dtype=np.int32))
        none = _constant(np.zeros(len(branches), bool))
        main.block.insert_ops_before([self._all, none], ops_of(main.block)[0])
        end = main.return_op
        end.operands = [*end.operands, self._through(main.block, none.results[0])]
        added = {"outputs": _OUTPUT, "output_types": self._type}
        info = main.info
        main.info = {**info, **{key: [*info[key], x] for key, x in added.items() if key in info}}
        super().__init__(module, libraries)

    def _through(self, block: Block, flags: SSAValue) -> SSAValue:
        ops = ops_of(block)
        if block in self._numbers:
            number = _constant(np.array(self._numbers[block], np.int32))
            this = self._operator("onnx::Equal", self._all.results[0], number.results[0])
            either = self._operator("onnx::Or", flags, this.results[0])
            block.insert_ops_before([number, this, either], ops[0])
            flags = either.results[0]
        for op in ops:
            if type(op) is IfOp:
                for region in op.regions:
                    _insert_operand(ops_of(region.block)[-1], 0, self._through(region.block, flags))
            elif type(op) is LoopOp or is_plain_scan(op):
                body, skipped = op.regions[0].block, int(type(op) is LoopOp)
                _insert_operand(op, 2 * skipped, flags)
                carried = self._through(body, body.insert_arg(self._type, 2 * skipped))
                _insert_operand(ops_of(body)[-1], skipped, carried)
            else:
                continue
            flags = set_results(op, [self._type, *op.results])[0]
        return flags

    def _operator(self, kind: str, *operands: SSAValue) -> Operation:
        return OperatorOp(kind, operands, [self._type], opset=self._opset)

    def run(self, call: Invocation) -> Outcome:
        return Outcome(set(np.flatnonzero(super().run(call).results[_OUTPUT]).tolist()))


def _constant(array: Any) -> ConstantOp:
    return ConstantOp(WeightAttr.from_numpy(array))


def _insert_operand(op: Operation, index: int, value: SSAValue) -> None:
    op.operands = [*op.operands[:index], value, *op.operands[index:]]


def inline_functions(module: ModuleOp) -> None:
    """An ONNX function has no way to report its branches, so each call gets its own."""
    from ...transforms.inline_calls import InlineCallsPass

    InlineCallsPass().apply(Context(), module)
