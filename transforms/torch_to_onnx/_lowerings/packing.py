"""Batches of sequences of different lengths: padded ones, and PyTorch's packed ones."""

from functools import reduce

from .._arithmetic import Int, Number, Scalar, larger
from .._builder import Builder
from .._lowering_table import lowers
from .._tensor import Tensor
from .indexing import index
from .joining import stack
from .reductions import total
from .scattering import index_put
from .sizes import count_up, cut, full, pick, size, sizes, swap, unsqueeze


def _counts(g: Builder, present: Tensor, dim: int) -> Tensor:
    return total(g, present, None, "ReduceSum", dim)


@lowers("_pack_padded_sequence")
def pack(g: Builder, x: Tensor, lengths: Tensor, batch_first: bool) -> tuple[Tensor, Tensor]:
    lengths = lengths.shaped((None,)).to("i64")
    longest = Scalar(pick(lengths, 0, 0), int, nonnegative=True)
    present = unsqueeze(count_up(g, longest), 1) < lengths
    steps = cut(swap(x, 0, 1) if batch_first else x, 0, 0, longest)
    return index(g, steps, [present]), _counts(g, present, 1)


@lowers("_pad_packed_sequence")
def unpack(
    g: Builder,
    data: Tensor,
    batch_sizes: Tensor,
    batch_first: bool,
    padding_value: Number,
    total_length: Int,
) -> tuple[Tensor, Tensor]:
    counts = batch_sizes.shaped((None,))
    steps, batch = larger(size(counts, 0), total_length), Scalar(pick(counts, 0, 0), int, True)
    present = count_up(g, batch) < unsqueeze(g.op("Pad", counts, [0, steps - size(counts, 0)]), 1)
    padded = full(g, [steps, batch, *sizes(data, 1)], padding_value, data.dtype)
    padded = index_put(g, padded, [present], data, False)
    return swap(padded, 0, 1) if batch_first else padded, _counts(g, present, 0)


@lowers("pad_sequence")
def pad_sequence(
    g: Builder,
    items: list[Tensor],
    batch_first: bool,
    padding_value: Number,
    padding_side: str = "right",
) -> Tensor:
    longest = reduce(larger, (size(x, 0) for x in items), 0)
    order = -1 if padding_side == "left" else 1
    padded = [g.op("Pad", x, [0, longest - size(x, 0)][::order], padding_value, [0]) for x in items]
    shaped = [new.shaped(x.shape and (None, *x.shape[1:])) for new, x in zip(padded, items)]
    return stack(g, shaped, 1 - batch_first)
