"""What the passes that edit a model's inputs and outputs have in common."""

from collections.abc import Mapping
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from ..analysis.dominance import require_dominance
from ..analysis.facts.contents import FIRST_OPSET
from ..dialects.core.function_info import input_names, is_onnx
from ..dialects.diagnostics import PassDiagnostic
from ..dialects.editing import first_public, set_arguments
from ..dialects.formats.onnx.opsets import opset_in
from ..dialects.names import NUMBERED, Namespace
from ..dialects.nn import FuncOp

_BY_INPUT = ("defaults", "state_inputs")


def model_entry(module: ModuleOp) -> FuncOp:
    """The function whose inputs and outputs are the model's, in a module that can be edited."""
    if (func := first_public(module)) is None:
        raise PassDiagnostic("the module has no public function", module)
    require_dominance(module)
    return func


def onnx_entry(module: ModuleOp, for_torchscript: str) -> FuncOp:
    """Like `model_entry`, for ONNX alone. The refusal ends with the advice `for_torchscript`."""
    func = model_entry(module)
    if not is_onnx(func):
        raise PassDiagnostic(f"this pass is for ONNX; for TorchScript, {for_torchscript}", func)
    return func


def require_known_opset(func: FuncOp) -> None:
    """No types or sizes are inferred in the oldest opsets."""
    if (opset := opset_in(func, "") or FIRST_OPSET) < FIRST_OPSET:
        raise PassDiagnostic(f"opset {opset} is too old: this needs {FIRST_OPSET} or later", func)


def inputs_by_name(func: FuncOp) -> dict[str, SSAValue]:
    """An argument that has no name of its own gets the one that it would be written with."""
    given = input_names(func)
    names = Namespace(NUMBERED, wanted=lambda: given)
    return {names.claim(name, "input"): value for name, value in zip(given, func.block.args)}


def set_inputs(func: FuncOp, inputs: Mapping[str, SSAValue]) -> None:
    """Keep only these arguments, in this order, and forget what is recorded of the others."""
    set_arguments(func.body, list(inputs.values()))
    info: dict[str, Any] = {**func.info}
    if "inputs" in info or is_onnx(func):
        info["inputs"] = list(inputs)
    for key in _BY_INPUT:
        info[key] = {name: value for name, value in info.get(key, {}).items() if name in inputs}
    func.info = {key: value for key, value in info.items() if value}
