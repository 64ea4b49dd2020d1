"""Attributes and constants that are slices of a storage, under operators that see the storage."""

import itertools

import pytest

torch = pytest.importorskip("torch")

from support import exports  # noqa: E402
from support.frozen import PIPELINES, X, check  # noqa: E402
from support.saved_models import apply, assert_same, reloaded  # noqa: E402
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


def from_the_start(tensor):
    return tensor.as_strided([2, 2], [1, 1], 0)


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


LAYOUTS = {
    "transposed": lambda t: t.t(),
    "columns": lambda t: t[:, 1:3],
    "expanded": lambda t: t[0].expand(4, 4),
}


def first_stride(part):
    return part.stride(0)


def first_elements(part):
    return part.as_strided([2, 2], [1, 1])


@pytest.mark.parametrize("pipeline", ["nn-simplify", "nn-optimize"])
@pytest.mark.parametrize("look", [first_stride, first_elements])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_traced_constant_keeps_its_strides(layout, look, pipeline):
    table = LAYOUTS[layout](torch.arange(16.0).view(4, 4))
    callee = torch.jit.trace(lambda x: table[: x.size(0)], X)

    def caller(x):
        return x * look(callee(x))

    saved = reloaded(torch.jit.script(caller))
    assert_same(saved(X), reloaded(to_script_module(apply(load(saved), pipeline)))(X))


class WritesAProduct(torch.nn.Module):
    def __init__(self, layout):
        super().__init__()
        self.table = layout(torch.arange(16.0).view(4, 4))

    def forward(self, x):
        product = self.table * x.sum()
        product.reshape(-1)[::2] = 0.0
        return product


@pytest.mark.parametrize(
    "layout",
    [
        lambda t: t.t(),
        lambda t: t[:, 1:3].t(),
        lambda t: t.flatten()[:6].unfold(0, 4, 1),
        lambda t: t.flatten()[:12:2].unfold(0, 4, 1),
    ],
)
def test_a_write_that_the_strides_of_a_constant_decide(layout):
    saved = reloaded(torch.jit.freeze(torch.jit.script(WritesAProduct(layout).eval())))
    assert_same(saved(X), reloaded(to_script_module(apply(load(saved), "nn-optimize")))(X))
    with pytest.raises(PassDiagnostic, match="depends on the strides of a constant"):
        exports.export(saved, [(X,)])


@pytest.mark.parametrize("layout", [torch.clone, LAYOUTS["columns"]])
def test_a_write_beside_a_constant_in_row_order_is_exported(layout):
    traced = torch.jit.trace(WritesAProduct(layout), X)
    exports.judge(exports.export(traced, [(X,)]), traced, [(X,)])


def test_gaps_that_a_write_cannot_show_are_closed():
    saved = reloaded(torch.jit.freeze(torch.jit.script(WritesAProduct(LAYOUTS["columns"]).eval())))
    written = to_script_module(load(saved))
    constants = written.code_with_constants[1].const_mapping.values()
    assert [t.untyped_storage().nbytes() for t in constants if t.dim()] == [32]
    assert_same(saved(X), written(X))


def writes_a_copy(x, part):
    return part.reshape(-1).add_(x.sum())


def test_gaps_that_make_a_written_copy_stay():
    table, callee = (
        LAYOUTS["columns"](torch.arange(16.0).view(4, 4)),
        torch.jit.script(writes_a_copy),
    )
    saved = reloaded(torch.jit.trace(lambda x: callee(x, table), X))
    written = to_script_module(load(saved))
    assert_same([saved(X), saved(X)], [written(X), written(X)])


class Box:
    def __init__(self, content: torch.Tensor):
        self.content = content


def append(items: list[torch.Tensor], item):
    items.append(item)


def itself(tensor):
    return tensor


def through_a_task(part):
    return torch.jit.wait(torch.jit.fork(from_the_start, part))


def through_an_object(part):
    return from_the_start(Box(part).content)


def through_a_list(part):
    items: list[torch.Tensor] = []
    append(items, part)
    return from_the_start(items[0])


def through_another_tensor(part):
    other = torch.zeros(4)
    other.set_(part)
    return from_the_start(other)


def through_a_result(part):
    return from_the_start(itself(part))


WAYS = [through_a_task, through_an_object, through_a_list, through_another_tensor, through_a_result]


@pytest.mark.parametrize("pipeline", ["nn-simplify", "nn-optimize"])
@pytest.mark.parametrize("way", [None, from_the_start, *WAYS])
def test_a_traced_constant_keeps_its_storage(way, pipeline):
    tail, read = torch.arange(8.0)[4:], torch.jit.script(way) if way else from_the_start
    traced = torch.jit.trace(lambda x: x * read(tail), X)
    written = to_script_module(apply(load(traced), pipeline))
    assert_same(traced(X), reloaded(written)(X))


def test_a_constant_that_a_traced_callee_returns_keeps_its_storage():
    tail = torch.arange(8.0)[4:]
    callee = torch.jit.trace(lambda x: tail[: x.size(0)], X)

    def caller(x):
        return x * from_the_start(callee(x))

    scripted = torch.jit.script(caller)
    assert_same(scripted(X), reloaded(to_script_module(load(scripted)))(X))


@torch.jit.interface
class Layer(torch.nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        pass


def hook(module, inputs: tuple[torch.Tensor], output: torch.Tensor):
    return from_the_start(output) * 1


@pytest.mark.parametrize("way", ["hook", "interface"])
def test_a_constant_that_unread_code_passes_on_keeps_its_storage(way):
    tail = torch.arange(8.0)[4:]
    callee = torch.jit.trace(lambda x: tail[: x.size(0)], X)

    class Gives(torch.nn.Module):
        def forward(self, x):
            return callee(x)

    class Asks(torch.nn.Module):
        layer: Layer

        def forward(self, x):
            return from_the_start(self.layer.forward(x)) + callee(x)

    if way == "hook":
        (model := Gives()).register_forward_hook(hook)
    else:
        (model := Asks()).layer = Gives()
    scripted = torch.jit.script(model)
    assert_same(scripted(X), reloaded(to_script_module(load(scripted)))(X))


def test_an_exported_read_past_the_end_fails():
    scripted = torch.jit.script(ReadsAsMuchAsItIsGiven())
    model = exports.export(scripted, [(X,)])
    exports.judge(model, scripted, [(X,), (X.repeat(2, 1),)])
    with pytest.raises(Exception, match="ONNXRuntimeError"):
        exports.session(model).run(None, {"x": X.repeat(3, 1).numpy()})


def windows_times(x, scale):
    return x.as_strided([2, 2], [1, 1]) * itself(scale[: x.size(0)])


def test_a_traced_slice_that_callees_only_read_or_return_is_exported():
    scale, callee = torch.arange(8.0)[4:6], torch.jit.script(windows_times)
    traced = torch.jit.trace(lambda x: callee(x, scale), X)
    exports.judge(exports.export(traced, [(X,)]), traced, [(X,)])


def test_a_conjugate_constant_whose_storage_is_seen():
    table = torch.fft.fft(torch.arange(8.0))[2:].conj()
    traced = torch.jit.trace(lambda x: x * from_the_start(table), X)
    assert_same(traced(X), reloaded(to_script_module(load(traced)))(X))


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
