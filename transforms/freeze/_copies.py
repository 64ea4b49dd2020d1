"""Keeps a frozen function from changing the state that it is given."""

from contextlib import suppress
from typing import cast

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from ...analysis.aliases.graph import Aliases
from ...analysis.aliases.observers import frozen_state
from ...analysis.attributes.layouts import has_state_with_layout
from ...dialects.core import types
from ...dialects.diagnostics import PassDiagnostic
from ...dialects.editing import functions, replace_uses
from ...dialects.nn import ConstantOp, FuncOp, OperatorOp, is_operator, origin_of
from ..fix_inplace.steps import fix_inplace


def work_on_copies(function: FuncOp) -> FuncOp:
    aliases = Aliases(function)
    if not any(map(aliases.is_written, _state(function))):
        return function
    if _only_writes_back(function, aliases):  # What `fix-inplace` has made pure stays so.
        module = ModuleOp([function])
        with suppress(PassDiagnostic):
            fix_inplace(module, warn_of_inputs=False)
        (function,) = functions(module)
        function.detach()
        aliases = Aliases(function)
    _insert_copies(function, aliases)
    return function


def _state(function: FuncOp) -> list[SSAValue]:
    return [argument for _, argument, _ in frozen_state(function)]


def _only_writes_back(function: FuncOp, aliases: Aliases) -> bool:
    arguments = function.block.args[: -len(_state(function))]
    copies = all(is_operator(op, "aten::copy_") for op in aliases.writers)
    return copies and not aliases.exposures and not any(map(aliases.is_written, arguments))


def _insert_copies(function: FuncOp, aliases: Aliases) -> None:
    keeps_strides = has_state_with_layout(aliases, _state(function))
    written = filter(aliases.is_written, _state(function))
    copies = {state: ops for state in written if (ops := _copy(state, keeps_strides))}
    operands = {ops[-1]: list(ops[-1].operands) for ops in copies.values()}
    replace_uses({state: ops[-1].results[0] for state, ops in copies.items()})
    for op, original in operands.items():
        op.operands = original
    first = cast(Operation, function.block.first_op)
    function.block.insert_ops_before([op for ops in copies.values() for op in ops], first)


def _copy(state: SSAValue, keeps_strides: bool) -> list[Operation]:
    """Nothing for an optional or a tuple, and a shallow copy for a list or a dict."""
    origin, results = origin_of(state).named(), (state.type,)
    if isinstance(state.type, types.ListType | types.DictType):
        return [OperatorOp("aten::copy", (state,), results, None, origin)]
    if not isinstance(state.type, types.AnyTensorType):
        return []
    # A clone closes the gaps between strides.
    kind, given = ("aten::copy", (state, state)) if keeps_strides else ("aten::clone", (state,))
    option = ConstantOp(False if keeps_strides else None, None, origin)
    return [option, OperatorOp(kind, (*given, option.result), results, None, origin)]
