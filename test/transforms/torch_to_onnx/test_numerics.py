"""What one comparison of values cannot show: distributions, rounding at many sizes, and forms."""

import itertools

import numpy as np
import pytest

torch = pytest.importorskip("torch")
pytest.importorskip("onnxruntime")

import torch.nn.functional as F  # noqa: E402

from support import exports  # noqa: E402
from support.operator_cases import compile_expressions  # noqa: E402
from xdsl_nn.dialects.diagnostics import PassDiagnostic  # noqa: E402


def kinds(model):
    return [node.op_type for node in model.graph.node]


@pytest.mark.parametrize(
    "expression",
    [
        "torch.empty_like(x).uniform_(-1.0, 3.0)",
        "torch.empty_like(x).exponential_(2.0)",
        "torch.empty_like(x).geometric_(0.3)",
        "torch.empty_like(x).cauchy_(1.0, 2.0)",
        "torch.empty_like(x).log_normal_(1.0, 0.5)",
        "torch.normal(x, x * 2)",
        "torch.rrelu(-x, 0.1, 0.6, True)",
        "torch.poisson(x * 3.5)",
        "torch.randint_like(x, -2, 5)",
        "torch.randperm(len(x))[: len(x) // 2]",
        "torch.feature_dropout(x[None, :, None].expand(1, -1, 3), 0.3, True).sum(-1)[0].round()",
        "torch.native_dropout(x, 0.2, True)[0]",
        "torch.multinomial(torch.tensor([[0, 1, 0, 3, 2, 0]]).float(), len(x), True)[0]",
    ],
)
def test_random_numbers_follow_pytorchs_distribution(expression):
    x = torch.ones(20_000)
    function = compile_expressions([expression], {"x": x})
    (got,) = exports.run(exports.session(exports.export(function, [(x,)])), [x])
    want = function(x)[0].numpy()
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    shares = [np.searchsorted(np.sort(each), want, "right") / len(want) for each in (want, got)]
    assert np.abs(shares[0] - shares[1]).max() < 0.04  # Chance gets this far once in a million.


def test_multinomial_needs_no_tensor_of_samples_by_classes():
    x = torch.zeros(200_000).index_fill(0, torch.tensor(77), 1)
    function = compile_expressions(["torch.multinomial(x, len(x), True)"], {"x": x})
    exports.judge(exports.export(function, [(x,)]), function, [(x,)])


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("mode", ["nearest", "nearest-exact"])
def test_nearest_resizing_picks_pytorchs_pixels(mode, dtype):
    x = torch.ones(1, 1, 2, 2, dtype=dtype)
    calls = [f"F.interpolate(x, None, {scale}, '{mode}')" for scale in ("s", "3.0", "41.0")]
    calls += [f"F.interpolate(x, [5, int(x.size(3) * s)], None, '{mode}')"]
    calls += [f"F.interpolate(x[0], None, s, '{mode}')"]
    function = compile_expressions(calls, {"x": x, "s": 1.0})
    cases = itertools.product((4, 7, 22, 58, 61, 115, 140), (0.3, 0.7, 1.1, 1.2, 2.1, 2.5, 10 / 3))
    examples = [(torch.arange(4 * n, dtype=dtype).view(1, 1, 4, n), s) for n, s in cases]
    exports.judge(exports.export(function, examples), function, examples)


def test_a_long_transform_keeps_its_precision():
    x = torch.randn(5000)
    function = compile_expressions(["torch.fft.irfft(torch.fft.rfft(x))"], {"x": x})
    exports.judge(exports.export(function, [(x,)]), function, [(x,)])


def test_fake_quantization_is_the_pair_that_runtimes_know():
    x = torch.tensor([0.26, -100, 100, float("inf"), float("nan")])
    call = "torch.fake_quantize_per_tensor_affine(x, 0.1, 3, 0, 255)"
    function = compile_expressions([call], {"x": x})
    model = exports.export(function, [(x,)])
    assert kinds(model) == ["QuantizeLinear", "DequantizeLinear"]
    exports.judge(model, function, [(x,)])


def test_bytes_are_read_with_another_sign():
    x = torch.tensor([0, 127, 128, 255], dtype=torch.uint8)
    model = exports.export(
        """
graph(%x : Byte(4)):
  %int8 : int = prim::Constant[value=1]()
  %y : Tensor = aten::view(%x, %int8)
  return (%y)
""",
        input_types=(),
    )
    exports.judge(model, lambda x: x.view(torch.int8), [(x,)])


def test_writes_through_and_under_a_strided_view():
    function = torch.jit.CompilationUnit("""
def f(x):
    y = x * 2
    view = y.as_strided([2, 2], [1, x.size(1)], 1)
    for i in range(len(x)):
        view[1] += i
        y.t()[1].mul_(3)
    return view, y
""").f
    examples = [(torch.arange(12.0).view(3, 4),), (torch.arange(6.0).view(2, 3),)]
    exports.judge(exports.export(function, examples), function, examples)


class SpectralLayer(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.randn(2, 3, 4, dtype=torch.complex64))

    def forward(self, x, turns: int):
        spectrum = torch.fft.rfft(x)
        for _ in range(turns):
            spectrum = spectrum * 0.5j if bool(spectrum.abs().sum() > 40) else spectrum + 1
        mixed = torch.zeros(len(x), 3, spectrum.size(-1), dtype=torch.complex64)
        mixed[..., :4] = torch.einsum("bix,iox->box", spectrum[..., :4], self.weight)
        mixed /= 3
        return F.relu(torch.fft.irfft(mixed, x.size(-1)))


def test_complex_weights_writes_and_control_flow():
    torch.manual_seed(0)
    script = torch.jit.script(SpectralLayer())
    examples = [(torch.randn(2, 2, 9), 3), (torch.randn(1, 2, 16), 0)]
    model = exports.export(script, examples)
    assert {"weight.real", "weight.imag"} <= {weight.name for weight in model.graph.initializer}
    exports.judge(model, script, examples)


class ComplexState(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("phases", torch.ones(2, dtype=torch.complex64))

    def forward(self, x):
        self.phases = self.phases.flip(0)
        return x + 1


def test_complex_state_is_refused():
    with pytest.raises(PassDiagnostic, match="'phases': onnxruntime has no complex tensors"):
        exports.export(torch.jit.script(ComplexState()), [(torch.ones(2),)])


def test_antialiased_images_of_integers_round_as_in_pytorch():
    """Some of these means lie halfway between two integers."""
    expression = 'F.interpolate(x, [40, 50], mode="bilinear", antialias=True).round()'
    x = torch.randint(0, 256, (8, 3, 64, 80), generator=torch.Generator().manual_seed(0)).float()
    function = compile_expressions([expression], {"x": x})
    if torch.backends.cpu.get_cpu_capability() == "DEFAULT":
        pytest.skip("PyTorch has no fused multiply-add here")
    exports.judge(exports.export(function, [(x,)]), function, [(x,)])
