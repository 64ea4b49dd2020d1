"""Frozen functions, run in PyTorch beside the modules that they came from."""

import pytest

torch = pytest.importorskip("torch")

from support import zoo  # noqa: E402
from support.frozen import PIPELINES, X, check  # noqa: E402
from support.saved_models import MODELS, apply  # noqa: E402
from xdsl_nn.dialects import nn  # noqa: E402
from xdsl_nn.dialects.diagnostics import PassDiagnostic  # noqa: E402
from xdsl_nn.frontends import load  # noqa: E402
from xdsl_nn.targets.pt.writer import to_script_module  # noqa: E402


def initializers(function):
    return [op.weight_name for op in function.walk() if isinstance(op, nn.InitializerOp)]


@pytest.mark.parametrize("pipeline", PIPELINES)
def test_state_becomes_inputs_and_results(pipeline):
    function = check(*zoo.build("streaming"), pipeline)
    assert function.info["inputs"] == ["chunk", "restart", "level", "tail", "calls"]
    assert function.info["outputs"] == ["output", "level.next", "tail.next", "calls.next"]
    assert initializers(function) == ["conv.weight", "conv.bias"]
    if "fix-inplace" in pipeline:
        assert not any(op.written for op in function.walk() if isinstance(op, nn.OperatorOp))


@pytest.mark.parametrize("pipeline", PIPELINES)
@pytest.mark.parametrize("training", [False, True])
def test_batch_norm_has_state_only_in_training(training, pipeline):
    scripted = torch.jit.script(torch.nn.Sequential(torch.nn.BatchNorm1d(2)).train(training))
    state = check(scripted, [(X,), (X * 2,)], pipeline).info.get("state", [])
    assert state == ["0.running_mean", "0.running_var", "0.num_batches_tracked"] * training


def test_weights_are_named_as_parameters_and_stored_once():
    scripted, examples = zoo.build("lstm")
    assert sorted(initializers(check(scripted, examples))) == sorted(scripted.state_dict())
    assert initializers(check(*zoo.build("nested_shared"))).count("shared.weight") == 1


@pytest.mark.parametrize("name", sorted(MODELS.keys() - {"interfaces"}))
def test_language_features(name):
    build, examples = MODELS[name]
    check(build(), examples)


class Holder(torch.nn.Module):
    def __init__(self, **attributes):
        super().__init__()
        vars(self).update(attributes)


class WritesOneReadsOther(Holder):
    def forward(self, x):
        self.a.add_(x)
        return self.b + self.listed[0]


class KeepsHistory(Holder):
    last: torch.Tensor | None

    def forward(self, last):
        self.seen.append(float(last.sum()))
        previous = self.last
        self.last = last
        if self.debug:
            self.steps += 1
        return len(self.seen) + self.steps, last if previous is None else previous


class JoinsThem(Holder):
    def forward(self, x):
        self.a.add_(x)
        result = self.b.clone()
        self.b = self.a
        return result


@pytest.mark.parametrize("pipeline", PIPELINES[::2])
def test_attributes_that_share_a_tensor_are_one_state(pipeline):
    shared = torch.zeros(2, 2)
    scripted = torch.jit.script(WritesOneReadsOther(a=shared, b=shared, listed=[shared]))
    assert check(scripted, [(X,), (X,)], pipeline).info["state"] == ["a"]


@pytest.mark.parametrize("pipeline", PIPELINES)
def test_lists_optionals_and_dead_stores(pipeline):
    scripted = torch.jit.script(KeepsHistory(seen=[0.0], last=None, debug=False, steps=3))
    function = check(scripted, [(X,), (X * 2,), (X * 3,)], pipeline)
    assert function.info["inputs"] == ["last_", "seen", "last"]


def test_another_method():
    module = apply(load(zoo.build("streaming")[0]), "nn-freeze{method=reset}")
    assert to_script_module(module)()[-1] == 0
    with pytest.raises(PassDiagnostic, match="no method rest; the module has forward, reset"):
        apply(load(zoo.build("streaming")[0]), "nn-freeze{method=rest}")


def _overlapping():
    whole = torch.zeros(2, 2)
    return torch.jit.script(WritesOneReadsOther(a=whole, b=whole[0], listed=[X]))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (_overlapping, "a is written, and shares its storage with b"),
        (lambda: torch.jit.script(JoinsThem(a=X + 1, b=X + 2)), "after a call it may share"),
        (MODELS["interfaces"][0], r"cannot freeze self\.stages"),
    ],
)
def test_refusals_change_nothing(build, message):
    module = load(build())
    before = str(module)
    with pytest.raises(PassDiagnostic, match=message):
        apply(module, "nn-freeze")
    assert str(module) == before


class AsksForStrides(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.turned, self.last = X.t(), X.clone()


class KeepsAClone(AsksForStrides):
    def forward(self, x):
        step = self.last.stride(0)
        self.last = x.t().clone(memory_format=torch.contiguous_format).neg()
        return x * step


class KeepsAProduct(AsksForStrides):
    def forward(self, x):
        step = self.last.stride(0)
        self.last = self.turned * 2
        return x * step


class AsksAfterACall(AsksForStrides):
    def product(self):
        return self.turned * 2

    def forward(self, x):
        return x * self.product().stride(0)


class WritesAfterACall(AsksAfterACall):
    def forward(self, x):
        product = self.product()
        product.contiguous().add_(1)
        return product + x


class HoldsSlices(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.gapped = torch.arange(8.0).view(2, 4)[:, :2].t()
        self.expanded, self.tail = torch.ones(2).expand(2, 2), torch.arange(6.0)[2:]


class AsksForOddStrides(HoldsSlices):
    def forward(self, x):
        return (self.gapped * x).t().view(-1) * self.gapped.stride(1) + self.expanded.stride(0)


class AsksForAnOffset(HoldsSlices):
    def forward(self, x):
        self.tail.add_(1)
        return x * self.tail.storage_offset()


@pytest.mark.parametrize("pipeline", [*PIPELINES, "nn-freeze,nn-optimize", "nn-optimize,nn-freeze"])
@pytest.mark.parametrize(
    "kind",
    [
        *(KeepsAClone, KeepsAProduct, AsksAfterACall, WritesAfterACall),
        *(AsksForOddStrides, AsksForAnOffset),
    ],
)
def test_strides_that_are_asked_for_later_are_kept(kind, pipeline):
    check(torch.jit.script(kind()), [(X,)] * 3, pipeline)
