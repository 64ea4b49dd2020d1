"""Which branches an input takes, found by running a copy of the model that records them."""

import threading
import time
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from ...analysis.call_graph import CallGraph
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
    is_operator,
    name_of,
    origin_of,
)
from .._examples import Example, entry_of
from .runs import Endless, RunFailed

_MOST_MARKS = 100_000
_PATIENCE = 10.0
_OUTPUT = "branches taken"


class Branch(NamedTuple):
    block: Block
    place: str


def _place(op: Operation, part: str) -> str:
    origin = Diagnostic("", op).origin
    where = origin.source or (f"{origin.file}:{origin.line}" if origin.line else origin.file)
    name = origin_of(op).node or (name_of(op.results[0]) if op.results else "")
    return f"{where}: {part}" + (f" of {name!r}" if name and not origin.source else "")


def branches_of(module: ModuleOp) -> list[Branch]:
    """The branches and loop bodies that a call can get through without raising."""
    found: list[Branch] = []

    def visit(ops: Sequence[Operation]) -> None:
        for op in ops:
            for region, side in zip(op.regions, ("then", "else")):
                inner = ops_of(region.block)
                if any(is_operator(item, "prim::RaiseException") for item in inner):
                    continue
                if type(op) in (IfOp, LoopOp):
                    part = f"the {side} branch" if type(op) is IfOp else "the loop body"
                    found.append(Branch(region.block, _place(op, part)))
                visit(inner)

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


class TorchProbe:
    def __init__(
        self, module: ModuleOp, branches: Sequence[Branch], seed: int, gradients: bool
    ) -> None:
        from .torch_runner import TorchRunner, pytorch

        _define_mark(pytorch())
        for number, (block, _) in enumerate(branches):
            constant = ConstantOp(number)
            mark = OperatorOp("xdsl_nn::mark", constant.results, ())
            block.insert_ops_before([constant, mark], ops_of(block)[0])
        self._build = lambda: TorchRunner(module, seed, gradients=gradients)
        self.restart()

    def restart(self) -> None:
        self.runner = self._build()

    def taken(self, example: Example, cautious: bool) -> set[int]:
        """The numbers of the branches that run. A `cautious` run gives up on a very long loop."""
        _marks.seen, _marks.allowed = set(), _MOST_MARKS if cautious else float("inf")
        try:
            self.runner.run(example)
        except RunFailed:
            if _marks.allowed < 0:
                raise Endless from None
            raise
        return _marks.seen


class OnnxProbe:
    """Passes a vector of flags through every If, Loop and Scan, and out of the model."""

    def __init__(self, module: ModuleOp, branches: Sequence[Branch]) -> None:
        from .onnx_runner import OnnxRunner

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
        self._runner = OnnxRunner(module)
        self._patience, self._slowest = _PATIENCE, 0.0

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
            elif type(op) is LoopOp or (is_operator(op, "onnx::Scan") and self._opset > 8):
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

    def taken(self, example: Example, cautious: bool) -> set[int]:
        self._runner.patience = self._patience if cautious else None
        started = time.monotonic()
        *_, flags = self._runner.run(example).results.values()
        self._slowest = max(self._slowest, time.monotonic() - started)
        self._patience = max(_PATIENCE / 10, 10 * self._slowest)
        return set(np.flatnonzero(flags).tolist())


def _constant(array: Any) -> ConstantOp:
    return ConstantOp(WeightAttr.from_numpy(array))


def _insert_operand(op: Operation, index: int, value: SSAValue) -> None:
    op.operands = [*op.operands[:index], value, *op.operands[index:]]


def inline_functions(module: ModuleOp) -> None:
    """An ONNX function has no way to report its branches, so each call gets its own."""
    from ...transforms.inline_calls import InlineCallsPass

    InlineCallsPass().apply(Context(), module)
