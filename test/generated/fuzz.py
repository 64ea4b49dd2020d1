"""The long run: `python -m generated.fuzz`, with test/ on the path. Each seed makes one case."""

import argparse
import os
import sys

from support.choices import from_seed, shrink
from support.workers import count_faults, outcome_of

KINDS = ("torchscript", "onnx", "export", "modules")


def generator_and_trial(kind):
    if kind == "onnx":
        from support.onnx_trials import onnx_case, onnx_trial

        return onnx_case, onnx_trial
    import torch

    from support import module_trials, torch_trials

    torch.set_num_threads(1)
    if kind == "modules":
        return module_trials.module_case, module_trials.module_trial
    if kind == "export":
        return torch_trials.export_case, torch_trials.export_trial
    return torch_trials.torch_case, torch_trials.torch_trial


def judge_of_seeds(kind):
    generate, trial = generator_and_trial(kind)
    return lambda seed: trial(from_seed(generate, seed)[0])


def explain(kind, seed):
    """Print a small case with the outcome that `seed` has, and run it."""
    generate, trial = generator_and_trial(kind)
    case, recording = from_seed(generate, seed)
    outcome = outcome_of(trial, case)
    case = shrink(generate, recording, lambda smaller: outcome_of(trial, smaller) == outcome)
    print(case, flush=True)
    print(trial(case))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kind", choices=KINDS, action="append", help="by default, all")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=20_000, help="cases of each kind")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="by default, every core")
    parser.add_argument("--shrink", type=int, metavar="SEED", help="show one case, made small")
    args = parser.parse_args()
    if args.shrink is not None:
        return explain((args.kind or KINDS)[0], args.shrink)
    seeds = range(args.first, args.first + args.count)
    faults = sum(
        count_faults(judge_of_seeds, kind, seeds, args.jobs) for kind in args.kind or KINDS
    )
    sys.exit(faults > 0)


if __name__ == "__main__":
    main()
