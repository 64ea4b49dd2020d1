import pytest

from support import models
from support.onnx_runs import apply, parse_mlir, read, same, session
from xdsl_nn.targets.mlir import write_mlir
from xdsl_nn.targets.onnx.writer import write_model


@pytest.mark.models
@pytest.mark.parametrize("name", models.ONNX_MODELS)
def test_same_outputs(name, tmp_path):
    pytest.importorskip("onnxruntime")
    source, text, out = models.path(name), tmp_path / "m.mlir", tmp_path / "m.onnx"

    def outputs(path):
        runner = session(path)
        return [runner.run(None, feed) for feed in models.feeds(name)]

    expected = outputs(source)
    write_mlir(read(source), text)
    for module in (parse_mlir(text.read_text(), str(text)), apply(read(source), "lift-constants")):
        write_model(module, out)
        assert same(outputs(out), expected)
