"""Models as people really have them: odd names, custom operators, a GPU, a download cache."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import pytest

pytest.importorskip("torch")
pytest.importorskip("onnxruntime")

import torch

from support.saved_models import reloaded, rewritten
from xdsl_nn.dialects import nn
from xdsl_nn.dialects.editing import ops_under, retype
from xdsl_nn.frontends import load
from xdsl_nn.targets import save
from xdsl_nn.tools import _nn_opt, check

pytestmark = pytest.mark.filterwarnings("ignore")
X = torch.tensor([[1.0, -2.0, 3.0]])


class Named(torch.nn.Module):
    def __init__(self, names):
        super().__init__()
        self.layers = torch.nn.ModuleDict({name: torch.nn.Linear(3, 3) for name in names})

    def forward(self, x):
        for layer in self.layers.values():
            x = layer(x)
        return x


@pytest.mark.parametrize("pipeline", ["nn-optimize", "nn-freeze", "convert-torch-to-onnx"])
def test_submodules_with_any_name(pipeline):
    names = ["fc (3x3)", "a, b", "x : y", "%z = #1", "a]b[", "1st", "a/b"]
    assert check(torch.jit.script(Named(names)), pipeline, inputs=[(X,)]).complete


class Query(NamedTuple):
    value: torch.Tensor


class Key(NamedTuple):
    value: torch.Tensor


def repeated(key: Key, times: int, step: int):
    for _ in range(times):
        key = Key(key.value + step)
    return key


class Records(torch.nn.Module):
    def forward(self, x, range: int = 2, range0: int = 0, str: float = 1.0):
        keys = [Key(x)]
        return Query(x), keys[0], repeated(Key(x * str), range, range0), keys


@pytest.mark.parametrize("pipeline", ["", "nn-optimize", "nn-freeze,fix-inplace,cse"])
def test_argument_names_and_named_tuples_are_kept(pipeline, tmp_path):
    original = reloaded(torch.jit.script(Records()))
    save(load(original), tmp_path / "m.mlir")
    model = rewritten(tmp_path / "m.mlir", pipeline)
    *records, keys = model(X, range=3, range0=5, str=2.0)
    assert [type(r).__name__ for r in (*records, *keys)] == ["Query", "Key", "Key", "Key"]
    assert torch.equal(records[2].value, X * 2 + 15)


class Scaled(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.mean = torch.nn.Linear(3, 3), torch.ones(3)

    def forward(self, x):
        return self.layer((x - self.mean) / 255)


def test_a_model_that_was_traced_on_a_gpu(tmp_path):
    module = load(torch.jit.trace(Scaled(), X))
    constants = [op for op in ops_under(module) if isinstance(op, nn.ConstantOp)]
    (mean,) = [op.result for op in constants if getattr(op.value, "size", 0) == 3]
    retype({mean: type(mean.type)(mean.type.data._replace(device="cuda:0"))})
    save(module, tmp_path / "gpu.pt")

    assert b"cuda:0" in zipfile.ZipFile(tmp_path / "gpu.pt").read("archive/constants.pkl")
    constants = [op for op in ops_under(load(tmp_path / "gpu.pt")) if isinstance(op, nn.ConstantOp)]
    tensors = [op for op in constants if isinstance(op.value, nn.WeightAttr)]
    assert {op.value.size: op.result.type.data.device for op in tensors} == {3: "cuda:0", 1: None}
    assert check(tmp_path / "gpu.pt", "nn-optimize", inputs=[(X,)]).complete


OPERATOR = """
import torch
from xdsl_nn.transforms.torch_to_onnx import lowering

library = torch.library.Library("mine", "DEF")
library.define("twice(Tensor x) -> Tensor")
library.impl("twice", lambda x: x * 2, "CompositeExplicitAutograd")
lowering("mine::twice")(lambda g, x: x + x)
if __name__ == "__main__":
    torch.jit.trace(lambda x: torch.ops.mine.twice(x), torch.ones(2)).save("m.pt")
"""


def nn_opt(*arguments, cwd, **environment):
    command = [Path(sys.executable).with_name("nn-opt"), *arguments]
    done = subprocess.run(command, cwd=cwd, capture_output=True, env=os.environ | environment)
    return done.returncode, done.stderr.decode()


def test_import_loads_operators_and_lowerings(tmp_path):
    (tmp_path / "my_ops.py").write_text(OPERATOR)
    subprocess.run([sys.executable, "my_ops.py"], cwd=tmp_path, check=True)
    export = "m.pt", "-p", "convert-torch-to-onnx", "--input-types", "f32[2]", "-o", "m.onnx"
    status, said = nn_opt(*export, cwd=tmp_path)
    assert status == 1 and "--import MODULE" in said
    status, said = nn_opt(*export, "--import", "my_ops", "--check", cwd=tmp_path)
    assert status == 0 and said.startswith("check passed"), said


def test_an_imported_file_finds_the_modules_beside_it(tmp_path):
    (folder := tmp_path / "ops").mkdir()
    (folder / "neighbour.py").write_text("import sys; print('found', file=sys.stderr)")
    (folder / "mine.py").write_text("import neighbour")
    (tmp_path / "m.torchscript").write_text("graph(%x : Tensor):\n  return (%x)\n")
    assert nn_opt("m.torchscript", "--import", "ops/mine.py", cwd=tmp_path) == (0, "found\n")


@pytest.mark.parametrize("name", ["no_such_module", "no_such_file.py", "no_such_library.so"])
def test_what_cannot_be_imported(name, capfd, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    assert _nn_opt.run(["--import", name]) == 1
    assert capfd.readouterr().err.startswith(f"{name}: error: cannot import this: ")


def model_with_data(path):
    model = onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["" : 18]>'
        "g (float[512] x) => (float[512] y) { y = Add (x, w) }"
    )
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(512, "f"), "w"))
    onnx.save(model, path, save_as_external_data=True, location=f"{path.name}.data")


def test_a_name_that_is_too_long_for_its_data_file(tmp_path, capfd):
    model_with_data(tmp_path / "m.onnx")
    assert _nn_opt.run([str(tmp_path / "m.onnx"), "-o", str(tmp_path / f"{'a' * 248}.onnx")]) == 1
    assert "error: cannot write: " in capfd.readouterr().err


def test_a_download_cache(tmp_path):
    (blobs := tmp_path / "blobs").mkdir()
    (snapshot := tmp_path / "snapshot").mkdir()
    model_with_data(snapshot / "m.onnx")
    for number, file in enumerate(list(snapshot.iterdir())):
        file.symlink_to(file.rename(blobs / str(number)))
    before = {blob: blob.read_bytes() for blob in blobs.iterdir()}
    model = str(snapshot / "m.onnx")
    assert _nn_opt.run([model, "-p", "nn-optimize", "--check", "-o", model]) == 0
    assert {blob: blob.read_bytes() for blob in blobs.iterdir()} == before
    assert check(model, "").complete


@pytest.mark.parametrize("suffix", [".onnx", ".pt"])
def test_paths_in_a_c_locale(tmp_path, suffix):
    (folder := tmp_path / "größe").mkdir()
    source, flags = folder / f"é{suffix}", ["--check", "--check-input-types", "f32[512]"]
    if suffix == ".pt":
        torch.jit.script(torch.nn.Linear(512, 2)).save(source)
    else:
        model_with_data(source)
    plain = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    status, said = nn_opt(source, *flags, "-o", folder / f"ü{suffix}", cwd=tmp_path, **plain)
    assert status == 0 and said.startswith("check passed"), said
    assert check(folder / f"ü{suffix}", "", input_types="f32[512]").complete
