"""At the limits of nesting, no pass, printer or parser runs out of stack."""

import pytest

from xdsl_nn.dialects.core.limits import MAX_DEPTH
from xdsl_nn.dialects.diagnostics import InputDiagnostic
from xdsl_nn.dialects.formats.onnx.protos import MOST_NESTED_GRAPHS
from xdsl_nn.frontends import load
from xdsl_nn.tools import _nn_opt, check
from xdsl_nn.tools.universe import UNIVERSE

EXPORT = "convert-torch-to-onnx"
EDITS = {
    "torchscript": ["extract-graph{outputs=r0}"],
    "onnxtxt": [
        *("extract-graph{outputs=r0}", "freeze-initializers", "convert-to-float16"),
        'resize-inputs{inputs="x:[3,2]"}',
    ],
}
"""These need options, or take only one format."""
_EDIT_NAMES = tuple(edit.partition("{")[0] for edit in EDITS["onnxtxt"])
PASSES = [name for name in UNIVERSE.all_passes if not name.startswith(("convert-", *_EDIT_NAMES))]
PASSES += ["convert-nn-to-func,convert-func-to-nn", "cse", "dce", "canonicalize"]
TYPES = ("--input-types", "x:f32[2,2]")


def torchscript(forms, depth):
    """A write through a view, under `depth` branches or loops. Each has a condition of its own."""
    lines, ends = [], []
    for level in range(depth):
        if forms[level % len(forms)] == "i":
            lines += [
                f"%k{level} : int = prim::Constant[value={-level}]()",
                f"%c{level} : bool = aten::ne(%n, %k{level})",
                f"%r{level} : Tensor = prim::If(%c{level})",
                "block0():",
            ]
            ends.append(f"-> (%r{level + 1})\nblock1():\n-> (%x)")
        else:
            lines += [
                f"%r{level} : Tensor = prim::Loop(%n, %true, %x)",
                f"block0(%i{level} : int, %a{level} : Tensor):",
            ]
            ends.append(f"%s{level} : Tensor = aten::mul(%a{level}, %r{level + 1})")
            ends[-1] += f"\n-> (%true, %s{level})"
    body = "\n".join(lines), "\n".join(reversed(ends))
    return f"""graph(%x : Tensor, %n : int):
%one : int = prim::Constant[value=1]()
%true : bool = prim::Constant[value=1]()
%y : Tensor = aten::neg(%x)
{body[0]}
%row : Tensor = aten::select(%y, %one, %one)
%written : Tensor = aten::add_(%row, %one, %one)
%r{depth} : Tensor = aten::sin(%y)
{body[1]}
%out : Tensor = aten::add(%y, %r0, %one)
return (%out)
"""


def onnx_text(forms, depth):
    node = f"r{depth} = Relu(x)"
    for level in reversed(range(depth)):
        inner = f"float[2,2] r{level + 1}"
        if forms[level % len(forms)] == "i":
            node = f"""k{level} = Constant<value_int = {-level}>()
            c{level} = Greater(n, k{level})
            r{level} = If(c{level}) <then_branch = g () => ({inner}) {{ {node} }},
              else_branch = g () => (float[2,2] e) {{ e = Neg(x) }}>"""
        else:
            takes = f"int64 i{level}, bool c{level}, float[2,2] a{level}"
            gives = f"bool d{level}, float[2,2] s{level}"
            node = f"""r{level} = Loop(n, "", x) <body = g ({takes}) => ({gives}) {{ {node}
              d{level} = Identity(c{level}) s{level} = Add(a{level}, r{level + 1}) }}>"""
    head = '<ir_version: 10, opset_import: ["": 18]>'
    return f"{head}\ng (float[2,2] x, int64 n) => (float[2,2] r0) {{ {node} }}"


SOURCES = {"torchscript": (torchscript, MAX_DEPTH), "onnxtxt": (onnx_text, MOST_NESTED_GRAPHS)}
FORMS = pytest.mark.parametrize("forms", ["i", "l", "il"], ids=["ifs", "loops", "both"])
ALL_FORMS_IN_THE_LONG_RUN = pytest.mark.parametrize(
    "forms", ["il", *(pytest.param(forms, marks=pytest.mark.fuzz) for forms in "il")]
)


@pytest.fixture
def nn_opt(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(format, text, *options):
        (tmp_path / f"deep.{format}").write_text(text)
        return _nn_opt.run([f"deep.{format}", *options])

    return run


@pytest.mark.parametrize(
    ("format", "name"), [(format, name) for format in SOURCES for name in PASSES + EDITS[format]]
)
def test_every_pass(format, name, nn_opt):
    make, depth = SOURCES[format]
    assert nn_opt(format, make("il", depth), "-p", name, "-o", f"out.{format}") == 0


@ALL_FORMS_IN_THE_LONG_RUN
@pytest.mark.parametrize(
    ("source", "target"),
    [
        *(("torchscript", target) for target in ("torchscript", "mlir", "dot", "pt")),
        *(("onnxtxt", target) for target in ("onnx", "onnxtxt", "textproto", "mlir", "dot")),
    ],
)
def test_every_format(source, target, forms, nn_opt):
    if target == "pt":
        pytest.importorskip("torch")
    make, depth = SOURCES[source]
    options = "-p", "nn-optimize", "--verify-each", "--stats", "-o", f"out.{target}"
    assert nn_opt(source, make(forms, depth), *options) == 0
    if target != "dot":
        assert _nn_opt.run([f"out.{target}", "--print-op-generic", "-o", "generic.mlir"]) == 0
        assert _nn_opt.run(["generic.mlir", "-o", f"again.{source}"]) == 0


@ALL_FORMS_IN_THE_LONG_RUN
def test_export(forms, nn_opt, capfd):
    options = "-p", EXPORT, *TYPES, "-o", "out.onnx"
    assert nn_opt("torchscript", torchscript(forms, MOST_NESTED_GRAPHS - 1), *options) == 0
    assert nn_opt("torchscript", torchscript(forms, MAX_DEPTH), *options) == 1
    assert f"more than {MOST_NESTED_GRAPHS} deep" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("format", "runtime"), [("torchscript", "torch"), ("onnxtxt", "onnxruntime")]
)
def test_results(format, runtime):
    numpy = pytest.importorskip("numpy")
    pytest.importorskip(runtime)
    make, depth = SOURCES[format]
    examples = [(numpy.eye(2, dtype="float32") - 2, numpy.array(1))]
    report = check(make("il", depth), "nn-optimize", inputs=examples, runs=1)
    assert len(report.missed) == (depth + 1) // 2
    assert all("else" in place for place in report.missed)


@FORMS
@pytest.mark.parametrize("format", SOURCES)
@pytest.mark.parametrize("extra", [2, 1000])
def test_deeper_graphs_are_refused(format, forms, extra):
    make, depth = SOURCES[format]
    with pytest.raises(InputDiagnostic, match=f"more than {depth} deep"):
        load(make(forms, depth + extra))


@pytest.mark.parametrize("depth", [MAX_DEPTH + 1, 10_000])
def test_deeper_generic_mlir_is_refused(depth):
    opening = '"nn.if"(%c) ({' * depth
    closing = '"nn.yield"() : () -> ()}, {"nn.yield"() : () -> ()}) : (!nn.bool) -> ()\n' * depth
    with pytest.raises(InputDiagnostic, match=r"nests? (too|more than 120) deep"):
        load(f"nn.func @main(%c: !nn.bool) {{\n{opening}{closing} nn.return\n}}")


@pytest.mark.parametrize("target", ["torchscript", "pt", "onnx", "onnxtxt", "textproto", "mlir"])
def test_running_out_of_room_keeps_the_old_file(target, tmp_path, capfd):
    resource = pytest.importorskip("resource")
    if target == "pt":
        pytest.importorskip("torch")
    format = "torchscript" if target in ("torchscript", "pt") else "onnxtxt"
    source, output = tmp_path / f"in.{format}", tmp_path / f"out.{target}"
    source.write_text(SOURCES[format][0]("il", 20))
    output.write_text("old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        status = _nn_opt.run([str(source), "-o", str(output)])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert status == 1
    assert capfd.readouterr().err == f"{output}: error: cannot write: File too large\n"
    assert output.read_text() == "old"
    assert sorted(tmp_path.iterdir()) == [source, output]
