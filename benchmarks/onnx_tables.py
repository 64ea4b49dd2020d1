"""The tables for ONNX models."""

import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

import decoders
import runtimes
import workloads
from bench import OURS, Bench
from measure import Row, interleaved, table

from support import models

SAME_WORK = "inline-calls,lift-constants,nn-simplify{only=cse,dce}"
OPTIMIZERS = ("onnxscript", "onnxsim", "onnxslim", "onnxoptimizer", "onnx_ir")
OPTIMIZED = ("silero", "minilm", "piper", "onnx-flow 10,000")
FLOWS = {f"onnx-flow {size:,}": size for size in (1_000, 3_000, 10_000)}


def _model(bench: Bench, name: str) -> tuple[Path, list[dict]]:
    """The file, and inputs to run it on."""
    if name in FLOWS:
        return bench.made(workloads.onnx_flow, FLOWS[name]), workloads.feeds()
    if name in decoders.DECODERS:
        return decoders.saved(name, bench.folder), [decoders.feed()]
    return shutil.copyfile(models.path(name), bench.folder / f"{name}.onnx"), models.feeds(name)


@table(
    "The same work as `onnx_ir`", "model | xdsl-nn s | onnx_ir s | speed-up | our nodes | its nodes"
)
def same_work(bench: Bench) -> Iterator[Row]:
    for name in (*FLOWS, "piper", "minilm"):
        source, feeds = _model(bench, name)
        ours, theirs = bench.versus("onnx_ir", source, SAME_WORK)
        bench.require_right(source, feeds)
        if name in FLOWS:
            size = runtimes.nodes_in(source)
            bench.curves.setdefault("xdsl-nn, onnx-flow", {})[size] = ours.work
            bench.curves.setdefault("onnx_ir, onnx-flow", {})[size] = theirs.work
        left = [runtimes.nodes_in(bench.output(tool, source)) for tool in (OURS, "onnx_ir")]
        yield [name, ours.work, theirs.work, theirs.work / ours.work, *left]


@table(
    "Whole optimizers",
    "model | tool | whole s | times ours | CPU s | peak MiB | nodes left | file MiB | outputs",
)
def optimizers(bench: Bench) -> Iterator[Row]:
    for name in OPTIMIZED:
        source, feeds = _model(bench, name)
        commands = {OURS: bench.nn_opt(source, "nn-optimize")}
        commands |= {peer: bench.peer(peer, source) for peer in OPTIMIZERS}
        costs = interleaved(commands, bench.rounds, may_fail=OPTIMIZERS)
        bench.require_right(source, feeds)
        expected = runtimes.outputs_of(source, feeds)
        for tool, cost in costs.items():
            label = f"{name} ({runtimes.nodes_in(source):,} nodes)" if tool == OURS else ""
            row = [label, tool, cost.wall, cost.wall / costs[OURS].wall, cost.cpu, round(cost.peak)]
            if cost.failed:
                yield [*row, "", "", "crashes"]
                continue
            made = bench.output(tool, source)
            sizes = runtimes.nodes_in(made), made.stat().st_size / 2**20
            yield [*row, *sizes, runtimes.verdict(expected, made, feeds)]


@table("Run time after `nn-optimize`", "model | before ms | after ms | ratio")
def run_times(bench: Bench) -> Iterator[Row]:
    for name in (*OPTIMIZED, *decoders.DECODERS):
        source, feeds = _model(bench, name)
        subprocess.run(bench.nn_opt(source, "nn-optimize"), check=True)
        bench.require_right(source, feeds)
        before, after = runtimes.run_times([source, bench.output(OURS, source)], feeds[0])
        yield [name, f"{before:.3f}", f"{after:.3f}", after / before]


@table("`nn-optimize` on 1,024 MiB of external weights", "tool | whole s | peak MiB")
def weights(bench: Bench) -> Iterator[Row]:
    source = bench.made(workloads.onnx_weights, 1024)
    commands = {OURS: bench.nn_opt(source, "nn-optimize"), "onnx_ir": bench.peer("onnx_ir", source)}
    costs = interleaved(commands, 1)
    bench.require_right(source, workloads.feeds(workloads.WEIGHT_WIDTH))
    bench.discard(source)
    for tool, cost in costs.items():
        yield [tool, cost.wall, round(cost.peak)]
