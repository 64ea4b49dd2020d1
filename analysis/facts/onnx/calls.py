"""Which calls of local functions are looked into, and with what."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any
from weakref import WeakKeyDictionary, WeakValueDictionary

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from ....dialects.core import types
from ....dialects.core.function_info import bound_attributes, is_onnx_function
from ....dialects.editing import functions, ops_under
from ....dialects.nn import CallOp, FuncOp
from ..contents import Fact

_MOST_NESTED_CALLS = 8
_MOST_OPS_PER_CALL = 20_000
"""With those of the calls in it. Calls that each make two more would take exponential time."""

_FUNCTIONS: WeakKeyDictionary[Operation, WeakValueDictionary[str, FuncOp]] = WeakKeyDictionary()

BodyWalk = Callable[[FuncOp, Sequence[Fact], Mapping[str, Any]], Sequence[Fact]]
"""Gives what a function returns, given the facts of its arguments, and its attributes."""


def _callee(call: CallOp) -> FuncOp | None:
    module = call.get_toplevel_object()
    if not isinstance(module, ModuleOp):
        return None
    found = _FUNCTIONS[module].get(call.callee_name) if module in _FUNCTIONS else None
    if found is None or found.parent_op() is not module or found.function_name != call.callee_name:
        _FUNCTIONS[module] = WeakValueDictionary({f.function_name: f for f in functions(module)})
    return _FUNCTIONS[module].get(call.callee_name)


class LocalCalls:
    """Follows calls into local functions, within bounds that keep the work linear."""

    def __init__(self) -> None:
        self._depth = 0
        self._ops_left = 0

    def results(
        self,
        call: CallOp,
        operands: Sequence[Fact],
        outer_attributes: Mapping[str, Any] | None,
        walk: BodyWalk,
    ) -> Sequence[Fact] | None:
        """`outer_attributes` are those of the function around `call`, if they are known."""
        callee = _callee(call)
        if callee is None or not is_onnx_function(callee) or self._depth == _MOST_NESTED_CALLS:
            return None
        if not self._depth:
            self._ops_left = _MOST_OPS_PER_CALL
        if self._ops_left <= 0:
            return None
        self._ops_left -= len(ops_under(callee))
        given = call.attrs
        if outer_attributes is not None:
            given = bound_attributes(given, outer_attributes)
        omitted = [(types.NONE, None)] * (len(callee.block.args) - len(operands))
        self._depth += 1
        returned = walk(
            callee, [*operands, *omitted], {**callee.info.get("attributes", {}), **given}
        )
        self._depth -= 1
        return returned[: len(call.results)]
