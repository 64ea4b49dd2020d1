"""Constants of traced and frozen modules keep the strides and the storage that an op may see."""

import pytest

torch = pytest.importorskip("torch")

from support import exports  # noqa: E402
from support.frozen import X  # noqa: E402
from support.saved_models import apply, assert_same, reloaded  # noqa: E402
from xdsl_nn.dialects.diagnostics import PassDiagnostic  # noqa: E402
from xdsl_nn.frontends import load  # noqa: E402
from xdsl_nn.targets.pt.writer import to_script_module  # noqa: E402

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


def from_the_start(tensor):
    return tensor.as_strided([2, 2], [1, 1], 0)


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
