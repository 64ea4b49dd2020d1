"""The types that the options ask for."""

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.ir import Attribute, SSAValue

from ...analysis.facts.lattice import map_sizes
from ...analysis.facts.onnx.input_sizes import binding_names, size_names
from ...analysis.facts.sizes import LARGEST
from ...dialects.core import types
from ...dialects.core.types import Dim
from ...dialects.diagnostics import InputDiagnostic, PassDiagnostic, did_you_mean
from ...dialects.nn import FuncOp, TensorType, WeightAttr
from ..input_types import find_input, format_type, parse_input_type, split_items
from ..interface import inputs_by_name

Shape = tuple[Dim, ...]


class Request(NamedTuple):
    """What becomes of the inputs."""

    types: list[Attribute]
    """The new type of each argument."""
    renamed: dict[Dim, Dim]
    """What the names of their sizes turn into, wherever else the model has them."""


def _items(option: Sequence[str]) -> list[str]:
    return [item for text in option for item in (split_items(text) if "," in text else (text,))]


def _size(given: int | str) -> Dim:
    text = str(given).strip()
    if text.isdecimal() and int(text) <= LARGEST:
        return int(text)
    if text != "?" and not text.isidentifier():
        raise InputDiagnostic(f"expected a size, a name or '?', found {text!r}")
    return None if text == "?" else text


def _shape_of(argument: SSAValue) -> Shape | None:
    return argument.type.shape if isinstance(argument.type, TensorType) else None


def _named_sizes(func: FuncOp, items: Sequence[str]) -> dict[Dim, Dim]:
    known = dict.fromkeys(name for type in func.block.arg_types for name in size_names(type))
    renamed: dict[Dim, Dim] = {}
    for item in items:
        name, equals, value = (part.strip() for part in item.rpartition("="))
        if not equals:
            raise InputDiagnostic(f'expected a name and its size, as in "batch=4", found {item!r}')
        if name not in known:
            hint = did_you_mean(name, known) or f"; they have: {', '.join(known) or 'none'}"
            raise PassDiagnostic(f"the inputs have no size named {name!r}{hint}", func)
        if renamed.setdefault(name, _size(value)) != _size(value):
            raise InputDiagnostic(f"the size {name!r} is given twice")
    return renamed


def _with_batch(func: FuncOp, batch: Dim) -> dict[SSAValue, Shape]:
    defaults = func.info.get("defaults", {})
    fed = [value for name, value in inputs_by_name(func).items() if name not in defaults]
    shapes = {value: shape for value in fed if (shape := _shape_of(value))}
    if not shapes:
        raise PassDiagnostic("no input declares a first size; give its shape with inputs=", func)
    old = next(iter(shapes.values()))[0]
    return {value: (batch, *shape[1:]) for value, shape in shapes.items() if shape[0] == old}


def _stated_shapes(func: FuncOp, items: Sequence[str]) -> dict[SSAValue, Shape]:
    shapes: dict[SSAValue, Shape] = {}
    for place, item in enumerate(items):
        key, colon, text = item.rpartition(":")
        key, stated = parse_input_type(f"{key}{colon}?{text}" if text.startswith("[") else item)
        name, argument = find_input(func, key, place)
        declared = argument.type
        if not isinstance(stated, TensorType) or stated.shape is None:
            raise InputDiagnostic(f'expected a shape, as in "{name}:[batch,3]", found {item!r}')
        if argument in shapes:
            raise InputDiagnostic(f"the shape of input {name!r} is given twice")
        if not (
            isinstance(declared, TensorType)
            and stated.dtype in (None, declared.dtype)
            and declared.rank in (None, stated.rank)
        ):
            found = f"input {name!r} has type {format_type(declared)}"
            raise PassDiagnostic(f"{found}, and only the sizes of a tensor can change", argument)
        shapes[argument] = stated.shape
    return shapes


def _implied_names(func: FuncOp, shapes: dict[SSAValue, Shape]) -> dict[Dim, Dim]:
    """Inputs that share a name go on sharing their size, unless the user gives them several."""
    binding, found = binding_names(func), dict[Dim, set[Dim]]()
    for argument, shape in shapes.items():
        for old, new in zip(_shape_of(argument) or (), shape):
            if old in binding:
                found.setdefault(old, set()).add(new)
    return {old: new.pop() if len(new) == 1 else None for old, new in found.items()}


def _require_fitting_defaults(func: FuncOp, new_types: Sequence[Attribute]) -> None:
    defaults = func.info.get("defaults", {})
    for (name, argument), new in zip(inputs_by_name(func).items(), new_types):
        if type(default := defaults.get(name)) is WeightAttr and new != argument.type:
            pairs = zip(getattr(new, "shape", None) or (), default.data.shape)
            if any(type(size) is int and size != stored for size, stored in pairs):
                both = f"{format_type(default.type)}, which does not fit {format_type(new)}"
                raise PassDiagnostic(f"the initializer of input {name!r} is {both}", argument)


def read_request(
    func: FuncOp, inputs: Sequence[str], sizes: Sequence[str], batch: int | str | None
) -> Request:
    if not (inputs or sizes or batch is not None):
        raise InputDiagnostic("resize-inputs needs one of the options inputs, sizes and batch")
    shapes = {} if batch is None else _with_batch(func, _size(batch))
    stated = _stated_shapes(func, _items(inputs))
    named = _named_sizes(func, _items(sizes))
    renamed = _implied_names(func, shapes | stated) | named

    def new_type(argument: SSAValue) -> Attribute:
        new = map_sizes(argument.type, lambda dim: renamed.get(dim, dim))
        if not isinstance(new, TensorType):
            return new
        shape = new.shape
        if argument in shapes and shape:
            shape = (shapes[argument][0], *shape[1:])
        return types.with_info(TensorType, new.data._replace(shape=stated.get(argument, shape)))

    new_types = list(map(new_type, func.block.args))
    _require_fitting_defaults(func, new_types)
    return Request(new_types, renamed)
