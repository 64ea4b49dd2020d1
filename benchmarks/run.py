"""Runs the benchmarks, and prints Markdown tables: `run.py [SECTION ...]`."""

import argparse
import sys
import tempfile
import time
import traceback
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path.append(str(ROOT / "test"))  # For the zoo, the real models and the judges.

import onnx_tables  # noqa: E402
import scaling  # noqa: E402
import torch_tables  # noqa: E402
from bench import Bench  # noqa: E402

SECTIONS = {
    "torchscript": torch_tables.graph_text,
    "same-work": onnx_tables.same_work,
    "optimize": onnx_tables.optimizers,
    "never-slower": onnx_tables.run_times,
    "pt": torch_tables.saved_modules,
    "export": torch_tables.export_from_pt,
    "pt2": torch_tables.export_from_pt2,
    "scaling": scaling.growth,
    "weights": onnx_tables.weights,
    "export-weights": torch_tables.export_weights,
    "start-up": torch_tables.start_up,
    "emitted": torch_tables.run_times,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--peers", default=sys.executable, help="a Python that has the ONNX peers")
    parser.add_argument("--plot", type=Path, default=ROOT / "docs/images/scaling.svg")
    options = parser.parse_args()
    if unknown := set(options.sections) - set(SECTIONS):
        parser.error(f"there is no section {min(unknown)}")
    failed = []
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder), options.peers, options.rounds)
        for section in options.sections or SECTIONS:
            start = time.perf_counter()
            try:
                SECTIONS[section](bench)
            except (Exception, SystemExit):  # The other sections are still worth having.
                traceback.print_exc()
                failed.append(section)
            print(f"\n({section} took {time.perf_counter() - start:.0f} s)", file=sys.stderr)
    if bench.curves:
        scaling.draw(bench.curves, options.plot)
    if failed:
        sys.exit(f"these sections failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
