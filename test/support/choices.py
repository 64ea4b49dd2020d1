"""Where generators get their choices: from Hypothesis, from a seed, or from a recording.

A generator is a function of `pick`, which takes a sequence and gives one of its items. Earlier
items should make simpler cases.
"""

import random

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st


def quick(count):
    """Settings under which a test tries the same cases on every run."""
    return settings(
        max_examples=count,
        derandomize=True,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )


@st.composite
def strategy(draw, generate):
    return generate(lambda options: options[draw(st.integers(0, len(options) - 1))])


def from_seed(generate, seed):
    """The case for `seed`, and the choices that made it. Several times faster than Hypothesis."""
    chance, recording = random.Random(seed), []

    def pick(options):
        recording.append(chance.randrange(len(options)))
        return options[recording[-1]]

    return generate(pick), recording


def from_recording(generate, recording):
    rest = iter(recording)
    return generate(lambda options: options[next(rest, 0) % len(options)])


def shrink(generate, recording, fails):
    """A small case that still `fails`. Hypothesis can only shrink what it has found itself."""
    best = from_recording(generate, recording)
    tried = {best}
    for size in (64, 16, 8, 4, 2, 1, 3, 2, 1):
        for start in reversed(range(0, len(recording), max(size // 4, 1))):
            for patch in ([], [0] * size):
                shorter = recording[:start] + patch + recording[start + size :]
                case = from_recording(generate, shorter)
                if case not in tried and len(str(case)) <= len(str(best)):
                    tried.add(case)
                    if fails(case):
                        best, recording = case, shorter
                        break
    return best
