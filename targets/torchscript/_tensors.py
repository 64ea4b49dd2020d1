"""Tensors as graph text shows them: rounded if they are small, and otherwise not at all."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

from ...dialects.core.dtypes import DTYPES
from ...dialects.core.weights import PACKED_DTYPES, unpack
from ...dialects.nn import WeightAttr

_MOST_SHOWN = 10


def _elements(weight: WeightAttr) -> Sequence[Any]:
    dtype = "u8" if weight.data.dtype == "bool" else weight.data.dtype  # Shown as 0 and 1.
    if dtype in PACKED_DTYPES:
        return unpack(dtype, weight.read())
    return weight.numpy().ravel().tolist()


def _matrix(values: Sequence[float], columns: int, indent: str = "") -> str:
    """The values in one common format, after their scale. A space stands for each line end."""
    sizes = [abs(value) for value in values if math.isfinite(value)] or [0]
    low, high = (math.floor(math.log10(x)) + 1 if x else 1 for x in (min(sizes), max(sizes)))
    scale = 1.0
    if all(size == math.ceil(size) for size in sizes):
        style = "11.4e" if high > 9 else f"{high + 1}g"
    elif high - low > 4:
        style = f"{11 + (max(abs(high), abs(low)) > 99)}.4e"
    elif high > 5 or high < 0:
        style, scale = "7.4f", max(10.0 ** (high - 1), 1e-308)
    else:
        style = f"{max(high + 6, 7)}.4f"
    cells = [format(value / scale, style) for value in values]
    rows = [" ".join(cells[start : start + columns]) for start in range(0, len(cells), columns)]
    if scale == 1:
        return f" {indent}".join(rows)
    return f"{repr(scale).removesuffix('.0')} * {indent}" + f"  {indent}".join(rows)


def tensor_text(weight: WeightAttr) -> str:
    dtype, shape, _ = weight.data
    name = DTYPES[dtype].torch_text
    if weight.size > _MOST_SHOWN or name is None or dtype.startswith(("q", "c32")):
        return "<Tensor>"
    values = _elements(weight)
    if len(values) == 1:
        value = values[0]
        if isinstance(value, complex):
            return f"{{({value.real:g},{value.imag:g})}}"
        return f"{{{value}}}" if isinstance(value, int) else f"{{{value:g}}}"
    values = [value.real for value in values]
    footer = f"[ CPU{name}Type{{{','.join(map(str, shape))}}} ]"
    if not values:
        return footer
    if len(shape) <= 2:
        return f"{_matrix(values, math.prod(shape[-1:]))} {footer}"
    text = ""
    strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape) - 2)]
    for backwards in itertools.product(*map(range, reversed(shape[:-2]))):
        index = backwards[::-1]
        start = sum(i * stride for i, stride in zip(index, strides))
        matrix = _matrix(values[start : start + strides[-1]], shape[-1], " ")
        label = ",".join(str(i + 1) for i in index)
        text += f"({label},.,.) =  {matrix}  "
    return text[:-1] + footer
