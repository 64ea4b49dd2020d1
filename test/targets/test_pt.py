"""Saved models, judged by running them in PyTorch before and after."""

import re
import zipfile

import pytest

torch = pytest.importorskip("torch")

from support import models, zoo  # noqa: E402
from support.saved_models import MODELS, apply, assert_same, reloaded, rewritten, run  # noqa: E402
from xdsl_nn.dialects.diagnostics import OutputDiagnostic  # noqa: E402
from xdsl_nn.frontends import load  # noqa: E402
from xdsl_nn.targets import save  # noqa: E402

FULL = "inline-calls,fix-inplace,canonicalize-outputs"


@pytest.mark.parametrize("name", zoo.MODELS)
def test_zoo(name):
    scripted, examples = zoo.build(name)
    for pipeline in ("", FULL):
        before, after = reloaded(scripted), rewritten(scripted, pipeline)
        for example in examples:
            assert_same(run(before, example), run(after, example))


@pytest.mark.parametrize(
    "pipeline", ["", "inline-calls,canonicalize-names{keep-names=false}", FULL]
)
@pytest.mark.parametrize("name", MODELS)
def test_language_features_survive_mlir(name, pipeline, tmp_path):
    build, examples = MODELS[name]
    before = build()
    before.save(tmp_path / "in.pt")
    save(apply(load(tmp_path / "in.pt"), pipeline), tmp_path / "m.mlir")
    (tmp_path / "in.pt").unlink()
    save(load(tmp_path / "m.mlir"), tmp_path / "out.pt")
    after = torch.jit.load(tmp_path / "out.pt")
    for example in examples:
        assert_same(run(before, example), run(after, example))


@pytest.mark.models
@pytest.mark.parametrize("pipeline", ["", "fix-inplace", FULL])
def test_silero_over_a_stream(pipeline):
    path = models.silero(".jit")
    before, after = torch.jit.load(path), rewritten(path, pipeline)
    torch.manual_seed(0)
    for shape, rate in [((1, 512), 16000)] * 8 + [((2, 256), 8000)] * 4:
        example = torch.randn(shape) / 8, rate
        assert_same(run(before, example), run(after, example))
    audio = torch.randn(1, 3000) / 8
    assert_same(before.audio_forward(audio, 16000), after.audio_forward(audio, 16000))


def test_everything_around_the_graphs_is_intact(tmp_path):
    path, (before, examples) = tmp_path / "m.pt", zoo.build("streaming")
    before.save(path, _extra_files={"notes/größe.bin": b"\xff\0"})
    save(apply(load(path), "inline-calls"), path)
    extra_files = {"notes/größe.bin": b""}
    after = torch.jit.load(path, _extra_files=extra_files)
    assert extra_files == {"notes/größe.bin": b"\xff\0"}
    assert_same(dict(before.state_dict()), dict(after.state_dict()))
    assert [name for name, p in after.named_parameters() if p.requires_grad] == [
        "conv.weight",
        "conv.bias",
    ]
    chunk = examples[0][0]
    assert_same(before.conv(chunk), after.conv(input=chunk))
    after(chunk=chunk, restart=False)
    assert after.calls == 1
    after.reset()
    assert after.calls == 0


def test_shared_tensors_stay_shared():
    after = rewritten(zoo.build("nested_shared")[0])
    assert after.shared.weight is getattr(after.body, "0").mix.weight


def test_source_positions_are_kept():
    def positions(module):
        lines = str(module.graph).splitlines()
        return [re.search(r"# (.*:\d+):", line)[1] for line in lines if "aten::" in line]

    before = zoo.build("twice_linear")[0]
    assert positions(rewritten(before)) == positions(reloaded(before))


class LeavesNoGrad(torch.nn.Module):
    def forward(self, x):
        with torch.no_grad():
            _0 = x * 2
        return _0 + 1


def test_an_op_stays_in_its_with_block():
    after = rewritten(torch.jit.script(LeavesNoGrad()), "canonicalize-names{keep-names=false}")
    x = torch.ones(1, requires_grad=True)
    assert not after(x).requires_grad


def _negate(x):
    x.neg_()


def _writes_after_packing(x):
    a, b = x + 1, x + 2
    pair, pieces = (a, x), [b, x]
    _negate(b)
    x.copy_(torch.cat(pieces)[:2])
    _negate(a)
    return pair


def test_writes_to_packed_tensors_are_kept():
    after = rewritten(torch.jit.script(_writes_after_packing), "inline-calls")
    assert_same(_writes_after_packing(torch.ones(2)), run(after, (torch.ones(2),)))


COUNTED_WITH_CONDITION = """
graph(%torch : int, %n : int):
  %go : bool = prim::Constant[value=1]()
  %ten : int = prim::Constant[value=10]()
  %sum : int, %last : int = prim::Loop(%n, %go, %torch, %torch)
    block0(%i : int, %a : int, %b : int):
      %next : int = aten::add(%a, %i)
      %more : bool = aten::lt(%next, %ten)
      -> (%more, %next, %i)
  return (%sum, %last)
"""


def test_a_loop_may_have_both_a_count_and_a_condition():
    after = rewritten(COUNTED_WITH_CONDITION)
    assert [after(1, n) for n in (0, 3, 99)] == [(1, 1), (4, 2), (11, 4)]


def test_strings_stay_text():
    text = (
        r"graph():"
        "\n"
        r'  %s : str = prim::Constant[value="\")\n  print(CONSTANTS.c0)\\"]()'
        "\n  return (%s)\n"
    )
    assert rewritten(text)() == '")\n  print(CONSTANTS.c0)\\'


@pytest.mark.parametrize(
    ("node", "message"),
    [
        ("prim::Constant[value=<Tensor>]()", "does not give this constant exactly"),
        ("my::unknown(%x)", "PyTorch cannot compile this: Unknown builtin op: my::unknown"),
        ("^outside()(%x)", "the body of this call is missing"),
    ],
)
def test_refusals_have_a_place_and_leave_no_file(node, message, tmp_path):
    module = load(f"graph(%x : Tensor):\n  %y : Tensor = {node}\n  return (%y)\n")
    with pytest.raises(OutputDiagnostic, match=f"<text>:2:3: error: .*{message}"):
        save(module, tmp_path / "out.pt")
    assert not list(tmp_path.iterdir())


def test_the_text_of_a_module_is_not_enough():
    with pytest.raises(OutputDiagnostic, match=r"the definition of __torch__\S+ is missing"):
        rewritten(str(zoo.build("twice_linear")[0].inlined_graph))


def test_a_source_with_many_branches_is_padded_to_spare_pytorchs_compiler(tmp_path):
    def source_bytes(branches):
        lines = "".join("  if n > 0:\n    y = x + 1\n    x = y * y\n" for _ in range(branches))
        function = torch.jit.CompilationUnit(f"def f(x: Tensor, n: int):\n{lines}  return x\n").f
        save(load(function), tmp_path / "out.pt")
        assert torch.jit.load(tmp_path / "out.pt")(torch.tensor(-1), 1) == function(
            torch.tensor(-1), 1
        )
        with zipfile.ZipFile(tmp_path / "out.pt") as archive:
            return archive.getinfo("archive/code/__torch__.py").file_size

    assert source_bytes(2) < 1000
    assert source_bytes(100) > 512 << 10
    assert (tmp_path / "out.pt").stat().st_size < 20_000


@pytest.mark.parametrize("dead_read", ["", "%n : int = aten::len(%both)"])
def test_a_write_to_the_tensors_of_a_list_is_kept(dead_read, tmp_path):
    (source := tmp_path / "model.torchscript").write_text(
        f"""graph(%a : Tensor, %b : Tensor):
  %one : int = prim::Constant[value=1]()
  %x : Tensor = aten::relu(%a)
  %both : Tensor[] = prim::ListConstruct(%x, %b)
   = aten::_foreach_add_(%both, %one)
  {dead_read}
  %y : Tensor = aten::neg(%x)
  return (%y)
"""
    )
    saved = rewritten(source)
    for model in (saved, rewritten(saved)):
        a, b = torch.ones(1), torch.zeros(1)
        assert (model(a, b).item(), b.item()) == (-2, 1)
    assert rewritten(saved).code.count("copy_") == saved.code.count("copy_")


def test_a_saved_write_to_the_tensors_of_a_list_can_still_be_removed(tmp_path):
    (source := tmp_path / "model.torchscript").write_text(
        """graph(%a : Tensor, %b : Tensor):
  %one : int = prim::Constant[value=1]()
  %both : Tensor[] = prim::ListConstruct(%a, %b)
   = aten::_foreach_add_(%both, %one)
  %y : Tensor = aten::stack(%both, %one)
  return (%y)
"""
    )
    pure = rewritten(rewritten(source), "fix-inplace{inputs=copy-back}")
    assert "_foreach_add_(" not in pure.code
    assert pure(torch.ones(1), torch.zeros(1)).tolist() == [[2, 1]]


def test_a_write_to_the_tensors_of_a_list_is_kept_if_the_other_branch_reads_the_list(tmp_path):
    (source := tmp_path / "model.torchscript").write_text(
        """graph(%a : Tensor, %b : Tensor):
  %one : int = prim::Constant[value=1]()
  %both : Tensor[] = prim::ListConstruct(%a, %b)
  %c : bool = aten::Bool(%a)
  %n : int = prim::If(%c)
    block0():
       = aten::_foreach_add_(%both, %one)
      -> (%one)
    block1():
      %length : int = aten::len(%both)
      -> (%length)
  %y : Tensor = aten::add(%a, %b, %n)
  return (%y)
"""
    )
    assert rewritten(source)(torch.ones(1), torch.zeros(1)).item() == 3
