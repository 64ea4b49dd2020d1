"""How the general form lays a tensor over a flat storage, with strides or without."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple, Protocol

from xdsl.ir import BlockArgument, Operation, SSAValue

from ....analysis.aliases.observers import computed_from, joined_values
from ....dialects import nn
from ....dialects.schemas.kinds import DROPOUTS, FACTORIES, LAYOUT_DECIDES, RESHAPES, aten
from ...emitter import INTS, REFS, Emitter, Operand
from .._groups import Group
from .._plan import Plan
from .._refs import Storage
from .._traits import producer
from .._twins import changes_layout
from .._views import numbering


class Verdict(NamedTuple):
    """What an operator that copies only sometimes did on this run."""

    is_operand: SSAValue
    is_view: SSAValue
    positions: SSAValue | None
    """Those of the result if it is a view; None if they are to be taken from its strides."""


class Layouts(Protocol):
    """A way to tell where the elements of a tensor are, and whether an operator moved them."""

    def split(self, tensor: SSAValue) -> tuple[SSAValue, SSAValue]:
        """A flat storage, and the position in it of each element of `tensor`."""
        ...

    def gather(self, storage: SSAValue, positions: SSAValue) -> SSAValue: ...

    def fit(self, storage: SSAValue, old: SSAValue, tensor: SSAValue) -> tuple[SSAValue, SSAValue]:
        """A storage with room for `tensor` from the first of the positions `old`, and its own."""
        ...

    def judge(
        self,
        op: nn.OperatorOp,
        operands: Sequence[SSAValue],
        result: SSAValue,
        storage: SSAValue,
        positions: SSAValue,
    ) -> Verdict | None:
        """None if there is no way to tell."""
        ...


def strided_like(builder: Emitter, flat: SSAValue, model: SSAValue) -> SSAValue:
    sizes, strides = (builder.op(kind, model, type=INTS) for kind in ("aten::size", "aten::stride"))
    offset = builder.integer("aten::storage_offset", model)
    return builder.op("aten::as_strided", flat, sizes, strides, offset)


class Strided:
    """Positions have the strides of the tensor, so PyTorch itself decides what copies."""

    def __init__(self, builder: Emitter) -> None:
        self._builder = builder

    def split(self, tensor: SSAValue) -> tuple[SSAValue, SSAValue]:
        builder = self._builder

        def extend(dim: SSAValue, end: SSAValue) -> list[Operand]:
            steps = builder.integer("aten::sub", builder.integer("aten::size", tensor, dim), 1)
            reach = builder.integer(
                "aten::mul", steps, builder.integer("aten::stride", tensor, dim)
            )
            return [builder.integer("aten::add", end, reach)]

        first = builder.integer("aten::add", builder.integer("aten::storage_offset", tensor), 1)
        (end,) = builder.repeat(builder.integer("aten::dim", tensor), [first], extend)
        filled = builder.integer("prim::min", builder.integer("aten::numel", tensor), 1)
        length = builder.integer("aten::mul", end, filled)
        storage = builder.op("aten::as_strided", tensor, [length], [1], 0)
        return storage, strided_like(builder, numbering(builder, storage), tensor)

    def gather(self, storage: SSAValue, positions: SSAValue) -> SSAValue:
        return strided_like(self._builder, storage, positions)

    def fit(self, storage: SSAValue, old: SSAValue, tensor: SSAValue) -> tuple[SSAValue, SSAValue]:
        builder = self._builder
        offset = builder.integer("aten::storage_offset", old)
        end = builder.integer("aten::add", offset, builder.integer("aten::numel", tensor))
        missing = builder.integer("aten::sub", end, builder.integer("aten::numel", storage))
        grown = builder.op(
            "aten::constant_pad_nd", storage, [0, builder.integer("prim::max", missing, 0)]
        )
        dense = builder.op("aten::empty_like", tensor)
        sizes, strides = (builder.op(k, dense, type=INTS) for k in ("aten::size", "aten::stride"))
        return grown, builder.op(
            "aten::as_strided", numbering(builder, grown), sizes, strides, offset
        )

    def judge(
        self,
        op: nn.OperatorOp,
        operands: Sequence[SSAValue],
        result: SSAValue,
        storage: SSAValue,
        positions: SSAValue,
    ) -> Verdict:
        builder = self._builder
        # Empty views have the same shape, so `is_set_to` compares just their storages.
        empty = (builder.op("aten::as_strided", t, [0], [1], 0) for t in (result, storage))
        is_view = builder.test("aten::is_set_to", *empty)
        return Verdict(builder.test("aten::__is__", result, operands[0]), is_view, None)


class Dense:
    """No strides: each storage is taken to be contiguous, and positions tell the rest."""

    def __init__(self, builder: Emitter) -> None:
        self._builder = builder

    def split(self, tensor: SSAValue) -> tuple[SSAValue, SSAValue]:
        builder = self._builder
        positions = builder.op("aten::reshape_as", numbering(builder, tensor), tensor)
        return builder.op("aten::reshape", tensor, [-1]), positions

    def gather(self, storage: SSAValue, positions: SSAValue) -> SSAValue:
        return self._builder.op("aten::take", storage, positions)

    def fit(self, storage: SSAValue, old: SSAValue, tensor: SSAValue) -> tuple[SSAValue, SSAValue]:
        builder = self._builder
        elements, positions = self.split(tensor)
        first = builder.op("aten::slice", builder.op("aten::reshape", old, [-1]), 0, 0, 1)
        grown = builder.op("aten::cat", builder.list_of(REFS, storage, elements), 0)
        moved = builder.op("aten::add", positions, builder.op("aten::sum", first))
        return builder.unwidened(grown, storage), moved

    def judge(
        self,
        op: nn.OperatorOp,
        operands: Sequence[SSAValue],
        result: SSAValue,
        storage: SSAValue,
        positions: SSAValue,
    ) -> Verdict | None:
        builder, kind = self._builder, op.kind
        never = builder.value(False)
        memory_format = op.argument("memory_format")
        # `to` copies only if the strides suggest another format, and positions do not tell that.
        known = (None, 0) if kind == "aten::contiguous" else (None,)
        if memory_format is not None and nn.constant_of(memory_format) not in known:
            return None
        if kind in RESHAPES:
            reshaped = builder.copy_of(op, [positions, *operands[1:]], [nn.REF])[0]
            ranks = (builder.integer("aten::dim", item) for item in (positions, reshaped))
            same = builder.test("aten::eq", *ranks) if kind == "aten::flatten" else never
            return Verdict(same, self._is_strided(reshaped), reshaped)
        if kind == "aten::contiguous":
            steps = self._steps(builder.op("aten::reshape", positions, [1, -1]))
            return Verdict(self._all(builder.op("aten::eq", steps, 1)), never, None)
        if kind in DROPOUTS:
            idle = (
                builder.test("aten::eq", operands[1], 0.0),
                builder.test("aten::__not__", operands[2]),
            )
            return Verdict(builder.test("aten::__or__", *idle), never, None)
        copy = op.argument("copy")
        if kind in ("aten::type_as", "aten::to") and (
            copy is None or nn.constant_of(copy) is False
        ):
            dtypes = (builder.integer("prim::dtype", item) for item in (operands[0], result))
            return Verdict(builder.test("aten::eq", *dtypes), never, None)
        return None

    def _steps(self, rows: SSAValue) -> SSAValue:
        builder = self._builder
        later, earlier = (
            builder.op("aten::slice", rows, 1, *ends) for ends in ((1, None), (0, -1))
        )
        return builder.op("aten::sub", later, earlier)

    def _all(self, mask: SSAValue) -> SSAValue:
        return self._builder.test("aten::Bool", self._builder.op("aten::all", mask))

    def _is_strided(self, positions: SSAValue) -> SSAValue:
        """Whether neighbours are a constant distance apart along every axis."""
        builder = self._builder
        sizes = builder.op("aten::size", positions, type=INTS)
        rank = builder.integer("aten::len", sizes)

        def check_axis(done: SSAValue, flat: SSAValue, strided: SSAValue) -> list[Operand]:
            size = builder.integer(
                "aten::__getitem__", sizes, builder.integer("aten::sub", -1, done)
            )
            rows = builder.op("aten::reshape", flat, [-1, size])
            steps = builder.op("aten::reshape", self._steps(rows), [-1])
            even = self._all(
                builder.op("aten::eq", steps, builder.op("aten::slice", steps, 0, 0, 1))
            )
            return [
                builder.op("aten::select", rows, 1, 0),
                builder.test("aten::__and__", strided, even),
            ]

        filled = builder.integer("prim::min", builder.integer("aten::numel", positions), 1)
        flat = builder.op("aten::reshape", positions, [-1])
        axes = builder.integer("aten::mul", rank, filled)
        return builder.repeat(axes, [flat, True], check_axis)[1]


_KEEP_ORDER = (FACTORIES | RESHAPES | DROPOUTS) | aten("""
    full arange tensor new_zeros new_ones new_full zeros_like ones_like empty_like full_like clone
    contiguous to type_as detach alias view view_as unflatten select slice narrow squeeze unsqueeze
    chunk split split_with_sizes unbind cat stack linear mm bmm addmm conv1d conv2d conv3d
    embedding softmax log_softmax layer_norm batch_norm sum mean repeat index_select __getitem__
    prim::ListConstruct prim::ListUnpack prim::TupleConstruct prim::TupleUnpack prim::TupleIndex
    prim::unchecked_cast
""")


def permuting_ops(plan: Plan, may_copy: Collection[Operation]) -> dict[Group, Operation]:
    """For each general group that may hold a storage that is not contiguous, an op to blame."""
    found: dict[Group, Operation] = {}
    storages = [ref for ref in plan.refs.values() if type(ref) is Storage]
    for group in plan.conflicts:
        new = [
            s.value
            for s in storages
            if group in plan.groups.within(s.found) and _is_new(s, may_copy)
        ]
        upstream = {plan.groups.tracked.get(value) for value in computed_from(new)} - {group}
        elsewhere = (
            op
            for op in plan.groups.aliases.writers
            if changes_layout(op) and plan.groups.tracked.get(op.operands[0]) in upstream
        )
        if op := may_permute(new) or next(elsewhere, None):
            found[group] = op
    return found


def _is_new(storage: Storage, may_copy: Collection[Operation]) -> bool:
    """A copy made by `reshape` or `contiguous` is contiguous; one made by `to` need not be."""
    op = producer(storage.value)
    copies = op is not None and op in may_copy and op.kind not in LAYOUT_DECIDES
    return copies or not storage.sources


def may_permute(tensors: Sequence[SSAValue]) -> Operation | None:
    """An op that may leave one of these new tensors other than contiguous, if the inputs are."""
    for value in computed_from(tensors):
        owner, op = value.owner, producer(value)
        if isinstance(value, BlockArgument) or joined_values(value) is not None:
            continue
        if op is None or op.schema is None:
            if type(owner) in (nn.GetAttrOp, nn.ConstantOp, nn.InitializerOp):
                continue
            return owner if isinstance(owner, Operation) else None
        memory_format = op.argument("memory_format")
        if memory_format is not None and nn.constant_of(memory_format) not in (None, 0, 1):
            return op
        if not (op.kind in _KEEP_ORDER or op.schema.is_pointwise or op.schema.writes):
            return op
    return None
