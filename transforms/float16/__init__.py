"""`convert-to-float16`: computes in half precision wherever that is safe.

`_units` divides a function into units, each of which takes and gives either float32 or float16:
an operator, or one value that passes into or out of a region. `_ranges` finds the units whose
numbers float16 cannot hold, with the lists of `_operators`, and `_choice` settles the rest.
`_rewrite` changes the types, and casts where two units differ.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from ...analysis.facts.calls import facts_of
from ...dialects.core.weights import LARGE
from ...dialects.diagnostics import PassDiagnostic, did_you_mean, warn
from ...dialects.editing import functions, ops_under, paused_gc
from ...dialects.formats.onnx.opsets import split_kind
from ...dialects.nn import CallOp, FuncOp, OperatorOp, WeightAttr, origin_of
from ...dialects.schemas.onnx_catalog import onnx_kinds
from ..embedding import on_nn_functions
from ..inline_calls import InlineCallsPass
from ..interface import onnx_entry, require_known_opset
from ..simplify.patterns import FOLD_LIMIT
from ._choice import half_units
from ._ranges import units_out_of_range
from ._rewrite import Narrowing
from ._units import Units

__all__ = ["ConvertToFloat16Pass"]


def _names_of(op: Operation) -> Iterator[str]:
    """What `keep` may call an op: its type, its node, a result, or the call it came from."""
    if type(op) is OperatorOp:
        yield from (op.kind, split_kind(op.kind)[1])
    elif type(op) is FuncOp:
        yield op.info.get("name", op.function_name)
    elif op.regions:
        yield op.name.removeprefix("nn.").title()
    origin = origin_of(op)
    while origin is not None:
        yield from filter(None, (origin.node, *origin.names))
        origin = origin.caller


def _require_known(module: ModuleOp, func: FuncOp, keep: Collection[str]) -> None:
    """A standard operator need not occur, so that one list serves many models."""
    known = {name for op in ops_under(module) for name in _names_of(op)} if keep else set[str]()
    known.update(name for kind in onnx_kinds() for name in (kind, split_kind(kind)[1]))
    for name in keep:
        if name not in known:
            hint = did_you_mean(name, known)
            raise PassDiagnostic(
                f"there is no operator, node or value {name!r} to keep{hint}", func
            )


def _kept_ops(func: FuncOp, keep: Collection[str]) -> set[Operation]:
    kept: set[Operation] = set()
    for op in ops_under(func) if keep else ():
        if op.parent_op() in kept or any(name in keep for name in _names_of(op)):
            kept.add(op)
    return kept


def _inline_functions(ctx: Context, module: ModuleOp, keep: Collection[str]) -> None:
    """Each call of a function may need other casts. One that is kept is left as it is."""
    calls = [op for op in ops_under(module) if type(op) is CallOp]
    kept = {op.callee_name for op in calls if any(name in keep for name in _names_of(op))}
    local = (func for func in functions(module) if func.is_private)
    kept.update(func.function_name for func in local if next(_names_of(func)) in keep)
    if calls:
        InlineCallsPass(keep=tuple(kept)).apply(ctx, module)


def _warn_of_listed_weights(func: FuncOp) -> None:
    weights = [w for w in func.info.get("defaults", {}).values() if type(w) is WeightAttr]
    if any(weight.data.dtype == "f32" and weight.nbytes > LARGE for weight in weights):
        warn("weights that are inputs stay float32: run freeze-initializers first", func)


@dataclass(frozen=True)
class ConvertToFloat16Pass(ModulePass):
    """Converts an ONNX model from float32 to float16, and keeps its inputs and outputs."""

    name = "convert-to-float16"
    rounding_error = 1e-2
    """What a check allows. The outputs keep their dtype, which does not show the precision."""

    keep: tuple[str | int, ...] = ()
    """What stays in float32: types of operators, local functions, nodes, or their results."""

    @paused_gc()
    @on_nn_functions
    def apply(self, ctx: Context, op: ModuleOp) -> None:
        func = onnx_entry(op, "run convert-torch-to-onnx first")
        require_known_opset(func)
        keep = {name.strip() for given in map(str, self.keep) for name in given.split(",")}
        _require_known(op, func, keep)
        _warn_of_listed_weights(func)
        _inline_functions(ctx, op, keep)
        facts = facts_of(func, FOLD_LIMIT)
        units, kept = Units(func, facts), _kept_ops(func, keep)
        pinned = units_out_of_range(func, units, facts) | {u for u in units.all if u.op in kept}
        Narrowing(func, units, half_units(units, pinned), kept).apply()
