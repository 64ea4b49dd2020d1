"""Runs commands in turn, several times over, takes medians, and prints tables."""

import functools
import json
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

Command = Sequence[object]
Row = Sequence[object]

SLOW_SECONDS = 8.0
"""A command that takes longer is run only once."""

# A child inherits the peak memory of the process that forks it, so a small one does the forking.
_LAUNCHER = """
import json, resource, subprocess, sys, time
start = time.perf_counter()
done = subprocess.run(sys.argv[1:], stdout=subprocess.PIPE, text=True)
wall, usage = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
peak = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
print(json.dumps([wall, usage.ru_utime + usage.ru_stime, peak, done.stdout[-2000:]]))
sys.exit(done.returncode)
"""


@dataclass
class Measurement:
    wall: float
    """Seconds for the whole command."""
    cpu: float
    peak: float
    """MiB."""
    stages: dict[str, float]
    """CPU seconds without imports, where the command reports them."""
    failed: bool = False

    @property
    def work(self) -> float:
        return sum(self.stages.values())


def _run(command: Command, may_fail: bool) -> Measurement:
    launcher = [sys.executable, "-S", "-c", _LAUNCHER, *map(str, command)]
    done = subprocess.run(launcher, capture_output=True, text=True, check=False)
    wall, cpu, peak, output = json.loads(done.stdout)
    if done.returncode and not may_fail:
        raise SystemExit(f"{' '.join(map(str, command))} failed:\n{done.stderr[-2000:]}")
    if done.returncode:
        return Measurement(wall, cpu, peak, {}, failed=True)
    reports = Path(str(command[1])).name == "jobs.py"
    return Measurement(wall, cpu, peak, json.loads(output.splitlines()[-1]) if reports else {})


def interleaved(
    commands: dict[str, Command], rounds: int, may_fail: Sequence[str] = ()
) -> dict[str, Measurement]:
    runs: dict[str, list[Measurement]] = {name: [] for name in commands}
    for _ in range(rounds):
        for name, command in commands.items():
            if not runs[name] or runs[name][0].wall < SLOW_SECONDS:
                runs[name].append(_run(command, name in may_fail))
    return {name: _median(found) for name, found in runs.items()}


def _median(runs: list[Measurement]) -> Measurement:
    def of(field: Callable[[Measurement], float]) -> float:
        return statistics.median(map(field, runs))

    stages = {name: of(lambda run, name=name: run.stages[name]) for name in runs[0].stages}
    totals = of(lambda run: run.wall), of(lambda run: run.cpu), of(lambda run: run.peak)
    return Measurement(*totals, stages, any(run.failed for run in runs))


def _print_row(cells: Row) -> None:
    texts = (f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print(f"| {' | '.join(texts)} |", flush=True)


def table(title: str, header: str) -> Callable:
    """Turns a generator of rows into a function that prints them as a Markdown table."""

    def decorate(rows: Callable[..., Iterable[Row]]) -> Callable[..., None]:
        @functools.wraps(rows)
        def show(*arguments: object) -> None:
            print(f"\n## {title}\n\n| {header} |")
            _print_row(["---"] * len(header.split("|")))
            for row in rows(*arguments):
                _print_row(row)

        return show

    return decorate
