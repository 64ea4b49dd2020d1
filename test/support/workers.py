"""Judges many numbered cases on every core, and counts the outcomes.

An outcome starts with "right", "refused", "invalid" or "FAULT". The cases are judged in other
processes, so a runtime that crashes or hangs costs one case, which is a fault.
"""

import collections
import faulthandler
import functools
import gc
import multiprocessing
import re
import time
import traceback
from concurrent.futures import ThreadPoolExecutor

from xdsl.universe import Universe

CASES_PER_WORKER = 1_000
SECONDS_PER_CASE = 300
VERDICTS = ("right", "FAULT", "refused", "invalid")


def outcome_of(trial, case):
    try:
        return trial(case)
    except AssertionError:
        return "FAULT: wrong result"
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1].name
        return f"FAULT: {type(error).__name__} in {place}"


def _work(make_judge, kind, numbers, pipe):
    """Send the outcome and the CPU time of each case. A crash or a hang prints its stack."""
    faulthandler.enable()
    # Each run of a pass would read the entry points of every installed package again.
    Universe.get_multiverse = functools.cache(Universe.get_multiverse)
    judge = make_judge(kind)
    gc.collect()
    gc.freeze()  # Scanning PyTorch's objects again and again would take a third of the time.
    for number in numbers:
        faulthandler.dump_traceback_later(SECONDS_PER_CASE, exit=True)
        started = time.process_time()
        outcome = outcome_of(judge, number)
        pipe.send((outcome, time.process_time() - started))


def _until_death(make_judge, kind, numbers):
    """Yield what one worker sends. If it dies, the last outcome is a fault."""
    receiver, sender = multiprocessing.Pipe(duplex=False)
    arguments = make_judge, kind, numbers, sender
    worker = multiprocessing.get_context("spawn").Process(target=_work, args=arguments)
    worker.start()
    sender.close()
    try:
        for _ in numbers:
            yield receiver.recv()
    except EOFError:
        worker.join()
        yield f"FAULT: the worker died with status {worker.exitcode}", 0.0
    worker.join()


def _run_chunk(make_judge, kind, numbers):
    """The outcome and the CPU time of each case. A new worker takes over from one that dies."""
    results = []
    while rest := numbers[len(results) :]:
        for outcome, seconds in _until_death(make_judge, kind, rest):
            if outcome.startswith("FAULT"):
                number = numbers[len(results)]
                print(f"{kind} {number}, in a worker from {rest[0]} on: {outcome}", flush=True)
            results.append((outcome, seconds))
    return results


def count_faults(make_judge, kind, numbers, jobs):
    """Print how often each outcome was seen. `make_judge(kind)` gives a function of a number."""
    make_judge(kind)  # A missing package is one error, not a fault for each case.
    size = min(CASES_PER_WORKER, -(-len(numbers) // jobs))
    chunks = [numbers[start : start + size] for start in range(0, len(numbers), size)]
    with ThreadPoolExecutor(jobs) as pool:
        parts = pool.map(functools.partial(_run_chunk, make_judge, kind), chunks)
        outcomes, times = zip(*(result for part in parts for result in part))

    totals = collections.Counter(re.match(r"\w+", outcome)[0] for outcome in outcomes)
    counts = ", ".join(f"{totals[verdict]} {verdict}" for verdict in VERDICTS)
    cost = 1000 * sum(times) / len(numbers)
    print(f"{kind}, {numbers[0]} to {numbers[-1]}: {counts}; {cost:.0f} ms of CPU a case")
    found = collections.defaultdict(list)
    for number, outcome in zip(numbers, outcomes, strict=True):
        found[outcome].append(number)
    for outcome, cases in sorted(found.items(), key=lambda item: -len(item[1])):
        examples = "" if re.fullmatch(r"right( \(\w+\))?", outcome) else f"  {cases[:8]}"
        print(f"{len(cases):8} {outcome}{examples}", flush=True)
    return totals["FAULT"]
