"""Checks rewritten models in their real runtimes, and times them there."""

import copy
import random
import statistics
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import decoders
import numpy as np
import onnx
import onnxruntime as ort
from workloads import count_nodes

from support import models

SESSIONS = 3


def nodes_in(path: Path) -> int:
    model = onnx.load(path, load_external_data=False)
    return sum(count_nodes(body.node) for body in (model.graph, *model.functions))


def session(path: Path, optimised: bool = True) -> ort.InferenceSession:
    options = ort.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    if not optimised:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    return ort.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def feeds_for(name: str, width: int = 4) -> list[dict]:
    if name in decoders.DECODERS:
        return [decoders.feed()]
    if name in models.ONNX_MODELS:
        return models.feeds(name)
    x = np.linspace(-1, 1, 4 * width, dtype=np.float32).reshape(4, width)
    return [{"x": x, "flag": np.array(flag)} for flag in (True, False)]


def outputs_of(path: Path, feeds: Sequence[dict]) -> list[np.ndarray]:
    runner = session(path, optimised=False)
    return [output for feed in feeds for output in runner.run(None, feed)]


def verdict(expected: Sequence[np.ndarray], path: Path, feeds: Sequence[dict]) -> str:
    try:
        pairs = list(zip(expected, outputs_of(path, feeds), strict=True))
    except Exception:  # onnxruntime's errors have no common class.
        return "fails"
    if all(np.array_equal(a, b) for a, b in pairs):
        return "equal"
    close = all(a.shape == b.shape and np.allclose(a, b, rtol=1e-3, atol=1e-3) for a, b in pairs)
    return "close" if close else "differs"


def milliseconds(*calls: Callable[[], object], seconds: float = 0.4) -> list[float]:
    """The median CPU time of each call. They take turns, each time in another order."""
    times: list[list[float]] = [[] for _ in calls]
    for call in calls:
        call()
    end, chance = time.process_time() + seconds, random.Random(0)
    while len(times[0]) < 3 or time.process_time() < end:
        for index in chance.sample(range(len(calls)), len(calls)):
            start = time.thread_time()
            calls[index]()
            times[index].append(time.thread_time() - start)
    return [1000 * statistics.median(found) for found in times]


def load_and_run(paths: Sequence[Path], feed: dict) -> list[tuple[float, float]]:
    """The seconds to load each version of a model, and the milliseconds to run it.

    Two sessions of one file differ by where their memory lies, so each file gets several.
    """
    loads: list[list[float]] = [[] for _ in paths]
    calls = []
    for _ in range(SESSIONS):
        for path, found in zip(paths, loads):
            start = time.process_time()
            calls.append(partial(session(path).run, None, feed))
            found.append(time.process_time() - start)
    runs = milliseconds(*calls, seconds=1.5 * len(calls))
    return [
        (statistics.median(found), statistics.median(runs[index :: len(paths)]))
        for index, found in enumerate(loads)
    ]


def same_in_torch(before: Path, after: Path) -> bool:
    from support.torchscript import check

    return not check(before.read_text(), after.read_text())


def zoo_rows(folder: Path) -> Iterator[list[object]]:
    """Run times of the zoo: in PyTorch around `fix-inplace`, and in onnxruntime by exporter."""
    import torch

    from support import zoo

    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    for name in zoo.MODELS:
        scripted, examples = zoo.build(name)
        scripted.save(saved := folder / f"{name}.pt")
        formals = scripted.forward.schema.arguments[1 + len(examples[0]) :]
        example = (*examples[0], *(formal.default_value for formal in formals))
        yield [name, *_torch_times(saved, example), *_export_times(saved, example)]


def _torch_times(saved: Path, example: tuple) -> list[float]:
    import torch

    from xdsl_nn.frontends import load
    from xdsl_nn.targets import save
    from xdsl_nn.tools import run_passes

    module = load(saved)
    run_passes(module, "fix-inplace")
    save(module, pure := saved.with_suffix(".pure.pt"))
    modules, given = [torch.jit.load(path) for path in (saved, pure)], copy.deepcopy(example)
    with torch.no_grad(), torch.jit.optimized_execution(False):
        return milliseconds(*(lambda m=m: m(*given) for m in modules))


def _export_times(saved: Path, example: tuple) -> list[object]:
    import torch

    from support import exports

    model = exports.export(saved, [example])
    exports.judge(model, torch.jit.load(saved), [example])
    onnx.save(model, ours := saved.with_suffix(".onnx"))
    arguments = [np.asarray(leaf) for leaf in exports.leaves(example)]
    state = torch.jit.load(saved)
    runner = session(ours)
    names = [item.name for item in runner.get_inputs()]
    values = [*arguments, *(np.asarray(getattr(state, n)) for n in names[len(arguments) :])]
    calls = [lambda feed=dict(zip(names, values)): runner.run(None, feed)]  # noqa: B008
    if (old := _old_export(saved, example, names[: len(arguments)])) is None or values[
        len(arguments) :
    ]:
        return [*milliseconds(*calls), "fails", ""]
    feed = {item.name: arguments[names.index(item.name)] for item in old.get_inputs()}
    mine, theirs = milliseconds(*calls, lambda: old.run(None, feed))
    return [mine, theirs, mine / theirs]


def _old_export(saved: Path, example: tuple, names: list[str]) -> ort.InferenceSession | None:
    """PyTorch's TorchScript exporter, with every size dynamic as in ours; None if it is wrong."""
    import torch

    from support import exports

    leaves = list(exports.leaves(example))
    axes = {n: list(range(v.dim())) for n, v in zip(names, leaves) if torch.is_tensor(v)}
    path = saved.with_suffix(".old.onnx")
    try:
        module = torch.jit.load(saved)
        given = copy.deepcopy(example)
        torch.onnx.export(module, given, path, input_names=names, dynamic_axes=axes, dynamo=False)
        runner = session(path)
        feed = {i.name: np.asarray(leaves[names.index(i.name)]) for i in runner.get_inputs()}
        with torch.no_grad():
            expected = exports.leaves(torch.jit.load(saved)(*copy.deepcopy(example)))
        for want, got in zip(expected, runner.run(None, feed), strict=True):
            np.testing.assert_allclose(got, want, rtol=1e-3, atol=1e-4)
    except Exception:
        return None
    return runner
