"""Common subexpressions."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any, cast

from xdsl.ir import Block, Operation, SSAValue

from ...analysis.region_flow import sees_outer_values
from ...dialects.core import types
from ...dialects.core.data_ops import is_elided
from ...dialects.core.effects import Effect, effect_of
from ...dialects.core.operation import NNOperation
from ...dialects.core.weights import WeightKey, WeightKeys
from ...dialects.editing import ops_of, ops_under
from ...dialects.nn import ConstantOp, FuncOp, GetAttrOp, InitializerOp, OperatorOp, WeightAttr
from ...dialects.schemas.corrections import READ_GLOBAL_STATE
from ._editor import Editor

if TYPE_CHECKING:
    from ...analysis.aliases.permissions import Permissions
    from ...analysis.facts.flow import Facts

SMALL_WEIGHT = 1024
"""A constant of up to this many bytes is copied, if that saves an `Identity` at an output."""

_READ_ONLY_THE_TYPE = ("aten::dim", "aten::size", "aten::numel", "prim::dtype", "prim::device")


def _result_key(value: SSAValue) -> Hashable:
    return type(value.type) if isinstance(value.type, types.AnyTensorType) else value.type


def expression_key(
    op: Operation, weights: WeightKeys, number: Callable[[SSAValue], int] = id
) -> Hashable | None:
    """Equal for two ops without regions that compute the same from values with equal numbers."""
    properties: dict[str, Any] = op.properties
    if op.attributes:
        return None
    if type(op) is OperatorOp:
        operator, results = properties["operator"].data, op.results
        if operator.opset is None:
            shape = tuple(map(_result_key, results))
        else:
            shape = len(results) == 1 or tuple(type(r.type) is types.NoneType for r in results)
        return operator, properties.get("entries"), shape, *map(number, op.operands)
    if type(op) is ConstantOp or type(op) is InitializerOp:
        content, (result,) = weights.of_literal(properties["literal"]), op.results
        if type(content) is WeightKey and type(result.type) is not types.RefType:
            return content
        return (content, result.type) if type(op) is ConstantOp else None
    if type(op) is GetAttrOp:
        return properties["label"], _result_key(op.result), id(op.object)
    return None


def is_position_independent(op: Operation, sharing: Permissions | None) -> bool:
    """Whether an op without regions gives the same wherever its operands are in scope."""
    effect = effect_of(op)
    if effect >= Effect.WRITE:
        return False
    if type(op) is OperatorOp and op.opset is None:
        if op.kind in READ_GLOBAL_STATE or is_elided(op.attrs):
            return False
        if sharing is not None and sharing.switches_modes:
            return effect is Effect.PURE and not any(
                isinstance(value.type, types.AnyTensorType) for value in (*op.operands, *op.results)
            )
    elif type(op) is ConstantOp and effect is not Effect.PURE and is_elided(op.value):
        return False
    if effect is Effect.PURE:
        return True
    if sharing is None:
        return False
    if type(op) is GetAttrOp:
        return not sharing.is_assigned(op.attribute_name)
    if type(op) is OperatorOp and op.kind in _READ_ONLY_THE_TYPE:
        changes = sharing.is_reshaped(op.operands[0])
    else:
        changes = any(map(sharing.is_written, op.operands))
    return not changes and not any(map(sharing.is_written, op.results))


def can_be_shared(op: Operation, sharing: Permissions | None) -> bool:
    """Whether a position-independent op can reuse an equal op's results without that showing."""
    return sharing is None or type(op) is GetAttrOp or all(map(sharing.is_private, op.results))


def _outline(op: Operation, weights: WeightKeys) -> Hashable:
    """A summary that is equal for equal ops with regions. It does not look into nested ones."""
    outline: list[Hashable] = [type(op), len(op.results), *map(id, op.operands)]
    for region in op.regions:
        local = set(map(id, region.block.args))
        for inner in ops_of(region.block):
            outline += [key for key in map(id, inner.operands) if key not in local]
            outline.append(inner.kind if type(inner) is OperatorOp else type(inner))
            if type(inner) is ConstantOp or type(inner) is InitializerOp:
                outline.append(weights.of_literal(inner.literal))
            local.update(map(id, inner.results))
    return tuple(outline)


def _are_equal(first: Operation, second: Operation) -> bool:
    """Whether two ops with regions do the same, and nothing but compute values."""
    twins: dict[SSAValue, SSAValue] = {}
    ours, theirs = [first, *ops_under(first)], [second, *ops_under(second)]
    for a, b in zip(ours, theirs):
        if a.regions and not isinstance(a, NNOperation):
            return False
        if type(a) is not type(b) or a.attributes or b.attributes or effect_of(a) != Effect.PURE:
            return False
        ignored = {"label": None} if type(a) is InitializerOp else {}
        if a.properties | ignored != b.properties | ignored or len(a.regions) != len(b.regions):
            return False
        if [twins.get(value, value) for value in a.operands] != list(b.operands):
            return False
        for old, new in (
            (a.results, b.results),
            *((x.block.args, y.block.args) for x, y in zip(a.regions, b.regions)),
        ):
            if [v.type for v in old] != [v.type for v in new]:
                return False
            if any(types.is_mutable(value.type) for value in old):
                return False
            twins.update(zip(old, new))
    return len(ours) == len(theirs)


class Expressions:
    """The ops that dominate the current point of a forward walk, by what they compute."""

    def __init__(self, graph: Editor) -> None:
        self._graph = graph
        self._table: dict[Hashable, Operation] = {}
        self._added: list[Hashable] = []
        self._nested_weights: dict[WeightKey, Operation] = {}
        self._twins: dict[SSAValue, SSAValue] = {}
        """Values inside an idiom, with equal earlier ones that may not replace them."""

    def open_scope(self) -> int:
        return len(self._added)

    def close_scope(self, mark: int) -> None:
        for key in self._added[mark:]:
            del self._table[key]
        del self._added[mark:]

    def forget(self, op: Operation) -> None:
        """Take back the op that was last remembered, because it has been changed or removed."""
        while self._added and self._table[self._added[-1]] is op:
            self.close_scope(len(self._added) - 1)

    def merge_sizes(self, op: Operation, facts: Facts) -> bool:
        """Like `merge`, for an op that computes sizes that another has found in another way."""
        if len(op.results) != 1 or (key := facts.sizes_key(op.results[0])) is None:
            return False
        if op in self._graph.idioms.members:
            return False
        earlier = self._table.setdefault(key, op)
        if earlier is op:
            self._added.append(key)
            return False
        self.forget(op)
        return self._graph.replace(op, earlier.results)

    def merge(self, op: Operation) -> bool:
        """Replace `op` by an earlier equal op, or else remember it."""
        graph = self._graph
        if op.regions:
            # Most branches of TorchScript may raise, and need no outline. Those of ONNX seldom act.
            acts = graph.sharing is not None and (not op.results or graph.has_effect(op))
            can_merge = isinstance(op, NNOperation) and not acts
            key = _outline(op, graph.weight_keys) if can_merge else None
        elif op in graph.idioms.members:
            return self._merge_in_idiom(op)
        else:
            key = expression_key(op, graph.weight_keys)
        if key is None:
            return False
        earlier = self._table.setdefault(key, op)
        if earlier is op and type(key) is WeightKey:
            earlier = self._table[key] = self._weight_from_elsewhere(op, key) or op
        if earlier is op:
            if not self._pool(op):
                self._added.append(key)
            return False
        if op.regions:
            return _are_equal(earlier, op) and graph.replace(op, earlier.results)
        if earlier in graph.absorbed:
            return False
        sharing = graph.sharing
        if not (is_position_independent(op, sharing) and can_be_shared(op, sharing)):
            return False
        if sharing and type(op) is not GetAttrOp and any(map(sharing.is_written, earlier.results)):
            return False
        if type(key) is WeightKey and _is_small_output(op, key.weight):
            return False
        return graph.replace(op, earlier.results)

    def _merge_in_idiom(self, op: Operation) -> bool:
        """Only the last op of an idiom is replaced, by that of an equal one in the same block."""
        graph, twins = self._graph, self._twins
        expression = expression_key(op, graph.weight_keys, lambda v: id(twins.get(v, v)))
        if expression is None or not is_position_independent(op, graph.sharing):
            return False
        is_inner = op in graph.idioms.inner
        earlier = self._table.setdefault(key := (id(op.parent), is_inner, expression), op)
        if earlier is op:
            self._added.append(key)
        elif is_inner:
            twins.update(zip(op.results, earlier.results))
        else:
            return graph.replace(op, earlier.results)
        return False

    def _weight_from_elsewhere(self, op: Operation, key: WeightKey) -> Operation | None:
        """An equal weight from a region visited earlier, moved out to where both can use it."""
        earlier = self._nested_weights.get(key)
        is_nested = type(op.parent_op()) is not FuncOp
        if (earlier is None and not is_nested) or _is_small_output(op, key.weight):
            return None
        if earlier is None or earlier.parent is None:
            self._nested_weights[key] = op
            return None
        return earlier if earlier is not op and self._move_out(earlier) else None

    def _pool(self, op: Operation) -> bool:
        """Move a constant out of all regions, where sibling regions can share it."""
        if type(op) is not ConstantOp or type(op.results[0].type) is types.TensorType:
            return False
        sharing = self._graph.sharing
        is_shared = is_position_independent(op, sharing) and can_be_shared(op, sharing)
        return is_shared and self._move_out(op)

    def _move_out(self, op: Operation) -> bool:
        outermost: Operation = op
        while type(outer := cast(Operation, outermost.parent_op())) is not FuncOp:
            if not sees_outer_values(outer):
                return False
            outermost = outer
        if outermost is not op:
            self._graph.move(op, outermost)
        return True


def _is_small_output(op: Operation, weight: WeightAttr) -> bool:
    """Whether a small weight is an output of its block, and so should stay in that block.

    An ONNX graph can output its own constant directly, but needs an `Identity` for an outer one.
    """
    last = cast(Block, op.parent).last_op
    return weight.nbytes <= SMALL_WEIGHT and any(u.operation is last for u in op.results[0].uses)
