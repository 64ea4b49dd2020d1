"""Lowering models to linalg and running them in IREE, many to one call of its compiler."""

import multiprocessing
import warnings
from typing import NamedTuple

import numpy as np
import pytest
from xdsl.dialects.builtin import ModuleOp, StringAttr

from xdsl_nn.frontends import load
from xdsl_nn.targets.mlir import mlir_text
from xdsl_nn.tools import run_passes

compiler = pytest.importorskip("iree.compiler")
runtime = pytest.importorskip("iree.runtime")

FLAGS = [
    "--iree-llvmcpu-target-cpu=host",
    "--iree-input-demote-f64-to-f32=false",
    "--iree-stream-resource-min-offset-alignment=1",
    "--iree-stream-emulate-memset",
]
"""Those that the page of the pass asks for."""
_BATCH = 40
_TOLERANCES = {"bfloat16": 2e-2, "float16": 1e-2, "float32": 2e-4, "float64": 1e-7}


class Case(NamedTuple):
    """A lowered model, and for each run its inputs and the outputs to expect."""

    name: str
    module: ModuleOp
    runs: list


def lowered(source):
    """The result is also taken through text."""
    module = load(source)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*lowered as constants")
        run_passes(module, "convert-nn-to-linalg")
    module = load(mlir_text(module))
    module.verify()
    return module


def difference(expected, outputs):
    """How the outputs of a run are wrong, or an empty string."""
    for index, (want, got) in enumerate(zip(expected, outputs, strict=True)):
        want = np.asarray(want)
        if (want.dtype, want.shape) != (got.dtype, got.shape):
            return f"output {index} is {got.dtype}{got.shape}, not {want.dtype}{want.shape}"
        if tolerance := _TOLERANCES.get(want.dtype.name):
            want, got = want.astype(float), got.astype(float)
        with np.errstate(all="ignore"):
            close = np.isclose(got, want, tolerance, tolerance, True) if tolerance else got == want
        if not np.all(close):
            return f"output {index} has {got[~close][:4]} for {want[~close][:4]}"
    return ""


def _text(cases):
    functions = [case.module.body.block.first_op.clone() for case in cases]
    for number, function in enumerate(functions):
        function.sym_name = StringAttr(f"case{number}")
    return mlir_text(ModuleOp(functions), locations=False)


def _run(function, inputs):
    found = function(*(np.array(value, order="C") for value in inputs))
    return [np.array(each.to_host()) for each in (found if isinstance(found, tuple) else [found])]


def _judge(binary, number, runs, pipe):
    """A string in the place of the outputs is part of the error that the run must stop with."""
    function = runtime.load_vm_flatbuffer(binary, driver="local-sync")[f"case{number}"]
    faults = []
    for inputs, expected in runs:
        try:
            outputs = _run(function, inputs)
            faults.append(
                "no error" if isinstance(expected, str) else difference(expected, outputs)
            )
        except Exception as error:  # IREE raises many unrelated types.
            faults.append(
                "" if isinstance(expected, str) and expected in str(error) else str(error)
            )
    pipe.send(next(filter(None, faults), ""))


def _fault(binary, number, case):
    """In a process of its own, since wrong code may crash or never end."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=_judge, args=(binary, number, case.runs, sender))
    child.start()
    sender.close()
    try:
        return receiver.recv() if receiver.poll(60) else "it does not end"
    except EOFError:
        return "it crashes"
    finally:
        child.kill()
        child.join()


def _batch_faults(cases):
    try:
        binary = compiler.compile_str(_text(cases), target_backends=["llvm-cpu"], extra_args=FLAGS)
    except compiler.CompilerToolError as error:
        if len(cases) == 1:
            lines = [
                line for line in str(error).splitlines() if "error:" in line or "Assert" in line
            ]
            return {cases[0].name: f"IREE cannot compile it: {(lines or [str(error)])[0][:300]}"}
        half = len(cases) // 2
        return _batch_faults(cases[:half]) | _batch_faults(cases[half:])
    found = {case.name: _fault(binary, number, case) for number, case in enumerate(cases)}
    return {name: fault for name, fault in found.items() if fault}


def faults(cases):
    """What is wrong, by the name of the case."""
    found = {}
    for start in range(0, len(cases), _BATCH):
        found |= _batch_faults(cases[start : start + _BATCH])
    return found
