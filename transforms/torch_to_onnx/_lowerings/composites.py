"""The long tail: operators that are a line or two of other operators' lowerings."""

import functools
import math
from itertools import accumulate

from .._arithmetic import Int, Number, Operand, is_constant, larger
from .._builder import Builder
from .._lowering_table import lowers
from .._symbolic import AnyList
from .._tensor import Tensor
from .activations import softmax
from .elementwise import add, mul
from .indexing import nonzero, triangle_indices
from .joining import cat, meshgrid, split_at, split_evenly, stack
from .linear_algebra import matmul, outer
from .promotion import precise, promoted
from .reductions import all_of, cumsum, norm, reduce, sort, total
from .scattering import index_fill
from .sizes import (
    along,
    axis,
    cut,
    flat,
    full_like,
    is_nan,
    pick,
    reshape,
    size,
    sizes,
    unsqueeze,
    where,
)
from .transcendental import logaddexp
from .views import at_least, diag_embed, pad


@lowers("atleast_1d.Sequence", rank=1)
@lowers("atleast_2d.Sequence", rank=2)
@lowers("atleast_3d.Sequence", rank=3)
def each_at_least(g: Builder, tensors: list[Tensor], rank: int) -> list[Tensor]:
    return [at_least(g, x, rank) for x in tensors]


@lowers("dstack")
def dstack(g: Builder, tensors: list[Tensor]) -> Tensor:
    return cat(g, each_at_least(g, tensors, 3), 2)


@lowers("column_stack")
def column_stack(g: Builder, tensors: list[Tensor]) -> Tensor:
    return cat(g, [x if x.ndim > 1 else unsqueeze(flat(x), 1) for x in tensors], 1)


@lowers("vsplit", dim=0)
@lowers("hsplit", dim=1)
@lowers("dsplit", dim=2)
def split_along(
    g: Builder, x: Tensor, dim: int, sections: Int = 1, indices: list[Int] | None = None
) -> AnyList:
    dim = 0 if x.ndim == 1 else dim
    return split_evenly(g, x, sections, dim) if indices is None else split_at(g, x, indices, dim)


@lowers("block_diag")
def block_diag(g: Builder, tensors: list[Tensor]) -> Tensor:
    blocks = each_at_least(g, tensors, 2)
    edges: list[Int] = [0, *accumulate(size(block, 1) for block in blocks)]
    rows = (pad(g, x, [a, edges[-1] - b]) for x, a, b in zip(blocks, edges, edges[1:]))
    return cat(g, list(rows), 0)


@lowers("cartesian_prod")
def cartesian_prod(g: Builder, tensors: list[Tensor]) -> Tensor:
    return tensors[0] if len(tensors) == 1 else stack(g, list(map(flat, meshgrid(g, tensors))), 1)


@lowers("diagflat")
def diagflat(g: Builder, x: Tensor, offset: Int) -> Tensor:
    return diag_embed(g, flat(x), offset)


@lowers("kron")
def kron(g: Builder, x: Tensor, other: Tensor) -> Tensor:
    rank = max(x.ndim, other.ndim)
    a, b = (unsqueeze(each, *range(rank - each.ndim)) for each in (x, other))
    pairs = mul(g, unsqueeze(a, *range(1, 2 * rank, 2)), unsqueeze(b, *range(0, 2 * rank, 2)))
    return reshape(pairs, [m * n for m, n in zip(sizes(a), sizes(b))])


@lowers("addr")
def addr(g: Builder, x: Tensor, vec1: Tensor, vec2: Tensor, beta: Number, alpha: Number) -> Tensor:
    x, left, right = promoted(g, x, vec1, vec2)
    products = mul(g, outer(g, left, right), alpha)
    return products if is_constant(beta, 0) else add(g, mul(g, x, beta), products, 1)


@lowers("linalg_vecdot")
def vecdot(g: Builder, x: Tensor, y: Tensor, dim: int) -> Tensor:
    return reduce("ReduceSum", mul(g, x, y), dim)


@lowers("linalg_multi_dot chain_matmul")
def multi_dot(g: Builder, tensors: list[Tensor]) -> Tensor:
    return functools.reduce(lambda a, b: matmul(g, a, b), tensors)


@lowers("pdist _pdist_forward")
def pdist(g: Builder, x: Tensor, p: float) -> Tensor:
    rows = pick(x, 0, triangle_indices(g, size(x, 0), size(x, 0), 1, None, upper=True))
    return norm(g, pick(rows, 0, 0) - pick(rows, 0, 1), p, 1)


@lowers("sum_to_size")
def sum_to_size(g: Builder, x: Tensor, size: list[int]) -> Tensor:
    if not x.is_float and x.dtype != "i64":
        g.refuse("its dtype depends on whether anything is summed")
    dims = [dim for dim, n in enumerate([1] * (x.ndim - len(size)) + size) if n == 1]
    return reshape(total(g, x, None, "ReduceSum", dims, True) if dims else x, size)


@lowers("msort")
def msort(g: Builder, x: Tensor) -> Tensor:
    return sort(g, x, 0, False)[0]


@lowers("nonzero_static")
def nonzero_static(g: Builder, x: Tensor, size: Int, fill_value: Int) -> Tensor:
    return cut(pad(g, nonzero(g, x), [0, 0, 0, larger(size, 0)], value=fill_value), 0, 0, size)


@lowers("renorm")
def renorm(g: Builder, x: Tensor, p: float, dim: int, maxnorm: Number) -> Tensor:
    lengths = norm(g, x, p, [each for each in range(x.ndim) if each != axis(x, dim)], True)
    return precise(x) * where(lengths > maxnorm, maxnorm / (lengths + 1e-7), 1)


@lowers("embedding_renorm")
def embedding_renorm(
    g: Builder, x: Tensor, indices: Tensor, max_norm: Number, norm_type: float
) -> Tensor:
    used = index_fill(g, full_like(x, False, "bool"), 0, indices, True)
    return where(used, renorm(g, x, norm_type, 0, max_norm).to(x.dtype), x)


@lowers("trapezoid trapz", is_running=False)
@lowers("cumulative_trapezoid", is_running=True)
def trapezoid(
    g: Builder, y: Tensor, dim: int, is_running: bool, x: Tensor | None = None, dx: Number = 1
) -> Tensor:
    if y.dtype == "bool":
        g.refuse("booleans are not supported")
    dim, widths = axis(y, dim) - y.ndim, dx
    if x is not None:
        x = along(x, y, dim) if x.ndim == 1 else unsqueeze(x, *range(y.ndim - x.ndim))
        widths = cut(x, dim, 1, None) - cut(x, dim, None, -1)
    areas = precise(mul(g, cut(y, dim, 1, None) + cut(y, dim, None, -1), widths)) / 2
    return cumsum(g, areas, dim) if is_running else reduce("ReduceSum", areas, dim)


@lowers("_safe_softmax")
def safe_softmax(g: Builder, x: Tensor, dim: int, dtype: int | None) -> Tensor:
    return where(all_of(g, x.equals(-math.inf), dim, True), 0, softmax(g, x, dim, dtype, "Softmax"))


@lowers("_softmax", kind="Softmax")
@lowers("_log_softmax", kind="LogSoftmax")
def core_softmax(g: Builder, x: Tensor, dim: int, half_to_float: bool, kind: str) -> Tensor:
    return softmax(g, precise(x) if half_to_float else x, dim, None, kind)


@lowers("float_power")
def float_power(g: Builder, x: Operand, exponent: Operand) -> Tensor:
    return g.op("Pow", g.tensor(x, "f64"), g.tensor(exponent, "f64"))


@lowers("ldexp.Tensor")
def ldexp(g: Builder, x: Tensor, other: Tensor) -> Tensor:
    return x.to("f64") * float_power(g, 2, other)


@lowers("logaddexp2")
def logaddexp2(g: Builder, x: Tensor, other: Tensor) -> Tensor:
    a, b = (precise(each) * math.log(2) for each in promoted(g, x, other))
    return logaddexp(g, a, b) / math.log(2)


@lowers("angle")
def angle(g: Builder, x: Tensor) -> Tensor:
    x = precise(x)
    return where(is_nan(x), x, (x < 0).to(x.dtype) * math.pi)


@lowers("isreal")
def isreal(g: Builder, x: Tensor) -> Tensor:
    return full_like(x, True, "bool")
