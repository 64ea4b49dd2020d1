"""Damaged files give a clear error or a valid module, on reading and in the passes after it."""

import random
import re

import onnx
import pytest

from support import nested_models
from support.choices import from_seed
from support.damage import assert_no_tracebacks
from support.structure import has_valid_operators
from xdsl_nn.frontends import load
from xdsl_nn.frontends.loading import read_as
from xdsl_nn.targets import save
from xdsl_nn.targets.mlir import mlir_text
from xdsl_nn.tools import run_passes

pytestmark = pytest.mark.filterwarnings("ignore")

_WORD = rb"%[\w.]+|\w+::\w+|\w+"


def intact(format, seed):
    if format == "torchscript":
        pytest.importorskip("torch")
        from support import programs

        return programs.graph_text(from_seed(programs.program, seed)[0]).encode()
    text = from_seed(nested_models.model, seed)[0]
    if format == "onnx":
        return onnx.parser.parse_model(text).SerializeToString()
    return (mlir_text(load(text)) if format == "mlir" else text).encode()


def damaged(data, chance):
    """Mostly one word for another of its kind, which a parser lets through to the passes."""
    word = chance.choice(words := list(re.finditer(_WORD, data)))
    alike = [other[0] for other in words if (other[0][0] == word[0][0]) or chance.random() < 0.02]
    start = chance.randrange(len(data))
    return chance.choice(
        [data[: word.start()] + chance.choice(alike) + data[word.end() :]] * 4
        + [data[:start] + data[start + chance.randint(1, 12) :]]
        + [data[:start] + bytes([data[start] ^ 1 << chance.randrange(8)]) + data[start + 1 :]]
    )


@pytest.mark.parametrize("rounds", [40, pytest.param(5_000, marks=pytest.mark.fuzz)])
@pytest.mark.parametrize("format", ["torchscript", "onnx", "onnxtxt", "mlir"])
def test_damage(format, rounds, tmp_path):
    def attempt(seed):
        data = damaged(intact(format, seed), random.Random(seed))
        module = read_as(format, data, "damaged")
        was_valid = has_valid_operators(module)
        run_passes(module, "nn-optimize")
        assert has_valid_operators(module) or not was_valid
        save(module, tmp_path / f"out.{format}")

    assert_no_tracebacks(attempt, rounds)
