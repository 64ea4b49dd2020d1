"""What one function leaves for another to see: layouts, gradients, and dtypes under autocast."""

import pytest

torch = pytest.importorskip("torch")

from support.saved_models import assert_same, rewritten, run  # noqa: E402

Module, Tensor = torch.nn.Module, torch.Tensor
X = torch.arange(6.0).view(2, 3)


class ViewsAPublicResult(Module):
    @torch.jit.export
    def features(self, x):
        return x.t().clone(memory_format=torch.contiguous_format).relu()

    def forward(self, x):
        return self.features(x).view(-1)


class ViewsItsState(Module):
    def __init__(self):
        super().__init__()
        self.last = torch.zeros(1)

    def forward(self, x):
        flat = self.last.view(-1)
        self.last = x.t().clone(memory_format=torch.contiguous_format).relu()
        return flat


class ViewsAnItem(Module):
    def collect(self, x, found: list[Tensor]):
        found.append(x.t().neg().clone(memory_format=torch.contiguous_format).relu())

    def forward(self, x):
        found: list[Tensor] = []
        self.collect(x, found)
        self.collect(x, found)
        return found[0].view(-1)


class ViewsAnItemOfAnAlias(Module):
    def make(self, x, first: bool):
        a, b = [x], [x]
        chosen = a if first else b
        chosen.append(x.t().clone(memory_format=torch.contiguous_format).relu())
        return a

    def forward(self, x):
        return self.make(x, True)[1].view(-1), self.make(x + 1, True)[1].view(-1)


class Box:
    def __init__(self, held: Tensor):
        self.held = held


class AsksInAnObject(Module):
    def make(self, x):
        box = Box(x)
        box.held = x.t().clone(memory_format=torch.contiguous_format).relu()
        return box

    def forward(self, x):
        return self.make(x).held.stride(), self.make(x + 1).held.stride()


class AsksAfterACall(Module):
    @torch.jit.export
    def features(self, x):
        return (x.t() * 2).tril_()

    def forward(self, x):
        return self.features(x).stride()


class AsksInACall(Module):
    def strides(self, x):
        return x.stride()

    def forward(self, x):
        return self.strides((x.t() * 2).tril_().neg())


class AsksForTheGradient(Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(3))

    def forward(self, x):
        return x * 2 if self.weight.clone().requires_grad else x * 3


@pytest.mark.parametrize("pipeline", ["nn-simplify", "nn-optimize", "fix-inplace"])
@pytest.mark.parametrize(
    "kind",
    [
        *(ViewsAPublicResult, ViewsItsState, ViewsAnItem, ViewsAnItemOfAnAlias),
        *(AsksInAnObject, AsksAfterACall, AsksInACall, AsksForTheGradient),
    ],
)
def test_what_a_caller_or_a_later_call_sees_is_kept(kind, pipeline):
    before = torch.jit.script(kind())
    after = rewritten(before, pipeline)
    for _ in range(2):
        assert_same(run(before, (X,)), run(after, (X,)))


class WritesAConversion(Module):
    def forward(self, x):
        with torch.autocast("cpu", dtype=torch.bfloat16):
            narrow = x @ x.t()
            wide = narrow.float()
            wide.add_(1)
            narrow.relu_()
        return narrow, wide


def test_the_general_form_keeps_dtypes_under_autocast():
    before = torch.jit.script(WritesAConversion())
    after = rewritten(before, "fix-inplace")
    assert "index_put" in after.code
    assert_same(before(X), after(X))
