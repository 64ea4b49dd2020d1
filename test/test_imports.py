"""Imports point one way, and heavy packages load only where they are needed."""

import ast
import subprocess
import sys
from importlib.util import resolve_name

import pytest

from support.sources import FOLDERS, ROOT, modules

BELOW = {
    "dialects": (),
    "analysis": ("dialects",),
    **dict.fromkeys(("transforms", "frontends", "targets"), ("analysis", "dialects")),
    "tools": FOLDERS,
}
HEAVY = {"torch", "onnx", "onnxruntime", "numpy", "google"}


def imports(source, package):
    """The line, full name and relativeness of each import, those in functions included."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            written = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            start = "." * node.level + (f"{node.module}." if node.module else "")
            written = [start + alias.name for alias in node.names]
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith("import_module"):
            written = [item.value for item in node.args[:1] if isinstance(item, ast.Constant)]
        else:
            continue
        for name in written:
            yield node.lineno, resolve_name(name, package), name.startswith(".")


def violations(source, package):
    folder = package.split(".")[1]
    for line, name, is_relative in imports(source, package):
        root, other, *_ = *name.split("."), ""
        if root == "xdsl_nn" and not (is_relative and other in (folder, *BELOW[folder])):
            yield line, name


def test_imports_point_down_and_are_relative():
    found = []
    for name, path in modules().items():
        package = name if path.name == "__init__.py" else name.rpartition(".")[0]
        found += [(name, *fault) for fault in violations(path.read_text(), package)]
    assert found == []


@pytest.mark.parametrize(
    "source",
    [
        "from ..targets import save",
        "def f():\n    from .. import tools",
        "import_module('..frontends.onnx', __package__)",
        "from xdsl_nn.dialects import nn",
    ],
)
def test_the_rule_finds_a_violation(source):
    assert list(violations(source, "xdsl_nn.transforms"))


def test_graph_text_needs_no_heavy_package(tmp_path):
    pipeline = "hoist-clones,inline-calls,fix-inplace,nn-simplify,lift-constants,nn-optimize"
    program = f"""
import sys
from xdsl_nn.tools._nn_opt import run

for name in ("m.torchscript", "m.mlir", "m.dot"):
    assert run([sys.argv[1], "-p", "{pipeline},canonicalize-names", "-o", name, "--stats"]) == 0
assert run(["m.mlir", "-p", "canonicalize,cse,dce", "-o", "m.torchscript"]) == 0
print(*{{name.partition(".")[0] for name in sys.modules}})
"""
    command = [sys.executable, "-c", program, ROOT / "examples" / "accumulate.torchscript"]
    loaded = set(subprocess.check_output(command, cwd=tmp_path, text=True).split())
    assert "xdsl_nn" in loaded and not loaded & HEAVY
