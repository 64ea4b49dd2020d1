"""Text that the installed PyTorch prints comes back byte for byte, also by way of MLIR."""

import enum
import math
import random
from typing import Any, NamedTuple

import pytest

from xdsl_nn.dialects import nn
from xdsl_nn.dialects.core.literals import Tagged
from xdsl_nn.dialects.editing import ops_under
from xdsl_nn.frontends import load
from xdsl_nn.targets.mlir import mlir_text
from xdsl_nn.targets.torchscript._tensors import tensor_text
from xdsl_nn.targets.torchscript.writer import write_text

torch = pytest.importorskip("torch")
from torch import Tensor  # noqa: E402

from support import zoo  # noqa: E402
from support.torchscript import walk  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore")


def assert_round_trip(graph, through_mlir=True):
    text = str(graph)
    module = load(text)
    module.verify()
    assert write_text(module) == text
    if through_mlir:
        assert write_text(load(mlir_text(module))) == text
    return module


def assert_same_overloads(graph, module):
    theirs = [node for node in walk(graph) if node.kind().startswith("aten::")]
    ours = [op for op in ops_under(module) if getattr(op, "kind", "").startswith("aten::")]
    assert [op.schema.text if op.schema else "(no schema)" for op in ours] == [
        node.schema() for node in theirs
    ]


@pytest.mark.parametrize("name", zoo.MODELS)
def test_zoo(name):
    model, _ = zoo.build(name)
    assert_same_overloads(model.inlined_graph, assert_round_trip(model.inlined_graph, False))
    if hasattr(model, "graph"):
        assert_round_trip(model.graph, False)
    assert_round_trip(torch.jit.freeze(model).graph, False)


LAYERS = {
    "conv": lambda: (torch.nn.ConvTranspose2d(2, 2, 1), torch.rand(1, 2, 3, 3)),
    "norm": lambda: (torch.nn.InstanceNorm1d(2, affine=True), torch.rand(1, 2, 3)),
    "embedding": lambda: (torch.nn.EmbeddingBag(3, 2), torch.tensor([[0, 1]])),
    "upsample": lambda: (torch.nn.Upsample(scale_factor=1.5), torch.rand(1, 1, 2, 2)),
    "lstm": lambda: (torch.nn.LSTM(1, 1), torch.rand(2, 1, 1)),
    "prelu": lambda: (torch.nn.PReLU().double(), torch.rand(0).double()),
    "half": lambda: (torch.nn.Linear(2, 2).bfloat16(), torch.rand(2).bfloat16()),
}


@pytest.mark.parametrize("name", LAYERS)
def test_traced_and_frozen_layers(name):
    layer, x = LAYERS[name]()
    traced = torch.jit.trace(torch.nn.Sequential(layer).eval(), x)
    assert_same_overloads(traced.inlined_graph, assert_round_trip(traced.inlined_graph))
    assert_round_trip(torch.jit.freeze(traced).graph)
    assert_round_trip(torch.jit.optimize_for_inference(traced).graph)


class Colour(enum.Enum):
    RED = 1


class Pair(NamedTuple):
    first: Tensor
    second: int | None


@torch.jit.ignore
def in_python(x: Tensor) -> Tensor:
    return x


def unions(x: int | str | None, y: Any, z: list[int | float], pair: Pair):
    if isinstance(x, int) and isinstance(y, (Tensor, list[int])):
        return x + len(z), pair
    return 0, Pair(pair.first, None)


def leaves_script(x: Tensor):
    return in_python(x)


def forks(x: Tensor, c: bool):
    future = torch.jit.fork(torch.neg, x) if c else torch.jit.fork(leaves_script, x)
    return torch.jit.wait(future)


def builtins(x: Tensor, s: str, d: dict[str, list[float]]):
    values: list[float] = x.tolist()
    first, second = x.chunk(2)
    del d["a"]
    assert s.upper().split(",") != ["é"], f"bad {s}: ]("
    return sorted(values)[::2], first @ second, divmod(7, len(s)), math.pi**-2, x[..., None, 1:]


@pytest.mark.parametrize("function", [unions, leaves_script, forks, builtins])
def test_scripted_functions(function):
    scripted = torch.jit.script(function)
    assert_round_trip(scripted.graph)
    assert_round_trip(scripted.inlined_graph)


CONSTANTS = [
    *(0.1, -0.0, 1e10, 123456789012.0, 1e-300, 5e-324, math.inf, -math.inf, 2.0**63),
    *(-(2**63), True, 1e12 - 0.5j, complex(0, -1), complex(math.inf, 1e300)),
    *("", "](%x) # a.py:1:2", "\0\x7f\xa0\t'\"\\ é 温 🙂", "a = b, scope: c"),
    *([1.0, 1e11], [[True], [False]], ["a]", "b)"], (1, ("x",), None, [2.5]), ()),
    *({"a": [1]}, {1.5: (1, 2)}, {True: "t"}, torch.device("cpu"), (torch.device("cpu"), 1)),
]


@pytest.mark.parametrize("value", CONSTANTS, ids=ascii)
def test_constants_keep_their_value(value):
    graph = torch._C.Graph()
    graph.registerOutput(graph.insertConstant(value))
    found = ops_under(assert_round_trip(graph))[1].value
    expected = {torch.device("cpu"): "cpu", (torch.device("cpu"), 1): ("cpu", 1)}
    assert repr(found) == repr(next((v for k, v in expected.items() if k == value), value))


def test_frozen_attributes():
    class Holder(torch.nn.Module):
        holes: dict[str, int | None]
        none: list[Tensor]
        mixed: list[int | str]

        def __init__(self):
            super().__init__()
            self.holes, self.none, self.mixed = {"a": None, "b": 1}, [], [1, "x"]
            self.colour, self.pair = Colour.RED, Pair(torch.ones(2), None)
            self.colours, self.nan = [Colour.RED], math.nan
            self.sparse = torch.eye(2).to_sparse()
            self.quantized = torch.quantize_per_tensor(torch.ones(2), 0.5, 0, torch.qint8)

        def forward(self):
            print(self.holes, self.none, self.mixed, self.colour, self.pair, self.colours)
            print(self.nan, self.quantized, self.sparse)

    assert_round_trip(torch.jit.freeze(torch.jit.script(Holder().eval())).graph)


def test_small_tensors():
    """Printed from their bytes as PyTorch prints them, and read as exact only where they are."""
    rng = random.Random(0)
    shapes = [(), (1, 1), (0,), (2, 0), (3,), (10,), (11,), (2, 3), (2, 2, 2), (2, 2, 1, 2)]
    for dtype in (torch.float32, torch.float64, torch.int64, torch.uint8, torch.bool):
        for shape in shapes:
            for scale in (1e-7, 1e-2, 1.0, 50.0, 1e5, 1e7, 1e12):
                items = [rng.uniform(-1, 1) * scale for _ in range(math.prod(shape))]
                tensor = torch.tensor(items, dtype=torch.float64).reshape(shape).to(dtype)
                graph = torch._C.Graph()
                graph.registerOutput(graph.insertConstant(tensor))
                weight = nn.WeightAttr.from_numpy(tensor.numpy())
                assert f"[value={tensor_text(weight)}]" in str(graph)
                read = ops_under(assert_round_trip(graph, False))[1].value
                assert isinstance(read, Tagged) or (read == weight and not dtype.is_floating_point)
