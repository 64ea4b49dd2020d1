"""Types as values the tensors whose identity and layout nothing can see."""

from collections.abc import Collection
from typing import cast

from xdsl.ir import Attribute, SSAValue

from ...analysis.aliases.classes import reachable
from ...analysis.aliases.graph import Aliases
from ...analysis.aliases.observers import (
    computed_from,
    identity_queries,
    layout_queries,
    left_for_later,
    opaque_operands,
    possible_observers,
    switches_mode,
)
from ...analysis.attributes.accesses import Field, field_of
from ...analysis.region_flow import is_foreign, passages
from ...dialects import nn
from ...dialects.core import types
from ...dialects.core.operator_op import operator
from ...dialects.editing import set_type

_RESHAPE_OF = {
    "aten::view": operator("aten::reshape", ""),
    "aten::view_as": operator("aten::reshape_as", ""),
}


def type_values(
    function: nn.FuncOp, written_fields: Collection[Field], others_ask: bool, is_called: bool
) -> None:
    """`others_ask` says that another function of the module may ask for strides."""
    aliases = Aliases(function)
    ops = aliases.ops
    observers = possible_observers(ops)
    asked = list(layout_queries(observers))
    if asked or others_ask:
        asked += left_for_later(function, aliases)
    if others_ask and is_called:
        asked += function.return_op.operands
    laid_out = computed_from([*asked, *opaque_operands(observers)])
    pinned = set(reachable(map(aliases.class_of, (*identity_queries(observers), *laid_out))))
    # Another method may write an attribute between two calls of this one, which may be inlined.
    reads = (op for op in ops if type(op) is nn.GetAttrOp and field_of(op) in written_fields)
    pinned.update(aliases.class_of(op.result) for op in reads)
    # The item types of containers stay as they are, and so do the items.
    for value, found in aliases.classes():
        if type(value.type) not in (nn.RefType, types.ObjectType):
            pinned.update(reachable([found], pinned))
    # The types that another dialect passes on are not ours to change.
    for op in (op for op in observers if op.regions and is_foreign(op)):
        passed = (value for passage in passages(op) or () for value in passage.receivers)
        pinned.update(reachable(map(aliases.class_of, passed), pinned))
    values: list[SSAValue] = list(function.regions[0].block.args)
    for op in ops:
        values += op.results
        for region in op.regions:
            values += (argument for block in region.blocks for argument in block.args)
        is_view = type(op) is nn.OperatorOp and op.kind in _RESHAPE_OF
        if is_view and op.results[0] not in laid_out and op.operands[1].type != nn.INT:
            op.properties["operator"] = _RESHAPE_OF[cast(nn.OperatorOp, op).kind]
    if any(map(switches_mode, observers)):
        return  # Equal ops on either side of `no_grad` or `autocast` must not be merged.
    seen = {v for v, found in aliases.classes() if found.escapes or found.writes or found in pinned}
    as_value: dict[int, Attribute] = {}
    for value in values:
        if type(given := value.type) is nn.RefType and value not in seen:
            if (key := id(given)) not in as_value:
                as_value[key] = types.with_info(nn.TensorType, given.data)
            set_type(value, as_value[key])
