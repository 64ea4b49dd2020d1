"""`extract-graph`: keeps the part of a model that lies between named values.

`_names` finds the values. `_onnx` and `_torch` each say what types the new interface has, and what
the outputs need.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, SSAValue
from xdsl.passes import ModulePass

from ...dialects.core.function_info import is_onnx
from ...dialects.diagnostics import InputDiagnostic, warn
from ...dialects.editing import paused_gc, replace_uses
from ...dialects.nn import FuncOp, origin_of
from ..embedding import on_nn_functions
from ..interface import inputs_by_name, model_entry, set_inputs
from ._names import NewInterface, ValueNames
from ._onnx import OnnxPart
from ._torch import TorchPart

__all__ = ["ExtractGraphPass"]


def _rewire(
    func: FuncOp, cut: NewInterface, new_types: Mapping[str, Attribute]
) -> dict[str, SSAValue]:
    """Return the outputs, and feed the values that become inputs. Gives all inputs by name."""
    inputs = inputs_by_name(func)
    func.return_op.operands = [value for _, value in cut.outputs]
    fed: dict[SSAValue, SSAValue] = {}
    for name, type in new_types.items():
        argument = inputs[name] = func.block.insert_arg(type, len(func.block.args))
        argument.location = origin_of(cut.inputs[name])._replace(names=(name,), node="").location
        fed[cut.inputs[name]] = argument
    replace_uses(fed)
    return inputs


def _needed_inputs(
    func: FuncOp, inputs: Mapping[str, SSAValue], listed: Sequence[str]
) -> dict[str, SSAValue]:
    """Those that the user listed, and then the others that are still used."""
    used = {name: value for name, value in inputs.items() if value.first_use is not None}
    for name in listed:
        if name not in used:
            warn(f"the outputs do not depend on the input {name!r}", inputs[name])
    expected = {*listed, *func.info.get("defaults", ())}
    if listed and (others := [repr(name) for name in used if name not in expected]):
        warn(f"the outputs also need {', '.join(others)}, so that stays an input", func)
    return {name: inputs[name] for name in listed} | used


@dataclass(frozen=True)
class ExtractGraphPass(ModulePass):
    """Keeps only some outputs of a model, or cuts it between named values."""

    name = "extract-graph"

    inputs: tuple[str | int, ...] = ()
    """The values to feed, each a name or `name:type`. Other inputs stay if they are needed."""
    outputs: tuple[str | int, ...] = ()
    """The values to return; the model's own outputs if empty."""

    @paused_gc()
    @on_nn_functions
    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if not (self.inputs or self.outputs):
            raise InputDiagnostic("extract-graph needs names, as in extract-graph{outputs=a,b}")
        func = model_entry(op)
        cut = ValueNames(op, func).cut(map(str, self.inputs), map(str, self.outputs))
        part = OnnxPart(func, cut) if is_onnx(func) else TorchPart(op, func, cut)
        new_types = {name: part.input_type(name) for name in cut.new_inputs}
        inputs = _rewire(func, cut, new_types)
        part.declare_outputs()
        part.remove_the_rest(ctx, op)
        set_inputs(func, _needed_inputs(func, inputs, list(cut.inputs)))
