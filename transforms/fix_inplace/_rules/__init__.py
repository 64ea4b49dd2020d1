"""One rule for each kind of op that can see a write, beside the actions that it chooses from.

read          an op that only looks at its operands
view          `select`, `t` and all that always view their operand
maybe_view    `reshape`, `to` and all that copy only sometimes
write         an in-place or `out=` operator
reshape       `t_`, `resize_` and all that change what a tensor views
items         building tuples, lists and dicts, and taking items out
edit          `append` and all that change a list or dict
branch, loop  ours and those of `scf`
region        any other op that has regions

They know nothing of the general form: `_general` has its own rules, which come first.
"""

from xdsl.ir import Operation

from ....analysis.aliases.graph import writes_items
from ....analysis.region_flow import is_branch, loop_shape
from ....dialects import nn
from .._action import Action
from .._groups import is_tensor
from .._trace import Rule, Trace
from .._twins import changes_layout
from .branch import decide_branch
from .edit import decide_edit
from .items import decide_items, handles_items
from .loop import decide_loop
from .maybe_view import decide_maybe_view, may_view
from .read import decide_identity, decide_read, decide_unknown
from .region import decide_region
from .reshape import decide_reshape
from .view import decide_view
from .write import decide_write


def rule_for(op: Operation, trace: Trace) -> Rule:
    if op.regions:
        if is_branch(op):
            return decide_branch
        return decide_loop if loop_shape(op) else decide_region
    if type(op) is not nn.OperatorOp or (schema := op.schema) is None:
        return decide_unknown
    if schema.writes_statistics and op.written and not trace.groups.aliases.is_pure(op):
        return decide_write
    if schema.writes:
        first = schema.writes[0]
        if not (is_tensor(op.operands[first].type) or writes_items(schema, first)):
            return decide_edit
        return decide_reshape if changes_layout(op) else decide_write
    if schema.is_view and trace.refs.get(op.operands[0]) is not None:
        return decide_view
    if schema.may_alias and may_view(op, trace):
        return decide_maybe_view
    if schema.sees_identity:
        return decide_identity
    return decide_items if handles_items(schema) else decide_read


def decide(op: Operation, trace: Trace) -> Action | None:
    return rule_for(op, trace)(op, trace)
