"""Generated uses of each ONNX operator, with odd sizes and attributes.

A generator takes a `Draw` and gives the operands, the attributes and the number of results. An
operand is an array, or None if it is omitted. Many of the uses are ones that onnxruntime refuses.
"""

import random

import numpy as np
from onnx import TensorProto, numpy_helper

LAST, FIRST = 2**63 - 1, -(2**63)
GENERATORS = {}


class Draw(random.Random):
    """The choices of one use of an operator. `given` is to be its first operand, if it can be."""

    opset = 21
    given = None

    def one(self, *options):
        return self.choice(options)

    def size(self):
        return self.one(0, 1, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 5, 6, 7, 10)

    def shape(self, least=0, most=4):
        return [self.size() for _ in range(self.randint(least, most))]

    def array(self, shape, dtype="f4", low=-4, high=4):
        values = np.random.default_rng(self.getrandbits(32)).uniform(low, high, shape)
        return np.asarray(values > 0 if dtype == "?" else values).astype(dtype)

    def data(self, least=0, most=4, dtype=None):
        if self.given is not None:
            return self.given
        return self.array(self.shape(least, most), dtype or self.one("f4", "f4", "i8", "i8", "i4"))

    def floats(self, least=0, most=4):
        return self.data(least, most, self.one("f4", "f4", "f4", "f8", "f2"))

    def like(self, x, shape):
        return self.array(shape, x.dtype)

    def image(self, least=1, most=2):
        sizes = [self.one(0, *range(1, 14)) for _ in range(self.randint(least, most))]
        return self.array([self.one(0, 1, 1, 2, 2), self.one(1, 2, 4), *sizes])

    def axis(self, rank):
        return self.randrange(-rank, rank) if rank else 0

    def axes(self, rank, least=0):
        chosen = self.sample(range(rank), self.randint(min(least, rank), rank))
        return [axis - rank * (self.random() < 0.3) for axis in chosen]

    def partner(self, shape):
        """A shape that broadcasts with this one."""
        dims = [self.size() if dim == 1 else self.one(dim, dim, 1) for dim in shape]
        return self.one(dims, dims[self.randint(0, len(dims)) :], [self.size(), *dims])

    def several(self, count, *options):
        return [self.one(*options) for _ in range(count)]

    def some(self, **attrs):
        return {name: value for name, value in attrs.items() if self.random() < 0.5}

    def since(self, opset, **attrs):
        return self.some(**attrs) if self.opset >= opset else {}

    def listed(self, opset, x, name, items, **attrs):
        """A use whose list of integers is an attribute before `opset`, and then an operand."""
        if items is None:
            return [x], attrs
        return ([x, ints(items)], attrs) if self.opset >= opset else ([x], {name: items, **attrs})


def ints(items):
    return np.array(items, np.int64)


def generates(names):
    def register(generator):
        GENERATORS.update(dict.fromkeys(names.split(), generator))
        return generator

    return register


@generates("Reciprocal Sqrt Exp Log Erf Ceil Floor Round IsNaN IsInf Sin Cos Tan Asin Acos Atan")
@generates("Sinh Cosh Tanh Asinh Acosh Atanh Relu LeakyRelu ThresholdedRelu Elu Selu Celu Gelu")
@generates("Mish Swish Shrink Softplus Softsign Sigmoid HardSigmoid HardSwish")
def _(d):
    return [d.floats()], {}


@generates("Abs Neg Sign BitwiseNot Identity Size NonZero Clip")
def _(d):
    return [d.data()], {}


@generates("Not")
def _(d):
    return [d.data(dtype="?")], {}


@generates("Softmax LogSoftmax Hardmax LpNormalization")
def _(d):
    x = d.floats(1)
    return [x], d.some(axis=d.axis(x.ndim))


@generates("Add Sub Mul Div Pow Equal Less Greater LessOrEqual GreaterOrEqual PRelu")
@generates("BitwiseAnd BitwiseOr BitwiseXor")
def _(d):
    x = d.data()
    other = d.like(x, d.partner(x.shape))
    other = d.one(other, other, np.abs(other) + x.dtype.type(1), np.ones_like(other), 0 * other)
    return [x, np.asarray(other, x.dtype)][:: d.one(1, 1, -1)], {}


@generates("Mod")
def _(d):
    x = d.data()
    other = d.array(d.partner(x.shape), x.dtype, *d.one((1, 4), (-4, -1)))
    return [x, other], d.some(fmod=1)


@generates("BitShift")
def _(d):
    x = d.array(d.shape(), "u1", 0)
    return [x, d.array(d.partner(x.shape), "u1", 0)], {"direction": d.one("LEFT", "RIGHT")}


@generates("And Or Xor")
def _(d):
    x = d.data(dtype="?")
    return [x, d.like(x, d.partner(x.shape))], {}


@generates("Min Max Sum Mean")
def _(d):
    x = d.data()
    return [x, *(d.like(x, d.partner(x.shape)) for _ in range(d.one(0, 1, 1, 2)))], {}


@generates("Where")
def _(d):
    x = d.data()
    mask = d.array(d.partner(x.shape), "?", *d.one((-1, 1), (1, 2), (-2, -1)))
    return [mask, x, d.like(x, d.partner(x.shape))], {}


@generates("Cast")
def _(d):
    return [d.data()], {"to": d.one(1, 2, 6, 7, 7, 9, 10, 11)}


@generates("CastLike")
def _(d):
    return [d.data(), d.array(d.shape(), d.one("f4", "i8", "?"))], {}


@generates("Dropout")
def _(d):
    return [d.floats()], {}, d.one(1, 2)


@generates("Bernoulli RandomNormalLike RandomUniformLike")
def _(d):
    return [d.array(d.shape(1, 3), "f4", 0, 1)], d.some(dtype=d.one(1, 11))


@generates("EyeLike")
def _(d):
    return [d.data(2, 2)], d.some(dtype=d.one(1, 7, 11), k=d.randint(-3, 3))


@generates("RandomNormal RandomUniform")
def _(d):
    return [], {"shape": d.shape(1), **d.some(dtype=11)}


@generates("QuantizeLinear")
def _(d):
    zero = d.one([], [np.array(1, "i1")], [np.array(1, "u1")])
    typed = {} if zero else d.since(21, output_dtype=TensorProto.INT8)
    return [d.data(dtype="f4"), np.array(0.5, "f4"), *zero], typed


@generates("DequantizeLinear")
def _(d):
    x = d.array(d.shape(), d.one("i1", "u1", "i4"), 0)
    return [x, np.array(0.5, d.one("f4", "f2"))], d.since(23, output_dtype=d.one(1, 10))


@generates("DynamicQuantizeLinear")
def _(d):
    return [d.data(dtype="f4")], {}, 3


@generates("CumSum CumProd")
def _(d):
    x = d.data(1)
    return [x, ints(d.axis(x.ndim))], d.some(exclusive=1, reverse=1)


@generates("Trilu")
def _(d):
    return [d.data(2), *d.one([], [ints(d.randint(-2, 2))])], d.some(upper=0)


@generates("ReverseSequence")
def _(d):
    x = d.data(2)
    time = d.one(0, 1)
    lengths = d.array(x.shape[1 - time : 2 - time], "i8", 0, x.shape[time] + 1)
    return [x, lengths], {"time_axis": time, "batch_axis": 1 - time}


@generates("Shape")
def _(d):
    return [d.data()], d.since(15, start=d.randint(-5, 5), end=d.randint(-5, 5))


@generates("ConstantOfShape")
def _(d):
    value = numpy_helper.from_array(d.array([1], d.one("i8", "f8", "?")))
    return [ints(d.shape())], d.some(value=value)


@generates("Range")
def _(d):
    if d.random() < 0.5:
        bounds = d.one(0, 0, 1, -3, 9), d.randint(-6, 12), d.one(1, 1, 2, 3, -1, -2)
        return [np.array(bound, "i8") for bound in bounds], {}
    dtype = d.one("f4", "f8")
    bounds = d.one(0, 0.1, 0.3, -0.7, 1), d.one(1, 0.9, 2.1, -1), d.one(0.01, 0.1, 0.3, 0.5, -0.1)
    return [np.array(bound, dtype) for bound in bounds], {}


@generates("Expand")
def _(d):
    x = d.data()
    return [x, ints(d.partner(x.shape))], {}


@generates("Reshape")
def _(d):
    x = d.data()
    dims = list(x.shape)
    cut = d.randint(0, x.ndim)
    merged = [*dims[:cut], int(np.prod(dims[cut:]))]
    dims = d.one(dims, dims[::-1], merged, merged[::-1], [1, *dims], [*dims, 1], [2, -1])
    dims = [
        0 if dim in x.shape[axis : axis + 1] and d.random() < 0.3 else dim
        for axis, dim in enumerate(dims)
    ]
    if dims and d.random() < 0.5:
        dims[d.axis(len(dims))] = -1
    return [x, ints(dims)], d.since(14, allowzero=1)


@generates("Flatten")
def _(d):
    x = d.data()
    return [x], d.some(axis=d.randint(-x.ndim, x.ndim))


@generates("Squeeze")
def _(d):
    x = d.data()
    ones = [axis for axis in d.axes(x.ndim) if x.shape[axis] == 1]
    return d.listed(13, x, "axes", d.one(ones, ones, ones, None))


@generates("Unsqueeze")
def _(d):
    x, count = d.data(0, 3), d.one(1, 1, 2)
    return d.listed(13, x, "axes", d.axes(x.ndim + count, count)[:count])


@generates("Transpose")
def _(d):
    x = d.data(1)
    return [x], d.one({}, *[{"perm": d.sample(range(x.ndim), x.ndim)}] * 3)


def _resized(d, x, axis):
    return d.like(x, [d.size() if k == axis % max(x.ndim, 1) else n for k, n in enumerate(x.shape)])


@generates("Concat")
def _(d):
    x = d.data(1, 3)
    axis = d.axis(x.ndim)
    return [x, *(_resized(d, x, axis) for _ in range(d.one(0, 1, 1, 2)))], {"axis": axis}


def _parts(d, total, count):
    cuts = sorted(d.randint(0, total) for _ in range(count - 1))
    return np.diff([0, *cuts, total]).tolist()


@generates("Split")
def _(d):
    x, count = d.data(1), d.one(1, 2, 2, 3)
    axis = d.axis(x.ndim)
    parts = d.one(None, _parts(d, x.shape[axis] if x.ndim else 0, count))
    evenly = {"num_outputs": count} if parts is None and d.opset >= 18 else {}
    return *d.listed(13, x, "split", parts, axis=axis, **evenly), count


@generates("Tile")
def _(d):
    x = d.data(0, 3)
    return [x, ints(d.several(x.ndim, 0, 1, 1, 1, 2, 3))], {}


@generates("Pad")
def _(d):
    x, mode = d.floats(1), d.some(mode=d.one("reflect", "edge", "wrap"))
    filler = d.one(None, d.like(x, []), np.array(-0.0, x.dtype))
    if d.opset >= 18 and d.random() < 0.4:
        axes = d.axes(x.ndim, 1)
        return [x, ints(d.several(2 * len(axes), 0, 1, 2, -1)), filler, ints(axes)], mode
    pads = d.several(2 * x.ndim, 0, 0, 0, 1, 2, d.one(-1, 3))
    if d.opset < 11:
        return [x], {"pads": pads, **mode, **d.some(value=0.1)}
    return [x, ints(pads), filler], mode


@generates("DepthToSpace SpaceToDepth")
def _(d):
    shape = [d.size(), d.one(4, 8, 9, 36), *d.several(2, 0, 2, 6, 12)]
    return [d.array(shape)], {"blocksize": d.one(1, 2, 3), **d.since(11, mode="CRD")}


@generates("Slice")
def _(d):
    x = d.data(1)
    axes = d.axes(x.ndim, 1)
    extremes = LAST, LAST, FIRST, -LAST, 2**31 - 1, -(2**31), 10**9
    starts = d.several(len(axes), 0, 0, 0, -1, -1, *range(-5, 5), LAST, FIRST, -20)
    ends = d.several(len(axes), *range(-5, 8), *extremes)
    if d.opset < 10:
        return [x], {"starts": starts, "ends": ends, **d.some(axes=axes)}
    steps = d.several(len(axes), 1, 1, 1, 2, 3, -1, -1, -2)
    rest = d.one([], [ints(axes)], [ints(axes), ints(steps)], [None, ints(steps)])
    return [x, ints(starts), ints(ends), *rest], {}


@generates("Gather")
def _(d):
    x = d.data(1)
    axis = d.axis(x.ndim)
    size = x.shape[axis] if x.ndim else 0
    return [x, d.array(d.shape(0, 2), d.one("i8", "i4"), -size, size)], {"axis": axis}


def _element_indices(d, x, axis):
    shape = [d.one(n, d.randint(0, n)) for n in x.shape]
    shape[axis] = d.one(1, shape[axis])
    return d.array(shape, d.one("i8", "i4"), -x.shape[axis], x.shape[axis])


def _slice_indices(d, outer, sizes):
    return np.stack([d.array(outer, "i8", -size, size) for size in sizes or [1]], -1)


@generates("GatherElements")
def _(d):
    x = d.data(1)
    return [x, _element_indices(d, x, axis := d.axis(x.ndim))], {"axis": axis}


@generates("Scatter ScatterElements")
def _(d):
    x = d.data(1)
    indices = _element_indices(d, x, axis := d.axis(x.ndim))
    return [x, indices, d.like(x, indices.shape)], {"axis": axis, **d.since(16, reduction="add")}


@generates("GatherND")
def _(d):
    x = d.data(1)
    attrs = d.since(12, batch_dims=1)
    outer, rest = [*x.shape[: len(attrs)], *d.shape(0, 2)], x.shape[len(attrs) :]
    return [x, _slice_indices(d, outer, rest[: d.randint(1, 3)])], attrs


@generates("ScatterND")
def _(d):
    x, outer, depth = d.data(1), d.shape(0, 2), d.one(1, 2)
    indices, updates = _slice_indices(d, outer, x.shape[:depth]), [*outer, *x.shape[depth:]]
    return [x, indices, d.like(x, updates)], d.since(16, reduction="add")


@generates("Compress")
def _(d):
    x = d.data(1)
    return [x, d.array([d.size()], "?")], d.some(axis=d.axis(x.ndim))


@generates("TopK")
def _(d):
    x, count = d.floats(1), d.one(0, 1, 1, 2, 3)
    attrs = d.some(axis=d.axis(x.ndim))
    return ([x, ints([count])], attrs, 2) if d.opset >= 10 else ([x], {"k": count, **attrs}, 2)


def _reduction(opset):
    def generate(d):
        x = d.data()
        attrs = {**d.some(keepdims=0), **d.since(opset, noop_with_empty_axes=1)}
        return d.listed(opset, x, "axes", d.one(None, *[d.axes(x.ndim)] * 3), **attrs)

    return generate


generates("ReduceSum")(_reduction(13))
generates("ReduceMean ReduceProd ReduceMin ReduceMax ReduceL1 ReduceL2")(_reduction(18))
generates("ReduceLogSum ReduceLogSumExp ReduceSumSquare")(_reduction(18))


@generates("ArgMax ArgMin")
def _(d):
    x = d.floats(1)
    return [x], d.some(axis=d.axis(x.ndim), keepdims=0)
