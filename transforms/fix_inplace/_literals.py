"""Whether a write to a constant can be seen by the next call.

A tracer records `torch.tensor([...])` as a constant, and all calls then share that tensor. It acts
as a new one each time if every element that changes is overwritten before it is read.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from itertools import product
from typing import NamedTuple, cast

from xdsl.ir import Operation, SSAValue

from ...analysis.aliases.graph import returned_operand
from ...dialects import nn
from ...dialects.core.weights import WeightKeys
from ...dialects.editing import ops_under
from ...dialects.schemas.kinds import aten
from ._groups import Group, Groups
from ._traits import is_default
from ._twins import changes_shape

_MOST_ELEMENTS = 10_000
_OVERWRITE_ALL = aten("copy_ fill_ zero_")
_OVERWRITE_SOME = aten("index_put_ index_fill_ index_copy_ masked_fill_ fill_diagonal_")
_WHERE = ("dim", "index", "indices", "mask", "wrap")
_READ_NO_ELEMENT = aten("size dim numel prim::dtype prim::device")

_Element = tuple[int, ...]


class _Selection(NamedTuple):
    """The elements that a view sees: the indices along each axis of the constant."""

    indices: tuple[range, ...]
    axes: tuple[int, ...]
    """The axes that the view still has."""

    def elements(self) -> set[_Element]:
        return set(product(*self.indices))

    def viewed(self, op: nn.OperatorOp) -> _Selection | None:
        if op.kind in ("aten::detach", "aten::alias"):
            return self
        given = list(map(nn.constant_of, op.operands[1:]))
        is_fixed = all(item is None or type(item) is int for item in given)
        if op.kind not in ("aten::select", "aten::slice") or not is_fixed:
            return None
        indices = list(self.indices)
        try:
            axis = self.axes[cast(int, given[0])]
            if op.kind == "aten::slice":
                indices[axis] = indices[axis][slice(*given[1:])]
                return _Selection(tuple(indices), self.axes)
            index = cast(int, indices[axis][given[1]])
        except (IndexError, ValueError):
            return None
        indices[axis] = range(index, index + 1)
        return _Selection(tuple(indices), tuple(other for other in self.axes if other != axis))


class _ElementUses:
    """What one call does to the elements of a constant, in order."""

    def __init__(self, constant: Operation, shape: tuple[int, ...], groups: Groups) -> None:
        self._groups = groups
        self._constant = constant
        self._whole = _Selection(tuple(map(range, shape)), tuple(range(len(shape))))
        self._fixed: dict[SSAValue, _Selection | None] = {constant.results[0]: self._whole}
        """The values that view the same elements on every call; None if it is not known which."""
        self._overwritten: set[_Element] = set()
        self.read_first: set[_Element] = set()
        """The elements that may be read as the call before has left them."""
        self.written: set[_Element] = set()

    def visit(self, op: Operation, aliases: Sequence[int]) -> None:
        """`aliases` are the positions of the operands that may view or hold the constant."""
        if type(op) is not nn.OperatorOp or op.schema is None:
            return self._read(op, aliases)
        first = op.operands[0]
        if op.kind in _READ_NO_ELEMENT:
            return
        is_view = first in self._fixed and op.schema.is_view and not op.schema.sees_layout
        if is_view and all(map(self._is_fixed, op.operands[1:])):
            self._fixed[op.results[0]] = (part := self._fixed[first]) and part.viewed(op)
        elif op.kind == "aten::to" and first.owner is self._constant and first.has_one_use():
            self._fixed[op.results[0]] = self._whole  # If it copies, nothing writes the constant.
        elif first in self._fixed and self._overwrites(op):
            self._read(op, aliases[1:])
            if (part := self._fixed[first]) and op.kind in _OVERWRITE_ALL:
                self._overwritten |= part.elements()
            # What every call sets before it reads anything leaves no trace.
            self.written |= self._elements(first) if self.read_first else set()
        elif op.schema.sees_layout:  # Like `as_strided`, it may reach outside of its operand.
            self.read_first |= self._whole.elements() - self._overwritten
        else:
            self._read(op, aliases)
            for index in set(aliases).intersection(op.written):
                self.written |= self._elements(op.operands[index])
        if first in self._fixed and returned_operand(op.schema, 0) == 0:
            self._fixed[op.results[0]] = self._fixed[first]

    def _elements(self, value: SSAValue) -> set[_Element]:
        return (self._fixed.get(value) or self._whole).elements()

    def _read(self, op: Operation, positions: Sequence[int]) -> None:
        for index in positions:
            self.read_first |= self._elements(op.operands[index]) - self._overwritten

    def _is_fixed(self, value: SSAValue) -> bool:
        """Whether `value` is spelled out in the graph, and never written."""
        op = value.owner
        if self._groups.aliases.is_written(value):
            return False
        if nn.is_operator(op, "prim::ListConstruct", "aten::to", "aten::detach"):
            return all(map(self._is_fixed, op.operands))
        return type(op) is nn.ConstantOp

    def _overwrites(self, op: nn.OperatorOp) -> bool:
        """Whether `op` sets the same elements of its operand on every call, whatever they were."""
        if op.parent is not self._constant.parent:
            return False
        if op.kind not in _OVERWRITE_SOME:
            return op.kind in _OVERWRITE_ALL
        where = filter(None, map(op.argument, _WHERE))
        return is_default(op, "accumulate", False) and all(map(self._is_fixed, where))


def _shape(constant: nn.ConstantOp) -> tuple[int, ...] | None:
    """Graph text leaves out the elements, and gives the shape in the type."""
    value = constant.value
    described = value.type if type(value) is nn.WeightAttr else constant.result.type
    shape = described.shape if isinstance(described, nn.AnyTensorType) else None
    is_known = shape is not None and all(type(size) is int for size in shape)
    return cast("tuple[int, ...]", shape) if is_known else None


class WrittenConstants:
    """Judges the constants that one function writes. Each table is built once, if at all."""

    def __init__(self, function: Operation, groups: Groups) -> None:
        self._function, self._groups = function, groups
        self._keys = WeightKeys()

    def forgets_writes(self, constant: nn.ConstantOp) -> bool:
        shape, group = _shape(constant), self._groups.tracked[constant.result]
        if shape is None or math.prod(shape) > _MOST_ELEMENTS:
            return False
        if type(constant.parent_op()) is not nn.FuncOp or (
            group.escapes and self._is_called_again(constant)
        ):
            return False
        if any(map(changes_shape, group.writes)) or self._has_twin(constant):
            return False
        uses = _ElementUses(constant, shape, self._groups)
        for op, aliases in self._users[group].items():
            uses.visit(op, aliases)
        return uses.read_first.isdisjoint(uses.written)

    def _has_twin(self, constant: nn.ConstantOp) -> bool:
        """Whether another op may stand for the same tensor. A saved file merges equal ones."""
        return self._literal_counts[self._keys.of_literal(constant.literal)] > 1

    def _is_called_again(self, op: Operation) -> bool:
        """Whether one call of the model may run `op` twice. Then both runs give the same tensor."""
        seen: set[Operation] = set()
        while type(function := op.parent_op()) is nn.FuncOp and function not in seen:
            seen.add(function)
            calls = self._calls[function.function_name]
            if len(calls) != 1:
                return bool(calls)
            op = calls[0]
        return True

    @cached_property
    def _module_ops(self) -> list[Operation]:
        return ops_under(cast(Operation, self._function.get_toplevel_object()))

    @cached_property
    def _literal_counts(self) -> Counter[Hashable]:
        constants = (op for op in self._module_ops if type(op) is nn.ConstantOp)
        return Counter(self._keys.of_literal(op.literal) for op in constants)

    @cached_property
    def _calls(self) -> Mapping[str, list[Operation]]:
        calls: dict[str, list[Operation]] = defaultdict(list)
        for op in self._module_ops:
            if type(op) is nn.CallOp:
                calls[op.callee_name].append(op)
        return calls

    @cached_property
    def _users(self) -> Mapping[Group, dict[Operation, list[int]]]:
        """The ops that use each group, in order, with the positions of the operands that do."""
        users: dict[Group, dict[Operation, list[int]]] = defaultdict(dict)
        groups = self._groups
        for op in groups.aliases.ops:
            for position, found in enumerate(map(groups.tracked.get, op.operands)):
                for group in groups.within(found) if found else ():
                    users[group].setdefault(op, []).append(position)
        return users
