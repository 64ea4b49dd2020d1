"""Gives state the strides that it was saved with, as a view of a new contiguous tensor.

ONNX inputs have no strides, but `fix-inplace` follows views, and so can tell what `reshape` copies.
"""

from itertools import pairwise

from xdsl.ir import SSAValue

from ...analysis.aliases.observers import frozen_state
from ...analysis.attributes.layouts import saved_with_layout
from ...dialects.editing import ops_under, remap_operands
from ...dialects.formats.torchscript.stored_objects import StoredTensor
from ...dialects.nn import FuncOp, is_operator, origin_of
from ...dialects.schemas.kinds import RESIZES, VIEWS_IN_PLACE
from ..emitter import Emitter


def _laid_out(builder: Emitter, state: SSAValue, saved: StoredTensor) -> SSAValue | None:
    """None if the strides are not those of a box cut from a contiguous tensor."""
    order = sorted(range(len(saved.shape)), key=lambda axis: -saved.strides[axis])
    sizes, steps = ([given[axis] for axis in order] for given in (saved.shape, saved.strides))
    if 0 in steps or any(outer % inner for outer, inner in pairwise(steps)):
        return None
    box = [sizes[0], *(outer // inner for outer, inner in pairwise(steps))]
    if any(size > room for size, room in zip(sizes, box)):
        return None
    base = builder.op("aten::zeros", [*box, steps[-1]], builder.integer("prim::dtype", state))
    view = builder.op("aten::select", base, -1, 0)
    for axis, size in enumerate(sizes):
        view = view if size == box[axis] else builder.op("aten::slice", view, axis, 0, size)
    if order != sorted(order):
        view = builder.op("aten::permute", view, [order.index(axis) for axis in sorted(order)])
    builder.op("aten::copy_", view, state, False)
    return view


def restore_saved_layouts(function: FuncOp) -> None:
    """Do so for each tensor whose strides matter, and that stays the same one in every call."""
    if any(is_operator(op, *VIEWS_IN_PLACE, *RESIZES) for op in ops_under(function)):
        return
    saved, builder = saved_with_layout(function), Emitter(function.block)
    for path, state, last in frozen_state(function):
        if last is not state or not isinstance(tensor := saved.get(path), StoredTensor):
            continue
        users = {use.operation for use in state.uses}
        builder.origin = origin_of(state).named()
        if (view := _laid_out(builder, state, tensor)) is not None:
            for user in users:
                remap_operands(user, {state: view})
            initial = {**function.info.get("initial", {}), path: tensor.weight()}
            function.info = {**function.info, "initial": initial}
