"""Replaces plain attributes that are never set, and drops the branches that they rule out.

What a dropped branch writes is no state: a batch norm in evaluation mode only reads its statistics.
"""

from typing import Any, cast

from xdsl.ir import Block, Operation, SSAValue

from ...analysis.attributes.accesses import MISSING, Accesses
from ...analysis.facts.torch import scalars
from ...analysis.facts.torch.type_tests import is_none
from ...dialects.core import types
from ...dialects.core.control_ops import terminator
from ...dialects.editing import erase, inline_block, ops_of, remap_operands
from ...dialects.formats.torchscript.stored_objects import Instance
from ...dialects.nn import (
    NOT_CONSTANT,
    ConstantOp,
    FuncOp,
    GetAttrOp,
    IfOp,
    OperatorOp,
    constant_of,
    name_of,
    origin_of,
)
from ...dialects.schemas.kinds import IDENTITY_TESTS

_PLAIN = (type(None), bool, int, float, str)


def settle_flags(function: FuncOp, root: Instance | None) -> None:
    # A dropped branch may have held the only store to another attribute.
    while True:
        attributes = Accesses(function, root)
        if not (_drop_idle_stores(attributes) or _Folder(attributes).fold(function.block)):
            return


def _drop_idle_stores(attributes: Accesses) -> bool:
    """Erase the stores to attributes that are only ever set to themselves."""
    idle = attributes.idle_stores()
    for op in idle:
        erase(op)
    return bool(idle)


def _plain_constant(value: SSAValue) -> Any:
    constant = constant_of(value)
    is_plain = type(constant) in _PLAIN and not isinstance(value.type, types.OpaqueType)
    return constant if is_plain else NOT_CONSTANT


class _Folder:
    """One walk that folds the flags, and the branches on them."""

    def __init__(self, attributes: Accesses) -> None:
        self._attributes = attributes
        self._replaced: dict[SSAValue, SSAValue] = {}
        self._present: set[SSAValue] = set()
        self._dropped_branch = False

    def fold(self, block: Block) -> bool:
        """Returns whether a branch has been dropped."""
        for op in ops_of(block):
            remap_operands(op, self._replaced)
            if type(op) is IfOp:
                self._fold_if(op)
                continue
            for inner in (inner for region in op.regions for inner in region.blocks):
                self.fold(inner)
            if len(op.results) == 1 and (value := self._evaluate(op)) is not NOT_CONSTANT:
                self._replace(op.results[0], value, op)
                erase(op)
        return self._dropped_branch

    def _replace(self, result: SSAValue, value: Any, before: Operation) -> None:
        constant = ConstantOp(value, None, origin_of(before).named(name_of(result)))
        cast(Block, before.parent).insert_op_before(constant, before)
        self._replaced[result] = constant.result

    def _fold_if(self, op: IfOp) -> None:
        condition = _plain_constant(op.condition)
        if type(condition) is not bool:
            for region in op.regions:
                self.fold(region.block)
            yields = (terminator(region).operands for region in op.regions)
            for result, first, second in zip(op.results, *yields):
                flag = _plain_constant(first)
                if type(flag) is bool and flag is _plain_constant(second) and result.uses:
                    self._replace(result, flag, op)
            return
        taken = op.regions[0 if condition else 1].block
        self.fold(taken)
        self._replaced.update(zip(op.results, inline_block(taken, op)))
        erase(op)
        self._dropped_branch = True

    def _evaluate(self, op: Operation) -> Any:
        if type(op) is GetAttrOp:
            return self._read(op)
        if type(op) is not OperatorOp:
            return NOT_CONSTANT
        kind = op.kind
        if kind in IDENTITY_TESTS:
            absent = [self._is_none(operand) for operand in op.operands]
            if None not in absent and any(absent):
                return all(absent) == (kind == "aten::__is__")
        if kind == "prim::unchecked_cast":
            constant = _plain_constant(op.operands[0])
            fits = op.operands[0].type == op.results[0].type
            return constant if fits else NOT_CONSTANT
        if op.results[0].type == types.BOOL:
            return scalars.evaluate(kind, list(map(_plain_constant, op.operands)), bool)
        return NOT_CONSTANT

    def _read(self, op: GetAttrOp) -> Any:
        place = self._attributes.reads.get(op)
        if place is None or place.stored is MISSING or self._attributes.may_be_set(op):
            return NOT_CONSTANT
        if type(place.stored) in _PLAIN:
            return place.stored
        self._present.add(op.result)
        return NOT_CONSTANT

    def _is_none(self, value: SSAValue) -> bool | None:
        if constant_of(value) is None:
            return True
        return False if value in self._present else is_none(value.type)
