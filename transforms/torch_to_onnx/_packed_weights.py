"""Reads the weights of quantized layers, which a `.pt` file holds as pickled objects."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...dialects.core.literals import Tagged
from ...dialects.formats.torchscript.stored_objects import (
    Container,
    Instance,
    Rebuilt,
    SavedStorage,
    StoredTensor,
    decode,
)
from ...dialects.nn import WeightAttr
from ._symbolic import INTEGERS_OF

Array = np.ndarray[Any, Any]

_CLASSES = "__torch__.torch.classes."


@dataclass(eq=False)
class PackedLinear:
    """A weight, which is `(values - zero_point) * scale`, and a bias."""

    name: str
    values: Array
    """Integers, or floats for a layer that was reduced to float16."""
    scale: Array
    zero_point: Array
    axis: int | None
    """The axis along which the scale and the zero point are given, if they are vectors."""
    bias: Array | None


@dataclass(eq=False)
class PackedConvolution:
    """A convolution along one axis is stored as one along two, of which the first has size 1."""

    weights: PackedLinear
    stride: list[int]
    padding: list[int]
    dilation: list[int]
    output_padding: list[int]
    groups: int


@dataclass(eq=False)
class PackedCell:
    """One direction of one recurrent layer."""

    of_input: PackedLinear
    of_state: PackedLinear
    reduce_range: bool


def _items(stored: Any) -> Any:
    return stored.items if isinstance(stored, Container) else stored


def _array(stored: Any) -> Array:
    return stored.weight().numpy() if isinstance(stored, StoredTensor) else np.array(stored)


def _linear(name: str, weight: Any, bias: Any) -> PackedLinear:
    bias = None if bias is None else _array(bias)
    if not isinstance(weight, Rebuilt):
        return PackedLinear(name, _array(weight), np.array(1.0), np.array(0), None, bias)
    storage, offset, shape, strides, (_, scale, zero_point, *axis) = weight.arguments[:5]
    data = storage.weight.data
    integers = SavedStorage(WeightAttr(data._replace(dtype=INTEGERS_OF[data.dtype])))
    values = _array(StoredTensor(integers, offset, shape, strides))
    scale, zero_point = _array(_items(scale)), _array(_items(zero_point))
    return PackedLinear(name, values, scale, zero_point, axis[0] if axis else None, bias)


def _convolution(name: str, version: Any, first: Any, second: Any) -> PackedConvolution | None:
    if version == "2":
        (settings, weight), (bias,) = _items(first), _items(second)
    elif version == 3:
        settings, (_, weight, bias) = _items(first), _items(second)
    else:
        return None
    count, *numbers = _array(settings).tolist()
    stride, padding, dilation, extra = (numbers[i * count :][:count] for i in range(4))
    weights = _linear(name, weight, bias)
    return PackedConvolution(weights, stride, padding, dilation, extra, numbers[4 * count])


def _read(name: str, stored: Instance) -> Any:
    kind, state = stored.class_name.removeprefix(_CLASSES), stored.pickled[0]
    if kind == "quantized.LinearPackedParamsBase":
        return _linear(name, *state)
    if kind in ("quantized.Conv2dPackedParamsBase", "quantized.Conv3dPackedParamsBase"):
        return _convolution(name, *state)
    if kind == "quantized.EmbeddingPackedParamsBase":
        return _linear(name, _items(state[1])[0], None)
    if kind == "rnn.CellParamsBase" and state[0] in ("quantized_dynamic", "quantized_fp16"):
        of_input, of_state = map(_read, (f"{name}.ih", f"{name}.hh"), _items(state[4]))
        return PackedCell(of_input, of_state, any(_items(state[3])))
    return None


def unpacked(name: str, constant: Tagged) -> Any:
    """The packed weights that a constant holds, or else the constant, which no lowering takes."""
    stored = decode(constant.value) if constant.tag == "stored" else None
    if not (isinstance(stored, Instance) and stored.class_name.startswith(_CLASSES)):
        return constant
    try:
        return _read(name, stored) or constant
    except (AttributeError, LookupError, TypeError, ValueError):  # Another version's layout.
        return constant
