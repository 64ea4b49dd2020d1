"""The export has the forms that onnxruntime's quantizer and optimizer look for, and stays right."""

from collections import Counter

import pytest

torch = pytest.importorskip("torch")
pytest.importorskip("onnxruntime")

import onnx  # noqa: E402
from onnxruntime.quantization import quantize_dynamic  # noqa: E402
from torch import nn  # noqa: E402
from torch.nn import functional  # noqa: E402

from support import exports  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore")


def exported(module, *examples):
    scripted = torch.jit.script(module.eval())
    model = exports.export(scripted, examples)
    exports.judge(model, scripted, examples)
    return model


def kinds(model):
    return Counter(node.op_type for node in model.graph.node)


def trained_norm(channels):
    norm = nn.BatchNorm2d(channels)
    for tensor in (norm.weight, norm.bias, norm.running_mean, norm.running_var):
        nn.init.uniform_(tensor, 0.5, 2)
    return norm


@pytest.mark.parametrize("width", [4, 300])
def test_the_quantizer_finds_every_linear_layer(width, tmp_path):
    layers = nn.Sequential(nn.Linear(width, 200), nn.ReLU(), nn.Linear(200, width))
    model = exported(layers, (torch.randn(2, 3, width),))
    assert {each.name: each.dims for each in model.graph.initializer}["0.weight"] == [width, 200]
    quantize_dynamic(model, tmp_path / "small.onnx")
    assert kinds(onnx.load(tmp_path / "small.onnx"))["MatMulInteger"] == 2


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Parameter(torch.randn(5, 4))

    def forward(self, ids):
        return functional.linear(functional.embedding(ids, self.table), self.table)


def test_a_tied_weight_is_stored_once():
    model = exported(Tied(), (torch.tensor([[0, 4, 2]]),))
    assert [each.dims for each in model.graph.initializer if len(each.dims) == 2] == [[5, 4]]


@pytest.mark.parametrize("bias", [False, True])
@pytest.mark.parametrize("channels", [4, 96])
def test_a_batch_norm_is_folded(bias, channels):
    conv = nn.Conv2d(channels, channels, 3, groups=2, bias=bias)
    model = exported(nn.Sequential(conv, trained_norm(channels)), (torch.randn(2, channels, 5, 5),))
    assert kinds(model) == {"Conv": 1}


class Shared(nn.Module):
    def __init__(self):
        super().__init__()
        self.twice, self.seen, self.first, self.second = (nn.Conv2d(2, 2, 1) for _ in range(4))
        self.own, self.common = trained_norm(2), trained_norm(2)

    def forward(self, x):
        raw = self.seen(x)
        both = self.common(self.first(x)) * self.common(self.second(x))
        return self.own(self.twice(x)) + self.twice(-x), self.own(raw) + raw, both


def test_folding_changes_nothing_that_has_another_use():
    assert kinds(exported(Shared(), (torch.randn(1, 2, 3, 3),)))["BatchNormalization"] == 2


class Attend(nn.Module):
    def __init__(self, fill: float):
        super().__init__()
        self.fill = fill

    def forward(self, x, hidden):
        mask = torch.zeros_like(hidden, dtype=x.dtype).masked_fill(hidden, self.fill)
        return functional.scaled_dot_product_attention(x, x, x, mask)


@pytest.mark.parametrize(("fill", "guards"), [(-1e9, 0), (-torch.inf, 1)])
def test_only_an_infinite_mask_is_guarded(fill, guards):
    hidden = torch.tensor([[True, True], [False, True]])
    assert kinds(exported(Attend(fill), (torch.randn(1, 2, 4), hidden)))["ReduceMax"] == guards


class Mean(nn.Module):
    def forward(self, x):
        return x.mean(1), x.mean()


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.float64])
def test_a_mean_of_any_size_is_a_reduce_mean(dtype):
    examples = [(torch.rand(2, n, dtype=dtype) + 1,) for n in (3, 0, 70_000)]
    assert kinds(exported(Mean(), *examples))["ReduceMean"] == 2
