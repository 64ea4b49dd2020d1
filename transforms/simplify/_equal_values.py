"""The values in a loop that are equal because some of its carried values are."""

from collections.abc import Hashable

from xdsl.ir import Operation, SSAValue

from ...dialects.nn import LoopOp
from ._cse import can_be_shared, expression_key, is_position_independent
from ._editor import Editor


class EqualValues:
    """Two carried values that start and go on alike are equal, and so are equal ops on them.

    That may make two more go on alike, and so on. Left to the sweeps, each step would take a round.
    """

    def __init__(self, loop: LoopOp, graph: Editor) -> None:
        self._graph, self._block = graph, loop.block
        self._classes: dict[SSAValue, list[SSAValue]] = {}
        self._first_with: dict[Hashable, SSAValue] = {}
        self._fed_by: dict[SSAValue, list[tuple[SSAValue, SSAValue]]] = {}
        """For a yielded value, the carried values that it becomes, each with its initial value."""
        self._pending: list[SSAValue] = []
        """The values that have changed classes."""
        for carried, initial, yielded in zip(loop.carried, loop.initial, loop.yields):
            self._fed_by.setdefault(yielded, []).append((carried, initial))
        for yielded in self._fed_by:
            self._compare_carried(yielded)
        if self._pending:
            for op in self._block.ops:
                self._compare_results(op)
        while self._pending:
            self._compare_carried(value := self._pending.pop())
            for user in {use.operation: None for use in value.uses}:
                self._compare_results(user)

    def number(self, value: SSAValue) -> int:
        """The same for equal values."""
        return id(self._classes[value][0] if value in self._classes else value)

    def _compare_carried(self, yielded: SSAValue) -> None:
        for carried, initial in self._fed_by.get(yielded, ()):
            self._file(carried, (initial, self.number(yielded), carried.type))

    def _compare_results(self, op: Operation) -> None:
        graph = self._graph
        if op.parent is not self._block or op.regions or not op.results:
            return
        if not (is_position_independent(op, graph.sharing) and can_be_shared(op, graph.sharing)):
            return
        if (expression := expression_key(op, graph.weight_keys, self.number)) is not None:
            for result in op.results:
                self._file(result, (expression, result.index))

    def _file(self, value: SSAValue, key: Hashable) -> None:
        """Join the class of `value` with that of the first value that had this key."""
        first = self._first_with.setdefault(key, value)
        if self.number(first) == self.number(value):
            return
        classes = (self._classes.setdefault(member, [member]) for member in (value, first))
        smaller, larger = sorted(classes, key=len)
        larger += smaller
        self._classes.update(dict.fromkeys(smaller, larger))
        self._pending += smaller
