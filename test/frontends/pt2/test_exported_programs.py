"""What is read from `torch.export` does in TorchScript and in onnxruntime what the program does."""

import math
import re

import pytest

torch = pytest.importorskip("torch")
pytest.importorskip("onnxruntime")

from torch._higher_order_ops import while_loop  # noqa: E402

from support import exports  # noqa: E402
from support.exported_programs import (  # noqa: E402
    CASES,
    DELAYED,
    Case,
    archive,
    judge,
    program,
    saved,
)
from xdsl_nn.dialects import nn  # noqa: E402
from xdsl_nn.dialects.diagnostics import InputDiagnostic, PassDiagnostic  # noqa: E402
from xdsl_nn.dialects.editing import functions  # noqa: E402
from xdsl_nn.dialects.schemas import find_schema  # noqa: E402
from xdsl_nn.frontends import load  # noqa: E402
from xdsl_nn.targets import save  # noqa: E402
from xdsl_nn.targets.mlir import mlir_text  # noqa: E402
from xdsl_nn.targets.pt.writer import to_script_module  # noqa: E402
from xdsl_nn.tools import run_passes  # noqa: E402
from xdsl_nn.transforms.torch_to_onnx._lowering_table import candidates  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.parametrize("decomposed", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_archives_agree_with_pytorch(name, decomposed):
    judge(CASES[name], program(name, decomposed), archive(name, decomposed))


@pytest.mark.parametrize("decomposed", [False, pytest.param(True, marks=pytest.mark.fuzz)])
@pytest.mark.parametrize("name", CASES)
def test_live_programs_agree_with_pytorch(name, decomposed):
    judge(CASES[name], program(name, decomposed), program(name, decomposed))


def test_the_outputs_of_a_decomposed_program_are_taken_before_any_is_stored():
    judge(DELAYED, DELAYED.export(), saved(DELAYED.export().run_decompositions()))


def test_a_live_program_need_not_be_one_that_pytorch_can_save():
    def forward(self, x):
        n, peak = x.shape[0], x.max().item()
        turns, y = while_loop(
            lambda i, h: i < n, lambda i, h: (i + 1, h + torch.tensor(2.0)), (0, x)
        )
        return (
            y,
            turns,
            math.ceil(n / 4),
            math.floor(n * 1.5),
            round(n / 4),
            abs(n - 4),
            peak // 0.3,
        )

    case = Case(forward)
    judge(case, exported := case.export(), exported)


def test_lists_of_tensors_are_written_and_lists_of_scalars_taken():
    def forward(self, x):
        y, z = x + 1, x * 2
        torch._foreach_add_([y[0], z], 1)
        return y, z, torch.gradient(x, spacing=[2.0, 3.0])

    x = torch.randn(3, 4)
    scripted = to_script_module(load(saved(Case(forward).export())))
    torch.testing.assert_close(scripted(x), forward(None, x))


def test_a_run_of_a_live_program_does_not_change_what_was_read():
    exported = CASES["written_buffer"].export()
    module = load(exported)
    exported.module()(torch.ones(3, 4))
    assert exported.state_dict["total"].any()
    assert not to_script_module(module).total.any()


def test_all_of_core_aten_has_a_lowering():
    missing = []
    for name in torch._C._dispatch_get_all_op_names():
        kind, _, overload = name.removeprefix("aten::").partition(".")
        if name.startswith("aten::") and not kind.endswith("backward"):
            operator = getattr(getattr(torch.ops.aten, kind), overload or "default")
            if torch.Tag.core in operator.tags and not candidates(find_schema(name)):
                missing.append(kind)
    # These write, so `fix-inplace` replaces them: see `updated_statistics` and `resized`.
    assert sorted(missing) == ["_native_batch_norm_legit", "resize_"]


def test_control_flow_captures_what_was_lifted():
    (function,) = functions(load(archive("branch_in_loop")))
    (loop,) = (op for op in function.walk() if isinstance(op, nn.LoopOp))
    (branch,) = (op for op in loop.walk() if isinstance(op, nn.IfOp))
    (linear,) = (op for op in branch.walk() if nn.is_operator(op, "aten::linear"))
    assert len(loop.carried) == 2
    assert linear.argument("weight").owner.attribute_name == "weight"
    assert linear.argument("weight").owner.parent is function.block


def test_scans_have_no_sequences_in_onnx():
    module = load(archive("scan_and_map"))
    run_passes(module, "convert-torch-to-onnx")
    loops = [op for op in module.walk() if isinstance(op, nn.LoopOp)]
    assert [len(loop.scanned_results) for loop in loops] == [1, 2]
    assert "Sequence" not in mlir_text(module)


def test_sizes_and_their_ranges_are_kept():
    for source in (archive("derived_sizes"), program("derived_sizes")):
        (function,) = functions(load(source))
        _, x, y, count = function.block.arg_types
        batch, rows = x.shape[0], y.shape[0]
        assert (x.dtype, x.shape[1], rows, count) == ("f32", 4, f"2*{batch} + 1", nn.INT)
        assert function.info["size_ranges"] == {batch: (2, 8)}
        assert function.info["derived_sizes"] == {rows: (batch, 2, 1)}


def test_names_and_nesting_are_kept():
    graph = exports.export(archive("nesting")).graph
    assert [value.name for value in graph.input] == [
        *("batch.ids", "batch.parts.0", "batch.parts.1", "batch.k", "pair.0", "pair.1.0"),
        *("scores.best", "scores.count", "power", "bias", "gain", "flag"),
    ]
    assert {"output.y", "output.scores.best", "output.by_number.0"} < {o.name for o in graph.output}
    batch, pair, scores, _, _, bias, _, _ = CASES["nesting"].inputs(2)
    scripted = to_script_module(load(archive("nesting")))
    arguments = {"batch": batch, "pair": pair, "scores": {"best": scores.best, "count": 3}}
    results = scripted(**arguments, power=3, mask=None, bias=bias)
    assert results["pair"]._fields == ("first", "second")
    with pytest.raises(torch.jit.Error, match="power must be 3, as when the model was exported"):
        scripted(**arguments, power=2, mask=None, bias=bias)


def test_the_parts_of_a_key_are_not_taken_for_keys():
    exported = Case(lambda self, x: {("a", "b"): x + 1, ("c", "d"): x + 2}).export()
    for source in (exported, saved(exported)):
        assert to_script_module(load(source))(torch.zeros(2, 4))[1].min() == 2


def test_baked_in_arguments_can_be_left_out_of_onnx():
    module = load(archive("nesting"))
    run_passes(module, "convert-torch-to-onnx{fix-defaults=all}")
    assert functions(module)[0].info["inputs"][-2:] == ["scores.count", "bias"]


def test_strides_recorded_for_a_transposed_sample_are_not_read_as_contiguous():
    def forward(self, x):
        y = x * 2
        return y.as_strided((2,), (y.stride(0),))

    plain = Case(forward, inputs=lambda n: (torch.randn(4, 4),), shapes=(None,))
    judge(plain, exported := plain.export(), saved(exported))
    exported = Case(forward, inputs=lambda n: (torch.randn(4, n).t(),)).export()
    for source in (exported, saved(exported)):
        with pytest.raises(PassDiagnostic, match="the strides of its operand are not known"):
            exports.export(source)


def test_locations_have_module_paths_and_source_lines():
    (linear,) = (
        op for op in load(archive("written_buffer")).walk() if nn.is_operator(op, "aten::linear")
    )
    origin = nn.origin_of(linear)
    assert (origin.names, origin.scope) == (("linear",), "__module.fc")
    assert re.search(r"exported_programs\.py:\d+:0$", origin.caller.source)
    assert "/fc/Gemm" in {
        node.name for node in exports.export(archive("written_buffer")).graph.node
    }


def test_parameters_and_buffers_keep_their_paths_and_ties():
    scripted = to_script_module(load(archive("odd_weights")))
    original = program("odd_weights")
    torch.testing.assert_close(dict(scripted.state_dict()), dict(original.state_dict))
    assert "one" in dict(scripted.named_parameters())
    assert scripted.tied.weight.data_ptr() == scripted.other.weight.data_ptr()
    assert scripted.strided.stride() == original.state_dict["strided"].stride()


@pytest.mark.parametrize("name", ["nesting", "odd_weights", "scan_and_map", "derived_sizes"])
def test_everything_survives_mlir_and_can_be_drawn(name, tmp_path):
    (tmp_path / "m.pt2").write_bytes(archive(name))
    save(module := load(tmp_path / "m.pt2"), tmp_path / "m.mlir")
    save(module, tmp_path / "m.dot")
    assert (tmp_path / "m.dot").read_text().startswith("digraph")
    judge(CASES[name], program(name), tmp_path / "m.mlir")


def _mapped(self, x):
    return torch.vmap(torch.sin)(x)


def _composite_under_autocast(self, x):
    with torch.autocast("cpu", torch.bfloat16):
        return torch.tensordot(x, x, ([1], [1]))


def _autocast_in_a_branch(self, x):
    def halved(x):
        with torch.autocast("cpu", torch.float16):
            return (x @ torch.ones(4, 4)).float()

    return torch.cond(x.sum() > 0, halved, torch.neg, (x,))


@pytest.mark.parametrize(
    ("forward", "message"),
    [
        (_mapped, "vmap is not supported"),
        (_composite_under_autocast, "inside aten::tensordot"),
        (_autocast_in_a_branch, "autocast block in a branch"),
    ],
)
def test_refusals_say_how_to_decompose(forward, message):
    case = Case(forward)
    with pytest.raises(InputDiagnostic, match=f"{message}.*run_decompositions"):
        load(case.export())
