"""`load` finds the format from the content, whatever the source is."""

import onnx
import pytest

from xdsl_nn.dialects.diagnostics import InputDiagnostic
from xdsl_nn.dialects.editing import ops_under
from xdsl_nn.frontends import load
from xdsl_nn.targets import save
from xdsl_nn.targets.mlir import mlir_text

GRAPH = "graph(%x : Tensor):\n  %y : Tensor = aten::relu(%x)\n  return (%y)\n"
ONNX = '<ir_version: 10, opset_import: ["" : 18]> g (float[2] x) => (float[2] y) { y = Relu(x) }'


def kinds(module):
    return [op.kind for op in ops_under(module) if op.name == "nn.op"]


@pytest.mark.parametrize(
    ("text", "extension"),
    [
        (GRAPH, "torchscript"),
        (GRAPH, "mlir"),
        *((ONNX, e) for e in ("onnx", "onnxtxt", "textproto")),
    ],
    ids=lambda value: value[:11],
)
def test_content_decides(tmp_path, text, extension):
    module = load(text)
    path = tmp_path / f"model.{extension}"
    save(module, path)
    assert kinds(load(path)) == kinds(load(str(path))) == kinds(module) != []
    assert kinds(load(path.read_bytes())) == kinds(module)
    for misleading in ("model", "other.pt", "other.mlir"):
        path = path.rename(tmp_path / misleading)
        assert kinds(load(path)) == kinds(module)


def test_model_proto():
    assert kinds(load(onnx.parser.parse_model(ONNX))) == ["onnx::Relu"]


def test_torchscript_objects(tmp_path):
    torch = pytest.importorskip("torch")
    function = torch.jit.CompilationUnit("def f(x):\n  return x.relu()\n").f
    traced = torch.jit.trace(torch.nn.ReLU(), torch.ones(1))
    traced.save(tmp_path / "archive.torchscript")
    for source in (function, function.graph, traced, tmp_path / "archive.torchscript"):
        assert kinds(load(source)) == ["aten::relu"]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (3, "cannot load an object of type int"),
        (b"\0\1", "cannot tell the format"),
        ("two lines\nof prose", "cannot tell the format"),
        ("absent.onnx", "No such file"),
        ("nn.func @f() {\n  nn.yield\n}", "<text>:1:1: error: nn.func: a function must end"),
    ],
)
def test_refusals(source, message):
    with pytest.raises(InputDiagnostic, match=message):
        load(source)


def written(tmp_path, extension):
    path = tmp_path / f"model.{extension}"
    save(load(GRAPH if extension in ("torchscript", "mlir") else ONNX), path)
    return path


TEXT_FORMATS = ["torchscript", "mlir", "onnxtxt", "textproto"]


@pytest.mark.parametrize("codec", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
@pytest.mark.parametrize("extension", TEXT_FORMATS)
def test_a_byte_order_mark_names_the_codec(tmp_path, extension, codec):
    path = written(tmp_path, extension)
    clean = mlir_text(load(path))
    path.write_bytes(("\ufeff" + path.read_text().replace("\n", "\r\n")).encode(codec))
    assert mlir_text(load(path)) == clean


@pytest.mark.parametrize("extension", TEXT_FORMATS)
def test_text_that_cannot_be_decoded(tmp_path, extension):
    path = written(tmp_path, extension)
    text = path.read_text()
    path.write_bytes(f"\ufeff\n\u010a\n\ud800 {text}".encode("utf-16-le", "surrogatepass"))
    with pytest.raises(InputDiagnostic, match=f"{extension}:3:1: error: this is not UTF-16-LE"):
        load(path)


def test_no_codec_is_guessed(tmp_path):
    (tmp_path / "g.torchscript").write_bytes(GRAPH.encode("utf-16-le"))
    with pytest.raises(InputDiagnostic, match="UTF-16 without a byte-order mark"):
        load(tmp_path / "g.torchscript")
    with pytest.raises(InputDiagnostic, match="<bytes>:2:1: error: this is not UTF-8 text"):
        load(f"\n# Größe\n{ONNX}".encode("latin-1"))
