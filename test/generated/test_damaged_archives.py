"""A `.pt2` archive with one field changed gives a clear error or a valid module."""

import json
import random

import pytest

pytest.importorskip("torch")

from support.archive_edits import MODEL, WEIGHTS, records_of, rezipped
from support.damage import assert_no_tracebacks
from support.exported_programs import archive
from xdsl_nn.frontends import load
from xdsl_nn.targets.mlir import mlir_text
from xdsl_nn.tools import run_passes

pytestmark = pytest.mark.filterwarnings("ignore")

NAMES = ("nesting", "nested_state", "scan_and_map", "branch_in_loop", "items", "autocast_blocks")
UNREAD = ("tensor_values", "sym_int_values", "sym_bool_values", "metadata")
ODD_VALUES = (None, -1, 2**70, 0.5, True, "", [], {}, [[]], {"as_int": 1}, {"as_none": True})


def fields(holder):
    for key, value in holder.items() if isinstance(holder, dict) else enumerate(holder):
        yield holder, key
        if isinstance(value, dict | list) and key not in UNREAD:
            yield from fields(value)


def damaged(data, chance):
    """Mostly a field gets the value of another of its name, which is well formed."""
    record = chance.choice([MODEL] * 7 + [WEIGHTS])
    whole = json.loads(records_of(data)[record])
    holder, key = chance.choice(found := list(fields(whole)))
    alike = [json.loads(json.dumps(other[key])) for other, name in found if name == key]
    if chance.random() < 0.1:
        del holder[key]
    else:
        holder[key] = chance.choice(alike if chance.random() < 0.7 else ODD_VALUES)
    return rezipped(data, {record: json.dumps(whole).encode()})


@pytest.mark.parametrize("rounds", [60, pytest.param(3_000, marks=pytest.mark.fuzz)])
def test_damage(rounds):
    def attempt(seed):
        module = load(damaged(archive(NAMES[seed % len(NAMES)]), random.Random(seed)))
        module.verify()
        mlir_text(module, locations=True)
        run_passes(module, "convert-torch-to-onnx")

    assert_no_tracebacks(attempt, rounds)
