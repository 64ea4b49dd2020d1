"""A bad file gets a clear error, never a traceback."""

import random

import onnx
import pytest
from onnx import helper

from support.onnx_runs import CASES, read
from support.structure import has_valid_operators
from xdsl_nn.dialects.diagnostics import Diagnostic, InputDiagnostic, OutputDiagnostic
from xdsl_nn.frontends.onnx.reader import read_model
from xdsl_nn.targets.mlir import mlir_text
from xdsl_nn.targets.onnx import to_model_proto

TEXT_CASES = [case for case in CASES if case.suffix == ".onnxtxt"]


def nested_ifs(depth, kind=None):
    kind = kind or helper.make_tensor_type_proto(1, [1])
    model = helper.make_model(helper.make_graph([], "g", [], []))
    graph = model.graph
    graph.input.extend(
        [helper.make_tensor_value_info("c", 9, []), helper.make_value_info("x", kind)]
    )
    for level in range(depth + 1):
        graph.name = f"g{level}"
        graph.output.add(name=f"y{level}").type.CopyFrom(kind)
        if level == depth:
            graph.node.add(op_type="Identity", input=["x"], output=[f"y{level}"])
            return model
        node = graph.node.add(op_type="If", input=["c"], output=[f"y{level}"])
        other = node.attribute.add(name="else_branch", type=5).g
        other.name = "other"
        other.output.add(name=f"e{level}")
        other.node.add(op_type="Identity", input=["x"], output=[f"e{level}"])
        graph = node.attribute.add(name="then_branch", type=5).g


def test_the_deepest_model_that_protobuf_reads():
    module = read_model(nested_ifs(31).SerializeToString(), "deep.onnx")
    onnx.checker.check_model(to_model_proto(module), full_check=True)


def test_deeper_models_are_refused():
    with pytest.raises(InputDiagnostic, match="nest more than 31 deep"):
        read_model(nested_ifs(33).SerializeToString(), "deep.onnx")
    with pytest.raises(OutputDiagnostic, match="nest more than 31 deep"):
        to_model_proto(read(nested_ifs(32)))
    sequence = helper.make_sequence_type_proto(helper.make_tensor_type_proto(1, [1]))
    with pytest.raises(OutputDiagnostic, match="deeper than protobuf can read back"):
        to_model_proto(read(nested_ifs(31, sequence)))
    with pytest.raises(InputDiagnostic, match="nest more than"):
        read(nested_ifs(500))


@pytest.mark.parametrize(
    ("format", "piece"), [("onnxtxt", "g () => () { y = If <b = "), ("textproto", "graph { ")]
)
def test_endless_nesting_in_text(format, piece):
    with pytest.raises(InputDiagnostic, match="nest more than"):
        read_model(piece.encode() * 100_000, "deep", format)


@pytest.mark.parametrize("format", ["onnx", "onnxtxt", "textproto"])
def test_git_lfs_pointer(format):
    pointer = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n"
    with pytest.raises(InputDiagnostic, match="Git LFS pointer"):
        read_model(pointer, "model", format)


def test_every_truncation_is_refused():
    data = nested_ifs(2).SerializeToString()
    for size in range(len(data)):
        with pytest.raises(InputDiagnostic, match="truncated"):
            read_model(data[:size], "cut.onnx")


def damage(data, chance):
    data = bytearray(data)
    for _ in range(chance.randint(1, 3)):
        at = chance.randrange(len(data))
        if chance.random() < 0.8:
            data[at] = chance.choice([chance.randrange(256), chance.choice(data), data[at] ^ 1])
        else:
            del data[at : at + chance.randint(1, 8)]
    return bytes(data)


@pytest.mark.filterwarnings("ignore::xdsl_nn.dialects.diagnostics.DiagnosticWarning")
@pytest.mark.parametrize("format", ["onnx", "onnxtxt", "textproto"])
def test_damage_gives_an_error_or_a_valid_module(format, rounds=10):
    chance, accepted = random.Random(0), 0
    for case in TEXT_CASES:
        model = onnx.parser.parse_model(case.read_text("utf-8"))
        forms = {"onnx": model.SerializeToString(), "textproto": str(model).encode()}
        for _ in range(rounds):
            try:
                data = damage(forms.get(format) or case.read_bytes(), chance)
                module = read_model(data, "damaged", format)
                has_valid_operators(module)
                mlir_text(module)
                read(to_model_proto(module))
                accepted += 1
            except Diagnostic as error:
                assert "malformed" not in str(error)
    assert 0 < accepted < rounds * len(TEXT_CASES)


@pytest.mark.parametrize("end", ["\r\n", "\r"])
def test_other_line_ends(end):
    text = '# A remark.\n<ir_version: 10, opset_import: ["": 18]>\ng (bool x) => (bool x) {}\n'
    assert to_model_proto(read(text.replace("\n", end))) == to_model_proto(read(text))
