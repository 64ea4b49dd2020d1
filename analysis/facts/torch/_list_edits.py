"""What a list holds at one place in a function, if it is edited there and has no other name."""

from collections.abc import Callable
from itertools import islice
from typing import Any, cast

from xdsl.ir import Operation, SSAValue

from ....dialects.core import types
from ....dialects.nn import NOT_CONSTANT, IfOp, LoopOp, OperatorOp, is_operator
from ....dialects.schemas.kinds import aten
from .. import sizes
from ..contents import Described, Fact, dim_of_content
from ..lattice import join
from ..queries import FactQueries
from ._containers import concatenated, list_content

_MAKE_NEW_LISTS = aten("prim::ListConstruct list slice add copy mul")
_GENERIC_READS = aten("list slice add copy mul len __getitem__ prim::ListUnpack")
_MOST_USES = 256
_MOST_OPS_BACK = 512
"""With this bound on the search for the last edit, the work stays linear."""


def makes_new_list(op: OperatorOp) -> bool:
    schema = op.schema
    if schema is None or len(op.results) != 1 or type(op.results[0].type) is not types.ListType:
        return False
    returns_list = [result.pattern[0] for result in schema.returns] == ["[]"]
    return op.kind in _MAKE_NEW_LISTS or (
        returns_list and not schema.is_generic and not schema.writes
    )


def only_reads_list(op: Operation, position: int) -> bool:
    """Whether `op` neither edits nor keeps the list that is this operand."""
    if type(op) is not OperatorOp or (schema := op.schema) is None or position in schema.writes:
        return False
    if schema.is_generic or position >= len(schema.arguments) or op.kind in _GENERIC_READS:
        return op.kind in _GENERIC_READS
    return schema.arguments[position].pattern[0] in ("[]", "?")


def _edited(op: OperatorOp, before: Fact, facts: FactQueries) -> Fact | None:
    """The list after `op`, if that is an edit whose result gives the list no second name."""
    kind, (_, *given) = op.kind, op.operands
    if kind != "aten::pop" and any(result.first_use for result in op.results):
        return None
    if kind == "aten::append":
        return concatenated(before, (types.list_of(facts.type_of(given[0])), (given[0],)))
    if kind in ("aten::extend", "aten::add_"):
        return concatenated(before, facts.of(given[0]))
    if kind not in ("aten::insert", "aten::_set_item", "aten::pop") or not given:
        return None
    known, content = before
    if kind != "aten::pop":
        known = join(known, types.list_of(facts.type_of(given[1])))
    index = facts.content_of(given[0])
    items = list(cast("tuple[Any, ...]", content)) if type(content) is tuple else []
    if type(index) is not int or not -len(items) <= index < len(items):
        return known, NOT_CONSTANT
    index %= len(items)
    items[index : index + (kind != "aten::insert")] = given[1:]
    return known, tuple(items)


class ListEdits:
    """The facts of edited lists, as they are after the op that makes or edits each.

    A reader looks back from its place for the last such op, so ops may be visited more than once.
    """

    def __init__(self, facts: FactQueries, outside: Callable[[LoopOp, Fact], Fact]) -> None:
        self._facts, self._outside = facts, outside
        self.after: dict[SSAValue, dict[Operation, Fact | None]] = {}

    def edit(self, op: OperatorOp) -> None:
        """Follow an op whose first operand is a list in `after`, and that may change it."""
        edited = op.operands[0]
        before = None if edited in list(op.operands)[1:] else self.before(op, edited)
        self.after[edited][op] = before and _edited(op, before, self._facts)

    def before(self, op: Operation, edited: SSAValue) -> Fact | None:
        uses = list(islice(edited.uses, _MOST_USES))
        if len(uses) == _MOST_USES:
            return None
        # Each op that may change or keep the list, under itself and under the ops around it.
        changes: dict[Operation | None, list[Operation]] = {}
        for use in uses:
            holder = None if only_reads_list(use.operation, use.index) else use.operation
            while holder is not None:
                changes.setdefault(holder, []).append(use.operation)
                holder = holder.parent_op()
        for _ in range(_MOST_OPS_BACK):
            if (earlier := op.prev_op) is None:
                earlier = op.parent_op()
                if earlier is None or (earlier in changes and type(earlier) is not IfOp):
                    return None
            elif type(earlier) is LoopOp and earlier in changes:
                return self._after_loop(earlier, changes[earlier], edited)
            elif earlier in changes or earlier is edited.owner:
                return self.after[edited].get(earlier)
            op = earlier
        return None

    def _after_loop(self, loop: LoopOp, changes: list[Operation], edited: SSAValue) -> Fact | None:
        """Follows a loop that appends one item in each turn, as a list comprehension does."""
        facts, append = self._facts, changes[0]
        if (
            len(changes) > 1
            or not is_operator(append, "aten::append")
            or append.parent is not loop.block
        ):
            return None
        if append.operands[0] is not edited or append.results[0].first_use:
            return None
        if (before := self.before(loop, edited)) is None:
            return None
        known, content = self._outside(loop, facts.detached(append.operands[1]))
        conditions = loop.condition, loop.next_condition
        runs_out = all(facts.content_of(condition) is True for condition in conditions)
        turns = sizes.maximum(dim_of_content(facts.content_of(loop.operands[0])), 0)
        # Only a number is sure to stay as it was appended.
        item = Described(known, NOT_CONSTANT if types.is_mutable(known) else content)
        added = list_content(turns if runs_out else None, item)
        return concatenated(before, (types.list_of(known), added))
