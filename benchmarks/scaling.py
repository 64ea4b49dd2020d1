"""How the time grows with the input: a table, and the plot."""

from collections.abc import Iterator
from pathlib import Path

import shapes
import stacks
import workloads
from bench import Bench
from measure import Row, interleaved, table

CANONICAL = "verify-dominance,canonicalize-outputs,canonicalize-names"
ON_TEXT = f"hoist-clones,fix-inplace,{CANONICAL},nn-simplify,lift-constants"
ON_ONNX = f"inline-calls,{CANONICAL},nn-simplify,lift-constants"
EXPORT = 'convert-torch-to-onnx{input-types="f32[2,4]"}'
EDITS = "freeze-initializers,resize-inputs{batch=2},convert-to-float16,strip-metadata"
CONVERSIONS = "infer-types,convert-nn-to-func,convert-func-to-nn,convert-opset{opset=13}"

# A workload, its size, the passes, and the format to write.
CASES = [
    (workloads.ts_flow, 10_000, ON_TEXT, ".torchscript"),
    (shapes.ts_wide_if, 500, ON_TEXT, ".torchscript"),
    (shapes.ts_many_ifs, 500, ON_TEXT, ".torchscript"),
    (shapes.ts_many_views, 500, ON_TEXT, ".torchscript"),
    (shapes.ts_equal_chains, 200, "nn-simplify", ".torchscript"),
    (shapes.ts_written_list, 100, "nn-optimize", ".torchscript"),
    (workloads.ts_deep, 12, ON_TEXT, ".torchscript"),
    (workloads.onnx_flow, 10_000, ON_ONNX, ".onnx"),
    (shapes.onnx_wide_if, 500, ON_ONNX, ".onnx"),
    (shapes.onnx_many_ifs, 500, ON_ONNX, ".onnx"),
    (shapes.onnx_many_functions, 500, ON_ONNX, ".onnx"),
    (shapes.onnx_custom_operators, 500, "expand-operators", ".onnx"),
    (workloads.onnx_deep, 3, ON_ONNX, ".onnx"),
    (stacks.pt_stack, 50, "nn-optimize", ".pt"),
    (stacks.pt_stack, 50, f"nn-freeze,{EXPORT}", ".onnx"),
    (stacks.pt2_stack, 50, EXPORT, ".onnx"),
    (stacks.onnx_stack, 50, f"nn-optimize,{EDITS},extract-graph{{inputs=rows,outer}}", ".onnx"),
    (stacks.onnx_stack, 20, CONVERSIONS, ".onnx"),
    (stacks.onnx_stack, 20, "convert-nn-to-linalg", ".mlir"),
]


@table("Ten times the input", "workload N | N s | 10 N s | growth | worst stage | 10 N MiB")
def growth(bench: Bench) -> Iterator[Row]:
    for make, size, pipeline, suffix in CASES:
        commands = {
            str(n): bench.staged(bench.made(make, n), pipeline, bench.made(make, 2), suffix)
            for n in (size, 10 * size)
        }
        small, large = interleaved(commands, bench.rounds).values()
        ratios = {name: large.stages[name] / small.stages[name] for name in small.stages}
        worst = max(ratios, key=ratios.__getitem__)
        name = f"{make.__name__.replace('_', '-')} {size:,} to `{suffix}`"
        times = small.work, large.work, large.work / small.work
        yield [name, *times, f"{worst} {ratios[worst]:.1f}", round(large.peak)]


def draw(curves: dict[str, dict[int, float]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6, 3.6), layout="constrained")
    axes = figure.subplots()
    for name, curve in curves.items():
        color = "C0" if "ts-flow" in name else "C1"
        style = "o-" if name.startswith("xdsl-nn") else "s--"
        axes.loglog(list(curve), list(curve.values()), style, color=color, label=name)
    axes.set(xlabel="nodes", ylabel="CPU seconds")
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)
