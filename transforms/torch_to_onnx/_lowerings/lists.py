"""Lists: Python lists while their length is known, and else vectors or sequences."""

from functools import reduce
from typing import Any, cast

from ....dialects.core import types
from .._arithmetic import (
    DTYPE_OF_KIND,
    Int,
    Number,
    Scalar,
    both,
    choose,
    either,
    equal,
    from_start,
    is_constant,
    kind_of,
    larger,
    range_length,
    slice_bounds,
    smaller,
)
from .._builder import Builder
from .._control import branch, loop
from .._forms import ListSlot, conform, item_values, join, list_form, rebuild, slot_types
from .._lowering_table import lowers
from .._symbolic import UNDEFINED, AnyList, Sequences, Vector, failures_in
from .._tensor import Raises
from .sizes import cut, pick, size, stepped

_MOST_CASES = 16
"""A list up to this long keeps its known length when an item is set at run time."""


def dynamic(g: Builder, items: AnyList) -> Vector | Sequences:
    return conform(g, items, list_form(items)) if isinstance(items, list) else items


@lowers("len")
def length(g: Builder, items: AnyList) -> Int:
    if isinstance(items, list):
        return len(items)
    if isinstance(items, Vector):
        return size(items.tensor, 0)
    if items.recipe is not None:
        return items.recipe[0]
    count = g.emit("onnx::SequenceLength", items.columns[:1], [types.tensor("i64", ())])
    return Scalar(g.wrap(count[0]), int, nonnegative=True)


def _by_cases(g: Builder, items: list[Any], index: Int, first: int = 0) -> Any:
    if len(items) == 1:
        return items[0]
    half = len(items) // 2
    return branch(
        g,
        index < first + half,
        lambda: _by_cases(g, items[:half], index, first),
        lambda: _by_cases(g, items[half:], index, first + half),
    )


@lowers("__getitem__ select")
def item_at(g: Builder, items: AnyList, idx: Int) -> Any:
    if isinstance(items, list):
        if not items or (isinstance(idx, int) and not -len(items) <= idx < len(items)):
            raise Raises("a list index is out of range")
        if isinstance(idx, int):
            return items[idx]
        if len(items) == 1 or failures_in(list_form(items)):
            return _by_cases(g, items, from_start(idx, len(items)))
    items = dynamic(g, items)
    if isinstance(items, Vector):
        return Scalar(pick(items.tensor, 0, idx), items.kind)
    if items.recipe is not None:
        return items.recipe[1](from_start(idx, items.recipe[0]))
    if items.form is UNDEFINED:
        raise Raises("a list index is out of range")
    position = g.tensor(idx).value
    found = (
        g.emit("onnx::SequenceAt", [column, position], [item_type])[0]
        for column, item_type in zip(items.columns, slot_types(items.form))
    )
    return rebuild(g, items.form, found)


def _inserted(g: Builder, items: Sequences, item: Any, index: Int | None = None) -> Sequences:
    at = [] if index is None else [g.tensor(index).value]
    parts = zip(items.columns, item_values(g, item, items.form), slot_types(ListSlot(items.form)))
    columns = [g.emit("onnx::SequenceInsert", [c, value, *at], [t])[0] for c, value, t in parts]
    return Sequences(items.form, columns)


def collected(g: Builder, start: AnyList, count: Int, item: Any) -> AnyList:
    """`start + [item(i) for i in range(count)]`."""

    def body(index: Scalar, carried: tuple[AnyList]) -> tuple[bool, tuple[AnyList]]:
        return True, (joined(g, carried[0], [item(index)]),)

    return loop(g, count, True, (start,), body)[0]


@lowers("add")
def joined(g: Builder, a: AnyList, b: AnyList) -> AnyList:
    if isinstance(a, list) and isinstance(b, list):
        return a + b
    if a == [] or b == []:
        return a or b
    form = join(list_form(a), list_form(b))
    if not isinstance(form, ListSlot):
        return conform(g, a, form)  # It raises the refusal.
    if form.kind is not None:
        parts = [part for x in (a, b) for part in (x if isinstance(x, list) else [x])]
        return Vector(g.vector(parts, DTYPE_OF_KIND[form.kind]), form.kind)
    if isinstance(b, list):
        return reduce(lambda items, item: _inserted(g, items, item), b, conform(g, a, form))
    if isinstance(a, list):
        return reduce(lambda items, x: _inserted(g, items, x, 0), a[::-1], conform(g, b, form))
    return collected(g, a, length(g, b), lambda index: item_at(g, b, index))  # pyright: ignore


@lowers("slice")
def sliced(g: Builder, items: AnyList, start: Int | None, end: Int | None, step: int) -> AnyList:
    if step == 0:
        raise Raises("the step of a slice is zero")
    if isinstance(items, list) and not isinstance(start, Scalar) and not isinstance(end, Scalar):
        return items[start:end:step]
    if items == []:
        return []
    items = dynamic(g, items)
    if isinstance(items, Vector) and step > 0:
        return Vector(cut(items.tensor, 0, start, end, step), items.kind)
    count = length(g, items)

    def backwards(bound: Int) -> Int:
        return smaller(larger(from_start(bound, count), -1), count - 1)

    if step > 0:
        first, last = slice_bounds(count, start, end)
    else:
        first = count - 1 if start is None else backwards(start)
        last = -1 if end is None else backwards(end)
    if isinstance(items, Vector):
        return Vector(pick(items.tensor, 0, stepped(g, first, last, step)), items.kind)
    if step == 1 and is_constant(first, 0):
        return _shortened(g, items, count - last)
    empty = conform(g, [], ListSlot(items.form))
    return collected(
        g,
        empty,
        range_length(first, last, step),
        lambda i: item_at(g, items, first + i * step),  # pyright: ignore
    )


def _shortened(g: Builder, items: Sequences, by: Int) -> Sequences:
    def body(index: Scalar, carried: tuple[Sequences]) -> tuple[bool, tuple[Sequences]]:
        rest = [g.emit("onnx::SequenceErase", [c], [c.type])[0] for c in carried[0].columns]
        return True, (Sequences(carried[0].form, rest),)

    return items if is_constant(by, 0) else loop(g, by, True, (items,), body)[0]


def with_item(g: Builder, items: AnyList, index: Int, item: Any) -> AnyList:
    """The list after `items[index] = item`."""
    if isinstance(items, list):
        if not items or (isinstance(index, int) and not -len(items) <= index < len(items)):
            raise Raises("a list index is out of range")
        if isinstance(index, int) or len(items) <= _MOST_CASES or failures_in(list_form(items)):
            place = from_start(index, len(items))
            return [either_value(g, equal(place, i), item, old) for i, old in enumerate(items)]
    form = join(list_form(items), list_form([item]))
    held = conform(g, items, form)
    place = from_start(index, length(g, held))
    if isinstance(held, Vector):
        changed = g.op("ScatterElements", held.tensor, [place], g.vector([item], held.tensor.dtype))
        return Vector(changed, held.kind)
    at = g.tensor(place).value
    rest = [
        g.emit("onnx::SequenceErase", [column, at], [column.type])[0] for column in held.columns
    ]
    return _inserted(g, Sequences(held.form, rest), item, place)


def either_value(g: Builder, condition: Any, a: Any, b: Any) -> Any:
    if kind_of(a) is kind_of(b) and kind_of(a) in (bool, int, float):
        return choose(condition, a, b)
    return branch(g, condition, lambda: a, lambda: b)


@lowers("list copy")
def copied(g: Builder, items: AnyList) -> AnyList:
    return items


@lowers("mul.left_t")
def repeated(g: Builder, items: AnyList, n: Int) -> AnyList:
    if isinstance(items, list) and isinstance(n, int):
        return items * n
    if items == []:
        return []
    items, count = dynamic(g, items), length(g, items)
    if isinstance(items, Vector):
        return Vector(g.op("Tile", items.tensor, [larger(n, 0)]), items.kind)
    return collected(g, [], count * n, lambda index: item_at(g, items, index % count))  # pyright: ignore


@lowers("mul.right_")
def repeated_right(g: Builder, n: Int, l: AnyList) -> AnyList:  # noqa: E741
    return repeated(g, l, n)


Numbers = list[Number | str] | Vector


def _matches(g: Builder, items: Vector, item: Any) -> Any:
    return items.tensor.equals(g.tensor(item, items.tensor.dtype)).to("i64")


@lowers("__contains__")
def contains(g: Builder, items: Numbers, item: Number | str) -> Any:
    if isinstance(items, list):
        return reduce(either, (equal(each, item) for each in items), False)
    return count(g, items, item) > 0


@lowers("count")
def count(g: Builder, items: Numbers, el: Number | str) -> Int:
    if isinstance(items, list):
        return sum(choose(equal(each, el), 1, 0) for each in items)
    return Scalar(g.op("ReduceSum", _matches(g, items, el)), int, nonnegative=True)


@lowers("index")
def position(g: Builder, items: Numbers, el: Number | str) -> Int:
    if isinstance(items, Vector):
        return Scalar(g.op("ArgMax", _matches(g, items, el)), int, nonnegative=True)
    found: Any = None
    for index, each in reversed(list(enumerate(items))):
        matches = equal(each, el)
        if matches is not False:
            found = index if found is None else choose(matches, index, found)
    if found is None:
        raise Raises("the item is not in the list")
    return found


@lowers("sum.int sum.bool", kind=int)
@lowers("sum.float", kind=float)
def total(g: Builder, items: Numbers, kind: type) -> Any:
    if isinstance(items, list):
        return sum(cast("list[Any]", items), kind())
    return Scalar(g.op("ReduceSum", items.tensor.to(DTYPE_OF_KIND[kind])), kind)


@lowers("any.bool any.int any.float", every=False)
@lowers("all.bool all.int all.float", every=True)
def quantified(g: Builder, items: Numbers, every: bool) -> Any:
    if isinstance(items, Vector):
        zeros = count(g, items, items.kind())
        return equal(zeros, 0) if every else zeros < length(g, items)
    truths = [
        Scalar(x.tensor.to("bool"), bool) if isinstance(x, Scalar) else bool(x) for x in items
    ]
    return reduce(both if every else either, truths, every)


@lowers("sorted")
def in_order(g: Builder, items: Numbers) -> AnyList:
    if isinstance(items, list) and not any(isinstance(item, Scalar) for item in items):
        return sorted(cast("list[Any]", items))
    vector = cast(Vector, dynamic(g, items))
    values = g.ops("TopK", 2, vector.tensor, [length(g, items)], largest=0)[0]
    if isinstance(items, list):
        return [Scalar(pick(values, 0, i), kind_of(items[0])) for i in range(len(items))]
    return Vector(values, vector.kind)
