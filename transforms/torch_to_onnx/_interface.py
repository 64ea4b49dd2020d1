"""The inputs and outputs of the ONNX model, and how TorchScript's values map to them."""

from collections.abc import Iterator, Sequence
from typing import Any

from xdsl.ir import Attribute, SSAValue

from ...analysis.facts.torch.arguments import is_list
from ...analysis.facts.torch.promotion import PART_OF, REAL
from ...dialects.core import types
from ...dialects.nn import IfOp, Origin, WeightAttr, YieldOp
from ._arithmetic import DTYPE_OF_KIND, Scalar, both
from ._builder import Builder, OpenBlock
from ._control import branch
from ._forms import (
    ListSlot,
    ScalarSlot,
    TensorSlot,
    flatten,
    form_of,
    list_form,
    parts_of,
    rebuild,
    slot_types,
    with_parts,
)
from ._symbolic import UNDEFINED, Complex, Failed, Maybe
from ._tensor import Refusal, Tensor

_BOOL = types.tensor("bool", ())
_COMPLEX = "onnxruntime has no complex tensors; pass the pairs of torch.view_as_real instead"


class Undescribed(Refusal):
    """The user has to state the type of an input."""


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
    if isinstance(declared, types.ListType):
        return ListSlot(form_of_type(declared.element))
    if isinstance(declared, types.TupleType):
        return tuple(map(form_of_type, declared.elements))
    if declared == types.NUMBER:
        raise Undescribed("it may be an int or a float")
    if declared != types.NONE:
        raise Refusal(f"ONNX has no inputs of type {declared}")
    return None


def state_form(value: Any) -> Any:
    """The form of module state that may hold `value`: ranks are kept, but no sizes or lengths."""
    if isinstance(value, WeightAttr):
        value = TensorSlot(*value.data[:2])
    if isinstance(value, Tensor | TensorSlot):
        return TensorSlot(value.dtype, value.shape and (None,) * len(value.shape))
    if is_list(value):
        return list_form(list(map(state_form, value)))
    if (parts := parts_of(value)) is not None:
        return with_parts(value, list(map(state_form, parts)))
    form = form_of(value, constants=True)
    return ListSlot(state_form(form.item)) if isinstance(form, ListSlot) else form


def _labelled(name: str, value: Any) -> Iterator[tuple[str, Any]] | None:
    """The parts of a tuple or a dict, each with the name that it has in the model."""
    if type(value) is dict:
        return ((f"{name}.{key}", item) for key, item in value.items())  # pyright: ignore
    if type(value) is tuple:
        return ((f"{name}.{index}", item) for index, item in enumerate(value))  # pyright: ignore
    return None


def _single_type(form: Any) -> Attribute:
    if isinstance(form, Failed) and form.refusal is not None:
        raise form.refusal
    if isinstance(form.item if isinstance(form, ListSlot) else form, Complex):
        raise Refusal(_COMPLEX)
    found = slot_types(form)
    if len(found) != 1 or (isinstance(form, ListSlot) and parts_of(form.item) is not None):
        raise Refusal("ONNX has no value of this type")
    return found[0]


class Interface:
    """Collects the inputs and outputs of the ONNX model."""

    def __init__(self, g: Builder) -> None:
        self.g = g
        self.inputs: list[str] = []
        self.outputs: list[tuple[str, SSAValue, Attribute]] = []

    def _argument(self, name: str, declared: Attribute, origin: Origin) -> SSAValue:
        argument = self.g.body.insert_arg(declared, len(self.inputs))
        argument.location = origin.named(name).location
        self.inputs.append(name)
        return argument

    def add_input(self, name: str, form: Any, origin: Origin) -> Any:
        """Add the model's inputs for one argument, and give the value that they stand for."""
        g = self.g
        if form is None:
            return None
        if (parts := _labelled(name, form)) is not None:
            return with_parts(form, [self.add_input(*part, origin) for part in parts])
        inner = form.value if isinstance(form, Maybe) else form
        if isinstance(inner, TensorSlot):
            inner = TensorSlot(inner.dtype, inner.shape, frozenset([object()]))
        declared = _single_type(inner)
        # ONNX wants a rank for a tensor input, but not for the tensor in an optional.
        is_plain = not (isinstance(inner, TensorSlot) and inner.shape is None)
        if is_plain and not isinstance(form, Maybe):
            return rebuild(g, inner, iter([self._argument(name, declared, origin)]))
        argument = self._argument(name, types.optional_of(declared), origin)

        def element() -> Any:
            return rebuild(
                g, inner, iter(g.emit("onnx::OptionalGetElement", [argument], [declared]))
            )

        if not isinstance(form, Maybe):
            return element()
        present = Scalar(g.wrap(g.emit("onnx::OptionalHasElement", [argument], [_BOOL])[0]), bool)
        return Maybe(present, branch(g, present, element, lambda: UNDEFINED))

    def add_output(self, name: str, value: Any, declared: Attribute, present: Any = True) -> None:
        if isinstance(declared, types.OptionalType):
            declared = declared.element
        if value is None or value is UNDEFINED:
            return
        if isinstance(value, Maybe):
            inner = value.present if present is True else both(present, value.present)
            return self.add_output(name, value.value, declared, inner)
        if (parts := _labelled(name, value)) is not None:
            elements: Sequence[Attribute] = getattr(declared, "elements", (types.UNKNOWN,))
            for index, part in enumerate(parts):
                is_tuple = isinstance(declared, types.TupleType)
                self.add_output(*part, elements[index if is_tuple else -1], present)
            return
        form = list_form(value) if is_list(value) else form_of(value, constants=True)
        if isinstance(form, ListSlot) and form.item is UNDEFINED:
            kind = types.PYTHON_TYPES.get(getattr(declared, "element", types.UNKNOWN))
            form = ListSlot(TensorSlot("f32", None) if kind is None else ScalarSlot(kind))
        found = _single_type(form)
        if is_list(value) and isinstance(form, ListSlot) and form.kind is not None:
            found = types.tensor(DTYPE_OF_KIND[form.kind], (len(value),))
        result = flatten(self.g, value, form)[0]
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
