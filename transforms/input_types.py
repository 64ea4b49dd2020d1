"""The types that a user states for a function's inputs, such as `x:f32[batch,3,?]`."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import reduce
from typing import Any, TypeVar, cast
from urllib.parse import unquote

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, BlockArgument, SSAValue

from ..analysis.facts.lattice import is_recorded, join, map_sizes, map_tensors, meet, without_shapes
from ..analysis.facts.onnx.input_sizes import (
    binding_names,
    is_placeholder,
    repeated_names,
    size_names,
)
from ..dialects.core import types
from ..dialects.core.dtypes import DTYPES
from ..dialects.core.function_info import input_names, is_onnx
from ..dialects.core.origins import source_name
from ..dialects.core.types import CompositeType, Dim
from ..dialects.diagnostics import InputDiagnostic, did_you_mean
from ..dialects.editing import first_public, ops_under, retype
from ..dialects.nn import (
    AnyTensorType,
    ConstantOp,
    FuncOp,
    GetAttrOp,
    InitializerOp,
    WeightAttr,
)
from .input_layouts import fixed_dict, fixed_list, layout_of, union_members

_PLAIN: dict[str, Attribute] = {
    "none": types.NONE,
    "int": types.INT,
    "float": types.FLOAT,
    "bool": types.BOOL,
    "str": types.STR,
}
_STRIDED = "strided"
"""Marks tensors that may not be contiguous. The type is the same: only the export needs to know."""
_WRAPPERS: dict[str, Callable[[Attribute], Attribute]] = {
    "list": types.list_of,
    "optional": types.optional_of,
    _STRIDED: lambda inner: inner,
}
_KEY_CHARACTERS = r"\w./+\-"
"""Any other character in the key of a dict is written as in a URL, such as `%20`."""
_TOKEN = re.compile(rf"[{_KEY_CHARACTERS}%]+|\S")
_KEY_READERS: dict[Attribute, Callable[[str], Any]] = {
    types.STR: str,
    types.INT: int,
    types.FLOAT: float,
    types.BOOL: lambda text: bool(("False", "True").index(text)),
}
_T = TypeVar("_T")


class _StatedTypeReader:
    def __init__(self, text: str) -> None:
        self.tokens: list[str] = _TOKEN.findall(text)[::-1]

    def take(self, token: str) -> bool:
        return self.tokens[-1:] == [token] and bool(self.tokens.pop())

    def next(self) -> str:
        if not self.tokens:
            raise ValueError("it ends too early")
        return self.tokens.pop()

    def items(self, item: Callable[[], _T], closing: str) -> tuple[_T, ...]:
        found: list[_T] = []
        while not self.take(closing):
            if found and (token := self.next()) != ",":
                raise ValueError(f"expected ',' or {closing!r}, found {token!r}")
            found.append(item())
        return tuple(found)

    def dim(self) -> Dim:
        token = self.next()
        if token.isdecimal() and int(token) < 2**63:
            return int(token)
        if token != "?" and not token.isidentifier():
            raise ValueError(f"expected a size, a name or '?', found {token!r}")
        return None if token == "?" else token

    def entry(self) -> tuple[str, Attribute]:
        key = "" if self.tokens[-1:] == ["="] else unquote(self.next())
        if not self.take("="):
            raise ValueError(f"expected '=' after the key {key!r}")
        return key, self.type()

    def type(self) -> Attribute:
        if self.take("["):
            return fixed_list(self.items(self.type, "]"))
        if self.take("{"):
            entries = self.items(self.entry, "}")
            if len(dict(entries)) < len(entries):
                raise ValueError("a key is given twice")
            return fixed_dict(dict(entries))
        if self.take("("):
            return types.tuple_of(*self.items(self.type, ")"))
        word = self.next()
        if word in _WRAPPERS and self.take("<"):
            if len(inner := self.items(self.type, ">")) != 1:
                raise ValueError(f"{word} takes one type")
            return _WRAPPERS[word](inner[0])
        shape = self.items(self.dim, "]") if self.take("[") else None
        if word in _PLAIN and shape is None:
            return _PLAIN[word]
        if word != "?" and word not in DTYPES:
            raise ValueError(f"{word!r} is no element type; try f32, f16, i64 or bool")
        return types.tensor(None if word == "?" else word, shape)


def split_items(text: str) -> tuple[str, ...]:
    """Cut a list of input types at the commas and spaces that are outside brackets."""
    items, depth = [""], 0
    for character in text:
        depth += (character in "[(<{") - (character in "])>}")
        if depth <= 0 and (character == "," or character.isspace()):
            items.append("")
        else:
            items[-1] += character
    return tuple(filter(None, items))


def parse_input_type(item: str) -> tuple[str | None, Attribute]:
    """The name or position before the last colon, if any, and the type after it."""
    key, colon, text = item.rpartition(":")
    reader = _StatedTypeReader(text)
    try:
        found = reader.type()
        if reader.tokens:
            raise ValueError(f"unexpected {reader.next()!r}")
    except (ValueError, RecursionError) as error:
        cause = error if isinstance(error, ValueError) else "it nests too deep"
        raise InputDiagnostic(f"cannot read the input type {item!r}: {cause}") from None
    return key.strip() if colon else None, found


def _format_key(key: Any) -> str:
    def escaped(found: re.Match[str]) -> str:
        return "".join(f"%{byte:02X}" for byte in found[0].encode())

    return re.sub(f"[^{_KEY_CHARACTERS}]", escaped, str(key))


def format_type(type: Attribute) -> str:
    if isinstance(layout := layout_of(type), list):
        return f"[{','.join(map(format_type, layout))}]"
    if layout is not None:
        entries = (f"{_format_key(key)}={format_type(item)}" for key, item in layout.items())
        return f"{{{','.join(entries)}}}"
    if members := union_members(type):
        return f"union<{','.join(map(format_type, members))}>"
    if isinstance(type, types.DictType):
        return f"dict<{','.join(map(format_type, type.elements))}>"
    if isinstance(type, AnyTensorType):
        if type.shape is None:
            return type.dtype or "?"
        dims = ",".join("?" if dim is None else str(dim) for dim in type.shape)
        return f"{type.dtype or '?'}[{dims}]"
    if isinstance(type, types.TupleType):
        return f"({','.join(map(format_type, type.elements))})"
    if isinstance(type, types.ListType | types.SequenceType | types.OptionalType):
        wrapper = "optional" if isinstance(type, types.OptionalType) else "list"
        return f"{wrapper}<{format_type(type.element)}>"
    return next((name for name, plain in _PLAIN.items() if plain == type), str(type))


def _stated_tensor(declared: AnyTensorType, stated: AnyTensorType) -> Attribute | None:
    if is_recorded(declared):
        return types.with_info(type(declared), stated.data)
    old, new = declared.shape, stated.shape
    if declared.dtype and stated.dtype not in (None, declared.dtype):
        return None
    if old is not None and new is not None:
        if len(old) != len(new):
            return None
        if any(type(a) is int and a >= 0 and b not in (a, None) for a, b in zip(old, new)):
            return None
        new = tuple(a if b is None else b for a, b in zip(old, new))
    shape = old if new is None else new
    info = declared.data._replace(dtype=stated.dtype or declared.dtype, shape=shape)
    return types.with_info(type(declared), info)


def _stated_layout(declared: Attribute, stated: Attribute, layouts: bool) -> Attribute | None:
    layout = layout_of(stated)
    if not isinstance(declared, types.ListType if isinstance(layout, list) else types.DictType):
        return None
    given = cast(CompositeType, stated).elements
    items = [fit for item in given if (fit := _stated(declared.element, item, False, layouts))]
    if len(items) < len(given):
        return None
    if not isinstance(layout, dict):
        shared = meet(declared.element, reduce(join, items)) if items else declared.element
        return fixed_list(items) if layouts else types.list_of(shared)
    try:
        keys = list(map(_KEY_READERS[declared.elements[0]], layout))
    except (KeyError, ValueError):
        return None
    return fixed_dict(dict(zip(keys, items))) if layouts else declared


def _stated(
    declared: Attribute, stated: Attribute, for_onnx: bool, layouts: bool
) -> Attribute | None:
    """`stated` in the terms of the graph, or None if the graph takes no such value."""
    if members := union_members(declared):
        if isinstance(stated, types.OptionalType):
            inner = _stated(declared, stated.element, for_onnx, layouts)
            return types.optional_of(inner) if inner and types.NONE in members else None
        fits = (_stated(member, stated, for_onnx, layouts) for member in members)
        return stated if stated in members else next(filter(None, fits), None)
    if layout_of(stated) is not None and not isinstance(declared, types.OptionalType):
        return _stated_layout(declared, stated, layouts)
    if isinstance(declared, AnyTensorType):
        if stated == types.BOOL:
            stated = types.tensor("bool")
        return _stated_tensor(declared, stated) if isinstance(stated, AnyTensorType) else None
    if declared in (types.UNKNOWN, stated):
        return stated
    if declared == types.NUMBER:
        return stated if stated in (types.INT, types.FLOAT) else None
    if isinstance(declared, types.OptionalType) and not isinstance(stated, types.OptionalType):
        is_none = stated == types.NONE
        inner = stated if is_none else _stated(declared.element, stated, for_onnx, layouts)
        # In ONNX an optional is a wrapper, which operators unwrap.
        if for_onnx and inner is not None:
            return declared if inner == types.NONE else types.optional_of(inner)
        return inner
    if not (isinstance(declared, CompositeType) and isinstance(stated, CompositeType)):
        return None
    kind = types.ListType if isinstance(declared, types.SequenceType) else type(declared)
    if kind is not type(stated) or len(declared.elements) != len(stated.elements):
        return None
    elements = [
        _stated(a, b, for_onnx, layouts) for a, b in zip(declared.elements, stated.elements)
    ]
    if None in elements:
        return None
    return types.composite(type(declared), tuple(cast(list[Attribute], elements)), declared.labels)


def restated_type(declared: Attribute, stated: Attribute, for_onnx: bool) -> Attribute | None:
    """`declared` with what `stated` adds to it, or None if no value has both types."""
    return _stated(declared, stated, for_onnx, layouts=False)


def entry_function(module: ModuleOp) -> FuncOp:
    """The function whose inputs are the model's."""
    if (func := first_public(module)) is None:
        raise InputDiagnostic("input types are given, but there is no public function", module)
    return func


def _named_inputs(func: FuncOp) -> list[tuple[str, BlockArgument]]:
    arguments = func.block.args
    inputs = list(zip(input_names(func), arguments))
    return inputs[1:] if arguments and isinstance(arguments[0].type, types.ObjectType) else inputs


def find_input(func: FuncOp, key: str | None, place: int) -> tuple[str, BlockArgument]:
    """The input that has this name or position, or without a `key` the one at `place`."""
    inputs = _named_inputs(func)
    matches = [entry for entry in inputs if entry[0] == key]
    matches = matches or [entry for entry in inputs if source_name(entry[0]) == key]
    if len(matches) == 1:
        return matches[0]
    position = place if key is None else int(key) if key.isdecimal() else len(inputs)
    if position < len(inputs):
        return inputs[position]
    wanted = f"at position {place}" if key is None else repr(key)
    known = ", ".join(name for name, _ in inputs) or "none"
    raise InputDiagnostic(f"there is no input {wanted}; the inputs are: {known}", func)


def _position(func: FuncOp, key: str | None, place: int = 0) -> int:
    """The position, without `self`, of the input that has this key, or else is at `place`."""
    return find_input(func, key, place)[1].index - _named_inputs(func)[0][1].index


def by_position(func: FuncOp, items: Sequence[str]) -> list[str]:
    """`items` with positions for the names of inputs, which freezing may give to state."""
    names = [name for name, _ in _named_inputs(func)]
    keyed = (item.rpartition(":") for item in items)
    return [
        f"{names.index(key.strip())}:{text}" if names.count(key.strip()) == 1 else item
        for item, (key, _, text) in zip(items, keyed)
    ]


def fixed_defaults(func: FuncOp, names: Sequence[str]) -> dict[int, Any]:
    """The default of each named argument, by its position without `self`."""
    defaults, found = func.info.get("defaults", {}), dict[int, Any]()
    if list(names) == ["all"] and "all" not in defaults:
        names = list(defaults)
    for name in names:
        if name not in defaults:
            cure = did_you_mean(name, defaults) or f"; these have: {', '.join(defaults) or 'none'}"
            raise InputDiagnostic(f"there is no argument {name!r} with a default{cure}", func)
        found[_position(func, name)] = defaults[name]
    return found


def without_inputs(func: FuncOp, items: Sequence[str], positions: Collection[int]) -> list[str]:
    """`items` without those that describe the inputs at `positions`."""
    if not positions:
        return list(items)
    found = (_position(func, parse_input_type(item)[0], i) for i, item in enumerate(items))
    keyed = zip(found, (item.rpartition(":")[2] for item in items))
    return [f"{position}:{text}" for position, text in keyed if position not in positions]


def strided_inputs(func: FuncOp, items: Sequence[str]) -> list[int]:
    """The positions of the arguments that are stated to be `strided<...>`, or to hold such."""
    return [
        find_input(func, parse_input_type(item)[0], place)[1].index
        for place, item in enumerate(items)
        if re.search(rf"\b{_STRIDED}\s*<", item)
    ]


def stated_types(
    func: FuncOp, items: Sequence[str], layouts: bool = False
) -> dict[BlockArgument, Attribute]:
    """The types that `items` give the arguments of `func`. Nothing is changed.

    Without `layouts`, a list has the type that its items share, and a dict keeps its type.
    """
    found: dict[BlockArgument, Attribute] = {}
    for_onnx = is_onnx(func)
    for place, item in enumerate(items):
        key, stated = parse_input_type(item)
        name, argument = find_input(func, key, place)
        if argument in found:
            raise InputDiagnostic(f"the type of input {name!r} is given twice", argument)
        if (new := _stated(argument.type, stated, for_onnx, layouts)) is None:
            types_text = f"{format_type(argument.type)}, which does not fit {format_type(stated)}"
            raise InputDiagnostic(f"input {name!r} has type {types_text}", argument)
        default = func.info.get("defaults", {}).get(name)
        if type(default) is WeightAttr and isinstance(new, AnyTensorType):
            sizes = zip(new.shape or (), default.data.shape)
            if any(type(size) is int and size != stored for size, stored in sizes):
                raise InputDiagnostic(f"the default of {name!r} does not fit {item!r}", argument)
        found[argument] = new
    return found


def _restated_dims(stated: Mapping[BlockArgument, Attribute]) -> list[tuple[str, Dim]]:
    """Each named size of an input that becomes something else, and what it becomes."""
    return [
        (old_dim, new_dim)
        for argument, new in stated.items()
        if isinstance(argument.type, AnyTensorType) and isinstance(new, AnyTensorType)
        for old_dim, new_dim in zip(argument.type.shape or (), new.shape or ())
        if isinstance(old_dim, str) and old_dim != new_dim
    ]


def _renamed_dims(
    func: FuncOp, stated: Mapping[BlockArgument, Attribute], used: Collection[str]
) -> dict[Dim, Dim]:
    """What the names of the inputs' sizes turn into, wherever else the model has them.

    A name that is split, into two new sizes or a new one and itself, turns into an unknown size.
    """
    binding = binding_names(func)
    renamed: dict[Dim, Dim] = {}
    for old_dim, new_dim in _restated_dims(stated):
        if old_dim in binding:
            is_split = old_dim in used or renamed.get(old_dim, new_dim) != new_dim
            renamed[old_dim] = None if is_split else new_dim
    return renamed


def _without_names(declared: Attribute, names: Collection[Dim]) -> Attribute:
    return map_sizes(declared, lambda dim: None if dim in names else dim)


def apply_input_types(func: FuncOp, items: Sequence[str]) -> None:
    """Give the arguments their stated types, and update the types that followed from the old."""
    stated = stated_types(func, items)
    used = {name for item in items for name in size_names(parse_input_type(item)[1])}
    restated = {old for old, _ in _restated_dims(stated)}
    declared = {name for type in func.block.arg_types for name in size_names(type)}
    loose = declared - binding_names(func)
    # A name that bound nothing cannot follow a new size, nor stay beside the user's use of it.
    dropped = {name for name in loose if not is_placeholder(name)} & (used | restated)
    if dropped:
        retype({a: _without_names(a.type, dropped) for a in func.block.args})
        stated = stated_types(func, items)
    renamed = dict.fromkeys(dropped) | _renamed_dims(func, stated, used)
    was_traced = any(is_recorded(argument.type) for argument in stated)

    def rename(tensor: AnyTensorType) -> Attribute:
        shape = tensor.shape and tuple(renamed.get(dim, dim) for dim in tensor.shape)
        return types.with_info(type(tensor), tensor.data._replace(shape=shape))

    new_types: dict[SSAValue, Attribute] = {}
    if renamed or was_traced:
        for op in ops_under(func):
            if not isinstance(op, ConstantOp | InitializerOp | GetAttrOp):
                for value in (*op.results, *(a for r in op.regions for a in r.block.args)):
                    new_types[value] = (
                        without_shapes(value.type, dtypes=False)
                        if was_traced
                        else map_tensors(value.type, rename)
                    )
    for argument in func.block.args:
        new_types[argument] = stated.get(argument) or map_tensors(argument.type, rename)
    if "output_types" in func.info:
        outputs = [map_tensors(type, rename) for type in func.info["output_types"]]
        func.info = {**func.info, "output_types": outputs}
    retype({value: new for value, new in new_types.items() if new != value.type})
    repeated = used & {name for type in func.block.arg_types for name in repeated_names(type)}
    if repeated and is_onnx(func):
        names = sorted(repeated.union(func.info.get("stated_sizes", ())))
        func.info = {**func.info, "stated_sizes": names}
