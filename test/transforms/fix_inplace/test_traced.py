"""Traced graphs, whose types and constants are those of one example."""

import io

import pytest

pytest.importorskip("torch")

import torch

from support.torchscript import difference
from xdsl_nn.dialects.diagnostics import PassDiagnostic
from xdsl_nn.frontends import load
from xdsl_nn.frontends.torchscript.reader import read_text
from xdsl_nn.targets.pt.writer import to_script_module
from xdsl_nn.transforms.fix_inplace import FixInplacePass

pytestmark = pytest.mark.filterwarnings("ignore")


def assert_same_calls(body, example, *calls, as_text=True):
    names = {"torch": torch, "__name__": "traced"}
    exec(f"def f(x, y): {body}", names)
    traced = torch.jit.trace(names["f"], example, check_trace=False)
    module = read_text(str(traced.graph), "traced") if as_text else load(traced)
    FixInplacePass().apply(None, module)
    pure = to_script_module(module)
    with torch.jit.optimized_execution(False):
        for call in calls:
            assert difference(traced(*call), pure(*call)) is None


SQUARE = torch.arange(4.0).reshape(2, 2)


@pytest.mark.parametrize(
    ("body", "other"),
    [
        ("a = (x * 1)[:, :2]; a.reshape(-1).add_(1); return a * 1", torch.ones(2, 3)),
        ("a = x * 1; a.contiguous().add_(1); return a", SQUARE.t()),
        ("a = x * 1; a.add_(y); return a", SQUARE.half()),
        ("a = x * 1; a.float().add_(1); return a", SQUARE.double()),
        ("a = x * 1; a.double().add_(1); return a", SQUARE.double()),
    ],
    ids=["sizes", "strides", "promotion", "copies", "copies no longer"],
)
def test_recorded_types_prove_nothing(body, other):
    assert_same_calls(body, (SQUARE, SQUARE), (other, SQUARE), (SQUARE, SQUARE))


def fill_literal(writes):
    body = f"t = torch.tensor([5.0, 6.0, 7.0]); {writes}; return t * y"
    vector = torch.tensor([1.0, 2.0, 3.0])
    calls = [(vector * factor, vector) for factor in (2, -1, 3)]
    assert_same_calls(body, (vector, vector), *calls, as_text=False)


@pytest.mark.parametrize(
    "writes",
    [
        "t[0] = x.sum()",
        "t[1:] = x[:2]; t[-1] += t[0]",
        "t[0] = t[2] * x[0]; t[1] = t[0]",
        "t[0] = x[0]; t[1:].zero_(); t.mul_(x)",
        "t[[0, 2]] = x[:2]",
        "t.view(3, 1)[1] = x[0]",
    ],
)
def test_literal_that_every_call_fills(writes):
    fill_literal(writes)


@pytest.mark.parametrize(
    "writes",
    [
        "t += x",
        "t[0] = x[0]; t.mul_(x)",
        "t[0] = t[1]; t[1] = x[0]",
        "t[x.argmax()] = x[0]",
        "y = y + t; t[[0, 2]] = x[:2]",
        "t[x > 0] = x[0]",
    ],
)
def test_literal_that_remembers_is_refused(writes):
    with pytest.raises(PassDiagnostic, match="keeps the change for the next call"):
        fill_literal(writes)


def test_saved_wrapper_with_a_union_operand():
    class Normalised(torch.nn.Module):
        def forward(self, x):
            return x / torch.norm(x, p=2, dim=1, keepdim=True)

    saved = io.BytesIO()
    torch.jit.save(torch.jit.script(Normalised()), saved)
    module = load(torch.jit.load(io.BytesIO(saved.getvalue())))
    FixInplacePass().apply(None, module)
    assert torch.equal(to_script_module(module)(SQUARE), Normalised()(SQUARE))
