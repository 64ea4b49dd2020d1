"""Small programs for `torch.export`, and a judge that runs what we make of them beside PyTorch."""

import copy
import io
from collections import namedtuple
from dataclasses import dataclass, field
from functools import cache, reduce

import torch
from torch import nn
from torch._higher_order_ops import map as map_rows
from torch._higher_order_ops import scan, while_loop
from torch._higher_order_ops.associative_scan import associative_scan_op
from torch.export import Dim
from torch.utils import _pytree as pytree

from support import exports
from xdsl_nn.frontends import load
from xdsl_nn.targets.pt.writer import to_script_module
from xdsl_nn.tools import run_passes

R = torch.randn
Pair = namedtuple("Pair", "first second")
pytree._register_namedtuple(Pair, serialized_type_name="support.Pair")


@dataclass
class Scores:
    best: torch.Tensor
    count: int
    extra: torch.Tensor | None = None


torch.export.register_dataclass(Scores, serialized_type_name="support.Scores")


@dataclass
class Case:
    """`inputs(n)` gives the arguments for a batch of `n`."""

    forward: object
    inputs: object = lambda n: (R(n, 4),)
    attributes: object = dict
    keywords: tuple = ()
    """The names of the last arguments."""
    shapes: object = None
    strict: bool = False
    options: dict = field(default_factory=dict)

    def split(self, arguments):
        count = len(arguments) - len(self.keywords)
        return tuple(arguments[:count]), dict(zip(self.keywords, arguments[count:]))

    def examples(self):
        torch.manual_seed(1)
        return [self.inputs(n) for n in (3, 2, 6, 3)]

    def export(self):
        torch.manual_seed(0)
        # PyTorch records the source lines only of functions that have this name.
        self.forward.__code__ = self.forward.__code__.replace(co_name="forward")
        model = type("Model", (nn.Module,), {"forward": self.forward})()
        for name, value in self.attributes().items():
            setattr(model, name, value)
        arguments, keywords = self.split(self.inputs(3))
        shapes = torch.export.ShapesCollection()
        for leaf in pytree.tree_leaves((arguments, keywords)):
            if isinstance(leaf, torch.Tensor) and leaf.dim():
                shapes[leaf] = {0: Dim.AUTO}
        shapes = self.shapes or shapes
        return torch.export.export(
            model.eval(),
            arguments,
            keywords,
            dynamic_shapes=shapes,
            strict=self.strict,
            **self.options,
        )


CASES = {}


def case(**fields):
    def register(forward):
        CASES[forward.__name__] = Case(forward, **fields)
        return forward

    return register


@cache
def program(name, decomposed=False):
    return program(name).run_decompositions() if decomposed else CASES[name].export()


def saved(exported, **options):
    torch.export.save(exported, file := io.BytesIO(), **options)
    return file.getvalue()


@cache
def archive(name, decomposed=False):
    return saved(program(name, decomposed))


def _plain(value):
    """The arguments as TorchScript takes them."""
    if isinstance(value, Scores):
        return {"best": value.best, "count": value.count}
    return value


def _leaves(value):
    return [leaf for leaf in pytree.tree_leaves(value) if leaf is not None]


def _reference(exported, case, examples):
    """For each call, the results, the arguments afterwards, and the state before."""
    module = copy.deepcopy(exported.module())
    for example in copy.deepcopy(examples):
        before = copy.deepcopy(module)
        arguments, keywords = case.split(example)
        torch.manual_seed(2)
        with torch.no_grad():
            yield copy.deepcopy(module(*arguments, **keywords)), example, before


def assert_scripted_alike(module, expected, examples, writes_inputs=True):
    scripted = to_script_module(module)
    for example, (results, after, _) in zip(copy.deepcopy(examples), expected):
        torch.manual_seed(2)
        with torch.no_grad(), torch.jit.optimized_execution(False):
            torch.testing.assert_close(_leaves(scripted(*map(_plain, example))), _leaves(results))
        for pair in zip(_leaves(example), _leaves(after)) if writes_inputs else ():
            if isinstance(pair[0], torch.Tensor):
                torch.testing.assert_close(*pair)


def assert_onnx_alike(source, expected, examples):
    runner = exports.session(exports.export(source))
    names = [each.name for each in runner.get_inputs()][len(_leaves(examples[0])) :]
    first = expected[0][2]
    state = [reduce(getattr, name.split("."), first).detach() for name in names]
    for example, (results, _, _) in zip(examples, expected):
        outputs = exports.run(runner, [*_leaves(example), *state])
        count = len(outputs) - len(state)
        exports.assert_same(_leaves(results), _leaves(outputs[:count]))
        state = outputs[count:]


def judge(case, exported, source):
    """`source` is what `load` is given for `exported`, in either form."""
    examples = case.examples()
    module = load(source)
    expected = list(_reference(exported, case, examples))
    module.verify()
    assert_scripted_alike(module, expected, examples)
    run_passes(module, "fix-inplace{inputs=copy-back},nn-simplify,infer-types,verify-dominance")
    module.verify()
    assert_scripted_alike(module, expected, examples)
    assert_onnx_alike(source, expected, examples)


def _linear():
    return {"fc": nn.Linear(4, 4)}


@case(attributes=lambda: {**_linear(), "total": nn.Buffer(torch.zeros(4))})
def written_buffer(self, x):
    self.total += x.sum(0)
    y = self.fc(x).relu_()
    y[:, :2] *= self.total[:2]
    return y


def _state():
    inner = nn.Module()
    inner.steps = nn.Buffer(torch.zeros((), dtype=torch.long), persistent=False)
    inner.ring = nn.Buffer(torch.zeros(3, 4))
    return {"layers": nn.ModuleList([inner]), "scale": nn.Parameter(torch.ones(4))}


@case(attributes=_state)
def nested_state(self, x):
    inner = self.layers[0]
    inner.ring.index_copy_(0, (inner.steps % 3)[None], x[:1])
    inner.steps.add_(1)
    with torch.no_grad():
        self.scale.mul_(0.5)
    return x * self.scale + inner.ring.sum(0)


@case(inputs=lambda n: (R(n, 4), {"cache": [R(n, 4), R(2)]}))
def written_inputs(self, x, held):
    x[0].mul_(2)
    held["cache"][0] += x
    return x + held["cache"][0] + held["cache"][1].sum()


def _odd_weights():
    whole, tied = R(40, 30), nn.Linear(4, 4)
    other = nn.Linear(4, 4)
    other.weight = tied.weight
    return {
        "tied": tied,
        "other": other,
        "whole": nn.Buffer(whole),
        "strided": nn.Buffer(whole.t()[2:, 1::2]),
        "half_": nn.Buffer(R(4).half()),
        "brain": nn.Buffer(R(4).bfloat16()),
        "flags": nn.Buffer(R(4) > 0),
        "phase": nn.Buffer(R(4, dtype=torch.complex64)),
        "nothing": nn.Buffer(torch.zeros(0, 4)),
        "no_indices": nn.Buffer(torch.zeros(0, dtype=torch.long)),
        "one": nn.Parameter(torch.tensor(1.5)),
        "plain": R(4),
        "odd": nn.ParameterDict({"a b": R(4), "0": R(4)}),
    }


@case(attributes=_odd_weights)
def odd_weights(self, x):
    y = torch.cat([self.other(self.tied(x)), self.nothing]) * self.one + self.plain
    y = y + self.half_ + self.brain + self.flags + (self.phase * x).abs() + self.odd["a b"]
    return y, self.strided @ self.whole[:20], x[self.no_indices]


def _nested_inputs(n):
    batch = {"ids": torch.arange(n), "parts": [R(n, 4), R(2)], "none": None, "k": 2}
    return batch, Pair(R(n, 4), (R(4),)), Scores(R(n), 3), 3, None, R(4), 0.5, True


@case(inputs=_nested_inputs, keywords=("bias", "gain", "flag"))
def nesting(self, batch, pair, scores, power, mask=None, *, gain, flag, bias):
    y = (batch["parts"][0] + pair.first * pair.second[0] + bias) ** power * gain
    ids = batch["ids"] * batch["k"] + scores.count
    return {
        "y": [y, batch["parts"][1] + 1],
        "pair": Pair(ids, None),
        "scores": Scores(scores.best.sin(), ids.shape[0]),
        "constants": (3, 0.5, flag),
        "by_number": {1: y + 1, 0: pair.first},
    }


@case(inputs=lambda n: (R(n, 4), R(n, 4)), strict=True, attributes=_linear)
def strict_varargs(self, *parts):
    return self.fc(parts[0]) - parts[1] + torch.tensor([1.0, 2.0, 3.0, 4.0])


_BATCH = Dim("batch", min=2, max=8)


@case(
    inputs=lambda n: (R(n, 4), R(2 * n + 1, 4), n + 2),
    shapes=({0: _BATCH}, {0: 2 * _BATCH + 1}, Dim.DYNAMIC),
)
def derived_sizes(self, x, y, count):
    return x + y[1::2], torch.arange(count) * count, count + 1


@case()
def size_arithmetic(self, x):
    n = x.shape[0]
    ratio, is_large = torch.sym_float(n) / 4, n > 2
    sizes = n * 3 - 1, (n - 7) // 2, (n - 7) % 3, -n, n**2, torch.sym_max(n, 4), torch.sym_min(n, 4)
    floats = ratio * 2, n / 3, torch.sym_int(ratio), torch.sym_sqrt(n), ratio**1.5, n + 0.5
    truths = is_large, torch.sym_not(is_large), is_large & (n != 6), is_large | (n == 6)
    flags = [torch.scalar_tensor(truth, dtype=torch.bool) for truth in truths]
    return x / n + ratio, n - x, sizes, floats, flags, torch.sym_ite(is_large, n, 2 * n)


@case()
def items(self, x):
    count, peak = (x > 0).sum().item(), x.max().item()
    torch._check(count >= 0)
    kept = x[x[:, 0] > 0]
    is_small = (x.abs().max() < 2).item()
    return torch.ones(count) * peak, kept * kept.shape[0], x.nonzero(), x * is_small, peak


@case()
def numbers_for_tensors(self, x):
    aten, whole = torch.ops.aten, x.long()
    y = x.clone()
    y[0] = 2
    y.add_(1, alpha=2).div_(2, rounding_mode="floor")
    masks = (x > 0).masked_fill(x > 1, False), torch.full_like(x > 0, True), (x > 0) == True  # noqa: E712
    first = aten.sub.Tensor(1.5, whole), aten.div.Tensor(3, x), aten.mul.Tensor(x.shape[0], 2.0)
    limits = x.masked_fill(x > 0, -torch.inf), x.clamp(max=torch.inf), whole * True
    return y, whole // 2, whole + 0.5, 2**x, masks, first, limits


@case()
def truths_for_scalars(self, x):
    mask, is_long = x > 0, x.shape[0] > 2
    kept = mask.clone()
    kept &= True
    kept *= True
    made = torch.full((2,), True), torch.full((2,), is_long), torch.where(mask, True, False)
    combined = (
        mask * True,
        mask | False,
        torch.add(mask, True, alpha=True),
        mask * (x[0, 0] > 0).item(),
    )
    return kept, made, combined, torch.where(mask, True, 2), x + True


@case()
def pieces(self, x):
    first, second = x.chunk(2, 1)
    values, indices = x.topk(2)
    return first * second, x.unbind(1)[3], values, indices, x.split([1, 3], 1)[1], x[:, [0, 2]]


@case(attributes=_linear)
def branch(self, x):
    def up(x):
        return self.fc(x).relu_(), torch.ones_like(x)

    y, flags = torch.cond(x.sum() > 0, up, lambda x: (x - 1, torch.zeros_like(x)), (x,))
    y += flags
    return y, torch.cond(x.shape[0] > 2, lambda: x[:1] * 2, lambda: x[:2] * 3)


@case(attributes=_linear)
def branch_in_loop(self, x):
    def turn(i, h):
        return i + 1, torch.cond(i % 2 == 0, lambda h: self.fc(h).tanh(), lambda h: h / 2, (h,))

    return while_loop(lambda i, h: (i < 9) & (h.abs().max() > 0.3), turn, (torch.tensor(0), x))


@case()
def loop_that_may_not_turn(self, x):
    start = x + 1
    _, y = while_loop(
        lambda i, h: i < x.shape[0] - 2, lambda i, h: (i + 1, h * 2), (torch.tensor(0), start)
    )
    return y.add_(1), start


@case()
def scan_and_map(self, x):
    def step(h, row):
        return h * 0.5 + row, (h + row).sin_()

    last, steps = scan(step, torch.zeros(4), x, reverse=True)
    return last, map_rows(lambda row, shift: (row.cumsum(0), row + shift), steps, last)


@case()
def nested_scans(self, x):
    def column(total, values):
        inner, running = scan(lambda h, v: (h + v, h * v), total, values)
        return inner / 2, running

    return scan(column, torch.zeros(()), x, dim=1)


@case()
def running_product(self, x):
    return associative_scan_op(lambda a, b: [a * b], [x], ())[0]


@case(attributes=_linear)
def autocast_blocks(self, x):
    with torch.autocast("cpu", torch.float16):
        y = self.fc(x)
        with torch.autocast("cpu", enabled=False):
            exact = self.fc(x)
        loss = nn.functional.mse_loss(y, y * 0)
    return y, exact, loss > 1e3


def _layers():
    norm = nn.BatchNorm2d(4)
    norm.running_var += torch.rand(4)
    layers = nn.Conv2d(3, 4, 3), norm, nn.ReLU(True), nn.AdaptiveAvgPool2d(1), nn.Flatten()
    return {"body": nn.Sequential(*layers).to(memory_format=torch.channels_last)}


@case(
    inputs=lambda n: (R(n, 6, 6, 3),),
    attributes=_layers,
    options={"preserve_module_call_signature": ("body",)},
)
def channels_last(self, x):
    return self.body(x.permute(0, 3, 1, 2))


@case(attributes=lambda: {"norm": nn.BatchNorm1d(4)})
def updated_statistics(self, x):
    statistics = self.norm.running_mean, self.norm.running_var
    return torch.ops.aten._native_batch_norm_legit(x, None, None, *statistics, True, 0.1, 1e-5)[0]


@case()
def resized(self, x):
    return x[:2].clone().resize_(3, 2)


def _delay_line():
    return {name: nn.Buffer(R(4)) for name in ("now", "before", "oldest")}


def delayed(self, x):
    self.oldest.copy_(self.before)
    self.before.copy_(self.now)
    self.now.add_(x[0])
    return self.before, self.before.split(2)[1], x + self.oldest


DELAYED = Case(delayed, attributes=_delay_line)
"""Once it is decomposed, PyTorch's own `module()` gets it wrong."""
