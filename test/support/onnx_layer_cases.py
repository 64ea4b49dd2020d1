"""More generators for `onnx_operator_cases`: layers, sequences, and operators left to onnx."""

import numpy as np

from .onnx_operator_cases import generates, ints

SCALE, ZERO = np.array(0.5, "f4"), np.array(0, "u1")


def _factors(d, dtype):
    a = d.array(d.shape(1), dtype, 0)
    shape = d.one([a.shape[-1]], *[[*d.partner(a.shape[:-2]), a.shape[-1], d.size()]] * 3)
    return a, d.array(shape, dtype, 0)


@generates("MatMul")
def _(d):
    return list(_factors(d, d.one("f4", "i8"))), {}


@generates("MatMulInteger")
def _(d):
    return list(_factors(d, "u1")), {}


@generates("QLinearMatMul")
def _(d):
    a, b = _factors(d, "u1")
    return [a, SCALE, ZERO, b, SCALE, ZERO, SCALE, ZERO], {}


@generates("Gemm")
def _(d):
    (m, k, n), attrs = d.shape(3, 3), d.some(transA=1, transB=1)
    a, b = d.array([m, k]), d.array([k, n])
    bias = d.array(d.one([], [n], [m, 1], [m, n]))
    return [a.T if "transA" in attrs else a, b.T if "transB" in attrs else b, bias], attrs


@generates("Einsum")
def _(d):
    equation = d.one(
        *("bij,bjk->bik", "ij,jk", "ij->ji", "ii->i", "ii", "i,i", "i,j->ij", "ij,ij->ij", "Ba,aA"),
        *(
            "...ij,...jk->...ik",
            "...i,...i",
            "b...,b...->...",
            "ab, cb, b -> ca",
            "i...->...i",
            "ba",
        ),
    )
    # An empty operand may crash onnxruntime.
    sizes, batch = {c: d.one(1, 2, 3, 5) for c in "abcijkAB"}, d.several(d.randint(0, 2), 1, 2, 3)

    def operand(term):
        dims = [
            n for c in term.strip().replace("...", ".") for n in ([sizes[c]] if c != "." else batch)
        ]
        return d.array([1 if d.random() < 0.15 else dim for dim in dims])

    return list(map(operand, equation.partition("->")[0].split(","))), {"equation": equation}


def _window(d, count, dilates=True):
    attrs = d.some(strides=d.several(count, 1, 2, 2, 3))
    if dilates and d.random() < 0.3:
        attrs["dilations"] = d.several(count, 1, 2, 3)
    if d.random() < 0.3:
        attrs["auto_pad"] = d.one("VALID", "SAME_UPPER", "SAME_LOWER", "NOTSET")
    if d.random() < (0.15 if "auto_pad" in attrs else 0.6):
        attrs["pads"] = d.several(2 * count, 0, 1, 1, 2)
    return d.several(count, 1, 2, 3, 3, 5), attrs


def _convolution(d, dtype="f4"):
    x = np.abs(d.image()).astype(dtype)
    (kernel, attrs), group = _window(d, x.ndim - 2), d.one(1, x.shape[1])
    weights = d.array([group * d.one(1, 3), x.shape[1] // group, *kernel], dtype, 0)
    return [x, weights], {**attrs, "group": group, **d.some(kernel_shape=kernel)}


generates("Conv")(_convolution)
generates("ConvInteger")(lambda d: _convolution(d, "u1"))


@generates("QLinearConv")
def _(d):
    (x, weights), attrs = _convolution(d, "u1")
    return [x, SCALE, ZERO, weights, SCALE, ZERO, SCALE, ZERO], attrs


@generates("ConvTranspose")
def _(d):
    x = d.image()
    (kernel, attrs), group = _window(d, x.ndim - 2), d.one(1, x.shape[1])
    if d.random() < 0.3:
        attrs["output_padding"] = d.several(len(kernel), 0, 1)
    if d.random() < 0.2:
        strides = attrs.get("strides", [1] * len(kernel))
        attrs["output_shape"] = [n * s + d.one(0, 1) for n, s in zip(x.shape[2:], strides)]
    return [x, d.array([x.shape[1], d.one(1, 3), *kernel])], {**attrs, "group": group}


def _pool(ceils_from, dilates_from, most_results=1):
    def generate(d):
        x = d.image()
        kernel, attrs = _window(d, x.ndim - 2, d.opset >= dilates_from)
        attrs |= {"kernel_shape": kernel, **d.since(ceils_from, ceil_mode=1)}
        return [x], attrs, d.randint(1, most_results)

    return generate


generates("MaxPool")(_pool(10, 10, 2))
generates("AveragePool")(_pool(10, 19))
generates("LpPool")(_pool(18, 18))


@generates("GlobalAveragePool GlobalMaxPool GlobalLpPool MeanVarianceNormalization")
def _(d):
    return [d.image(1, 3)], {}


@generates("LRN")
def _(d):
    return [d.image(2, 2)], {"size": 3}


def _scales(d, count):
    return d.several(count, 1.0, 1.0, 2.0, 3.0, 0.5, 0.25, 1.5, 0.7, 0.1, 0.3, 0.6, 1.1, 1 / 3, 2.3)


@generates("Upsample")
def _(d):
    x = d.image(2, 2)
    scales = [1.0, 1.0, *_scales(d, 2)]
    return ([x], {"scales": scales}) if d.opset < 9 else ([x, np.float32(scales)], {})


@generates("Resize")
def _(d):
    x = d.array(d.several(d.randint(1, 3), 0, 1, 2, 3, 5, 7, 10, 10, 20, 30))
    attrs = d.since(18, axes=d.axes(x.ndim, 1))
    count, nothing = len(attrs.get("axes", x.shape)), np.float32([])
    if d.opset < 11:
        return [x, np.float32(_scales(d, count))], {}
    region = nothing if d.opset < 13 else d.one(None, nothing)
    if d.random() < 0.15:
        attrs["coordinate_transformation_mode"] = "tf_crop_and_resize"
        region = np.float32([0.25] * count + [0.75] * count)
    if d.random() < 0.6:
        return [x, region, np.float32(_scales(d, count))], attrs
    attrs |= d.since(18, keep_aspect_ratio_policy=d.one("not_larger", "not_smaller", "stretch"))
    return [
        x,
        region,
        nothing if d.opset < 13 else d.one(None, nothing),
        ints(d.shape(count, count)),
    ], attrs


@generates("InstanceNormalization")
def _(d):
    x = d.array(d.several(d.one(3, 4), 1, 2, 5))  # An empty one crashes onnxruntime.
    return [x, *[d.array(x.shape[1:2])] * 2], {}


@generates("GroupNormalization")
def _(d):
    x = d.image()
    return [x, *[d.array(x.shape[1:2])] * 2], {"num_groups": d.one(1, x.shape[1])}


@generates("BatchNormalization")
def _(d):
    x, attrs = d.image(0), d.since(14, training_mode=1)
    return [x, *(d.array(x.shape[1:2], low=1) for _ in range(4))], attrs, 3 if attrs else 1


@generates("LayerNormalization")
def _(d):
    x = d.floats(1)
    axis = d.axis(x.ndim)
    return [x, d.like(x, x.shape[axis:])], {"axis": axis}, d.randint(1, 3)


@generates("RMSNormalization")
def _(d):
    x = d.floats(1)
    return [x, d.like(x, x.shape[-1:])], {}


@generates("RotaryEmbedding")
def _(d):
    batch, heads, length = d.shape(3, 3)
    return [d.array([batch, heads, length, 4]), *[d.array([batch, length, 2])] * 2], {}


def _recurrent(gates, most_results):
    def generate(d):
        x, hidden = (
            d.array(d.several(3, 1, 2, 5)),
            d.one(1, 3),
        )  # An empty one may crash onnxruntime.
        attrs = d.some(direction=d.one("reverse", "bidirectional"))
        rows = [1 + (attrs.get("direction") == "bidirectional"), gates * hidden]
        weights = d.array([*rows, x.shape[2]]), d.array([*rows, hidden])
        return [x, *weights], {**attrs, "hidden_size": hidden}, d.randint(1, most_results)

    return generate


generates("RNN")(_recurrent(1, 2))
generates("GRU")(_recurrent(3, 2))
generates("LSTM")(_recurrent(4, 3))


@generates("AffineGrid")
def _(d):
    batch, rank = d.size(), d.one(2, 3)
    return [d.array([batch, rank, rank + 1]), ints([batch, 2, *d.several(rank, 1, 2, 5)])], {}


@generates("GridSample")
def _(d):
    x = d.image(2, 3)
    return [x, d.array([len(x), *d.shape(x.ndim - 2, x.ndim - 2), x.ndim - 2])], {}


@generates("Col2Im")
def _(d):
    image, block, stride = d.several(2, 3, 4, 7), d.several(2, 1, 2, 3), d.one(1, 2)
    count = np.prod([(n - k) // stride + 1 for n, k in zip(image, block)])
    x = d.array([d.size(), d.one(1, 2) * np.prod(block), count])
    return [x, ints(image), ints(block)], {"strides": [stride] * 2}


@generates("Det")
def _(d):
    return [d.array([*d.shape(0, 2), *[d.size()] * 2])], {}


@generates("DFT")
def _(d):
    x, attrs = (
        d.array([*d.several(d.one(2, 3), 1, 2, 5, 8), d.one(1, 2)]),
        d.one({}, {"onesided": 1}, {"inverse": 1}),
    )
    length = d.one(None, ints(d.one(3, 4, 9)))
    if d.opset < 20:
        return [x, length], {**attrs, **d.some(axis=d.one(1, -2))}
    return d.one([x], [x, length, ints(d.one(1, -2))]), attrs


@generates("STFT")
def _(d):
    x, length = d.array([d.one(1, 2), d.one(8, 9, 16), 1]), d.one(3, 4, 8)
    window = d.one([d.array([length])], [None, ints(length)])
    return [x, ints(d.one(1, 2, 3)), *window], d.some(onesided=d.one(0, 1))


@generates("BlackmanWindow HammingWindow HannWindow")
def _(d):
    return [ints(d.size())], d.some(periodic=0, output_datatype=11)


@generates("Multinomial")
def _(d):
    return [d.array(d.shape(2, 2))], d.some(sample_size=3, dtype=7)


@generates("NonMaxSuppression")
def _(d):
    batch, classes, boxes = d.shape(3, 3)
    return [d.array([batch, boxes, 4]), d.array([batch, classes, boxes]), ints([2])], {}


@generates("OneHot")
def _(d):
    indices, depth = d.array(d.shape(0, 3), "i8"), d.one(ints(3), ints([2]), np.array(2.6, "f4"))
    return [indices, depth, np.float32([0, 1])], d.some(axis=d.axis(indices.ndim + 1))


@generates("RoiAlign")
def _(d):
    x, count = d.array([2, d.one(1, 3), 4, 5]), d.size()
    boxes = [d.array([count, 4], low=0), np.zeros(count, "i8")]
    return [x, *boxes], d.some(output_height=2, output_width=3)


@generates("Unique")
def _(d):
    x = d.array(d.several(d.randint(1, 3), 1, 2, 5), "i8")
    return [x], d.some(axis=d.axis(x.ndim)), d.randint(1, 4)


@generates("Attention")
def _(d):
    (batch, queries, keys, width, depth), heads = d.several(5, 1, 2, 3), d.one(1, 2)
    shapes = [(2 * heads, queries, width), (heads, keys, width), (heads, keys, depth)]
    if d.random() < 0.5:
        flat = [d.array([batch, length, count * size]) for count, length, size in shapes]
        return flat, {"q_num_heads": 2 * heads, "kv_num_heads": heads}
    operands = [d.array([batch, *shape]) for shape in shapes]
    past = [None, *(d.array([batch, heads, 2, size]) for size in (width, depth))]
    return d.one((operands, {}), (operands + past, {}, d.one(3, 4)))


@generates("NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss")
def _(d):
    x = d.image(0)
    labels = np.zeros([len(x), *x.shape[2:]], "i8")
    return [x, labels], d.some(reduction=d.one("none", "sum"))
