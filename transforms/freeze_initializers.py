"""`freeze-initializers`: an ONNX input that has an initializer becomes that constant."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, cast

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from ..dialects.core import types
from ..dialects.core.function_info import MODEL_FACTS
from ..dialects.core.literals import LiteralAttr
from ..dialects.diagnostics import PassDiagnostic, did_you_mean
from ..dialects.editing import ops_of, paused_gc, replace_uses
from ..dialects.formats.onnx import tensors
from ..dialects.formats.onnx.opsets import model_facts
from ..dialects.nn import ConstantOp, FuncOp, InitializerOp, origin_of
from .embedding import on_nn_functions
from .interface import inputs_by_name, onnx_entry, set_inputs
from .rewriting import Edits, rewriter_for
from .simplify.finish import hide_zero_divisors

__all__ = ["FreezeInitializersPass"]

_FIRST_IR_WITH_UNLISTED_INITIALIZERS = 4


def _stored(name: str, default: Any, argument: SSAValue) -> Operation:
    origin, dense = origin_of(argument).named(name), tensors.dense_type(default)
    if isinstance(argument.type, types.CompositeType):
        raise PassDiagnostic(f"input {name!r} is not a tensor, as its initializer is", argument)
    if not tensors.is_sparse(default):
        return InitializerOp(name, default, dense, origin)
    if isinstance(argument.type, types.SparseType):
        return InitializerOp(name, default, argument.type, origin)
    return ConstantOp(default, dense, origin)  # Operators take no sparse initializer.


def _require_known(func: FuncOp, names: Collection[str], defaults: Collection[str]) -> None:
    """A name may also be that of an initializer that is a constant already."""
    constants = {op.weight_name for op in ops_of(func.block) if type(op) is InitializerOp}
    inputs = inputs_by_name(func)
    for name in names:
        if name in defaults or name in constants:
            continue
        if name in inputs:
            raise PassDiagnostic(f"input {name!r} has no initializer", inputs[name])
        hint = did_you_mean(name, [*defaults, *constants])
        raise PassDiagnostic(f"there is no initializer {name!r}{hint}", func)


def _stop_listing_initializers(module: ModuleOp) -> None:
    facts, version = model_facts(module), _FIRST_IR_WITH_UNLISTED_INITIALIZERS
    if facts.get("ir_version", version) < version:
        module.attributes[MODEL_FACTS] = LiteralAttr({**facts, "ir_version": version})


@dataclass(frozen=True)
class FreezeInitializersPass(ModulePass):
    """Makes constants of the initializers that an ONNX model lists as inputs."""

    name = "freeze-initializers"

    names: tuple[str | int, ...] = ()
    """The inputs to freeze; all that have an initializer if empty."""

    @paused_gc()
    @on_nn_functions
    def apply(self, ctx: Context, op: ModuleOp) -> None:
        func = onnx_entry(op, "nn-freeze makes constants of the weights")
        defaults, inputs = func.info.get("defaults", {}), inputs_by_name(func)
        chosen = dict.fromkeys(map(str, self.names)) or defaults
        _require_known(func, chosen, defaults)
        frozen = {
            argument: _stored(name, defaults[name], argument)
            for name, argument in inputs.items()
            if name in chosen and name in defaults
        }
        func.block.insert_ops_before(list(frozen.values()), cast(Operation, func.block.first_op))
        users = replace_uses({argument: stored.results[0] for argument, stored in frozen.items()})
        hide_zero_divisors(list(users), Edits(rewriter_for(op)))
        set_inputs(func, {name: value for name, value in inputs.items() if value not in frozen})
        _stop_listing_initializers(op)
