"""Matrix products."""

import operator
from functools import reduce

from xdsl.dialects.linalg import ops as linalg

from ....analysis.facts.einsum import Label, operand_labels, result_labels, split_equation
from .._pattern_table import onnx
from .._refusals import CannotLower
from .._scalars import ScalarValue
from .._sizes import Size, product
from .._structured import LinalgBuilder, Read, loops
from .._tensors import TensorValue


def multiply_add(*elements: ScalarValue) -> ScalarValue:
    *factors, total = elements
    return total + reduce(operator.mul, factors)


@onnx("MatMul", in_f32=True)
def matmul(b: LinalgBuilder, x: TensorValue, y: TensorValue) -> TensorValue:
    b.check(x.rank > 0 and y.rank > 0 and x.dtype == y.dtype, "its operands do not fit")
    if y.rank == 1:
        result = matmul(b, x, b.reshape(y, [*y.sizes, 1]))
        return b.reshape(result, result.sizes[:-1])
    depth, columns = b.same_size(x.sizes[-1], y.sizes[-2]), y.sizes[-1]
    x = b.with_sizes(x, [*x.sizes[:-1], depth])
    y = b.with_sizes(y, [*y.sizes[:-2], depth, columns])
    if y.rank == 2 and not b.are_fills(x, y):
        rows = product(x.sizes[:-1])
        zeros = b.full([rows, columns], 0, x.dtype)
        result = b.named(linalg.MatmulOp, [b.reshape(x, [rows, depth]), y], zeros)
        return b.reshape(result, [*x.sizes[:-1], columns])

    rows = x.sizes[-2:-1]  # A vector has none.
    batch = b.broadcast_sizes([x.sizes[:-2], y.sizes[:-2]])
    x, x_place = b.broadcast_read(x, [*batch, *rows, depth])
    y, y_place = b.broadcast_read(y, [*batch, depth, columns])
    *_, column, summed = loops(len(batch) + len(rows) + 2)
    reads = [(x, [*x_place[:-1], summed]), (y, [*y_place[:-2], summed, column])]
    return b.accumulate(reads, b.full([*batch, *rows, columns], 0, x.dtype), 1, multiply_add)


@onnx("Gemm", in_f32=True)
def gemm(
    b: LinalgBuilder,
    x: TensorValue,
    y: TensorValue,
    bias: TensorValue | None = None,
    *,
    alpha: float,
    beta: float,
    transA: int,
    transB: int,
) -> TensorValue:
    b.check(x.rank == y.rank == 2, "its operands are not matrices")

    def scaled(v: ScalarValue, factor: float) -> ScalarValue:
        if v.is_float or factor == int(factor):
            return v if factor == 1 else v * factor
        raise CannotLower("it scales integers by a fraction")

    x, y = (b.transpose(m, [1, 0]) if flips else m for m, flips in ((x, transA), (y, transB)))
    result = matmul(b, x, y)
    if bias is None or beta == 0:
        return result if alpha == 1 else b.map(lambda v: scaled(v, alpha), result)
    return b.map(lambda v, c: scaled(v, alpha) + scaled(c, beta), result, bias)


@onnx("Einsum", in_f32=True)
def einsum(b: LinalgBuilder, *operands: TensorValue, equation: str) -> TensorValue:
    texts, result = split_equation(equation)
    terms = [operand_labels(text, x.rank) for text, x in zip(texts, operands)]
    fits = len(texts) == len(operands) and all(len(t) == x.rank for t, x in zip(terms, operands))
    b.check(fits, "its equation does not fit its operands")
    sizes: dict[Label, Size] = {}
    for term, x in zip(terms, operands):
        for label, size in zip(term, x.sizes):
            (sizes[label],) = b.broadcast_sizes([[sizes.get(label, 1)], [size]])
    kept = result_labels(result, set(sizes))
    b.check(len(set(kept)) == len(kept) and set(kept) <= set(sizes), "its equation is not valid")
    order = [*kept, *(label for label in sizes if label not in kept)]
    loop_of = dict(zip(order, loops(len(order))))
    reads: list[Read] = [
        (b.expand(x, [sizes[label] for label in term]), [loop_of[label] for label in term])
        for term, x in zip(terms, operands)
    ]
    zeros = b.full([sizes[label] for label in kept], 0, operands[0].dtype)
    return b.accumulate(reads, zeros, len(order) - len(kept), multiply_add)
