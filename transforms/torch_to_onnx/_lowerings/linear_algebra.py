"""Products of matrices and vectors, and distances."""

import string

from ....analysis.facts.torch.promotion import FLOATS
from ....dialects.core.types import Dim
from .._arithmetic import Number, equal, is_constant
from .._builder import Builder
from .._control import branch
from .._lowering_table import lowers
from .._tensor import Tensor
from .elementwise import mul
from .joining import broadcast_tensors
from .promotion import precise, promoted
from .reductions import norm, reduce, total
from .sizes import axis, concat, cut, ranked, size, squeeze, unsqueeze
from .views import diagonal, reversed_axes


@lowers("matmul linalg_matmul")
def matmul(g: Builder, x: Tensor, other: Tensor) -> Tensor:
    """Vectors become matrices: onnxruntime miscomputes a transposed matrix times a vector."""
    if other.rank == 1:
        return squeeze(matmul(g, x, unsqueeze(other, 1)), -1)
    return squeeze(unsqueeze(x, 0) @ other, -2) if x.rank == 1 else x @ other


@lowers("mm bmm")
def matrix_product(g: Builder, x: Tensor, mat2: Tensor) -> Tensor:
    return x @ mat2


@lowers("mv")
def mv(g: Builder, x: Tensor, vec: Tensor) -> Tensor:
    return matmul(g, x, ranked(vec, 1))


@lowers("dot")
def dot(g: Builder, x: Tensor, tensor: Tensor) -> Tensor:
    return matmul(g, ranked(x, 1), ranked(tensor, 1))


@lowers("vdot")
def vdot(g: Builder, x: Tensor, other: Tensor) -> Tensor:
    return dot(g, x, other)


@lowers("outer ger")
def outer(g: Builder, x: Tensor, vec2: Tensor) -> Tensor:
    return mul(g, unsqueeze(ranked(x, 1), 1), ranked(vec2, 1))


@lowers("linear")
def linear(g: Builder, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    if x.rank == 2 and weight.rank == 2 and x.is_float:
        return g.op("Gemm", x, weight, bias, transB=1)
    result = matmul(g, x, reversed_axes(g, weight))
    return result if bias is None else result + bias


def _plus_product(x: Tensor, product: Tensor, beta: Number, alpha: Number) -> Tensor:
    product = product if is_constant(alpha, 1) else product * alpha
    if is_constant(beta, 0):  # PyTorch then ignores `x`, with its NaNs.
        return product
    return product + (x if is_constant(beta, 1) else x * beta)


@lowers("addmm")
def addmm(g: Builder, x: Tensor, mat1: Tensor, mat2: Tensor, beta: Number, alpha: Number) -> Tensor:
    if x.is_float and is_constant(beta, 1) and is_constant(alpha, 1):
        return g.op("Gemm", mat1, mat2, x)
    return _plus_product(x, mat1 @ mat2, beta, alpha)


@lowers("baddbmm")
def baddbmm(
    g: Builder, x: Tensor, batch1: Tensor, batch2: Tensor, beta: Number, alpha: Number
) -> Tensor:
    return _plus_product(x, batch1 @ batch2, beta, alpha)


@lowers("addbmm")
def addbmm(
    g: Builder, x: Tensor, batch1: Tensor, batch2: Tensor, beta: Number, alpha: Number
) -> Tensor:
    return _plus_product(x, reduce("ReduceSum", batch1 @ batch2, 0), beta, alpha)


@lowers("addmv")
def addmv(g: Builder, x: Tensor, mat: Tensor, vec: Tensor, beta: Number, alpha: Number) -> Tensor:
    return _plus_product(x, mv(g, mat, vec), beta, alpha)


def _sums_alone(terms: list[str], result: str, tensors: list[Tensor]) -> bool:
    """Whether PyTorch sums an axis of one operand by itself, which widens integers to int64."""
    lengths: dict[str, list[Dim]] = {}
    for term, x in zip(terms, tensors):
        for letter, length in dict(zip(term, x.shape or [None] * len(term))).items():
            lengths.setdefault(letter, []).append(length)
    summed = [found for letter, found in lengths.items() if letter not in result]
    if len(tensors) == 1:
        return bool(summed)
    return any(sum(length != 1 for length in found) == 1 for found in summed)


@lowers("einsum")
def einsum(g: Builder, equation: str, tensors: list[Tensor]) -> Tensor:
    equation = equation.replace(" ", "")
    letters = sorted(set(filter(str.isalpha, equation)))
    if "->" not in equation:
        once = "".join(letter for letter in letters if equation.count(letter) == 1)
        equation += "->" + "..." * ("..." in equation) + once
    terms, _, result = equation.partition("->")
    if "..." in terms:  # ONNX wants an ellipsis to stand for equally many axes in each operand.
        spare = [letter for letter in string.ascii_letters if letter not in letters]
        widths = [
            x.ndim - len(term.replace("...", "")) for x, term in zip(tensors, terms.split(","))
        ]
        named = "".join(spare[: max(widths)])
        spelled = (
            t.replace("...", named[len(named) - n :]) for t, n in zip(terms.split(","), widths)
        )
        terms, result = ",".join(spelled), result.replace("...", named)
    operands = promoted(g, *tensors) if len(tensors) > 1 else tensors
    if operands[0].dtype not in (*FLOATS, "i64") and _sums_alone(terms.split(","), result, tensors):
        if len(tensors) > 1:
            g.refuse("its dtype depends on the order in which PyTorch sums narrow integers")
        operands = [tensors[0].to("i64")]
    found = g.op("Einsum", *operands, equation=f"{terms}->{result}")
    return found.shaped((None,) * len(result))


@lowers("tensordot")
def tensordot(
    g: Builder, x: Tensor, other: Tensor, dims_self: list[int], dims_other: list[int]
) -> Tensor:
    left = string.ascii_letters[: x.ndim]
    right = list(string.ascii_letters[x.ndim : x.ndim + other.ndim])
    for mine, theirs in zip(dims_self, dims_other):
        right[theirs] = left[mine]
    return einsum(g, f"{left},{''.join(right)}", [x, other])


@lowers("inner")
def inner(g: Builder, x: Tensor, other: Tensor) -> Tensor:
    return mul(g, x, other) if 0 in (x.ndim, other.ndim) else tensordot(g, x, other, [-1], [-1])


@lowers("bilinear")
def bilinear(g: Builder, x: Tensor, input2: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    result = einsum(g, "...i,oij,...j->...o", [x, weight, input2])
    return result if bias is None else result + bias


@lowers("_trilinear")
def trilinear(
    g: Builder,
    i1: Tensor,
    i2: Tensor,
    i3: Tensor,
    expand1: list[int],
    expand2: list[int],
    expand3: list[int],
    sumdim: list[int],
    unroll_dim: int,
) -> Tensor:
    rank = i1.ndim + len(expand1)

    def letters_but(dims: list[int]) -> str:
        absent = {dim % rank for dim in dims}
        return "".join(string.ascii_letters[dim] for dim in range(rank) if dim not in absent)

    terms = ",".join(map(letters_but, (expand1, expand2, expand3)))
    if set(letters_but(sumdim)) - set(terms):
        g.refuse("each axis of the result must be an axis of an operand")
    return einsum(g, f"{terms}->{letters_but(sumdim)}", [i1, i2, i3])


@lowers("trace")
def trace(g: Builder, x: Tensor) -> Tensor:
    return total(g, diagonal(g, x, 0, 0, 1), None, "ReduceSum")


@lowers("cross linalg_cross")
def cross(g: Builder, x: Tensor, other: Tensor, dim: int | None) -> Tensor:
    def along_axis(dim: int) -> Tensor:
        def turned(v: Tensor, by: int) -> Tensor:
            return concat([cut(v, dim, by, None), cut(v, dim, 0, by)], axis(v, dim))

        return turned(x, 1) * turned(other, 2) - turned(x, 2) * turned(other, 1)

    def along_first_of_three(dim: int) -> Tensor:
        is_it = dim + 1 >= x.ndim or equal(size(x, dim), 3)
        return branch(g, is_it, lambda: along_axis(dim), lambda: along_first_of_three(dim + 1))

    return along_first_of_three(0) if dim is None else along_axis(dim)


@lowers("linalg_det det")
def determinant(g: Builder, x: Tensor) -> Tensor:
    return g.op("Det", x)


@lowers("cosine_similarity")
def cosine_similarity(g: Builder, x1: Tensor, x2: Tensor, dim: int, eps: Number) -> Tensor:
    operands = broadcast_tensors(g, list(map(precise, promoted(g, x1, x2))))
    a, b = (x / g.op("Max", norm(g, x, 2, dim, True), eps) for x in operands)
    return reduce("ReduceSum", a * b, dim)


@lowers("pairwise_distance")
def pairwise_distance(
    g: Builder, x1: Tensor, x2: Tensor, p: float, eps: Number, keepdim: bool
) -> Tensor:
    a, b = promoted(g, x1, x2)
    return norm(g, precise(a - b) + eps, p, -1, keepdim).to(a.dtype if a.is_float else "f32")


@lowers("dist")
def distance(g: Builder, x: Tensor, other: Tensor, p: float) -> Tensor:
    a, b = promoted(g, x, other)
    return norm(g, a - b, p).to(a.dtype)


@lowers("cdist _cdist_forward")
def cdist(g: Builder, x1: Tensor, x2: Tensor, p: float) -> Tensor:
    return norm(g, unsqueeze(x1, -2) - unsqueeze(x2, -3), p, -1)
