"""Facts through TorchScript's calls: a callee is walked once for each set of facts it is given."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from ...dialects.core import types
from ...dialects.core.effects import Effect, effect_of
from ...dialects.core.function_info import is_onnx
from ...dialects.core.literals import literal_key
from ...dialects.editing import ops_under
from ...dialects.nn import CallOp, FuncOp, OperatorOp, is_operator
from ..aliases.observers import enters_autocast
from ..aliases.permissions import Permissions, reshapes
from ..call_graph import CallGraph
from .contents import Fact
from .flow import Facts

_MOST_NESTED_CALLS = 32
_MOST_WALKS_OF_A_CALLEE = 64


def _keeps_types(op: Operation) -> bool:
    """Whether an op leaves as they are the shapes, dtypes and lists that its function works on."""
    if type(op) is not OperatorOp:
        return True
    if enters_autocast(op):
        return False
    if op.schema is None:
        return not any(types.is_mutable(value.type) for value in op.operands)
    if reshapes(op) or op.kind == "aten::set_data" or effect_of(op) is Effect.UNKNOWN:
        return False
    return all(
        isinstance(written.type, types.AnyTensorType)
        or is_operator(written.owner, "prim::ListConstruct", "prim::DictConstruct", "aten::size")
        for written in (op.operands[position] for position in op.written)
    )


class _CallTree:
    """A function and those that it calls, with what each call has been found to give."""

    def __init__(self, root: FuncOp, fold_limit: int, calls: CallGraph) -> None:
        self.fold_limit = fold_limit
        self._root, self._calls = root, calls
        self._ops = {function: ops_under(function) for function in self._calls.reachable([root])}
        self._is_followed = len(self._ops) > 1 and all(
            self._calls.callee(op) if type(op) is CallOp else _keeps_types(op)
            for ops in self._ops.values()
            for op in ops
        )
        self.has_writes_across_calls = self._is_followed and any(
            type(op) is OperatorOp and op.written for ops in self._ops.values() for op in ops
        )
        self._permissions: dict[FuncOp, Permissions | None] = {}
        self._results: dict[FuncOp, dict[Hashable, list[Fact]]] = {}
        self._active = [root]

    def permissions(self, function: FuncOp) -> Permissions | None:
        if function not in self._permissions:
            ops = self._ops[function]
            values = (*function.block.args, *(result for op in ops for result in op.results))
            autocasts, found = self._root in self._calls.under_autocast, None
            if autocasts or any(types.is_mutable(value.type) for value in values):
                found = Permissions(
                    function, ops, lambda op: self._is_followed and type(op) is CallOp
                )
                found.autocasts |= autocasts
            self._permissions[function] = found
        return self._permissions[function]

    def results(self, call: CallOp, arguments: Sequence[Fact]) -> list[Fact] | None:
        callee = self._calls.callee(call) if self._is_followed else None
        if callee is None or callee in self._active or len(self._active) > _MOST_NESTED_CALLS:
            return None
        known = self._results.setdefault(callee, {})
        key = tuple((type, literal_key(content)) for type, content in arguments)
        if key not in known and len(known) < _MOST_WALKS_OF_A_CALLEE:
            self._active.append(callee)
            known[key] = FunctionFacts(callee, self).returned(arguments)
            self._active.pop()
        return known.get(key)


class FunctionFacts(Facts):
    """The facts of a function that nothing is changing, followed through its calls."""

    def __init__(self, function: FuncOp, tree: _CallTree) -> None:
        super().__init__(tree.permissions(function), tree.fold_limit)
        self._follows_writable_sizes = not tree.has_writes_across_calls
        self._function, self._tree, self._is_onnx = function, tree, is_onnx(function)

    def visit(self, op: Operation) -> None:
        if type(op) is not CallOp or self._is_onnx:
            return super().visit(op)
        self._record_all(op.results, self._tree.results(op, list(map(self.detached, op.operands))))

    def returned(self, arguments: Sequence[Fact]) -> list[Fact]:
        """Walk the function as a callee. The names that it invents last for this call only."""
        self._record_all(self._function.block.args, arguments)
        self._walk(self._function.block)
        return self._next_turn(self._function)


def facts_of(function: FuncOp, fold_limit: int, calls: CallGraph | None = None) -> Facts:
    """Walk a function, given only the types that its inputs declare. `calls` are its module's."""
    module = function.parent_op()
    calls = calls or CallGraph(module if isinstance(module, ModuleOp) else ModuleOp([]))
    facts = FunctionFacts(function, _CallTree(function, fold_limit, calls))
    for op in function.block.ops:
        facts.visit(op)
    return facts
