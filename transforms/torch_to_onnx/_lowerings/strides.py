"""Operators that see the strides of a tensor. `_known_layouts` admits only contiguous ones."""

from typing import Any

from .._arithmetic import Int, larger
from .._builder import Builder
from .._lowering_table import lowers
from .._tensor import Tensor
from .lists import item_at
from .scattering import put
from .sizes import (
    concat,
    count_up,
    cut,
    flat,
    full,
    numel,
    pick,
    product,
    reshape,
    sizes,
    unsqueeze,
)


@lowers("stride sym_stride")
def strides(g: Builder, x: Tensor, dim: Int | None = None) -> Any:
    found = [product([larger(n, 1) for n in sizes(x, each + 1)]) for each in range(x.ndim)]
    return found if dim is None else item_at(g, found, dim)


@lowers("storage_offset sym_storage_offset")
def offset(g: Builder, x: Tensor) -> int:
    return 0


@lowers("is_contiguous sym_is_contiguous")
def is_contiguous(g: Builder, x: Tensor, memory_format: int = 0) -> bool:
    return memory_format == 0 or g.refuse("only the default of `memory_format` is supported")


@lowers("resize")
def resize(g: Builder, x: Tensor, size: list[Int], memory_format: int | None) -> Tensor:
    """New elements are uninitialized in PyTorch, and zeros here."""
    if memory_format not in (None, 0):
        g.refuse("only the default of `memory_format` is supported")
    count = product(size)
    added = full(g, [larger(count - numel(x), 0)], 0, x.dtype)
    return reshape(cut(concat([flat(x), added], 0), 0, 0, count), size)


def _places(g: Builder, size: list[Int], stride: list[Int], start: Int | None) -> Tensor:
    places = g.tensor(0 if start is None else start)
    for length, step in zip(size, stride, strict=True):
        places = unsqueeze(places, -1) + count_up(g, length) * step
    return places


@lowers("as_strided as_strided_copy")
def as_strided(
    g: Builder, x: Tensor, size: list[Int], stride: list[Int], storage_offset: Int | None
) -> Tensor:
    places = _places(g, size, stride, storage_offset)
    if len(size) != 1:
        return pick(flat(x), 0, places)
    # onnxruntime turns a `Gather` of a `Range` into a `Slice`, which stops at the end unnoticed.
    return reshape(pick(flat(x), 0, unsqueeze(places, -1)), size)


@lowers("as_strided_scatter")
def as_strided_scatter(
    g: Builder,
    x: Tensor,
    src: Tensor,
    size: list[Int],
    stride: list[Int],
    storage_offset: Int | None,
) -> Tensor:
    return put(g, x, _places(g, size, stride, storage_offset), src, False)
