"""A sequence that is only appended to, and joined at the end, becomes the tensor that grows.

That is how the export writes `torch.cat` or `torch.stack` of a list that a loop fills.
"""

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any, cast

import numpy as np
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint

from ...analysis.facts.lattice import Shape
from ...analysis.facts.lattice import join as join_types
from ...dialects import nn
from ...dialects.core.control_ops import terminator
from ...dialects.core.dtypes import DTYPES
from ...dialects.editing import erase, ops_under, replace_uses, retype
from ..toolkit import OperatorBuilder
from ._facts import LoweringFacts
from ._pattern_table import OPSET
from ._types import type_fault

_JOIN = "onnx::ConcatFromSequence"
_BUILDING = ("onnx::SequenceEmpty", "onnx::SequenceConstruct", "onnx::SequenceInsert")


def _passed_on(op: Operation) -> Iterator[Sequence[SSAValue]]:
    """The groups of values that are the same sequence, before and after `op`."""
    if type(op) is nn.IfOp:
        ends = [terminator(region).operands for region in op.regions]
        yield from zip(op.results, *ends)
    elif type(op) is nn.LoopOp:
        yield from zip(op.initial, op.carried, op.carried_yields, op.carried_results)
    elif nn.is_operator(op, "onnx::Identity", "onnx::SequenceInsert"):
        yield op.operands[0], op.results[0]


def _is_appending(op: Operation) -> bool:
    return not nn.is_operator(op, "onnx::SequenceInsert") or op.argument("position") is None


def _versions(start: SSAValue, links: dict[SSAValue, list[SSAValue]]) -> list[SSAValue]:
    """All the values that are linked to one. Their links are used up."""
    found, pending = {start: None}, [start]
    while pending:
        new = dict.fromkeys(value for value in links.pop(pending.pop(), ()) if value not in found)
        found |= new
        pending += new
    return list(found)


def _is_understood(value: SSAValue) -> bool:
    """Whether a sequence is made, and used, only by ops that `_rewrite` knows."""
    owner = cast(
        Operation, value.owner.parent_op() if isinstance(value.owner, Block) else value.owner
    )
    users = (use.operation for use in value.uses)
    return all(
        type(op) in (nn.IfOp, nn.LoopOp)
        or (nn.is_operator(op, *_BUILDING, _JOIN, "onnx::Identity") and _is_appending(op))
        for op in (owner, *(u.parent_op() if type(u) is nn.YieldOp else u for u in users))
    )


def _grown(
    b: OperatorBuilder, whole: SSAValue, part: SSAValue, axis: int, shape: Shape
) -> SSAValue:
    if any(type(size) is not int for other, size in enumerate(shape) if other != axis):
        # While it is empty, the tensor does not have the sizes of its parts on the other axes.
        is_joined = np.arange(len(shape)) == axis
        sizes = b.op(
            "onnx::Where", is_joined, b.op("onnx::Shape", whole), b.op("onnx::Shape", part)
        )
        whole = b.op("onnx::Reshape", whole, sizes, allowzero=1)
    return b.op("onnx::Concat", whole, part, axis=axis)


def _rewrite(versions: list[SSAValue], join: nn.OperatorOp, dtype: str, shape: Shape) -> None:
    axis = join.attribute("axis") % len(shape)
    retyped = retype(dict.fromkeys(versions, nn.tensor(dtype))).values()
    joins = [
        use.operation for v in retyped for use in v.uses if nn.is_operator(use.operation, _JOIN)
    ]
    for op in (*(value.owner for value in retyped), *joins):
        if not nn.is_operator(op, *_BUILDING, _JOIN):
            continue
        b, operands = OperatorBuilder(InsertPoint.before(op), opset=OPSET), list(op.operands)
        if op.kind == "onnx::SequenceEmpty":
            sizes = [s if type(s) is int and other != axis else 0 for other, s in enumerate(shape)]
            new = b.constant(np.zeros(sizes, DTYPES[dtype].numpy))
        elif op.kind == _JOIN:
            new = operands[0]
        else:
            is_insert = op.kind == "onnx::SequenceInsert"
            parts = operands[1:2] if is_insert else operands
            if join.attribute("new_axis"):
                parts = [b.op("onnx::Unsqueeze", part, [axis]) for part in parts]
            if is_insert:
                new = _grown(b, operands[0], parts[0], axis, shape)
            else:
                new = b.op("onnx::Concat", *parts, axis=axis)
        replace_uses({op.results[0]: new})
        erase(op)


def join_early(function: nn.FuncOp) -> None:
    ops = ops_under(function)
    joins = [op for op in ops if nn.is_operator(op, _JOIN)]
    if not joins:
        return
    facts, links = LoweringFacts([function]), dict[SSAValue, list[SSAValue]]()
    for first, *others in (group for op in ops for group in _passed_on(op)):
        for other in others:
            links.setdefault(first, []).append(other)
            links.setdefault(other, []).append(first)
    plans: list[tuple[list[SSAValue], nn.OperatorOp, str, Shape]] = []
    seen: set[SSAValue] = set()
    for join in joins:
        if join.operands[0] in seen:
            continue
        seen.update(versions := _versions(join.operands[0], links))
        ends = [u.operation for v in versions for u in v.uses if nn.is_operator(u.operation, _JOIN)]
        known: Any = reduce(join_types, (facts.type_of(end.results[0]) for end in ends))
        is_alike = all(end.attrs == join.attrs for end in ends)
        if is_alike and not type_fault(known) and all(map(_is_understood, versions)):
            plans.append((versions, join, known.dtype, known.shape))
    for plan in plans:
        _rewrite(*plan)
