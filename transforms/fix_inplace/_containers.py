"""The pure form of each operator that writes a list or a dict."""

from collections.abc import Callable, Sequence
from typing import cast

from xdsl.ir import Attribute, SSAValue

from ...dialects import _types as types
from ...dialects import nn
from ._builder import Builder, Operand, Variable

Change = tuple[SSAValue, SSAValue | None]
"""The new container, and the item that the operator returns, if any."""


def _element(container: SSAValue) -> Attribute:
    return cast(types.CompositeType, container.type).element


def item_at(builder: Builder, items: SSAValue, index: Operand) -> SSAValue:
    return builder.op("aten::__getitem__", items, index, type=_element(items))


def _slice(
    builder: Builder, items: SSAValue, start: Operand, end: Operand, step: int = 1
) -> SSAValue:
    return builder.op("aten::slice", items, start, end, step, type=items.type)


def joined(builder: Builder, first: SSAValue, *rest: SSAValue) -> SSAValue:
    for items in rest:
        first = builder.op("aten::add", first, items, type=first.type)
    return first


def appended(builder: Builder, items: SSAValue, item: Operand) -> SSAValue:
    return joined(builder, items, builder.list_of(items.type, item))


def spliced(builder: Builder, items: SSAValue, index: Operand, *new: Operand) -> SSAValue:
    """`items` with `new` in the place of the item at `index`."""
    middle = [builder.list_of(items.type, *new)] if new else []
    # `items[index + 1 :]` would be the whole list at -1.
    after = _slice(builder, _slice(builder, items, index, None), 1, None)
    return joined(builder, _slice(builder, items, None, index), *middle, after)


def _insert(builder: Builder, items: SSAValue, index: SSAValue, item: SSAValue) -> Change:
    before, after = _slice(builder, items, None, index), _slice(builder, items, index, None)
    return joined(builder, appended(builder, before, item), after), None


def _reversed(builder: Builder, items: SSAValue) -> SSAValue:
    return _slice(builder, items, None, None, -1)


def _sort(builder: Builder, items: SSAValue, reverse: SSAValue) -> Change:
    def ascending(given: SSAValue) -> SSAValue:
        return builder.op("aten::sorted", given, type=items.type)

    def descending() -> list[SSAValue]:
        return [_reversed(builder, ascending(_reversed(builder, items)))]

    return builder.branch(reverse, [items.type], descending, lambda: [ascending(items)])[0], None


def _remove(builder: Builder, items: SSAValue, item: SSAValue) -> Change:
    return spliced(builder, items, builder.integer("aten::index", items, item)), None


_LIST_FORMS: dict[str, Callable[..., Change]] = {
    "aten::append": lambda b, items, item: (appended(b, items, item), None),
    "aten::extend": lambda b, items, more: (joined(b, items, more), None),
    "aten::add_": lambda b, items, more: (joined(b, items, more), None),
    "aten::mul_": lambda b, items, n: (b.op("aten::mul", items, n, type=items.type), None),
    "aten::clear": lambda b, items: (b.list_of(items.type), None),
    "aten::insert": _insert,
    "aten::Delete": lambda b, items, index: (spliced(b, items, index), None),
    "aten::pop": lambda b, items, index: (spliced(b, items, index), item_at(b, items, index)),
    "aten::_set_item": lambda b, items, index, item: (spliced(b, items, index, item), None),
    "aten::remove": _remove,
    "aten::reverse": lambda b, items: (_reversed(b, items), None),
    "aten::sort": _sort,
}


def entries(builder: Builder, mapping: SSAValue) -> SSAValue:
    pair = nn.tuple_of(*cast(types.CompositeType, mapping.type).elements)
    return builder.op("aten::items", mapping, type=nn.list_of(pair))


def _rebuilt(builder: Builder, mapping: SSAValue, pairs: SSAValue) -> SSAValue:
    return builder.op("aten::dict", pairs, type=mapping.type)


def _set_key(builder: Builder, mapping: SSAValue, key: SSAValue, value: SSAValue) -> Change:
    pairs = entries(builder, mapping)
    pair = builder.op("prim::TupleConstruct", key, value, type=_element(pairs))
    return _rebuilt(builder, mapping, appended(builder, pairs, pair)), None


def _without_key(builder: Builder, mapping: SSAValue, key: SSAValue) -> SSAValue:
    key_type = cast(types.CompositeType, mapping.type).elements[0]
    keys = builder.op("aten::keys", mapping, type=nn.list_of(key_type))
    index = builder.integer("aten::index", keys, key)
    return _rebuilt(builder, mapping, spliced(builder, entries(builder, mapping), index))


def _pop_key(builder: Builder, mapping: SSAValue, key: SSAValue, *default: SSAValue) -> Change:
    def take() -> list[SSAValue]:
        return [_without_key(builder, mapping, key), item_at(builder, mapping, key)]

    present = builder.test("aten::__contains__", mapping, key) if default else builder.value(True)
    result_types = [mapping.type, _element(mapping)]
    rest, item = builder.branch(present, result_types, take, lambda: [mapping, *default])
    return rest, item


def _pop_entry(builder: Builder, mapping: SSAValue) -> Change:
    # Unlike Python, TorchScript takes the first entry.
    pairs = entries(builder, mapping)
    return _rebuilt(builder, mapping, _slice(builder, pairs, 1, None)), item_at(builder, pairs, 0)


def _set_default(builder: Builder, mapping: SSAValue, key: SSAValue, default: SSAValue) -> Change:
    value = builder.op("aten::get", mapping, key, default, type=_element(mapping))
    return _set_key(builder, mapping, key, value)[0], value


def _update(builder: Builder, mapping: SSAValue, other: SSAValue) -> Change:
    pairs = joined(builder, entries(builder, mapping), entries(builder, other))
    return _rebuilt(builder, mapping, pairs), None


_DICT_FORMS: dict[str, Callable[..., Change]] = {
    "aten::_set_item": _set_key,
    "aten::Delete": lambda b, mapping, key: (_without_key(b, mapping, key), None),
    "aten::pop": _pop_key,
    "aten::popitem": _pop_entry,
    "aten::setdefault": _set_default,
    "aten::update": _update,
    "aten::clear": lambda b, mapping: (b.op("prim::DictConstruct", type=mapping.type), None),
}


def container_form(kind: str, container: Attribute) -> Callable[..., Change] | None:
    """A function of the builder and the operator's operands."""
    if isinstance(container, types.ListType):
        return _LIST_FORMS.get(kind)
    return _DICT_FORMS.get(kind) if isinstance(container, types.DictType) else None


def mapped(
    builder: Builder,
    items: SSAValue,
    result_type: Attribute,
    convert: Callable[[SSAValue], SSAValue],
    variables: Sequence[Variable] = (),
) -> SSAValue:
    """A list of `convert(item)` for each item. `convert` may assign `variables`."""

    def step(index: SSAValue, done: SSAValue) -> list[SSAValue]:
        return [appended(builder, done, convert(item_at(builder, items, index)))]

    count = builder.integer("aten::len", items)
    return builder.repeat(count, [builder.list_of(result_type)], step, variables)[0]
