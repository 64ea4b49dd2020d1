"""Emits `If` and `Loop` around Python functions that emit their bodies."""

from collections.abc import Callable
from typing import Any, cast

from xdsl.ir import Attribute, SSAValue

from ...dialects.core import types
from ...dialects.nn import IfOp, LoopOp, YieldOp, is_operator
from ._arithmetic import Scalar
from ._builder import Builder, OpenBlock
from ._forms import flatten, forgetting_objects, join, rebuild, same, slot_types
from ._symbolic import Failed, failures_in
from ._tensor import Raises

_BOOL, _INDEX = types.tensor("bool", ()), types.tensor("i64", ())
_EMPTY = "onnx::SequenceEmpty"


def failed_like(value: Any, causes: list[Failed]) -> Any:
    """A failure for each result; the results of an `nn.if` or an `nn.loop` are a tuple."""
    if type(value) is tuple:
        return tuple(Failed([*causes, *failures_in(item)]) for item in value)  # pyright: ignore
    return Failed([*causes, *failures_in(value)])


def branch(
    g: Builder, condition: Any, then: Callable[[], Any], otherwise: Callable[[], Any]
) -> Any:
    """`then() if condition else otherwise()`. A side that is certain to raise is dropped."""
    if not isinstance(condition, Scalar | Failed):
        return then() if condition else otherwise()
    sides: list[tuple[OpenBlock, Any]] = []
    raised = None
    for body in (then, otherwise):
        with g.inside(scope := OpenBlock()):
            try:
                sides.append((scope, body()))
            except Raises as error:
                raised = raised or error
    if raised and not sides:
        raise raised
    if raised:
        g.adopt(sides[0][0])
        return sides[0][1]
    form = join(sides[0][1], sides[1][1])
    if isinstance(condition, Failed):
        return failed_like(form, [condition])
    if not (result_types := slot_types(form)):
        return form
    for scope, value in sides:
        with g.inside(scope):
            g.add(YieldOp(*flatten(g, value, form)))
    op = IfOp(condition.tensor.value, result_types, sides[0][0].block, sides[1][0].block)
    return rebuild(g, form, iter(g.add(op)))


def _loosened(g: Builder, value: SSAValue, declared: Attribute) -> SSAValue:
    """A sequence with the same items, whose shape ONNX's inference does not know.

    Inference assumes that the items of a carried sequence keep their first shape. It stops assuming
    so once the sequence has held items of two different ranks.
    """
    if not isinstance(declared, types.SequenceType) or is_operator(value.owner, _EMPTY):
        return value
    element = cast(types.AnyTensorType, declared.element)
    if element.shape is not None and all(isinstance(dim, int) for dim in element.shape):
        return value
    loose = [types.sequence_of(types.tensor(element.dtype))]
    fillers = [g.vector([], element.dtype or "")] * (element.rank in (None, 0))
    fillers += [g.tensor(0, element.dtype)] * (element.rank != 0)
    for filler in fillers:
        value = g.emit("onnx::SequenceInsert", [value, filler.value], loose)[0]
        value = g.emit("onnx::SequenceErase", [value], loose)[0]
    return value


def loop(
    g: Builder,
    count: Any,
    condition: Any,
    initial: tuple[Any, ...],
    body: Callable[[Scalar, Any], tuple[Any, Any]],
    forms: list[Any] | None = None,
) -> Any:
    """Run `body(index, carried) -> (condition, carried)` at most `count` times.

    The body is converted again until the form of the carried values describes what it gives back.
    `forms` remembers that form, so that nested loops do not take exponential time.
    """
    form = forgetting_objects(join(initial, forms[0])) if forms else initial
    while True:
        scope = OpenBlock([_INDEX, _BOOL, *slot_types(form)])
        index, going, *carried = scope.block.args
        with g.inside(scope):
            try:
                again, result = body(
                    Scalar(g.wrap(index), int, True), rebuild(g, form, iter(carried))
                )
            except Raises:
                return initial  # The loop either never turns or raises.
            wider = forgetting_objects(join(form, result))
            if not same(wider, form):
                form = wider
                continue
            if failures := failures_in([count, condition, again]):
                return failed_like(wider, failures)
            again = going if again is True else g.tensor(again, "bool").value
            g.add(YieldOp(again, *flatten(g, result, form)))
            break
    if forms is not None:
        forms[:] = [form]
    if not carried:
        return wider
    limits = g.tensor(count, "i64").value, g.tensor(condition, "bool").value
    starts = [_loosened(g, *pair) for pair in zip(flatten(g, initial, form), slot_types(form))]
    op = LoopOp(*limits, starts, slot_types(form), scope.block)
    return rebuild(g, wider, iter(g.add(op)))
