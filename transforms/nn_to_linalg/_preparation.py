"""Rewrites in our own dialect that leave the patterns fewer things to know."""

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.transforms.dead_code_elimination import is_trivially_dead

from ...dialects import nn
from ...dialects.core.function_info import MODEL_FACTS
from ...dialects.core.literals import literal
from ...dialects.diagnostics import PassDiagnostic, warn
from ...dialects.editing import erase, functions, ops_of, ops_under, replace_uses
from ...dialects.formats.onnx.opsets import declared_opsets, model_facts
from ...dialects.reference_bodies import expand_operators
from ...dialects.schemas.kinds import onnx_kinds
from ..convert_opset import convert_function
from ..inline_calls import InlineCallsPass
from ..interface import inputs_by_name, set_inputs
from ._facts import LoweringFacts
from ._joined_sequences import join_early
from ._pattern_table import OPSET, PATTERNS

BY_DEFINITION = onnx_kinds("""
    Celu Gelu HardSwish Mish Selu Shrink Softsign Swish SwiGLU ThresholdedRelu
    ReduceL1 ReduceL2 ReduceLogSum ReduceSumSquare
    GroupNormalization LayerNormalization MeanVarianceNormalization RMSNormalization
    Attention RotaryEmbedding CenterCropPad DynamicQuantizeLinear
    NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss
""")
"""The operators that are lowered as the others that define them. Each is tested that way."""


def _require_onnx(module: ModuleOp) -> None:
    for function in functions(module):
        is_torch = any(isinstance(each, nn.RefType) for each in function.block.arg_types) or any(
            type(op) is nn.OperatorOp and op.opset is None for op in ops_under(function)
        )
        if is_torch:
            raise PassDiagnostic("only ONNX is lowered: run convert-torch-to-onnx first", function)


def _store_defaults(function: nn.FuncOp) -> None:
    """A `func.func` has no optional arguments."""
    defaults, inputs = function.info.get("defaults", {}), inputs_by_name(function)
    stored: dict[SSAValue, Operation] = {
        argument: nn.InitializerOp(name, defaults[name], None, nn.origin_of(argument))
        for name, argument in inputs.items()
        if isinstance(defaults.get(name), nn.WeightAttr)
    }
    if not stored:
        return
    warn(f"{len(stored)} input(s) with an initializer are lowered as constants", function)
    function.block.insert_ops_before(list(stored.values()), ops_of(function.block)[0])
    replace_uses({argument: op.results[0] for argument, op in stored.items()})
    set_inputs(function, {name: value for name, value in inputs.items() if value not in stored})


def _remove_unused(function: nn.FuncOp) -> None:
    for op in reversed(ops_under(function)):
        if is_trivially_dead(op):
            erase(op)


def prepare(ctx: Context, module: ModuleOp) -> dict[Operation, str]:
    """Gives the operators that could not be taken to the patterns' opset, and what they have."""
    _require_onnx(module)
    InlineCallsPass().apply(ctx, module)
    expand_operators(module, keeps=lambda op: op.kind in PATTERNS)
    obstacles: dict[Operation, str] = {}
    for function in functions(module):
        _store_defaults(function)
        _remove_unused(function)
        expanded = BY_DEFINITION - PATTERNS.keys()
        obstacles |= convert_function(function, LoweringFacts([function]), OPSET, expanded)
        join_early(function)
        _remove_unused(function)
    if MODEL_FACTS in module.attributes:
        opsets = {**declared_opsets(module), "": OPSET}
        module.attributes[MODEL_FACTS] = literal(dict(model_facts(module), opsets=opsets))
    return obstacles
