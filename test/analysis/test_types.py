"""`Types` says only what is true of real runs, and follows sizes through a program."""

import enum
from typing import Union

import pytest

torch = pytest.importorskip("torch")

from support import saved_models, zoo  # noqa: E402
from support.inferred_types import compare  # noqa: E402
from xdsl_nn.analysis import Types, sizes, type_rule  # noqa: E402
from xdsl_nn.dialects import nn  # noqa: E402
from xdsl_nn.dialects.diagnostics import PassDiagnostic  # noqa: E402
from xdsl_nn.dialects.editing import first_public  # noqa: E402
from xdsl_nn.frontends import load  # noqa: E402
from xdsl_nn.targets.pt.writer import to_script_module  # noqa: E402
from xdsl_nn.tools import run_passes  # noqa: E402
from xdsl_nn.transforms.input_types import apply_input_types  # noqa: E402

# ruff: noqa: UP007 (TorchScript reads these annotations)

SIZED_BY_DATA = ("box_nms", "greedy_decoder", "streaming", "window_attention")


@pytest.mark.parametrize("name", zoo.MODELS)
def test_nothing_is_false_of_the_zoo(name):
    script, examples = zoo.build(name)
    found = compare(script, examples[0], "nn-freeze,inline-calls,nn-simplify")
    assert found.compared and not found.faults
    assert name in SIZED_BY_DATA or found.sized >= 0.8 * found.tensors


HELPERS = """
import torch
def doubled(x, dims: list[int]):
    return torch.cat([x, x], dims[0]), x.size(1)

def lifted(x):
    return x.unsqueeze_(0)
"""


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("return x.reshape(x.size(0) * 2, -1)", "2*n, 3"),
        ("return x[1:].flatten()", "6*n - 6*min(n, 1)"),
        ("return torch.zeros(torch.ceil(len(x) / 2), int(len(x) * 1.5))", "(n + 1)//2, n + n//2"),
        ("return x.split([2, 4], 1)[1]", "n, 4"),
        ("return x.new_zeros(x.size(0) - 1)", "n - 1"),
        ("return x[:1].expand(x.size(0) - 2, 6)", "None, 6"),
        ("return doubled(x, [0])[0]", "2*n, 6"),
        ("return x.new_ones(doubled(doubled(x, [1])[0], [0])[1])", "12"),
        ("y = x + 1; lifted(y); return y", None),
        ("return torch.stack([row[:2] for row in x])", "n, 2"),
        ("s = [1]; t = s; t.append(2); s[0] = 3; return torch.zeros(s)", "3, 2"),
        ("s = [1]; t = s if len(x) > 1 else [3]; t.append(2); return torch.zeros(s)", None),
        ("s = [1]; y = x; for i in range(2):;  y = torch.zeros(s);  s.append(2); return y", None),
        ("s = [1]; if bool(x.sum() > 0):;  s.append(2); return torch.zeros(s)", None),
        ("xs = x.chunk(2, 1); xs[0].unsqueeze_(0); return xs[0]", None),
        ("k = torch.tensor(2); k.add_(1); return torch.zeros(int(k))", "None"),
        ("k = torch.tensor(len(x)) * 2; return torch.zeros(int(k))", "2*n"),
        ("y = x; for i in range(2):;  y = torch.cat([y, x]); return y", "None, 6"),
        ("p = (x, [x.t(), x]) if bool(x.sum() > 0) else (x, [-x.t(), x]); return p[1][0]", "6, n"),
    ],
)
def test_sizes_are_followed(body, expected, tmp_path):
    lines = "".join(f"    {line}\n" for line in body.split("; "))
    (path := tmp_path / "program.py").write_text(f"{HELPERS}\ndef f(x):\n{lines}")
    exec(compile(path.read_text(), path, "exec"), program := {"__name__": tmp_path.name})
    script = torch.jit.script(program["f"])
    found = compare(script, [torch.ones(5, 6)], "", ["f32[n,6]"], {"n": 5})
    assert found.compared and not found.faults
    function = first_public(load(script))
    apply_input_types(function, ["f32[n,6]"])
    shape = Types(function).sizes(function.return_op.operands[0])
    assert (shape and ", ".join(map(str, shape))) == expected


@pytest.mark.parametrize(
    ("annotation", "test"),
    [("Union[int, str, None]", "not isinstance(v, str)"), ("Any", "isinstance(v, Optional[int])")],
)
def test_what_is_narrowed_to_an_optional_may_be_none(annotation, test):
    script = torch.jit.CompilationUnit(f"""
def f(x, v: {annotation}):
    if {test}:
        if v is None:
            return x + 1
    return x
""").f
    found = compare(script, [torch.ones(2), None], "", ["f32[2]"])
    assert found.compared and not found.faults


def test_a_conversion_after_autocast_stays():
    def f(x):
        with torch.autocast("cpu", dtype=torch.bfloat16):
            y = torch.mm(x, x)
        return y.to(torch.float32)

    module = load(torch.jit.script(f))
    run_passes(module, 'nn-simplify{input-types="f32[2,2]"}')
    assert to_script_module(module)(torch.ones(2, 2)).dtype == torch.float32


class _Product(torch.nn.Module):
    def forward(self, x):
        y = x.to(torch.float32).reshape(2, 2)
        return torch.mm(y, y).to(torch.float32)


class _ProductUnderAutocast(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = _Product()

    def forward(self, x):
        with torch.autocast("cpu", dtype=torch.bfloat16):
            y = self.inner(x)
        return y


def test_no_dtype_is_declared_that_a_callers_autocast_may_change():
    module = load(torch.jit.script(_ProductUnderAutocast()))
    run_passes(module, "infer-types,nn-simplify")
    assert to_script_module(module)(torch.ones(4)).dtype == torch.float32


def test_a_size_that_changes_in_each_turn_is_not_its_own_predecessor():
    script = torch.jit.CompilationUnit("""
def f(x):
    x = x.clone()
    x.add_(1)
    last: Optional[Tensor] = None
    same = 0
    for i in range(3):
        part = x[: i + 1]
        if last is not None and last.size(0) == part.size(0):
            same += 1
        last = part
    return same
""").f
    optimized = saved_models.rewritten(script, 'nn-optimize{input-types="f32[4]"}')
    assert optimized(torch.ones(4)) == 0


def test_traced_sizes_are_followed_and_not_believed():
    traced = torch.jit.trace(lambda x: x.reshape(x.size(0) * x.size(1) // 2, 2), torch.ones(2, 3))
    function = first_public(load(traced))
    assert Types(function).sizes(function.return_op.operands[0]) == (None, 2)
    apply_input_types(function, ["f32[n,4]"])
    assert Types(function).sizes(function.return_op.operands[0]) == (sizes.multiply(2, "n"), 2)


def test_constants_are_given_as_literals():
    script = torch.jit.CompilationUnit("def f(x):\n    return x.shape[1:], x.dim() > 1, len(x)\n").f
    function = first_public(load(script))
    apply_input_types(function, ["f32[n,3,4]"])
    before, types = str(function), Types(function)
    items = function.return_op.operands[0].owner.operands
    assert list(map(types.constant, items)) == [[3, 4], True, nn.NOT_CONSTANT]
    assert str(function) == before


def test_a_rule_for_an_onnx_operator_of_ones_own():
    pytest.importorskip("onnx")
    function = first_public(
        load("""<ir_version: 8, opset_import: ["" : 17, "typed" : 1]>
        g (float[n] x) => (float[?] y) { t = typed.Twice (x)  y = Neg (t) }""")
    )

    @type_rule("typed::Twice")
    def twice(op, types):
        (length,) = types.sizes(op.operands[0])
        return nn.tensor(types.dtype(op.operands[0]), (sizes.add(length, length),))

    assert Types(function).sizes(function.return_op.operands[0]) == (sizes.multiply("n", 2),)
    type_rule("typed::Twice")(lambda op, types: [])
    with pytest.raises(PassDiagnostic, match="must give 1 type"):
        Types(function)


class Pool(enum.Enum):
    MAX = "max"
    MEAN = "mean"


def wants_scaling(how: Union[str, bool]) -> bool:
    if isinstance(how, str):
        return how == "scaled"
    return how


class Head(torch.nn.Module):
    __constants__ = ("how",)

    def __init__(self):
        super().__init__()
        self.pool, self.how = Pool.MAX, False

    def forward(self, x):
        y = x.amax(1) if self.pool == Pool.MAX else x.mean(1)
        return y / 2 if wants_scaling(self.how) else y + len(self.pool.value + self.pool.name)


@pytest.mark.parametrize("pipeline", ["nn-optimize", "nn-freeze,nn-simplify"])
def test_enums_and_unions_are_folded_as_they_run(pipeline):
    script, x = torch.jit.script(Head()), torch.arange(6.0).reshape(2, 3)
    rewritten = saved_models.rewritten(script, pipeline)
    assert torch.equal(rewritten(x), script(x))
    assert "nn-freeze" not in pipeline or "prim::If" not in str(rewritten.graph)


def exported(source, input_type):
    pytest.importorskip("onnx")
    from xdsl_nn.targets.onnx import to_model_proto

    script = torch.jit.CompilationUnit(f"def f(x):\n    return {source}\n").f
    run_passes(module := load(script), f'convert-torch-to-onnx{{input-types="{input_type}"}}')
    return to_model_proto(module).graph.output[0].type.tensor_type


def test_named_sizes_reach_the_outputs_of_an_export():
    source = "torch.max_pool2d(x, 2).reshape(x.size(0) * 3, x.size(2) // 2, -1)"
    dims = exported(source, "f32[n,3,h,8]").shape.dim
    assert [dim.dim_param or dim.dim_value for dim in dims] == ["3*n", "h//2", 4]


def test_an_einsum_that_sums_narrow_integers_widens_them():
    assert exported('torch.einsum("hw->h", [x])', "u8[2,3]").elem_type == 7
