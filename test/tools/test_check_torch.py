"""`--check` on TorchScript: written inputs, module state, and the export."""

import numpy as np
import pytest

pytest.importorskip("torch")

import torch

from support.planted import Planted, forgetting_state, skipping, swapping
from xdsl_nn.dialects.diagnostics import CheckDiagnostic, InputDiagnostic
from xdsl_nn.frontends import load
from xdsl_nn.tools import _nn_opt, check
from xdsl_nn.tools._check import branches, candidate
from xdsl_nn.tools._pipeline import parse_passes
from xdsl_nn.transforms.freeze import FreezePass

pytestmark = pytest.mark.filterwarnings("ignore")

COPY_BACK, RETURN = "fix-inplace{inputs=copy-back}", "fix-inplace{inputs=return}"
EXPORT = "convert-torch-to-onnx"


def graph(parameters, *lines):
    source = f"def f({parameters}):\n" + "".join(f"    {line}\n" for line in lines)
    return str(torch.jit.CompilationUnit(source).f.graph)


def then(pipeline, fault):
    return [*parse_passes(pipeline), Planted(fault)]


WRITING = graph(
    "x: Tensor, y: Tensor, c: bool",
    "if c:",
    "    x[0].add_(y[0].double())",
    "else:",
    "    x.neg_()",
    "return x * 2",
)


class Counter(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(3, 3)
        self.register_buffer("total", torch.zeros(3))
        self.calls = 0

    def forward(self, x, scale: float = 2.0, mask: torch.Tensor | None = None):
        self.calls += 1
        y = self.layer(x) * scale
        if mask is not None:
            y = y * mask
        if self.calls > 2:
            y = y + self.total
        self.total.add_(x.sum(0))
        return y, None, x.size(0)

    @torch.jit.export
    def scaled(self, by: int):
        self.total.mul_(by)
        return self.total + by


@pytest.fixture(scope="module")
def counter(tmp_path_factory):
    path = tmp_path_factory.mktemp("check") / "counter.pt"
    torch.jit.script(Counter()).save(path)
    return path


EXAMPLES = [(torch.randn(n, 3, generator=torch.Generator().manual_seed(n)),) for n in (1, 2, 3, 2)]


@pytest.mark.parametrize("pipeline", ["fix-inplace", COPY_BACK, RETURN, "nn-optimize"])
def test_writes_that_were_asked_away_are_reported(pipeline):
    report = check(WRITING, pipeline)
    assert report.complete
    said = "no longer writes to the caller's x" in str(report)
    assert said == (pipeline in ("fix-inplace", RETURN))


@pytest.mark.parametrize(
    ("pipeline", "fault", "message"),
    [
        (COPY_BACK, skipping("aten::copy_"), "after the call, input x differs"),
        ("fix-inplace", skipping("aten::select_scatter"), "output differs"),
        ("fix-inplace", swapping("aten::neg", "aten::abs", only_in_else=True), "output differs"),
        (RETURN, swapping("aten::neg", "aten::abs"), "output differs"),
        ("fix-inplace", swapping("aten::neg", "aten::isnan"), r"output is int64\[.*not float32"),
    ],
)
def test_planted_faults(pipeline, fault, message):
    with pytest.raises(CheckDiagnostic, match=f"planted changes what it does: {message}"):
        check(WRITING, then(pipeline, fault))


def test_a_wrong_final_value_of_a_returned_input():
    text = graph("x: Tensor, y: Tensor", "y.neg_()", "return x + 1, 2")
    assert check(text, RETURN).complete
    assert check(text, f"{RETURN},{EXPORT}", input_types="f32[2],f32[3]").complete
    with pytest.raises(CheckDiagnostic, match="final value of input 'y'"):
        check(text, then(RETURN, skipping("aten::neg")))


def test_writes_to_a_list_argument_are_seen():
    text = graph("items: List[int]", "items.append(1)", "return 0")
    assert check(text, COPY_BACK).complete
    assert check(text, RETURN).complete
    with pytest.raises(CheckDiagnostic, match="input items has"):
        check(text, [Planted(skipping("aten::append"))])


def test_random_operators_share_a_seed():
    text = graph("x: Tensor", "y = x * 1", "y[0].uniform_()", "return y, torch.rand(2).neg()")
    state = torch.get_rng_state()
    assert check(text, "fix-inplace").complete
    assert torch.equal(torch.get_rng_state(), state)
    with pytest.raises(CheckDiagnostic):
        check(text, [Planted(skipping("aten::neg"))])


def test_branches_that_raise_or_never_end_are_left_out(monkeypatch):
    monkeypatch.setattr(branches, "_MOST_MARKS", 200)
    lines = "assert n != 2", "first = n", "while n != 0:", "    n -= 2", "return n + first"
    report = check(graph("n: int", *lines), "nn-simplify")
    assert (report.complete, report.branches) == (True, 2)


@pytest.mark.parametrize(
    "guard", ["assert n != 2 and n != 3 and n != 4", "assert not (n == 2 or n == 3)"]
)
def test_a_short_circuit_that_ends_in_an_exception_is_left_out(guard):
    assert check(graph("n: int", guard, "return n + 1"), "nn-simplify").complete


@pytest.mark.parametrize(
    "pipeline", ["nn-optimize", "nn-freeze", "nn-freeze,fix-inplace", f"nn-freeze,{RETURN}", EXPORT]
)
def test_module_state(counter, pipeline):
    report = check(counter, pipeline, inputs=EXAMPLES)
    # The examples tell two of these passes that there is never a mask.
    missed = [] if pipeline in ("nn-optimize", EXPORT) else ["the then branch"]
    assert [place.rpartition(": ")[2] for place in report.missed] == missed


@pytest.mark.parametrize("pipeline", ["nn-freeze{method=scaled}", EXPORT + "{method=scaled}"])
def test_another_method(counter, pipeline):
    assert check(counter, pipeline, inputs=[(2,), (3,)]).runs == 2


class _TwoMethods(torch.nn.Module):
    def forward(self, x):
        return x + 1

    @torch.jit.export
    def scaled(self, y, by: int):
        return y * by


@pytest.mark.parametrize("flags", [[], ["--check"]])
def test_the_flags_describe_the_inputs_of_the_method_that_is_kept(flags, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.jit.script(_TwoMethods()).save("m.pt")
    torch.save([(torch.ones(2, dtype=torch.float64), 3)], "in.pt")
    for name, given, expected in [
        (EXPORT, ["--inputs", "in.pt"], "f64["),
        ("nn-freeze", ["--input-types", "y:f64[2]"], "f64[2]"),
    ]:
        options = ["-p", name + "{method=scaled}", "-o", "out.mlir", *given, *flags]
        assert _nn_opt.run(["m.pt", *options]) == 0
        assert expected in (tmp_path / "out.mlir").read_text()


@pytest.mark.parametrize(
    ("pipeline", "fault", "path"),
    [
        ("", forgetting_state, "calls"),
        ("", skipping("aten::add_"), "total"),
        ("nn-freeze", skipping("aten::add_"), "total"),
        (EXPORT, swapping("onnx::ReduceSum", "onnx::ReduceMax"), "total"),
    ],
)
def test_planted_faults_in_state(counter, pipeline, fault, path):
    with pytest.raises(CheckDiagnostic, match=f"planted .* state {path}"):
        check(counter, then(pipeline, fault), inputs=EXAMPLES)


def test_calls_that_raise_do_not_disturb_the_state(counter):
    assert check(counter, "nn-freeze", input_types="x:f32[?,?]", runs=8).runs > 1


def test_command_saves_the_calls_that_lead_to_the_fault(counter, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    torch.save(EXAMPLES, "x.pt")
    export = [str(counter), "-p", EXPORT, "--inputs", "x.pt", "-o", "m.onnx", "--check"]
    assert _nn_opt.run(export) == 0
    assert "check passed: 4 runs agreed, and took 3 of 3 branches" in capfd.readouterr().err

    monkeypatch.setattr(FreezePass, "apply", lambda _, ctx, m: swapping("aten::gt", "aten::eq")(m))
    freeze = [str(counter), "-p", "inline-calls,nn-freeze", "-o", "m.pt", "--check", "--inputs"]
    assert _nn_opt.run([*freeze, "x.pt"]) == 1
    first = capfd.readouterr().err
    assert "nn-freeze changes what it does: output[0] differs" in first
    assert not (tmp_path / "m.pt").exists()
    assert len(torch.load("m.mismatch.pt")) == 2
    assert _nn_opt.run([*freeze, "m.mismatch.pt"]) == 1
    assert capfd.readouterr().err == first


def test_other_kinds_of_value():
    text = graph(
        "x: Tensor, d: Dict[str, Tensor], p: Tuple[int, List[float]], mode: str",
        "if mode == 'half':",
        "    x = x.to(torch.bfloat16)",
        "return {'x': x}, d, p, mode, x.device",
    )
    assert check(text, "nn-optimize").complete
    assert check(load(text), "nn-optimize", inputs=[(np.ones(2), {}, (1, [0.5]), "half")]).complete


def test_a_module_without_its_weights_is_refused():
    with pytest.raises(InputDiagnostic, match=r"give the \.pt file"):
        check(str(torch.jit.script(Counter()).inlined_graph), "nn-simplify")


def test_examples_keep_their_strides_and_overlaps():
    strided = graph("x: Tensor", "return x.contiguous().neg_() + x.stride(1)")
    wrong = [Planted(swapping("aten::stride", "aten::size"))]
    with pytest.raises(CheckDiagnostic):
        check(strided, wrong, inputs=[(torch.ones(2, 2),)], runs=1)
    assert check(strided, wrong, inputs=[(torch.ones(2, 2).t(),)], runs=1).runs == 1

    text = graph("x: Tensor, y: Tensor", "x.neg_()", "return y + 1")
    whole = torch.arange(4.0)
    assert check(text, COPY_BACK, inputs=[(whole[:2], whole[2:])]).complete
    with pytest.raises(CheckDiagnostic, match="fix-inplace changes"):
        check(text, COPY_BACK, inputs=[(whole[:3], whole[1:])])


class Late(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.calls = 0

    def forward(self, x):
        self.calls += 1
        return x.neg() if self.calls > 3 else x


def test_state_gets_several_calls_from_one_example():
    with pytest.raises(CheckDiagnostic) as caught:
        check(
            torch.jit.script(Late()), [Planted(skipping("aten::neg"))], inputs=EXAMPLES[:1], runs=1
        )
    assert len(caught.value.inputs) == 4


class Disturbed(Late):
    @torch.jit.export
    def fail(self, x):
        self.calls = 0
        return x.view(7, 11, 13)


def test_state_outlasts_a_method_that_changes_it_and_raises():
    with pytest.raises(CheckDiagnostic):
        fault = Planted(skipping("aten::neg"))
        check(torch.jit.script(Disturbed()), [fault], inputs=EXAMPLES[:1], runs=1)


def test_other_random_numbers_in_float64_are_not_rounding():
    text = graph("x: Tensor", "return x.neg() * 0.001 + torch.rand_like(x) + 9")
    with pytest.raises(CheckDiagnostic):
        check(text, [Planted(skipping("aten::neg"))], inputs=[(torch.tensor([1.0, 2.0]),)])


def test_other_methods_run_in_between(counter):
    with pytest.raises(CheckDiagnostic, match=r"(?s)in scaled, .*the calls were: forward, scaled"):
        check(counter, [Planted(skipping("aten::mul_"))], inputs=EXAMPLES)


def test_branches_that_attributes_rule_out_are_not_counted():
    layers = torch.nn.Conv2d(3, 4, 3), torch.nn.BatchNorm2d(4), torch.nn.Dropout()
    model = torch.jit.script(torch.nn.Sequential(*layers).eval())
    for pipeline in ("fix-inplace", EXPORT):
        assert check(model, pipeline, inputs=[(torch.randn(2, 3, 8, 8),)]).complete


def test_bfloat16_is_fed_to_an_export():
    model = torch.jit.script(torch.nn.Linear(3, 2).bfloat16())
    assert check(model, EXPORT, inputs=[(torch.randn(2, 3).bfloat16(),)]).complete


def test_ties_and_uninitialized_memory_are_no_difference():
    ties = graph("x: Tensor", "return x.relu().neg().topk(40)")
    example = (torch.randn(50, generator=torch.Generator().manual_seed(0)),)
    assert check(ties, EXPORT, inputs=[example]).complete
    with pytest.raises(CheckDiagnostic):
        check(ties, then(EXPORT, skipping("onnx::Neg")), inputs=[example])

    filled = graph("x: Tensor", "y = torch.empty_like(x)", "y[:25] = x[:25].neg()", "return y")
    ones = Planted(swapping("aten::empty_like", "aten::ones_like"))
    assert check(filled, [ones], inputs=[example]).complete
    with pytest.raises(CheckDiagnostic, match="differs in 25 of 50"):
        check(filled, [ones, Planted(skipping("aten::neg"))], inputs=[example])


def test_a_ranking_that_rounding_decides_is_no_difference():
    """The scores are a few ulps apart, which onnxruntime's `Sigmoid` does not resolve."""
    scores = "(x * 1e-6 - 4.6).sigmoid()"
    ranking = graph("x: Tensor", f"return x[{scores}.topk(20).indices]")
    examples = [
        (torch.randn(500, generator=torch.Generator().manual_seed(seed)),) for seed in range(4)
    ]
    assert check(ranking, EXPORT, inputs=examples).runs >= len(examples)


def test_equal_values_stay_equal_when_they_are_sorted():
    steps = "y = (x.round() * 0.3).sort().values"
    distinct = graph("x: Tensor", steps, "return y[1:][y[1:] != y[:-1]] + 1")
    example = (torch.randn(40, generator=torch.Generator().manual_seed(0)),)
    with pytest.raises(CheckDiagnostic):
        check(distinct, [Planted(swapping("aten::add", "aten::sub"))], inputs=[example])


def test_a_loop_that_a_pass_makes_endless(monkeypatch):
    monkeypatch.setattr(candidate, "_LEAST_PATIENCE", 0.3)
    monkeypatch.setattr(candidate, "_PATIENCE_FACTOR", 1)
    text = graph("n: int", "while n > 0:", "    n = n // 2", "return n")
    with pytest.raises(CheckDiagnostic, match="a loop does not end"):
        check(text, [Planted(skipping("aten::floordiv"))], inputs=[(5,)])
    with pytest.raises(InputDiagnostic, match=r"example 1: a loop does not end.*--check-timeout"):
        check(text.replace("aten::gt", "aten::ge"), "", inputs=[(5,)], timeout=1)
