"""The steps of `fix-inplace`, in order. A refusal at any step restores the module."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import cast

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from ...analysis.aliases.graph import Aliases, captured_by
from ...analysis.aliases.observers import enters_autocast, frozen_state, layout_queries
from ...analysis.attributes.accesses import Accesses
from ...analysis.attributes.layouts import deciding_layouts
from ...analysis.attributes.sharing import ModuleState
from ...analysis.call_graph import CallGraph
from ...analysis.dominance import describe, require_dominance, undominated_uses
from ...dialects import nn
from ...dialects.core import types
from ...dialects.diagnostics import Diagnostic, PassDiagnostic, warn
from ...dialects.editing import ancestor_in, copy_op, functions, ops_of, ops_under, paused_gc
from ...dialects.formats.torchscript.stored_objects import root_object
from ..hoist_clones import HoistClonesPass
from ..inline_calls.inliner import require_inlinable
from ..promote_state import Slot, promote_state
from ._calls import Calls
from ._changed_paths import guard_write_backs
from ._decide import decide
from ._eval_mode import resting_statistics
from ._general import require_contiguous
from ._groups import Groups
from ._objects import delay_objects
from ._plan import Inputs, Options, Plan
from ._refusals import opaque_refusal
from ._rewrite import rewrite
from ._tail import only_writes_back
from ._value_types import type_values


class _Backup:
    """Copies of just the functions that change before it is certain that the pass succeeds."""

    def __init__(self, module: ModuleOp) -> None:
        self._block = module.body.block
        self._ops = ops_of(self._block)
        self._copies: dict[Operation, Operation] = {}

    def save(self, function: Operation) -> None:
        function = ancestor_in(self._block, function)
        if function not in self._copies:
            self._copies[function] = copy_op(function)

    def restore(self) -> None:
        for op in ops_of(self._block):
            op.detach()
        self._block.add_ops(self._copies.get(op, op) for op in self._ops)


class _Driver:
    """One run of the pass over a module."""

    def __init__(self, module: ModuleOp, options: Options) -> None:
        self._module = module
        self._options = options
        self._backup = _Backup(module)
        self._root = root_object(module)
        self._resting: set[Operation] = set()
        self._promoted: list[Operation] = []

    def run(self) -> list[Plan]:
        try:
            if undominated_uses(self._module):
                for function in functions(self._module):
                    self._backup.save(function)
                HoistClonesPass().apply(Context(), self._module)
                require_dominance(self._module)
            self._prepare()
            plans = [plan for function in functions(self._module) if (plan := self._plan(function))]
            if plans:
                self._state.require_apart(frozen=False)
            if any(plan.may_refuse for plan in plans):
                for plan in plans:
                    self._backup.save(plan.function)
            for plan in plans:
                rewrite(plan)
        except Diagnostic:
            self._backup.restore()
            raise
        for function in self._promoted:
            guard_write_backs(function)
        written_fields = self._state.written_fields | self._state.handed_over_fields
        rewritten = functions(self._module)
        # Only now is this known, as the general form asks for strides too.
        others_ask = len(rewritten) > 1 and any(layout_queries(ops_under(self._module)))
        for function in rewritten:
            type_values(function, written_fields, others_ask, function in self._options.called)
        return plans

    def _prepare(self) -> None:
        """Follow the module's state, and inline what must be."""
        module, ops = self._module, ops_under(self._module)
        self._state = state = self._follow_state(ops)
        self._calls = Calls(module, state, self._is_declared_pure)
        autocasts = any(map(enters_autocast, ops))
        self._calls.inline(self._backup.save)
        called = CallGraph(module).called if nn.CallOp in map(type, ops) else ()
        has_state = state.changing_fields or any(map(frozen_state, functions(module)))
        seen = (deciding_layouts(Aliases(f, self._is_pure)) for f in functions(module))
        self._options = replace(
            self._options,
            shared_fields=state.shared_fields,
            keeps_state_layout=bool(has_state) and any(next(v, None) for v in seen),
            autocasts=autocasts,
            called=called,
            asks_across_calls=bool(called) and any(layout_queries(ops)),
        )
        for function in functions(module) if state.written_fields else ():
            self._resting |= resting_statistics(ops_under(function), state)

    def _follow_state(self, ops: Sequence[Operation]) -> ModuleState:
        if {nn.GetAttrOp, nn.SetAttrOp}.isdisjoint(map(type, ops)) or not any(map(_may_write, ops)):
            return ModuleState(self._module, [], None)
        graph = CallGraph(self._module)
        require_inlinable(graph, roots := graph.roots())  # Following a call costs as much.
        return ModuleState(self._module, roots, self._root, self._is_declared_pure)

    def _is_declared_pure(self, op: Operation) -> bool:
        return type(op) is nn.OperatorOp and op.schema is None and op.kind in self._options.pure

    def _is_pure(self, op: Operation) -> bool:
        return op in self._resting or self._calls.is_pure(op)

    def _plan(self, function: Operation) -> Plan | None:
        aliases = Aliases(function, self._is_pure)
        if not aliases.writers:
            return None
        if subgraphs := list(_subgraphs_with_writes(function, aliases)):
            self._backup.save(function)
            for op in subgraphs:
                self._fix_subgraph(op)
            aliases = Aliases(function, self._is_pure)
            if not aliases.writers:
                return None
        if any(map(_sets_new_object, aliases.writers)):
            self._backup.save(function)
            delay_objects(self._module, aliases.ops)
            aliases = Aliases(function, self._is_pure)
        _require_no_opaque_access(aliases)
        if only_writes_back(function, aliases, self._options):
            return None
        groups, slots = Groups(aliases), list[Slot]()
        reads = (value for value in groups.tracked if type(value.owner) is nn.GetAttrOp)
        if any(reads) or any(type(op) is nn.SetAttrOp for op in aliases.writers):
            self._backup.save(function)
            accesses, tracked = Accesses(function, self._root), groups.tracked
            slots = promote_state(
                self._module, function, accesses, lambda op: op.result in tracked, self._state.twins
            )
            self._promoted.append(function)
            groups = Groups(Aliases(function, self._is_pure))
        plan = decide(function, groups, self._options, slots) if groups.tracked else None
        if plan and not self._options.strides:
            require_contiguous(plan)
        return plan

    def _fix_subgraph(self, op: Operation) -> None:
        if (plan := self._plan(op)) is None:
            return
        for storage in plan.written_inputs:
            message = "cannot remove a write to an argument of an attached subgraph"
            write = plan.write_to(storage)
            raise PassDiagnostic(message, write, [("the subgraph belongs to this op", op)])
        rewrite(plan)


def _may_write(op: Operation) -> bool:
    if nn.is_operator(op, "prim::CallMethod"):
        return isinstance(op.operands[0].type, types.OpaqueType)  # Through an interface.
    return type(op) is nn.SetAttrOp or bool(getattr(op, "written", ()))


def _sets_new_object(write: Operation) -> bool:
    return type(write) is nn.SetAttrOp and nn.is_operator(write.object.owner, "prim::CreateObject")


def _subgraphs_with_writes(function: Operation, aliases: Aliases) -> Iterator[Operation]:
    """The outermost operators, such as `prim::fork`, whose attached graphs write."""
    found: dict[Operation, None] = {}
    if any(op.regions for op, _ in aliases.exposures):
        for write in aliases.writers:
            outer, outermost = write.parent_op(), None
            while outer is not None and outer is not function:
                outermost = outer if type(outer) is nn.OperatorOp else outermost
                outer = outer.parent_op()
            if outermost is not None:
                found[outermost] = None
    # A block that uses outer values is no graph of its own: the rule for regions deals with it.
    return (op for op in found if len(op.regions) == 1 and not captured_by(op))


def _require_no_opaque_access(aliases: Aliases) -> None:
    """Lists and dicts may go to an unknown op once they are complete; the plan checks that."""
    opaque_ops = {op for op, _ in aliases.exposures}
    for write in aliases.writers if opaque_ops else ():
        if _sets_new_object(write):
            continue
        if type(write) is nn.SetAttrOp:
            targets = [write.object]
        else:
            targets = [write.operands[index] for index in cast(nn.OperatorOp, write).written]
        for target in targets:
            of_state = type(target.owner) is nn.GetAttrOp
            if isinstance(target.type, types.ListType | types.DictType) and not of_state:
                continue
            opaque = aliases.class_of(target).exposed_by
            if opaque is not None and opaque in opaque_ops:
                raise opaque_refusal(opaque, write)


def _warn_of_written_inputs(plan: Plan) -> None:
    for storage in plan.written_inputs:
        message = (
            f"the caller will no longer see this write to the input "
            f"{describe(storage.value)}; fix-inplace{{inputs=copy-back}} passes it on"
        )
        warn(message, plan.write_to(storage))


@paused_gc()
def fix_inplace(
    module: ModuleOp,
    inputs: Inputs = "clone",
    pure: Iterable[str] = (),
    strides: bool = True,
    warn_of_inputs: bool = True,
    strided_inputs: Iterable[int] = (),
) -> None:
    """With `strides` off, the result never asks for strides, which ONNX lacks."""
    plans = _Driver(
        module, Options(inputs, frozenset(pure), strides, frozenset(strided_inputs))
    ).run()
    if warn_of_inputs and inputs == "clone":
        for plan in plans:
            _warn_of_written_inputs(plan)
