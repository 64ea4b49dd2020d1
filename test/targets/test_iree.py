"""What the torch-mlir target writes is compiled and run by IREE."""

import io
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from xdsl.context import Context

from xdsl_nn.frontends import load
from xdsl_nn.targets.torch_mlir import TorchMlirTarget
from xdsl_nn.tools import run_passes

compiler = pytest.importorskip("iree.compiler")
runtime = pytest.importorskip("iree.runtime")

INPUTS = Path(__file__).parents[1] / "Inputs" / "onnx"


def compiled(module):
    TorchMlirTarget().emit(Context(), module, text := io.StringIO())
    binary = compiler.compile_str(
        text.getvalue(),
        input_type="onnx",
        target_backends=["llvm-cpu"],
        extra_args=["--iree-llvmcpu-target-cpu=generic"],
    )
    program = runtime.load_vm_flatbuffer(binary, driver="local-sync")

    def run(*inputs):
        outputs = program.main(*map(np.asarray, inputs))
        outputs = outputs if isinstance(outputs, tuple | list) else [outputs]
        return [np.array(output.to_host()) for output in outputs]

    return run


def assert_same(expected, outputs):
    for want, got in zip(expected, outputs, strict=True):
        np.testing.assert_allclose(got, np.asarray(want), rtol=1e-4, atol=1e-5, strict=True)


def assert_runs_as_in_pytorch(model, input_types, examples, folder):
    model.save(str(folder / "model.pt"))
    module = load(folder / "model.pt")
    run_passes(module, f'convert-torch-to-onnx{{input-types="{input_types}"}}')
    run = compiled(module)
    for example in examples:
        assert_same([model(*example).detach()], run(*example))


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    return torch


def test_branch(torch, tmp_path):
    @torch.jit.script
    def gate(x):
        y = x.clone()
        if bool(x.sum() > 0):
            y.relu_()
        else:
            y -= 3.0
        return y

    x = torch.tensor([[2.0, -1.0, 4.0]])
    assert_runs_as_in_pytorch(gate, "f32[1,3]", [(x,), (-x,)], tmp_path)


def test_writes_in_a_loop(torch, tmp_path):
    @torch.jit.script
    def accumulate(x, steps: int):
        total = torch.zeros_like(x)
        for i in range(steps):
            if i % 2 == 0:
                total += x
            else:
                total[0].mul_(2.0)
        return total

    examples = [(torch.randn(2, 3), steps) for steps in (0, 1, 5)]
    assert_runs_as_in_pytorch(accumulate, "f32[2,3]", examples, tmp_path)


def test_loop_that_breaks(torch, tmp_path):
    @torch.jit.script
    def grow(x, steps: int):
        y = x.clone()
        for i in range(steps):
            y.mul_(2.0).add_(float(i))
            if bool(y.sum() > 100):
                break
        return y

    examples = [(torch.ones(3), steps) for steps in (0, 2, 20)]
    assert_runs_as_in_pytorch(grow, "f32[3]", examples, tmp_path)


def test_resnet(torch, tmp_path):
    from support import zoo

    model, _ = zoo.build("resnet18")
    # On the zoo's smaller images, a strided Conv has an output of 1x1, which IREE cannot compile.
    assert_runs_as_in_pytorch(model, "f32[1,3,64,64]", [(torch.randn(1, 3, 64, 64),)], tmp_path)


@pytest.mark.parametrize(
    "case",
    [
        "if_nested_captures",
        "loop_growing_shape",
        "loop_no_cond_body_stops",
        "loop_no_trip_count",
        "loop_unused_but_live",
    ],
)
def test_onnx_control_flow(case):
    pytest.importorskip("onnxruntime")
    from support import onnx_judge, onnx_runs

    path = INPUTS / f"{case}.onnxtxt"
    model, run = onnx_judge.load(path), compiled(load(path))
    for feed in onnx_judge.runs(path):
        inputs = [feed[value.name] for value in model.graph.input]
        assert_same(onnx_runs.run(model, feed), run(*inputs))


def test_loop_with_constant_bounds_stops_at_either():
    run = compiled(
        load("""<ir_version: 10, opset_import: ["" : 18]>
        g (float[1] x) => (float[1] y) <int64[1] n = {5}, bool[1] yes = {1}, float big = {10}> {
          y = Loop (n, yes, x) <body = b (int64 i, bool[1] c, float[1] a) => (d, e) {
            e = Add (a, a)
            d = Less (e, big)
          }>
        }""")
    )
    for x, y in ((3.0, 12.0), (0.125, 4.0)):
        assert_same([np.float32([y])], run(np.float32([x])))


def scan(name, input_axis, input_direction, output_axis, output_direction):
    """Only the second input and the first scan output depart from the defaults."""
    return f"""
    last{name}, all{name}, plain{name} = Scan (s, x, x) <num_scan_inputs = 2,
      scan_input_axes = [0, {input_axis}], scan_input_directions = [0, {input_direction}],
      scan_output_axes = [{output_axis}, 0], scan_output_directions = [{output_direction}, 0],
      body = b (a, e, f) => (o, p, q) {{
        d = Sub (e, a) o = Add (d, f) p = Mul (a, f) q = Neg (o)
      }}>
    """


@pytest.mark.parametrize(
    "orders",
    [
        [(0, 1, 0, 0), (0, 0, 0, 1), (1, 0, 2, 0), (-1, 1, -2, 1)],
        pytest.param(
            list(product((0, 1, 2, -1, -3), (0, 1), (0, 1, 2, -2), (0, 1))), marks=pytest.mark.fuzz
        ),
    ],
)
def test_scan_in_any_direction_along_any_axis(orders):
    onnx = pytest.importorskip("onnx")
    pytest.importorskip("onnxruntime")
    from support import onnx_runs

    # With equal sizes, a wrong axis gives wrong values rather than an error.
    outputs = ", ".join(
        f"float[3,3] last{i}, float[3,3,3] all{i}, float[3,3,3] plain{i}"
        for i in range(len(orders))
    )
    nodes = "".join(scan(i, *order) for i, order in enumerate(orders))
    text = f"""<ir_version: 10, opset_import: ["" : 21]>
    g (float[3,3] s, float[3,3,3] x) => ({outputs}) {{ {nodes} }}"""
    random = np.random.default_rng(0).standard_normal
    feed = {"s": random((3, 3), np.float32), "x": random((3, 3, 3), np.float32)}
    expected = onnx_runs.run(onnx.parser.parse_model(text), feed)
    assert_same(expected, compiled(load(text))(*feed.values()))


def test_scan_whose_directions_a_pass_gave_as_a_tuple():
    module = load("""<ir_version: 10, opset_import: ["" : 21]>
    g (float[3,1] x) => (float[3,1] y) {
      y = Scan (x) <num_scan_inputs = 1, body = b (float[1] e) => (float[1] o) { o = Neg (e) }>
    }""")
    op = module.body.op.block.first_op
    op.attrs = {**op.attrs, "scan_input_directions": (1,)}
    x = np.float32([[1], [2], [3]])
    assert_same([-x[::-1]], compiled(module)(x))


def test_a_default_stays_with_its_input_when_a_pass_adds_another():
    module = load("""<ir_version: 10, opset_import: ["" : 21]>
    g (float[1] w) => (float[1] y) <float[1] w = {5}> { y = Neg (w) }""")
    block = module.body.op.block
    block.insert_arg(block.args[0].type, 0)
    with pytest.warns(match="written as constants"):
        run = compiled(module)
    assert_same([np.float32([-5])], run(np.float32([1])))
