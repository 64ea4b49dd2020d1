"""Which function calls which."""

from collections.abc import Container, Iterable
from functools import cached_property

from xdsl.dialects.builtin import ModuleOp

from ..dialects.diagnostics import PassDiagnostic
from ..dialects.editing import functions, ops_under
from ..dialects.nn import CallOp, FuncOp
from .aliases.observers import enters_autocast

_SHOWN_OF_A_CYCLE = 12


class CallGraph:
    """The functions of a module by name, and the calls in each, found when first asked for."""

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

    def callees(self, function: FuncOp) -> list[FuncOp]:
        return [self.functions[call.callee_name] for call in self.calls(function)]

    def roots(self) -> list[FuncOp]:
        """The functions that are public, or that nothing calls."""
        return [f for f in self.functions.values() if not f.is_private or f not in self.called]

    @cached_property
    def called(self) -> frozenset[FuncOp]:
        """The functions, public or not, that had a call when this was first asked."""
        return frozenset(callee for f in self.functions.values() for callee in self.callees(f))

    def reachable(self, roots: Iterable[FuncOp]) -> list[FuncOp]:
        """`roots` and the functions that they reach, nearest first."""
        found = list(dict.fromkeys(roots))
        seen = set(found)
        for function in found:
            for callee in self.callees(function):
                if callee not in seen:
                    seen.add(callee)
                    found.append(callee)
        return found

    @cached_property
    def under_autocast(self) -> set[FuncOp]:
        """The functions that a caller may have turned autocast on for."""
        callers = filter(self.calls, self.functions.values()) if len(self.functions) > 1 else ()
        switching = (f for f in callers if any(map(enters_autocast, ops_under(f))))
        return set(self.reachable(callee for f in switching for callee in self.callees(f)))

    def callees_first(
        self, roots: Iterable[FuncOp], allow_recursion: bool = False, known: Container[FuncOp] = ()
    ) -> list[FuncOp]:
        """The functions that `roots` reach, each after those that it calls.

        A call that closes a cycle is refused, or with `allow_recursion` passed over. Calls of
        `known` functions are not followed.
        """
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
                    if not allow_recursion:
                        raise _recursion(list(active), callee, call)
                elif callee not in done and callee not in known:
                    active[callee] = iter(self.calls(callee))
        return list(done)


def _recursion(active: list[FuncOp], callee: FuncOp, call: CallOp) -> PassDiagnostic:
    names = [function.function_name for function in (*active[active.index(callee) :], callee)]
    if len(names) > _SHOWN_OF_A_CYCLE:
        names[_SHOWN_OF_A_CYCLE - 2 : -2] = ["..."]
    return PassDiagnostic(f"recursive calls cannot be inlined: {' -> '.join(names)}", call)
