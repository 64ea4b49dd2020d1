"""Keeps a frozen function from changing the state that it is given."""

from collections.abc import Sequence
from itertools import takewhile
from typing import cast

from xdsl.ir import Operation, SSAValue

from ...analysis.aliases.graph import Aliases
from ...dialects.core import types
from ...dialects.editing import erase, ops_of, remap_operands, replace_uses
from ...dialects.nn import ConstantOp, FuncOp, OperatorOp, is_operator, origin_of


def _tail(function: FuncOp) -> list[Operation]:
    """The ops after the last one that has regions."""
    return list(takewhile(lambda op: not op.regions, reversed(ops_of(function.block))))[::-1]


def _is_copy(op: Operation) -> bool:
    return is_operator(op, "aten::copy_") and len(op.operands) == 3


def drop_idle_write_backs(function: FuncOp) -> None:
    """Erase each `copy_` that puts back what is there, once the branch that wrote it is gone."""
    aliases = Aliases(function)
    for copy in filter(_is_copy, _tail(function)):
        state, source = copy.operands[:2]
        clone = source.owner
        is_unchanged = (
            is_operator(clone, "aten::clone")
            and clone.operands[0] is state
            and not aliases.is_written(source)
            and aliases.writes(state) == [copy]
        )
        if source is state or is_unchanged:
            replace_uses(dict.fromkeys(copy.results, state))
            erase(copy)


def protect_inputs(function: FuncOp, written: Sequence[SSAValue]) -> None:
    """Make each final `copy_` onto state a pure `copy`; give other writes a clone to work on."""
    if not written:
        return
    tail = _tail(function)
    write_backs = _write_backs(tail, set(written), Aliases(function))
    current: dict[SSAValue, SSAValue] = {}
    for op in tail:
        remap_operands(op, current)
        if state := write_backs.get(op):
            pure = OperatorOp("aten::copy", op.operands, (state.type,), None, origin_of(op))
            current.update(dict.fromkeys((state, *op.results), pure.results[0]))
            function.block.insert_op_before(pure, op)
            erase(op)

    clones = {state: ops for state in written if state not in current and (ops := _clone(state))}
    replace_uses({state: ops[-1].results[0] for state, ops in clones.items()})
    first = cast(Operation, function.block.first_op)
    for state, ops in clones.items():
        ops[-1].operands[0] = state
        function.block.insert_ops_before(ops, first)


def _write_backs(
    tail: Sequence[Operation], written: set[SSAValue], aliases: Aliases
) -> dict[Operation, SSAValue]:
    """The copies that are the only write to their state, if no view of it is used afterwards."""
    found: dict[Operation, SSAValue] = {}
    for op in tail:
        for operand in op.operands if found else ():
            for write in aliases.writes(operand):
                if write in found and operand not in (found[write], *write.results):
                    del found[write]
        if _is_copy(op) and op.operands[0] in written and aliases.writes(op.operands[0]) == [op]:
            found[op] = op.operands[0]
    return found


def _clone(state: SSAValue) -> list[Operation]:
    """Nothing for an optional or a tuple, and a shallow copy for a list or a dict."""
    origin, results = origin_of(state).named(), (state.type,)
    if isinstance(state.type, types.AnyTensorType):
        layout = ConstantOp(None, None, origin)
        return [layout, OperatorOp("aten::clone", (state, layout.result), results, None, origin)]
    if isinstance(state.type, types.ListType | types.DictType):
        return [OperatorOp("aten::copy", (state,), results, None, origin)]
    return []
