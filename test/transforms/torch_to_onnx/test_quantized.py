"""Quantized models give PyTorch's results to within a step, and run as integers."""

import warnings

import pytest

torch = pytest.importorskip("torch")
ort = pytest.importorskip("onnxruntime")

import numpy as np  # noqa: E402
import onnx  # noqa: E402
from torch import nn  # noqa: E402
from torch.ao import quantization  # noqa: E402
from torch.ao.nn.quantized import FloatFunctional  # noqa: E402
from torch.nn import functional  # noqa: E402
from torch.nn.utils import rnn  # noqa: E402

from support.exports import export, judge, run, session  # noqa: E402
from xdsl_nn.dialects.diagnostics import PassDiagnostic  # noqa: E402

PER_CHANNEL, PER_TENSOR = quantization.get_default_qconfig("x86"), quantization.default_qconfig


@pytest.fixture(autouse=True)
def repeatable():
    torch.manual_seed(0)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        yield


class Between(nn.Module):
    """Gives the scale of its result too."""

    def __init__(self, *layers):
        super().__init__()
        self.enter, self.layers = quantization.QuantStub(), nn.Sequential(*layers)

    def forward(self, x):
        y = self.layers(self.enter(x))
        return y.dequantize(), y.q_scale() if y.is_quantized else 0.0


class HalfScale(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("scale", torch.tensor(0.1))

    def forward(self, x):
        return torch.quantize_per_tensor(x, float(self.scale.half()), 60, torch.quint8).q_scale()


def test_a_scale_keeps_the_rounding_of_a_cast():
    module, example = torch.jit.script(HalfScale()), (torch.ones(3),)
    assert run(session(export(module, [example])), example)[0] == module(*example)


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(4, 4, 1)
        self.sum, self.product, self.both = FloatFunctional(), FloatFunctional(), FloatFunctional()

    def forward(self, x):
        y = self.conv(x)
        return self.both.cat([self.sum.add_relu(x, y), self.product.mul(x, y)], 1)


class WithNumbers(nn.Module):
    def __init__(self, shift, factor):
        super().__init__()
        self.apply_, self.shift, self.factor = FloatFunctional(), shift, factor

    def forward(self, x):
        return self.apply_.mul_scalar(self.apply_.add_scalar(x, self.shift), self.factor)


class Shuffled(nn.Module):
    def forward(self, x):
        a, b = x.chunk(2, 1)
        y = torch.cat([b, a], 1).view(x.size(0), 2, 2, -1).transpose(1, 2).contiguous()
        return functional.pad(y, [1, 2])[:, 0]


class Branching(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(4, 4, 1)

    def forward(self, x):
        return self.conv(x) if x.size(0) > 1 else x


def fused(*layers):
    return quantization.fuse_modules(nn.Sequential(*layers).eval(), [["0", "1"]])


def calibrated(qconfig, examples, *layers):
    model = Between(*layers).eval()
    model.qconfig = qconfig
    quantization.prepare(model, inplace=True)
    for example in examples:
        model(*example)
    model = quantization.convert(model)
    if isinstance(layers[0], nn.BatchNorm2d):  # PyTorch cannot run it when it is scripted.
        model.layers = torch.jit.trace(model.layers, model.enter(*examples[0]))
    return torch.jit.script(model)


def saved(module, folder):
    module.save(folder / "model.pt")
    return folder / "model.pt"


def kinds_that_run(model, folder):
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(folder / "optimized.onnx")
    ort.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    return [node.op_type for node in onnx.load(folder / "optimized.onnx").graph.node]


IMAGE = (4, 7, 6)
STATIC = {
    "linear": (lambda: [nn.Linear(6, 5)], (6,), "QGemm"),
    "linear of rank 4": (lambda: [fused(nn.Linear(6, 5, False), nn.ReLU())], IMAGE, "QGemm"),
    "conv1d": (lambda: [nn.Conv1d(4, 6, 3, 2, 1)], (4, 9), "QLinearConv"),
    "conv2d": (
        lambda: [fused(nn.Conv2d(4, 6, (3, 2), (2, 1), (1, 0), (1, 2), 2), nn.ReLU())],
        IMAGE,
        "QLinearConv",
    ),
    "conv3d": (lambda: [nn.Conv3d(2, 3, 2)], (2, *IMAGE), "QLinearConv"),
    "transposed": (lambda: [nn.ConvTranspose2d(4, 6, 3, 2, 1, 1, 2)], IMAGE, None),
    "transposed 1d": (lambda: [nn.ConvTranspose1d(4, 6, 3, 2, 1, 1)], (4, 9), None),
    "residual": (lambda: [Residual()], IMAGE, "QLinearAdd"),
    "in place": (lambda: [nn.ReLU(True), nn.Dropout(), nn.Hardtanh(0.0, 1.0, True)], IMAGE, None),
    "relu6": (lambda: [WithNumbers(0.0, 4.0), nn.ReLU6()], IMAGE, None),
    "pools": (lambda: [nn.MaxPool2d(2), nn.AvgPool2d(3, 1, 1)], IMAGE, "QLinearAveragePool"),
    "global": (lambda: [nn.AdaptiveAvgPool2d(1), nn.Flatten()], IMAGE, "QLinearGlobalAveragePool"),
    "upsample": (lambda: [nn.Upsample(scale_factor=2.0)], IMAGE, None),
    "bilinear": (lambda: [nn.Upsample(scale_factor=2.0, mode="bilinear")], IMAGE, None),
    "shuffled": (lambda: [Shuffled()], IMAGE, None),
    "branch": (lambda: [Branching(), nn.Conv2d(4, 2, 1)], IMAGE, None),
    "shift up": (lambda: [WithNumbers(9.0, -0.5)], IMAGE, None),
    "shift down": (lambda: [WithNumbers(-9.0, 2.0)], IMAGE, None),
    "hardswish": (lambda: [nn.Hardswish()], IMAGE, None),
    "hardsigmoid": (lambda: [nn.Hardsigmoid()], IMAGE, None),
    "sigmoid": (lambda: [nn.Sigmoid()], IMAGE, "QLinearSigmoid"),
    "tanh": (lambda: [nn.Tanh()], IMAGE, None),
    "leaky": (lambda: [nn.LeakyReLU(0.2)], IMAGE, "QLinearLeakyRelu"),
    "layer norm": (lambda: [nn.LayerNorm(6)], IMAGE, None),
    "batch norm": (lambda: [nn.BatchNorm2d(4)], IMAGE, None),
}
CASES = [(name, PER_TENSOR) for name in STATIC]
CASES += [(name, PER_CHANNEL) for name in STATIC if name.startswith(("linear", "conv"))]


@pytest.mark.parametrize(("name", "qconfig"), CASES)
def test_static(name, qconfig, tmp_path):
    layers, shape, fused_kind = STATIC[name]
    examples = [(torch.randn(batch, *shape),) for batch in (1, 3)]
    reference = calibrated(qconfig, examples, *layers())
    model = export(saved(reference, tmp_path), examples)
    for example in examples:
        (got, scale), (want, step) = run(session(model), example), reference(*example)
        assert got.shape == want.shape and scale == pytest.approx(step)
        steps = np.rint(np.abs(got - want.numpy()) / step)
        assert steps.max() <= 1 and steps.mean() < 0.3
    if fused_kind:
        kinds = kinds_that_run(model, tmp_path)
        assert fused_kind in kinds and not {"Conv", "Gemm", "Add"} & set(kinds)


class Packed(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, x):
        lengths = x.size(0) - torch.arange(x.size(1))
        y, state = self.layer(rnn.pack_padded_sequence(x, lengths))
        return rnn.pad_packed_sequence(y)[0], state


class Holder(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, x):
        return self.layer(x)


DYNAMIC = {
    "linear": lambda: Holder(nn.Linear(6, 5)),
    "lstm": lambda: Holder(nn.LSTM(6, 4, 2, batch_first=True, bidirectional=True)),
    "gru": lambda: Holder(nn.GRU(6, 4)),
    "packed": lambda: Packed(nn.LSTM(6, 4, 2, bidirectional=True)),
}


@pytest.mark.parametrize("dtype", [torch.qint8, torch.float16])
@pytest.mark.parametrize("name", DYNAMIC)
def test_dynamic(name, dtype, tmp_path):
    reference = quantization.quantize_dynamic(DYNAMIC[name]().eval(), dtype=dtype)
    reference = torch.jit.script(reference)
    examples = [(torch.randn(5, 3, 6),), (torch.rand(2, 1, 6) * 1e-3,), (torch.zeros(2, 2, 6),)]
    model = export(saved(reference, tmp_path), examples)
    judge(model, reference, examples)
    if dtype == torch.qint8:
        assert "MatMulIntegerToFloat" in kinds_that_run(model, tmp_path)


@pytest.mark.parametrize("kind", [nn.LSTMCell, nn.GRUCell, nn.RNNCell])
def test_dynamic_cells(kind, tmp_path):
    reference = torch.jit.script(quantization.quantize_dynamic(Holder(kind(6, 4)).eval()))
    examples = [(torch.randn(3, 6),)]
    judge(export(saved(reference, tmp_path), examples), reference, examples)


def test_embedding_and_weights_by_channel_when_traced_and_frozen(tmp_path):
    settings = {
        nn.Embedding: quantization.float_qparams_weight_only_qconfig,
        nn.Linear: quantization.per_channel_dynamic_qconfig,
    }
    model = nn.Sequential(nn.Embedding(9, 8), nn.Linear(8, 3), nn.Linear(3, 2)).eval()
    examples = [(torch.randint(9, (2, 5)),), (torch.randint(9, (1, 3)),)]
    traced = torch.jit.trace(quantization.quantize_dynamic(model, settings), examples[0])
    for reference in (traced, torch.jit.freeze(traced)):
        judge(export(saved(reference, tmp_path), examples), reference, examples)


def quantized_result(x):
    return torch.quantize_per_tensor(x, 0.1, 3, torch.quint8)


def quantized_results(x):
    return [torch.quantize_per_tensor(x, 0.1, 3, torch.quint8)]


def sorted_steps(x):
    return torch.quantize_per_tensor(x, 0.1, 3, torch.quint8).sort()[1]


def wide_steps(x):
    return torch.quantize_per_tensor(x, 0.1, 3, torch.qint32).dequantize()


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (quantized_result, "dequantize it"),
        (quantized_results, "dequantize it"),
        (sorted_steps, "is quantized"),
        (wide_steps, "only quint8 and qint8"),
    ],
)
def test_refusals(function, reason, tmp_path):
    torch.jit.script(function).save(str(tmp_path / "model.pt"))
    with pytest.raises(PassDiagnostic, match=reason):
        export(tmp_path / "model.pt", [(torch.ones(2),)])
