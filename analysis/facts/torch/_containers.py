"""Rules for the operators that build, read and compare lists, tuples and dicts."""

from functools import reduce
from typing import Any

from xdsl.ir import Attribute, SSAValue

from ....dialects.core import types
from ....dialects.core.types import Dim
from ....dialects.nn import NOT_CONSTANT, OperatorOp
from ....dialects.schemas.kinds import ITEM_READS, UNPACKS
from .. import sizes
from ..contents import MOST_ITEMS, Described, Fact, Length, content_of_dim, is_value
from ..lattice import NEVER, join, meet
from ..queries import FactQueries
from ._fact_rules import Found, fact_rule, holding
from .size_arithmetic import evaluate


def length_of(content: Any) -> Dim:
    if type(content) is tuple:
        return len(content)  # pyright: ignore[reportUnknownArgumentType]
    return content.dim if type(content) is Length else None


def list_content(length: Dim, item: Any = NOT_CONSTANT) -> Any:
    """The content of a list of which each item is like `item`."""
    if type(length) is int:
        return (item,) * length if length <= MOST_ITEMS else NOT_CONSTANT
    return Length(length) if isinstance(length, str) else NOT_CONSTANT


def concatenated(first: Fact, second: Fact) -> Fact:
    known, length = join(first[0], second[0]), sizes.add(length_of(first[1]), length_of(second[1]))
    if type(length) is int and length <= MOST_ITEMS and type(first[1]) is type(second[1]) is tuple:
        return known, first[1] + second[1]  # pyright: ignore
    return known, list_content(length)


def _any_of(values: Any, facts: FactQueries) -> Attribute:
    return reduce(join, map(facts.type_of, values), NEVER)


@fact_rule("prim::ListConstruct")
def _build_list(op: OperatorOp, facts: FactQueries) -> Found:
    return [(types.list_of(_any_of(op.operands, facts)), tuple(op.operands))]


@fact_rule("prim::TupleConstruct")
def _build_tuple(op: OperatorOp, facts: FactQueries) -> Found:
    return [(types.tuple_of(*map(facts.type_of, op.operands)), tuple(op.operands))]


@fact_rule("prim::DictConstruct")
def _build_dict(op: OperatorOp, facts: FactQueries) -> Found:
    entries = list(op.operands)
    if not entries:
        return None
    return [
        (types.dict_of(_any_of(entries[::2], facts), _any_of(entries[1::2], facts)), NOT_CONSTANT)
    ]


def item_fact(container: SSAValue, index: Any, facts: FactQueries) -> Fact:
    known, items = facts.type_of(container), facts.items_of(container)
    found: Attribute = types.UNKNOWN
    if isinstance(known, types.ListType | types.DictType) and known.element is not NEVER:
        found = known.element
    elif isinstance(known, types.TupleType) and type(index) is int:
        count = len(known.elements)
        found = known.elements[index] if -count <= index < count else found
    if items is None or type(index) is not int or not -len(items) <= index < len(items):
        return found, NOT_CONSTANT
    item = items[index]
    if type(item) is Described:
        return meet(found, item.type), item.content
    return facts.of(item) if is_value(item) else (found, item)


@fact_rule(*ITEM_READS)
def _read_item(op: OperatorOp, facts: FactQueries) -> Found:
    if len(op.operands) != 2:
        return None
    return [item_fact(op.operands[0], facts.content_of(op.operands[1]), facts)]


@fact_rule(*UNPACKS)
def _unpack(op: OperatorOp, facts: FactQueries) -> Found:
    items = facts.items_of(op.operands[0])
    if items is not None and len(items) != len(op.results):
        return None
    return [item_fact(op.operands[0], index, facts) for index in range(len(op.results))]


@fact_rule("prim::TupleSlice")
def _slice_tuple(op: OperatorOp, facts: FactQueries) -> Found:
    known, items = facts.type_of(op.operands[0]), facts.items_of(op.operands[0])
    if not isinstance(known, types.TupleType) or not {"beg", "end"} <= op.attrs.keys():
        return None
    kept = slice(op.attrs["beg"], op.attrs["end"])
    return [(types.tuple_of(*known.elements[kept]), NOT_CONSTANT if items is None else items[kept])]


@fact_rule("aten::len")
def _count_items(op: OperatorOp, facts: FactQueries) -> Found:
    length = length_of(facts.content_of(op.operands[0]))
    return None if length is None else holding(content_of_dim(length))


@fact_rule("aten::list", "aten::slice", "aten::add", "aten::copy", "aten::mul")
def _derive_list(op: OperatorOp, facts: FactQueries) -> Found:
    if type(op.results[0].type) is not types.ListType:
        return None
    source, *rest = sorted(op.operands, key=lambda value: type(value.type) is not types.ListType)
    known, content = facts.of(source)
    if not isinstance(known, types.ListType):
        return None
    if op.kind == "aten::add":
        return [concatenated((known, content), facts.of(rest[0]))]
    items, numbers = facts.items_of(source), [facts.content_of(value) for value in rest]
    if not numbers:
        return [(known, content)]
    if items is None or any(number is not None and type(number) is not int for number in numbers):
        return [(known, NOT_CONSTANT)]
    if op.kind == "aten::mul":
        return [
            (known, items * numbers[0] if len(items) * numbers[0] <= MOST_ITEMS else NOT_CONSTANT)
        ]
    # Older versions of PyTorch wrote the largest int for a bound that is left out.
    is_plain = len(numbers) == 3 and numbers[2] and numbers[0] != sizes.LARGEST
    is_plain = is_plain and (numbers[2] > 0 or numbers[1] != sizes.LARGEST)
    return [(known, items[slice(*numbers)] if is_plain else NOT_CONSTANT)]


@fact_rule("aten::eq", "aten::ne")
def _compare_lists(op: OperatorOp, facts: FactQueries) -> Found:
    if op.results[0].type != types.BOOL or len(op.operands) != 2:
        return None
    a, b = (facts.item_contents(operand) for operand in op.operands)
    if a is None or b is None:
        return None
    equal = [evaluate("aten::eq", pair) for pair in zip(a, b)]
    if len(a) != len(b) or False in equal:
        return holding(op.kind == "aten::ne")
    return None if NOT_CONSTANT in equal else holding(op.kind == "aten::eq")


@fact_rule("aten::__contains__")
def _search_list(op: OperatorOp, facts: FactQueries) -> Found:
    items, wanted = facts.item_contents(op.operands[0]), facts.content_of(op.operands[1])
    if items is None:
        return None
    equal = [evaluate("aten::eq", (item, wanted)) for item in items]
    return holding(True) if True in equal else None if NOT_CONSTANT in equal else holding(False)


@fact_rule("aten::sum", "prim::min", "prim::max")
def _reduce_ints(op: OperatorOp, facts: FactQueries) -> Found:
    if [value.type for value in op.operands] != [types.list_of(types.INT)]:
        return None
    kind, items = op.kind.replace("sum", "add"), facts.item_contents(op.operands[0])
    return holding(reduce(lambda a, b: evaluate(kind, (a, b)), items)) if items else None
