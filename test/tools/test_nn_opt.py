"""The driver's errors, and how it behaves as a process."""

import os
import pty
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import pytest
from xdsl.passes import ModulePass

from xdsl_nn.dialects import nn
from xdsl_nn.dialects.diagnostics import InputDiagnostic, PassDiagnostic
from xdsl_nn.dialects.editing import ops_under
from xdsl_nn.frontends import load
from xdsl_nn.tools import run_passes
from xdsl_nn.tools._nn_opt import NNOpt, run
from xdsl_nn.tools._stats import census

NN_OPT = Path(sys.executable).with_name("nn-opt")
GRAPH = "graph(%x : Tensor):\n  %y : Tensor = aten::relu_(%x)\n  return (%y)\n"
FILES = {
    "g.torchscript": GRAPH,
    "cut.torchscript": GRAPH[:-14],
    "empty.torchscript": "",
    "syntax.mlir": "// é\nnn.func @f( {\n",
    "deep.mlir": "nn.func @f() {\n%a = nn.constant " + "[" * 5000,
    "notes.txt": "hello\n",
    "binary.mlir": "\0\1\2",
}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        Path(name).write_text(text, encoding="utf-8")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("absent.onnx", "absent.onnx: error: cannot read: No such file"),
        (".", ".: error: cannot read: Is a directory"),
        ("notes.txt", "notes.txt: error: cannot tell the format"),
        ("binary.mlir", "binary.mlir: error: expected text, but this is a binary file"),
        ("empty.torchscript", "empty.torchscript: error: the file is empty"),
        ("cut.torchscript", "cut.torchscript:2:3: error: the text ends here"),
        ("syntax.mlir", "syntax.mlir:2:12: error: "),
        ("deep.mlir", "error: the text nests too deep"),
        ("g.torchscript -f mlir", "g.torchscript:1:"),
        ("g.torchscript -p fix-inplce", "no pass named fix-inplce; did you mean fix-inplace?"),
        ("g.torchscript -p cse{", "error: cannot read the pipeline 'cse{'"),
        ("g.torchscript -p cse{a=1}", "error: cse has no option a"),
        ("g.torchscript -p fix-inplace{inputs=2}", "error: bad options for fix-inplace"),
        ("g.torchscript -t torchscript{a=1}", "error: torchscript has no option a"),
        ("g.torchscript -t mlir{", "error: cannot read the options"),
        ("g.torchscript --input-types z:f32", "error: "),
        ("g.torchscript --split-input-file -t onnx", "needs a text format"),
        ("g.torchscript -o absent/out.mlir", "absent/out.mlir: error: cannot write: No such"),
    ],
)
def test_errors_are_short_and_keep_the_output(command, message, capfd):
    Path("out.mlir").write_text("old")
    assert run(["-o", "out.mlir", *command.split()]) == 1
    printed = capfd.readouterr()
    assert message in printed.err
    assert len(printed.err.splitlines()) <= 3 and not printed.out
    assert Path("out.mlir").read_text() == "old"
    assert set(os.listdir()) == {*FILES, "out.mlir"}


def test_a_warning_is_one_line(capfd):
    assert run(["g.torchscript", "-p", "fix-inplace", "-o", "out.torchscript"]) == 0
    (line,) = capfd.readouterr().err.splitlines()
    assert line.startswith("g.torchscript:") and ": warning: " in line


@dataclass(frozen=True)
class BreakPass(ModulePass):
    name = "break"

    def apply(self, ctx, op):
        func = ops_under(op)[0]
        func.block.insert_op_before(nn.ConstantOp("one", nn.INT), func.return_op)


def test_passes_are_verified_only_on_request():
    class WithPlugin(NNOpt):
        def register_all_passes(self):
            self.register_pass("break", lambda: BreakPass)

    WithPlugin(["g.torchscript", "-p", "break"]).run()
    with pytest.raises(PassDiagnostic, match=r"after break: nn\.constant: 'one' is not"):
        WithPlugin(["g.torchscript", "-p", "break", "--verify-each"]).run()


def test_run_passes():
    module = load(GRAPH.replace("relu_", "relu").replace("(%y)", "(%x)"))
    run_passes(module, "cse,dce")
    assert not census(module).kinds
    run_passes(module, [BreakPass()])
    assert census(module).kinds == {"nn.constant": 1}
    with pytest.raises(InputDiagnostic, match="no pass named nope"):
        run_passes(module, "nope")


def test_stats_count_weights():
    weight = "nn.constant #nn.weight<f32[3] = [1.0, 2.0, 3.0]> : !nn.tensor"
    assert census(load(f"nn.func @f() {{\n%w = {weight}\nnn.return\n}}")).weight_bytes == 12


def save_layer(path="layer.onnx"):
    model = onnx.parser.parse_model(
        """<ir_version: 10, opset_import: ["" : 18]>
        layer (float[1,32] x) => (float[1,32] y) { y = MatMul (x, w) }"""
    )
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.eye(32, dtype="f"), "w"))
    onnx.save(model, path)


def size_of(*paths):
    return f"{sum(map(os.path.getsize, paths)):,}"


def words(text):
    return " ".join(text.split())


def test_stats_without_passes_are_a_summary(capfd):
    save_layer()
    assert run(["layer.onnx", "--stats"]) == 0
    module, summary = capfd.readouterr()
    assert "onnx::MatMul" in module
    assert words(summary).startswith(
        f"nn.initializer 1 onnx::MatMul 1 all ops 2 weight bytes 4,096 "
        f"file bytes {size_of('layer.onnx')} inputs x: f32[1,32] outputs y: f32[1,32] "
        "opsets ai.onnx 18 IR version 10 read"
    )
    assert run(["g.torchscript", "--stats"]) == 0
    assert "inputs x: ? outputs y: ? read" in words(capfd.readouterr().err)


@pytest.mark.parametrize(("flags", "has_module"), [([], False), (["-t", "mlir"], True)])
def test_a_terminal_gets_only_the_summary(flags, has_module, capfd, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert run(["g.torchscript", "--stats", *flags]) == 0
    module, summary = capfd.readouterr()
    assert (bool(module), "all ops" in summary) == (has_module, True)


def test_external_data_is_written_and_counted(capfd):
    save_layer()
    flags = ["-p", "resize-inputs{batch=n}", "--stats"]
    assert run(["layer.onnx", "-o", "out.onnx", "--external-data", *flags]) == 0
    both, table = size_of("out.onnx", "out.onnx.data"), words(capfd.readouterr().err)
    assert f"file bytes {size_of('layer.onnx')} {both} " in table
    assert "inputs before x: f32[1,32] inputs after x: f32[n,32]" in table
    assert run(["out.onnx", "-o", "out.onnx", "--no-external-data", *flags]) == 0
    assert f"file bytes {both} {size_of('out.onnx')} " in words(capfd.readouterr().err)
    assert onnx.load("out.onnx", load_external_data=False).graph.initializer[0].raw_data


@pytest.mark.parametrize("flags", [["-o", "out.mlir"], ["-t", "onnx"]])
def test_external_data_needs_an_onnx_file(flags, capfd):
    save_layer()
    assert run(["layer.onnx", "--external-data", *flags]) == 1
    assert "--external-data is for a binary ONNX file" in capfd.readouterr().err


def test_closed_pipe_is_silent():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([NN_OPT, "g.torchscript"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_full_standard_output():
    with open("/dev/full", "w") as full:
        done = subprocess.run([NN_OPT, "g.torchscript"], stdout=full, stderr=subprocess.PIPE)
    assert done.returncode == 1
    assert done.stderr == b"<stdout>: error: cannot write: No space left on device\n"


SLOW = """
import signal, sys, time
from xdsl.transforms.dead_code_elimination import DeadCodeElimination
from xdsl_nn.tools._nn_opt import main
signal.signal(signal.SIGINT, signal.default_int_handler)
DeadCodeElimination.apply = lambda *_: time.sleep(60)
main()
"""


def test_progress_on_a_terminal_and_interrupt():
    terminal, device = pty.openpty()
    command = [sys.executable, "-c", SLOW, "g.torchscript", "-p", "dce", "-o", "out.mlir"]
    with subprocess.Popen(command, stderr=device) as process:
        os.close(device)
        shown = b""
        while b"dce... " not in shown:
            shown += os.read(terminal, 1024)
        process.send_signal(signal.SIGINT)
        while b"interrupted" not in shown:
            shown += os.read(terminal, 1024)
    os.close(terminal)
    assert process.returncode == 130 and b"Traceback" not in shown
    assert set(os.listdir()) == set(FILES)


QUICK_EXIT = """
import atexit, sys
from xdsl_nn.tools._nn_opt import main
sys.modules["torch"] = sys
atexit.register(print, "torn down")
main()
"""


@pytest.mark.parametrize("imports", [[], ["--import", "json"]])
def test_pytorch_is_taken_apart_only_after_foreign_code(imports):
    command = [sys.executable, "-c", QUICK_EXIT, "g.torchscript", *imports]
    printed = subprocess.check_output(command, text=True)
    assert "nn.return" in printed and ("torn down" in printed) == bool(imports)


def test_text_needs_no_heavy_import():
    code = (
        "import sys; from xdsl_nn.tools._nn_opt import run;"
        "assert run(['g.torchscript', '-p', 'fix-inplace', '-o', 'out.torchscript']) == 0;"
        "assert not {'torch', 'onnx', 'onnxruntime', 'numpy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_output_format_is_by_extension_unless_it_is_named():
    model = '<ir_version: 10, opset_import: ["" : 18]> g (float x) => (float y) { y = Relu(x) }'
    Path("m.onnxtxt").write_text(model)
    assert run(["m.onnxtxt", "-o", "m.onnx"]) == 0
    assert onnx.load("m.onnx").graph.node[0].op_type == "Relu"
    assert run(["m.onnx", "-t", "mlir", "-o", "named.onnx"]) == 0
    assert Path("named.onnx").read_text().startswith("builtin.module")
    assert run(["m.onnx", "-t", "onnx{external-data=false}", "-o", "bare"]) == 0
    assert Path("bare").read_bytes() == Path("m.onnx").read_bytes()


def test_example_inputs_give_the_input_types(capfd):
    Path("rank.torchscript").write_text(GRAPH.replace("Tensor = aten::relu_", "int = aten::dim"))
    np.savez("inputs.npz", x=np.zeros((2, 3, 4), np.float32))
    assert run(["rank.torchscript", "-p", "nn-simplify", "--inputs", "inputs.npz"]) == 0
    assert "nn.constant 3 : !nn.int" in capfd.readouterr().out
