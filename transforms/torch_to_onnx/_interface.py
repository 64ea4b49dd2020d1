"""The inputs and outputs of the ONNX model, and how TorchScript's values map to them."""

from collections.abc import Callable, Collection, Iterator
from typing import Any, cast

from xdsl.ir import Attribute, SSAValue

from ...analysis.facts.lattice import without_shapes
from ...analysis.facts.torch.arguments import is_list
from ...analysis.facts.torch.promotion import PART_OF, REAL
from ...dialects.core import types
from ...dialects.nn import IfOp, Origin, WeightAttr, YieldOp
from ..input_layouts import layout_of, union_members
from ..input_types import format_type
from ._arithmetic import DTYPE_OF_KIND, Scalar, both
from ._builder import Builder, OpenBlock
from ._control import branch, loop
from ._forms import (
    ListSlot,
    ScalarSlot,
    TensorSlot,
    conform,
    flatten,
    form_of,
    list_form,
    rebuild,
    same,
    slot_types,
)
from ._lowerings.lists import item_at, joined, length
from ._symbolic import (
    UNDEFINED,
    Complex,
    Entry,
    Failed,
    Maybe,
    Quantized,
    Sequences,
    parts_of,
    with_parts,
)
from ._tensor import Refusal, Tensor

_BOOL = types.tensor("bool", ())
_COMPLEX = "onnxruntime has no complex tensors; pass the pairs of torch.view_as_real instead"


class Undescribed(Refusal):
    """The user has to state the type of an input."""


def type_text(declared: Attribute) -> str:
    return format_type(without_shapes(declared)).replace("?", "tensor")


def form_of_type(declared: Attribute) -> Any:
    """The form of the values of an input."""
    if isinstance(declared, types.AnyTensorType):
        if declared.dtype is None:
            raise Undescribed("its dtype is not known")
        if declared.dtype in PART_OF:
            raise Refusal(_COMPLEX)
        if declared.dtype not in REAL:
            raise Refusal(f"tensors of dtype {declared.dtype} are not supported")
        return TensorSlot(declared.dtype, declared.shape)
    if declared in types.PYTHON_TYPES:
        return ScalarSlot(types.PYTHON_TYPES[declared])
    if isinstance(declared, types.OptionalType):
        return Maybe(ScalarSlot(bool), form_of_type(declared.element))
    if isinstance(layout := layout_of(declared), list):
        return list(map(form_of_type, layout))
    if layout is not None:
        return {key: form_of_type(item) for key, item in layout.items()}
    if isinstance(declared, types.DictType):
        raise Undescribed(f"the keys of a {type_text(declared)} must be known, and in one order")
    if union_members(declared):
        raise Undescribed(f"a {type_text(declared)} must be one of its types in every call")
    if isinstance(declared, types.ListType):
        if not _is_one_value(form := ListSlot(form_of_type(declared.element))):
            raise Undescribed(f"the length of a {type_text(declared)} must be fixed")
        return form
    if isinstance(declared, types.TupleType):
        return tuple(map(form_of_type, declared.elements))
    if declared == types.NUMBER:
        raise Undescribed("it may be an int or a float")
    if declared != types.NONE:
        raise Refusal(f"ONNX has no inputs of type {declared}; pass tensors or numbers instead")
    return None


def state_form(value: Any) -> Any:
    """The form of module state that may hold `value`: ranks are kept, but no sizes or lengths."""
    if isinstance(value, WeightAttr):
        value = TensorSlot(*value.data[:2])
    if isinstance(value, Tensor | TensorSlot):
        return TensorSlot(value.dtype, value.shape and (None,) * len(value.shape))
    if is_list(value):
        items = list(map(state_form, value))
        is_nested = any(parts_of(item) is not None or _is_sequence(item) for item in items)
        return items if is_nested or isinstance(whole := list_form(items), Failed) else whole
    if (parts := parts_of(value)) is not None:
        return with_parts(value, list(map(state_form, parts)))
    form = form_of(value, constants=True)
    return ListSlot(state_form(form.item)) if isinstance(form, ListSlot) else form


def _labelled(name: str, value: Any) -> Iterator[tuple[str, Any]] | None:
    """The parts of a tuple, a list or a dict, each with the name that it has in the model."""
    if type(value) is dict:
        return ((f"{name}.{key}", item) for key, item in value.items())  # pyright: ignore
    if type(value) in (tuple, list):
        return ((f"{name}.{index}", item) for index, item in enumerate(value))  # pyright: ignore
    return None


def input_values(name: str, value: Any, inputs: Collection[str]) -> Iterator[tuple[str, Any]]:
    """The parts of a constant that the given inputs would hold."""
    if name in inputs:
        yield name, value
    else:
        for part in _labelled(name, value) or ():
            yield from input_values(*part, inputs)


def _is_sequence(form: Any) -> bool:
    return isinstance(form, ListSlot) and form.kind is None


def _is_always_empty(form: Any) -> bool:
    return isinstance(form, ListSlot) and form.item is UNDEFINED


def without_empty_lists(state: Any) -> Any:
    """`state` with None for each list that is always empty, since no input holds that."""
    if _is_always_empty(state_form(state)):
        return None
    parts = parts_of(state)
    return state if parts is None else with_parts(state, list(map(without_empty_lists, parts)))


def _is_one_value(form: Any) -> bool:
    """Whether a tensor or a sequence of tensors holds all of it."""
    if _is_sequence(form):
        return not _is_sequence(form.item) and _is_one_value(form.item)
    return isinstance(form, TensorSlot | ScalarSlot | ListSlot)


def _single_type(form: Any) -> Attribute:
    if isinstance(form, Failed) and form.refusal is not None:
        raise form.refusal
    item = form.item if isinstance(form, ListSlot) else form
    if isinstance(item, Complex) or (isinstance(item, TensorSlot) and item.dtype in PART_OF):
        raise Refusal(_COMPLEX)
    if isinstance(item, Quantized):
        raise Refusal("ONNX has no quantized tensors; dequantize it, or return its int_repr()")
    if _is_one_value(form):
        return slot_types(form)[0]
    if _is_always_empty(form):
        raise Refusal("a list is always empty, so its items have no type; leave it out")
    if isinstance(form, ListSlot):
        raise Refusal("ONNX has no list of such items whose length varies; use lists of tensors")
    raise Refusal("ONNX has no such value; use tensors or numbers instead")


def _fields(name: str, item: Any) -> Iterator[tuple[str, Any]]:
    """The name and the form of each field of the tuples or dicts in a list."""
    if type(item) in (tuple, dict):
        for part in _labelled(name, item) or ():
            yield from _fields(*part)
    elif item is not None:
        yield name, item


def _where_present(g: Builder, entries: Sequences) -> list[SSAValue]:
    """The sequence of the values of those entries that their dicts have."""
    form = (cast(Entry, entries.form).value,)

    def body(index: Scalar, kept: tuple[Sequences]) -> tuple[bool, Any]:
        entry = item_at(g, entries, index)
        longer = branch(
            g, entry.present, lambda: joined(g, kept[0], [(entry.value,)]), lambda: kept[0]
        )
        return True, (longer,)

    return loop(g, length(g, entries), True, (conform(g, [], ListSlot(form)),), body)[0].columns


def _numbers_as_vectors(form: Any) -> Any:
    if (parts := parts_of(form)) is None:
        return form
    if type(form) is list and parts and all(isinstance(part, ScalarSlot) for part in parts):
        return list_form(parts)
    return with_parts(form, list(map(_numbers_as_vectors, parts)))


def _declared_part(declared: Attribute, index: int) -> Attribute:
    if isinstance(declared, types.TupleType):
        return declared.elements[index]
    is_container = isinstance(declared, types.ListType | types.DictType)
    return declared.element if is_container else types.UNKNOWN  # pyright: ignore


class Interface:
    """Collects the inputs and outputs of the ONNX model."""

    def __init__(self, g: Builder) -> None:
        self.g = g
        self.inputs: list[str] = []
        self.state: dict[int, Any] = {}
        """The first value of each input that holds state, by its position."""
        self.cautions: list[str] = []
        self.outputs: list[tuple[str, SSAValue, Attribute]] = []

    def _argument(self, name: str, declared: Attribute, origin: Origin) -> SSAValue:
        argument = self.g.body.insert_arg(declared, len(self.inputs))
        argument.location = origin.named(name).location
        self.inputs.append(name)
        return argument

    def add_input(self, name: str, form: Any, origin: Origin) -> Any:
        """Add the model's inputs for one argument, and give the value that they stand for."""
        return self._reader(name, form, origin, None)()

    def _reader(
        self, name: str, form: Any, origin: Origin, witnesses: list[SSAValue] | None
    ) -> Callable[[], Any]:
        """Add the inputs, and give a function that reads them.

        Inside an optional, every input is one. `witnesses` collects those that have an element
        exactly if that optional has.
        """
        g = self.g
        if form is None:
            return lambda: None
        if _is_always_empty(form):
            return list
        if isinstance(form, Maybe | Entry):
            return self._optional_reader(name, form, origin)
        if (parts := _labelled(name, form)) is not None:
            readers = [self._reader(*part, origin, witnesses) for part in parts]
            return lambda: with_parts(form, [read() for read in readers])
        if isinstance(form, TensorSlot):
            form = TensorSlot(form.dtype, form.shape, frozenset([object()]))
        declared = _single_type(form)
        # ONNX wants a rank for a tensor input, but not for the tensor in an optional.
        if witnesses is None and not (isinstance(form, TensorSlot) and form.shape is None):
            plain = self._argument(name, declared, origin)
            return lambda: rebuild(g, form, iter([plain]))
        argument = self._argument(name, types.optional_of(declared), origin)
        if witnesses is not None:
            witnesses.append(argument)
        return lambda: rebuild(
            g, form, iter(g.emit("onnx::OptionalGetElement", [argument], [declared]))
        )

    def _optional_reader(self, name: str, form: Any, origin: Origin) -> Callable[[], Any]:
        g, witnesses = self.g, list[SSAValue]()
        element = self._reader(name, form.value, origin, witnesses)
        if not witnesses:
            raise Undescribed("no input would tell None from a value that holds only None")

        def read() -> Any:
            has_element = g.emit("onnx::OptionalHasElement", witnesses[:1], [_BOOL])[0]
            present = Scalar(g.wrap(has_element), bool)
            return with_parts(form, [present, branch(g, present, element, lambda: UNDEFINED)])

        return read

    def add_output(self, name: str, value: Any, declared: Attribute, present: Any = True) -> None:
        if isinstance(declared, types.OptionalType):
            declared = declared.element
        if value is None or value is UNDEFINED:
            return
        if isinstance(value, Maybe | Entry):
            inner = value.present if present is True else both(present, value.present)
            return self.add_output(name, value.value, declared, inner)
        if isinstance(value, Sequences):
            if not same(item := _numbers_as_vectors(value.form), value.form):
                value = conform(self.g, value, ListSlot(item))
            if type(item) in (tuple, dict):
                return self._outputs_by_field(name, value, present)
        form = list_form(value) if is_list(value) else form_of(value, constants=True)
        if _is_always_empty(form):
            kind = types.PYTHON_TYPES.get(getattr(declared, "element", types.UNKNOWN))
            form = ListSlot(TensorSlot("f32", None) if kind is None else ScalarSlot(kind))
        if not _is_one_value(form) and (parts := _labelled(name, value)) is not None:
            for index, part in enumerate(parts):
                self.add_output(*part, _declared_part(declared, index), present)
            return
        found = _single_type(form)
        if is_list(value) and isinstance(form, ListSlot) and form.kind is not None:
            found = types.tensor(DTYPE_OF_KIND[form.kind], (len(cast("list[Any]", value)),))
        self._output(name, flatten(self.g, value, form)[0], found, present)

    def _outputs_by_field(self, name: str, items: Sequences, present: Any) -> None:
        columns = iter(items.columns)
        if not (fields := list(_fields(name, items.form))):
            raise Refusal("the items of a list hold nothing; return its length instead")
        for label, form in fields:
            own = [next(columns) for _ in slot_types(form)]
            field = form.value if isinstance(form, Entry) else form
            found = _single_type(ListSlot(field))
            if isinstance(field, ScalarSlot):
                found = types.sequence_of(*slot_types(field))
            if isinstance(form, Entry):
                own = _where_present(self.g, Sequences(form, own))
                self.cautions.append(f"{label!r} skips any item of the list that lacks this key")
            self._output(label, own[0], found, present)

    def _output(self, name: str, result: SSAValue, found: Attribute, present: Any) -> None:
        if present is not True:
            result, found = self._optional(result, found, present), types.optional_of(found)
        self.outputs.append((name, result, found))

    def _optional(self, value: SSAValue, declared: Attribute, present: Any) -> SSAValue:
        g, optional = self.g, types.optional_of(declared)
        scopes = OpenBlock(), OpenBlock()
        for scope, operands in zip(scopes, ([value], [])):
            with g.inside(scope):
                attrs = None if operands else {"type": declared}
                g.add(YieldOp(*g.emit("onnx::Optional", operands, [optional], attrs)))
        return g.add(IfOp(g.tensor(present).value, [optional], scopes[0].block, scopes[1].block))[0]
