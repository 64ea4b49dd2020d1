"""Inverses, linear systems and determinants, by elimination in a loop over the columns.

ONNX has no solver. The loop takes cubic time, so it is meant for small matrices.
"""

from typing import Any

from .._arithmetic import Scalar, both, equal
from .._builder import Builder
from .._control import branch, loop
from .._lowering_table import lowers
from .._symbolic import unsupported
from .._tensor import Tensor
from .elementwise import sign
from .linear_algebra import determinant
from .reductions import reduce
from .sizes import (
    broadcast_to,
    concat,
    count_up,
    cut,
    expand_like,
    full,
    pick,
    size,
    sizes,
    squeeze,
    swap,
    unsqueeze,
    where,
)


def _eliminated(g: Builder, matrix: Tensor, *sides: Tensor) -> tuple[Tensor, Tensor]:
    """Gauss-Jordan in float64: the solutions, and pivots whose product is the determinant."""
    n = size(matrix, -1)
    places = count_up(g, n)
    rows = unsqueeze(places, 1)

    def clear_column(k: Scalar, carried: tuple[Tensor, Tensor]) -> Any:
        system, pivots = carried
        at_k = g.vector([k])
        candidates = where(rows < k, -1, g.op("Abs", pick(system, -1, at_k)))
        best = g.op("ArgMax", candidates, axis=matrix.ndim - 2, keepdims=1)
        old = pick(system, -2, at_k)
        new = g.op("GatherElements", system, expand_like(best, old), axis=-2)
        pivot = pick(new, -1, at_k)
        new = new / where(pivot.equals(0), 1, pivot)
        swapped = where(rows.equals(best), old, system)
        cleared = where(rows.equals(k), new, swapped - pick(swapped, -1, at_k) * new)
        signed = squeeze(where(best.equals(k), pivot, -pivot), -1)
        found = where(places.equals(k), signed, pivots)
        return True, (cleared.shaped(system.shape), found.shaped(pivots.shape))

    system = concat([each.to("f64") for each in (matrix, *sides)], -1)
    start = system, full(g, sizes(matrix, 0, -1), 1, "f64")
    system, pivots = loop(g, n, True, start, clear_column)
    return cut(system, -1, n, None), pivots


def _first_zero(pivots: Tensor) -> Tensor:
    """LAPACK's `info`: the place of the first pivot that is zero, counted from 1, or else 0."""
    g, is_zero = pivots.builder, pivots.equals(0).to("i32")
    padded = g.op("Pad", is_zero, [1, 0], None, [pivots.ndim - 1])
    return g.op("ArgMax", padded, axis=pivots.ndim - 1, keepdims=0)


def _identity(g: Builder, like: Tensor) -> Tensor:
    places = count_up(g, size(like, -1))
    return expand_like(unsqueeze(places, 1).equals(places).to(like.dtype), like)


@lowers("linalg_inv_ex")
def inverse_and_info(g: Builder, x: Tensor, check_errors: Any = False) -> tuple[Tensor, Tensor]:
    found, pivots = _eliminated(g, x, _identity(g, x))
    return found.to(x.dtype).shaped(x.shape), _first_zero(pivots)


@lowers("linalg_inv inverse")
def inverse(g: Builder, x: Tensor) -> Tensor:
    return inverse_and_info(g, x)[0]


@lowers("linalg_solve")
def solve(g: Builder, A: Tensor, B: Tensor, left: bool) -> Tensor:
    def for_matrices(sides: Tensor) -> Tensor:
        a, b = (A, sides) if left else (swap(A, -1, -2), swap(sides, -1, -2))
        a, b = (broadcast_to(x, [*sizes(y, 0, -2), 1, 1]) for x, y in ((a, b), (b, a)))
        found = _eliminated(g, a, b)[0]
        return found if left else swap(found, -1, -2)

    # PyTorch takes `B` for vectors if it has the shape of `A` without the last axis.
    is_vector: Any = B.ndim in (1, A.ndim - 1)
    for mine, theirs in zip(sizes(B), sizes(A)) if B.ndim > 1 else ():
        is_vector = both(is_vector, equal(mine, theirs))
    return branch(
        g, is_vector, lambda: squeeze(for_matrices(unsqueeze(B, -1)), -1), lambda: for_matrices(B)
    )


@lowers("linalg_solve_ex")
def solve_and_info(
    g: Builder, A: Tensor, B: Tensor, left: bool, check_errors: Any
) -> tuple[Tensor, Tensor]:
    return solve(g, A, B, left), _first_zero(_eliminated(g, A)[1])


@lowers("linalg_slogdet slogdet")
def slogdet(g: Builder, x: Tensor) -> tuple[Tensor, Tensor]:
    pivots = _eliminated(g, x)[1]
    logarithms = g.op("Log", g.op("Abs", pivots))
    return reduce("ReduceProd", sign(g, pivots), -1), reduce("ReduceSum", logarithms, -1)


def _factorization() -> tuple[Any, ...]:
    return (unsupported("the LU factorization is not computed"),) * 2


@lowers("_linalg_det")
def determinant_and_factors(g: Builder, x: Tensor) -> Any:
    return determinant(g, x), *_factorization()


@lowers("_linalg_slogdet")
def slogdet_and_factors(g: Builder, x: Tensor) -> Any:
    return *(part.to(x.dtype) for part in slogdet(g, x)), *_factorization()


@lowers("_linalg_solve_ex")
def solve_and_factors(g: Builder, A: Tensor, B: Tensor, left: bool, check_errors: Any) -> Any:
    result, info = solve_and_info(g, A, B, left, check_errors)
    return result.to(A.dtype), *_factorization(), info.to("i32")


@lowers("logdet")
def logdet(g: Builder, x: Tensor) -> Tensor:
    signs, logarithm = slogdet(g, x)
    return logarithm + g.op("Log", signs)


@lowers("linalg_matrix_power matrix_power")
def matrix_power(g: Builder, x: Tensor, n: int) -> Tensor:
    if n <= 0:
        return matrix_power(g, inverse(g, x), -n) if n else _identity(g, x)
    if n == 1:
        return x
    half = matrix_power(g, x, n // 2)
    return half @ half @ x if n % 2 else half @ half
