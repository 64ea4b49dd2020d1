"""What the tables share: a folder of inputs and outputs, and the commands to measure."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import runtimes
import workloads
from measure import Command, Measurement, interleaved

BIN = Path(sys.executable).parent
JOBS = Path(__file__).with_name("jobs.py")
OURS = "xdsl-nn"
SUFFIXES = {"ts": ".torchscript", "onnx": ".onnx", "pt": ".pt", "pt2": ".pt2"}

Workload = Callable[[int, Path], None]
"""Writes an input of a size. The first word of its name is a key of `SUFFIXES`."""


class Bench:
    def __init__(self, folder: Path, peers: str, rounds: int) -> None:
        self.folder, self.peers, self.rounds = folder, peers, rounds
        self.curves: dict[str, dict[int, float]] = {}
        """For the plot: CPU seconds by the number of nodes."""

    def made(self, make: Workload, size: int) -> Path:
        suffix = SUFFIXES[make.__name__.partition("_")[0]]
        path = self.folder / f"{make.__name__}_{size}{suffix}"
        if not path.exists():
            make(size, path)
        return path

    def output(self, tool: str, source: Path, suffix: str = "") -> Path:
        return self.folder / f"{tool}.{source.name}{suffix}"

    def nn_opt(self, source: Path, pipeline: str, suffix: str = "") -> Command:
        return [BIN / "nn-opt", source, "-p", pipeline, "-o", self.output(OURS, source, suffix)]

    def staged(self, source: Path, pipeline: str, small: Path, suffix: str = "") -> Command:
        """Our work on `source`, stage by stage. `small` goes first, to have the imports done."""
        target = self.output(OURS, source, suffix)
        return [sys.executable, JOBS, OURS, source, target, pipeline, small]

    def peer(self, tool: str, source: Path, suffix: str = "") -> Command:
        python = sys.executable if tool.startswith("torch") else self.peers
        return [python, JOBS, tool, source, self.output(tool, source, suffix)]

    def versus(self, peer: str, source: Path, pipeline: str) -> tuple[Measurement, Measurement]:
        flow = workloads.onnx_flow if source.suffix == ".onnx" else workloads.ts_flow
        commands = {OURS: self.staged(source, pipeline, self.made(flow, 100))}
        commands[peer] = self.peer(peer, source)
        ours, theirs = interleaved(commands, self.rounds + 2).values()
        return ours, theirs

    def require_right(
        self, source: Path, feeds: Sequence[dict], expected: Sequence | None = None
    ) -> None:
        """Run the ONNX model that we made of `source`. An export needs the `expected` outputs."""
        if expected is None:
            made, expected = self.output(OURS, source), runtimes.outputs_of(source, feeds)
        else:
            made = self.output(OURS, source, ".onnx")
        if (found := runtimes.verdict(expected, made, feeds)) not in ("equal", "close"):
            raise SystemExit(f"our output for {source.name} {found}")

    def discard(self, source: Path) -> None:
        """Free the disk of a large input and of all that was made of it."""
        for path in self.folder.glob(f"*{source.name}*"):
            path.unlink()
