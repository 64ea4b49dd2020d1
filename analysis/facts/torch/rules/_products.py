"""Rules for matrix products and other contractions."""

from functools import reduce

from ... import sizes
from ...einsum import Label, operand_labels, result_labels, split_equation
from ..arguments import (
    Call,
    Dim,
    Shape,
    Undecided,
    axis,
    broadcast,
    is_positive,
    items_of,
    known,
    shape_of,
    unknown,
    with_size,
)
from ..promotion import FLOATS, REAL, to_float
from ._registry import always, if_float, like, of_list, promoted, real, rule, same, shared, stated
from ._views import at_least

rule("outer ger", promoted(0, 1))(lambda call: (*call.shape, *shape_of(call[1])))
rule("cross linalg_cross")(lambda call: broadcast(call.shape, shape_of(call[1])))
rule("bilinear")(lambda call: (*call.shape[:-1], shape_of(call["weight"])[0]))
rule("addr", promoted(0, 1, 2))(lambda call: (*shape_of(call[1]), *shape_of(call[2])))
rule("cosine_similarity linalg_vecdot", promoted(0, 1))(
    lambda call: with_size(broadcast(call.shape, shape_of(call[1])), call["dim"])
)


def _multiplied(left: Shape, right: Shape) -> Shape:
    return *broadcast(left[:-2], right[:-2]), *left[-2:-1], *(right[-1:] if right[1:] else ())


@rule("matmul linalg_matmul", shared)
@rule("mm bmm mv", stated(same))
def matrix_product(call: Call) -> Shape:
    return _multiplied(call.shape, shape_of(call[1]))


@rule("linalg_multi_dot chain_matmul", of_list)
def chained(call: Call) -> Shape:
    return reduce(_multiplied, map(shape_of, items_of(call[0])))


@rule("kron", promoted(0, 1))
def kronecker(call: Call) -> Shape:
    left, right = call.shape, shape_of(call[1])
    return tuple(map(sizes.multiply, at_least(left, len(right)), at_least(right, len(left))))


@rule("linalg_inv_ex", same, always("i32"))
def inverted(call: Call) -> list[Shape | None]:
    return [call.shape, call.shape[:-2]]


@rule("linalg_solve")
@rule("linalg_solve_ex", same, always("i32"))
def solved(call: Call) -> list[Shape | None]:
    """With one axis fewer than the matrices, the sizes decide whether the sides are vectors."""
    matrices, sides = call.shape, shape_of(call[1])
    if len(sides) == 1:
        return [matrices[:-1]]
    if len(sides) == len(matrices) - 1:
        raise Undecided
    return [(*broadcast(matrices[:-2], sides[:-2]), *sides[-2:])]


@rule("_linalg_solve_ex", same, same, always("i32"), always("i32"))
def solved_with_factors(call: Call) -> list[Shape | None]:
    if call["left"] is not True:
        raise Undecided
    return solved(call)


@rule("_linalg_det", same, same, always("i32"))
def determinant_with_factors(call: Call) -> list[Shape | None]:
    return [call.shape[:-2]]


@rule("_linalg_slogdet", same, real, same, always("i32"))
def logarithm_with_factors(call: Call) -> list[Shape | None]:
    return [call.shape[:-2], call.shape[:-2]]


@rule("_trilinear", lambda call: shared(call) if same(call) == like(2)(call) else None)
def trilinear(call: Call) -> Shape:
    """Each operand lacks the axes that it is expanded along."""
    rank = len(call.shape) + len(items_of(call["expand1"]))

    def axes_but(name: str) -> list[int]:
        absent = {axis(each, rank) for each in items_of(call[name])}
        return [each for each in range(rank) if each not in absent]

    operands = [dict(zip(axes_but(f"expand{k + 1}"), shape_of(call[k]))) for k in range(3)]
    found = ({dims[each] for dims in operands if each in dims} for each in axes_but("sumdim"))
    return tuple(dims.pop() if len(dims) == 1 else None for dims in found)


@rule("pdist _pdist_forward")
def pair_distances(call: Call) -> Shape:
    rows = call.shape[0]
    return (sizes.floor_divide(sizes.multiply(rows, sizes.subtract(rows, 1)), 2),)


@rule("addmv", like(1))
def vector_product(call: Call) -> Shape:
    """For an empty matrix, the result is what is added."""
    rows, columns = shape_of(call[1])
    if not is_positive(sizes.multiply(rows, columns)) and (rows is None or call.shape != (rows,)):
        raise Undecided
    return (rows,)


rule("addmm baddbmm", stated(like(1)))(lambda c: _multiplied(shape_of(c[1]), shape_of(c[2])))
rule("addbmm", like(1))(lambda call: _multiplied(shape_of(call[1]), shape_of(call[2]))[1:])


@rule("linear")
def linear(call: Call) -> Shape:
    shape = _multiplied(call.shape, shape_of(call[1])[::-1])
    return shape if call[2] is None or call[2].rank in (0, 1) else unknown(len(shape))


@rule("inner", promoted(0, 1))
def inner(call: Call) -> Shape:
    left, right = call.shape, shape_of(call[1])
    return (*left[:-1], *right[:-1]) if left and right else left or right


@rule("tensordot", lambda call: same(call) if same(call) in (*FLOATS, "i64") else None)
def contracted(call: Call) -> Shape:
    def kept(position: int) -> list[Dim]:
        shape = shape_of(call[position])
        summed = {axis(dim, len(shape)) for dim in items_of(call[position + 2])}
        return [dim for i, dim in enumerate(shape) if i not in summed]

    return *kept(0), *kept(1)


@rule("cdist _cdist_forward")
def distances(call: Call) -> Shape:
    left, right = call.shape, shape_of(call[1])
    return *broadcast(left[:-2], right[:-2]), left[-2], right[-2]


@rule("pairwise_distance", lambda call: to_float(promoted(0, 1)(call)))
def pairwise_distance(call: Call) -> Shape:
    return with_size(broadcast(call.shape, shape_of(call[1])), -1, *[1] * known(call["keepdim"]))


def _equation(call: Call) -> tuple[list[str], str]:
    if not isinstance(call[0], str):
        raise Undecided
    return split_equation(call[0])


def _einsum_dtype(call: Call) -> str | None:
    """Where PyTorch sums an axis of one operand alone, narrow integers become int64."""
    dtypes = {tensor.dtype for tensor in items_of(call[1])}
    if dtypes <= {*FLOATS, "i64"} and len(dtypes) == 1:
        return dtypes.pop()
    terms, result = _equation(call)
    if set("".join(terms)) <= set(result):
        return of_list(call) if len(dtypes) == 1 else None
    return "i64" if len(terms) == 1 and "." not in terms[0] and dtypes <= {*REAL} else None


@rule("einsum", _einsum_dtype)
def einsum(call: Call) -> Shape:
    terms, result = _equation(call)
    found: dict[Label, Dim] = {}
    for term, tensor in zip(terms, items_of(call[1]), strict=True):
        is_ranked = tensor.shape is not None or "..." in term
        shape = shape_of(tensor) if is_ranked else unknown(len(term))
        for label, dim in zip(operand_labels(term, len(shape)), shape, strict=True):
            found[label] = sizes.broadcast(found.get(label, 1), dim)
    return tuple(found[label] for label in result_labels(result, set(found)))


@rule("scaled_dot_product_attention", if_float(same))
def attention(call: Call) -> Shape:
    query, key, value = call.shape, shape_of(call[1]), shape_of(call[2])
    if len(query) != len(key) or len(key) != len(value):
        raise Undecided
    # The query is broadcast against the others only if nothing is empty.
    batch = (
        own if own == a == b or sizes.is_less(1, own) or a == b == 1 else None
        for own, a, b in zip(query[:-2], key, value)
    )
    return *batch, query[-2], value[-1]
