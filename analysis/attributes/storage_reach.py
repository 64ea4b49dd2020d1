"""How much of a storage an operator sees, beyond the elements of its operand."""

from collections.abc import Collection
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from ...dialects import nn
from ...dialects.core.operator_op import constant_ints
from ...dialects.editing import functions, ops_under
from ...dialects.formats.torchscript.saved_code import SavedCode
from ...dialects.formats.torchscript.stored_objects import StoredTensor, span_of
from ...dialects.schemas.corrections import SEE_LAYOUT
from ...dialects.schemas.kinds import AS_STRIDED, CONTEXTS, LAYOUT_DECIDES, OFFSET_QUERIES
from ..aliases.graph import Aliases
from ..aliases.observers import aliased_from, is_opaque, stores
from ..call_graph import CallGraph

_SEE_STORAGE = AS_STRIDED | OFFSET_QUERIES


def sees_storage(op: Operation) -> bool:
    return type(op) is nn.OperatorOp and op.kind in _SEE_STORAGE and op.schema is not None


def storage_observed(module: ModuleOp, code: SavedCode) -> set[SSAValue]:
    """The tensors whose storage some op may see."""
    return _reaching(_SEE_STORAGE, module, code)


def gaps_observed(module: ModuleOp, code: SavedCode) -> set[SSAValue]:
    """The tensors whose gaps may show: in a query, or in whether what is written is a copy."""
    has_writes = any(type(op) is nn.OperatorOp and op.written for op in ops_under(module))
    return _reaching(SEE_LAYOUT | LAYOUT_DECIDES if has_writes else SEE_LAYOUT, module, code)


def _reaching(kinds: Collection[str], module: ModuleOp, code: SavedCode) -> set[SSAValue]:
    """What such operators may be given a view of, in `module` or in the `code` that is not read.

    Calls are followed. A tensor that is stored, or given to an unknown op, may reach any op. So may
    the result of any function, if a hook or an unknown op can run such code.
    """
    ops = ops_under(module)
    asking = (op for op in ops if type(op) is nn.OperatorOp and op.kind in kinds)
    seeds = [operand for op in asking for operand in op.operands]
    if not (seeds or code.may_call(kinds)):
        return set()
    graph, links = CallGraph(module), dict[SSAValue, list[SSAValue]]()
    runs_unread_code = any(map(code.has_hooks, code.classes))
    for op in ops:
        if type(op) is nn.CallOp and (callee := graph.callee(op)):
            passed = zip(callee.block.args, op.operands)
            for received, sent in (*passed, *zip(op.results, callee.return_op.operands)):
                links.setdefault(received, []).append(sent)
        elif is_opaque(op) or nn.is_operator(op, *CONTEXTS):
            seeds += op.operands
            runs_unread_code = True
    for function in functions(module):
        seeds += (stored for _, stored in stores(Aliases(function)))
        if runs_unread_code:
            seeds += function.return_op.operands
    return aliased_from(seeds, links)


class Reach(NamedTuple):
    """What an operator that `sees_storage` does with it."""

    sees_elements: bool
    sees_offset: bool
    length: int = 0
    """How far it is certain to reach, in elements."""

    @staticmethod
    def of(op: nn.OperatorOp) -> "Reach":
        if op.kind in OFFSET_QUERIES:
            return Reach(sees_elements=False, sees_offset=True)
        size, stride, offset = map(op.argument, ("size", "stride", "storage_offset"))
        sizes, strides = (constant_ints(value) if value else None for value in (size, stride))
        start = nn.constant_of(offset) if offset else None
        length = span_of(tuple(sizes), tuple(strides)) if sizes and strides else 0
        if length and type(start) is int:
            length += start
        return Reach(sees_elements=True, sees_offset=start is not None, length=length)

    def exceeds(self, tensor: StoredTensor) -> bool:
        """Whether a copy of the elements of `tensor` may give other values, or is too short."""
        start, end = tensor.extent
        if self.sees_offset and start:
            return True
        return self.sees_elements and (tensor.has_gaps or self.length > end - start)
