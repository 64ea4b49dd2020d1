"""Which function calls which."""

from collections.abc import Iterable

from xdsl.dialects.builtin import ModuleOp

from ...dialects.diagnostics import PassDiagnostic
from ...dialects.editing import erase, functions, ops_under
from ...dialects.nn import CallOp, FuncOp

_SHOWN_OF_A_CYCLE = 12


class CallGraph:
    def __init__(self, module: ModuleOp) -> None:
        self.functions = {function.function_name: function for function in functions(module)}
        self._calls: dict[FuncOp, list[CallOp]] = {}

    def callee(self, call: CallOp) -> FuncOp | None:
        return self.functions.get(call.callee_name)

    def calls(self, function: FuncOp) -> list[CallOp]:
        """The calls with a body in `function`. Whoever changes them keeps this list up to date."""
        if function not in self._calls:
            ops = ops_under(function)
            self._calls[function] = [op for op in ops if type(op) is CallOp and self.callee(op)]
        return self._calls[function]

    def callees_first(self, roots: Iterable[FuncOp]) -> list[FuncOp]:
        """The functions that `roots` reach, each after those that it calls. Refuses recursion."""
        done: dict[FuncOp, None] = {}
        for root in roots:
            active = {} if root in done else {root: iter(self.calls(root))}
            while active:
                function, pending = next(reversed(active.items()))
                call = next(pending, None)
                if call is None:
                    done[function] = None
                    active.popitem()
                elif (callee := self.functions[call.callee_name]) in active:
                    raise _recursion(list(active), callee, call)
                elif callee not in done:
                    active[callee] = iter(self.calls(callee))
        return list(done)


def _recursion(active: list[FuncOp], callee: FuncOp, call: CallOp) -> PassDiagnostic:
    names = [function.function_name for function in (*active[active.index(callee) :], callee)]
    if len(names) > _SHOWN_OF_A_CYCLE:
        names[_SHOWN_OF_A_CYCLE - 2 : -2] = ["..."]
    return PassDiagnostic(f"recursive calls cannot be inlined: {' -> '.join(names)}", call)


def remove_uncalled(module: ModuleOp, graph: CallGraph | None = None) -> None:
    """Remove the private functions that no public one reaches."""
    graph = graph or CallGraph(module)
    if not any(function.is_private for function in graph.functions.values()):
        return
    reached = {function for function in graph.functions.values() if not function.is_private}
    pending = list(reached)
    while pending:
        callees = {graph.functions[call.callee_name] for call in graph.calls(pending.pop())}
        pending += callees - reached
        reached |= callees
    for function in graph.functions.values():
        if function not in reached:
            erase(function)
