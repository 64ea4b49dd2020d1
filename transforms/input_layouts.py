"""Lists of a stated length and dicts with stated keys, whose items each have a type of their own.

Such a layout describes an input to the export and to the check. It is never the type of a value.
"""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from xdsl.ir import Attribute, BlockArgument

from ..dialects.core import types
from ..dialects.core.function_info import input_names
from ..dialects.nn import FuncOp

_LIST, _DICT = "FixedList", "FixedDict"


def fixed_list(items: Iterable[Attribute]) -> Attribute:
    return types.opaque(_LIST, *items)


def fixed_dict(entries: Mapping[Any, Attribute]) -> Attribute:
    labels = (_DICT, *map(json.dumps, entries))
    return types.composite(types.OpaqueType, tuple(entries.values()), labels)


def layout_of(type: Attribute) -> list[Attribute] | dict[Any, Attribute] | None:
    """What `fixed_list` or `fixed_dict` was given; None for any other type."""
    if not isinstance(type, types.OpaqueType):
        return None
    if type.labels[0] == _DICT:
        return dict(zip(map(json.loads, type.labels[1:]), type.elements))
    return list(type.elements) if type.labels[0] == _LIST else None


def _from_entry(nested: Any) -> Attribute:
    whole: Any = nested
    if isinstance(nested, Mapping):
        return fixed_dict({key: _from_entry(item) for key, item in whole.items()})
    if isinstance(nested, list | tuple):
        items = map(_from_entry, whole)
        return fixed_list(items) if isinstance(nested, list) else types.tuple_of(*items)
    return nested


def own_layouts(function: FuncOp) -> dict[BlockArgument, Attribute]:
    """The layouts that the function's source fixes, as `torch.export` does."""
    layouts = function.info.get("layouts", {})
    named = zip(input_names(function), function.block.args)
    return {argument: _from_entry(layouts[name]) for name, argument in named if name in layouts}


def has_layout(type: Attribute) -> bool:
    if layout_of(type) is not None:
        return True
    return isinstance(type, types.CompositeType) and any(map(has_layout, type.elements))


def union_members(type: Attribute) -> tuple[Attribute, ...]:
    """Empty unless `type` is a `Union`."""
    is_union = isinstance(type, types.OpaqueType) and type.labels == ("Union",)
    return type.elements if is_union else ()  # pyright: ignore
