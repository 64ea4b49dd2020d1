"""The types of the ONNX operators that the lowerings emit, as the onnx package infers them."""

from collections.abc import Hashable, Mapping, Sequence
from functools import cache
from typing import Any

import onnx
from xdsl.ir import Attribute

from ...dialects.core import types
from ...dialects.core.dtypes import BY_ONNX_CODE, DTYPES
from ...dialects.nn import WeightAttr
from ._kernels import OPSET
from ._tensor import Refusal, Tensor

_MOST_READ = 32
"""Constants up to this size may be shapes or axes, and inference is given their values."""
_Input = tuple[str, tuple[types.Dim, ...] | None, WeightAttr | None] | None


@cache
def _schema(kind: str) -> onnx.defs.OpSchema:
    if not onnx.defs.has(kind, OPSET):
        raise Refusal(f"opset {OPSET} has no operator {kind}")
    return onnx.defs.get_schema(kind, OPSET)


def _tensor_proto(weight: WeightAttr) -> onnx.TensorProto:
    dtype, shape, _ = weight.data
    return onnx.TensorProto(data_type=DTYPES[dtype].onnx, dims=shape, raw_data=bytes(weight.read()))


def _dim(dim: onnx.TensorShapeProto.Dimension) -> types.Dim:
    return dim.dim_value if dim.HasField("dim_value") else dim.dim_param or None


def _type(proto: onnx.TypeProto | None) -> Attribute:
    if proto is None or not proto.tensor_type.elem_type:
        return types.UNKNOWN
    found = proto.tensor_type
    shape = tuple(map(_dim, found.shape.dim)) if found.HasField("shape") else None
    return types.tensor(BY_ONNX_CODE[found.elem_type].name, shape)


def _infer(
    kind: str, inputs: Sequence[_Input], attrs: Mapping[str, Any], count: int
) -> list[Attribute]:
    names = ["" if item is None else f"in{index}" for index, item in enumerate(inputs)]
    outputs = [f"out{index}" for index in range(count)]
    node = onnx.NodeProto(op_type=kind, input=names, output=outputs)
    for name, value in attrs.items():
        plain = _tensor_proto(value) if isinstance(value, WeightAttr) else value
        node.attribute.append(onnx.helper.make_attribute(name, plain))
    given = {name: item for name, item in zip(names, inputs) if item is not None}
    input_types = {
        name: onnx.helper.make_tensor_type_proto(DTYPES[dtype].onnx or 0, shape)
        for name, (dtype, shape, _) in given.items()
    }
    data = {name: _tensor_proto(item[2]) for name, item in given.items() if item[2] is not None}
    try:
        found = onnx.shape_inference.infer_node_outputs(_schema(kind), node, input_types, data)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as error:
        reason = str(error).strip().partition("\n")[0]
        raise Refusal(f"ONNX's {kind} does not take these operands: {reason}") from None
    return [_type(found.get(name)) for name in outputs]


def _described(tensor: Tensor | None) -> _Input:
    if tensor is None:
        return None
    weight = tensor.weight if tensor.dtype == "i64" else None
    return tensor.dtype, tensor.shape, weight if weight and weight.size <= _MOST_READ else None


class Inference:
    """Remembers its answers, since a model applies few operators to few types."""

    def __init__(self) -> None:
        self._known: dict[Hashable, list[Attribute]] = {}

    def result_types(
        self,
        kind: str,
        inputs: Sequence[Tensor | None],
        attrs: Mapping[str, Any],
        attrs_key: Hashable,
        count: int,
    ) -> list[Attribute]:
        described = tuple(map(_described, inputs))
        key = kind, described, attrs_key, count
        if key not in self._known:
            self._known[key] = _infer(kind, described, attrs, count)
        return self._known[key]
