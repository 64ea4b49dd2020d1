import shutil
import subprocess
from itertools import pairwise
from xml.etree import ElementTree

import pytest
from onnx import TensorProto, helper

from support.sources import ROOT
from xdsl_nn.dialects.diagnostics import OutputDiagnostic
from xdsl_nn.frontends import load
from xdsl_nn.targets import save
from xdsl_nn.targets.dot.graphviz import MOST_RENDERED_NODES
from xdsl_nn.tools import run_passes
from xdsl_nn.tools._nn_opt import run

DEMO = ROOT / "examples" / "accumulate.torchscript"
CASES = sorted(
    path
    for path in (ROOT / "test" / "Inputs").rglob("*")
    if path.suffix in (".torchscript", ".onnxtxt", ".textproto") and "refuse" not in path.name
)

needs_graphviz = pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")


def texts(path):
    return [item.text for item in ElementTree.parse(path).iterfind(".//{*}text")]


def chain(names):
    nodes = [helper.make_node("Relu", [a], [b]) for a, b in pairwise(names)]
    ends = [helper.make_tensor_value_info(names[i], TensorProto.FLOAT, None) for i in (0, -1)]
    return load(helper.make_model(helper.make_graph(nodes, "g", ends[:1], ends[1:])))


@needs_graphviz
def test_names_stay_text(tmp_path):
    names = ['a"]; x [label="', "back\\", "\\N\\G\\l", "<b>&amp;&#65;</b>", "{a|b}", "é模型"]
    save(chain(["x", *names, "two\nlines\0", "y"]), tmp_path / "g.svg")
    assert {f"%{name}" for name in [*names, "two\\nlines\\x00"]} <= set(texts(tmp_path / "g.svg"))


@needs_graphviz
def test_graphviz_reads_the_picture_of_every_case(tmp_path):
    paths = [tmp_path / f"{index}.dot" for index in range(len(CASES))]
    for case, path in zip(CASES, paths):
        save(load(case), path)
    done = subprocess.run(["dot", "-Tplain", *paths], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.count("\nstop\n") == len(CASES) > 100


@needs_graphviz
def test_options_of_dot_apply_to_an_svg_file(tmp_path):
    assert run([str(DEMO), "-t", "dot{depth=0}", "-o", str(tmp_path / "g.svg")]) == 0
    assert "(9 ops inside)" in texts(tmp_path / "g.svg")


@needs_graphviz
@pytest.mark.parametrize(("name", "pipeline"), [("before", ""), ("after", "fix-inplace")])
def test_the_manuals_pictures_are_current(name, pipeline, tmp_path):
    run_passes(module := load(DEMO), pipeline)
    save(module, tmp_path / "g.svg")
    kept = ROOT / "docs" / "images" / f"{name}.svg"
    assert sorted(texts(kept)) == sorted(texts(tmp_path / "g.svg")), "run `make docs`"


def test_without_graphviz(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(OutputDiagnostic, match="needs Graphviz"):
        save(load(DEMO), tmp_path / "g.svg")
    save(load(DEMO), tmp_path / "g.dot")
    assert [path.name for path in tmp_path.iterdir()] == ["g.dot"]


def test_a_huge_graph_is_not_laid_out(tmp_path):
    module = chain([f"v{index}" for index in range(MOST_RENDERED_NODES)])
    with pytest.raises(OutputDiagnostic, match="too many to lay out"):
        save(module, tmp_path / "g.svg")
