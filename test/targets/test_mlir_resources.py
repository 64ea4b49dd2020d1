"""The data of a `dense_resource` is written with the text, and read with it."""

from xdsl_nn.frontends import load
from xdsl_nn.targets import save
from xdsl_nn.targets.mlir import mlir_text

BLOB = "0x040000000000803F000080FF"
TEXT = f"""
func.func @main() -> (tensor<2xf32>, tensor<2xf32>) {{
  %a = arith.constant dense_resource<pair> : tensor<2xf32>
  %b = arith.constant dense_resource<pair> : tensor<2xf32>
  func.return %a, %b : tensor<2xf32>, tensor<2xf32>
}}
{{-# dialect_resources: {{ builtin: {{ pair: "{BLOB}" }} }} #-}}
"""


def test_resources_outlast_trips_in_one_process(tmp_path):
    path = tmp_path / "model.mlir"
    path.write_text(TEXT)
    for _ in range(3):
        module = load(path)
        first, second, _ = module.body.block.first_op.body.block.ops
        assert first.value == second.value
        save(module, path)
        assert f'{first.value.resource_handle.data}: "{BLOB}"' in path.read_text()


def test_resources_are_left_out_for_a_terminal(tmp_path):
    (tmp_path / "model.mlir").write_text(TEXT)
    module = load(tmp_path / "model.mlir")
    assert BLOB in mlir_text(module)
    assert BLOB not in mlir_text(module, elide=True)
    assert "resources is left out" in mlir_text(module, elide=True)
