"""Whole models through `convert-torch-to-onnx`: control flow, the interface, state and layers."""

from typing import Optional

import pytest

torch = pytest.importorskip("torch")
pytest.importorskip("onnxruntime")

from torch import Tensor, nn  # noqa: E402
from xdsl.context import Context  # noqa: E402

from support import exports, models, zoo  # noqa: E402
from support.saved_models import reloaded  # noqa: E402
from xdsl_nn.dialects.diagnostics import DiagnosticWarning, PassDiagnostic  # noqa: E402
from xdsl_nn.frontends import load  # noqa: E402
from xdsl_nn.transforms.torch_to_onnx import ConvertTorchToOnnxPass, _lowering_table, lowering  # noqa: E402

X = torch.tensor([[1.0, -2.0, 3.0], [0.5, 4.0, -1.0]])


def script(source):
    return torch.jit.CompilationUnit(source.lstrip("\n") + "\n").f


def check(source, examples):
    for group in exports.by_signature(examples):
        is_module = isinstance(source, nn.Module)
        model = exports.export(source, group)
        exports.judge(model, reloaded(source) if is_module else source, group)
    return model


def kinds(graph):
    inner = (attribute.g for node in graph.node for attribute in node.attribute)
    return [node.op_type for node in graph.node] + [k for g in inner for k in kinds(g)]


PROGRAMS = {
    "early_exits": """
    for i in range(n):
        if i == 1:
            continue
        x = x * 2 - i
        if bool(x.sum() > 30):
            break
        if i == 5:
            return -x
    return x
    """,
    "growing_rank_and_size": """
    y = x
    while n > 0:
        x, y, n = x.unsqueeze(0), torch.cat([y, y]), n - 1
    return x, y
    """,
    "optional_through_loop": """
    best: Optional[Tensor] = None
    for i in range(n):
        best = x if best is None else best + x
    return best, (x if best is None else best)
    """,
    "list_of_tuples": """
    pairs: List[Tuple[Tensor, int]] = [(x, -1)]
    for i in range(n):
        pairs.append((x * i, i))
    return pairs[-1], pairs[n // 2], len(pairs)
    """,
    "items_set_at_run_time": """
    shape, rows, many = [1, 1, 1], [x, x + 1, x + 2], [x] * (n + 2)
    shape[n % 3 - 3] = 6
    rows[n % 3] = -x
    many[-n] = x[0]
    return x.reshape(shape), rows, many
    """,
    "items_of_other_shapes_are_appended": """
    rows, parts = [torch.ones(2, 3)], [torch.ones(2, 3)]
    for i in range(n):
        rows.append(x[i % 2])
        parts.append(x[:1])
    return rows[-1], rows[-1].dim(), parts[-1].size()
    """,
    "a_nested_branch_that_onnxruntime_decides": """
    z = x[0].long()
    if n > 1:
        if bool(torch.ones(4).cos().sum() > 0):
            z = torch.arange(4)
    return z
    """,
    "lists_of_lists": """
    buckets = [[x], [x + 1]]
    for i in range(n):
        buckets[i % 2].append(x * i)
    return torch.cat(buckets[0]), buckets[1]
    """,
    "empty_lists": """
    xs: List[Tensor] = []
    ns: List[float] = []
    for i in range(n):
        xs.append(x * i)
        ns.insert(0, i / 2)
    return xs, ns, torch.jit.annotate(List[int], [])
    """,
    "dicts": """
    found = {"a": x}
    found["b"] = x * n
    if n > 1:
        found["a"] = found["b"] + 1
    return found
    """,
    "strings": """
    mode = "sum" if n > 1 else "mean"
    return x.sum() if mode == "sum" else x.mean()
    """,
    "a_loop_over_axes_is_unrolled": """
    for dim in range(x.dim()):
        x = x.flip([dim]).cumsum(dim)
    return x * n
    """,
    "a_loop_is_unrolled_if_the_length_of_its_list_is_needed": """
    levels = [x]
    for i in range(2):
        x = x * 2 + n
        levels.insert(0, x)
    named = dict([pair for pair in zip(["a", "b", "c"], levels)])
    return named["a"] - named["c"], len(named)
    """,
    "a_branch_that_raises_is_dropped": """
    if n < 0:
        raise ValueError("bad {}".format(x.digamma()))
    return x + n
    """,
    "written_views_and_inputs": """
    y = x if n > 1 else x.clone()
    for i in range(n):
        y[i % 2, 1:].mul_(2)
    return x, y
    """,
    "optional_arguments_of_an_operator": """
    return x.clamp(0.5 if n > 1 else None, 2.0)
    """,
    "to_a_list": """
    row: List[float] = x[n % 2].tolist()
    maybe = x if n > 1 else None
    return row, isinstance(maybe, Tensor)
    """,
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_control_flow(name):
    function = script(f"def f(x: Tensor, n: int):{PROGRAMS[name].rstrip()}")
    check(function, [(X, n) for n in (0, 1, 2, 3, 7)])


def test_examples_fix_no_size_and_no_value():
    function = script("def f(x, n: int):\n  for _ in range(n):\n    x = x[1:] * 2\n  return x")
    model = exports.export(function, [(X, 1)])
    assert "Loop" in kinds(model.graph)
    exports.judge(model, function, [(torch.ones(5, 7), 3), (X, 0)])


def test_optional_input_and_output():
    function = script("def f(x, y: Optional[Tensor]):\n  return None if y is None else x + y")
    runner = exports.session(exports.export(function, input_types=["f32[?,3]", "optional<f32[3]>"]))
    assert exports.run(runner, [X, None]) == [None]
    exports.assert_same([X + X[0]], exports.run(runner, [X, X[0]]))


def test_tuples_are_flattened_and_none_is_left_out():
    function = script(
        "def f(a: Tuple[Tensor, int], b: Optional[Tensor]):\n  return a[0], (b, a[1] + 1)"
    )
    graph = check(function, [((X, 2), None)]).graph
    assert [item.name for item in graph.input] == ["a.0", "a.1"]
    assert [item.name for item in graph.output] == ["output.0", "output.1.1"]


@pytest.mark.parametrize(
    ("body", "stated", "message"),
    [
        ("x.squeeze(0)", "f32[?,3]", "the rank of 'output' is decided at run time"),
        ("x.erf()", "f64[3]", "no float64 Erf, so that is computed in float32"),
    ],
)
def test_warnings(body, stated, message):
    module = load(script(f"def f(x):\n  return {body}"))
    with pytest.warns(DiagnosticWarning, match=message):
        ConvertTorchToOnnxPass((stated,)).apply(Context(), module)


def test_identity_is_answered_or_refused():
    source = "def f(x, y, c: bool):\n  z = {}\n  return x + 1 if z is x else x"
    check(script(source.format("y if c else y * 2")), [(X, X + 1, True), (X, X + 1, False)])
    with pytest.raises(PassDiagnostic, match="same object is decided at run time"):
        exports.export(script(source.format("x if c else y")), [(X, X, True)])


def test_a_refusal_leaves_the_module_unchanged():
    module = load(zoo.build("streaming")[0])
    before = str(module)
    with pytest.raises(PassDiagnostic, match="input 'chunk'"):
        ConvertTorchToOnnxPass().apply(Context(), module)
    assert str(module) == before


def test_a_second_run_changes_nothing():
    module = load(script("def f(x):\n  return x * 2"))
    ConvertTorchToOnnxPass(("f32[2]",)).apply(Context(), module)
    before = str(module)
    ConvertTorchToOnnxPass(("f32[2]",)).apply(Context(), module)
    assert str(module) == before


def test_deep_nests_of_loops_are_converted_in_time():
    heads = "".join(f"{'  ' * depth}for i{depth} in range(n):\n" for depth in range(1, 26))
    function = script(f"def f(x, n: int):\n{heads}{'  ' * 26}x = torch.cat([x, x])\n  return x")
    assert kinds(exports.export(function, input_types=["f32[2]"]).graph).count("Loop") == 25


def test_a_users_lowering(monkeypatch):
    monkeypatch.setattr(_lowering_table, "CUSTOM", {})

    @lowering("my::scale")
    def scale(g, x, by):
        return g.op("Relu", x) * by, g.custom(
            "com.microsoft::Gelu", x, dtype=x.dtype, shape=x.shape
        )

    text = """graph(%x : Tensor, %by : float):
      %y : Tensor = aten::neg(%x)
      %z : Tensor = aten::abs_(%y)
      %a : Tensor, %b : Tensor = my::scale(%z, %by)
      %both : (Tensor, Tensor) = prim::TupleConstruct(%a, %b)
      return (%both)"""
    model = exports.export(text, [(X, 3.0)])
    exports.judge(model, lambda x, by: (x.abs() * by, nn.functional.gelu(x.abs())), [(X, 3.0)])


def with_defaults(module, examples):
    formals = module.forward.schema.arguments[1:]
    return [(*given, *(f.default_value for f in formals[len(given) :])) for given in examples]


@pytest.mark.parametrize("name", zoo.MODELS)
def test_zoo(name):
    module, examples = zoo.build(name)
    check(module, with_defaults(module, examples))


def test_weights_keep_their_names():
    module = torch.jit.script(nn.Sequential(nn.Linear(3, 3), nn.LayerNorm(3), nn.LayerNorm(3)))
    model = check(module, [(X[None],)])
    assert set(module.state_dict()) <= {weight.name for weight in model.graph.initializer}


class Recurrent(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, x):
        return self.layer(x)


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = nn.TransformerEncoder(
            nn.TransformerEncoderLayer(4, 2, 8, batch_first=True), 1
        )

    def forward(self, x):
        return self.encoder(x, src_key_padding_mask=x[..., 0] > 1e9)


class Packed(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.LSTM(4, 3, 2, bidirectional=True)

    def forward(self, x):
        lengths = (torch.arange(x.size(0)) * 3 + 1) % 5 + 1
        packed = nn.utils.rnn.pack_padded_sequence(x, lengths, True, enforce_sorted=False)
        y, state = self.layer(packed)
        return nn.utils.rnn.pad_packed_sequence(y, True), state


class Forked(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(4, 4)

    def forward(self, x):
        with torch.no_grad():
            y = (x * 2).relu_()
        futures = [torch.jit.fork(self.layer, x), torch.jit.fork(self.layer, y)]
        return torch.jit.wait(futures[0]) - torch.jit.wait(futures[1])


LAYERS = {
    "packed": Packed,
    "forked_and_without_gradients": Forked,
    "lstm": lambda: Recurrent(nn.LSTM(4, 3, 2, bidirectional=True, batch_first=True)),
    "gru": lambda: Recurrent(nn.GRU(4, 3, 2, bias=False, dropout=0.5)),
    "rnn": lambda: Recurrent(nn.RNN(4, 3, nonlinearity="relu", bidirectional=True)),
    "lstm_cell": lambda: nn.Sequential(nn.Flatten(0, 1), Recurrent(nn.LSTMCell(4, 3))),
    "encoder_with_padding": Encoder,
    "signal": lambda: nn.Sequential(
        nn.Conv1d(5, 6, 3, padding=1, padding_mode="reflect"),
        nn.GroupNorm(2, 6),
        nn.Upsample(scale_factor=2),
        nn.InstanceNorm1d(6, affine=True),
        nn.PReLU(6),
        nn.ConvTranspose1d(6, 2, 3, 2),
        nn.AdaptiveMaxPool1d(3),
    ),
}


@pytest.mark.parametrize("name", LAYERS)
def test_layers(name):
    torch.manual_seed(0)
    module = torch.jit.script(LAYERS[name]().eval())
    check(module, [(torch.randn(2, 5, 4),), (torch.randn(3, 5, 4),)])


def test_a_traced_model():
    layers = nn.Sequential(nn.Conv1d(5, 4, 2), nn.BatchNorm1d(4), nn.Flatten(), nn.Softmax(1))
    traced = torch.jit.trace(layers.eval(), torch.randn(2, 5, 4))
    check(traced, [(torch.randn(3, 5, 6),)])


def test_operators_that_only_tracing_keeps():
    traced = torch.jit.trace(lambda x: (1 - x, x.swapaxes(0, 1).reshape(x.size(0) * 3)), X)
    check(traced, [(X,), (X.repeat(2, 1),)])


def test_training_statistics_are_state():
    model = check(torch.jit.script(nn.BatchNorm1d(3)), [(X,), (X * 2,)])
    names = ["running_mean", "running_var", "num_batches_tracked"]
    assert [item.name for item in model.graph.input] == ["input", *names]
    assert [item.name for item in model.graph.output] == ["output", *(f"{n}.next" for n in names)]


class Memory(nn.Module):
    last: Optional[Tensor]  # noqa: UP045 (TorchScript reads it)
    seen: list[Tensor]

    def __init__(self):
        super().__init__()
        self.last = None
        self.seen = []
        self.history = torch.zeros(0)

    def forward(self, x):
        last = self.last
        self.last = x
        self.seen.append(x)
        self.history = torch.cat([self.history, x], 1)
        return (x if last is None else x - last), torch.stack(self.seen), self.history


def test_state_that_starts_empty():
    check(torch.jit.script(Memory()), [(X,), (X * 2,), (X + 1,)])


@pytest.mark.models
@pytest.mark.parametrize(("rate", "samples"), [(16000, 512), (8000, 256)])
def test_silero_over_a_stream(rate, samples):
    torch.manual_seed(0)
    time = torch.arange(50 * samples) / rate
    voice = torch.sin(2 * torch.pi * 150 * time).pow(5) * torch.sin(9 * time).relu()
    signal = (voice + 0.01 * torch.randn(len(time))).reshape(50, 1, samples)
    path = models.silero(".jit")
    model = exports.export(path, [(signal[0], rate)])
    assert [item.name for item in model.graph.input][:4] == ["x", "sr", "_state", "_context"]
    exports.judge(model, torch.jit.load(path), [(chunk, rate) for chunk in signal])
