"""Keeps a frozen function from changing the state that it is given."""

from collections.abc import Sequence
from typing import cast

from xdsl.ir import Block, Operation, SSAValue

from ...analysis._aliases import Aliases
from ...dialects import _types as types
from ...dialects._control_ops import FuncOp
from ...dialects._data_ops import ConstantOp
from ...dialects._ir import erase, ops_of, remap_operands, replace_uses
from ...dialects._operator_op import OperatorOp, is_operator
from ...dialects._origins import Origin, origin_of


def protect_inputs(function: FuncOp, written: Sequence[SSAValue]) -> None:
    """Make each final `copy_` onto state a pure `copy`; give other writes a clone to work on."""
    aliases = Aliases(function)
    tail = _write_backs(function)
    clones: dict[SSAValue, SSAValue] = {}
    new_ops: list[Operation] = []
    for state in written:
        writes = aliases.writes(state)
        if len(writes) == 1 and writes[0] in tail and _is_last(writes[0], state, aliases):
            _make_pure(writes[0])
        elif ops := _clone(state, origin_of(state)):
            clones[state] = ops[-1].results[0]
            new_ops += ops
    inputs = [list(op.operands) for op in new_ops]
    replace_uses(clones)
    for op, operands in zip(new_ops, inputs):
        op.operands = operands
    function.block.insert_ops_before(new_ops, cast(Operation, function.block.first_op))


def _write_backs(function: FuncOp) -> set[Operation]:
    """The copies after which the function has no more regions."""
    found: set[Operation] = set()
    for op in reversed(ops_of(function.block)):
        if op.regions:
            break
        if is_operator(op, "aten::copy_") and len(op.operands) == 3:
            found.add(op)
    return found


def _later(op: Operation) -> list[Operation]:
    later: list[Operation] = []
    while op.next_op is not None:
        later.append(op := op.next_op)
    return later


def _is_last(copy: Operation, state: SSAValue, aliases: Aliases) -> bool:
    """Whether nothing after `copy` sees the state through a view or a container."""
    own = (state, *copy.results)
    return copy.operands[0] is state and not any(
        operand not in own and copy in aliases.writes(operand)
        for op in _later(copy)
        for operand in op.operands
    )


def _make_pure(copy: Operation) -> None:
    state = copy.operands[0]
    pure = OperatorOp("aten::copy", copy.operands, (state.type,), None, origin_of(copy))
    replacements = dict.fromkeys((state, *copy.results), cast(SSAValue, pure.results[0]))
    for op in _later(copy):
        remap_operands(op, replacements)
    cast(Block, copy.parent).insert_op_before(pure, copy)
    erase(copy)


def _clone(state: SSAValue, origin: Origin) -> list[Operation]:
    """Nothing for an optional or a tuple, and a shallow copy for a list or a dict."""
    if isinstance(state.type, types.AnyTensorType):
        layout = ConstantOp(None, None, origin.named())
        return [
            layout,
            OperatorOp("aten::clone", (state, layout.result), (state.type,), None, origin),
        ]
    if isinstance(state.type, types.ListType | types.DictType):
        return [OperatorOp("aten::copy", (state,), (state.type,), None, origin)]
    return []
