"""Which passes of a pipeline are told the types of the source's inputs."""

import pytest

from xdsl_nn.frontends import load
from xdsl_nn.tools._pipeline import parse_passes, with_input_types

TORCH = "graph(%x : Tensor):\n  return (%x)\n"
ONNX = '<ir_version: 10, opset_import: ["" : 18]>\ng (float[n] x) => (y) { y = Neg (x) }'
EXPORT = "convert-torch-to-onnx"


@pytest.mark.parametrize(
    ("source", "pipeline", "item", "told"),
    [
        (TORCH, f"nn-optimize,{EXPORT},nn-optimize", "x:f32[2]", [True, True, False]),
        (TORCH, f"{EXPORT},nn-optimize", "x:f32[n,n]", [True, True]),
        (TORCH, EXPORT + '{input-types="x:f32"},nn-optimize', "x:f32[2]", [False, True]),
        (ONNX, f"{EXPORT},nn-optimize", "x:f32[2]", [True, True]),
    ],
)
def test_the_types_end_with_the_export(source, pipeline, item, told):
    passes = with_input_types(parse_passes(pipeline), (item,), load(source))
    assert [step.input_types == (item,) for step in passes] == told
