"""The file: what stays in it, what is never run, and the errors for those that cannot be read."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")

from support.archive_edits import MODEL, WEIGHTS, edited, rezipped  # noqa: E402
from support.exported_programs import CASES, archive, judge, program, saved  # noqa: E402
from xdsl_nn.dialects import nn  # noqa: E402
from xdsl_nn.dialects.core.weight_files import FileRange  # noqa: E402
from xdsl_nn.dialects.core.weights import Derived  # noqa: E402
from xdsl_nn.dialects.diagnostics import DiagnosticWarning, InputDiagnostic  # noqa: E402
from xdsl_nn.dialects.editing import functions  # noqa: E402
from xdsl_nn.dialects.formats.torchscript.saved_code import SavedCode  # noqa: E402
from xdsl_nn.frontends import load  # noqa: E402
from xdsl_nn.frontends.pt2._size_text import parse_size  # noqa: E402
from xdsl_nn.targets.pt.writer import to_script_module  # noqa: E402
from xdsl_nn.tools import run_passes  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore")

EXPORT_AND_LIST_IMPORTS = """
import sys
from xdsl_nn.frontends import load
from xdsl_nn.tools import run_passes
events = []
sys.addaudithook(lambda event, _: event == "pickle.find_class" and events.append(event))
run_passes(load(sys.argv[1]), "convert-torch-to-onnx")
print(events, [name for name in ("torch", "sympy") if name in sys.modules])
"""


def written(folder, data, name="m.pt2"):
    (folder / name).write_bytes(data)
    return folder / name


def test_exporting_a_file_needs_no_pytorch(tmp_path):
    path = written(tmp_path, archive("branch_in_loop"), "named.anyhow")
    command = [sys.executable, "-c", EXPORT_AND_LIST_IMPORTS, path]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == "[] []\n"


def test_the_stock_xdsl_opt_reads_it(tmp_path):
    command = [
        Path(sys.executable).with_name("xdsl-opt"),
        written(tmp_path, archive("odd_weights")),
    ]
    text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "nn.func @forward" in text
    assert "= file([" in text


def test_weights_stay_in_the_file(tmp_path):
    module = load(written(tmp_path, archive("odd_weights")))
    run_passes(module, "nn-freeze")
    weights = {op.weight_name: op.value for op in module.walk() if isinstance(op, nn.InitializerOp)}
    assert isinstance(weights["whole"].data.content, FileRange)
    assert isinstance(weights["strided"].data.content, Derived)
    assert len({"tied.weight", "other.weight"} & weights.keys()) == 1
    expected = program("odd_weights").state_dict["strided"]
    torch.testing.assert_close(torch.tensor(weights["strided"].numpy()), expected)


def test_a_compressed_archive_is_read(tmp_path):
    path = written(tmp_path, rezipped(archive("odd_weights"), {}, compress=True))
    judge(CASES["odd_weights"], program("odd_weights"), path)


def test_extra_files_are_kept():
    data = saved(program("pieces"), extra_files={"labels.txt": "cat"})
    assert SavedCode.of(load(data)).extra_files == {"labels.txt": b"cat"}


def test_a_newer_minor_version_gets_a_warning():
    data = edited(archive("pieces"), MODEL, "schema_version.minor", 99)
    with pytest.warns(DiagnosticWarning, match=r"the schema version is 8\.99"):
        load(data)


NODE, WEIGHT = "graph_module.graph.nodes.0", "config.total"


@pytest.mark.parametrize(
    ("record", "path", "value", "message"),
    [
        (MODEL, "schema_version.major", 9, r"the schema version is 9\.20, and only 8\.x is known"),
        (MODEL, "graph_module", {}, "damaged at models/model.json: it has no 'graph'"),
        (MODEL, f"{NODE}.target", "os.system", "'os.system' is not an operator that can be read"),
        (MODEL, f"{NODE}.target", "torch.ops.higher_order.new", "operator 'new' is not supported"),
        (MODEL, f"{NODE}.target", "\ud800", "damaged at models/model.json"),
        (MODEL, f"{NODE}.inputs", [], "(?s)no value is given for self.*exported_programs.py"),
        (MODEL, f"{NODE}.inputs.0.arg", {"as_new": 1}, "kind 'as_new' is not supported"),
        (MODEL, f"{NODE}.inputs.0.arg", {"as_string": "x"}, "the operands do not fit aten::sum"),
        (MODEL, f"{NODE}.inputs.0.arg", {"as_tensor": {"name": "q"}}, "'q' is not defined"),
        (MODEL, f"{NODE}.inputs.1.arg", {"as_ints": [2**64]}, "does not fit in 64 bits"),
        (MODEL, "graph_module.signature.output_specs.0", {"loss_output": {}}, "computes gradients"),
        (MODEL, "graph_module.graph.tensor_values.x.layout", 1, "'x' is a sparse tensor"),
        (WEIGHTS, f"{WEIGHT}.use_pickle", True, "'total' is pickled"),
        (WEIGHTS, f"{WEIGHT}.path_name", "../x", r"damaged at data/weights/\.\./x"),
        (WEIGHTS, f"{WEIGHT}.tensor_meta.dtype", 99, "the dtype with code 99 is not supported"),
        (WEIGHTS, f"{WEIGHT}.tensor_meta.storage_offset.as_int", 1, "reaches past the end"),
        (WEIGHTS, f"{WEIGHT}.tensor_meta.strides.0.as_int", -1, "is negative"),
        (WEIGHTS, "config", {}, "no data is given for 'fc.weight'"),
    ],
)
def test_a_wrong_field_gets_a_clear_error(record, path, value, message, tmp_path):
    data = edited(archive("written_buffer"), record, path, value)
    with pytest.raises(InputDiagnostic, match=message) as caught:
        load(written(tmp_path, data))
    assert str(caught.value).startswith(f"{tmp_path}/m.pt2: error: ")


@pytest.mark.parametrize(
    ("records", "message"),
    [
        ({"byteorder": b"big"}, "big-endian archives are not supported"),
        ({"archive_version": b"1"}, "the archive version '1' is not known"),
        ({MODEL: b"{"}, "damaged at models/model.json"),
        ({MODEL: b"[" * 100_000}, "it nests too deep"),
        ({MODEL: None}, "the archive holds no program"),
        ({MODEL: None, "data/aotinductor/model/m.so": b""}, "this is a compiled package"),
        ({MODEL: None, "models/a.json": b"", "models/b.json": b""}, "several programs, 'a', 'b'"),
        ({"data/weights/model.pt": b""}, "this archive pickles its weights"),
        ({"archive_format": None, "serialized_exported_program.json": b""}, "pickles its weights"),
        ({"data/weights/weight_0": b""}, "was saved without data"),
    ],
)
def test_a_wrong_record_gets_a_clear_error(records, message):
    with pytest.raises(InputDiagnostic, match=message):
        load(rezipped(archive("written_buffer"), records))


def test_cut_off_and_foreign_files_are_refused(tmp_path):
    whole = archive("odd_weights")
    for length in (3, 100, len(whole) // 2, len(whole) - 30):
        with pytest.raises(InputDiagnostic, match="the archive is cut off or damaged"):
            load(written(tmp_path, whole[:length]))
    with pytest.raises(InputDiagnostic, match=r"this is not a \.pt2 archive"):
        load(written(tmp_path, b"hello"))


def test_a_key_that_is_no_text_is_refused():
    data = rezipped(archive("nesting"), {}, change=lambda t: t.replace(b"by_number", rb"\ud800"))
    with pytest.raises(InputDiagnostic, match=r"damaged at models/model\.json"):
        load(data)


def test_names_stay_text():
    name = 'a"]=1\n\\ é'
    data = archive("written_buffer")
    spelled = json.dumps(name).encode()
    data = rezipped(data, {}, change=lambda text: text.replace(b'"total"', spelled))
    assert name in to_script_module(load(data)).state_dict()
    run_passes(module := load(data), "convert-torch-to-onnx")
    assert functions(module)[0].info["inputs"] == ["x", name]


@pytest.mark.parametrize(
    ("text", "size"),
    [
        ("Symbol('s7', positive=True, integer=True)", "s7"),
        ("Add(Mul(Integer(2), Symbol('s7', integer=True)), Integer(-1))", "2*s7 - 1"),
        ("FloorDiv(Mul(Integer(4), Symbol('a')), Integer(2))", "2*a"),
        ("Integer(-3)", "None"),
        ("Pow(Symbol('a'), Integer(2))", "None"),
        ("__import__('os').abort()", "None"),
        ("Add(" * 1000 + "Integer(1)", "None"),
        ("Add()", "None"),
    ],
)
def test_sizes_are_parsed_and_not_evaluated(text, size):
    assert str(parse_size(text)) == size
