"""Taking a view again on a new base, and writing a view back into its base."""

import math
from collections.abc import Callable, Sequence
from typing import cast

from xdsl.ir import Attribute, SSAValue

from ...dialects import nn
from ...dialects.core import types
from ...dialects.schemas.kinds import CASTS, aten
from ...dialects.schemas.schema import Schema
from ._containers import item_at, spliced
from ._emit import REFS, Emitter, Operand
from ._refs import Lvalue, View
from ._traits import RESHAPES, constant_ints, reinterprets
from ._twins import RESHAPING, find_twin

OVERLAPPING = aten("expand expand_as broadcast_to unfold as_strided broadcast_tensors meshgrid")
DETACHING = aten("detach detach_ data prim::data requires_grad_")
CONJUGATING = aten("adjoint mH matrix_H conj _conj _neg_view")
LAYOUT_DECIDES = RESHAPES | aten("contiguous")


_MOST_POSITIONS_CHECKED = 10_000
_PIECES = aten("__getitem__ prim::ListUnpack")
_OWN_INVERSE = aten("t transpose swapaxes swapdims mT numpy_T adjoint mH matrix_H conj alias")
_RESHAPING_VIEWS = RESHAPES | aten("view view_as unflatten squeeze unsqueeze _unsafe_view")
_SPLITS = aten("""
    chunk split split_with_sizes tensor_split unsafe_chunk unsafe_split unsafe_split_with_sizes
""")
_SCATTERS = {
    "aten::select": "aten::select_scatter",
    "aten::slice": "aten::slice_scatter",
    "aten::diagonal": "aten::diagonal_scatter",
    "aten::linalg_diagonal": "aten::diagonal_scatter",
}


def kind_of(step: View) -> str:
    """The kind of a step, without the underscore of `t_` and its like."""
    kind = step.op.kind
    return kind.removesuffix("_") if kind in RESHAPING else kind


def replay(builder: Emitter, step: View, base: SSAValue, type: Attribute) -> SSAValue:
    op, kind = step.op, step.op.kind
    if kind == "prim::ListUnpack":
        return builder.op("aten::__getitem__", base, step.index, type=type)
    if kind == "aten::requires_grad_":
        return builder.op("aten::detach", base, type=type)
    if kind in RESHAPING:
        twin = find_twin(cast(Schema, op.schema))
        assert twin is not None
        return builder.apply(twin.schema, [base, *step.operands], [type])[0]
    return builder.copy_of(op, [base, *step.operands], [type])[0]


def overlaps_for_sure(view: SSAValue) -> bool:
    """Whether `view` is a set of windows whose constant sizes and steps make them overlap."""
    op = view.owner
    if nn.is_operator(op, "aten::unfold"):
        size, step = map(nn.constant_of, op.operands[2:])
        return type(size) is int and type(step) is int and step < size
    if nn.is_operator(op, "aten::as_strided"):
        sizes, strides = map(constant_ints, op.operands[1:3])
        if sizes and strides and 0 < math.prod(sizes) <= _MOST_POSITIONS_CHECKED:
            positions = {0}
            for size, stride in zip(sizes, strides):
                positions = {start + i * stride for start in positions for i in range(size)}
            return len(positions) < math.prod(sizes)
    return False


def is_scatter(step: View) -> bool:
    """Whether writing back keeps the base's layout, and casts to its dtype."""
    kind = step.op.kind
    return kind in _SCATTERS or (kind == "aten::narrow" and step.op.operands[2].type == nn.INT)


def has_inverse(step: View) -> bool:
    kind = kind_of(step)
    if kind == "aten::permute":
        return bool(step.operands) and constant_ints(step.operands[0]) is not None
    if kind == "aten::tensor_split" and step.op.operands[1].type != nn.INT:
        # Its pieces overlap where the indices step back.
        cuts = constant_ints(step.operands[0]) if step.operands else None
        return cuts is not None and [0, *cuts] == sorted([0, *cuts])
    return is_scatter(step) or reinterprets(step.op) or kind in _INVERTIBLE


_INVERTIBLE = (_OWN_INVERSE | _RESHAPING_VIEWS | _SPLITS | _PIECES | DETACHING | CASTS) | aten(
    "unbind movedim moveaxis"
)


def is_whole(step: View) -> bool:
    """`x[:]`, which indexing emits for every axis that it skips."""
    if step.op.kind != "aten::slice":
        return False
    _, start, end, stride = map(nn.constant_of, step.operands)
    return start in (None, 0) and end in (None, 2**63 - 1) and stride == 1


def _narrow(
    builder: Emitter,
    base: SSAValue,
    value: SSAValue,
    dim: SSAValue,
    start: SSAValue,
    length: SSAValue,
) -> SSAValue:
    known = nn.constant_of(start)
    if type(known) is not int or known < 0:
        given = start
        (start,) = builder.branch(
            builder.test("aten::lt", given, 0),
            [nn.INT],
            lambda: [builder.integer("aten::add", given, builder.integer("aten::size", base, dim))],
            lambda: [given],
        )
    end = builder.integer("aten::add", start, length)
    return builder.op("aten::slice_scatter", base, value, dim, start, end, 1)


def _straight_through(builder: Emitter, base: SSAValue, value: SSAValue) -> SSAValue:
    """The values of `value` with the gradient of `base`: autograd does not see such a write."""

    def attach() -> list[SSAValue]:
        zeros = builder.op("aten::sub", builder.op("aten::detach", base), base)
        finite = builder.op("aten::nan_to_num", zeros)
        return [builder.op("aten::sub", builder.op("aten::detach", value), finite)]

    tracked = builder.test("prim::requires_grad", base)
    return builder.branch(tracked, [nn.REF], attach, lambda: [builder.op("aten::detach", value)])[0]


def _reinterpreted(builder: Emitter, kind: str, base: SSAValue, value: SSAValue) -> SSAValue:
    if kind == "aten::view_as_complex":
        return builder.op("aten::view_as_real", value)
    if kind == "aten::imag":
        return builder.op("aten::complex", builder.op("aten::real", base), value)
    if kind == "aten::real":
        return builder.branch(
            builder.test("aten::is_complex", base),
            [nn.REF],
            lambda: [builder.op("aten::complex", value, builder.op("aten::imag", base))],
            lambda: [value],
        )[0]
    dense = builder.op("aten::contiguous", value)
    if kind == "aten::view_as_real":
        return builder.op("aten::view_as_complex", dense)
    return builder.op("aten::view", dense, builder.integer("prim::dtype", base))


def write_back(
    builder: Emitter, step: View, value: SSAValue, read: Callable[[Lvalue], SSAValue]
) -> tuple[View, SSAValue]:
    """Undo `step`. Gives the outermost step that this undid, and the new value of its parent."""
    kind, operands = kind_of(step), step.operands
    if kind in _PIECES:
        return _piece(builder, step, value, read)
    if kind in CASTS:
        return step, value
    if kind in _OWN_INVERSE:
        return step, replay(builder, step, value, nn.REF)
    if kind in ("aten::movedim", "aten::moveaxis"):
        return step, builder.op(kind, value, operands[1], operands[0])
    if kind == "aten::permute":
        dims = constant_ints(operands[0]) or []
        order = sorted(range(len(dims)), key=lambda axis: dims[axis] % len(dims))
        return step, builder.op(kind, value, order)
    base = read(step.parent)
    if kind in _SCATTERS:
        return step, builder.op(_SCATTERS[kind], base, value, *operands, type=base.type)
    if kind == "aten::narrow":
        return step, _narrow(builder, base, value, *operands)
    if kind in DETACHING:
        return step, _straight_through(builder, base, value)
    if reinterprets(step.op):
        return step, _reinterpreted(builder, kind, base, value)
    return step, builder.op("aten::reshape_as", value, base)


def _piece(
    builder: Emitter, step: View, value: SSAValue, read: Callable[[Lvalue], SSAValue]
) -> tuple[View, SSAValue]:
    split = cast(View, step.parent)
    index: Operand = step.operands[0] if step.operands else step.index
    dim = split.operands[-1]
    if split.op.kind == "aten::unbind":
        return split, builder.op("aten::select_scatter", read(split.parent), value, dim, index)
    pieces = read(split)
    known = nn.constant_of(builder.value(index))
    equal_pieces = split.operands[0].type == nn.INT and split.op.kind != "aten::tensor_split"
    if not (equal_pieces and type(known) is int and known >= 0):
        return split, builder.op("aten::cat", spliced(builder, pieces, index, value), dim)
    width = builder.integer("aten::size", item_at(builder, pieces, 0), dim)
    start, end = (builder.integer("aten::mul", width, count) for count in (known, known + 1))
    return split, builder.op("aten::slice_scatter", read(split.parent), value, dim, start, end, 1)


def positions_in(builder: Emitter, base: SSAValue, steps: Sequence[View]) -> SSAValue:
    """For each element of a view, which element of the flattened `base` it is."""
    positions = builder.op("aten::reshape_as", numbering(builder, base), base)
    for step in steps:
        kind = step.op.kind
        if kind in ("aten::view", "aten::_unsafe_view", "aten::view_as"):
            reshape = "aten::reshape_as" if kind == "aten::view_as" else "aten::reshape"
            positions = builder.op(reshape, positions, *step.operands)
        else:
            positions = replay(builder, step, positions, REFS if step.is_pieces else nn.REF)
    return positions


def numbering(builder: Emitter, tensor: SSAValue) -> SSAValue:
    device = builder.op("prim::device", tensor, type=types.DEVICE)
    return builder.op("aten::arange", builder.integer("aten::numel", tensor), 4, None, device, None)


def put(
    builder: Emitter, flat: SSAValue, positions: SSAValue, value: SSAValue, old: SSAValue | None
) -> SSAValue:
    """Write `value` at `positions`. Given the `old` values, changes win at a repeated place."""

    def indices(index: SSAValue) -> SSAValue:
        return builder.list_of(nn.list_of(nn.optional_of(nn.REF)), index)

    positions, value = (builder.op("aten::reshape", item, [-1]) for item in (positions, value))
    flat = builder.op("aten::index_put", flat, indices(positions), value)
    if old is None:
        return flat
    old = builder.op("aten::reshape", old, [-1])
    numbers = builder.op("aten::logical_or", *(builder.op("aten::eq", v, v) for v in (old, value)))
    changed = builder.op("aten::logical_and", builder.op("aten::ne", value, old), numbers)
    positions, value = (builder.op("aten::masked_select", v, changed) for v in (positions, value))
    return builder.op("aten::index_put", flat, indices(positions), value)


def in_layout_of(builder: Emitter, old: SSAValue, value: SSAValue) -> SSAValue:
    """`value` with the strides of `old`. Unlike `aten::copy`, this is differentiable."""
    whole = builder.op("aten::select_scatter", builder.op("aten::unsqueeze", old, 0), value, 0, 0)
    return builder.op("aten::select", whole, 0, 0, type=old.type)
