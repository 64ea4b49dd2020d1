"""Imports point one way, an underscore hides a name from other packages,
and heavy packages load only where they are needed."""

import ast
import subprocess
import sys
from collections import Counter
from graphlib import CycleError, TopologicalSorter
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
# xDSL's `canonicalize` asks each op for its patterns, so the dialect has to name them.
UPWARDS = ("xdsl_nn.dialects.core", "xdsl_nn.transforms.simplify.canonical.PATTERNS")


def nodes_that_run(node):
    """Like `ast.walk`, without what only a type checker reads."""
    yield node
    if not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from nodes_that_run(child)


def imports(source, package, walk=ast.walk):
    """The line, full name and relativeness of each import, those in functions included."""
    for node in walk(ast.parse(source)):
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
            if (package, full_name := resolve_name(name, package)) != UPWARDS:
                yield node.lineno, full_name, name.startswith(".")


def is_hidden_from(package, name):
    """Whether `name` has a part with an underscore whose own package does not hold `package`."""
    parts, own = name.split("."), package.split(".")
    return any(part[0] == "_" and own[:depth] != parts[:depth] for depth, part in enumerate(parts))


def violations(source, package):
    folder = package.split(".")[1]
    for line, name, is_relative in imports(source, package):
        root, other, *_ = *name.split("."), ""
        points_down = is_relative and other in (folder, *BELOW[folder])
        if root == "xdsl_nn" and (not points_down or is_hidden_from(package, name)):
            yield line, name


def sources():
    """The name, text and package of each module."""
    for name, path in modules().items():
        package = name if path.name == "__init__.py" else name.rpartition(".")[0]
        yield name, path.read_text(), package


def require_no_circle(sources):
    graph = {}
    for name, source, package in sources:
        imported = [found for _, found, _ in imports(source, package, nodes_that_run)]
        graph[name] = {n if n in modules() else n.rpartition(".")[0] for n in imported}
    TopologicalSorter(graph).prepare()


def test_imports_point_down_are_relative_and_respect_underscores():
    found = [(name, *fault) for name, *source in sources() for fault in violations(*source)]
    assert found == []


def test_imports_run_in_no_circle():
    require_no_circle(sources())


def test_a_circle_through_a_function_is_found():
    back = (
        "xdsl_nn.dialects.core.types",
        "def f():\n    from ..nn import NN",
        "xdsl_nn.dialects.core",
    )
    with pytest.raises(CycleError):
        require_no_circle([*sources(), back])


def test_no_two_classes_share_a_name():
    names = Counter(
        node.name.lstrip("_")
        for _, source, _ in sources()
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.ClassDef)
    )
    assert [name for name, count in names.items() if count > 1] == []


@pytest.mark.parametrize(
    "source",
    [
        "from ..targets import save",
        "def f():\n    from .. import tools",
        "import_module('..frontends.onnx', __package__)",
        "from xdsl_nn.dialects import nn",
        "from ..dialects.core._syntax import print_types",
        "from .simplify import _cse",
        "from ..dialects.editing import _LARGE_GRAPH_OBJECTS",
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
