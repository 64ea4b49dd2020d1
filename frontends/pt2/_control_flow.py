"""The operators that take graphs. Each graph is given as a function that emits it."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from xdsl.ir import SSAValue

from ...analysis.facts.sizes import LARGEST
from ...dialects.core import types
from ._builder import BodyBuilder
from .program import Unsupported

Body = Callable[..., list[Any]]
Operands = Sequence[Any]

_MOST_NESTED_CONDITIONS = 4
"""A loop has two copies of its condition, so each loop in a condition doubles the work."""


def _copy(b: BodyBuilder, value: Any) -> Any:
    is_tensor = isinstance(b.value(value).type, types.AnyTensorType)
    return b.op("aten::clone", value) if is_tensor else value


def _cond(
    b: BodyBuilder, predicate: Any, then: Body, otherwise: Body, operands: Operands
) -> Operands:
    return b.branch(predicate, partial(then, *operands), partial(otherwise, *operands))


def _while_loop(
    b: BodyBuilder, condition: Body, body: Body, initial: Operands, others: Operands, **_: Any
) -> Operands:
    def goes_on(carried: Operands) -> Any:
        if b.open_conditions == _MOST_NESTED_CONDITIONS:
            raise Unsupported("too many loops are nested in the conditions of loops")
        b.open_conditions += 1
        (truth,) = condition(*carried, *others)
        b.open_conditions -= 1
        return truth

    def turn(index: SSAValue, *carried: SSAValue) -> Operands:
        following = body(*carried, *others)
        return [goes_on(following), *following]

    # Even a loop that never turns gives new tensors.
    return [_copy(b, result) for result in b.loop(LARGEST, goes_on(initial), initial, turn)]


def _scan(
    b: BodyBuilder, body: Body, initial: Operands, scanned: Operands, others: Operands, **_: Any
) -> Operands:
    """The loop fills a list for each stacked result, as it would in TorchScript."""
    count, lists = b.op("aten::size", scanned[0], 0, type=types.INT), list[SSAValue | None]()
    outside = b.here()

    def turn(index: SSAValue, *carried: SSAValue) -> Operands:
        rows = [b.op("aten::select", whole, 0, index) for whole in scanned]
        results = body(*carried, *rows, *others)
        for row in results[len(carried) :]:
            with b.inside(outside):
                lists.append(None if row is None else b.list_of(types.REF, []))
            if (items := lists[-1]) is not None:
                b.op("aten::append", items, _copy(b, row), type=items.type)
        return [True, *results[: len(carried)]]

    last = [_copy(b, result) for result in b.loop(count, True, initial, turn)]
    return [*last, *(items and b.op("aten::stack", items, 0) for items in lists)]


def _map(b: BodyBuilder, body: Body, mapped: Operands, others: Operands) -> Operands:
    return _scan(b, body, [], mapped, others)


def _associative_scan(
    b: BodyBuilder, combine: Body, scanned: Operands, others: Operands
) -> Operands:
    """The rows are combined in order, which gives the same up to rounding."""

    def rows(whole: SSAValue, start: Any, end: Any) -> SSAValue:
        return b.op("aten::slice", whole, 0, start, end)

    def turn(index: SSAValue, *carried: SSAValue) -> Operands:
        end = b.op("aten::add", index, 1, type=types.INT)
        results = combine(*carried, *(rows(whole, index, end) for whole in rest), *others)
        for items, result in zip(lists, results, strict=True):
            b.op("aten::append", items, _copy(b, result), type=items.type)
        return [True, *results]

    first, rest = ([rows(whole, *span) for whole in scanned] for span in ((0, 1), (1, None)))
    lists = [b.list_of(types.REF, [_copy(b, row)]) for row in first]
    b.loop(b.op("aten::size", rest[0], 0, type=types.INT), True, first, turn)
    return [b.op("aten::cat", items, 0) for items in lists]


def _with_gradients(b: BodyBuilder, is_enabled: Any, body: Body, *operands: Any) -> Operands:
    before = b.op("aten::is_grad_enabled", type=types.BOOL)
    b.multiple("aten::set_grad_enabled", [is_enabled], [])
    results = body(*operands)
    b.multiple("aten::set_grad_enabled", [before], [])
    return results


def _with_autocast(
    b: BodyBuilder,
    device: str,
    dtype: Any,
    is_enabled: bool,
    caches: Any,
    body: Body,
    *operands: Any,
) -> Operands:
    if is_enabled and b.is_in_region:
        cause = "PyTorch does not record the casts of an autocast block in a branch or a loop"
        raise Unsupported(f"{cause}; decompose the program with run_decompositions()")
    before, b.autocasts = b.autocasts, b.autocasts or is_enabled
    results = body(*operands)
    b.autocasts = before
    return results


def _wrapped(b: BodyBuilder, body: Body, *operands: Any, **_: Any) -> Operands:
    return body(*operands)


def _shared(b: BodyBuilder, body: Body, name: Any, *operands: Any) -> Operands:
    return body(*operands)


def _hinted(
    b: BodyBuilder, body: Body, operands: Operands, keywords: Any = None, **_: Any
) -> Operands:
    return body(*operands, *(keywords or {}).values())


WITH_GRAPHS: dict[str, Callable[..., Operands]] = {
    "cond": _cond,
    "while_loop": _while_loop,
    "scan": _scan,
    "map_impl": _map,
    "associative_scan": _associative_scan,
    "wrap_with_set_grad_enabled": _with_gradients,
    "wrap_with_autocast": _with_autocast,
    "wrap": _wrapped,
    "tag_activation_checkpoint": _wrapped,
    "invoke_subgraph": _shared,
    "hints_wrapper": _hinted,
}
