"""Attributes that are slices of a storage, under operators that see the storage."""

import itertools

import pytest

torch = pytest.importorskip("torch")

from support import exports  # noqa: E402
from support.frozen import PIPELINES, X, check  # noqa: E402
from support.saved_models import apply  # noqa: E402
from xdsl_nn.dialects.diagnostics import PassDiagnostic  # noqa: E402
from xdsl_nn.frontends import load  # noqa: E402
from xdsl_nn.targets.pt.writer import to_script_module  # noqa: E402

SLICES = {
    "expanded": lambda t: t[::11].expand(8, 2),
    "overlapping": lambda t: t[1::2].unfold(0, 3, 1),
    "head": lambda t: t[:2],
    "empty": lambda t: t[:0],
    "parameter": lambda t: torch.nn.Parameter(t[:3]),
}


class Reads(torch.nn.Module):
    def __init__(self, cut=lambda t: t[:4]):
        super().__init__()
        storage = torch.arange(1.0, 13.0)
        self.part, self.rest, self.state = cut(storage), storage[4:], torch.zeros(8)

    def forward(self, x):
        return self.part.as_strided([6], [1]) * x.sum()


class Rebinds(Reads):
    def forward(self, x):
        y = self.part.as_strided([6], [1]) * x.sum()
        self.part = torch.cat([y, y])
        return y


class Swaps(Reads):
    def forward(self, x):
        y = x * self.state.storage_offset()
        self.state, self.rest = self.rest, self.state
        return y


class StoresAConstant(Reads):
    def forward(self, x):
        y = x * self.state.storage_offset()
        self.state = self.rest
        return y


class ReadsFromTheStart(Reads):
    def forward(self, x):
        return self.rest.as_strided([2], [1], 0) + x


class WritesItsNeighbour(Reads):
    def forward(self, x):
        self.rest.add_(1)
        return self.part.as_strided([6], [1]) * x.sum()


class WritesOutside(Reads):
    def forward(self, x):
        self.rest.as_strided([2], [1], 0).add_(1)
        return self.part * x.sum()


class WritesItself(Reads):
    def forward(self, x):
        self.part.add_(1)
        return self.part.as_strided([6], [1]) * x.sum()


class SlidesAWindow(Reads):
    def forward(self, x):
        windows = self.part.detach().as_strided([self.part.size(0) - 2, 2], [1, 1])
        return windows * x + self.part.as_strided([2, 2], [1, 1], 1)


class WritesThroughAReshape(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.part = torch.arange(12.0)[4:8].view(2, 2)

    def forward(self, x):
        self.part.reshape(-1).add_(1)
        return x * self.part.sum()


class IsItsOwnContiguousForm(Reads):
    def __init__(self):
        super().__init__(lambda t: t[::6])

    def forward(self, x):
        return x * float(self.part.contiguous() is self.part)


class ReadsAContiguousCopy(IsItsOwnContiguousForm):
    def forward(self, x):
        return self.part.contiguous().as_strided([2], [1], 0) * x


class WritesAndReadsAContiguousCopy(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.part = torch.arange(4.0)[1::2]

    def forward(self, x):
        self.part.add_(1)
        return self.part.contiguous().as_strided([2], [1]) * x


class AsksWhereItsContiguousFormStarts(Reads):
    def forward(self, x):
        return x * self.part.contiguous().storage_offset()


class ReadsPastARow(Reads):
    def forward(self, x):
        return self.part[0].contiguous().as_strided([5], [1]) * x.sum()


class ReadsPastAStoredRow(Reads):
    def forward(self, x):
        self.state = self.part[0]
        return self.state.contiguous().as_strided([5], [1]) * x.sum()


class ReadsAsMuchAsItIsGiven(Reads):
    def forward(self, x):
        return self.part.as_strided([x.size(0)], [1]) * x.sum()


def first_six(tensor):
    return tensor.as_strided([6], [1])


class Forks(Reads):
    def forward(self, x):
        return torch.jit.wait(torch.jit.fork(first_six, self.part)) * x.sum()


class Scales(Reads):
    def forward(self, x):
        return self.part * x


@pytest.mark.parametrize("pipeline", PIPELINES)
@pytest.mark.parametrize("cut", ["expanded", "overlapping", "head", "empty"])
def test_state_keeps_its_storage(cut, pipeline):
    check(torch.jit.script(Rebinds(SLICES[cut])), [(X,)] * 2, pipeline)


@pytest.mark.parametrize("pipeline", PIPELINES)
@pytest.mark.parametrize("cut", ["overlapping", "head"])
def test_a_forked_task_sees_the_storage(cut, pipeline):
    check(torch.jit.script(Forks(SLICES[cut])), [(X,)] * 2, pipeline)


@pytest.mark.parametrize("pipeline", PIPELINES)
def test_an_offset_that_a_later_call_asks_for(pipeline):
    check(torch.jit.script(Swaps()), [(X,)] * 3, pipeline)


@pytest.mark.parametrize("cut", [lambda t: t[2:8], lambda t: torch.nn.Parameter(t[:7])])
def test_a_read_inside_the_slice_is_frozen_and_exported(cut):
    scripted = torch.jit.script(Reads(cut))
    check(scripted, [(X,)])
    exports.judge(exports.export(scripted, [(X,)]), scripted, [(X,)])


@pytest.mark.parametrize(
    "model",
    [
        *map(Reads, SLICES.values()),
        StoresAConstant(),
        ReadsFromTheStart(),
        ReadsPastARow(lambda t: t.view(2, 6)[:, :3]),
        ReadsPastAStoredRow(lambda t: t.view(2, 6)[:, :3]),
        AsksWhereItsContiguousFormStarts(lambda t: t.view(2, 6)[1:1, ::2]),
    ],
)
def test_a_constant_that_is_seen_beyond_is_refused(model):
    with pytest.raises(PassDiagnostic, match="it is a slice of a storage"):
        apply(load(torch.jit.script(model)), "nn-freeze")


@pytest.mark.parametrize("pipeline", PIPELINES)
@pytest.mark.parametrize(
    "kind",
    [
        SlidesAWindow,
        WritesThroughAReshape,
        IsItsOwnContiguousForm,
        ReadsAContiguousCopy,
        WritesAndReadsAContiguousCopy,
    ],
)
def test_what_stays_inside_a_slice(kind, pipeline):
    check(torch.jit.script(kind()), [(X,)] * 2, pipeline)


@pytest.mark.parametrize(
    ("kind", "pipeline"),
    [
        *itertools.product([WritesItsNeighbour, WritesOutside], ["nn-freeze", "fix-inplace"]),
        (WritesItself, "fix-inplace"),
    ],
)
def test_a_written_storage_that_is_seen_beyond_a_slice_is_refused(kind, pipeline):
    with pytest.raises(PassDiagnostic, match="may reach outside a slice"):
        apply(load(torch.jit.script(kind())), pipeline)


def test_gaps_that_nothing_sees_are_not_written():
    function = check(torch.jit.script(Scales(lambda t: t[::6])), [(X,)])
    constants = to_script_module(function.parent_op()).code_with_constants[1].const_mapping
    assert [t.untyped_storage().nbytes() for t in constants.values()] == [8]


def test_an_exported_read_past_the_end_fails():
    scripted = torch.jit.script(ReadsAsMuchAsItIsGiven())
    model = exports.export(scripted, [(X,)])
    exports.judge(model, scripted, [(X,), (X.repeat(2, 1),)])
    with pytest.raises(Exception, match="ONNXRuntimeError"):
        exports.session(model).run(None, {"x": X.repeat(3, 1).numpy()})


class WritesItsContiguousForm(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.gate, self.part = torch.ones(4), torch.ones(4, 8)[:, 1::2]

    def forward(self, x):
        if bool((self.gate * 0.3).sum() > 0):
            self.part.contiguous().add_(1)
        return x * self.part.sum()


def test_whether_a_slice_is_contiguous_is_settled_in_the_export():
    """onnxruntime cannot load a branch on constants that gives a sequence, inside another."""
    scripted = torch.jit.script(WritesItsContiguousForm())
    exports.judge(exports.export(scripted, [(X,)]), scripted, [(X,)] * 2)
