"""The pure form of each operator that writes a list or a dict."""

from collections.abc import Callable, Sequence
from typing import cast

from xdsl.ir import Attribute, Operation, SSAValue

from ...dialects import nn
from ...dialects.core import types
from ...dialects.core.origins import ITEM_ASSIGNMENT
from ...dialects.diagnostics import PassDiagnostic
from ..emitter import Emitter, Operand, Variable

Change = tuple[SSAValue, SSAValue | None]
"""The new container, and the item that the operator returns, if any."""


def _element(container: SSAValue) -> Attribute:
    return cast(types.CompositeType, container.type).element


def item_at(builder: Emitter, items: SSAValue, index: Operand) -> SSAValue:
    return builder.op("aten::__getitem__", items, index, type=_element(items))


def _slice(
    builder: Emitter, items: SSAValue, start: Operand, end: Operand, step: int = 1
) -> SSAValue:
    return builder.op("aten::slice", items, start, end, step, type=items.type)


def joined(builder: Emitter, first: SSAValue, *rest: SSAValue) -> SSAValue:
    for items in rest:
        first = builder.op("aten::add", first, items, type=first.type)
    return first


def appended(builder: Emitter, items: SSAValue, item: Operand) -> SSAValue:
    return joined(builder, items, builder.list_of(items.type, item))


def spliced(builder: Emitter, items: SSAValue, index: Operand, *new: Operand) -> SSAValue:
    """`items` with `new` in the place of the item at `index`."""
    middle = [builder.list_of(items.type, *new)] if new else []
    # `items[index + 1 :]` would be the whole list at -1.
    after = _slice(builder, _slice(builder, items, index, None), 1, None)
    whole = joined(builder, _slice(builder, items, None, index), *middle, after)
    if new:
        noted = builder.origin._replace(notes=(ITEM_ASSIGNMENT,))
        cast(Operation, whole.owner).location = noted.location
    return whole


def _reversed(builder: Emitter, items: SSAValue) -> SSAValue:
    return _slice(builder, items, None, None, -1)


def _sorted(builder: Emitter, items: SSAValue, reverse: SSAValue) -> SSAValue:
    def ascending(given: SSAValue) -> SSAValue:
        return builder.op("aten::sorted", given, type=items.type)

    def descending() -> list[SSAValue]:
        return [_reversed(builder, ascending(_reversed(builder, items)))]

    return builder.branch(reverse, [items.type], descending, lambda: [ascending(items)])[0]


def _change_list(
    builder: Emitter, kind: str, items: SSAValue, given: Sequence[SSAValue]
) -> Change | None:
    match kind.removeprefix("aten::"):
        case "append":
            return appended(builder, items, *given), None
        case "extend" | "add_":
            return joined(builder, items, *given), None
        case "mul_":
            return builder.op("aten::mul", items, *given, type=items.type), None
        case "clear":
            return builder.list_of(items.type), None
        case "insert":
            index, item = given
            before, after = _slice(builder, items, None, index), _slice(builder, items, index, None)
            return joined(builder, appended(builder, before, item), after), None
        case "Delete" | "_set_item":
            return spliced(builder, items, *given), None
        case "pop":
            return spliced(builder, items, *given), item_at(builder, items, *given)
        case "remove":
            return spliced(builder, items, builder.integer("aten::index", items, *given)), None
        case "reverse":
            return _reversed(builder, items), None
        case "sort":
            return _sorted(builder, items, *given), None
        case _:
            return None


def entries(builder: Emitter, mapping: SSAValue) -> SSAValue:
    pair = nn.tuple_of(*cast(types.CompositeType, mapping.type).elements)
    return builder.op("aten::items", mapping, type=nn.list_of(pair))


def _rebuilt(builder: Emitter, mapping: SSAValue, pairs: SSAValue) -> SSAValue:
    return builder.op("aten::dict", pairs, type=mapping.type)


def _with_key(builder: Emitter, mapping: SSAValue, key: SSAValue, value: SSAValue) -> SSAValue:
    pairs = entries(builder, mapping)
    pair = builder.op("prim::TupleConstruct", key, value, type=_element(pairs))
    return _rebuilt(builder, mapping, appended(builder, pairs, pair))


def _without_key(builder: Emitter, mapping: SSAValue, key: SSAValue) -> SSAValue:
    key_type = cast(types.CompositeType, mapping.type).elements[0]
    keys = builder.op("aten::keys", mapping, type=nn.list_of(key_type))
    index = builder.integer("aten::index", keys, key)
    return _rebuilt(builder, mapping, spliced(builder, entries(builder, mapping), index))


def _pop_key(builder: Emitter, mapping: SSAValue, key: SSAValue, *default: SSAValue) -> Change:
    def take() -> list[SSAValue]:
        return [_without_key(builder, mapping, key), item_at(builder, mapping, key)]

    present = builder.test("aten::__contains__", mapping, key) if default else builder.value(True)
    result_types = [mapping.type, _element(mapping)]
    rest, item = builder.branch(present, result_types, take, lambda: [mapping, *default])
    return rest, item


def _change_dict(
    builder: Emitter, kind: str, mapping: SSAValue, given: Sequence[SSAValue]
) -> Change | None:
    match kind.removeprefix("aten::"):
        case "_set_item":
            return _with_key(builder, mapping, *given), None
        case "Delete":
            return _without_key(builder, mapping, *given), None
        case "pop":
            return _pop_key(builder, mapping, *given)
        case "popitem":  # Unlike Python, TorchScript takes the first entry.
            pairs = entries(builder, mapping)
            rest = _rebuilt(builder, mapping, _slice(builder, pairs, 1, None))
            return rest, item_at(builder, pairs, 0)
        case "setdefault":
            value = builder.op("aten::get", mapping, *given, type=_element(mapping))
            return _with_key(builder, mapping, given[0], value), value
        case "update":
            pairs = joined(builder, entries(builder, mapping), entries(builder, *given))
            return _rebuilt(builder, mapping, pairs), None
        case "clear":
            return builder.op("prim::DictConstruct", type=mapping.type), None
        case _:
            return None


def changed(builder: Emitter, kind: str, container: SSAValue, *given: SSAValue) -> Change:
    change = _change_list if isinstance(container.type, types.ListType) else _change_dict
    if (found := change(builder, kind, container, given)) is None:
        raise PassDiagnostic(f"{kind} has no pure form", builder.origin)
    return found


def mapped(
    builder: Emitter,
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
