"""Custom operators in an archive, with PyTorch's schemas at hand and without."""

import sys

import pytest

torch = pytest.importorskip("torch")
pytest.importorskip("onnxruntime")

from support import exports  # noqa: E402
from support.exported_programs import Case, saved  # noqa: E402
from xdsl_nn.dialects import nn  # noqa: E402
from xdsl_nn.dialects.core.effects import Effect  # noqa: E402
from xdsl_nn.frontends import load  # noqa: E402
from xdsl_nn.targets.pt.writer import to_script_module  # noqa: E402
from xdsl_nn.transforms.torch_to_onnx import lowering  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore")

X = torch.arange(20.0).view(5, 4)


@torch.library.custom_op("exported::affine", mutates_args=())
def affine(x: torch.Tensor, *, gain: float = 2.0, shift: float = 0.0) -> torch.Tensor:
    return x * gain + shift


@torch.library.custom_op("exported::bump", mutates_args=("x", "others"))
def bump(x: torch.Tensor, by: float, others: list[torch.Tensor]) -> torch.Tensor:
    others[0].mul_(2)
    return x.add_(by).sum()


@torch.library.custom_op("exported::log", mutates_args=())
def log(x: torch.Tensor) -> torch.Tensor:
    return x.clone()


@torch.library.custom_op("exported::double", mutates_args=("tensors",))
def double(tensors: list[torch.Tensor]) -> None:
    torch._foreach_mul_(tensors, 2)


affine.register_fake(lambda x, **_: torch.empty_like(x))
bump.register_fake(lambda x, by, others: x.new_empty(()))
log.register_fake(torch.empty_like)
log.register_effect(torch._library.effects.EffectType.ORDERED)


@lowering("exported::affine")
def lowered_affine(g, x, gain=2.0, shift=0.0):
    return x * gain + shift


def read_without_pytorch(data, monkeypatch):
    with monkeypatch.context() as patch:
        patch.delitem(sys.modules, "torch")
        return load(data)


def only(module, kind):
    (op,) = (op for op in module.walk() if nn.is_operator(op, kind))
    return op


def test_keywords_reach_their_arguments(monkeypatch):
    data = saved(Case(lambda self, x: affine(x, shift=1.0)).export())
    known, unknown = load(data), read_without_pytorch(data, monkeypatch)
    assert nn.constant_of(only(known, "exported::affine").argument("gain")) == 2.0
    assert only(unknown, "exported::affine").keywords == ["shift"]
    for module in (known, unknown):
        torch.testing.assert_close(to_script_module(module)(X), X * 2 + 1)
        exports.judge(exports.export(str(module)), lambda x: x * 2 + 1, [(X,)])


def _bumping(self, x):
    y, z, w = x + 1, x * 2, x - 1
    return bump(y[1:], 3.0, [z]) + bump(w[:, ::2], 1.0, [y.view(-1)]), y, z, w


@pytest.mark.parametrize("version", ["auto_functionalized", "auto_functionalized_v2"])
def test_a_functionalized_operator_works_on_copies(version, monkeypatch):
    exported = Case(_bumping, inputs=lambda n: (X,), shapes=(None,)).export()
    with torch._export.config.patch(enable_auto_functionalized_v2_for_export="v2" in version):
        data = saved(exported.run_decompositions({}))
    torch.testing.assert_close(to_script_module(load(data))(X), _bumping(None, X))
    unknown = read_without_pytorch(data, monkeypatch)
    unknown.verify()
    calls = [op for op in unknown.walk() if nn.is_operator(op, f"higher_order::{version}")]
    assert {op.attrs["operator"] for op in calls} == {"exported::bump"}


def test_a_write_to_a_list_is_not_taken_for_dead_code():
    exported = Case(lambda self, x: (y := x + 1, double([y]))[0]).export()
    for form in (exported, exported.run_decompositions({})):
        torch.testing.assert_close(to_script_module(load(saved(form)))(X), (X + 1) * 2)


def test_an_operator_with_effects_is_never_removed():
    exported = Case(lambda self, x: (log(x), x + 1)[1]).export().run_decompositions({})
    assert "with_effects" in str(exported.graph)
    module = load(saved(exported))
    assert only(module, "exported::log").effect >= Effect.WRITE
    torch.testing.assert_close(to_script_module(module)(X), X + 1)
