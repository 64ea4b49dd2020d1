"""What the trials of generated cases share.

A trial gives "right", "refused: CAUSE" or "invalid: CAUSE" (the runtime rejects the case itself).
A wrong result raises AssertionError, and so does any traceback.
"""

import functools
import re
import warnings
from typing import NamedTuple

from xdsl_nn.analysis.dominance import undominated_uses
from xdsl_nn.dialects.diagnostics import Diagnostic
from xdsl_nn.targets.mlir import mlir_text
from xdsl_nn.tools import run_passes
from xdsl_nn.tools._pipeline import parse_passes
from xdsl_nn.tools.universe import UNIVERSE
from xdsl_nn.transforms.simplify import PATTERN_NAMES

from .onnx_runs import parse_mlir
from .scf_forms import from_scf, to_scf

THROUGH_MLIR = "(print and parse)"
TO_SCF, FROM_SCF = "(to scf)", "(from scf)"
VERIFY = "(verify)"
PASSES = [
    *["nn-simplify", "nn-simplify{only=PATTERNS}", "nn-simplify{skip=PATTERNS}"] * 2,
    *["nn-optimize", "inline-calls"] * 2,
    *("cse", "dce", "canonicalize", "canonicalize-outputs", "hoist-clones"),
    *("canonicalize-names", "canonicalize-names{keep-names=false}"),
    *("lift-constants", "lift-constants{scope=local}", "lift-constants{min-size=2}"),
]


class Case(NamedTuple):
    source: str
    steps: tuple[str, ...]
    saved: bool = False
    """Whether a TorchScript program goes through the `.pt` format, rather than graph text."""
    traced: bool = False
    """Whether it is traced on contiguous tensors, rather than scripted."""

    def __repr__(self):
        form = " (as .pt)" * self.saved + " (traced)" * self.traced
        return f"{self.source}\n# {','.join(self.steps)}{form}"


class Invalid(Exception):
    """The runtime rejects the generated case."""


def some_passes(pick, least, most, more=()):
    steps = [pick([*PASSES, *more]) for _ in range(pick(range(least, most + 1)))]
    return [
        step.replace("PATTERNS", ",".join(pick(PATTERN_NAMES) for _ in range(3)))
        if "PATTERNS" in step
        else step
        for step in steps
    ]


def slow_steps(pick):
    """Each costs as much as the rest of a trial, so only some cases get one."""
    return pick([[]] * 13 + [[VERIFY]] * 2 + [[THROUGH_MLIR]])


@functools.cache
def _available():
    from xdsl.transforms import get_all_passes

    return get_all_passes() | UNIVERSE.all_passes


def transformed(module, steps, plant=None):
    """`plant` is a function that damages the module, to show that a trial would notice."""
    for step in steps:
        if step == VERIFY:
            module.verify()
        elif step == TO_SCF:
            to_scf(module)
        elif step == FROM_SCF:
            module.verify()
            from_scf(module)
        elif step == THROUGH_MLIR:
            module = parse_mlir(mlir_text(module))
        else:
            run_passes(module, parse_passes(step, _available()) if type(step) is str else [step])
            assert not undominated_uses(module), f"{step} breaks dominance"
    if plant:
        plant(module)
    return module


def trial(judge):
    @functools.wraps(judge)
    def outcome(case, plant=None):
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                return judge(case, plant) or "right"
        except Invalid as error:
            return f"invalid: {_cause(str(error))}"
        except Diagnostic as error:
            is_list = error.message[:1].isdigit() and error.notes
            return f"refused: {_cause(error.notes[0][0] if is_list else error.message)}"

    return outcome


def _cause(message):
    return re.sub(r"%?\b[a-z]?[\d.]+\b", "_", message.strip().partition("\n")[0])[:100]
