"""The tables for PyTorch's formats."""

import copy
import statistics
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import exported
import jobs
import numpy as np
import onnx
import runtimes
import torch
import workloads
from bench import BIN, OURS, Bench
from measure import Row, interleaved, table

from support import exports, torchscript, zoo
from xdsl_nn.frontends import load
from xdsl_nn.targets import save
from xdsl_nn.tools import run_passes

EXPORT = "convert-torch-to-onnx"
BOTH_EXPORT = (
    *("twice_linear", "resnet18", "lstm", "gru"),
    *("greedy_decoder", "box_nms", "window_attention", "nested_shared"),
)
"""The models of the zoo that PyTorch's TorchScript exporter gets right too."""

warnings.simplefilter("ignore")
torch.set_num_threads(1)


def _saved(bench: Bench, name: str) -> tuple[Path, tuple]:
    """A model of the zoo as a `.pt` file, and arguments for it, which are saved beside it."""
    scripted, examples = zoo.build(name)
    scripted.save(path := bench.folder / f"{name}.pt")
    formals = scripted.forward.schema.arguments[1 + len(examples[0]) :]
    example = (*examples[0], *(formal.default_value for formal in formals))
    torch.save([example], jobs.examples_beside(path))
    return path, example


def _results(saved: Path, example: tuple) -> list[np.ndarray]:
    with torch.no_grad():
        results = torch.jit.load(saved)(*copy.deepcopy(example))
    return [np.asarray(leaf) for leaf in exports.leaves(results)]


@table(
    "Read, `fix-inplace` and write",
    "nodes | xdsl-nn s | PyTorch s | ratio | xdsl-nn MiB | PyTorch MiB",
)
def graph_text(bench: Bench) -> Iterator[Row]:
    for size in (1_000, 10_000, 100_000):
        source = bench.made(workloads.ts_flow, size)
        ours, theirs = bench.versus("torch", source, "fix-inplace")
        texts = source.read_text(), bench.output(OURS, source).read_text()
        if size <= 10_000 and torchscript.check(*texts):
            raise SystemExit(f"our output for {source.name} is wrong")
        bench.curves.setdefault("xdsl-nn, ts-flow", {})[size] = ours.work
        bench.curves.setdefault("PyTorch, ts-flow", {})[size] = theirs.work
        peaks = round(ours.peak), round(theirs.peak)
        yield [f"{size:,}", ours.work, theirs.work, ours.work / theirs.work, *peaks]


@table(
    "From `.pt` to `.pt`",
    "model | pass | CPU s | times PyTorch's | peak MiB | times PyTorch's | memory to open",
)
def saved_modules(bench: Bench) -> Iterator[Row]:
    for name in ("transformer", "resnet18"):
        source, example = _saved(bench, name)
        made = bench.output(OURS, source)
        for pipeline in ("fix-inplace", "nn-optimize"):
            commands = {OURS: bench.nn_opt(source, pipeline)}
            commands["original"] = bench.peer("torch.jit", source)
            commands["rewritten"] = bench.peer("torch.jit", made)
            ours, theirs, opening = interleaved(commands, bench.rounds).values()
            exports.assert_same(_results(source, example), _results(made, example))
            time = ours.cpu, ours.cpu / theirs.cpu
            memory = round(ours.peak), ours.peak / theirs.peak, opening.peak / theirs.peak
            yield [name, f"`{pipeline}`", *time, *memory]


@table("From `.pt` to ONNX", "model | xdsl-nn s | PyTorch s | ratio | xdsl-nn MiB | PyTorch MiB")
def export_from_pt(bench: Bench) -> Iterator[Row]:
    ratios = []
    for name in BOTH_EXPORT:
        source, example = _saved(bench, name)
        command = [*bench.nn_opt(source, EXPORT, ".onnx"), "--inputs", jobs.examples_beside(source)]
        commands = {OURS: command, "old": bench.peer("torch.onnx.old", source, ".onnx")}
        ours, theirs = interleaved(commands, bench.rounds).values()
        made = onnx.load(bench.output(OURS, source, ".onnx"))
        exports.judge(made, torch.jit.load(source), [example])
        ratios.append(ours.wall / theirs.wall)
        yield [name, ours.wall, theirs.wall, ratios[-1], round(ours.peak), round(theirs.peak)]
    yield ["geometric mean", "", "", statistics.geometric_mean(ratios), "", ""]


@table(
    "From `.pt2` to ONNX",
    "model | xdsl-nn s | PyTorch s | speed-up | in CPU time | xdsl-nn MiB | PyTorch MiB | share",
)
def export_from_pt2(bench: Bench) -> Iterator[Row]:
    for name, source, feeds, expected in exported.archives(bench.folder):
        commands = {OURS: bench.nn_opt(source, EXPORT, ".onnx")}
        commands["torch.onnx"] = bench.peer("torch.onnx", source, ".onnx")
        ours, theirs = interleaved(commands, bench.rounds).values()
        bench.require_right(source, feeds, expected)
        times = ours.wall, theirs.wall, theirs.wall / ours.wall, theirs.cpu / ours.cpu
        yield [name, *times, round(ours.peak), round(theirs.peak), ours.peak / theirs.peak]


@table("The export of 1,024 MiB of weights", "source | whole s | peak MiB | MiB over a tiny model")
def export_weights(bench: Bench) -> Iterator[Row]:
    def cost(width: int, suffix: str):
        source = bench.folder / f"layers_{width}{suffix}"
        feeds, expected = exported.linear_layers(width, source)
        command = bench.nn_opt(source, EXPORT, ".onnx")
        if suffix == ".pt":
            command = [*command, "--input-types", f"f32[n,{width}]"]
        (found,) = interleaved({OURS: command}, 1).values()
        bench.require_right(source, feeds, expected)
        bench.discard(source)
        return found

    for suffix in (".pt", ".pt2"):
        tiny, large = cost(8, suffix), cost(2048, suffix)
        yield [f"`{suffix}`", large.wall, round(large.peak), round(large.peak - tiny.peak)]


@table("Start-up", "command | whole s | ratio")
def start_up(bench: Bench) -> Iterator[Row]:
    empty, small = bench.folder / "empty.mlir", bench.made(workloads.ts_flow, 100)
    empty.write_text("builtin.module {}\n")
    commands = {
        "`xdsl-opt` on an empty module": [BIN / "xdsl-opt", empty],
        "`nn-opt` with `fix-inplace` on 100 nodes": bench.nn_opt(small, "fix-inplace"),
    }
    costs = interleaved(commands, 3 * bench.rounds)
    base = next(iter(costs.values())).wall
    for name, cost in costs.items():
        yield [name, cost.wall, cost.wall / base]


@table(
    "Run time of what is emitted",
    "model | PyTorch ms | after `fix-inplace` | our export ms | old exporter | ratio",
)
def run_times(bench: Bench) -> Iterator[Row]:
    for name in zoo.MODELS:
        source, example = _saved(bench, name)
        cells = *_torch_times(source, example), *_export_times(source, example)
        yield [name, *(f"{cell:.3f}" if isinstance(cell, float) else cell for cell in cells)]


def _torch_times(saved: Path, example: tuple) -> list[float]:
    module = load(saved)
    run_passes(module, "fix-inplace")
    save(module, pure := saved.with_suffix(".pure.pt"))
    modules, given = [torch.jit.load(path) for path in (saved, pure)], copy.deepcopy(example)
    with torch.no_grad(), torch.jit.optimized_execution(False):
        return runtimes.milliseconds(*(lambda m=m: m(*given) for m in modules))


def _export_times(saved: Path, example: tuple) -> list[object]:
    model = exports.export(saved, [example])
    exports.judge(model, torch.jit.load(saved), [example])
    runner, module = exports.session(model), torch.jit.load(saved)
    names = [item.name for item in runner.get_inputs()]
    arguments = [np.asarray(leaf) for leaf in exports.leaves(example)]
    state = [np.asarray(getattr(module, name)) for name in names[len(arguments) :]]
    ours = partial(runner.run, None, dict(zip(names, [*arguments, *state])))
    if state or (old := _old_export(saved, example)) is None:
        return [*runtimes.milliseconds(ours), "fails", ""]
    mine, theirs = runtimes.milliseconds(ours, old)
    return [mine, theirs, mine / theirs]


def _old_export(saved: Path, example: tuple) -> Callable[[], object] | None:
    """A run of what PyTorch's TorchScript exporter gives; None if it raises or is wrong."""
    arguments = {f"x{i}": np.asarray(leaf) for i, leaf in enumerate(exports.leaves(example))}
    try:
        jobs.PEERS["torch.onnx.old"]()(saved, path := saved.with_suffix(".old.onnx"))
        runner = runtimes.session(path)
        feed = {item.name: arguments[item.name] for item in runner.get_inputs()}
        for want, got in zip(_results(saved, example), runner.run(None, feed), strict=True):
            np.testing.assert_allclose(got, want, rtol=1e-3, atol=1e-4)
    except Exception:  # The exporter and onnxruntime raise many unrelated types.
        return None
    return partial(runner.run, None, feed)
