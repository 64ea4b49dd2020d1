"""Containers among the export's inputs and outputs, and the options that shape its interface."""

from typing import Optional

import numpy as np
import pytest

torch = pytest.importorskip("torch")
pytest.importorskip("onnxruntime")

import onnx  # noqa: E402
from torch import Tensor, nn  # noqa: E402

from support import exports  # noqa: E402
from support.planted import Planted, swapping  # noqa: E402
from xdsl_nn.dialects.diagnostics import CheckDiagnostic, Diagnostic  # noqa: E402
from xdsl_nn.tools import _nn_opt, check  # noqa: E402
from xdsl_nn.tools._pipeline import parse_passes  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore")

EXPORT = "convert-torch-to-onnx"
X, N = torch.tensor([[1.0, -2.0, 3.0], [0.5, 4.0, -1.0]]), torch.tensor([3, 1])


def script(parameters, body):
    lines = "".join(f"  {line}\n" for line in body.split("; "))
    return torch.jit.CompilationUnit(f"def f({parameters}):\n{lines}").f


def names(values):
    return " ".join(value.name for value in values)


CONTAINERS = {
    "dict": (
        "d: Dict[str, Tensor]",
        "d['a b'] += 1; d['c'] = d['a b'] * len(d); return d",
        [({"a b": X, "n:": N},)],
        "d.a b d.n: -> output.a b output.n: output.c",
    ),
    "dict_of_lists": (
        "d: Dict[int, List[Tensor]]",
        "return [torch.cat(d[k]) * k for k in d.keys()]",
        [({-1: [X], 2: [X, X]},), ({-1: [X, X], 2: [X]},)],
        "d.-1 d.2 -> output",
    ),
    "nested_lists": (
        "s: List[List[Tensor]]",
        "return [[row[0] * 2, row[1] + 1] for row in s]",
        [([[X, N], [X[0], N]],)],
        "s.0.0 s.0.1 s.1.0 s.1.1 -> output.0.0 output.0.1 output.1.0 output.1.1",
    ),
    "rows_of_any_length": (
        "s: List[List[Tensor]]",
        "return [s[1], s[0] + s[1]]",
        [([[X], [X, X]],), ([[X, X], [X]],)],
        "s.0 s.1 -> output.0 output.1",
    ),
    "lists_of_numbers": (
        "s: List[List[int]]",
        "return s + [[len(s)]]",
        [([[1], [2, 3]],)],
        "s -> output",
    ),
    "tuples_and_gaps": (
        "s: List[Tuple[Tensor, int]], o: List[Optional[Tensor]]",
        "return [(p[0] * p[1], p[1]) for p in s], o",
        [([(X, 2), (N, 3)], [None, X])],
        "s.0.0 s.0.1 s.1.0 s.1.1 o.1 -> output.0.0.0 output.0.0.1 output.0.1.0 output.0.1.1 "
        "output.1.1",
    ),
    "optional_tuple": (
        "x, s: Optional[Tuple[Optional[Tensor], Tensor]]",
        "return (x if s is None else x * s[1]), s",
        [(X, None), (X, (X, X + 1)), (X, (None, X))],
        "x s.0 s.1 -> output.0 output.1.0 output.1.1",
    ),
    "an_optional_that_changes_its_dtype": (
        "x, mask: Optional[Tensor]",
        "if mask is not None:;   mask = mask.float(); return x if mask is None else x + mask",
        [(X, None), (X, X > 0)],
        "x mask -> output",
    ),
    "optional_nested_list": (
        "x, s: Optional[List[List[Tensor]]]",
        "return x if s is None else x - s[0][0] * s[0][1][0]",
        [(X, None), (X, [[X, N]])],
        "x s.0.0 s.0.1 -> output",
    ),
    "union": (
        "u: Union[Tensor, List[Tensor]], v: Union[int, float, None]",
        "y = u if isinstance(u, Tensor) else torch.cat(u); "
        "return y * v if isinstance(v, float) else y",
        [([X, X], 1.5), ([X], None)],
        "u v -> output",
    ),
    "a_dict_for_each_item": (
        "xs: List[Tensor]",
        "return [{'kept': x[x > 0], 'count': (x > 0).sum()} for x in xs]",
        [([X, -X],), ([X],), ([],)],
        "xs -> output.kept output.count",
    ),
    "a_key_that_some_items_gain": (
        "xs: List[Tensor], n: int",
        "out = [{'a': x} for x in xs]; for i in range(n):;   out[i]['b'] = xs[i].long(); "
        "for i in range(len(out)):;   out[i]['a'] = out[i]['a'] * len(out[i]); "
        "  if 'b' in out[i]:;     out[i]['b'] = out[i]['b'] + i; return out",
        [([X, -X], 2), ([X, -X, X], 1), ([X], 0), ([], 0)],
        "xs n -> output.a output.b",
    ),
    "a_key_that_a_branch_adds": (
        "x, c: bool",
        "d = {'a': x}; if c:;   d['b'] = -x; d['z'] = d.get('b', x * 3) * len(d); return d",
        [(X, True), (X, False)],
        "x c -> output.a output.b output.z",
    ),
    "keys_that_a_loop_adds": (
        "x, n: int",
        "d: Dict[str, Tensor] = {}; for i in range(n):;   d['s'] = x * i;   d['t'] = x + i; "
        "return x, d",
        [(X, 0), (X, 2)],
        "x n -> output.0 output.1.s output.1.t",
    ),
    "a_key_that_is_chosen_at_run_time": (
        "x, n: int, head: str",
        "d = {0: x, 3: -x[0]}; return {'a': x, 'b': x * 2}[head], n in d, d.get(n, x + 1)",
        [(X, 0, "b"), (X, 3, "a"), (X, 1, "b")],
        "x n head -> output.0 output.1 output.2",
    ),
    "a_stack_of_any_rank": (
        "x, c: bool, dim: int",
        "y = x if c else x[0]; return torch.stack([y, -y], dim)",
        [(X, True, 2), (X, False, -1), (X, True, -3), (X[:, :0], True, 1)],
        "x c dim -> output",
    ),
    "a_tuple_for_each_turn": (
        "x, n: int",
        "return [(x * i, (i, [i, n])) for i in range(n)]",
        [(X, 0), (X, 3)],
        "x n -> output.0 output.1.0 output.1.1",
    ),
}


@pytest.mark.parametrize("name", CONTAINERS)
def test_containers(name):
    parameters, body, examples, interface = CONTAINERS[name]
    function = script(parameters, body)
    graph = exports.export(function, examples).graph
    assert f"{names(graph.input)} -> {names(graph.output)}" == interface
    check(function, EXPORT, inputs=examples, runs=len(examples))


def test_the_check_makes_up_stated_layouts_and_compares_every_field():
    body = "return [{'a': d['x'] + d['y'], 'b': s[1][0]} for _ in range(n)]"
    function = script("d: Dict[str, Tensor], s: List[List[Tensor]], n: int", body)
    stated = "d:{x=f32[k],y=f32[k]},s:[[i64[]],[f32[2],bool[1]]]"
    assert check(function, EXPORT, input_types=stated).runs
    passes = [*parse_passes(EXPORT), Planted(swapping("onnx::Add", "onnx::Sub"))]
    with pytest.raises(CheckDiagnostic, match=r"output\.a\[\d\] differs"):
        check(function, passes, input_types=stated)


@pytest.mark.parametrize(
    ("parameters", "examples", "message"),
    [
        ("v: Dict[str, int]", [{"a": 1}, {"b": 1}], "the keys of a dict<str,int> must be known"),
        ("v: List[List[Tensor]]", [[[X]], [[X], [X]]], "the length of a list<list<f32.* be fixed"),
        ("v: Union[int, Tensor]", [1, X], "must be one of its types in every call"),
        ("v: Optional[Tuple[Optional[int]]]", [None, (1,), (None,)], "would tell None from"),
    ],
)
def test_examples_that_settle_too_little(parameters, examples, message):
    with pytest.raises(Diagnostic, match=f"input 'v': .*{message}"):
        exports.export(script(parameters, "return v"), [(value,) for value in examples])


def test_a_key_whose_place_would_be_decided_at_run_time():
    body = "d = {'a': x}; if c:;   d['b'] = x; d['c'] = x; d['b'] = -x; return d"
    with pytest.raises(Diagnostic) as error:
        exports.export(script("x, c: bool", body), [(X, True)])
    assert "the keys of a dict are decided at run time; add all of them first" in str(error.value)


class Stream(nn.Module):
    carry: Optional[tuple[Tensor, Tensor]]  # noqa: UP045 (TorchScript reads it)
    rows: list[list[Tensor]]

    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(3, 3), nn.Tanh())
        self.register_buffer("total", torch.ones(3))
        self.calls, self.carry, self.rows = 2, None, [[torch.ones(1)], [torch.zeros(1)]]

    def forward(self, x, gain: float = 2.0, shift: Optional[Tensor] = None):  # noqa: UP045
        carry = self.carry
        y = self.layers(x) * gain + self.total + self.calls + self.rows[0][0]
        self.total += x.sum(0)
        self.calls += 1
        self.carry = x.sum(), y.sum()
        self.rows = [self.rows[1], [self.rows[0][0] + 1]]
        return y if carry is None else y + carry[0] - carry[1], x if shift is None else x + shift


@pytest.fixture
def exported(tmp_path, monkeypatch):
    """Gives the checked graph for some options of the pass, or None if there is an error."""
    monkeypatch.chdir(tmp_path)
    torch.jit.script(Stream()).save("m.pt")
    torch.save([(X, 3.0, X), (X * 2, 0.5, X)], "in.pt")

    def run(options, *flags):
        arguments = ["m.pt", "-p", f"{EXPORT}{{{options}}}", "--inputs", "in.pt", "-o", "m.onnx"]
        failed = _nn_opt.run([*arguments, "--check", "--check-runs", "3", *flags])
        return None if failed else onnx.load("m.onnx").graph

    return run


def test_names_and_the_first_state(exported, capfd):
    options = 'input-names=audio,"layers.0.bias",s,sum output-names=y'
    graph = exported(options, "--save-state", "state.npz")
    state = "sum calls carry.0 carry.1 rows.0 rows.1"
    assert names(graph.input) == f"audio layers.0.bias s {state}"
    assert names(graph.output).startswith("y output.1 total.next calls.next carry.next.0")
    assert f"hold the module's state: {state.replace(' ', ', ')};" in capfd.readouterr().err
    saved = {name: (x.dtype.name, x.tolist()) for name, x in np.load("state.npz").items()}
    assert saved == {
        "sum": ("float32", [1, 1, 1]),
        "calls": ("int64", 2),
        "rows.0.0": ("float32", [1]),
        "rows.1.0": ("float32", [0]),
    }
    assert "/layers.1/Tanh" in [node.name for node in graph.node]


@pytest.mark.parametrize(("fixed", "inputs"), [("all", "x"), ("gain", "x shift")])
def test_defaults_and_state_are_left_out(exported, capfd, fixed, inputs):
    graph = exported(f"fix-defaults={fixed} reset-state=true")
    assert (names(graph.input), names(graph.output)) == (inputs, "output.0 output.1")
    assert "hold the module's state" not in capfd.readouterr().err
    runner = exports.session(onnx.load("m.onnx"))
    given = [X, X][: len(graph.input)]
    want = torch.jit.load("m.pt")(X, 2.0, *given[1:])
    exports.assert_same(want, exports.run(runner, given))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("fix-defaults=gian", "no argument 'gian' with a default; did you mean 'gain'?"),
        ("input-names=a output-names=a", "each input and output needs its own name: 'a'"),
        ("reset-state=true output-names=a,b,c", "3 names are given, but the outputs are: output.0"),
    ],
)
def test_bad_options(exported, capfd, options, message):
    assert exported(options) is None
    assert message in capfd.readouterr().err


def test_options_for_a_model_that_is_exported_already(exported, capfd):
    exported("reset-state=true")
    assert _nn_opt.run(["m.onnx", "-p", f"{EXPORT}{{opset=17}}", "-o", "again.onnx"])
    assert "convert-opset changes its opset" in capfd.readouterr().err


class Caches(nn.Module):
    frames: list[Tensor]
    scratch: list[Tensor]
    past: dict[str, Tensor]

    def __init__(self):
        super().__init__()
        self.frames, self.scratch, self.past = [], [], {}

    def forward(self, x):
        self.frames.append(x)
        self.scratch.append(torch.cat(self.frames))
        y = self.scratch[0].sum(0)
        self.scratch.clear()
        if "key" in self.past:
            y = y + self.past["key"] * self.past["value"]
        self.past["key"], self.past["value"] = y, x.sum()
        return y


def test_state_that_starts_empty():
    module = torch.jit.script(Caches())
    graph = exports.export(module, [(X,)]).graph
    assert names(graph.input) == "x frames past.key past.value"
    assert names(graph.output) == "output frames.next past.next.key past.next.value"
    check(module, EXPORT, inputs=[(X,), (X[:1],), (-X,)], runs=3)


class Scaler:
    def __init__(self, factor: int):
        self.factor = factor


class Lazy(nn.Module):
    scaler: Optional[Scaler]  # noqa: UP045 (TorchScript reads it)

    def __init__(self):
        super().__init__()
        self.scaler = None

    def forward(self, x):
        scaler = self.scaler
        if scaler is None:
            scaler = Scaler(x.size(0))
            self.scaler = scaler
        return x * scaler.factor


@pytest.mark.parametrize("python_has_the_class", [True, False])
def test_an_object_that_is_made_on_first_use(python_has_the_class, monkeypatch):
    module = torch.jit.script(Lazy())
    if not python_has_the_class:
        monkeypatch.setattr(torch.jit._state, "_name_to_pyclass", {})
    assert check(module, EXPORT, inputs=[(X,), (X[:1],)], runs=2).runs
    passes = [*parse_passes(EXPORT), Planted(swapping("onnx::Mul", "onnx::Add"))]
    with pytest.raises(CheckDiagnostic, match="output differs"):
        check(module, passes, inputs=[(X,)])


class Levels(nn.Module):
    """Each turn makes a list as long as the state, so that length has to be known."""

    levels: list[Tensor]

    def __init__(self, grows):
        super().__init__()
        self.levels, self.grows = [torch.ones(3), torch.zeros(3)], grows

    def forward(self, x, n: int):
        self.levels = [level + 1 for level in self.levels]
        if self.grows:
            self.levels.append(x[0])
        rows = [[level * i for level in self.levels] for i in range(n)]
        return [torch.cat(row) for row in rows]


def test_a_list_in_the_state_that_keeps_its_length():
    check(torch.jit.script(Levels(False)), EXPORT, inputs=[(X, 2), (X, 3)], runs=2)
    with pytest.raises(Diagnostic, match="no sequences of sequences"):
        exports.export(torch.jit.script(Levels(True)), [(X, 2)])


def test_a_growing_container_keeps_its_earlier_states():
    """Appends and key assignments are made in place where nothing else reads the container."""
    function = script(
        "x: Tensor, n: Tensor",
        "items = [x]; items.append(x + 1); short = items.copy(); items.append(x + 2); "
        "items.append(items[-1] * 2); table = {'a': x}; table['b'] = x + 3; small = table.copy(); "
        "table['c'] = x + 4; table['a'] = table['b'] * 2; total = x; "
        "for i in range(int(n[0])):; "
        "  more = short.copy();   more.append(total);   more.append(x); "
        "  total = torch.stack(more).sum(0); "
        "return torch.cat(short), torch.cat(items), small, table, total",
    )
    exports.judge(exports.export(function, [(X, N)]), function, [(X, N), (X, N - 3)])


class StartsAsAConstant(nn.Module):
    def __init__(self):
        super().__init__()
        self.state = self.constant = X.t()

    def forward(self, x):
        y = self.state.t().view(-1).sum() + self.constant
        self.state = self.state * 2
        return y + x.t()


def test_strided_state_that_starts_as_the_tensor_of_a_constant():
    check(torch.jit.script(StartsAsAConstant()), EXPORT, inputs=[(X,), (X + 1,)], runs=2)
