"""onnx's own type and shape inference, asked about one node at a time."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any, cast

from xdsl.ir import Attribute

from ....dialects.core import types
from ....dialects.core.literals import LiteralAttr
from ....dialects.core.operator_op import Operator
from ....dialects.core.types import Dim
from ....dialects.formats.onnx.attributes import attribute_to_proto
from ....dialects.formats.onnx.tensors import weight_to_proto
from ....dialects.formats.onnx.types import type_from_proto, type_to_proto
from ....dialects.nn import AnyTensorType, OperatorOp, WeightAttr
from ..contents import MOST_DIMS, Fact
from ..lattice import map_tensors, without_shapes

if TYPE_CHECKING:
    import onnx


_DOMAINS = {"onnx": "", "ai.onnx.ml": "ai.onnx.ml"}
_READ_FLOATS = frozenset(("onnx::Resize", "onnx::Upsample", "onnx::Range", "onnx::OneHot"))
_IGNORE_CONTENTS = frozenset(
    f"onnx::{name}"
    for name in ("Add", "Sub", "Mul", "Div", "Equal", "Where", "Cast", "Concat", "Gather")
)


def node_proto(
    operator: Operator, attrs: Mapping[str, Any], inputs: Sequence[str], outputs: Sequence[str]
) -> tuple[onnx.defs.OpSchema, onnx.NodeProto]:
    import onnx

    prefix, _, name = operator.kind.rpartition("::")
    schema = onnx.defs.get_schema(name, operator.opset or 0, _DOMAINS[prefix])
    node = onnx.NodeProto(op_type=name, domain=schema.domain, input=inputs, output=outputs)
    node.attribute.extend(attribute_to_proto(key, value) for key, value in attrs.items())
    return schema, node


def _type_of(proto: onnx.TypeProto | None) -> Attribute:
    found = types.UNKNOWN if proto is None else type_from_proto(proto)
    if isinstance(found, types.TensorType):
        shape = found.shape and tuple(None if type(d) is int and d < 0 else d for d in found.shape)
        return types.tensor(found.dtype, shape)
    # The items of a sequence may differ in shape, which onnx does not always allow for.
    return without_shapes(found) if isinstance(found, types.SequenceType) else types.UNKNOWN


def _type_proto(known: Attribute) -> onnx.TypeProto:
    if getattr(known, "dtype", "") is None or known is types.UNKNOWN:
        raise ValueError("the type is not known")
    return type_to_proto(known)


@lru_cache(maxsize=1 << 12)
def _ask_onnx(
    operator: Operator,
    attrs: LiteralAttr | None,
    operands: tuple[Hashable, ...],
    present: tuple[bool, ...],
) -> tuple[Attribute, ...] | None:
    """An operand is None if omitted, a weight, a dtype and a shape, or another type."""
    import onnx

    inputs = ["" if operand is None else f"in{index}" for index, operand in enumerate(operands)]
    outputs = [f"out{index}" if wanted else "" for index, wanted in enumerate(present)]
    given: dict[str, onnx.TypeProto] = {}
    data: dict[str, onnx.TensorProto] = {}
    try:
        for name, operand in zip(inputs, cast("tuple[Any, ...]", operands)):
            if type(operand) is WeightAttr:
                given[name], data[name] = _type_proto(operand.type), weight_to_proto(operand, name)
            elif operand is not None:
                known = operand if isinstance(operand, Attribute) else types.tensor(*operand)
                given[name] = _type_proto(known)
        schema, node = node_proto(operator, {} if attrs is None else attrs.data, inputs, outputs)
        opsets = [onnx.helper.make_opsetid(schema.domain, operator.opset or 0)]
        found = onnx.shape_inference.infer_node_outputs(schema, node, given, data, None, opsets)
    except Exception as error:  # onnx raises unrelated types for nodes that it rejects.
        return () if "[ShapeInferenceError]" in str(error) else None
    return tuple(_type_of(found.get(name)) for name in outputs)


def _has_disputed_sizes(attrs: Mapping[str, Any]) -> bool:
    """Whether onnxruntime and onnx may count the windows of a pool or convolution differently."""
    pads_itself = attrs.get("auto_pad", "NOTSET") != "NOTSET"
    is_dilated = any(step != 1 for step in attrs.get("dilations", ()))
    if attrs.get("ceil_mode") or attrs.get("output_shape"):
        return True
    return pads_itself and (is_dilated or "output_padding" in attrs)


def infer_types(op: OperatorOp, operands: Sequence[Fact]) -> Sequence[Attribute] | None:
    """The types of the results; none at all if the shapes do not fit.

    Named sizes are numbered first, so that nodes that differ only in them share an answer.
    """
    operator = op.operator.data
    if operator.kind.partition("::")[0] not in _DOMAINS:
        return None
    numbers: dict[Dim, str] = {}
    reads = () if operator.kind in _IGNORE_CONTENTS else ("i64", "i32")
    key: list[Hashable] = []
    for known, content in operands:
        is_short = type(content) is WeightAttr and content.size <= MOST_DIMS
        if is_short and (content.data.dtype in reads or operator.kind in _READ_FLOATS):
            key.append(content)
            continue
        if type(known) is not types.TensorType:
            key.append(None if type(known) is types.NoneType else without_shapes(known))
            continue
        dtype, shape = known.data[:2]
        if shape and str in map(type, shape):
            shape = tuple(
                numbers.setdefault(d, f"s{len(numbers)}") if type(d) is str else d for d in shape
            )
        key.append((dtype, shape))
    present = tuple(type(result.type) is not types.NoneType for result in op.results)
    attrs = cast("LiteralAttr | None", op.properties.get("entries"))
    found = _ask_onnx(operator, attrs, tuple(key), present)
    if found is None:
        return None
    names: dict[Dim, Dim] = {number: name for name, number in numbers.items()}
    exact = 2 if attrs is not None and _has_disputed_sizes(attrs.data) else None

    def rename(tensor: AnyTensorType) -> Attribute:
        if not tensor.shape:
            return tensor
        shape = tuple(names.get(dim) if type(dim) is str else dim for dim in tensor.shape[:exact])
        return types.tensor(tensor.dtype, shape + (None,) * (len(tensor.shape) - len(shape)))

    return [map_tensors(known, rename) for known in found]
