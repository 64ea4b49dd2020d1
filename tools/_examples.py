"""Example inputs for a model: reading them from a file, and the input types that they show."""

import os
import zipfile
from collections.abc import Mapping, Sequence
from typing import Any, cast

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute

from ..analysis.attributes.layouts import initial_values
from ..dialects.core import types
from ..dialects.core.dtypes import BY_TORCH_NAME, DTYPES
from ..dialects.core.function_info import is_onnx
from ..dialects.core.origins import source_name
from ..dialects.diagnostics import InputDiagnostic
from ..dialects.editing import first_public, functions
from ..dialects.nn import FuncOp, WeightAttr, name_of
from ..transforms.input_layouts import fixed_dict, fixed_list, union_members
from ..transforms.input_types import format_type

Example = tuple[Any, ...]

_BY_TORCH_NAME = {name: dtype.name for name, dtype in BY_TORCH_NAME.items()}
_BY_NUMPY_NAME = {dtype.numpy: name for name, dtype in DTYPES.items()}


def entry_of(module: ModuleOp) -> FuncOp:
    if (function := first_public(module)) is None:
        raise InputDiagnostic("the model has no function to give inputs to")
    return function


def holds_onnx(module: ModuleOp) -> bool:
    return any(map(is_onnx, functions(module)))


def inputs_of(function: FuncOp) -> list[tuple[str, Attribute]]:
    """The names and types of the inputs, without a module's `self`."""
    arguments = function.block.args
    names = function.info.get("inputs", ())
    if len(names) != len(arguments):
        names = [source_name(name_of(argument)) for argument in arguments]
    inputs = [(name, argument.type) for name, argument in zip(names, arguments)]
    return inputs[1:] if inputs and isinstance(inputs[0][1], types.ObjectType) else inputs


def _read_arrays(path: str) -> dict[str, Any]:
    import numpy as np

    with np.load(path, allow_pickle=False) as archive:
        return dict(archive)


def _read_saved(path: str) -> Any:
    try:
        import torch
    except ImportError:
        raise InputDiagnostic("reading this needs PyTorch; an .npz file does not", path) from None
    return torch.load(path, map_location="cpu", weights_only=True)


def _read(path: str) -> Sequence[Any]:
    try:
        with open(path, "rb") as file:
            is_zip = zipfile.is_zipfile(file)
            members = zipfile.ZipFile(file).namelist() if is_zip else []
        if is_zip and all(name.endswith(".npy") for name in members):
            return [_read_arrays(path)]
        if any("/code/" in name or name.endswith("/constants.pkl") for name in members):
            raise InputDiagnostic("this is a saved model, not a list of its inputs", path)
        found = _read_saved(path)
    except OSError as error:
        raise InputDiagnostic(
            f"cannot read the examples: {error.strerror or error}", path
        ) from None
    except InputDiagnostic:
        raise
    except Exception:  # The two readers raise errors of many unrelated classes.
        kinds = "an .npz file of arrays, or tensors and numbers saved by torch.save"
        raise InputDiagnostic(f"cannot read the examples: expected {kinds}", path) from None
    is_list = type(found) is list and all(isinstance(x, tuple | list | dict) for x in found)  # pyright: ignore
    if not is_list and not isinstance(found, tuple):
        raise InputDiagnostic("expected a list with a tuple of arguments for each example", path)
    if not found:
        raise InputDiagnostic("the file holds no example", path)
    return cast("list[Any]", found if is_list else [found])


def _is_array(value: Any) -> bool:
    return hasattr(value, "dtype") and hasattr(value, "shape")


def _is_of(value: Any, declared: Attribute) -> bool:
    """Whether a value has a type as it is, without being converted."""
    if members := union_members(declared):
        return any(_is_of(value, member) for member in members)
    if isinstance(declared, types.OptionalType):
        return value is None or _is_of(value, declared.element)
    if isinstance(declared, types.AnyTensorType):
        return _is_array(value)
    whole: Any = value
    if isinstance(declared, types.TupleType):
        fits = isinstance(value, tuple) and len(whole) == len(declared.elements)
        return fits and all(map(_is_of, whole, declared.elements))
    if isinstance(declared, types.ListType):
        return isinstance(value, list) and all(_is_of(item, declared.element) for item in whole)
    if isinstance(declared, types.DictType):
        entry = types.tuple_of(*declared.elements)
        return isinstance(value, dict) and all(_is_of(item, entry) for item in whole.items())
    if declared in types.PYTHON_TYPES:
        return type(value) is types.PYTHON_TYPES[declared]
    if declared == types.NUMBER:
        return type(value) in (int, float)
    return (value is None) == (declared == types.NONE)


def _member_for(value: Any, union: Attribute) -> Attribute | None:
    return next((member for member in union_members(union) if _is_of(value, member)), None)


def _as_argument(value: Any, declared: Attribute) -> Any:
    """`value` as TorchScript takes it. Raises TypeError if it does not."""
    if isinstance(declared, types.OptionalType):
        return None if value is None else _as_argument(value, declared.element)
    if isinstance(value, WeightAttr):
        value = value.numpy()
    if union_members(declared):
        if (member := _member_for(value, declared)) is None:
            raise TypeError(f"of type {format_type(declared)}")
        return _as_argument(value, member)
    if isinstance(declared, types.DictType):
        if not isinstance(value, Mapping):
            raise TypeError("a dict")
        entries = cast("Mapping[Any, Any]", value).items()
        return {key: _as_argument(item, declared.element) for key, item in entries}
    if isinstance(declared, types.AnyTensorType):
        if not _is_array(value):
            raise TypeError("a tensor")
        return value
    if declared in types.PYTHON_TYPES or declared == types.NUMBER:
        value = value.item() if _is_array(value) and value.shape in ((), (1,)) else value
        wanted = types.PYTHON_TYPES.get(declared, float if isinstance(value, float) else int)
        if not isinstance(value, int | float if wanted is float else wanted):
            raise TypeError(f"of type {wanted.__name__}")
        return wanted(value)
    if isinstance(declared, types.ListType | types.TupleType):
        if not (isinstance(value, list | tuple) or (_is_array(value) and value.shape)):
            raise TypeError("a list or a tuple")
        items = list(cast("Sequence[Any]", value))
        if isinstance(declared, types.ListType):
            return [_as_argument(item, declared.element) for item in items]
        if len(items) != len(declared.elements):
            raise TypeError(f"a tuple of {len(declared.elements)}")
        return tuple(map(_as_argument, items, declared.elements))
    return value


def _by_name(given: Any, names: Sequence[str], path: str | None) -> dict[str, Any]:
    known = ", ".join(names) or "none"
    if not isinstance(given, Mapping):
        if len(given) > len(names):
            raise InputDiagnostic(
                f"an example has {len(given)} values; the inputs are: {known}", path
            )
        return dict(zip(names, given))
    found: dict[str, Any] = {}
    for key, value in cast("Mapping[Any, Any]", given).items():
        name = key if key in names else source_name(str(key))
        if name not in names:
            raise InputDiagnostic(f"there is no input {key!r}; the inputs are: {known}", path)
        found[name] = value
    return found


def load_examples(path: str | os.PathLike[str], module: ModuleOp) -> list[Example]:
    """One tuple for each example, with a value for every input of the entry function but `self`.

    The file is an `.npz` with an array for each input name, or a list of argument tuples saved by
    `torch.save`. Omitted inputs take their defaults. Tensors stay numpy arrays or PyTorch tensors,
    as the file has them; for TorchScript, numbers and lists become Python's own.
    """
    return as_examples(_read(os.fspath(path)), module, os.fspath(path))


def as_examples(found: Sequence[Any], module: ModuleOp, path: str | None = None) -> list[Example]:
    """Like `load_examples`, for tuples of arguments, or dicts of them by name."""
    function = entry_of(module)
    inputs, for_onnx = inputs_of(function), holds_onnx(module)
    defaults = {**initial_values(function), **function.info.get("defaults", {})}
    examples: list[Example] = []
    for given in found:
        values = defaults | _by_name(given, [name for name, _ in inputs], path)
        example: list[Any] = []
        for name, declared in inputs:
            if name not in values and not isinstance(declared, types.OptionalType | types.NoneType):
                raise InputDiagnostic(f"an example has no value for input {name!r}", path)
            try:
                example.append(
                    _as_argument(values.get(name), types.UNKNOWN if for_onnx else declared)
                )
            except TypeError as error:
                raise InputDiagnostic(f"input {name!r} must be {error}", path) from None
        examples.append(tuple(example))
    return examples


def _fits_one_value(item: Attribute | None) -> bool:
    """Whether a list of such items is one value in ONNX, whatever its length."""
    if isinstance(item, types.AnyTensorType):
        return item.dtype is not None
    return (item.element if isinstance(item, types.ListType) else item) in types.PYTHON_TYPES


def _type_of_lists(values: Sequence[Any], element: Attribute, is_item: bool) -> Attribute | None:
    """The length is fixed if ONNX needs that, and for the tensors in an item of another list."""
    inner = _type_of([item for value in values for item in value], element)
    is_row = is_item and isinstance(inner, types.AnyTensorType)
    lengths = set(map(len, values))
    is_empty = lengths == {0} and isinstance(element, types.AnyTensorType)
    if len(lengths) == 1 and not is_empty and (is_row or not _fits_one_value(inner)):
        parts = [_type_of(column, element, True) for column in zip(*values)]
        return None if None in parts else fixed_list(cast("list[Attribute]", parts))
    return inner and types.list_of(inner)


def _type_of_dicts(values: Sequence[Any], element: Attribute) -> Attribute | None:
    orders = {tuple(value) for value in values}
    if len(orders) != 1 or not all(isinstance(key, str | int | float) for key in values[0]):
        return None
    entries = {key: _type_of([value[key] for value in values], element) for key in values[0]}
    return None if None in entries.values() else fixed_dict(cast("dict[Any, Attribute]", entries))


def _type_of(values: Sequence[Any], declared: Attribute, is_item: bool = False) -> Attribute | None:
    """What all the values of one input have in common; None if the syntax cannot say it."""
    if union_members(declared):
        members = {_member_for(value, declared) for value in values if value is not None}
        if len(members) > 1 or not values:
            return None
        return _type_of(values, types.optional_of(next(iter(members), None) or types.NONE))
    if isinstance(declared, types.OptionalType):
        present = [value for value in values if value is not None]
        if values and not present:
            return types.NONE
        inner = _type_of(present, declared.element)
        return (
            inner if inner is None or 0 < len(present) == len(values) else types.optional_of(inner)
        )
    if isinstance(declared, types.AnyTensorType):
        dtypes = {
            _BY_TORCH_NAME.get(str(x.dtype)) or _BY_NUMPY_NAME.get(str(x.dtype)) for x in values
        }
        ranks = {len(value.shape) for value in values}
        shape = (None,) * ranks.pop() if len(ranks) == 1 else None
        return types.tensor(dtypes.pop() if len(dtypes) == 1 else None, shape)
    if isinstance(declared, types.ListType):
        return _type_of_lists(values, declared.element, is_item)
    if isinstance(declared, types.DictType):
        return _type_of_dicts(values, declared.element)
    if isinstance(declared, types.TupleType):
        parts = [_type_of([x[i] for x in values], t) for i, t in enumerate(declared.elements)]
        return None if None in parts else types.tuple_of(*cast("list[Attribute]", parts))
    if declared == types.NUMBER and len(kinds := set(map(type, values))) == 1:
        return types.FLOAT if kinds == {float} else types.INT
    return declared if declared in types.PYTHON_TYPES else None


def _is_strided(value: Any) -> bool:
    if isinstance(value, dict):
        return any(map(_is_strided, cast("dict[Any, Any]", value).values()))
    if isinstance(value, list | tuple):
        return any(map(_is_strided, cast("Sequence[Any]", value)))
    if "sparse" in str(getattr(value, "layout", "")):  # Some of these raise if they are asked.
        return True
    return hasattr(value, "is_contiguous") and not value.is_contiguous()


def input_types_of(examples: Sequence[Example], module: ModuleOp) -> tuple[str, ...]:
    """The dtypes, ranks, None arguments and layouts that the examples share: no size or value.

    An input that is not contiguous in some example is marked `strided`.

    An ONNX model declares its inputs, so there are none for it.
    """
    if holds_onnx(module):
        return ()
    function = entry_of(module)
    inputs = inputs_of(function)
    names = [name for name, _ in inputs]
    items: list[str] = []
    for position, (name, declared) in enumerate(inputs):
        found = _type_of([example[position] for example in examples], declared)
        is_state = name in function.info.get("state", ())  # Its rank may change between calls.
        if name in function.info.get("layouts", ()):
            continue  # The model says more of it than the examples can.
        is_strided = any(_is_strided(example[position]) for example in examples)
        if found is not None and (found != declared or is_strided) and not is_state:
            text = f"strided<{format_type(found)}>" if is_strided else format_type(found)
            is_plain = name.isidentifier() and names.count(name) == 1
            items.append(f"{name if is_plain else position}:{text}")
    return tuple(items)
