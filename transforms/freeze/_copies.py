"""Keeps a frozen function from changing the state that it is given."""

from collections.abc import Sequence
from typing import cast

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from ...analysis.aliases.graph import Aliases
from ...analysis.attributes.layouts import frozen_state, has_state_with_layout
from ...dialects.core import types
from ...dialects.diagnostics import PassDiagnostic
from ...dialects.editing import functions, replace_uses
from ...dialects.nn import ConstantOp, FuncOp, OperatorOp, is_operator, origin_of
from ..fix_inplace.steps import fix_inplace


def work_on_copies(function: FuncOp) -> FuncOp:
    aliases = Aliases(function)
    state = [argument for _, argument, _ in frozen_state(function)]
    written = list(filter(aliases.is_written, state))
    if not written:
        return function
    if _only_writes_back(function, aliases, state):  # What `fix-inplace` has made pure stays so.
        module = ModuleOp([function])
        try:
            fix_inplace(module, warn_of_inputs=False)
        except PassDiagnostic:
            function = module.body.block.detach_op(functions(module)[0])
            return _with_copies(function, [function.block.args[v.index] for v in written])
        return module.body.block.detach_op(function)
    return _with_copies(function, written)


def _only_writes_back(function: FuncOp, aliases: Aliases, state: Sequence[SSAValue]) -> bool:
    arguments = function.block.args[: -len(state)]
    copies = all(is_operator(op, "aten::copy_") for op in aliases.writers)
    return copies and not aliases.exposures and not any(map(aliases.is_written, arguments))


def _with_copies(function: FuncOp, written: Sequence[SSAValue]) -> FuncOp:
    keeps_strides = has_state_with_layout(
        Aliases(function), [v for _, v, _ in frozen_state(function)]
    )
    copies = {state: ops for state in written if (ops := _copy(state, keeps_strides))}
    operands = {ops[-1]: list(ops[-1].operands) for ops in copies.values()}
    replace_uses({state: ops[-1].results[0] for state, ops in copies.items()})
    for op, original in operands.items():
        op.operands = original
    first = cast(Operation, function.block.first_op)
    function.block.insert_ops_before([op for ops in copies.values() for op in ops], first)
    return function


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
