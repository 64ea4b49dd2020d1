"""The long run: `python -m generated.fuzz`, with test/ on the path. Each seed makes one case."""

import argparse
import collections
import gc
import re
import sys
import time
import traceback

from support.choices import from_seed, shrink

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


def outcome_of(trial, case):
    try:
        return trial(case)
    except AssertionError:
        return "FAULT: wrong result"
    except Exception as error:
        return (
            f"FAULT: {type(error).__name__} in {traceback.extract_tb(error.__traceback__)[-1].name}"
        )


def run(kind, seeds):
    """Print the counts, and give the number of faults."""
    generate, trial = generator_and_trial(kind)
    found, started = collections.defaultdict(list), time.process_time()
    gc.collect()
    gc.freeze()  # Scanning PyTorch's objects again and again would take a third of the time.
    for seed in seeds:
        found[outcome_of(trial, from_seed(generate, seed)[0])].append(seed)
    print(f"{kind}, seeds {seeds[0]} to {seeds[-1]}, {time.process_time() - started:.0f} s of CPU")
    for outcome, its_seeds in sorted(found.items(), key=lambda item: -len(item[1])):
        examples = "" if re.fullmatch(r"right( \(\w+\))?", outcome) else f"  {its_seeds[:8]}"
        print(f"{len(its_seeds):8} {outcome}{examples}", flush=True)
    return sum(len(seeds) for outcome, seeds in found.items() if outcome.startswith("FAULT"))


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
    parser.add_argument("--shrink", type=int, metavar="SEED", help="show one case, made small")
    args = parser.parse_args()
    if args.shrink is not None:
        return explain((args.kind or KINDS)[0], args.shrink)
    seeds = range(args.first, args.first + args.count)
    sys.exit(any([run(kind, seeds) for kind in args.kind or KINDS]))  # noqa: C419


if __name__ == "__main__":
    main()
