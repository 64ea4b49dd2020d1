"""Reading saved models and live TorchScript objects."""

import sys
import zipfile
from itertools import combinations

import pytest

torch = pytest.importorskip("torch")

from support import zoo  # noqa: E402
from support.saved_models import MODELS, assert_same, reloaded, rewritten, run  # noqa: E402
from xdsl_nn.dialects import nn  # noqa: E402
from xdsl_nn.dialects.diagnostics import InputDiagnostic, OutputDiagnostic  # noqa: E402
from xdsl_nn.dialects.editing import functions  # noqa: E402
from xdsl_nn.dialects.formats.torchscript.stored_objects import StoredTensor, identity, root_object  # noqa: E402
from xdsl_nn.frontends import load  # noqa: E402
from xdsl_nn.frontends.loading import read_as  # noqa: E402
from xdsl_nn.frontends.pt import _hollow  # noqa: E402
from xdsl_nn.targets.mlir import mlir_text  # noqa: E402
from xdsl_nn.targets.pt.writer import to_script_module  # noqa: E402


def test_methods_are_public_and_calls_resolve():
    module = load(zoo.build("streaming")[0])
    public = [f.function_name for f in functions(module) if not f.is_private]
    assert public == ["forward", "reset"]
    defined = {function.function_name for function in functions(module)}
    called = {op.callee_name for op in module.walk() if isinstance(op, nn.CallOp)}
    assert called == defined - {"forward"}
    assert not any(nn.is_operator(op, "prim::CallMethod") for op in module.walk())


class Views(torch.nn.Module):
    def __init__(self):
        super().__init__()
        flat = torch.arange(8.0)
        self.a = self.b = torch.ones(2)
        self.low, self.middle, self.high = flat[:3], flat[2:4], flat[4:]
        self.listed = [self.a]

    def forward(self):
        return self.a


def test_sharing_is_known():
    module = load(torch.jit.script(Views()))
    saved = root_object(module).attributes
    assert identity(saved["a"]) == identity(saved["b"]) == identity(saved["listed"].items[0])
    tensors = {name: value for name, value in saved.items() if isinstance(value, StoredTensor)}
    overlapping = [(a, b) for a, b in combinations(tensors, 2) if saved[a].overlaps(saved[b])]
    assert overlapping == [("a", "b"), ("low", "middle")]


def _helper(x: torch.Tensor, times: int = 2):
    return x * times


def _function(x: torch.Tensor, shift: float = 0.5):
    return _helper(x) + shift


def test_live_functions_and_graphs():
    scripted, x = torch.jit.script(_function), torch.ones(2)
    assert_same(scripted(x), run(rewritten(scripted), (x,)))
    assert_same(scripted(x, 3.0), run(rewritten(scripted.graph, "inline-calls"), (x, 3.0)))
    weight = torch.rand(40, 2).t()
    traced = torch.jit.trace(lambda x: x @ weight, x)
    assert torch.equal(traced(x), run(rewritten(traced), (x,)))


def test_the_numbers_of_a_live_trace_stay_numbers():
    def arithmetic(x):
        y = (x * 0.5 + 1) / 2
        y -= 3
        first = torch.mul(2.5, x), torch.sub(1, x.sum(dtype=x.dtype)), torch.div(3, x + 1)
        return *first, y, 2 - x, x // 2, x % 2, x * 1j, x.div(2, rounding_mode="floor")

    x = torch.arange(3, dtype=torch.int32)
    module = load(torch.jit.trace(arithmetic, x))
    module.verify()
    with torch.jit.optimized_execution(False):
        torch.testing.assert_close(to_script_module(module)(x), arithmetic(x))


def test_the_graph_of_a_loaded_module_finds_its_callees():
    graph = reloaded(zoo.build("twice_linear")[0]).graph
    before = str(graph)
    assert sum(isinstance(op, nn.CallOp) for op in load(graph).walk()) == 2
    assert str(graph) == before


class CallsPython(torch.nn.Module):
    @torch.jit.ignore
    def outside(self, x: torch.Tensor) -> torch.Tensor:
        return x

    def forward(self, x):
        return self.outside(_helper(x))


def test_a_module_that_calls_python_is_read_but_not_saved():
    scripted = torch.jit.script(CallsPython())
    assert len(functions(load(scripted))) == 2
    with pytest.raises(OutputDiagnostic, match="missing"):
        rewritten(scripted)


def test_custom_operators_carry_their_schema():
    library = torch.library.Library("nn_test", "FRAGMENT")
    library.define("bump(Tensor(a!) x, *, int by=1) -> ()")
    library.impl("bump", lambda x, by=1: [x.add_(by), None][1], "CPU")
    unit = torch.jit.CompilationUnit("def f(x):\n  torch.ops.nn_test.bump(x, by=2)\n  return x\n")
    (op,) = [op for op in load(unit.f).walk() if nn.is_operator(op, "nn_test::bump")]
    assert op.written == (0,)
    assert run(rewritten(unit.f), (torch.zeros(1),)).item() == 2


class Divides(torch.nn.Module):
    def forward(self, a, b):
        return torch.div(a, b)


def test_old_operators_keep_their_meaning(tmp_path):
    """Before version 4, `div` truncated integers. The submodule's saved source must follow."""

    class Outer(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.inner = Divides()

        def forward(self, a, b):
            return self.inner(a, b)

    torch.jit.script(Outer()).save(tmp_path / "new.pt")
    with (
        zipfile.ZipFile(tmp_path / "new.pt") as new,
        zipfile.ZipFile(tmp_path / "old.pt", "w") as old,
    ):
        for name in new.namelist():
            old.writestr(name, b"3\n" if name.endswith("/version") else new.read(name))
    example = torch.tensor([7]), torch.tensor([2])
    result = rewritten(tmp_path / "old.pt", "inline-calls")
    assert run(result, example).tolist() == run(result.inner, example).tolist() == [3]


class _Bomb:
    def __reduce__(self):
        return pytest.fail, ("the checkpoint was unpickled",)


@pytest.mark.parametrize("zipped", [True, False])
def test_checkpoints_are_refused_unopened(tmp_path, zipped):
    torch.save({"w": _Bomb()}, tmp_path / "m.pt", _use_new_zipfile_serialization=zipped)
    with pytest.raises(InputDiagnostic, match=r"m\.pt: error: this is a torch\.save checkpoint"):
        load(tmp_path / "m.pt")


def test_exported_programs_are_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "m.pt2", "w") as archive:
        archive.writestr("m/archive_format", "pt2")
    with pytest.raises(InputDiagnostic, match=r"\.pt2 archive"):
        read_as("pt", tmp_path / "m.pt2", "m.pt2")


def test_cut_and_damaged_files_are_refused(tmp_path):
    whole = MODELS["traced"][0]().save_to_buffer()
    for length in (3, 100, len(whole) // 2, len(whole) - 30):
        (tmp_path / "m.pt").write_bytes(whole[:length])
        with pytest.raises(InputDiagnostic, match="cut off"):
            load(tmp_path / "m.pt")
    with pytest.raises(InputDiagnostic, match=r"damaged at data\.pkl"):
        load(whole.replace(b"training", b"trailing"))


def test_without_pytorch_the_error_says_what_to_install(monkeypatch):
    saved = MODELS["loops"][0]().save_to_buffer()
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(InputDiagnostic, match="needs PyTorch: pip install"):
        load(saved)


def test_an_eager_module_is_refused():
    with pytest.raises(InputDiagnostic, match=r"torch\.jit\.script"):
        load(torch.nn.ReLU())


@pytest.mark.parametrize("name", MODELS)
def test_a_hollow_copy_gives_the_same_module(name, tmp_path, monkeypatch):
    MODELS[name][0]().save(path := tmp_path / "model.pt")
    whole = mlir_text(load(path), locations=True)
    monkeypatch.setattr(_hollow, "_FEW_BYTES", -1)
    assert mlir_text(load(path), locations=True) == whole


def test_pytorch_is_not_given_large_weights(tmp_path, monkeypatch):
    torch.jit.script(torch.nn.Linear(4096, 2049)).save(path := tmp_path / "model.pt")
    sizes, from_buffer = [], torch._C.import_ir_module_from_buffer
    monkeypatch.delattr(torch._C, "import_ir_module")

    def measured(unit, buffer, *rest):
        sizes.append(len(buffer))
        return from_buffer(unit, buffer, *rest)

    monkeypatch.setattr(torch._C, "import_ir_module_from_buffer", measured)
    load(path)
    assert len(sizes) == 1 and sizes[0] < 10_000
