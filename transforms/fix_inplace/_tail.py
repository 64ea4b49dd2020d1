"""Recognises a function whose only writes are the write-backs that the pass itself leaves."""

from xdsl.ir import Block, Operation, SSAValue

from ...analysis.aliases.graph import Aliases
from ...analysis.attributes.accesses import field_of, is_created
from ...dialects import nn
from ...dialects.editing import ancestor_in, ops_of, ops_under
from ...dialects.schemas.kinds import aten
from ..promote_state import initialises_object
from ._groups import is_tensor
from ._plan import Options
from ._traits import producer

_OF_A_TENSOR = aten("copy_ resize_as_")
_WRITE_BACKS = _OF_A_TENSOR | aten("clear extend update")
_REACH_INTO_INPUT = aten("detach prim::unchecked_cast prim::TupleUnpack __getitem__ values")
_READ_NO_ELEMENT = _REACH_INTO_INPUT | aten("""
    prim::TupleConstruct prim::ListConstruct __isnot__ len items dict size stride storage_offset
    as_strided
""")


def _runs_at_most_once(op: Operation, block: Block) -> bool:
    outer = op.parent_op()
    return op.parent is block or (type(outer) is nn.IfOp and outer.parent is block)


def _refills(op: Operation) -> bool:
    """Whether `op` is half of the write-back of a list or a dict: `clear`, and then a fill."""
    clear, fill = (op, op.next_op) if nn.is_operator(op, "aten::clear") else (op.prev_op, op)
    if not (clear and fill and nn.is_operator(clear, "aten::clear")):
        return False
    is_fill = nn.is_operator(fill, "aten::extend", "aten::update")
    return is_fill and fill.operands[0] is clear.operands[0]


def _writes_each_item(op: Operation) -> bool:
    """Whether `op` is the write-back of a list's items, in a loop that counts through them."""
    item, loop = op.operands[0].owner, op.parent_op()
    if type(loop) is not nn.LoopOp or not nn.is_operator(item, "aten::__getitem__"):
        return False
    return item.operands[1] is loop.block.args[0] and nn.is_operator(op, *_OF_A_TENSOR)


def _writes_outside(op: Operation, options: Options, block: Block) -> bool:
    target: SSAValue = op.operands[0]
    whole = True
    while (step := producer(target)) is not None and step.kind in _REACH_INTO_INPUT:
        whole &= step.kind == "aten::detach"
        target = step.operands[0]
    if type(target.owner) is nn.GetAttrOp:
        is_write_back = nn.is_operator(op, *_OF_A_TENSOR) or _refills(op)
        is_plain = whole and is_write_back and _runs_at_most_once(op, block)
        # The first run may have dropped the idle store that made a list count as shared.
        return is_plain or _writes_each_item(op) or field_of(target.owner) in options.shared_fields
    owner = target.owner
    return (
        options.inputs == "copy-back"
        and not isinstance(owner, Operation)
        and type(owner.parent_op()) is nn.FuncOp
    )


def _reads_elements(op: Operation) -> bool:
    if type(op) is not nn.OperatorOp:
        return type(op) not in (nn.ConstantOp, nn.IfOp, nn.LoopOp, nn.YieldOp, nn.ReturnOp)
    on_lists = op.kind in ("aten::add", "aten::copy") and not is_tensor(op.results[0].type)
    return not on_lists and op.kind not in _READ_NO_ELEMENT


def only_writes_back(function: Operation, aliases: Aliases, options: Options) -> bool:
    block = function.regions[0].block
    writers = [op for op in aliases.writers if not initialises_object(op)]
    if not writers:
        return True
    first = writers[0]
    if type(first) is not nn.SetAttrOp and not nn.is_operator(first, *_WRITE_BACKS):
        return False
    first = ancestor_in(block, first)
    ops = ops_of(block)
    seen: set[tuple[object, str]] = set()
    for op in (inner for outer in ops[ops.index(first) :] for inner in (outer, *ops_under(outer))):
        if type(op) is nn.SetAttrOp:
            allowed = _runs_at_most_once(op, block) and not is_created(op.object)
            key = op.object, op.attribute_name
        elif nn.is_operator(op, *_WRITE_BACKS):
            allowed, key = _writes_outside(op, options, block), (op.operands[0], op.kind)
        elif _reads_elements(op):
            return False
        else:
            continue
        if not allowed or key in seen:
            return False
        seen.add(key)
    return True
