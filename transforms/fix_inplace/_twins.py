"""The pure form of each operator that writes a tensor."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple, cast

from xdsl.ir import Attribute, Operation, SSAValue

from ...analysis.aliases.graph import returned_operand
from ...analysis.facts.torch.dtype_knowledge import DTypeKnowledge
from ...dialects import nn
from ...dialects.core.types import DEVICE
from ...dialects.schemas.catalog import overloads
from ...dialects.schemas.kinds import (
    GROW_TO_FIT,
    KEEP_SHAPE_OF_OUT,
    RESIZES,
    STORAGE_SWAPS,
    VIEWS_IN_PLACE,
    aten,
)
from ...dialects.schemas.schema import Argument, Schema
from ..emitter import INTS, Emitter, Operand
from ._statistics import with_statistics

RESHAPING = VIEWS_IN_PLACE | aten("detach_")
"""Leave what is stored as it is."""

_CHANGE_LAYOUT = RESHAPING | RESIZES | aten("requires_grad_ set_")
_NO_PURE_FORM = STORAGE_SWAPS | aten("_coalesced_")
_RENAMED = {
    "aten::_index_put_impl_": "aten::_index_put_impl",
    "aten::_no_grad_uniform_": "aten::uniform",
    "aten::_no_grad_normal_": "aten::normal_functional",
}
_OTHER_DTYPE = aten("""
    eq_ ne_ lt_ le_ gt_ ge_ less_ less_equal_ greater_ greater_equal_ not_equal_ float_power_
    logical_and_ logical_or_ logical_xor_ logical_not_
""")
_NEVER_PROMOTE = aten("""
    masked_fill_ masked_scatter_ index_put_ _index_put_impl_ index_add_ index_copy_ index_fill_
    index_reduce_ scatter_ scatter_add_ scatter_reduce_ put_ fill_ bernoulli_ addmm_ addbmm_
    baddbmm_ resize_as_
""")
_COMPUTE_IN_OUT_DTYPE = aten("sum nansum prod mean nanmean cumsum cumprod cumsum_ cumprod_")
_OVERWRITE = aten("""
    uniform_ normal_ exponential_ cauchy_ log_normal_ geometric_ random_ bernoulli_
    _no_grad_uniform_ _no_grad_normal_
""")
_WRITE_EVERY_ELEMENT = aten("fill_ zero_ copy_")
_SCALARS = ("nn.int", "nn.float", "nn.bool", "nn.number", "nn.complex", "nn.none", "nn.str")


class PureResult(NamedTuple):
    """What the pure form of a write computes."""

    written: Sequence[SSAValue]
    """The new value of each written operand."""
    fresh: dict[int, SSAValue]
    """By position, the results that are not written operands."""


def _same_arguments(
    ours: Sequence[Argument], theirs: Sequence[Argument], by_name: bool
) -> list[int | None] | None:
    """For each of `theirs`, which of `ours` it takes, or None for one that keeps its default."""
    keys = [(a.name if by_name else index, a.pattern) for index, a in enumerate(ours)]
    sources: list[int | None] = []
    for index, argument in enumerate(theirs):
        key = (argument.name if by_name else index, argument.pattern)
        optional = (key[0], argument.pattern[-1]) if argument.pattern[0] == "?" else key
        found = next((keys.index(k) for k in (key, optional) if k in keys), None)
        if found is None and argument.default is None:
            return None
        sources.append(found)
    return sources if len(ours) == sum(source is not None for source in sources) else None


class Twin(NamedTuple):
    """A pure overload, and for each of its arguments the operand of the write that it takes."""

    schema: Schema
    sources: list[int | None]
    target: int
    """The first operand that is written."""


def changes_layout(op: Operation) -> bool:
    return type(op) is nn.OperatorOp and op.kind in _CHANGE_LAYOUT


@cache
def is_out_variant(schema: Schema) -> bool:
    return bool(schema.writes) and schema.arguments[schema.writes[-1]].keyword_only


def may_resize(write: Operation) -> bool:
    """Whether the written tensor takes the shape of the result, in the storage that it has."""
    schema = write.schema if type(write) is nn.OperatorOp else None
    return schema is not None and (is_out_variant(schema) or schema.kind in GROW_TO_FIT)


def changes_shape(write: Operation) -> bool:
    return changes_layout(write) or may_resize(write)


def _outputs(schema: Schema) -> list[int | None]:
    """For each result of the twin, the operand that it is the new value of, if any."""
    returned = [returned_operand(schema, index) for index in range(len(schema.returns))]
    rest = [index for index in schema.writes if index not in returned]
    rest.sort(key=lambda index: not schema.arguments[index].keyword_only)
    return [*returned, *rest]


@cache
def find_twin(schema: Schema) -> Twin | None:
    kind = schema.kind
    if kind in _NO_PURE_FORM:
        return None
    if kind.startswith("aten::__i") and kind.endswith("__"):
        base = kind.replace("__i", "__")
    else:
        base = _RENAMED.get(kind, kind if kind.endswith("__") else kind.removesuffix("_"))
    kept = [
        i for i, a in enumerate(schema.arguments) if not (i in schema.writes and a.keyword_only)
    ]
    ours = [schema.arguments[index] for index in kept]
    candidates = [
        candidate
        for candidate in (*overloads(f"{base}_functional"), *overloads(base))
        if not candidate.writes and len(candidate.returns) == len(_outputs(schema))
    ]
    for by_name in (True, False):
        for candidate in sorted(candidates, key=lambda c: len(c.arguments)):
            if (found := _same_arguments(ours, candidate.arguments, by_name)) is not None:
                sources = [None if index is None else kept[index] for index in found]
                return Twin(candidate, sources, schema.writes[0])
    return None


def _copy(builder: Emitter, operands: Sequence[SSAValue]) -> SSAValue:
    # `aten::copy` has no derivative.
    target, source = operands[:2]
    if not isinstance(source.type, nn.AnyTensorType):
        return builder.op("aten::fill", target, source)
    return builder.op(
        "aten::to", builder.op("aten::expand_as", source, target), target, False, True
    )


def _fill_diagonal(builder: Emitter, operands: Sequence[SSAValue]) -> SSAValue:
    """Every element a fixed step apart, as in PyTorch: that covers cubes and `wrap` alike."""
    target, value, wrap = operands
    width = builder.integer("aten::size", target, 1)
    rank = builder.integer("aten::dim", target)

    def widen(_: SSAValue, step: SSAValue) -> list[Operand]:
        return [builder.integer("aten::add", builder.integer("aten::mul", step, width), 1)]

    (step,) = builder.repeat(builder.integer("aten::sub", rank, 1), [1], widen)
    (end,) = builder.branch(
        wrap,
        [nn.INT],
        lambda: [builder.integer("aten::numel", target)],
        lambda: [builder.integer("aten::mul", width, step)],
    )
    flat = builder.op("aten::reshape", target, [-1])
    filled = builder.op("aten::fill", builder.op("aten::slice", flat, 0, 0, end, step), value)
    whole = builder.op("aten::slice_scatter", flat, filled, 0, 0, end, step)
    return builder.op("aten::reshape_as", whole, target)


def _zero(builder: Emitter, operands: Sequence[SSAValue]) -> SSAValue:
    return builder.op("aten::zeros_like", operands[0])


_BY_HAND: dict[str, Callable[[Emitter, Sequence[SSAValue]], SSAValue]] = {
    "aten::copy_": _copy,
    "aten::fill_diagonal_": _fill_diagonal,
    "aten::zero_": _zero,
    "aten::_no_grad_zero_": _zero,
    "aten::_no_grad_fill_": lambda builder, operands: builder.op("aten::fill", *operands),
    "aten::requires_grad_": lambda builder, operands: builder.op("aten::detach", operands[0]),
}


def has_pure_form(op: nn.OperatorOp) -> bool:
    schema = cast(Schema, op.schema)
    if op.kind == "aten::requires_grad_":
        return nn.constant_of(op.operands[1]) is False
    if op.kind == "aten::set_":
        return schema.overload == "source_Tensor"
    return op.kind in _BY_HAND or schema.writes_statistics or find_twin(schema) is not None


def writes_part(op: nn.OperatorOp) -> bool:
    """Whether some elements of the written tensor may keep their values."""
    schema = cast(Schema, op.schema)
    everywhere = schema.is_pointwise or op.kind in _WRITE_EVERY_ELEMENT or is_out_variant(schema)
    return op.kind == "aten::masked_fill_" or not everywhere


def loses_layout(op: nn.OperatorOp) -> bool:
    """Whether the twin's result may order its axes otherwise than the written tensor does."""
    schema = cast(Schema, op.schema)
    return is_out_variant(schema) or not schema.is_pointwise or writes_part(op)


def as_resized(builder: Emitter, op: nn.OperatorOp, new: SSAValue) -> SSAValue:
    """The twin's result, laid out as the tensor that `op` has resized."""
    is_contiguous = cast(Schema, op.schema).resizes_to_contiguous
    return builder.op("aten::contiguous", new) if is_contiguous else new


def same_shape(builder: Emitter, a: SSAValue, b: SSAValue) -> SSAValue:
    return builder.test("aten::eq", *(builder.op("aten::size", v, type=INTS) for v in (a, b)))


def needs_cast(op: nn.OperatorOp, index: int, dtypes: DTypeKnowledge | None) -> bool:
    """Whether the twin's result may have another dtype than the operand that is written."""
    schema, kind = cast(Schema, op.schema), op.kind
    if kind in _BY_HAND or schema.writes_statistics:
        return False
    if dtypes is None:  # Autocast leaves a write alone, but not its twin.
        return True
    if kind in _NEVER_PROMOTE or kind in _COMPUTE_IN_OUT_DTYPE:
        return kind in _COMPUTE_IN_OUT_DTYPE and not _asks_for_dtype(op)
    if is_out_variant(schema):
        return True
    operands = list(op.operands)
    target = operands[index]
    if kind in _OTHER_DTYPE:
        return not dtypes.is_bool(target) or kind == "aten::float_power_"
    # A scalar cannot promote: the operator would have refused to write the result.
    return any(v.type.name not in _SCALARS and not dtypes.same(v, target) for v in operands[1:])


def _asks_for_dtype(op: nn.OperatorOp) -> bool:
    dtype = op.argument("dtype")
    return dtype is not None and nn.constant_of(dtype) is None


def _twin_operand(
    builder: Emitter, op: nn.OperatorOp, twin: Twin, position: int, operands: Sequence[SSAValue]
) -> SSAValue:
    source, name = twin.sources[position], twin.schema.arguments[position].name
    target = operands[twin.target]
    if source is None:
        # A factory takes from `out` what it is otherwise told.
        if name == "dtype":
            return builder.integer("prim::dtype", target)
        if name == "device":
            return builder.op("prim::device", target, type=DEVICE)
        return builder.value(twin.schema.default(position))
    if name == "dtype" and op.kind in _COMPUTE_IN_OUT_DTYPE and _asks_for_dtype(op):
        return builder.integer("prim::dtype", target)
    if source == 0 and op.kind in _OVERWRITE:
        return builder.op("aten::detach", target)  # These twins have no derivative.
    if (
        source == 0
        and op.kind == "aten::normal"
        and op.operator.data.overload == "Tensor_float_out"
    ):
        return _broadcast_unless_empty(builder, operands[0], target)
    return operands[source]


def _broadcast_unless_empty(builder: Emitter, value: SSAValue, out: SSAValue) -> SSAValue:
    def widened() -> list[SSAValue]:
        return [builder.op("aten::add", value, builder.op("aten::zeros_like", out))]

    is_empty = builder.test("aten::eq", builder.integer("aten::numel", out), 0)
    return builder.branch(is_empty, [nn.REF], lambda: [value], widened)[0]


def _shaped_like(builder: Emitter, new: SSAValue, out: SSAValue) -> SSAValue:
    """`new` in the shape of `out`, if it has as many elements."""
    fits = builder.test("aten::eq", *(builder.integer("aten::numel", v) for v in (new, out)))
    return builder.branch(
        fits, [nn.REF], lambda: [builder.op("aten::reshape_as", new, out)], lambda: [new]
    )[0]


def pure_form(
    builder: Emitter, op: nn.OperatorOp, operands: Sequence[SSAValue], types: Sequence[Attribute]
) -> PureResult:
    """Compute what `op` would write, given its operands' values and the types to give that."""
    schema = cast(Schema, op.schema)
    if by_hand := _BY_HAND.get(schema.kind):
        return PureResult([by_hand(builder, operands)], {})
    if schema.writes_statistics:
        results, statistics = with_statistics(builder, op, operands)
        return PureResult(statistics, dict(enumerate(results)))
    twin = cast(Twin, find_twin(schema))
    given = [_twin_operand(builder, op, twin, i, operands) for i in range(len(twin.sources))]
    if schema.kind in KEEP_SHAPE_OF_OUT:
        (new,) = builder.apply(twin.schema, given, types)
        return PureResult([_shaped_like(builder, new, operands[twin.target])], {})
    if len(twin.schema.returns) == 1:
        return PureResult(builder.apply(twin.schema, given, types), {})
    outputs = _outputs(schema)
    result_types = [
        op.results[position].type if index is None else types[schema.writes.index(index)]
        for position, index in enumerate(outputs)
    ]
    results = builder.apply(twin.schema, given, result_types)
    fresh = {position: results[position] for position, index in enumerate(outputs) if index is None}
    return PureResult([results[outputs.index(index)] for index in schema.writes], fresh)
