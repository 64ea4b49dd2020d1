"""`--check` with a program of `torch.export` as the reference."""

import pytest

torch = pytest.importorskip("torch")
pytest.importorskip("onnxruntime")

from support.archive_edits import rezipped  # noqa: E402
from support.exported_programs import DELAYED, archive, program, saved  # noqa: E402
from support.planted import Planted, swapping  # noqa: E402
from xdsl_nn.dialects.diagnostics import CheckDiagnostic  # noqa: E402
from xdsl_nn.frontends.pt2 import _numbers  # noqa: E402
from xdsl_nn.tools import check  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore")

EXPORT = "convert-torch-to-onnx"


@pytest.mark.parametrize(
    ("name", "pipeline"),
    [
        ("nested_state", EXPORT),
        ("nested_state", "nn-optimize"),
        ("nesting", EXPORT),
        ("written_inputs", "fix-inplace{inputs=copy-back}"),
        ("branch_in_loop", EXPORT),
    ],
)
def test_right_results_pass(name, pipeline):
    report = check(archive(name), pipeline)
    assert report.complete
    assert not any("cannot load" in note for note in report.notes)


def test_the_reference_stores_the_outputs_of_a_decomposed_program_all_at_once():
    report = check(saved(DELAYED.export().run_decompositions()), EXPORT)
    assert report.complete
    assert not any("cannot load" in note for note in report.notes)


def test_a_fault_shows_on_the_saved_samples():
    with pytest.raises(CheckDiagnostic) as caught:
        check(program("written_buffer"), [Planted(swapping("aten::relu_", "aten::tanh_"))])
    assert (
        caught.value.inputs[0][0] == program("written_buffer").example_inputs[0][0].numpy()
    ).all()


def test_a_fault_in_reading_shows_at_a_size_that_the_samples_lack(monkeypatch):
    assert len(program("size_arithmetic").example_inputs[0][0]) == 3
    monkeypatch.setitem(_numbers.ON_NUMBERS, "_operator.neg", lambda b, size: -3)
    with pytest.raises(CheckDiagnostic) as caught:
        check(archive("size_arithmetic"), EXPORT)
    assert caught.value.culprit is None
    assert len(caught.value.inputs[0][0]) != 3


def test_without_samples_inputs_are_made_up_within_the_ranges():
    data = rezipped(archive("derived_sizes"), {"data/sample_inputs/model.pt": b""})
    assert check(data, EXPORT).complete


def test_an_archive_that_pytorch_cannot_load_runs_as_it_was_read():
    data = rezipped(archive("nesting"), {}, change=lambda t: t.replace(b"support.Pair", b"no.Pair"))
    report = check(data, EXPORT)
    assert report.complete
    assert any("PyTorch cannot load the file" in note for note in report.notes)
