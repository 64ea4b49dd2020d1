"""How rules change a function."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, cast

from xdsl.ir import Attribute, Operation, OpResult, SSAValue
from xdsl.pattern_rewriter import PatternRewriter

from ...dialects.core import types
from ...dialects.core.effects import Effect, effect_of
from ...dialects.core.weights import WeightKeys
from ...dialects.nn import ConstantOp, WeightAttr, constant_of, name_of, origin_of
from ..rewriting import Edits
from ._growth import Growth
from ._idioms import Idioms

if TYPE_CHECKING:
    from ...analysis.aliases.permissions import Permissions
    from ...analysis.facts.flow import Facts

_WIDE = 32
"""An op with more operands is updated once, when its turn comes, not for each replaced value."""


def is_onnx_value(value: SSAValue) -> bool:
    """Tells ONNX's control flow from TorchScript's, given a condition or an iteration number."""
    return type(value.type) in (types.TensorType, types.UnknownType)


class Editor(Edits):
    """Edits a function that is being walked forwards, and knows what holds of its values."""

    facts: Facts
    growth: Growth
    sharing: Permissions | None = None
    """None where no value can be written."""
    among_patterns = False
    """Whether other patterns run too, whose work a rule must not undo for ever."""

    def __init__(self, rewriter: PatternRewriter, opset: int | None = None) -> None:
        super().__init__(rewriter)
        self.opset = opset
        """The version of ONNX's default domain, if the function uses it."""
        self.idioms = Idioms()
        self.weight_keys = WeightKeys()
        self.absorbed: set[Operation] = set()
        """Ops whose work a later one has taken over. A new user would have it done twice."""
        self.waiting: dict[int, dict[Operation, None]] = {}
        """By the id of an op, the ops in it that still use replaced values."""
        self._replacements: dict[SSAValue, SSAValue] = {}
        self._awaited: set[int] = set()
        self._has_effect: dict[Operation, bool] = {}

    def constant(self, value: Any, before: Operation, type: Attribute | None = None) -> SSAValue:
        origin = origin_of(before)._replace(names=(), node="", notes=())
        return self.insert(ConstantOp(value, type, origin), before).results[0]

    def constant_for(self, result: OpResult, value: Any, type: Attribute | None = None) -> SSAValue:
        """A constant with the name of the result that it will replace."""
        origin = origin_of(result)._replace(names=(name_of(result),), node="", notes=())
        constant = ConstantOp(value, type, origin)
        if result.op in self.idioms.inner:
            self.idioms.hand_over(result.op, constant)
        return self.insert(constant, result.op).results[0]

    def replace(self, op: Operation, values: Sequence[SSAValue] | Operation) -> bool:
        """Replace the op that is being visited, by values or by a new op."""
        if isinstance(values, Operation):
            if op in self.idioms.members:
                self.idioms.hand_over(op, values)
            values = self.insert(values, op).results
        if self.rewriter.operation_replacement_handler:
            unused = [None] * (len(op.results) - len(values))
            self.rewriter.handle_operation_replacement(op, [*values, *unused])
        for old, new in zip(op.results, values):
            self.redirect(old, new)
        self.erase(op)
        return True

    def redirect(self, old: OpResult, new: SSAValue) -> None:
        """Make the users of a result of the op that is being visited use `new`."""
        if self.sharing is not None:
            self.sharing.replaced(old, new)
        waits = id(old) in self._awaited
        for use in list(old.uses):
            user = holder = use.operation
            if len(operands := user.operands) <= _WIDE:
                operands[use.index] = new
                self.rewriter.notify_op_modified(user)
                continue
            waits = True
            while holder.parent is not old.op.parent:
                holder = cast(Operation, holder.parent_op())
            self.waiting.setdefault(id(holder), {})[user] = None
        if waits:
            self._replacements[old] = new
            self._awaited.add(id(new))

    def catch_up(self, op: Operation) -> None:
        for user in self.waiting.pop(id(op), ()):
            self.set_operands(user, list(map(self._current, user.operands)))

    def _current(self, value: SSAValue) -> SSAValue:
        while value in self._replacements:
            value = self._replacements[value]
        return value

    def replace_inside(self, replacements: Mapping[SSAValue, SSAValue]) -> None:
        """Replace values that are defined in the regions of the op that is being visited."""
        if self.sharing is not None:
            for old, new in replacements.items():
                self.sharing.replaced(old, new)
        self.replace_uses(replacements)

    def is_used(self, value: SSAValue) -> bool:
        if self._replacements and value in self._replacements:
            return False
        return value.first_use is not None or id(value) in self._awaited

    def has_one_use(self, value: SSAValue) -> bool:
        return value.has_one_use() and id(value) not in self._awaited

    def freed_bytes(self, operands: Iterable[SSAValue]) -> int:
        """The size of the weights that nothing needs once these operands lose a use."""
        weights = (constant_of(value) for value in operands if self.has_one_use(value))
        return sum(weight.nbytes for weight in weights if type(weight) is WeightAttr)

    def has_effect(self, op: Operation) -> bool:
        """Whether the op, or one in it, must keep its place."""
        if not op.regions:
            return effect_of(op) >= Effect.WRITE
        if op not in self._has_effect:
            found = effect_of(op) >= Effect.WRITE
            for inner in (o for region in op.regions for b in region.blocks for o in b.ops):
                found = found or self.has_effect(inner)
            self._has_effect[op] = found
        return self._has_effect[op]
