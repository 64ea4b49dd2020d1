"""The passes that run before and after the conversion itself."""

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from ...analysis.dominance import undominated_uses
from ...analysis.facts.lattice import meet
from ...dialects.core.function_info import MODEL_FACTS
from ...dialects.core.literals import literal
from ...dialects.diagnostics import PassDiagnostic, warn
from ...dialects.editing import (
    copy_op,
    erase,
    functions,
    ops_of,
    ops_under,
    replace_uses,
    set_arguments,
)
from ...dialects.nn import AnyTensorType, FuncOp, InitializerOp, OperatorOp, Origin, origin_of
from ...dialects.reference_bodies import expand_operators
from ..convert_opset import ConvertOpsetPass
from ..fix_inplace.steps import fix_inplace
from ..freeze import freeze_method
from ..hoist_clones import HoistClonesPass
from ..inline_calls import InlineCallsPass
from ..input_layouts import has_layout, own_layouts
from ..input_types import (
    apply_input_types,
    by_position,
    fixed_defaults,
    stated_types,
    strided_inputs,
    without_inputs,
)
from ..lift_constants import LiftConstantsPass
from ..simplify.fixpoint import simplify_function
from ._entry import Inputs, convert
from ._fixed_branches import protect_fixed_branches
from ._grad_modes import remove_grad_modes
from ._kernels import OPSET
from ._known_layouts import mark_known_layouts
from ._lowering_table import custom_lowering
from ._objects import objects_to_values
from ._options import ExportOptions, name_nodes, rename_interface, saved_state
from ._saved_layouts import restore_saved_layouts
from ._scan_outputs import use_scan_outputs
from ._usual_forms import use_usual_forms


def _entry(module: ModuleOp, name: str = "") -> FuncOp:
    public = [function for function in functions(module) if not function.is_private]
    chosen = [function for function in public if name in ("", function.function_name)]
    if not chosen:
        raise PassDiagnostic("there is no function to convert", next(iter(public), None))
    return chosen[0]


def _without_mutation(
    ctx: Context, module: ModuleOp, options: ExportOptions
) -> tuple[FuncOp, Inputs]:
    """The entry function, flat and pure. `module` is only read."""
    method = options.method
    work = ModuleOp([copy_op(op) for op in functions(module)], module.attributes.copy())
    if undominated_uses(work):
        HoistClonesPass().apply(ctx, work)
    expand_operators(work, keeps=custom_lowering)
    input_types = by_position(_entry(work, method), options.input_types)
    constants = fixed_defaults(_entry(work, method), options.fix_defaults)
    freeze_method(work, method, copies_state=False)
    InlineCallsPass().apply(ctx, work)
    function = _entry(work, method)
    for other in functions(work):
        if other is not function:
            erase(other)
    remove_grad_modes(function)
    objects_to_values(function)
    input_types = without_inputs(function, input_types, constants)
    stated = (own_layouts(function) | stated_types(function, input_types, layouts=True)).items()
    layouts = {argument.index: type for argument, type in stated if has_layout(type)}
    apply_input_types(function, input_types)
    strided = strided_inputs(function, input_types)
    simplify_function(function)
    restore_saved_layouts(function)
    mark_known_layouts(function, strided)
    operators = (op for op in ops_under(function) if type(op) is OperatorOp)
    pure = {op.kind for op in operators if op.schema is None and custom_lowering(op)}
    # ONNX has no strides, and no way to pass a write on to the caller.
    fix_inplace(
        work, inputs="clone", pure=pure, strides=False, warn_of_inputs=False, strided_inputs=strided
    )
    function = _entry(work)
    if options.reset_state:
        constants |= saved_state(function)
    return function, Inputs(layouts, constants)


def _simplify_around_weights(function: FuncOp) -> None:
    """Simplify the function without folding, merging or renaming any weight.

    To hide the weights, they are turned into inputs first, and back into initializers afterwards.
    """
    info, count = function.info, len(function.block.args)
    weights = [op for op in ops_of(function.block) if type(op) is InitializerOp]
    block = set_arguments(function.body, [*function.block.args, *(w.result.type for w in weights)])
    replace_uses({op.result: value for op, value in zip(weights, block.args[count:])})
    for op in weights:
        block.detach_op(op)
    function.info = {
        **info,
        "inputs": [*info.get("inputs", []), *(op.weight_name for op in weights)],
    }
    simplify_function(function, opset=OPSET)
    block = function.block
    used = {value: op for value, op in zip(block.args[count:], weights) if value.first_use}
    replace_uses({value: op.result for value, op in used.items()})
    block.insert_ops_before(list(used.values()), ops_of(block)[0])
    set_arguments(function.body, block.args[:count])
    function.info = {**function.info, "inputs": info.get("inputs", [])}


def _settle_outputs(function: FuncOp) -> list[tuple[str, Origin]]:
    """Declare what simplifying has found out about the outputs, and say which lack a rank."""
    info, values = function.info, function.return_op.operands
    found = [
        meet(stated, value.type) for stated, value in zip(info.get("output_types", ()), values)
    ]
    function.info = {**info, "output_types": found}
    return [
        (f"the rank of {name!r} is decided at run time, so it has no shape", origin_of(function))
        for name, output in zip(info.get("outputs", ()), found)
        if isinstance(output, AnyTensorType) and output.shape is None
    ]


def convert_module(ctx: Context, module: ModuleOp, options: ExportOptions) -> None:
    if MODEL_FACTS in module.attributes:
        if options.shape_the_model():
            message = "this is an ONNX model already, so the export's options would have no effect"
            raise PassDiagnostic(f"{message}; convert-opset changes its opset", _entry(module))
        return
    function, cautions = convert(*_without_mutation(ctx, module, options))
    result = ModuleOp([function], {MODEL_FACTS: literal({"opsets": {"": OPSET}})})
    use_scan_outputs(function)
    _simplify_around_weights(function)
    use_usual_forms(function)
    protect_fixed_branches(function)
    if options.opset != OPSET:
        ConvertOpsetPass(options.opset).apply(ctx, result)
        (function,) = functions(result)
    LiftConstantsPass().apply(ctx, result)
    rename_interface(function, options)
    name_nodes(function)
    cautions += _settle_outputs(function)
    for message, origin in cautions:
        warn(message, origin)
    for op in ops_of(module.body.block):
        erase(op)
    module.body.block.add_op(result.body.block.detach_op(function))
    foreign = {key: value for key, value in module.attributes.items() if not key.startswith("nn.")}
    module.attributes = foreign | result.attributes
