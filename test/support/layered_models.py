"""Generates ONNX models out of the layers that runtimes fuse, spelt as exporters spell them.

Layers sit in branches and loops, and often repeat, or nearly repeat, one that came before: that is
when a rewrite is tempted to take them apart. Each layer keeps the shape of its input.
"""

import itertools
import zlib

import numpy as np
from onnx import TensorProto, helper, numpy_helper

HEADS, CHANNELS = 2, 4
FLAGS = ("outer", "inner")
"""The conditions of branches, by depth."""


def shapes(width):
    """By stream. Quantized ones are apart, since a last bit before them may become a whole step."""
    image, rows = ["N", CHANNELS, "H", "W"], ["N", width]
    return {
        "tokens": ["N", "S", width],
        "image": image,
        "rows": rows,
        "qimage": image,
        "qrows": rows,
    }


def feeds(width=8, length=3):
    chance = np.random.default_rng(0)

    def feed(flag, turns, **sizes):
        given = {
            name: chance.standard_normal([sizes.get(dim, dim) for dim in shape], np.float32)
            for name, shape in shapes(width).items()
        }
        mask = np.tri(sizes["N"], sizes["S"], sizes["S"] - 2, np.int64)
        flags = {name: np.array(flag) for name in FLAGS}
        return given | flags | {"mask": mask, "turns": np.array(turns)}

    return [feed(True, 2, N=2, S=length, H=4, W=5), feed(False, 1, N=1, S=length + 1, H=3, W=3)]


class Layers:
    """Builds a model. A method takes the name of a value, and gives that of the layer's result."""

    def __init__(self, pick, opset=17, width=8):
        self.pick, self.opset, self.width = pick, opset, width
        self.nodes, self.weights = [], {}
        self._names = (f"v{number}" for number in itertools.count())

    def stored(self, value):
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        name = f"w{zlib.crc32(str(array.shape).encode() + array.tobytes())}{array.dtype}"
        # Equal weights may be two initializers. Not so equal scalars, which would keep onnxruntime
        # from merging the starts of two norms of one value, and so from breaking both.
        self.weights[name := name + self.pick("ab" if array.size > 1 else "aa")] = array
        return name

    def op(self, kind, *operands, count=1, **attrs):
        inputs = [value if isinstance(value, str) else self.stored(value) for value in operands]
        results = [next(self._names) for _ in range(count)]
        self.nodes.append(helper.make_node(kind, inputs, results, f"n{results[0]}", **attrs))
        return results[0] if count == 1 else results

    def noise(self, *shape, low=-1.0):
        return np.random.default_rng(self.pick(range(3))).uniform(low, 1, shape)

    def matrix(self):
        return self.noise(self.width, self.width) / self.width**0.5

    def gain(self, *shape):
        return self.pick([np.ones(shape), self.noise(*shape, low=0.5)])

    def offset(self, *shape):
        return self.pick([np.zeros(shape), self.noise(*shape)])

    def either_way(self, kind, a, b):
        return self.op(kind, *self.pick([(a, b), (b, a)]))

    def mean(self, x):
        if self.opset >= 18:
            return self.op("ReduceMean", x, [-1])
        return self.op("ReduceMean", x, axes=[-1])

    def spread(self, x):
        return self.op("Sqrt", self.op("Add", self.mean(self.op("Pow", x, 2.0)), 1e-5))

    def layer_norm(self, x):
        centred = self.op("Sub", x, self.mean(x))
        unit = self.op("Div", centred, self.spread(centred))
        return self.op("Add", self.op("Mul", unit, self.gain(self.width)), self.offset(self.width))

    def rms_norm(self, x):
        spread = self.spread(x)
        if self.pick([0, 1]):
            unit = self.op("Mul", x, self.op("Div", 1.0, spread))
        else:
            unit = self.op("Div", x, spread)
        return self.either_way("Mul", unit, self.gain(self.width))

    def halved(self, x, gate):
        gate = self.op("Add", gate, 1.0)
        if self.pick([0, 1]):
            return self.op("Mul", self.op("Mul", x, 0.5), gate)
        return self.op("Mul", self.op("Mul", x, gate), 0.5)

    def gelu(self, x):
        return self.halved(x, self.op("Erf", self.op("Div", x, 2**0.5)))

    def fast_gelu(self, x):
        cubic = self.op("Add", x, self.op("Mul", self.op("Pow", x, 3.0), 0.044715))
        return self.halved(x, self.op("Tanh", self.op("Mul", cubic, (2 / np.pi) ** 0.5)))

    def lookalike(self, x):
        """What a norm or a GELU of `x` also computes."""
        part = self.pick([lambda: self.mean(x), lambda: self.op("Mul", x, 0.5)])()
        return self.op("Sub", x, part)

    def linear(self, x):
        return self.op("Add", self.noise(self.width), self.op("MatMul", x, self.matrix()))

    def mask(self, x):
        spread = self.op("Unsqueeze", self.op("Unsqueeze", "mask", [1]), [2])
        if self.pick([0, 1]):
            return self.op("Mul", self.op("Sub", 1.0, self.op("Cast", spread, to=1)), -10000.0)
        spread = self.op("Expand", spread, [1, 1, 1, 1])
        hidden = self.op("Sub", 1.0, self.op("Cast", spread, to=1))
        return self.op("Where", self.op("Cast", hidden, to=9), -10000.0, hidden)

    def attention(self, x):
        x, size = self.layer_norm(x), self.width // HEADS
        q, k, v = (
            self.op("Transpose", self.op("Reshape", self.linear(x), [0, 0, HEADS, size]), perm=perm)
            for perm in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3])
        )
        if self.pick([0, 1]):
            scores = self.op("Div", self.op("MatMul", q, k), size**0.5)
        else:
            last = self.op("Cast", self.op("Slice", self.op("Shape", q), [-1], [4]), to=1)
            scale = self.op("Cast", self.op("Div", [1.0], self.op("Sqrt", last)), to=1)
            scores = self.op("MatMul", *(self.op("Mul", y, self.op("Sqrt", scale)) for y in (q, k)))
        shares = self.op("Softmax", self.op("Add", scores, self.mask(x)), axis=-1)
        mixed = self.op("Transpose", self.op("MatMul", shares, v), perm=[0, 2, 1, 3])
        joined = self.op("Reshape", mixed, [0, 0, self.width])
        return self.layer_norm(self.op("Add", self.linear(joined), x))

    def adjusted(self, x, *shape):
        """Some of what fuses into the layer that gave `x`, and then perhaps an activation."""
        for _ in range(self.pick(range(4))):
            kind = self.pick(["BatchNormalization", "Add", "Mul", "Div", "Sub"])
            if kind == "BatchNormalization":
                count = shape[0]
                parts = self.gain(count), self.offset(count), self.offset(count), self.gain(count)
                x = self.op(kind, x, *parts)
            else:
                x = self.op(kind, x, self.noise(*self.pick([shape, (), (1, *shape)]), low=0.5))
        return self.op("Relu", x) if self.pick([0, 1]) else x

    def padded(self, x):
        """`x` with some of the two rows and columns that a window of 3 needs, and the rest."""
        top, left = self.pick(range(3)), self.pick(range(3))
        if self.pick([0, 1]):
            return x, [1, 1, 1, 1]
        return self.op("Pad", x, [0, 0, top, left, 0, 0, 0, 0]), [0, 0, 2 - top, 2 - left]

    def convolution(self, x):
        (x, pads), groups = self.padded(x), self.pick([1, 2])
        kernel = self.noise(CHANNELS, CHANNELS // groups, 3, 3) / 3
        bias = self.pick([[], [self.offset(CHANNELS)]])
        return self.adjusted(
            self.op("Conv", x, kernel, *bias, pads=pads, group=groups), CHANNELS, 1, 1
        )

    def pool(self, x):
        x, pads = self.padded(self.op("Relu", x) if self.pick([0, 1]) else x)
        return self.op(self.pick(["MaxPool", "AveragePool"]), x, kernel_shape=[3, 3], pads=pads)

    def dense(self, x):
        if self.pick([0, 1]):
            return self.adjusted(self.op("MatMul", x, self.matrix()), self.width)
        product = self.op(
            "Gemm", x, self.matrix(), self.offset(self.width), transB=self.pick([0, 1])
        )
        return self.adjusted(product, self.width)

    def requantized(self, x):
        grid = self.pick([0.05, 0.04]), np.uint8(128)
        return self.op("DequantizeLinear", self.op("QuantizeLinear", x, *grid), *grid)

    def quantized(self, weight):
        step = np.abs(weight).max() / 63
        return np.round(weight / step).astype(np.int8), step, np.int8(0)

    def quantized_dense(self, x):
        weight = self.op("DequantizeLinear", *self.quantized(self.matrix()))
        return self.requantized(self.op("MatMul", self.requantized(x), weight))

    def quantized_sum(self, x):
        return self.requantized(self.op("Add", self.requantized(x), self.requantized("qrows")))

    def quantized_convolution(self, x):
        kernel = self.quantized(self.noise(CHANNELS, CHANNELS, 3, 3) / 3)
        operands = self.requantized(x), self.op("DequantizeLinear", *kernel)
        return self.requantized(self.op("Conv", *operands, pads=[1] * 4))

    def dynamically_quantized_dense(self, x):
        items, step, zero = self.op("DynamicQuantizeLinear", x, count=3)
        weight, weight_step, weight_zero = self.quantized(self.matrix())
        product = self.op("Cast", self.op("MatMulInteger", items, weight, zero, weight_zero), to=1)
        return self.op("Mul", product, self.op("Mul", step, weight_step))

    def graph(self, fill, inputs=()):
        """`fill` adds the nodes, and gives the outputs as a name, a dtype and a shape each."""
        outer, self.nodes = self.nodes, []
        outputs = [(self.op("Identity", name), *declared) for name, *declared in fill()]
        nodes, self.nodes = self.nodes, outer
        values = ([helper.make_tensor_value_info(*v) for v in part] for part in (inputs, outputs))
        return helper.make_graph(nodes, next(self._names), *values)

    def branch(self, stream, first, second, depth=0):
        declared = TensorProto.FLOAT, shapes(self.width)[stream]
        graphs = [self.graph(lambda f=fill: [(f(), *declared)]) for fill in (first, second)]
        return self.op("If", FLAGS[depth], then_branch=graphs[0], else_branch=graphs[1])

    def loop(self, stream, x, step, trips="turns"):
        declared, flag = (TensorProto.FLOAT, shapes(self.width)[stream]), (TensorProto.BOOL, [])
        index, going, carried = (next(self._names) for _ in range(3))
        inputs = [(index, TensorProto.INT64, []), (going, *flag), (carried, *declared)]
        body = self.graph(lambda: [(going, *flag), (step(carried), *declared)], inputs)
        return self.op("Loop", trips, "", x, body=body)

    def model(self, stream, fill):
        inputs = [(name, TensorProto.FLOAT, shape) for name, shape in shapes(self.width).items()]
        inputs += [("mask", TensorProto.INT64, ["N", "S"]), ("turns", TensorProto.INT64, [])]
        graph = self.graph(
            lambda: [(fill(), TensorProto.FLOAT, shapes(self.width)[stream])],
            [*inputs, *((name, TensorProto.BOOL, []) for name in FLAGS)],
        )
        graph.initializer.extend(map(numpy_helper.from_array, self.weights.values(), self.weights))
        opsets = [helper.make_opsetid("", self.opset)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)


LAYERS = {
    "tokens": ("layer_norm", "rms_norm", "gelu", "fast_gelu", "attention", "lookalike"),
    "image": ("convolution", "convolution", "pool"),
    "rows": ("dense", "dense", "linear"),
    "qimage": ("quantized_convolution",),
    "qrows": ("quantized_dense", "quantized_sum", "dynamically_quantized_dense"),
}


def model(pick):
    stream = pick(["tokens", "qrows", *LAYERS])
    layers = Layers(pick, pick([14, 17, 18, 21]))
    kinds = pick(LAYERS[stream]), pick(LAYERS[stream])

    def block(scope, depth):
        scope, unused = list(scope), []

        def inner(*more):
            return block([*scope, *more], depth + 1)

        for _ in range(pick(range(1, 4 - depth))):
            form, x = pick("lllbo" if depth < 2 else "l"), pick([scope[0], scope[-1]])
            if form == "l":
                y = getattr(layers, pick(kinds))(x)
            elif form == "b":
                y, x = layers.branch(stream, inner, inner, depth), None
            else:
                y = layers.loop(stream, x, inner, pick(["turns", 2]))
            unused = [value for value in unused if value != x] + [y]
            scope.append(y)
        return layers.op("Mean", *unused) if len(unused) > 1 else unused[0]

    return layers.model(stream, lambda: block([stream], 0))
