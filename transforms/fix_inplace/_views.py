"""Taking a view again on a new base, and writing a view back into its base."""

import math
from collections.abc import Sequence
from typing import cast

from xdsl.ir import Attribute, SSAValue

from ...dialects import nn
from ...dialects.core import types
from ...dialects.core.operator_op import constant_ints
from ...dialects.diagnostics import PassDiagnostic
from ...dialects.schemas.kinds import CASTS, RESHAPES, aten
from ...dialects.schemas.schema import Schema
from ..emitter import REFS, Emitter, Operand
from ._containers import item_at, spliced
from ._refs import Lvalue, View
from ._traits import reinterprets
from ._twins import RESHAPING, find_twin

DETACHING = aten("detach detach_ data prim::data requires_grad_")
CONJUGATING = aten("adjoint mH matrix_H conj _conj _neg_view")

_MOST_POSITIONS_CHECKED = 10_000
_PIECES = aten("__getitem__ prim::ListUnpack")
_OWN_INVERSE = aten("t transpose swapaxes swapdims mT numpy_T alias") | CONJUGATING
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
_INVERTIBLE = (_OWN_INVERSE | _RESHAPING_VIEWS | _SPLITS | _PIECES | DETACHING | CASTS) | aten(
    "unbind movedim moveaxis"
)


def kind_of(step: View) -> str:
    """The kind of a step, without the underscore of `t_` and its like."""
    kind = step.op.kind
    return kind.removesuffix("_") if kind in RESHAPING else kind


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


def is_part(step: View) -> bool:
    """Whether a step cuts a piece out of its parent."""
    return is_scatter(step) or step.op.kind in _PIECES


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


def numbering(builder: Emitter, tensor: SSAValue) -> SSAValue:
    device = builder.op("prim::device", tensor, type=types.DEVICE)
    return builder.op("aten::arange", builder.integer("aten::numel", tensor), 4, None, device, None)


def put(
    builder: Emitter, flat: SSAValue, positions: SSAValue, value: SSAValue, old: SSAValue | None
) -> SSAValue:
    """Write `value` at `positions`. Given the `old` values, changes win at a repeated place."""

    def written(base: SSAValue, index: SSAValue, new: SSAValue) -> SSAValue:
        indices = builder.list_of(nn.list_of(nn.optional_of(nn.REF)), index)
        return builder.unwidened(builder.op("aten::index_put", base, indices, new), base)

    positions, value = (builder.op("aten::reshape", item, [-1]) for item in (positions, value))
    flat = written(flat, positions, value)
    if old is None:
        return flat
    old = builder.op("aten::reshape", old, [-1])
    numbers = builder.op("aten::logical_or", *(builder.op("aten::eq", v, v) for v in (old, value)))
    changed = builder.op("aten::logical_and", builder.op("aten::ne", value, old), numbers)
    positions, value = (builder.op("aten::masked_select", v, changed) for v in (positions, value))
    return written(flat, positions, value)


def in_layout_of(builder: Emitter, old: SSAValue, value: SSAValue) -> SSAValue:
    """`value` with the strides of `old`. Unlike `aten::copy`, this is differentiable."""
    whole = builder.op("aten::select_scatter", builder.op("aten::unsqueeze", old, 0), value, 0, 0)
    return builder.op("aten::select", whole, 0, 0, type=old.type)


class ViewChains:
    """Goes down from a storage to a view of it, and back up with a new value."""

    def __init__(self, builder: Emitter) -> None:
        self._builder = builder
        self.operands: dict[View, Sequence[SSAValue]] = {}
        """The values that the other operands of each step had when it was taken."""

    def taken(self, view: View, operands: Sequence[SSAValue]) -> None:
        """Note that the op of `view` has just run, on the current value of its parent."""
        self.operands[view] = operands
        self._builder.set(view, (self._builder.current[view.storage], view.value))

    def replays_alike(self, steps: Sequence[View]) -> bool:
        """Whether a new tensor with the same elements can stand in for this view."""
        return not steps[-1].overlaps and all(step.op.kind not in CONJUGATING for step in steps)

    def at(self, place: Lvalue) -> SSAValue:
        """The current value of a storage, or of a view of one; packed, if it holds handles."""
        builder = self._builder
        value = root = builder.current[place.storage]
        stale: list[View] = []
        while type(place) is View:
            taken = builder.current.get(place)
            if taken is not None and taken[0] is root:
                value = taken[1]
                break
            stale.append(place)
            place = place.parent
        if not stale:
            return value
        origin = builder.origin
        for step in reversed(stale):
            if step.op.kind not in CASTS or value.type != step.value.type:
                builder.origin = nn.origin_of(step.op).named(nn.name_of(step.value))
                value = self._replay(step, value, step.value.type)
            builder.set(step, (root, value))
        builder.origin = origin
        return value

    def _replay(self, step: View, base: SSAValue, type: Attribute) -> SSAValue:
        builder, op, kind = self._builder, step.op, step.op.kind
        if kind == "prim::ListUnpack":
            return builder.op("aten::__getitem__", base, step.index, type=type)
        if kind == "aten::requires_grad_":
            return builder.op("aten::detach", base, type=type)
        if kind == "aten::view_as_real":
            base = builder.op("aten::resolve_conj", base)  # It rejects a conjugate view.
        if kind in RESHAPING:
            twin = find_twin(cast(Schema, op.schema))
            assert twin is not None
            return builder.apply(twin.schema, [base, *self.operands[step]], [type])[0]
        return builder.copy_of(op, [base, *self.operands[step]], [type])[0]

    def is_whole(self, step: View) -> bool:
        """`x[:]`, which indexing emits for every axis that it skips."""
        if step.op.kind != "aten::slice":
            return False
        _, start, end, stride = map(nn.constant_of, self.operands[step])
        return start in (None, 0) and end in (None, 2**63 - 1) and stride == 1

    def can_undo(self, steps: Sequence[View]) -> bool:
        return all(map(self._has_inverse, steps))

    def _has_inverse(self, step: View) -> bool:
        kind = kind_of(step)
        if kind == "aten::permute":
            return constant_ints(self.operands[step][0]) is not None
        if kind == "aten::tensor_split" and step.op.operands[1].type != nn.INT:
            # Its pieces overlap where the indices step back.
            cuts = constant_ints(self.operands[step][0])
            return cuts is not None and [0, *cuts] == sorted([0, *cuts])
        return is_scatter(step) or reinterprets(step.op) or kind in _INVERTIBLE

    def undo(self, step: View, value: SSAValue) -> tuple[View, SSAValue]:
        """The outermost step that is undone with `step`, and the new value of its parent."""
        builder, kind, operands = self._builder, kind_of(step), self.operands[step]
        if kind in _PIECES:
            return self._undo_piece(step, value)
        if kind in CASTS:
            return step, value
        if kind in CONJUGATING:  # They only flag the tensor, and some operators reject the flags.
            resolve = "aten::resolve_neg" if kind == "aten::_neg_view" else "aten::resolve_conj"
            return step, builder.op(resolve, self._replay(step, value, nn.REF))
        if kind in _OWN_INVERSE:
            return step, self._replay(step, value, nn.REF)
        if kind in ("aten::movedim", "aten::moveaxis"):
            return step, builder.op(kind, value, operands[1], operands[0])
        if kind == "aten::permute":
            dims = constant_ints(operands[0]) or []
            order = sorted(range(len(dims)), key=lambda axis: dims[axis] % len(dims))
            return step, builder.op(kind, value, order)
        base = self.at(step.parent)
        if kind in _SCATTERS:
            return step, builder.op(_SCATTERS[kind], base, value, *operands, type=base.type)
        if kind == "aten::narrow":
            return step, _narrow(builder, base, value, *operands)
        if kind in DETACHING:
            return step, _straight_through(builder, base, value)
        if reinterprets(step.op):
            return step, _reinterpreted(builder, kind, base, value)
        return step, builder.op("aten::reshape_as", value, base)

    def _undo_piece(self, step: View, value: SSAValue) -> tuple[View, SSAValue]:
        builder, split = self._builder, cast(View, step.parent)
        index: Operand = self.operands[step][0] if self.operands[step] else step.index
        dim = self.operands[split][-1]
        if split.op.kind == "aten::unbind":
            return split, builder.op(
                "aten::select_scatter", self.at(split.parent), value, dim, index
            )
        pieces = self.at(split)
        known = nn.constant_of(builder.value(index))
        equal_pieces = (
            self.operands[split][0].type == nn.INT and split.op.kind != "aten::tensor_split"
        )
        if not (equal_pieces and type(known) is int and known >= 0):
            joined = builder.op("aten::cat", spliced(builder, pieces, index, value), dim)
            return split, builder.unwidened(joined, value)
        width = builder.integer("aten::size", item_at(builder, pieces, 0), dim)
        start, end = (builder.integer("aten::mul", width, count) for count in (known, known + 1))
        return split, builder.op(
            "aten::slice_scatter", self.at(split.parent), value, dim, start, end, 1
        )

    def _positions_in(self, base: SSAValue, steps: Sequence[View]) -> SSAValue:
        """For each element of a view, which element of the flattened `base` it is."""
        builder = self._builder
        positions = builder.op("aten::reshape_as", numbering(builder, base), base)
        for step in steps:
            kind = step.op.kind
            if kind in ("aten::view", "aten::_unsafe_view", "aten::view_as"):
                reshape = "aten::reshape_as" if kind == "aten::view_as" else "aten::reshape"
                positions = builder.op(reshape, positions, *self.operands[step])
            else:
                positions = self._replay(step, positions, REFS if step.is_pieces else nn.REF)
        return positions

    def put_through(
        self, write: nn.OperatorOp, steps: Sequence[View], new: SSAValue, old: SSAValue | None
    ) -> SSAValue:
        """The new value above steps that cannot be undone. `old` is as for `put`."""
        builder = self._builder
        for step in steps:
            if reinterprets(step.op) or step.op.kind in CONJUGATING:
                message = "cannot write back through this combination of views"
                raise PassDiagnostic(message, write, [("this view changes the elements", step.op)])
        base = self.at(steps[0].parent)
        positions = self._positions_in(base, steps)
        flat = builder.op("aten::reshape", base, [-1])
        flat = put(builder, flat, positions, new, old if steps[-1].overlaps else None)
        return builder.op("aten::reshape_as", flat, base)
