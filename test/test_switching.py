"""The flags in the tables of the page for users of other tools all work."""

import re
import shlex

import numpy as np
import onnx
import pytest

from support.sources import ROOT
from xdsl_nn.tools import _nn_opt

pytest.importorskip("onnxruntime")

PAGE = (ROOT / "docs" / "switching.md").read_text()
ROWS = re.findall(r"\| (?:`(model\.pt2?)` \| )?`(-[^`]*)` \|$", PAGE, re.MULTILINE)
MODEL = """<ir_version: 10, opset_import: ["" : 18]>
g (float[n,4] x) => (float[n,4] y, float[n,4] z) {
  hidden = Relu (x)  y = Neg (hidden)  z = Abs (x)
}
"""


def save_example(name):
    if name == "model.onnx":
        onnx.save(onnx.parser.parse_model(MODEL), name)
        np.savez("inputs.npz", x=np.ones((2, 4), np.float32))
        return
    torch = pytest.importorskip("torch")

    class Model(torch.nn.Module):
        def forward(self, x):
            return x.relu()

    example = (torch.ones(2, 4),)
    torch.save([example], "examples.pt")
    if name == "model.pt":
        torch.jit.trace(Model(), example).save(name)
    else:
        torch.export.save(torch.export.export(Model(), example), name)


def test_every_row_is_found():
    assert len(ROWS) == len(re.findall(r"^\| (?!-|to \||`torch\.onnx)", PAGE, re.MULTILINE))


@pytest.mark.parametrize(("source", "flags"), ROWS)
def test_row(source, flags, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_example(source := source or "model.onnx")
    assert _nn_opt.run([source, "-o", "out.onnx", *shlex.split(flags)]) == 0
    onnx.checker.check_model("out.onnx", full_check=True)
