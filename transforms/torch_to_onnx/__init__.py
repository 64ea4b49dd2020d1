"""`convert-torch-to-onnx`, and what it takes to add a lowering for an operator of your own.

`_stages` inlines, freezes and removes mutation first, and simplifies afterwards. `_converter` walks
the function, with the stand-ins for values that `_symbolic` and `_tensor` define. It looks each
operator up in `_lowering_table`, which `_lowerings` fills, and emits ONNX through `_builder`.
`_control` and `_forms` handle branches and loops, and `_entry` and `_interface` inputs and outputs.
`_complex_calls` applies real lowerings to complex tensors, and `_known_layouts` finds the strides.
`_scan_outputs` and `_usual_forms` put the result into the forms that other tools know.
"""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ...dialects.editing import paused_gc
from ..embedding import on_nn_functions
from ._kernels import OPSET
from ._lowering_table import lowering
from ._options import ExportOptions
from ._stages import convert_module

__all__ = ["ConvertTorchToOnnxPass", "lowering"]


@dataclass(frozen=True)
class ConvertTorchToOnnxPass(ModulePass):
    """Rewrites a PyTorch model as an ONNX one, keeping its branches and loops."""

    name = "convert-torch-to-onnx"

    input_types: tuple[str, ...] = ()
    """Types for the inputs, such as `x:f32[batch,3]`. Every tensor needs at least a dtype."""
    method: str = ""
    """The public function to convert; by default the first, which is `forward`."""
    input_names: tuple[str, ...] = ()
    """Names for the model's first inputs."""
    output_names: tuple[str, ...] = ()
    """Names for the model's first outputs."""
    fix_defaults: tuple[str, ...] = ()
    """The arguments that always have their default, and are no inputs; or `all` that have one."""
    reset_state: bool = False
    """Whether each call starts from the saved state, which is then no input and no output."""
    opset: int = OPSET
    """The version of ONNX's operators to write, as for `convert-opset`."""

    @paused_gc()
    @on_nn_functions
    def apply(self, ctx: Context, op: ModuleOp) -> None:
        options = ExportOptions(*(getattr(self, name) for name in ExportOptions._fields))
        convert_module(ctx, op, options)
