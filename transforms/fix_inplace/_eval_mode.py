"""Finds the normalisations that write nothing in the mode that their module was saved in.

They stay as they are. Any write-back of their statistics, even one that never runs, would keep
`torch.jit.freeze` from folding them. After `train()`, such an op updates the statistics itself.
"""

from collections.abc import Collection, Sequence
from typing import cast

from xdsl.ir import Operation, OpResult, SSAValue

from ...analysis.attributes.accesses import Access, Field, field_of, is_access
from ...analysis.attributes.sharing import ModuleState
from ...dialects import nn
from ...dialects.core.control_ops import terminator
from ...dialects.schemas.corrections import UNDECLARED_WRITES


def _is_off(flag: SSAValue | None, eval_classes: Collection[str]) -> bool:
    op = flag and flag.owner
    if type(op) is nn.GetAttrOp:
        return op.attribute_name == "training" and field_of(op)[0] in eval_classes
    if type(op) is nn.IfOp and _is_off(op.condition, eval_classes):
        return _is_off(terminator(op.regions[1]).operands[cast(OpResult, flag).index], eval_classes)
    return flag is not None and nn.constant_of(flag) is False


def resting_statistics(ops: Sequence[Operation], state: ModuleState) -> set[Operation]:
    """Nothing else in the function may use the statistics of such an op."""
    resting: dict[Operation, list[object]] = {
        op: [op.operands[index].owner for index in op.written]
        for op in ops
        if nn.is_operator(op, *UNDECLARED_WRITES)
        and _is_off(op.argument(UNDECLARED_WRITES[op.kind] or ""), state.eval_classes)
    }
    accesses = [cast(Access, op) for op in ops if is_access(op)] if resting else []

    def is_busy(op: Access) -> bool:
        uses = (use for result in op.results for use in result.uses)
        return not op.results or any(
            use.operation not in resting or op not in resting[use.operation] for use in uses
        )

    while True:
        busy: set[Field] = state.entangled_fields | set(map(field_of, filter(is_busy, accesses)))
        awake = [
            op
            for op, reads in resting.items()
            if any(type(read) is not nn.GetAttrOp or field_of(read) in busy for read in reads)
        ]
        if not awake:
            return set(resting)
        for op in awake:
            del resting[op]
