"""Combining what is known of types: `join` for one of two, and `meet` for both."""

from collections.abc import Callable

from xdsl.ir import Attribute

from ...dialects.core import types
from ...dialects.core.types import CompositeType, Dim, OptionalType, TensorInfo
from ...dialects.nn import AnyTensorType

Shape = tuple[Dim, ...]

_NOTHING_ELSE = TensorInfo()[2:]

NEVER = types.opaque("Never")
"""The type of a value that no run computes, such as what a branch yields after it has raised."""


def is_recorded(type: Attribute) -> bool:
    """Whether this is the type of an example that a tracer saw. Other sizes may be passed."""
    return isinstance(type, AnyTensorType) and type.data[2:5] != (None, None, None)


def is_open(known: Attribute) -> bool:
    """Whether values of other types belong to this one."""
    if isinstance(known, types.OpaqueType):
        return known.labels[0] != "Device" and not known.labels[0].startswith("Enum<")
    return isinstance(known, types.OptionalType | types.NumberType | types.UnknownType)


def map_tensors(whole: Attribute, change: Callable[[AnyTensorType], Attribute]) -> Attribute:
    if isinstance(whole, AnyTensorType):
        return change(whole)
    if isinstance(whole, CompositeType) and whole.elements:
        elements = tuple(map_tensors(element, change) for element in whole.elements)
        return types.composite(type(whole), elements, whole.labels)
    return whole


def map_sizes(whole: Attribute, change: Callable[[Dim], Dim]) -> Attribute:
    def changed(tensor: AnyTensorType) -> Attribute:
        if not tensor.shape or (shape := tuple(map(change, tensor.shape))) == tensor.shape:
            return tensor
        return types.with_info(type(tensor), tensor.data._replace(shape=shape))

    return map_tensors(whole, changed)


def without_shapes(whole: Attribute, dtypes: bool = True) -> Attribute:
    return map_tensors(
        whole, lambda t: types.with_info(type(t), TensorInfo(t.dtype if dtypes else None))
    )


def _zipped(
    a: Attribute, b: Attribute, combine: Callable[[Attribute, Attribute], Attribute]
) -> Attribute | None:
    if not (isinstance(a, CompositeType) and isinstance(b, CompositeType) and type(a) is type(b)):
        return None
    if len(a.elements) != len(b.elements):
        return None
    if a.labels != b.labels and not isinstance(a, types.TupleType):
        return None
    return types.composite(type(a), tuple(map(combine, a.elements, b.elements)), a.labels)


def _present(type: Attribute) -> Attribute:
    if isinstance(type, OptionalType):
        return type.element
    return NEVER if isinstance(type, types.NoneType) else type


def join_shapes(a: Shape | None, b: Shape | None) -> Shape | None:
    if a is None or b is None or len(a) != len(b):
        return None
    return tuple(x if x == y else None for x, y in zip(a, b))


def join(a: Attribute, b: Attribute) -> Attribute:
    """What holds of a value that has one of two types; `UNKNOWN` if nothing does."""
    if a is b or b is NEVER:
        return a
    if a is NEVER:
        return b
    if isinstance(a, AnyTensorType) and isinstance(b, AnyTensorType):
        shape = join_shapes(a.shape, b.shape)
        return types.with_info(type(a), TensorInfo(a.dtype if a.dtype == b.dtype else None, shape))
    if a == b:
        return a
    if isinstance(a, OptionalType | types.NoneType) or isinstance(b, OptionalType | types.NoneType):
        return types.optional_of(join(_present(a), _present(b)))
    return _zipped(a, b, join) or types.UNKNOWN


def _met_size(declared: Dim, found: Dim) -> Dim:
    is_better = found is None or (type(declared) is int and type(found) is not int)
    return declared if is_better else found


def meet_shapes(declared: Shape | None, found: Shape | None) -> Shape | None:
    """A number says more than a name. Where the two disagree, `found` is right."""
    if declared is None or found is None or len(declared) != len(found):
        return declared if found is None else found
    return tuple(map(_met_size, declared, found))


def meet(declared: Attribute, found: Attribute) -> Attribute:
    """What holds of a value that has both types. `declared` says which kind of tensor it is."""
    if found is declared or found is NEVER or type(declared) is types.UnknownType:
        return found
    if isinstance(declared, AnyTensorType):
        found = _present(found)
        if not isinstance(found, AnyTensorType):
            return declared
        old, new = declared.data, found.data
        rest = old[2:] if new[2:] == _NOTHING_ELSE else new[2:]
        info = TensorInfo(old.dtype or new.dtype, meet_shapes(old.shape, new.shape), *rest)
        return types.with_info(type(declared), info)
    if type(found) is types.UnknownType or (isinstance(found, types.OpaqueType) and is_open(found)):
        return declared  # `Any` and a `Union` may be None, though they are no `Optional`.
    if isinstance(declared, OptionalType) and not isinstance(found, OptionalType):
        return found if type(found) is types.NoneType else meet(declared.element, found)
    if type(declared) is types.NumberType and type(found) in (types.IntType, types.FloatType):
        return found
    if isinstance(found, OptionalType) and not isinstance(declared, OptionalType):
        found = found.element
    return _zipped(declared, found, meet) or declared
