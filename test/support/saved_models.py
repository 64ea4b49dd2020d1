"""Small modules that use what TorchScript offers, and the means to take one through a pipeline."""

import copy
import enum
import io
from typing import NamedTuple, Optional, Union

import torch
from torch import Tensor, nn

from support.torchscript import difference
from xdsl_nn.frontends import load
from xdsl_nn.targets.pt.writer import to_script_module
from xdsl_nn.tools import run_passes

# ruff: noqa: UP007, UP045 (TorchScript reads these annotations)


def apply(module, pipeline):
    run_passes(module, pipeline)
    module.verify()
    return module


def rewritten(source, pipeline=""):
    """What `pipeline` makes of `source`, as a module that PyTorch runs."""
    return to_script_module(apply(load(source), pipeline))


def reloaded(scripted):
    return torch.jit.load(io.BytesIO(scripted.save_to_buffer()))


def run(module, example):
    with torch.no_grad(), torch.jit.optimized_execution(False):
        return module(*copy.deepcopy(example))


def assert_same(expected, actual):
    def plain(value):
        return tuple(map(plain, value)) if isinstance(value, tuple) else value

    assert difference(plain(expected), plain(actual)) is None


class Found(NamedTuple):
    boxes: Tensor
    label: Optional[int]


class Mode(enum.Enum):
    SUM = 1
    MAX = 2


@torch.jit.script
class Counter:
    def __init__(self, start: int):
        self.count = start

    def bump(self) -> int:
        self.count += 1
        return self.count


@torch.jit.interface
class Stage(nn.Module):
    def forward(self, input: Tensor) -> Tensor:
        pass


class Containers(nn.Module):
    table: dict[str, list[int]]
    holes: list[Optional[float]]

    def __init__(self):
        super().__init__()
        self.table = {"größe": [1, 2], 'q"\\\n': []}
        self.holes = [None, -0.0, float("inf")]
        self.pair = (torch.arange(6.0).view(2, 3).t(), 2**40, 1 + 2j)
        self.place = torch.device("cpu")
        self.scales = [torch.ones(2, dtype=torch.bfloat16), torch.zeros(0)]

    def forward(self, x: Tensor, by: float = 1e-7, sizes: Optional[list[int]] = None):
        found = Found(x.to(self.place) * by, None if sizes is None else sizes[0])
        counts = {"größe": len(self.table["größe"]), "\x01": 0}
        counts["other"] = len(self.holes)
        values: list[float] = x.flatten().tolist()
        first, second = x.chunk(2)
        text = f"{sorted(values)[0] > 0} {str(by)}"  # noqa: RUF010
        return found, counts, self.pair[1:], self.pair[0] + first.sum(), second, self.scales, text


class Classes(nn.Module):
    def __init__(self):
        super().__init__()
        self.mode = Mode.MAX
        self.counter = Counter(3)

    def forward(self, x: Tensor, scale: Union[int, Tensor, list[int]] = 2, other: Mode = Mode.SUM):
        local = Counter(1)
        with torch.no_grad():
            y = x.sum() if self.mode == other else x.max()
        if isinstance(scale, list):
            y = y + len(scale)
        elif isinstance(scale, int):
            y = y * scale
        return y + local.bump() + self.counter.bump() + self.mode.value, self.mode.name


class Loops(nn.Module):
    def forward(self, x: Tensor, n: int):
        a, b = x, x * 2
        last: Optional[Tensor] = None
        for i in range(n):
            a, b = b, a + i
            if i == 3:
                break
            last = a
        while bool(a.sum() < 50):
            a = a.abs() + 7
        for _ in range(n):
            a, b = b, a
        return a, b, last


class Forks(nn.Module):
    def __init__(self):
        super().__init__()
        self.left, self.right = nn.Linear(2, 2), nn.Linear(2, 2)

    def forward(self, x: Tensor):
        futures = [torch.jit.fork(self.left, x), torch.jit.fork(self.right, x)]
        return torch.stack([torch.jit.wait(future) for future in futures])


class Interfaces(nn.Module):
    def __init__(self):
        super().__init__()
        self.stages = nn.ModuleList([nn.Linear(2, 2), nn.ReLU()])

    def forward(self, x: Tensor, which: int):
        stage: Stage = self.stages[which]
        return stage.forward(x)


class Pickled(nn.Module):
    def __init__(self):
        super().__init__()
        self.twice = torch.ones(2) * 2

    @torch.jit.export
    def __getstate__(self):
        return self.twice / 2, self.training

    @torch.jit.export
    def __setstate__(self, state: tuple[Tensor, bool]):
        self.twice = state[0] * 2
        self.training = state[1]

    def forward(self, x: Tensor):
        return x * self.twice


def _double_input(module, input: tuple[Tensor]) -> tuple[Tensor]:
    return (input[0] * 2,)


def _hooked():
    model = nn.Sequential(nn.Linear(2, 2), nn.Tanh())
    model[0].register_forward_pre_hook(_double_input)
    return torch.jit.script(model)


def _convolution():
    return nn.Sequential(nn.Conv2d(2, 3, 2), nn.BatchNorm2d(3), nn.ReLU(), nn.Flatten()).eval()


def _quantized():
    model = nn.Sequential(nn.Linear(2, 2))
    return torch.jit.script(torch.ao.quantization.quantize_dynamic(model).eval())


_X = torch.tensor([[0.5, -1.0], [2.0, 3.0]])
_IMAGE = torch.linspace(-1, 1, 18).view(1, 2, 3, 3)

MODELS = {
    "containers": (lambda: torch.jit.script(Containers()), [(_X,), (_X, 2.0, [4])]),
    "classes": (lambda: torch.jit.script(Classes()), [(_X,), (_X, [1, 2]), (_X, _X)]),
    "loops": (lambda: torch.jit.script(Loops()), [(_X, 0), (_X, 3), (_X, 6)]),
    "forks": (lambda: torch.jit.script(Forks()), [(_X,)]),
    "interfaces": (lambda: torch.jit.script(Interfaces()), [(_X, 0), (_X, 1)]),
    "pickled": (lambda: torch.jit.script(nn.Sequential(Pickled())), [(_X,)]),
    "hooked": (_hooked, [(_X,)]),
    "traced": (lambda: torch.jit.trace(_convolution(), _IMAGE), [(_IMAGE,)]),
    "frozen": (lambda: torch.jit.freeze(torch.jit.script(_convolution())), [(_IMAGE,)]),
    "quantized": (_quantized, [(_X,)]),
    "frozen_quantized": (lambda: torch.jit.freeze(_quantized()), [(_X,)]),
}
"""How to build each model, and arguments for it."""
