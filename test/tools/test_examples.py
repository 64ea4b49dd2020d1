"""Reading example inputs, and the input types that they show."""

import numpy as np
import pytest

from xdsl_nn.dialects.diagnostics import InputDiagnostic
from xdsl_nn.frontends import load
from xdsl_nn.tools._examples import input_types_of, load_examples

GRAPH = """\
graph(%x.1 : Tensor, %n.1 : int, %scale : float, %sizes : int[], %mask : Tensor?):
  return (%x.1)
"""
ARRAYS = {"x": np.ones((2, 3), np.float16), "n": 4, "scale": 2, "sizes": [5, 6]}


@pytest.fixture
def saved(tmp_path):
    torch = pytest.importorskip("torch")

    def save(content):
        torch.save(content, tmp_path / "examples.pt")
        return tmp_path / "examples.pt"

    return save


def test_arrays_are_matched_by_name_and_become_python_values(tmp_path):
    np.savez(tmp_path / "in.npz", **ARRAYS)
    examples = load_examples(tmp_path / "in.npz", load(GRAPH))
    assert repr(examples[0][1:]) == "(4, 2.0, [5, 6], None)"
    assert input_types_of(examples, load(GRAPH)) == ("x:f16[?,?]", "mask:none")


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({**ARRAYS, "y": 1}, "there is no input 'y'; the inputs are: x, n, scale"),
        ({"x": 1}, "no value for input 'n'"),
        ({**ARRAYS, "n": 0.5}, "input 'n' must be of type int"),
        ({**ARRAYS, "sizes": 3}, "input 'sizes' must be a list"),
        ({**ARRAYS, "x": np.array([{}])}, "cannot read the examples"),
    ],
)
def test_arrays_that_do_not_fit(tmp_path, arrays, message):
    np.savez(tmp_path / "in.npz", **arrays)
    with pytest.raises(InputDiagnostic, match=message):
        load_examples(tmp_path / "in.npz", load(GRAPH))


def test_missing_file(tmp_path):
    with pytest.raises(InputDiagnostic, match=r"none\.npz: error: cannot read the examples: No"):
        load_examples(tmp_path / "none.npz", load(GRAPH))


def test_types_hold_only_what_all_examples_share():
    first = np.ones(2, np.float32), 1, 1.0, [], None
    second = np.ones((2, 2), np.float32), 2, 1.0, [1], np.ones(3, bool)
    assert input_types_of([first, second], load(GRAPH)) == ("x:f32", "mask:optional<bool[?]>")


def test_an_onnx_model_keeps_its_own_types(tmp_path):
    module = load('<opset_import: ["": 18]> main (float[2] x) => (float[2] y) { y = Neg(x) }')
    np.savez(tmp_path / "in.npz", x=np.ones(2, np.float32))
    examples = load_examples(tmp_path / "in.npz", module)
    assert examples[0][0].tolist() == [1, 1]
    assert input_types_of(examples, module) == ()


def test_omitted_arguments_take_their_defaults(saved):
    import torch

    source = (
        "def f(xs: List[Tensor], k: int = 3, pair: Tuple[int, float] = (1, 2.0)):\n  return k\n"
    )
    module = load(torch.jit.CompilationUnit(source).f)
    examples = load_examples(saved([([torch.ones(2).long()],), ([], 5)]), module)
    assert [example[1:] for example in examples] == [(3, (1, 2.0)), (5, (1, 2.0))]
    assert input_types_of(examples, module) == ("xs:list<i64[?]>",)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ([], "holds no example"),
        (7, "expected a list with a tuple of arguments"),
        ([(1,) * 6], "an example has 6 values"),
        ([(1, 1, 1.0, [])], "input 'x' must be a tensor"),
        ([(range(3),)], "cannot read the examples"),
    ],
)
def test_saved_examples_that_do_not_fit(saved, content, message):
    with pytest.raises(InputDiagnostic, match=message):
        load_examples(saved(content), load(GRAPH))
