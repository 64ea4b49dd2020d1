"""How values pass through `If`, `Loop` and sequences, which carry only flat ONNX values.

The form of a value is that value with slots in place of the parts that have to be carried.
What is the same on every path stays as it is, and is not carried.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, cast

import numpy as np
from xdsl.ir import Attribute, SSAValue

from ...analysis.facts.lattice import join_shapes
from ...analysis.facts.torch import arguments as facts
from ...dialects.core import types
from ...dialects.core.literals import literal_key
from ...dialects.nn import LoopOp, YieldOp
from ._arithmetic import DTYPE_OF_KIND, Scalar, kind_of
from ._builder import Builder, OpenBlock, onnx_code
from ._symbolic import (
    OPEN_KEYS,
    UNDEFINED,
    Entry,
    Failed,
    Gap,
    Maybe,
    Sequences,
    Vector,
    failures_in,
    parts_of,
    with_parts,
)
from ._tensor import MOST_OBJECTS, Refusal, Tensor


class TensorSlot(facts.KnownTensor):
    """The place of a carried tensor, with what is known of it on every path."""

    def __init__(self, dtype: Any, shape: Any, objects: frozenset[object] | None = None):
        super().__init__(dtype, shape)
        self.objects = objects


@dataclass(frozen=True)
class ScalarSlot:
    """The place of a carried number or string, with its Python class."""

    kind: type


@dataclass(frozen=True, eq=False)
class ListSlot:
    """A list of unknown length: a vector if its items are numbers, and else sequences."""

    item: Any

    @property
    def kind(self) -> type | None:
        return self.item.kind if isinstance(self.item, ScalarSlot) else None


def _same_structure(a: Any, b: Any) -> bool:
    if type(a) is not type(b) or (parts := parts_of(a)) is None:
        return False
    return list(a) == list(b) if type(a) is dict else len(parts) == len(parts_of(b) or ())  # pyright: ignore


def form_of(value: Any, constants: bool = False) -> Any:
    """Slots for all that is computed at run time, and for the constants too on request."""
    if isinstance(value, Tensor):
        return TensorSlot(value.dtype, value.shape, value.objects)
    if isinstance(value, Scalar) or (constants and type(value) in DTYPE_OF_KIND):
        return ScalarSlot(kind_of(value))
    if isinstance(value, Vector):
        return ListSlot(ScalarSlot(value.kind))
    if isinstance(value, Sequences):
        return ListSlot(value.form)
    parts = parts_of(value)
    if parts is None:
        return value
    return with_parts(value, [form_of(part, constants) for part in parts])


def same(a: Any, b: Any) -> bool:
    """Whether two values or forms are the same in every respect."""
    if a is b or type(a) is not type(b):
        return a is b
    if isinstance(a, Tensor | TensorSlot):
        described = [(getattr(x, "value", None), x.dtype, x.shape, x.objects) for x in (a, b)]
        return described[0] == described[1]
    if isinstance(a, Scalar | Vector):
        return a.tensor.value is b.tensor.value
    if isinstance(a, ListSlot):
        return same(a.item, b.item)
    if isinstance(a, Sequences):
        return list(a.columns) == list(b.columns)
    if (parts := parts_of(a)) is not None:
        return _same_structure(a, b) and all(map(same, parts, parts_of(b) or ()))
    return isinstance(a, Failed) or literal_key(a) == literal_key(b)


def list_form(items: Any) -> Any:
    """The form of a list of the given items, if its length is to be decided at run time."""
    items = form_of(items, constants=True)
    if isinstance(items, ListSlot):
        return items
    item = reduce(join, items, UNDEFINED)
    if failures := failures_in(item):
        return Failed(failures)
    if not all(isinstance(found, types.TensorType) for found in slot_types(item)):
        return Failed(refusal=Refusal("ONNX has no sequences of sequences"))
    return ListSlot(item)


def _join_tensors(a: Any, b: Any) -> Any:
    if a.dtype != b.dtype:
        dtypes = f"{a.dtype} or {b.dtype}"
        return Failed(refusal=Refusal(f"whether a tensor is {dtypes} is decided at run time"))
    objects = None if a.objects is None or b.objects is None else a.objects | b.objects
    objects = None if objects and len(objects) > MOST_OBJECTS else objects
    if isinstance(a, Tensor) and isinstance(b, Tensor) and a.value is b.value:
        shared = a.shaped(join_shapes(a.shape, b.shape))
        shared.objects = objects
        return shared
    return TensorSlot(a.dtype, join_shapes(a.shape, b.shape), objects)


def _as_maybe(value: Any) -> Maybe:
    if isinstance(value, Maybe):
        return value
    return Maybe(False, UNDEFINED) if value is None else Maybe(True, value)


def as_entry(value: Any) -> Entry:
    return value if isinstance(value, Entry) else Entry(True, value)


def _padded(entries: dict[Any, Any], keys: Iterable[Any]) -> dict[Any, Any]:
    return {key: entries.get(key, Entry(False, UNDEFINED)) for key in keys}


def join(a: Any, b: Any) -> Any:
    """The form that describes both values, or forms."""
    if isinstance(a, Failed) or isinstance(b, Failed):
        return a if a is b else Failed(failures_in([a, b]))
    if a is UNDEFINED or b is UNDEFINED:
        return form_of(b if a is UNDEFINED else a)
    if _same_structure(a, b):
        return with_parts(a, list(map(join, parts_of(a) or (), parts_of(b) or ())))
    if same(a, b):
        return a
    is_dict = a.__class__ is dict
    if isinstance(a, Entry) or isinstance(b, Entry):
        kind = Gap if isinstance(a, Gap) or isinstance(b, Gap) else Entry
        return join(*(kind(each.present, each.value) for each in map(as_entry, (a, b))))
    if is_dict and b.__class__ is dict and all(x == y for x, y in zip(a, b)):
        keys = max(a, b, key=len)
        return join(_padded(a, keys), _padded(b, keys))
    if a is None or b is None or isinstance(a, Maybe) or isinstance(b, Maybe):
        return join(_as_maybe(a), _as_maybe(b))
    if isinstance(a, facts.KnownTensor) and isinstance(b, facts.KnownTensor):
        return _join_tensors(a, b)
    a, b = form_of(a, constants=True), form_of(b, constants=True)
    if isinstance(a, ScalarSlot) and a == b:
        return a
    if isinstance(a, list | ListSlot) and isinstance(b, list | ListSlot):
        lists = list_form(a), list_form(b)
        failures = failures_in(lists)
        return Failed(failures) if failures else list_form([each.item for each in lists])
    cause = OPEN_KEYS if is_dict else "the type of a value is decided at run time"
    return Failed(refusal=Refusal(cause))


def slot_types(form: Any) -> list[Attribute]:
    if isinstance(form, TensorSlot):
        return [types.tensor(form.dtype, form.shape)]
    if isinstance(form, ScalarSlot):
        return [types.tensor(DTYPE_OF_KIND[form.kind], ())]
    if isinstance(form, ListSlot):
        if form.kind is not None:
            return [types.tensor(DTYPE_OF_KIND[form.kind], (None,))]
        return list(map(types.sequence_of, _column_types(form.item)))
    return [found for part in parts_of(form) or () for found in slot_types(part)]


def _column_types(item: Any) -> list[Attribute]:
    """An item with no tensor still needs a sequence that counts it."""
    return slot_types(item) or [types.tensor("bool", ())]


def item_values(g: Builder, item: Any, form: Any) -> list[SSAValue]:
    """What each sequence of a list holds for one item."""
    return flatten(g, item, form) or [g.tensor(False).value]


def _placeholder(g: Builder, found: Attribute) -> SSAValue:
    if isinstance(found, types.SequenceType):
        return _sequence(g, [], found)
    dtype, shape = cast(types.AnyTensorType, found).data[:2]
    sizes = [dim if isinstance(dim, int) else 0 for dim in ((0,) if shape is None else shape)]
    zero = g.tensor(np.array("" if dtype == "string" else 0), dtype)
    return (g.op("Expand", zero, sizes) if sizes else zero).value


def _sequence(g: Builder, items: Sequence[SSAValue], found: Attribute) -> SSAValue:
    if items:
        return g.emit("onnx::SequenceConstruct", items, [found])[0]
    # It states no shape, since lists of any shapes may share it.
    dtype = cast(types.AnyTensorType, cast(types.SequenceType, found).element).dtype or ""
    empty = types.sequence_of(types.tensor(dtype))
    return g.emit("onnx::SequenceEmpty", [], [empty], {"dtype": onnx_code(dtype)})[0]


def _flatten_list(g: Builder, value: Any, form: ListSlot) -> list[SSAValue]:
    if isinstance(value, Sequences) and value.form is UNDEFINED:
        value = []
    if form.kind is not None:
        return [g.vector(value, DTYPE_OF_KIND[form.kind]).value]
    if isinstance(value, Sequences | Vector):
        if isinstance(value, Vector):
            raise Refusal("the items of a list change their structure at run time")
        is_kept = _same_layout(value.form, form.item)
        return list(value.columns) if is_kept else _rearranged(g, value, form)
    rows = [item_values(g, item, form.item) for item in value]
    return [_sequence(g, [row[i] for row in rows], t) for i, t in enumerate(slot_types(form))]


def _rearranged(g: Builder, items: Sequences, form: ListSlot) -> list[SSAValue]:
    """The sequences of a list whose items take a wider form, as when one of them gains a key."""
    number, held = types.tensor("i64", ()), slot_types(form)
    scope = OpenBlock([number, types.tensor("bool", ()), *held])
    index, going, *columns = scope.block.args
    with g.inside(scope):
        old = zip(items.columns, _column_types(items.form))
        taken = (g.emit("onnx::SequenceAt", [column, index], [found])[0] for column, found in old)
        new = zip(columns, item_values(g, rebuild(g, items.form, taken), form.item), held)
        g.add(YieldOp(going, *(g.emit("onnx::SequenceInsert", [c, v], [t])[0] for c, v, t in new)))
    count = g.emit("onnx::SequenceLength", items.columns[:1], [number])[0]
    empty = [_sequence(g, [], found) for found in held]
    return list(g.add(LoopOp(count, g.tensor(True).value, empty, held, scope.block)))


def _same_layout(a: Any, b: Any) -> bool:
    if (parts := parts_of(a)) is None:
        return type(a) is type(b)
    return _same_structure(a, b) and all(map(_same_layout, parts, parts_of(b) or ()))


def flatten(g: Builder, value: Any, form: Any) -> list[SSAValue]:
    """What fills the slots of a form that describes `value`."""
    if value is UNDEFINED:
        return [_placeholder(g, found) for found in slot_types(form)]
    if isinstance(form, TensorSlot | ScalarSlot):
        return [g.tensor(value).value]
    if isinstance(form, ListSlot):
        return _flatten_list(g, value, form)
    slots = parts_of(form)
    if slots is None:
        return []
    if isinstance(form, Maybe | Entry):
        value = _as_maybe(value) if isinstance(form, Maybe) else as_entry(value)
    parts = parts_of(_padded(value, cast(Any, form)) if type(form) is dict else value) or ()
    return [each for part, slot in zip(parts, slots) for each in flatten(g, part, slot)]


def rebuild(g: Builder, form: Any, values: Iterator[SSAValue]) -> Any:
    """The value of this form whose slots hold the next of `values`."""
    if isinstance(form, TensorSlot):
        tensor = g.wrap(next(values))
        tensor.objects = form.objects
        return tensor
    if isinstance(form, ScalarSlot):
        return Scalar(g.wrap(next(values)), form.kind)
    if isinstance(form, ListSlot):
        if form.kind is not None:
            return Vector(g.wrap(next(values)), form.kind)
        return Sequences(form.item, [next(values) for _ in slot_types(form)])
    parts = parts_of(form)
    return form if parts is None else with_parts(form, [rebuild(g, p, values) for p in parts])


def conform(g: Builder, value: Any, form: Any) -> Any:
    """`value`, held the way `form` says."""
    if failures := failures_in(form):
        cause = failures[0]
        while cause.refusal is None:
            cause = cause.causes[0]
        raise cause.refusal
    return rebuild(g, form, iter(flatten(g, value, form)))


def forgetting_objects(form: Any) -> Any:
    """`form` without the identities of its tensors, since each turn of a loop makes new ones."""
    if isinstance(form, TensorSlot):
        return TensorSlot(form.dtype, form.shape)
    if isinstance(form, ListSlot):
        return ListSlot(forgetting_objects(form.item))
    parts = parts_of(form)
    return form if parts is None else with_parts(form, list(map(forgetting_objects, parts)))
