"""Checks rewritten models in onnxruntime, and times them there."""

import random
import statistics
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort

from support import onnx_judge, onnx_runs

SESSIONS = 3


def nodes_in(path: Path) -> int:
    return onnx_judge.count(onnx.load(path, load_external_data=False))


def session(path: Path) -> ort.InferenceSession:
    """With onnxruntime's own optimizations, as a user would run the model."""
    options = ort.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    return ort.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def outputs_of(path: Path, feeds: Sequence[dict]) -> list[np.ndarray]:
    runner = onnx_runs.session(path)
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


def run_times(paths: Sequence[Path], feed: dict) -> list[float]:
    """The milliseconds to run each version of a model.

    Two sessions of one file differ by where their memory lies, so each file gets several.
    """
    calls = [partial(session(path).run, None, feed) for _ in range(SESSIONS) for path in paths]
    runs = milliseconds(*calls, seconds=1.5 * len(calls))
    return [statistics.median(runs[index :: len(paths)]) for index in range(len(paths))]
