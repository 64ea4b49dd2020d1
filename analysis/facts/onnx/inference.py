"""onnx's own type and shape inference, asked about one node at a time."""

from __future__ import annotations

from xdsl.ir import Attribute

from ....dialects.core import types
from ....dialects.core.types import Dim
from ....dialects.formats.onnx.attributes import attribute_to_proto
from ....dialects.formats.onnx.protos import Malformed
from ....dialects.formats.onnx.tensors import weight_to_proto
from ....dialects.formats.onnx.types import type_from_proto, type_to_proto
from ....dialects.nn import WeightAttr
from ....dialects.schemas.kinds import onnx_kinds
from ..contents import MOST_DIMS
from ..lattice import map_sizes
from .node import OnnxNode

TRUSTED = onnx_kinds("""
    AffineGrid Col2Im Det GridSample Multinomial NonMaxSuppression OneHot RoiAlign STFT Unique
    BlackmanWindow HammingWindow HannWindow NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss
""")
"""The operators without a rule of ours on which onnx's inference agrees with onnxruntime."""


class Rejected(Exception):
    """onnx finds fault with a node."""


def ask_onnx(node: OnnxNode) -> list[Attribute]:
    """The types that onnx gives the results of a standard operator, true or not."""
    import onnx

    name = node.kind.removeprefix("onnx::")
    if not onnx.defs.has(name, node.opset):
        raise Rejected(f"opset {node.opset} has no operator {name}")
    schema = onnx.defs.get_schema(name, node.opset)
    aliases: dict[Dim, Dim] = {}

    def alias(dim: Dim) -> Dim:
        """To onnx, an expression is a name like any other."""
        return aliases.setdefault(dim, f"s{len(aliases)}") if isinstance(dim, str) else dim

    inputs = [f"in{index}" if node.has(index) else "" for index in range(len(node.operands))]
    outputs = [f"out{index}" for index in range(node.result_count)]
    given = [(key, *fact) for key, fact in zip(inputs, node.operands) if key]
    try:
        proto = onnx.NodeProto(op_type=name, input=inputs, output=outputs)
        proto.attribute.extend(attribute_to_proto(*entry) for entry in node.attrs.items())
        # Some releases of onnx infer with another default than their schema's, as 1.22 does STFT.
        defaults = (entry.default_value for entry in schema.attributes.values())
        proto.attribute.extend(x for x in defaults if x.name and x.name not in node.attrs)
        found = onnx.shape_inference.infer_node_outputs(
            schema,
            proto,
            {key: type_to_proto(map_sizes(known, alias)) for key, known, _ in given},
            {
                key: weight_to_proto(content, key)
                for key, _, content in given
                if type(content) is WeightAttr and content.size <= MOST_DIMS
            },
            opset_imports=[onnx.helper.make_opsetid("", node.opset)],
        )
    except (
        *(onnx.shape_inference.InferenceError, onnx.checker.ValidationError),
        *(Malformed, ValueError, RuntimeError, IndexError),
    ) as error:
        reason = str(error).strip().partition("\n")[0]
        raise Rejected(f"ONNX's {name} does not take these operands: {reason}") from None
    originals = {stand_in: dim for dim, stand_in in aliases.items()}

    def original(dim: Dim) -> Dim:
        return dim if type(dim) is int and dim >= 0 else originals.get(dim)

    return [
        map_sizes(type_from_proto(found[key]), original) if key in found else types.UNKNOWN
        for key in outputs
    ]
