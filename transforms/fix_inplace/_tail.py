"""Recognises a function whose only writes are the write-backs that the pass itself leaves."""

from xdsl.ir import Operation, SSAValue

from ...analysis.aliases.graph import Aliases
from ...dialects import nn
from ...dialects.editing import ancestor_in, ops_of, ops_under
from ...dialects.schemas.kinds import aten
from ._groups import is_tensor
from ._plan import Inputs
from ._traits import producer
from .promote_state import initialises_object

_WRITE_BACKS = aten("copy_ resize_as_ clear extend update")
_REACH_INTO_INPUT = aten("detach prim::unchecked_cast prim::TupleUnpack __getitem__ values")
_READ_NO_ELEMENT = _REACH_INTO_INPUT | aten("""
    prim::TupleConstruct prim::ListConstruct __isnot__ len items dict size stride storage_offset
    as_strided
""")


def _writes_outside(op: Operation, inputs: Inputs) -> bool:
    target: SSAValue = op.operands[0]
    whole = True
    while (step := producer(target)) is not None and step.kind in _REACH_INTO_INPUT:
        whole &= step.kind == "aten::detach"
        target = step.operands[0]
    if type(target.owner) is nn.GetAttrOp:
        return whole and nn.is_operator(op, "aten::copy_") and op.parent is target.owner.parent
    owner = target.owner
    return (
        inputs == "copy-back"
        and not isinstance(owner, Operation)
        and type(owner.parent_op()) is nn.FuncOp
    )


def _reads_elements(op: Operation) -> bool:
    if type(op) is not nn.OperatorOp:
        return type(op) not in (nn.ConstantOp, nn.IfOp, nn.LoopOp, nn.YieldOp, nn.ReturnOp)
    on_lists = op.kind in ("aten::add", "aten::copy") and not is_tensor(op.results[0].type)
    return not on_lists and op.kind not in _READ_NO_ELEMENT


def only_writes_back(function: Operation, aliases: Aliases, inputs: Inputs) -> bool:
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
            allowed = op.parent is block and not nn.is_operator(
                op.object.owner, "prim::CreateObject"
            )
            key = op.object, op.attribute_name
        elif nn.is_operator(op, *_WRITE_BACKS):
            allowed, key = _writes_outside(op, inputs), (op.operands[0], op.kind)
        elif _reads_elements(op):
            return False
        else:
            continue
        if not allowed or key in seen:
            return False
        seen.add(key)
    return True
