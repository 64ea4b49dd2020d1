"""The workers of the long runs."""

from support.planted import dying_judge
from support.workers import count_faults


def test_a_worker_that_dies_costs_one_case(capsys):
    assert count_faults(dying_judge, "planted", range(3), jobs=1) == 1
    printed = capsys.readouterr().out
    assert "planted 1, in a worker from 0 on: FAULT: the worker died with status 3" in printed
    assert "2 right, 1 FAULT" in printed
