"""Where the strides of state matter, and which state has unusual ones."""

from collections.abc import Iterable, Iterator
from typing import Any

from xdsl.ir import Operation, SSAValue

from ...dialects import nn
from ...dialects.core.literals import Tagged
from ...dialects.formats.torchscript.stored_objects import (
    StoredTensor,
    as_literal,
    decode,
    tensors_in,
)
from ...dialects.schemas.kinds import LAYOUT_DECIDES
from ..aliases.graph import Aliases
from ..aliases.observers import computed_from, layout_queries


def deciding_layouts(aliases: Aliases) -> Iterator[SSAValue]:
    """The tensors whose strides are asked for, or decide whether a write reaches them."""
    yield from layout_queries(aliases.ops)
    for op in aliases.ops:
        if _copies_by_strides(op) and aliases.class_of(op.operands[0]).writes:
            yield op.operands[0]
        elif nn.is_operator(op, "prim::fork"):  # Its body knows them by other names.
            yield from op.operands


def _copies_by_strides(op: Operation) -> bool:
    if nn.is_operator(op, "aten::to"):
        memory_format = op.argument("memory_format")
        return memory_format is not None and nn.constant_of(memory_format) is not None
    return nn.is_operator(op, *LAYOUT_DECIDES)


def strided_tensors(stored: Any) -> list[StoredTensor]:
    """The tensors in a saved value that are not contiguous."""
    return [tensor for tensor in tensors_in(stored) if not tensor.is_contiguous]


def saved_with_layout(function: nn.FuncOp) -> dict[str, Any]:
    """The first values of a frozen method's state that are kept as they were saved."""
    initial = function.info.get("initial", {})
    whole = (item for item in initial.items() if type(item[1]) is Tagged)
    return {path: decode(value.value) for path, value in whole if value.tag == "stored"}


def initial_values(function: nn.FuncOp) -> dict[str, Any]:
    """The first value of each piece of a frozen method's state, with tensors as weights."""
    saved = saved_with_layout(function)
    return {**function.info.get("initial", {}), **{p: as_literal(v) for p, v in saved.items()}}


def has_state_with_layout(aliases: Aliases, state: Iterable[SSAValue]) -> bool:
    """Whether the strides of any of `state` matter. Attributes pass tensors on, so then all do."""
    return not computed_from(deciding_layouts(aliases)).isdisjoint(state)
