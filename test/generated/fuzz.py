"""The long run: `python -m generated.fuzz`, with test/ on the path. Each seed makes one case."""

import argparse
import collections
import faulthandler
import functools
import gc
import multiprocessing
import os
import re
import sys
import time
import traceback
from concurrent.futures import ThreadPoolExecutor

from xdsl.universe import Universe

from support.choices import from_seed, shrink

KINDS = ("torchscript", "onnx", "export", "modules")
SEEDS_PER_WORKER = 1_000
SECONDS_PER_CASE = 300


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


def work(kind, seeds, pipe):
    """Send the outcome and the CPU time of each seed. A crash or a hang prints its stack."""
    faulthandler.enable()
    # Each run of a pass would read the entry points of every installed package again.
    Universe.get_multiverse = functools.cache(Universe.get_multiverse)
    generate, trial = generator_and_trial(kind)
    gc.collect()
    gc.freeze()  # Scanning PyTorch's objects again and again would take a third of the time.
    for seed in seeds:
        faulthandler.dump_traceback_later(SECONDS_PER_CASE, exit=True)
        started = time.process_time()
        outcome = outcome_of(trial, from_seed(generate, seed)[0])
        pipe.send((outcome, time.process_time() - started))


def until_death(kind, seeds):
    """Yield what one worker sends. If it dies, the last outcome is a fault."""
    receiver, sender = multiprocessing.Pipe(duplex=False)
    worker = multiprocessing.get_context("spawn").Process(target=work, args=(kind, seeds, sender))
    worker.start()
    sender.close()
    try:
        for _ in seeds:
            yield receiver.recv()
    except EOFError:
        worker.join()
        yield f"FAULT: the worker died with status {worker.exitcode}", 0.0
    worker.join()


def run_chunk(kind, seeds):
    """The outcome and the CPU time of each seed. A new worker takes over from one that dies."""
    results = []
    while rest := seeds[len(results) :]:
        for outcome, seconds in until_death(kind, rest):
            seed = seeds[len(results)]
            results.append((outcome, seconds))
            if outcome.startswith("FAULT"):
                print(f"{kind}, seed {seed} (worker began at {rest[0]}): {outcome}", flush=True)
    return results


def run(kind, seeds, jobs):
    """Print the counts, and give the number of faults."""
    generator_and_trial(kind)  # A missing package is one error, not a fault for each seed.
    size = min(SEEDS_PER_WORKER, -(-len(seeds) // jobs))
    chunks = [seeds[start : start + size] for start in range(0, len(seeds), size)]
    with ThreadPoolExecutor(jobs) as pool:
        parts = pool.map(functools.partial(run_chunk, kind), chunks)
        results = [result for part in parts for result in part]
    found = collections.defaultdict(list)
    for seed, (outcome, _) in zip(seeds, results, strict=True):
        found[outcome].append(seed)
    totals = collections.Counter(re.match(r"\w+", outcome)[0] for outcome, _ in results)
    counts = ", ".join(
        f"{totals[word]} {word}" for word in ("right", "FAULT", "refused", "invalid")
    )
    cost = 1000 * sum(seconds for _, seconds in results) / len(seeds)
    print(f"{kind}, seeds {seeds[0]} to {seeds[-1]}: {counts}; {cost:.0f} ms of CPU a case")
    for outcome, its_seeds in sorted(found.items(), key=lambda item: -len(item[1])):
        examples = "" if re.fullmatch(r"right( \(\w+\))?", outcome) else f"  {its_seeds[:8]}"
        print(f"{len(its_seeds):8} {outcome}{examples}", flush=True)
    return totals["FAULT"]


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
    faults = sum(run(kind, seeds, args.jobs) for kind in args.kind or KINDS)
    sys.exit(faults > 0)


if __name__ == "__main__":
    main()
