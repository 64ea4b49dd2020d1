"""Dumps of today's PyTorch, of old versions, as people paste them, and damaged."""

import csv
import random
import re
from pathlib import Path

import pytest

from support.structure import has_valid_operators
from xdsl_nn.dialects.core.limits import MAX_DEPTH
from xdsl_nn.dialects.diagnostics import InputDiagnostic, OutputDiagnostic
from xdsl_nn.dialects.editing import ops_under
from xdsl_nn.frontends import load
from xdsl_nn.frontends.torchscript.reader import read_text
from xdsl_nn.targets.mlir import mlir_text
from xdsl_nn.targets.torchscript.writer import write_text

INPUTS = Path(__file__).parents[2] / "Inputs" / "torchscript"
with open(INPUTS / "index.tsv", encoding="utf-8") as index:
    NODES = {row["case"]: row["nodes"] for row in csv.DictReader(index, delimiter="\t")}


def dump(name):
    return (INPUTS / f"{name}.torchscript").read_text("utf-8")


@pytest.mark.parametrize("name", [name for name in NODES if not name.startswith("refuse")])
def test_dump(name):
    module = load(INPUTS / f"{name}.torchscript")
    module.verify()
    printed = write_text(module)
    nodes = len(re.findall(r"(?m)^ *(?:%.*? )?= (?:\w+::|\^)", printed))
    assert nodes >= int(NODES[name]) if name.startswith("old") else nodes == int(NODES[name])
    if name.startswith("now"):
        assert printed == dump(name)
    assert write_text(load(printed)) == printed
    assert write_text(load(mlir_text(module))) == printed


@pytest.mark.parametrize(("name", "line"), [("refuse_elided", 12), ("refuse_fragment", 1)])
def test_incomplete_dump(name, line):
    with pytest.raises(InputDiagnostic, match=f"{name}.torchscript:{line}:3: error"):
        load(INPUTS / f"{name}.torchscript")


def each_line(form):
    return lambda text: "".join(form.format(n, line) for n, line in enumerate(text.splitlines(), 8))


PASTES = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "latin-1 title": lambda text: "Größe:\n".encode("latin-1") + text.encode(),
    "no last newline": str.rstrip,
    "blank lines": lambda text: text.replace("\n", "\n\n"),
    "label": lambda text: f"INFO:root:Exported graph: {text}",
    "quoted in python": lambda text: f'source = """{text.rstrip()}"""\n',
    "repr": lambda text: f">>> str(f.graph)\n{text!r}\n",
    "prose": lambda text: f"I call graph(x) and `graph(%x)`:\n{text}\nWhy is %x = 50%?\n",
    "long preamble": lambda text: "loading...\n" * 10_000 + text,
    "timestamps": each_line("2026-01-02 03:04:{0:02} [rank0]: {1}\n"),
    "line numbers": each_line("{0:3}  {1}\n"),
    "quotation": each_line("> {1}\n"),
    "removed in a diff": each_line("-{1}\n"),
    "comment": each_line("# {1}\n"),
    "colour": each_line("\x1b[32m{1}\x1b[0m\n"),
}


@pytest.mark.parametrize("paste", PASTES)
@pytest.mark.parametrize("name", ["now_strings", "now_fork_nested", "now_odd_value_names"])
def test_paste(name, paste):
    assert write_text(load(PASTES[paste](dump(name)))) == dump(name)


def nested(depth):
    opening = " = prim::If(%c)\nblock0():\n" * depth
    return f"graph(%c : bool):\n{opening}" + "-> ()\nblock1():\n-> ()\n" * depth + "return (%c)\n"


def test_depth_limit():
    module = load(nested(MAX_DEPTH))
    assert write_text(load(mlir_text(module))) == write_text(module)
    with pytest.raises(InputDiagnostic, match=f"nest more than {MAX_DEPTH} deep"):
        load(nested(10_000))


@pytest.mark.parametrize(
    "line",
    [
        "%y : " + "(" * 50_000 + " = aten::relu(%x)",
        "%y : int" + "[]" * 50_000 + " = aten::relu(%x)",
        "%y : int[] = prim::Constant[value=" + "[" * 50_000 + "]" * 50_000 + "]()",
        "%y : int = prim::Constant[value=" + "9" * 50_000 + "]()",
        "%y : Tensor = prim::Constant[value=" + "[ 1 " * 50_000 + "]()",
        "%y : Tensor = ^f" + "()" * 50_000 + "x",
        "%y" + " " * 200_000 + "x",
        "%y : " + "= a" * 50_000,
        "%y : Tensor = aten::relu(%x)" + " " * 200_000 + "x",
        "%y : Tensor = a::b[" + '"\\' * 50_000 + "\t",
    ],
    ids=range(10),
)
def test_enormous_line_is_refused(line):
    with pytest.raises(InputDiagnostic, match=r":2:\d+: error"):
        read_text(f"graph(%x : Tensor):\n{line}\nreturn (%x)\n")


def damage(text, rng):
    lines = text.splitlines(keepends=True)
    first, second = rng.randrange(len(lines)), rng.randrange(len(lines))
    start = rng.randrange(len(text))
    end = start + rng.choice((0, 1, 1, 3, 20))
    words = re.findall(r"%[\w.]+|\w+::\w+|\w+", text)
    return rng.choice(
        [
            text[:start],
            text[:start] + text[end:],
            text[:start]
            + rng.choice([*'()[]{}<>%:,="\\#^?*-. \n\t\0é²', "block0():"])
            + text[end:],
            text.replace(rng.choice(words), rng.choice(words), rng.choice((1, 2))),
            "".join(lines[:first] + lines[first + 1 :]),
            "".join([*lines[:first], lines[second], *lines[first:]]),
            "".join([*lines[:first], lines[second], *lines[first + 1 :]]),
        ]
    )


@pytest.mark.parametrize("rounds", [40, pytest.param(2_000, marks=pytest.mark.fuzz)])
@pytest.mark.parametrize("name", NODES)
def test_damaged_text_is_refused_or_valid(name, rounds):
    rng = random.Random(name)
    for _ in range(rounds):
        text = damage(dump(name), rng)
        try:
            module = read_text(text)
        except InputDiagnostic as error:
            assert re.match(r"<text>:[1-9]\d*:[1-9]\d*: error: ", str(error)), text
            continue
        has_valid_operators(module)
        try:
            printed = write_text(module)
        except OutputDiagnostic as error:
            assert "does not dominate" in str(error), text
            continue
        again = read_text(printed)
        assert len(ops_under(again)) == len(ops_under(module)), text
        assert write_text(again) == printed, text
