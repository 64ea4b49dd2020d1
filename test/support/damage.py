"""The judge of the tests that damage files."""

from xdsl_nn.dialects.diagnostics import Diagnostic


def assert_no_tracebacks(attempt, rounds):
    """`attempt(seed)` must succeed for some seeds, and raise a diagnostic for all the others."""
    accepted, tracebacks = 0, {}
    for seed in range(rounds):
        try:
            attempt(seed)
            accepted += 1
        except Diagnostic:
            pass
        except Exception as error:
            tracebacks[seed] = repr(error)[:200]
    assert not tracebacks, tracebacks
    assert 0 < accepted < rounds, f"{accepted} of {rounds} were accepted"
