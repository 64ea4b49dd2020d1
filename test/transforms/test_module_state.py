"""One model of state: each pass is right on a module call after call, or all refuse it alike."""

import copy
from typing import Optional

import pytest

pytest.importorskip("torch")
pytest.importorskip("onnxruntime")

import torch
from torch import Tensor, nn

from support import exports
from support.saved_models import reloaded
from support.torchscript import difference
from xdsl_nn.dialects.diagnostics import PassDiagnostic
from xdsl_nn.dialects.editing import first_public, functions
from xdsl_nn.frontends import load
from xdsl_nn.targets.pt.writer import to_script_module
from xdsl_nn.tools import run_passes

pytestmark = pytest.mark.filterwarnings("ignore")

EXAMPLES = [(torch.arange(6.0).view(2, 3) + step, step % 3 != 1) for step in range(4)]
EXPORT = 'convert-torch-to-onnx{input-types="f32[2,3]"}'


class Two(nn.Module):
    def __init__(self):
        super().__init__()
        self.a, self.b = torch.zeros(2, 3), torch.ones(2, 3)


class RebindsATwin(Two):
    def __init__(self):
        super().__init__()
        self.b = self.a

    def forward(self, x: Tensor, c: bool):
        self.a = self.a + x
        return self.a - self.b


class WritesATwinAsOut(RebindsATwin):
    def forward(self, x: Tensor, c: bool):
        torch.add(self.b * 2, x, out=self.a)
        return self.b * 1


class SwapsInALoop(Two):
    def forward(self, x: Tensor, c: bool):
        for _ in range(3):
            self.a += x
            if c:
                self.a, self.b = self.b, self.a
        return self.a - self.b


class Counts(Two):
    def forward(self, x: Tensor):
        self.a += x
        self.b = self.b + 1
        return self.a * self.b


class RegistersTwice(nn.Module):
    def __init__(self):
        super().__init__()
        self.left = self.right = torch.jit.script(Counts())

    def forward(self, x: Tensor, c: bool):
        return self.left(x) - self.right(x) + self.left.a


class WritesACopyOfTransposed(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = torch.arange(6.0).view(3, 2).t()

    def forward(self, x: Tensor, c: bool):
        work = self.table.contiguous()
        work += x
        return work * 1


class WritesACopyOfGapped(WritesACopyOfTransposed):
    def __init__(self):
        super().__init__()
        self.table = torch.arange(12.0).view(2, 6)[:, ::2]


class UsesScratch(nn.Module):
    def __init__(self):
        super().__init__()
        self.scratch = [torch.tensor(0)]

    def forward(self, x: Tensor, c: bool):
        self.scratch = [x * 2, x * 3]
        return self.scratch[0] + self.scratch[1]


class Scaler:
    def __init__(self, by: int, shift: float):
        self.by = by
        self.shift = shift


class FillsOnFirstUse(nn.Module):
    helper: Optional[Scaler]  # noqa: UP045 (TorchScript reads the annotation)

    def __init__(self):
        super().__init__()
        self.helper = None

    def forward(self, x: Tensor, c: bool):
        if self.helper is None:
            self.helper = Scaler(3, float(x.sum()))
        helper = self.helper
        assert helper is not None
        return x * helper.by + helper.shift


class NamesStateLikeArgument(Two):
    def forward(self, a: Tensor, c: bool):
        self.a = self.a * 0.5 + a
        return self.a + 1


class Memory(nn.Module):
    def __init__(self):
        super().__init__()
        self.memory = torch.zeros(2, 3)

    def forward(self, x: Tensor):
        self.memory = self.memory + x
        return self.memory * 1


class NamesSubmoduleLikeState(nn.Module):
    def __init__(self):
        super().__init__()
        self.memory = Memory()

    def forward(self, x: Tensor, c: bool):
        return self.memory(x)


class Box:
    def __init__(self, content: Tensor):
        self.content = content


class BoxesItsState(Two):
    def forward(self, x: Tensor):
        self.a.add_(x)
        return Box(self.a)


class KeepsABoxOfState(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = BoxesItsState()

    def forward(self, x: Tensor, c: bool):
        box = self.inner(x)
        self.inner(x)
        return box.content * 1


class UnpicklesTwins(Two):
    @torch.jit.export
    def __getstate__(self):
        return self.a, self.training

    @torch.jit.export
    def __setstate__(self, state: tuple[Tensor, bool]):
        self.a = state[0]
        self.b = state[0]
        self.training = state[1]

    def forward(self, x: Tensor, c: bool):
        self.a.add_(x)
        return self.b * 1


class ViewsTransposed(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = torch.arange(6.0).view(3, 2).t()

    def forward(self, x: Tensor, c: bool):
        self.table.add_(x)
        return self.table.t().view(-1) * 1


class WritesAConvertedCopy(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = torch.ones(2, 2, 2, 3).contiguous(memory_format=torch.channels_last)

    def forward(self, x: Tensor, c: bool):
        self.table.to(torch.float32, memory_format=torch.contiguous_format).add_(x)
        return self.table * 1


STATE = {
    NamesSubmoduleLikeState: ["memory.memory"],
    KeepsABoxOfState: ["inner.a"],
    UnpicklesTwins: ["a"],
    ViewsTransposed: ["table"],
    RebindsATwin: ["a"],
    WritesATwinAsOut: ["b"],
    SwapsInALoop: ["a", "b"],
    RegistersTwice: ["left.a", "left.b"],
    WritesACopyOfTransposed: ["table"],
    WritesACopyOfGapped: ["table"],
    UsesScratch: [],
    FillsOnFirstUse: ["helper"],
    NamesStateLikeArgument: ["a"],
}


def after(pipeline, scripted):
    module = load(scripted)
    run_passes(module, pipeline)
    module.verify()
    return module


@pytest.mark.parametrize("model", STATE)
def test_each_pass_is_right(model):
    scripted = reloaded(torch.jit.script(model()))
    frozen = after("nn-freeze,nn-optimize", scripted)
    assert first_public(frozen).info.get("state", []) == STATE[model]
    exports.judge(exports.export(scripted, EXAMPLES), reloaded(scripted), EXAMPLES)
    pure, frozen = to_script_module(after("fix-inplace", scripted)), to_script_module(frozen)
    state = ()
    for example in EXAMPLES:
        expected, result = scripted(*copy.deepcopy(example)), frozen(*example, *state)
        result, *state = result if STATE[model] else [result]
        assert difference(expected, result) is None
        assert difference(expected, pure(*example)) is None


class ListsWhatItWrites(Two):
    def __init__(self):
        super().__init__()
        self.seen = [torch.ones(2, 3)]

    def forward(self, x: Tensor, c: bool):
        self.a += x
        self.seen.append(self.a)
        return torch.stack(self.seen).sum(0)


class SwapsATwinIn(Two):
    def __init__(self):
        super().__init__()
        self.watched = self.b

    def forward(self, x: Tensor, c: bool):
        self.a += x
        self.a, self.b = self.b, self.a
        return self.watched * 1


class LeavesOneTensorTwice(nn.Module):
    def __init__(self):
        super().__init__()
        self.pair = torch.zeros(2, 3), torch.ones(2, 3)

    def forward(self, x: Tensor, c: bool):
        first, second = self.pair
        first += x
        self.pair = x * 0, x * 0
        if c:
            zero = x * 0
            self.pair = zero, zero
        return first - second


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (ListsWhatItWrites, "a is written, and after a call it may share its storage with seen"),
        (SwapsATwinIn, "a is written, and after a call it may share its storage with watched"),
        (LeavesOneTensorTwice, "pair.0 is written, and after .* with pair.1"),
    ],
)
def test_all_passes_refuse_alike(model, message):
    module = load(reloaded(torch.jit.script(model())))
    before = str(module)
    for pipeline in ("fix-inplace", "nn-freeze", EXPORT):
        with pytest.raises(PassDiagnostic, match=rf"(?s){message}.*test_module_state\.py:\d+"):
            run_passes(module, pipeline)
        assert str(module) == before


class ResetsThroughAList(Two):
    def __init__(self):
        super().__init__()
        self.items = [self.a]

    def forward(self, x: Tensor, c: bool):
        self.a.add_(x)
        return self.a * 1

    @torch.jit.export
    def reset(self):
        self.items[0].zero_()


class SharesAnItemForAMoment(ListsWhatItWrites):
    def forward(self, x: Tensor, c: bool):
        for item in self.seen:
            item.add_(x)
        self.a = self.seen[-1]
        self.a = self.b
        return self.seen[0] * 1

    @torch.jit.export
    def reset(self):
        self.b.zero_()


@pytest.mark.parametrize("model", [ResetsThroughAList, SharesAnItemForAMoment])
def test_what_no_one_call_uses_twice_is_written_back_in_place(model):
    scripted = reloaded(torch.jit.script(model()))
    module = after("fix-inplace", scripted)
    pure, once = to_script_module(module), str(module)
    for example in EXAMPLES:
        assert difference(scripted(*example), pure(*example)) is None
        assert scripted.reset() is pure.reset()
    run_passes(module, "fix-inplace")
    assert str(module) == once


class SharesWhatItWrote(Two):
    def forward(self, x: Tensor):
        self.a.add_(x)
        self.b = self.a

    @torch.jit.export
    def bump(self):
        self.a.add_(1)


class SharesAWrittenView(SharesWhatItWrote):
    def forward(self, x: Tensor):
        y = x * 2
        self.a, self.b = y, y[0].add_(1)


class PassesOnWhatItWrote(Two):
    def __init__(self):
        super().__init__()
        self.items = [torch.zeros(2, 3)]

    def forward(self, x: Tensor):
        self.a.add_(x)
        self.b = self.a

    @torch.jit.export
    def remember(self):
        self.items.append(self.b)


class PassesOnAWrittenView(PassesOnWhatItWrote):
    def forward(self, x: Tensor):
        self.b = self.a[0]
        self.b.add_(1)


class StoresAWrittenItem(ResetsThroughAList):
    @torch.jit.export
    def reset(self):
        self.items[0] *= 0


@torch.jit.interface
class Stage(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        pass


class Reader(Two):
    def forward(self, x: Tensor) -> Tensor:
        return self.a + x


class SharesWithAnInterface(Two):
    stage: Stage

    def __init__(self):
        super().__init__()
        self.stage = Reader()
        self.stage.a = self.a

    def forward(self, x: Tensor):
        self.a.add_(x)
        return self.stage.forward(x)


class SharesWithAChosenStage(Two):
    def __init__(self):
        super().__init__()
        self.stages = nn.ModuleList([Reader(), Reader()])
        self.stages[1].a = self.a

    def forward(self, x: Tensor, index: int):
        self.a.add_(x)
        stage: Stage = self.stages[index]
        return stage.forward(x)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (SharesWhatItWrote, "a is written, and after a call it may share its storage with b"),
        (SharesAWrittenView, "a is written, and after a call it may share its storage with b"),
        (PassesOnWhatItWrote, "a is written, and after a call it may share its storage with items"),
        (PassesOnAWrittenView, "after a call it may share its storage with items"),
        (StoresAWrittenItem, "a is written, and shares its storage with items"),
        (SharesWithAnInterface, "a is changed, and is also reached through an interface"),
        (SharesWithAChosenStage, "a is changed, and is also reached through an interface"),
    ],
)
def test_sharing_that_a_write_back_cannot_keep_is_refused(model, message):
    with pytest.raises(PassDiagnostic, match=message):
        after("fix-inplace", reloaded(torch.jit.script(model())))


class Writer(Two):
    def forward(self, x: Tensor) -> Tensor:
        return self.a.add_(x)


class ReadsAroundAnInterface(Two):
    stage: Stage

    def __init__(self):
        super().__init__()
        self.stage = Writer()
        self.stage.a = self.a

    def forward(self, x: Tensor, c: bool):
        a = self.a
        before = a * 2
        self.stage.forward(x)
        return (a * 2 - before).sum()


class Meter(Two):
    def forward(self, x: Tensor):
        self.a.add_(x)

    @torch.jit.export
    def level(self):
        return self.a * 2


class ReadsAroundAWrite(nn.Module):
    def __init__(self):
        super().__init__()
        self.meter = Meter()

    def forward(self, x: Tensor, c: bool):
        before = self.meter.level()
        self.meter(x)
        return self.meter.level() - before


@pytest.mark.parametrize("model", [ReadsAroundAWrite, ReadsAroundAnInterface])
def test_reads_are_not_merged_across_the_write_in_a_callee(model):
    scripted = reloaded(torch.jit.script(model()))
    merged = to_script_module(after("fix-inplace,inline-calls,nn-simplify,cse", scripted))
    for example in EXAMPLES:
        assert difference(scripted(*example), merged(*example)) is None


class WritesThroughFlatten(nn.Module):
    def forward(self, x: Tensor):
        y = x * 2
        y.flatten(1).add_(1)
        return y


def test_the_export_refuses_strided_examples_only_where_strides_matter():
    examples = [(torch.randn(2, 3, 2, 2).contiguous(memory_format=torch.channels_last),)]
    with pytest.raises(PassDiagnostic, match="depends on the strides of x"):
        exports.export(torch.jit.script(WritesThroughFlatten()), examples)
    plain = torch.jit.script(nn.Sequential(nn.Tanh(), nn.Flatten(), nn.ReLU(inplace=True)))
    exports.judge(exports.export(plain, examples), plain, examples)


def test_a_memory_format_copies_frozen_state_by_its_saved_strides():
    scripted = reloaded(torch.jit.script(WritesAConvertedCopy()))
    frozen = to_script_module(after("nn-freeze", scripted))
    with pytest.raises(PassDiagnostic, match="unknown whether aten::to copies"):
        after(EXPORT, scripted)
    assert difference(scripted(*EXAMPLES[0]), frozen(*EXAMPLES[0])[0]) is None


def _normalising(training):
    blocks = [nn.Sequential(nn.Conv2d(3, 3, 1), nn.BatchNorm2d(3), nn.ReLU(True)) for _ in range(4)]
    return reloaded(torch.jit.script(nn.Sequential(*blocks).train(training)))


@pytest.mark.parametrize("pipeline", ["fix-inplace", "nn-optimize"])
def test_batch_norms_in_eval_mode_still_fold_and_can_still_train(pipeline):
    scripted = _normalising(training=False)
    rewritten, x = to_script_module(after(pipeline, scripted)), torch.randn(2, 3, 2, 2)
    graph = str(torch.jit.freeze(rewritten).graph)
    assert "copy_" not in graph and "batch_norm" not in graph
    assert difference(scripted.train()(x), rewritten.train()(x)) is None
    assert difference(dict(scripted.state_dict()), dict(rewritten.state_dict())) is None


@pytest.mark.parametrize("training", [False, True])
def test_a_method_whose_state_is_its_own_is_not_inlined(training):
    module = after("fix-inplace", _normalising(training))
    names = [function.function_name for function in functions(module)]
    assert sum(name.endswith("BatchNorm2d.forward") for name in names) == 1
    assert str(module).count('"aten::_native_batch_norm_legit_functional"') == training


class Refills(Two):
    def forward(self, x: Tensor):
        self.a.copy_(x + 1)
        return x * 1


class ResizesWhatAChildRefills(nn.Module):
    def __init__(self):
        super().__init__()
        self.child = Refills()

    @torch.jit.export
    def resize(self, x: Tensor):
        torch.add(x, 2, out=self.child.a)

    def forward(self, x: Tensor):
        return self.child(x)


class Doubles(Two):
    def forward(self, x: Tensor):
        return x * 2


class WritesWhatAChildHolds(Two):
    def __init__(self):
        super().__init__()
        self.child = Doubles()
        self.child.a = self.a

    def forward(self, x: Tensor):
        same = self.child.a
        self.a.neg_()
        return self.child(x) + same


@pytest.mark.parametrize("model", [ResizesWhatAChildRefills, WritesWhatAChildHolds])
def test_a_second_run_inlines_nothing_more(model):
    scripted = torch.jit.script(model())
    assert str(after("fix-inplace,fix-inplace", scripted)) == str(after("fix-inplace", scripted))


class Sums(Two):
    def forward(self, x: Tensor, n: int):
        base, total = x * 1, x + 0
        for _ in range(n):
            total = base.cumsum(0)
        self.a = base + total
        return self.a, total * 1


class DropsAResultOfSums(nn.Module):
    def __init__(self):
        super().__init__()
        self.child = Sums()

    def forward(self, x: Tensor, n: int):
        return self.child(self.child.a + x, n)[0] if n > 0 else x


def sums_beside_another_operand(x: Tensor, n: int):
    if n > 0:
        base, total = x * 3, x + 1
        for _ in range(n):
            total = base.cumsum(0)
        other = x * 2
        other.neg_()
        x = torch.addcmul(base, total, other)
    return x


def sums_beside_another_loop(x: Tensor, n: int):
    if n > 0:
        base, total, other = x * 3, x + 1, x - 1
        for _ in range(n):
            total = total + base
        for _ in range(n):
            other = x.cumsum(0)
        last = other * 1
        last.neg_()
        x = torch.stack([base, total, last])
    return x


@pytest.mark.parametrize(
    "model", [DropsAResultOfSums(), sums_beside_another_operand, sums_beside_another_loop]
)
def test_a_loop_that_becomes_a_part_of_an_expression_keeps_its_operands(model):
    scripted = reloaded(torch.jit.script(model))
    pure = to_script_module(after("fix-inplace", scripted))
    with torch.jit.optimized_execution(False):
        for x, _ in EXAMPLES:
            assert difference(scripted(x, 2), pure(x, 2)) is None
