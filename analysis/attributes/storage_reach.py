"""Which operators see more of a storage than the elements of their operand."""

from xdsl.ir import Operation

from ...dialects import nn
from ...dialects.core.operator_op import constant_ints
from ...dialects.formats.torchscript.stored_objects import StoredTensor, span_of
from ...dialects.schemas.kinds import AS_STRIDED, OFFSET_QUERIES

_SEE_STORAGE = AS_STRIDED | OFFSET_QUERIES


def sees_beyond(op: nn.OperatorOp, tensor: StoredTensor, is_operand: bool) -> bool:
    """Whether `op`, given `tensor` or a view of it, may act otherwise on a copy of its elements.

    `is_operand` says that it is given the tensor itself.
    """
    if op.kind in OFFSET_QUERIES:
        return tensor.offset > 0
    offset = op.argument("storage_offset")
    if offset is not None and offset.type != nn.NONE:
        return not tensor.fills_storage
    if tensor.has_gaps:
        return True
    start, end = tensor.extent
    reach = _reach(op) if is_operand else None
    return end < tensor.storage.weight.size and (reach is None or reach > end - start)


def _reach(op: nn.OperatorOp) -> int | None:
    size, stride = (constant_ints(v) if (v := op.argument(n)) else None for n in ("size", "stride"))
    return None if size is None or stride is None else span_of(tuple(size), tuple(stride))


def sees_storage(op: Operation) -> bool:
    return type(op) is nn.OperatorOp and op.schema is not None and op.kind in _SEE_STORAGE
