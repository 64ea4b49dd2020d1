"""Runs the benchmarks, and prints Markdown tables: `run.py [SECTION ...]`."""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent / "test"))  # For the zoo, the real models and the judges.

import decoders  # noqa: E402
import runtimes  # noqa: E402
import shapes  # noqa: E402
import stacks  # noqa: E402
import workloads  # noqa: E402
from measure import Measurement, interleaved, print_table  # noqa: E402

from support import models  # noqa: E402

BIN = Path(sys.executable).parent
SAME_WORK = "inline-calls,lift-constants,nn-simplify{only=cse,dce}"
OPTIMIZERS = ("onnxscript", "onnxsim", "onnxslim", "onnxoptimizer", "onnx_ir")
OPTIMIZED = ("silero", "minilm", "piper", "onnx-flow 10,000")
CANONICAL = "verify-dominance,canonicalize-outputs,canonicalize-names"
ON_TEXT = f"hoist-clones,fix-inplace,{CANONICAL},nn-simplify,lift-constants"
ON_ONNX = f"inline-calls,{CANONICAL},nn-simplify,lift-constants"
EXPORT = 'convert-torch-to-onnx{input-types="f32[2,4]"}'
EDITS = "freeze-initializers,resize-inputs{batch=2},convert-to-float16,strip-metadata"
SUFFIXES = {"ts": ".torchscript", "onnx": ".onnx", "pt": ".pt", "pt2": ".pt2"}
# A workload, its size, the passes, and the format to write.
SHAPES = [
    (workloads.ts_flow, 10_000, ON_TEXT, ".torchscript"),
    (shapes.ts_wide_if, 500, ON_TEXT, ".torchscript"),
    (shapes.ts_many_ifs, 500, ON_TEXT, ".torchscript"),
    (shapes.ts_many_views, 500, ON_TEXT, ".torchscript"),
    (workloads.ts_deep, 12, ON_TEXT, ".torchscript"),
    (workloads.onnx_flow, 10_000, ON_ONNX, ".onnx"),
    (shapes.onnx_wide_if, 500, ON_ONNX, ".onnx"),
    (shapes.onnx_many_ifs, 500, ON_ONNX, ".onnx"),
    (shapes.onnx_many_functions, 500, ON_ONNX, ".onnx"),
    (workloads.onnx_deep, 3, ON_ONNX, ".onnx"),
    (stacks.pt_stack, 50, "nn-optimize", ".pt"),
    (stacks.pt_stack, 50, f"nn-freeze,{EXPORT}", ".onnx"),
    (stacks.pt2_stack, 50, EXPORT, ".onnx"),
    (stacks.onnx_stack, 50, f"nn-optimize,{EDITS},extract-graph{{inputs=rows,outer}}", ".onnx"),
    (stacks.onnx_stack, 20, "convert-nn-to-linalg", ".mlir"),
]

Row = list[object]


class Bench:
    def __init__(self, folder: Path, peers: str, rounds: int, plot: Path | None) -> None:
        self.folder, self.peers, self.rounds, self.plot = folder, peers, rounds, plot
        self.curves: dict[str, dict[int, float]] = {}
        workloads.ts_flow(100, folder / "small.torchscript")
        workloads.onnx_flow(100, folder / "small.onnx")

    def made(self, make, size: int) -> Path:
        suffix = SUFFIXES[make.__name__.partition("_")[0]]
        path = self.folder / f"{make.__name__}_{size}{suffix}"
        if not path.exists():
            make(size, path)
        return path

    def model(self, name: str) -> Path:
        if name in decoders.DECODERS:
            return decoders.saved(name, self.folder)
        if name not in models.ONNX_MODELS:
            return self.made(workloads.onnx_flow, int(name.split()[-1].replace(",", "")))
        link = self.folder / f"{name}.onnx"
        if not link.exists():
            link.write_bytes(Path(models.path(name)).read_bytes())
        return link

    def output(self, tool: str, source: Path) -> Path:
        written = source.with_suffix(".onnx") if source.suffix == ".pt2" else source
        return self.folder / f"{tool}.{written.name}"

    def job(self, tool: str, source: Path, pipeline: str = "") -> list[object]:
        python = sys.executable if tool in ("xdsl-nn", "torch", "torch.onnx") else self.peers
        return [python, HERE / "jobs.py", tool, source, self.output(tool, source), pipeline]

    def nn_opt(self, source: Path, pipeline: str) -> list[object]:
        return [BIN / "nn-opt", source, "-p", pipeline, "-o", self.output("xdsl-nn", source)]

    def versus(self, peer: str, source: Path, pipeline: str) -> tuple[Measurement, Measurement]:
        jobs = {tool: self.job(tool, source, pipeline) for tool in ("xdsl-nn", peer)}
        ours, theirs = interleaved(jobs, self.rounds + 2).values()
        return ours, theirs

    def require_right(self, name: str, source: Path, width: int = 4) -> None:
        feeds = runtimes.feeds_for(name, width)
        found = runtimes.verdict(
            runtimes.outputs_of(source, feeds), self.output("xdsl-nn", source), feeds
        )
        if found not in ("equal", "close"):
            raise SystemExit(f"our output for {name} {found}")

    def torchscript(self) -> None:
        def rows() -> Iterator[Row]:
            for size in (1_000, 10_000, 100_000):
                source = self.made(workloads.ts_flow, size)
                ours, theirs = self.versus("torch", source, "fix-inplace")
                if size <= 10_000 and not runtimes.same_in_torch(
                    source, self.output("xdsl-nn", source)
                ):
                    raise SystemExit(f"our output for {source.name} is wrong")
                self.curves.setdefault("xdsl-nn, ts-flow", {})[size] = ours.work
                self.curves.setdefault("PyTorch, ts-flow", {})[size] = theirs.work
                peaks = round(ours.peak), round(theirs.peak)
                yield [f"{size:,}", ours.work, theirs.work, ours.work / theirs.work, *peaks]

        header = ["nodes", "xdsl-nn s", "PyTorch s", "ratio", "xdsl-nn MiB", "PyTorch MiB"]
        print_table("Read, `fix-inplace` and write", header, rows())

    def same_work(self) -> None:
        def rows() -> Iterator[Row]:
            for name in (
                "onnx-flow 1,000",
                "onnx-flow 3,000",
                "onnx-flow 10,000",
                "piper",
                "minilm",
            ):
                source = self.model(name)
                ours, theirs = self.versus("onnx_ir", source, SAME_WORK)
                self.require_right(name, source)
                if name.startswith("onnx-flow"):
                    size = runtimes.nodes_in(source)
                    self.curves.setdefault("xdsl-nn, onnx-flow", {})[size] = ours.work
                    self.curves.setdefault("onnx_ir, onnx-flow", {})[size] = theirs.work
                left = [runtimes.nodes_in(self.output(t, source)) for t in ("xdsl-nn", "onnx_ir")]
                yield [name, ours.work, theirs.work, theirs.work / ours.work, *left]

        header = ["model", "xdsl-nn s", "onnx_ir s", "speed-up", "our nodes", "its nodes"]
        print_table("The same work as `onnx_ir`", header, rows())

    def optimizer_rows(self, name: str) -> Iterator[Row]:
        source, feeds = self.model(name), runtimes.feeds_for(name)
        commands = {"xdsl-nn": self.nn_opt(source, "nn-optimize")}
        commands |= {peer: self.job(peer, source) for peer in OPTIMIZERS}
        costs = interleaved(commands, self.rounds, OPTIMIZERS)
        self.require_right(name, source)
        expected = runtimes.outputs_of(source, feeds)
        made = {tool: self.output(tool, source) for tool in costs if not costs[tool].failed}
        verdicts = {tool: runtimes.verdict(expected, path, feeds) for tool, path in made.items()}
        files = {"": source} | {tool: made[tool] for tool in made if verdicts[tool] != "fails"}
        times = dict(zip(files, runtimes.load_and_run(list(files.values()), feeds[0])))

        def size(path: Path) -> Row:
            return [runtimes.nodes_in(path), path.stat().st_size / 2**20]

        yield [name, "none", "", "", "", *size(source), "", *times[""]]
        for tool, cost in costs.items():
            result = [*size(made[tool]), verdicts[tool]] if tool in made else ["", "", "crashes"]
            yield [
                "",
                tool,
                cost.wall,
                cost.cpu,
                round(cost.peak),
                *result,
                *times.get(tool, ["", ""]),
            ]

    def optimize(self) -> None:
        rows = (row for name in OPTIMIZED for row in self.optimizer_rows(name))
        header = ["model", "tool", "whole s", "CPU s", "peak MiB", "nodes left", "file MiB"]
        print_table("Whole optimizers", [*header, "outputs", "load s", "run ms"], rows)

    def never_slower(self) -> None:
        def rows() -> Iterator[Row]:
            for name in (*OPTIMIZED, *decoders.DECODERS):
                source = self.model(name)
                subprocess.run(self.nn_opt(source, "nn-optimize"), check=True)
                self.require_right(name, source)
                files = source, self.output("xdsl-nn", source)
                (_, before), (_, after) = runtimes.load_and_run(files, runtimes.feeds_for(name)[0])
                yield [name, f"{before:.3f}", f"{after:.3f}", after / before]

        print_table(
            "Run time after `nn-optimize`", ["model", "before ms", "after ms", "ratio"], rows()
        )

    def pt2(self) -> None:
        import exported

        def rows() -> Iterator[Row]:
            for name, source, feeds, expected in exported.archives(self.folder):
                commands = {"xdsl-nn": self.nn_opt(source, "convert-torch-to-onnx")}
                commands["torch.onnx"] = self.job("torch.onnx", source)
                ours, theirs = interleaved(commands, self.rounds).values()
                verdict = runtimes.verdict(expected, self.output("xdsl-nn", source), feeds)
                if verdict not in ("equal", "close"):
                    raise SystemExit(f"our output for {name} {verdict}")
                times = ours.wall, theirs.wall, theirs.wall / ours.wall, theirs.cpu / ours.cpu
                yield [name, *times, round(ours.peak), round(theirs.peak), ours.peak / theirs.peak]

        header = ["model", "xdsl-nn s", "PyTorch s", "speed-up", "in CPU time"]
        header += ["xdsl-nn MiB", "PyTorch MiB", "share"]
        print_table("From `.pt2` to ONNX", header, rows())

    def staged_job(self, make, size: int, pipeline: str, suffix: str) -> list[object]:
        """A tiny input of the same kind goes first, to have the imports done."""
        source, target = self.made(make, size), self.folder / f"grown{suffix}"
        job = [sys.executable, HERE / "jobs.py", "xdsl-nn", source, target, pipeline]
        return [*job, self.made(make, 2)] if make.__module__ == "stacks" else job

    def scaling(self) -> None:
        def rows() -> Iterator[Row]:
            for make, size, *rest in SHAPES:
                jobs = {str(n): self.staged_job(make, n, *rest) for n in (size, 10 * size)}
                small, large = interleaved(jobs, self.rounds).values()
                growth = {name: large.stages[name] / small.stages[name] for name in small.stages}
                worst = max(growth, key=growth.__getitem__)
                name = f"{make.__name__.replace('_', '-')} {size:,} to `{rest[1]}`"
                times = small.work, large.work, large.work / small.work
                yield [name, *times, f"{worst} {growth[worst]:.1f}", round(large.peak)]

        header = ["workload N", "N s", "10 N s", "growth", "worst stage", "10 N MiB"]
        print_table("Ten times the input", header, rows())

    def weights(self) -> None:
        source = self.made(workloads.onnx_weights, 1024)
        commands = {"xdsl-nn": self.nn_opt(source, "nn-optimize")}
        found = interleaved(commands | {"onnx_ir": self.job("onnx_ir", source)}, 1)
        self.require_right("weights", source, workloads.WEIGHT_WIDTH)
        rows = [[tool, item.wall, round(item.peak)] for tool, item in found.items()]
        print_table("1,024 MiB of external weights", ["tool", "whole s", "peak MiB"], rows)

    def start_up(self) -> None:
        empty = self.folder / "empty.mlir"
        empty.write_text("builtin.module {}\n")
        commands = {
            "`xdsl-opt` on an empty module": [BIN / "xdsl-opt", empty],
            "`nn-opt` with `fix-inplace` on 100 nodes": self.nn_opt(
                self.folder / "small.torchscript", "fix-inplace"
            ),
        }
        found = interleaved(commands, 3 * self.rounds)
        base = next(iter(found.values())).wall
        rows = [[name, item.wall, item.wall / base] for name, item in found.items()]
        print_table("Start-up", ["command", "whole s", "ratio"], rows)

    def emitted(self) -> None:
        header = [
            "model",
            "PyTorch ms",
            "after `fix-inplace`",
            "our export ms",
            "old exporter",
            "ratio",
        ]
        rows = (
            [f"{c:.3f}" if isinstance(c, float) else c for c in row]
            for row in runtimes.zoo_rows(self.folder)
        )
        print_table("Run time of what is emitted", header, rows)

    def draw(self) -> None:
        if self.plot is None or not self.curves:
            return
        from matplotlib.figure import Figure

        figure = Figure(figsize=(6, 3.6), layout="constrained")
        axes = figure.subplots()
        for name, curve in self.curves.items():
            color = "C0" if "ts-flow" in name else "C1"
            style = "o-" if name.startswith("xdsl-nn") else "s--"
            axes.loglog(list(curve), list(curve.values()), style, color=color, label=name)
        axes.set(xlabel="nodes", ylabel="CPU seconds")
        axes.grid(alpha=0.3)
        axes.legend()
        figure.savefig(self.plot, metadata={"Date": None} if self.plot.suffix == ".svg" else None)


SECTIONS = (
    "torchscript",
    "same-work",
    "optimize",
    "never-slower",
    "pt2",
    "scaling",
    "weights",
    "start-up",
    "emitted",
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--peers", default=sys.executable, help="a Python that has the ONNX peers")
    parser.add_argument("--plot", type=Path, default=HERE.parent / "docs/images/scaling.svg")
    options = parser.parse_args()
    if unknown := set(options.sections) - set(SECTIONS):
        parser.error(f"there is no section {min(unknown)}")
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder), options.peers, options.rounds, options.plot)
        for section in options.sections or SECTIONS:
            getattr(bench, section.replace("-", "_"))()
        bench.draw()


if __name__ == "__main__":
    main()
