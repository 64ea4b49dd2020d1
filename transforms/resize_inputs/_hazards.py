"""Operators that may still run after a size has changed, but may no longer mean the same."""

from collections.abc import Callable, Sequence

from xdsl.ir import Operation, SSAValue

from ...analysis.facts import sizes
from ...analysis.facts.contents import integers_of
from ...analysis.facts.onnx.node import NO_END
from ...analysis.facts.onnx.operators import constant_cuts
from ...dialects.core.types import Dim
from ...dialects.diagnostics import PassDiagnostic
from ...dialects.nn import LoopOp, OperatorOp, WeightAttr, name_of
from ...dialects.schemas.kinds import onnx_kinds
from ._emit import SymbolFacts, label
from ._partners import RECURRENT

_SOFTMAXES = onnx_kinds("Softmax LogSoftmax Hardmax")
_ALONG_AN_AXIS = _SOFTMAXES | onnx_kinds("LpNormalization TopK")
_FROM_AN_AXIS = onnx_kinds("LayerNormalization RMSNormalization")
_WITH_CHANNEL_WEIGHTS = onnx_kinds(
    "Conv ConvTranspose ConvInteger QLinearConv BatchNormalization InstanceNormalization "
    "GroupNormalization"
)
_POOLS = onnx_kinds("MaxPool AveragePool LpPool")
_BY_ELEMENT = onnx_kinds("GatherElements ScatterElements Scatter")
_BY_COORDINATES = onnx_kinds("GatherND ScatterND")
_INDEXING = _BY_ELEMENT | _BY_COORDINATES | {"onnx::Gather"}
_FIRST_SOFTMAX_ALONG_ONE_AXIS = 13


class Hazards:
    """Refuses what is proved to go wrong, and notes a doubt where that is only possible."""

    def __init__(self, facts: SymbolFacts, has_batch: bool) -> None:
        self._facts, self._changes, self._has_batch = facts, facts.changes, has_batch
        self._checks: dict[str, Callable[[OperatorOp, Sequence[Dim]], None]] = {
            **dict.fromkeys(_WITH_CHANNEL_WEIGHTS | _FROM_AN_AXIS, self._weights),
            **dict.fromkeys(RECURRENT, self._recurrent),
            **dict.fromkeys(_INDEXING, self._indices),
            **dict.fromkeys(_POOLS, self._pool),
            "onnx::ConvTranspose": self._transposed_convolution,
            "onnx::MaxUnpool": self._unpool,
            "onnx::ReverseSequence": self._reverse_sequence,
            "onnx::TopK": self._top,
            "onnx::Slice": self._slice,
            "onnx::Split": self._split,
            "onnx::Squeeze": self._squeeze,
        }

    def _refusal(self, op: Operation, verb: str, dim: Dim, rest: str = "") -> PassDiagnostic:
        return PassDiagnostic(f"{label(op)} {verb} {self._changes.describe(dim)}{rest}", op)

    def _doubt(self, op: Operation, verb: str, dim: Dim, rest: str = "") -> None:
        self._facts.doubts[op] = f"{label(op)} {verb} {self._changes.describe(dim)}{rest}"

    def _weights(self, op: OperatorOp, shape: Sequence[Dim]) -> None:
        if op.kind in _FROM_AN_AXIS:
            weighted = shape[op.attribute("axis") :]
        else:
            weighted = shape[2:] if op.kind in RECURRENT else shape[1:2]
        weights = self._facts.shape_of(op.operands[1]) or ()
        if sizes.product(weights) != 1 and not any(map(self._changes.touches, weights)):
            for dim in filter(self._changes.touches, weighted):
                raise self._refusal(op, "has fixed weights for", dim)

    def _is_stored(self, op: OperatorOp, name: str) -> bool:
        """Whether an attribute or an operand is given, and does not follow the new sizes."""
        if (given := op.argument(name)) is None:
            return name in op.attrs
        facts = self._facts
        return given not in facts.from_symbols and type(facts.content_of(given)) is WeightAttr

    def _transposed_convolution(self, op: OperatorOp, shape: Sequence[Dim]) -> None:
        self._weights(op, shape)
        self._unpool(op, shape[2:])

    def _unpool(self, op: OperatorOp, shape: Sequence[Dim]) -> None:
        if self._is_stored(op, "output_shape"):
            for dim in filter(self._changes.touches, shape):
                raise self._refusal(op, "has a fixed output_shape for", dim)

    def _lengths(self, op: OperatorOp, time: Dim) -> None:
        if self._changes.touches(time) and self._is_stored(op, "sequence_lens"):
            self._doubt(op, "has fixed sequence_lens for", time)

    def _recurrent(self, op: OperatorOp, shape: Sequence[Dim]) -> None:
        self._weights(op, shape)
        self._lengths(op, time := shape[int(op.attrs.get("layout", 0))])
        is_first_axis = isinstance(time, str) and self._changes.old.get(time, 1) > 1
        if is_first_axis and not (self._has_batch or self._facts.guess):
            self._changes.batches.discard(str(time))  # The input has its time first.

    def _reverse_sequence(self, op: OperatorOp, shape: Sequence[Dim]) -> None:
        self._lengths(op, shape[int(op.attribute("time_axis"))])

    def _top(self, op: OperatorOp, shape: Sequence[Dim]) -> None:
        dim = shape[axis := int(op.attribute("axis"))]
        count = (self._facts.shape_of(op.results[0]) or shape)[axis]
        if self._changes.touches(dim) and type(count) is int:
            if sizes.is_less(self._changes.after(dim), count):
                raise self._refusal(op, f"takes {count} of", dim)
            if count == self._changes.before(dim):
                self._doubt(op, "no longer takes all of", dim)

    def _pool(self, op: OperatorOp, shape: Sequence[Dim]) -> None:
        for dim, kernel in zip(shape[2:], op.attribute("kernel_shape")):
            if self._changes.touches(dim) and kernel == self._changes.before(dim):
                self._doubt(op, "no longer covers all of", dim)

    def _slice(self, op: OperatorOp, shape: Sequence[Dim]) -> None:
        for axis, start, end, step in constant_cuts(op, self._facts) or ():
            dim = shape[axis]
            old, new = self._changes.before(dim), self._changes.after(dim)
            if not self._changes.touches(dim) or type(old) is not int:
                continue
            last = end if step > 0 else start + 1
            if old <= last < min(NO_END) and not (type(new) is int and new <= last):
                if last == old:
                    raise self._refusal(op, "ends at the old end of", dim)
                self._doubt(op, f"takes no more than {last} of", dim)

    def _split(self, op: OperatorOp, shape: Sequence[Dim]) -> None:
        if not self._changes.touches(dim := shape[int(op.attribute("axis"))]):
            return
        given, new = op.argument("split"), self._changes.after(dim)
        if self._is_stored(op, "split"):
            raise self._refusal(op, "cuts fixed parts from", dim)
        is_even = not given and "num_outputs" not in op.attrs
        if is_even and type(new) is int and new % len(op.results):
            raise self._refusal(op, f"cuts {len(op.results)} equal parts from", dim)

    def _squeeze(self, op: OperatorOp, shape: Sequence[Dim]) -> None:
        if "axes" not in op.attrs and op.argument("axes") is None:
            for dim in filter(self._changes.touches, shape):
                if 1 in (self._changes.before(dim), self._changes.after(dim)):
                    raise self._refusal(op, "names no axes, so its rank depends on", dim)

    def _indexed_axes(self, op: OperatorOp, rank: int) -> Sequence[int]:
        if op.kind not in _BY_COORDINATES:
            return [op.attribute("axis") % rank]
        first = op.attrs.get("batch_dims", 0)
        depth = (self._facts.shape_of(op.operands[1]) or (None,))[-1]
        return range(first, first + depth if type(depth) is int else rank)

    def _indices(self, op: OperatorOp, shape: Sequence[Dim]) -> None:
        facts, changes, indices = self._facts, self._changes, op.operands[1]
        if indices in facts.from_symbols:
            return
        axes, stored = self._indexed_axes(op, len(shape)), facts.content_of(indices)
        follows = any(map(changes.touches, facts.shape_of(indices) or (None,)))
        is_gather, batch = op.kind == "onnx::Gather", changes.batch_axes(shape)
        for axis, dim in enumerate(shape):
            is_left_out = op.kind in _BY_ELEMENT and not follows
            if not changes.touches(dim) or not (axis in axes or is_left_out):
                continue
            was_single = any(changes.old[symbol] == 1 for symbol in changes.symbols_in(dim))
            if axis in batch and (was_single or not is_gather):
                raise self._refusal(op, "has indices for only the old part of", dim)
            if type(stored) is WeightAttr and stored.size:
                self._stored_indices(op, dim, stored)

    def _stored_indices(self, op: OperatorOp, dim: Dim, stored: WeightAttr) -> None:
        old, new, array = self._changes.before(dim), self._changes.after(dim), stored.numpy()
        least, most = int(array.min()), int(array.max())
        if op.kind == "onnx::Gather" and type(new) is int and not -new <= least <= most < new:
            raise self._refusal(op, "has an index beyond", dim)
        if op.kind != "onnx::Gather" or most + 1 == old:
            self._doubt(op, "has fixed indices that may stand for the end of", dim)

    def _combined_axes(self, op: OperatorOp, rank: int) -> Sequence[int]:
        """The axes along which an operator combines items, even if it keeps their sizes."""
        is_old = op.kind in _SOFTMAXES and (op.opset or 0) < _FIRST_SOFTMAX_ALONG_ONE_AXIS
        if is_old or op.kind in _FROM_AN_AXIS:
            return range(op.attribute("axis") % rank, rank)
        if op.kind in _ALONG_AN_AXIS:
            return [op.attribute("axis") % rank]
        if op.kind in _WITH_CHANNEL_WEIGHTS | _POOLS | {"onnx::LRN"}:
            return range(1, rank)
        if op.kind in RECURRENT:
            return [op.attrs.get("layout", 0)]
        if op.kind == "onnx::MeanVarianceNormalization":
            return op.attribute("axes")
        if op.kind in ("onnx::CumSum", "onnx::CumProd"):
            given = integers_of(self._facts.content_of(op.operands[1])) or ()
            return [axis % rank for axis in given if type(axis) is int]
        return range(rank)[-2:] if op.kind == "onnx::Trilu" else ()

    def _batch_sizes(self, value: SSAValue) -> list[Dim]:
        shape = self._facts.shape_of(value) or ()
        return [shape[axis] for axis in self._changes.batch_axes(shape)]

    def _is_known(self, value: SSAValue) -> bool:
        shape = self._facts.shape_of(value)
        return shape is not None and not any(map(sizes.is_invented, shape))

    def _mixed_batch(self, op: OperatorOp, shape: Sequence[Dim]) -> Dim:
        """The size along which `op` does not treat each sample by itself, if there is one."""
        given = [self._batch_sizes(operand) for operand in op.operands]
        dims = [dim for found in given for dim in found]
        if not dims or op.kind in ("onnx::Shape", "onnx::Size"):
            return None
        if op.kind in _INDEXING and op.operands[1] in self._facts.from_symbols:
            return None
        for axis in self._changes.batch_axes(shape):
            if axis in self._combined_axes(op, len(shape)):
                return shape[axis]
        for result in filter(self._is_known, op.results):
            found = self._batch_sizes(result)
            if not found or len(found) > max(map(len, given)) or not set(found) <= set(dims):
                return dims[0]
        return None

    def mixes_samples(self, op: Operation, dim: Dim) -> None:
        """A model may do that on purpose, but not along an axis that a repair has chosen."""
        facts, rest = self._facts, ", so the result for a sample may depend on the others"
        is_merged = dim not in self._changes.old
        self._doubt(op, "works along", dim, rest)
        if facts.guess or (is_merged and facts.repaired):
            notes = [("the batch could be on another axis here", facts.guess)] * bool(facts.guess)
            raise PassDiagnostic(facts.doubts[op], op, notes)

    def of_operator(self, op: OperatorOp) -> None:
        """For an operator whose results have been inferred."""
        shape = (self._facts.shape_of(op.operands[0]) or ()) if op.operands else ()
        if op.kind in self._checks and any(map(self._changes.touches, shape)):
            self._checks[op.kind](op, shape)
        if op.kind in _WITH_CHANNEL_WEIGHTS | _POOLS:
            for dim in filter(self._changes.touches, self._facts.shape_of(op.results[0]) or ()):
                if sizes.is_at_most(self._changes.after(dim), 0):
                    raise PassDiagnostic(f"{label(op)} gets an image that is too small", op)
        if (dim := self._mixed_batch(op, shape)) is not None:
            self.mixes_samples(op, dim)

    def of_loop(self, loop: LoopOp) -> None:
        trips = self._facts.count_of(loop.trip_count)
        for symbol, old in self._changes.old.items():
            if trips == old > 1:
                self._doubt(loop, f"runs {trips} times, which may stand for", symbol)

    def of_outputs(self, end: Operation) -> list[tuple[str, Operation]]:
        doubts: list[tuple[str, Operation]] = []
        old = {self._changes.old[symbol] for symbol in self._changes.batches}
        for value in filter(self._is_known, end.operands):
            shape = self._facts.shape_of(value) or ()
            if shape and shape[0] in old and not self._batch_sizes(value):
                doubts.append(
                    (f"output {name_of(value)!r} still starts with a size of {shape[0]}", end)
                )
        return doubts
