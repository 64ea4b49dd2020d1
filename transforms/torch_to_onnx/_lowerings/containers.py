"""Tuples, dicts and optionals, and the instructions that build and take apart containers."""

from collections.abc import Callable
from functools import reduce
from itertools import takewhile
from typing import Any

from xdsl.ir import Attribute

from ....analysis.facts.lattice import without_shapes
from ....analysis.facts.torch import scalars
from ....analysis.facts.torch.type_tests import any_of_a_kind, enum_part, tested_types
from ....dialects.core import types
from ....dialects.nn import NOT_CONSTANT, OperatorOp
from ....dialects.schemas.kinds import CASTS
from .._arithmetic import DTYPE_OF_KIND, Int, Scalar, both, choose, either, equal, kind_of, negated
from .._builder import Builder
from .._forms import as_entry
from .._lowering_table import lowers
from .._symbolic import (
    OPEN_KEYS,
    UNDEFINED,
    AnyList,
    Complex,
    Entry,
    Gap,
    Maybe,
    Quantized,
    Sequences,
    Vector,
    parts_of,
)
from .._tensor import Raises, Refusal, Tensor
from .joining import chunk
from .lists import either_value, item_at
from .sizes import pick, size, sizes

Key = int | float | str

STRUCTURAL: dict[str, Callable[..., Any]] = {}
"""Instructions whose lowering is given the op itself too, and gives a list of results."""


def _instruction(*kinds: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        STRUCTURAL.update(dict.fromkeys(kinds, function))
        return function

    return register


@_instruction("prim::ListConstruct")
def build_list(g: Builder, op: OperatorOp, *items: Any) -> list[Any]:
    return [list(items)]


@_instruction("prim::TupleConstruct")
def build_tuple(g: Builder, op: OperatorOp, *items: Any) -> list[Any]:
    return [items]


@_instruction("prim::TupleUnpack")
def unpack_tuple(g: Builder, op: OperatorOp, items: tuple[Any, ...]) -> list[Any]:
    if len(items) != len(op.results):
        raise Refusal(f"it unpacks {len(op.results)} item(s) from a tuple of {len(items)}")
    return list(items)


@_instruction("prim::TupleIndex")
def tuple_item(g: Builder, op: OperatorOp, items: tuple[Any, ...], index: Int) -> list[Any]:
    return [item_at(g, list(items), index)]


@_instruction("aten::wait")
def awaited(g: Builder, op: OperatorOp, future: Any) -> list[Any]:
    """A forked function has run at once, and its future is its result."""
    return [future]


@_instruction("prim::Uninitialized")
def uninitialized(g: Builder, op: OperatorOp) -> list[Any]:
    return [UNDEFINED]


@_instruction("prim::ListUnpack")
def unpack_list(g: Builder, op: OperatorOp, items: AnyList) -> list[Any]:
    if isinstance(items, list) and len(items) != len(op.results):
        raise Raises(f"expected {len(op.results)} items in a list, but found {len(items)}")
    return [item_at(g, items, index) for index in range(len(op.results))]


@_instruction("prim::DictConstruct")
def build_dict(g: Builder, op: OperatorOp, *items: Any) -> list[Any]:
    return [dictionary(g, list(zip(items[::2], items[1::2])))]


@_instruction("prim::TupleSlice")
def slice_tuple(g: Builder, op: OperatorOp, items: tuple[Any, ...]) -> list[Any]:
    return [items[op.attrs["beg"] : op.attrs["end"]]]


@_instruction(*CASTS)
def refined(g: Builder, op: OperatorOp, value: Any) -> list[Any]:
    if isinstance(op.results[0].type, types.OptionalType | types.NoneType):
        return [None if op.results[0].type == types.NONE else value]
    return [UNDEFINED if value is None else value.value if isinstance(value, Maybe) else value]


def _is_instance(value: Any, candidate: Attribute) -> bool:
    if candidate in types.PYTHON_TYPES:
        return kind_of(value) is types.PYTHON_TYPES[candidate]
    if candidate == types.REF:
        return isinstance(value.real if isinstance(value, Complex) else value, Tensor | Quantized)
    if candidate == types.NONE:
        return value is None
    if kind := any_of_a_kind(candidate):
        return isinstance(value, tuple if kind is types.TupleType else list | Vector | Sequences)
    is_container = isinstance(candidate, types.ListType | types.TupleType | types.DictType)
    if is_container and kind_of(value) in (*DTYPE_OF_KIND, Tensor, type(None)):
        return False
    raise Refusal(f"a test for the type {candidate} is not supported")


@_instruction("prim::isinstance")
def has_type(g: Builder, op: OperatorOp, value: Any) -> list[Any]:
    def among(value: Any) -> bool:
        return any(_is_instance(value, candidate) for candidate in candidates)

    if not (candidates := tested_types(op) or ()):
        raise Refusal("it lists no types")
    if without_shapes(op.operands[0].type) in candidates:
        return [True]
    if isinstance(value, Maybe):
        return [choose(value.present, among(value.value), among(None))]
    return [among(value)]


@_instruction("prim::tolist")
def to_list(g: Builder, op: OperatorOp, x: Tensor, rank: int, code: int) -> list[Any]:
    kind = (int, float, bool)[code]

    def listed(x: Tensor, rank: int) -> Any:
        if rank == 0:
            return Scalar(x.shaped(()), kind)
        count = size(x, 0)
        if isinstance(count, int) and count <= 16:
            return [listed(pick(x, 0, index), rank - 1) for index in range(count)]
        if rank > 1:
            raise Refusal("the number of rows must be known at conversion time, and small")
        return Vector(x.shaped((None,)), kind)

    return [listed(x.to(DTYPE_OF_KIND[kind]), rank)]


@_instruction("prim::ConstantChunk")
def constant_chunk(g: Builder, op: OperatorOp, x: Tensor) -> list[Any]:
    return unpack_list(g, op, chunk(g, x, op.attrs["chunks"], op.attrs["dim"]))


@_instruction("aten::format")
def formatted(g: Builder, op: OperatorOp, template: Any, *values: Any) -> list[Any]:
    if not all(isinstance(value, int | str) for value in (template, *values)):
        raise Refusal("only integers and strings that are known at conversion time are formatted")
    if (text := scalars.evaluate(op.kind, (template, *values))) is NOT_CONSTANT:
        raise Raises("a format string lacks arguments")
    return [text]


@_instruction("prim::EnumName", "prim::EnumValue")
def part_of_member(g: Builder, op: OperatorOp, member: Any) -> list[Any]:
    if (part := enum_part(op, member)) is NOT_CONSTANT:
        raise Refusal("the member and the class of an enum must be known at conversion time")
    return [part]


@lowers("__is__")
def is_same(g: Builder, a: Any, obj: Any) -> Any:
    if a is None or obj is None:
        other = obj if a is None else a
        return negated(other.present) if isinstance(other, Maybe) else other is None
    if isinstance(a, Tensor) and isinstance(obj, Tensor):
        if a is obj or (a.objects == obj.objects and len(a.objects or ()) == 1):
            return True
        if a.objects and obj.objects and not a.objects & obj.objects:
            return False
    if kind_of(a) is bool and kind_of(obj) is bool:
        return equal(a, obj)
    g.refuse("whether two values are the same object is decided at run time")


@lowers("__isnot__")
def is_other(g: Builder, a: Any, obj: Any) -> Any:
    return negated(is_same(g, a, obj))


Comparable = int | float | str | Scalar | list[int | float | str | Scalar] | Vector


@lowers("eq")
def equals(g: Builder, a: Comparable, b: Comparable) -> Any:
    if not (isinstance(a, list | Vector) and isinstance(b, list | Vector)):
        return equal(a, b)
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and reduce(both, map(equal, a, b), True)
    kind = a.kind if isinstance(a, Vector) else b.kind  # pyright: ignore
    left, right = (g.vector(items, DTYPE_OF_KIND[kind]) for items in (a, b))  # pyright: ignore
    # a + b and b + a always have one length, so comparing them cannot fail on shapes.
    agree = g.op("Concat", left, right, axis=0).equals(g.op("Concat", right, left, axis=0))
    differences = g.op("ReduceSum", (~agree).to("i64"))
    return both(equal(*sizes(left), *sizes(right)), Scalar(differences.equals(0), bool))


@lowers("ne")
def differs(g: Builder, a: Comparable, b: Comparable) -> Any:
    return negated(equals(g, a, b))


@lowers("dict")
def dictionary(g: Builder, inputs: list[Any] | dict[Any, Any] | None = None) -> dict[Any, Any]:
    entries = dict(inputs or ())
    if not all(isinstance(key, Key) for key in entries):
        g.refuse("the keys of a dict must be known at conversion time")
    return entries


@lowers("copy")
def copy_dict(g: Builder, entries: dict[Any, Any]) -> Any:
    return entries


@lowers("len")
def dict_length(g: Builder, entries: dict[Any, Any]) -> Int:
    return sum(choose(as_entry(item).present, 1, 0) for item in entries.values())


@lowers("__getitem__")
def lookup(g: Builder, entries: dict[Any, Any], key: Key | Scalar) -> Any:
    if isinstance(key, Scalar) and entries:
        place = sum(choose(equal(key, known), index, 0) for index, known in enumerate(entries))
        return item_at(g, [as_entry(item).value for item in entries.values()], place)
    if key not in entries:
        raise Raises(f"a dict has no key {key!r}" if entries else "a dict is empty")
    return as_entry(entries[key]).value


@lowers("get")
def get(g: Builder, entries: dict[Any, Any], key: Key | Scalar, default_value: Any = None) -> Any:
    if (is_present := has_key(g, entries, key)) is False:
        return default_value
    return either_value(g, is_present, lookup(g, entries, key), default_value)


@lowers("__contains__")
def has_key(g: Builder, entries: dict[Any, Any], key: Key | Scalar) -> Any:
    if isinstance(key, Scalar):
        matches = (both(equal(key, known), has_key(g, entries, known)) for known in entries)
        return reduce(either, matches, False)
    return key in entries and as_entry(entries[key]).present


@lowers("keys", view=dict.keys)  # pyright: ignore
@lowers("values", view=dict.values)  # pyright: ignore
@lowers("items", view=dict.items)  # pyright: ignore
def viewed(g: Builder, entries: dict[Any, Any], view: Any) -> list[Any]:
    if has_open_keys(entries):
        g.refuse(OPEN_KEYS)
    return list(view(entries))


def has_open_keys(entries: Any) -> bool:
    return type(entries) is dict and any(
        isinstance(item, Entry) for item in parts_of(entries) or ()
    )


def with_key(g: Builder, entries: dict[Any, Any], key: Any, item: Any) -> dict[Any, Any]:
    """The dict after `entries[key] = item`, unless the order of its keys would then be unknown."""
    if not isinstance(key, Key) or isinstance(entries.get(key), Gap):
        g.refuse(OPEN_KEYS)
    earlier = takewhile(lambda pair: pair[0] != key, entries.items())
    gaps = {name: Gap(x.present, x.value) for name, x in earlier if isinstance(x, Entry)}
    return {**entries, **gaps, key: item}
