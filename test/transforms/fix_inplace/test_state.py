"""Modules with state and calls, run over a stream of inputs before and after the pass."""

from typing import Optional

import pytest

pytest.importorskip("torch")

import torch
from torch import Tensor, nn

from support.saved_models import reloaded
from support.torchscript import difference, walk, writes
from xdsl_nn.dialects.diagnostics import PassDiagnostic
from xdsl_nn.frontends import load
from xdsl_nn.targets import save
from xdsl_nn.tools import run_passes

pytestmark = pytest.mark.filterwarnings("ignore")


class Accumulates(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(3))

    def forward(self, x: Tensor, c: bool):
        for _ in range(2):
            self.total += x
        return self.total * 2


class RebindsThenWrites(Accumulates):
    def forward(self, x: Tensor, c: bool):
        if c:
            self.total = x * 2
        self.total[0].add_(1)
        return self.total * 2


class Remembers(nn.Module):
    last: Optional[Tensor]  # noqa: UP045 (TorchScript reads the annotation)
    history: list[Tensor]
    counts: dict[str, int]

    def __init__(self):
        super().__init__()
        self.last, self.history, self.counts = None, [torch.zeros(3)], {"calls": 0}

    def forward(self, x: Tensor, c: bool):
        last = self.last
        if last is not None:
            last.mul_(2)
            x = x + last
        if c:
            self.last = x * 1
        self.history[0].add_(x)
        self.history.append(x * 3)
        self.counts["calls"] += 1
        return torch.stack(self.history) * self.counts["calls"]


class OnlySets(nn.Module):
    last: Optional[Tensor]  # noqa: UP045

    def __init__(self):
        super().__init__()
        self.last = None

    def forward(self, x: Tensor, c: bool):
        if c:
            self.last = x * 1
        return x + 1


class SharesBuffer(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = Accumulates(), Accumulates()
        self.second.total = self.first.total

    def forward(self, x: Tensor, c: bool):
        before = self.second.total * 1
        return self.first(x, c) + self.second(x, c) + before


class Reader(Accumulates):
    def forward(self, x: Tensor, c: bool):
        return x + self.total


class SharesWithReader(nn.Module):
    def __init__(self):
        super().__init__()
        self.writer, self.reader = Accumulates(), Reader()
        self.reader.total = self.writer.total

    def forward(self, x: Tensor, c: bool):
        return self.writer(x, c) + self.reader(x, c)


class ClampsItsWeight(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.tensor([3.0, -2.0, 0.5]))

    def forward(self, x: Tensor, c: bool):
        self.weight.data.mul_(0.5)
        with torch.no_grad():
            self.weight.clamp_(-1, 1)
        return x * self.weight


class SwapsBuffers(nn.Module):
    def __init__(self):
        super().__init__()
        self.front, self.back = torch.zeros(3), torch.ones(3)

    def forward(self, x: Tensor, c: bool):
        self.front.add_(x)
        front = self.front
        self.front = self.back
        self.back = front
        return self.front - self.back


class Counter:
    def __init__(self):
        self.count = 0

    def add(self, amount: int):
        self.count += amount


class UsesLocalObject(nn.Module):
    def forward(self, x: Tensor, c: bool):
        counter = Counter()
        for i in range(4):
            if c:
                counter.add(i)
        return x * counter.count


class Trains(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.BatchNorm1d(1), nn.ReLU(inplace=True))

    def forward(self, x: Tensor, c: bool):
        return self.body(x.view(3, 1))


class Overlaps(nn.Module):
    def __init__(self):
        super().__init__()
        self.whole = torch.zeros(6)
        self.part = self.whole[:3]

    def forward(self, x: Tensor, c: bool):
        self.part.add_(x)
        return self.whole * 1


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell = nn.LSTM(3, 2)
        self.hidden, self.memory = torch.zeros(1, 2), torch.zeros(1, 2)

    def forward(self, x: Tensor, c: bool):
        y, state = self.cell(x[None], (self.hidden, self.memory))
        self.hidden, self.memory = state
        return y

    @torch.jit.export
    def reset(self):
        self.hidden.zero_()
        self.memory.zero_()


class KeepsHistory(nn.Module):
    history: list[Tensor]
    earlier: list[Tensor]

    def __init__(self):
        super().__init__()
        self.history, self.earlier, self.last = [], [], torch.zeros(3)

    def forward(self, x: Tensor, c: bool):
        self.earlier = self.history.copy()
        self.last = x * 2
        self.history.append(self.last)
        return torch.stack(self.earlier + self.history)


class Forks(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = Trains(), Accumulates()

    def forward(self, x: Tensor, c: bool):
        y = x * 2
        y.relu_()
        tasks = [torch.jit.fork(self.first, y, c), torch.jit.fork(self.second, y, c)]
        results = [torch.jit.wait(task) for task in tasks]
        results[1].add_(1)
        return results


class Boxes:
    def __init__(self, corners: Tensor):
        self.corners = corners

    def clip(self):
        self.corners[1:].clamp_(0, 2)
        self.corners = self.corners * 2


def counted_boxes(x: Tensor):
    return Boxes(x * 1), 3


class ChangesObjectsBeforeListingThem(nn.Module):
    def forward(self, x: Tensor, c: bool):
        found: list[Boxes] = []
        for i in range(2):
            boxes, count = counted_boxes(x + i)
            if c and count > 0:
                boxes.clip()
            found.append(boxes)
        return [boxes.corners for boxes in found]


def bumps_if_contiguous(x: Tensor):
    y = x * 1
    y.reshape(-1).add_(1)
    return y


class PassesLayoutToCall(nn.Module):
    def forward(self, x: Tensor, c: bool):
        y, columns = torch.zeros(3, 2), torch.stack([x, x * 2]).t()
        torch.add(columns, columns, out=y)
        return bumps_if_contiguous(y)


def boxed(x: Tensor):
    return Boxes(x)


class WritesWhatAnObjectHolds(nn.Module):
    def forward(self, x: Tensor, c: bool):
        y = x * 2
        boxes = boxed(y)
        y.add_(1)
        return boxes.corners


class ChoosesObject(nn.Module):
    def forward(self, x: Tensor, c: bool):
        y = x * 2
        y.relu_()
        boxes = Boxes(y) if c else Boxes(x)
        return boxes.corners * 2


class ListsOneTensorTwice(nn.Module):
    items: list[Tensor]

    def __init__(self):
        super().__init__()
        self.items = [torch.zeros(3)] * 2

    def forward(self, x: Tensor):
        self.items[0].add_(x)
        return self.items[1] * 1


class ListsItsBuffer(ListsOneTensorTwice):
    def __init__(self):
        super().__init__()
        self.total = torch.zeros(3)
        self.items = [self.total]

    def forward(self, x: Tensor):
        self.total.add_(x)
        return self.items[0] * 1


class AppendsItsBuffer(ListsItsBuffer):
    def __init__(self):
        super().__init__()
        self.items = []

    def forward(self, x: Tensor):
        self.total.add_(x)
        self.items.append(self.total)
        return torch.stack(self.items)


class AppendsTwice(AppendsItsBuffer):
    def forward(self, x: Tensor):
        for item in self.items:
            item.add_(1)
        y = x * 1
        self.items.append(y)
        self.items.append(y)
        return torch.stack(self.items)


@pytest.mark.parametrize(
    "model",
    [
        Accumulates,
        RebindsThenWrites,
        Remembers,
        OnlySets,
        SharesBuffer,
        SharesWithReader,
        ClampsItsWeight,
        SwapsBuffers,
        UsesLocalObject,
        Trains,
        Recurrent,
        KeepsHistory,
        Forks,
        ChoosesObject,
        PassesLayoutToCall,
        WritesWhatAnObjectHolds,
        ChangesObjectsBeforeListingThem,
    ],
)
def test_same_results_over_a_stream(model, tmp_path):
    before = reloaded(torch.jit.script(model()))
    module = load(before)
    run_passes(module, "fix-inplace")
    module.verify()
    once = str(module)
    run_passes(module, "fix-inplace")
    assert str(module) == once
    save(module, tmp_path / "after.pt")
    after = torch.jit.load(tmp_path / "after.pt")
    left = {node.kind() for node in walk(after.inlined_graph) if writes(node)}
    assert left <= {"prim::SetAttr", "aten::copy_"}
    for step, flag in enumerate([False, True, False, True, True]):
        x = torch.tensor([1.0, -2.0, 4.0]) + step
        assert difference(before(x, flag), after(x, flag)) is None
        assert difference(dict(before.state_dict()), dict(after.state_dict())) is None


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (Overlaps, "shares its storage with whole"),
        (ListsOneTensorTwice, "two of its items may share"),
        (ListsItsBuffer, r"total is written, and shares its storage with items\[...\]"),
        (
            AppendsItsBuffer,
            "total is written, and after a call it may share its storage with items",
        ),
        (AppendsTwice, "two of its items may share"),
    ],
)
def test_attributes_that_overlap_are_refused(model, cause):
    module = load(reloaded(torch.jit.script(model())))
    before = str(module)
    with pytest.raises(PassDiagnostic, match=cause):
        run_passes(module, "fix-inplace")
    assert str(module) == before


def test_an_expanded_attribute_is_refused():
    model = Accumulates()
    model.total = torch.zeros(1).expand(3)
    with pytest.raises(PassDiagnostic, match="total is written, and its elements may share"):
        run_passes(load(reloaded(torch.jit.script(model))), "fix-inplace")


class PacksInALoop(nn.Module):
    def forward(self, x: Tensor, c: bool, n: int):
        pair = (x, x * 2)
        if c:
            x.neg_()
            for _ in range(n):
                pair = (x, x * 3)
        return pair


def test_a_saved_loop_keeps_a_value_that_its_branch_also_yields(tmp_path):
    module = load(torch.jit.script(PacksInALoop()))
    run_passes(module, "fix-inplace{inputs=copy-back}")
    save(module, tmp_path / "after.pt")
    with torch.jit.optimized_execution(False):
        actual = torch.jit.load(tmp_path / "after.pt")(torch.ones(2), True, 3)
    assert difference(PacksInALoop()(torch.ones(2), True, 3), actual) is None
    run_passes(load(tmp_path / "after.pt"), 'convert-torch-to-onnx{input-types="f32[2]"}')


class KeepsAView(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.row, self.seen = torch.ones(2, 2), torch.ones(2), [torch.ones(2)]

    @torch.jit.export
    def step(self, x: Tensor):
        self.table[1] = x

    @torch.jit.export
    def choose(self):
        self.row = self.table[0]

    def forward(self, x: Tensor):
        self.seen.append(self.row)
        return x + self.row


class SharesAListForAMoment(nn.Module):
    """The first run drops the idle store, so the second no longer finds the list shared."""

    def __init__(self):
        super().__init__()
        self.seen, self.other = [torch.ones(2)], [torch.ones(2)]

    def forward(self, x: Tensor):
        self.other = self.seen
        self.other = [x * 3]
        self.seen.append(x * 2)
        return self.seen[0] * 1


@pytest.mark.parametrize("model", [KeepsAView, SharesAListForAMoment])
def test_a_second_run_keeps_the_write_back_of_a_list(model):
    module = load(torch.jit.script(model()))
    run_passes(module, "fix-inplace")
    once = str(module)
    run_passes(module, "fix-inplace")
    assert "aten::clear" in once and str(module) == once


class CopiesInALoop(nn.Module):
    def __init__(self):
        super().__init__()
        self.rows, self.row = [torch.ones(2)], torch.ones(2)

    def forward(self, x: Tensor, n: int):
        torch.add(x, 2, out=self.row)
        for _ in range(n):
            self.rows[0] += self.row * 1
            self.row.contiguous().sub_(1)
        return self.row + self.rows[0]


def test_the_export_judges_layouts_before_it_rewrites_a_loop():
    exports = pytest.importorskip("support.exports")
    model, examples = torch.jit.script(CopiesInALoop()), [(torch.ones(2), 2), (torch.ones(2), 1)]
    exports.judge(exports.export(model, examples), model, examples)


class WritesItemsInABranch(nn.Module):
    def __init__(self):
        super().__init__()
        self.rows = [torch.ones(2), torch.ones(2)]

    def forward(self, x: Tensor, c: bool):
        if c:
            self.rows.append(x * 1)
            for row in self.rows:
                row.add_(1)
        return torch.stack(self.rows)


def test_a_saved_loop_that_changes_only_one_of_its_carried_values(tmp_path):
    module = load(torch.jit.script(WritesItemsInABranch()))
    run_passes(module, "fix-inplace")
    save(module, tmp_path / "after.pt")
    with torch.jit.optimized_execution(False):
        actual = torch.jit.load(tmp_path / "after.pt")(torch.ones(2), True)
    assert difference(WritesItemsInABranch()(torch.ones(2), True), actual) is None
