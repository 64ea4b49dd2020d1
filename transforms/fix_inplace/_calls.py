"""Inlines the calls and forks through which a write, an alias of one, or changing state passes."""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum, auto

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from ...analysis.aliases.classes import AliasClass, reachable
from ...analysis.aliases.graph import Aliases
from ...analysis.aliases.observers import aliased_from
from ...analysis.call_graph import CallGraph
from ...dialects import nn
from ...dialects.core import types
from ...dialects.editing import erase, functions, ops_under
from ...dialects.formats.torchscript.stored_objects import (
    overlapping_tensors,
    shared_containers,
    shared_tensors,
)
from ...dialects.schemas.kinds import OVERLAPPING
from ..forks import inline_forks, is_fork
from ..inline_calls.inliner import inline_selected
from ._groups import is_tensor


class _CalleeEffect(Enum):
    WRITES = auto()
    """It writes something that the caller gave it."""
    OPAQUE = auto()
    """It may return or keep what it is given."""
    CLEAN = auto()
    """It only reads, and returns new tensors."""


def _has_calls_or_forks(function: nn.FuncOp) -> bool:
    return any(type(op) is nn.CallOp or (op.regions and is_fork(op)) for op in ops_under(function))


class Calls:
    def __init__(self, module: ModuleOp, pure: frozenset[str]) -> None:
        self._module = module
        self._pure = pure
        self._kinds: dict[str, _CalleeEffect] = {}
        self._by_name = {function.function_name: function for function in functions(module)}

    def is_pure(self, op: Operation) -> bool:
        if type(op) is nn.CallOp:
            return self._kinds.get(op.callee_name) is _CalleeEffect.CLEAN
        return type(op) is nn.OperatorOp and op.kind in self._pure

    def inline(self, save: Callable[[nn.FuncOp], None]) -> None:
        """Functions are passed to `save` before they change. Those no longer called are removed."""
        everything = list(self._by_name.values())
        callers = set(filter(_has_calls_or_forks, everything))
        if not callers:
            return
        graph = CallGraph(self._module)
        called = {callee for function in callers for callee in graph.callees(function)}
        for function in graph.callees_first(everything, allow_recursion=True):
            aliases = (
                self._inline_into(function, save)
                if function in callers
                else Aliases(function, self.is_pure)
            )
            self._kinds[function.function_name] = self._classify(function, aliases)
        roots = (f for f in everything if not f.is_private or f not in called)
        needed = set(CallGraph(self._module).reachable(roots))  # Inlining has changed the calls.
        for function in everything:
            if function not in needed:
                save(function)
                erase(function)

    def _inline_into(self, function: nn.FuncOp, save: Callable[[nn.FuncOp], None]) -> Aliases:
        while True:
            aliases = Aliases(function, self.is_pure)
            everything = not function.is_private and self._writes_shared_state(function, aliases)
            is_written: dict[AliasClass, bool] = {}
            chosen: set[Operation] = set()
            for op, values in aliases.exposures:
                if not (op.callee_name in self._by_name if type(op) is nn.CallOp else is_fork(op)):
                    continue
                for found in map(aliases.class_of, values):
                    if found not in is_written:
                        is_written[found] = any(held.writes for held in reachable([found]))
                    if is_written[found] or self._writes(op) or everything:
                        chosen.add(op)
            if any(map(is_fork, chosen)) and inline_forks(function, save):
                continue
            if all(map(is_fork, chosen)):
                return aliases
            save(function)
            inline_selected(
                self._module, function, lambda op, c=chosen: op in c or self._writes(op)
            )

    def _writes(self, call: Operation) -> bool:
        return type(call) is nn.CallOp and self._kinds.get(call.callee_name) is _CalleeEffect.WRITES

    def _writes_shared_state(self, function: nn.FuncOp, aliases: Aliases) -> bool:
        """A callee may reach a tensor that is written here by another path."""
        if not aliases.writers or not function.block.args:
            return False
        root = aliases.class_of(function.block.args[0])
        for find in (shared_tensors, overlapping_tensors, shared_containers):
            for path in (path for group in find(self._module) for path in group):
                found = root
                for name in path:
                    found = found.fields.get(f".{name}", found).find()
                if any(held.writes for held in reachable([found])):
                    return True
        return False

    def _classify(self, function: nn.FuncOp, aliases: Aliases) -> _CalleeEffect:
        given = set(reachable(map(aliases.class_of, function.block.args)))
        if any(found.writes for found in given):
            return _CalleeEffect.WRITES
        if any(not self.is_pure(op) for op, _ in aliases.exposures):
            return _CalleeEffect.OPAQUE
        pending = [(value.type, aliases.class_of(value)) for value in function.return_op.operands]
        while pending:
            type, found = pending.pop()
            if not types.is_mutable(type):
                continue
            if found in given:
                return _CalleeEffect.OPAQUE
            if isinstance(type, types.OptionalType):
                pending.append((type.element, found))
                continue
            given.add(found)  # Two results must not share either.
            if isinstance(type, types.TupleType):
                pending += [(part, found.field(index)) for index, part in enumerate(type.elements)]
            elif not is_tensor(type) and any(
                map(types.is_mutable, getattr(type, "elements", None) or [type])
            ):
                return _CalleeEffect.OPAQUE
        for value in aliased_from(function.return_op.operands):
            constant = isinstance(value.owner, nn.ConstantOp | nn.InitializerOp)
            if constant or nn.is_operator(value.owner, *OVERLAPPING):
                return _CalleeEffect.OPAQUE
        return _CalleeEffect.CLEAN
