"""What `convert-nn-to-linalg` writes runs in IREE as the model does in onnxruntime."""
# ruff: noqa: E501 (the graphs are ONNX text)

import numpy as np
import pytest

pytest.importorskip("onnxruntime")

from support.iree_runs import Case, faults, lowered
from support.linalg_cases import against_onnxruntime

NAN, INF, LEAST = np.nan, np.inf, -(2**63)
f32, i64, flag = np.float32, np.int64, np.bool_


def floats(*shape):
    return np.random.default_rng(sum(shape)).normal(size=shape).astype(f32)


def model(graph, opset=21):
    return f'<ir_version: 10, opset_import: ["" : {opset}, "local" : 1]>\ng {graph}'


# The opset, the graph, and the inputs of each run.
CONTROL_FLOW = {
    "branches that pass on tensors of other sizes": (
        21,
        """(bool c, float[n] x, float[m] y) => (a, b) {
          a, b = If (c) <
            then_branch = t () => (p, q) { p = Identity (x)  q = Constant <value_floats = [1.0, 2.0]> () },
            else_branch = e () => (r, s) { r = Identity (y)  s = Identity (y) }>
        }""",
        [(flag(c), floats(n), floats(3)) for c in (True, False) for n in (0, 1, 3)],
    ),
    "a scan output of dynamic items, with an early exit": (
        21,
        """(int64 n, float[k] x) => (float[k] last, float[?,?] all) <bool go = {1}, int64 five = {5}> {
          last, all = Loop (n, go, x) <body = b (int64 i, bool c, float[k] v) => (bool more, float[k] w, float[k] s) {
            more = Less (i, five)
            w = Add (v, x)
            s = Neg (w)
          }>
        }""",
        [(i64(n), floats(3)) for n in (-1, 0, 1, 4, 2**62)],
    ),
    "a loop in a loop, with a tensor that grows": (
        21,
        """(int64 n, float[k,2] x, float[1,2] row) => (y, sums) <bool go = {1}> {
          y, sums = Loop (n, go, x) <body = b (int64 i, bool c, float[?,2] v) => (bool more, float[?,2] w, float s) {
            more = Identity (c)
            w, rows = Loop (i, c, v) <body = l (int64 j, bool d, float[?,2] u) => (bool e, float[?,2] z, float[1,2] r) {
              e = Identity (d)
              z = Concat <axis = 0> (u, row)
              r = Neg (row)
            }>
            s = ReduceSum <keepdims = 0> (rows)
          }>
        }""",
        [(i64(n), floats(k, 2), floats(1, 2)) for n, k in ((0, 1), (4, 0), (3, 2))],
    ),
    "a scan along other axes, backwards": (
        16,
        """(float[k] s, float[k,t] x, float[t,k] y) => (last, a, b) {
          last, a, b = Scan (s, x, y) <
            num_scan_inputs = 2, scan_input_axes = [-1, 0], scan_input_directions = [1, 0],
            scan_output_axes = [1, 0], scan_output_directions = [0, 1],
            body = b (float[k] v, float[k] p, float[k] q) => (float[k] w, float[k] c, float[k] d) {
              c = Mul (v, p)
              w = Add (c, q)
              d = Neg (w)
            }>
        }""",
        [(floats(k), floats(k, t), floats(t, k)) for k, t in ((2, 3), (1, 1))],
    ),
    "a condition that is a vector, and branches that are settled": (
        21,
        """(bool[1] go, float[1] x) => (y) <float[1] most = {9}, bool yes = {1}> {
          y = Loop ("", go, x) <body = b (int64 i, bool[1] c, float[1] v) => (bool[1] d, float[1] w) {
            w = If (yes) <then_branch = t () => (p) { p = Add (v, v) }, else_branch = e () => (q) { q = RandomUniformLike (v) }>
            less = Less (w, most)
            d = And (less, c)
          }>
        }""",
        [(flag([go]), f32([1])) for go in (True, False)],
    ),
    "a loop that reads its counter, and whose condition is not a result": (
        21,
        """(int64 first, float[n] x) => (count, y) <bool go = {1}, int64 one = {1}, int64 most = {4}> {
          count, y = Loop ("", go, first, x) <body = b (int64 i, bool c, int64 k, float[n] v) => (bool d, int64 l, float[n] w) {
            l = Add (k, one)
            d = Less (l, most)
            w = Add (v, v)
          }>
        }""",
        [(i64(first), floats(3)) for first in (0, 9)],
    ),
    "a list that is stacked": (
        21,
        """(int64 n, float[k] x) => (y) <bool go = {1}> {
          none = SequenceEmpty <dtype = 1> ()
          last, all = Loop (n, go, x, none) <body = b (int64 i, bool c, float[k] v, seq(float[k]) l) => (bool d, float[k] w, seq(float[k]) m) {
            d = Identity (c)
            w = Add (v, x)
            m = SequenceInsert (l, w)
          }>
          y = ConcatFromSequence <axis = -1, new_axis = 1> (all)
        }""",
        [(i64(n), floats(2)) for n in (1, 3)],
    ),
}
SIZES = {
    "dynamic sizes that turn out to be 1 or 0": (
        21,
        """(float[a,b] x, float[c,d] y, float[3] z) => (p, q, r) {
          p = Add (x, y)
          q = Mul (x, z)
          shape = Shape (y)
          r = Expand (x, shape)
        }""",
        [
            (floats(*x), floats(*y), floats(3))
            for x, y in (((1, 3), (2, 1)), ((2, 1), (2, 3)), ((1, 1), (0, 3)))
        ],
    ),
    "shapes and bounds that come as inputs": (
        21,
        """(float[n,6] x, int64[3] shape, int64[1] from, int64[1] to, int64[1] by) => (a, b) <int64[1] axes = {-1}> {
          a = Reshape (x, shape)
          b = Slice (x, from, to, axes, by)
        }""",
        [
            (floats(2, 6), i64(shape), *i64(bounds)[:, None])
            for shape, bounds in (
                ((0, -1, 2), (-1, LEAST, -2)),
                ((-1, 1, 4), (1, 99, 3)),
                ((3, 2, 2), (4, 2, 1)),
            )
        ],
    ),
    "sizes in a matrix, and sums of equal elements": (
        21,
        """(float[n,m] x, float[1] y) => (a, b, c, d) <int64[2] square = {2, 4}, float two = {2}> {
          shape = Shape (x)
          four = Concat <axis = 0> (shape, shape, shape, shape)
          a = Reshape (four, square)
          ones = ConstantOfShape <value = float[1] {1}> (shape)
          b = ReduceSum (ones)
          twos = Mul (ones, two)
          c = ReduceMean <keepdims = 0> (twos)
          spread = Expand (y, shape)
          d = ReduceSum (spread)
        }""",
        [(floats(*shape), floats(1)) for shape in ((3, 37), (0, 2))],
    ),
    "reductions that a compiler can fold a fill into": (
        21,
        """(float[1,2,6,32] x, int64[32] at, int64 n) => (a, b, c, d, e, f, g, h) <int64[4] twice = {1, 1, 1, 2}, int64[1] last = {3}, int64[4] kernel = {4, 2, 3, 3}> {
          shape = Shape (x)
          fill = ConstantOfShape <value = float[1] {1.1}> (shape)
          a = AveragePool <kernel_shape = [2, 4]> (fill)
          b = ReduceProd (fill, last)
          c = Einsum <equation = "abcd->abc"> (fill)
          tiled = Tile (fill, twice)
          d = Softmax (tiled)
          weights = ConstantOfShape <value = float[1] {2}> (kernel)
          e = Conv (fill, weights)
          same = Equal (at, at)
          ones = Cast <to = 1> (same)
          f = ReduceSum (ones)
          g, h = Loop (n, "", fill) <body = b (int64 i, bool go, float[1,2,6,32] v) => (bool on, float[1,2,6,32] w, s) {
            on = Identity (go)
            w = Identity (v)
            s = ReduceSum (v, last)
          }>
        }""",
        [(floats(1, 2, 6, 32), np.arange(32), i64(2))],
    ),
    "a gather from a slice": (
        21,
        """(float[3,10,4] x) => (y) <int64[1] from = {1}, int64[1] to = {2}, int64[1] last = {2}, int64[6] pads = {1, 0, 0, 0, 0, 1}> {
          part = Slice (x, from, to, last)
          y = Pad <mode = "edge"> (part, pads)
        }""",
        [(floats(3, 10, 4),)],
    ),
    "products of empty tensors": (
        21,
        "(float[b,n,k] x, float[c,k,2] y, float[k,3] z) => (p, q) { p = MatMul (x, y)  q = MatMul (x, z) }",
        [
            (floats(b, n, k), floats(2, k, 2), floats(k, 3))
            for b, n, k in ((1, 2, 3), (2, 0, 3), (2, 2, 0))
        ],
    ),
}
NUMBERS = {
    "the signs of integer division": (
        21,
        "(int32[6] x, int32[6] y) => (a, b, c) { a = Div (x, y)  b = Mod (x, y)  c = Mod <fmod = 1> (x, y) }",
        [(np.int32([7, -7, 7, -7, 6, 5]), np.int32([2, 2, -2, -2, -3, -1]))],
    ),
    "remainders and powers of floats": (
        21,
        "(float[9] x, float[9] y) => (a, b) { a = Mod <fmod = 1> (x, y)  b = Pow (x, y) }",
        [(f32([1e20, -7.5, -2, -2, 0, INF, 3, -8, 1]), f32([0.3, 2, 3, 0.5, 0, 2, INF, -1, NAN]))],
    ),
    "NaN and infinity": (
        21,
        """(float[4,3] x) => (a, b, c, d, e) <float[3] bounds = {-inf, inf, nan}, float low = {-inf}> {
          a = Max (x, bounds)
          b = Min (x, low)
          c = ArgMax <axis = 1> (x)
          d = ArgMin <axis = 1, select_last_index = 1> (x)
          e = Relu (x)
        }""",
        [(f32([[NAN, 1, 2], [1, NAN, 1], [-INF, -INF, NAN], [2, 2, 1]]),)],
    ),
    "unsigned integers": (
        21,
        """(uint8[3] x, uint8[3] y, uint64[2] z) => (a, b, c, d, e, f) <uint64[1] large = {18446744073709551615}> {
          a = Div (x, y)
          b = Less (x, y)
          c = Max (x, y)
          d = Cast <to = 1> (x)
          e = ReduceMax (x)
          f = Min (z, large)
        }""",
        [(np.uint8([200, 3, 255]), np.uint8([7, 130, 255]), np.uint64([2**63 + 1, 4]))],
    ),
    "the best few, with ties and infinities": (
        21,
        """(float[n,m] x, int64[1] k, int64[4] y) => (a, b, c, d) <int64[1] all = {4}> {
          a, b = TopK (x, k)
          c, d = TopK <largest = 0, axis = 0> (y, all)
        }""",
        [
            (
                f32([[1, 3, -INF, 3, -INF], [0, 0, INF, -1, 0]]),
                i64([k]),
                i64([2**63 - 1, 2, LEAST, 2]),
            )
            for k in (0, 2, 5)
        ],
    ),
    "casts, and bools": (
        21,
        """(float[5] x) => (a, b, c, d, e) <bool[5] mask = {1, 0, 1, 1, 0}> {
          a = Cast <to = 3> (x)
          b = Cast <to = 9> (x)
          c = Xor (b, mask)
          d = Cast <to = 11> (c)
          e = ReduceMin (b)
        }""",
        [(f32([-1.9, 0, 0.4, 2.5, 100.9]),)],
    ),
    "constants of other floats": (
        21,
        """(float16[2] x, double[2] y) => (a, b, c) <float low = {-inf}, double none = {nan}, double huge = {1e300}> {
          half = Cast <to = 10> (low)
          a = Add (x, half)
          b = Add (y, none)
          c = Mul (y, huge)
        }""",
        [(np.float16([1, 2]), np.float64([1, 2]))],
    ),
    "halves and doubles": (
        21,
        "(float16[n] x, double[n] y) => (a, b, c, d) { a = ReduceSum (x)  b = Softmax (x)  c = Tanh (y)  d = Sigmoid (y) }",
        [(np.ones(5000, np.float16), np.linspace(-800, 800, 5000))],
    ),
}
LAYERS = {
    "convolutions": (
        21,
        """(float[n,4,h,w] x, float[6,2,2,3] k, float[6] bias, float[4,1,2,2] t) => (a, b) {
          a = Conv <group = 2, strides = [2, 1], dilations = [1, 2], pads = [1, 0, 0, 2]> (x, k, bias)
          b = ConvTranspose <group = 2, strides = [2, 3], pads = [0, 1, 1, 0], output_padding = [1, 0]> (x, t)
        }""",
        [(floats(2, 4, 5, 4), floats(6, 2, 2, 3), floats(6), floats(4, 1, 2, 2))],
    ),
    "windows that fit once": (
        21,
        """(float[1,2,4,4] x, float[3,2,3,3] k) => (a, b, c) {
          a = Conv <strides = [2, 2]> (x, k)
          b = MaxPool <kernel_shape = [3, 3], strides = [2, 2]> (x)
          c = AveragePool <kernel_shape = [3, 3], strides = [2, 2]> (x)
        }""",
        [(floats(1, 2, 4, 4), floats(3, 2, 3, 3))],
    ),
    "pools that round up": (
        21,
        """(float[1,1,w] x) => (a, at, b, c) {
          a, at = MaxPool <kernel_shape = [3], strides = [2], pads = [1, 1], ceil_mode = 1> (x)
          b = AveragePool <kernel_shape = [3], strides = [2], pads = [1, 1], ceil_mode = 1, count_include_pad = 1> (x)
          c = AveragePool <kernel_shape = [2], strides = [2], auto_pad = "SAME_LOWER"> (x)
        }""",
        [(floats(1, 1, w),) for w in (1, 4, 5)],
    ),
    "old forms, in a local function": (
        10,
        """(float[1,1,h,3] x) => (y) { y = local.Twice (x) }
        <domain: "local", opset_import: ["" : 10]>
        Twice (x) => (y) {
          scales = Constant <value = float[4] {1, 1, 2.3, 2}> ()
          large = Resize <mode = "linear"> (x, scales)
          y = Softmax (large)
        }""",
        [(floats(1, 1, 2, 3),)],
    ),
    "an LSTM in both directions, with states": (
        21,
        """(float[t,n,2] x, float[2,12,2] w, float[2,12,3] r, float[2,24] bias, float[2,n,3] h, float[2,n,3] c) => (y, last, cell) {
          y, last, cell = LSTM <hidden_size = 3, direction = "bidirectional"> (x, w, r, bias, "", h, c)
        }""",
        [
            (
                floats(t, n, 2),
                floats(2, 12, 2),
                floats(2, 12, 3),
                floats(2, 24),
                floats(2, n, 3),
                -floats(2, n, 3),
            )
            for t, n in ((4, 2), (1, 1))
        ],
    ),
    "both kinds of GRU, and a plain RNN": (
        21,
        """(float[t,n,2] x, float[1,9,2] w, float[1,9,3] r, float[1,18] bias, float[1,3,2] u, float[1,3,3] v) => (a, b, c) {
          a = GRU <hidden_size = 3, direction = "reverse"> (x, w, r, bias)
          "", b = GRU <hidden_size = 3, linear_before_reset = 1> (x, w, r, bias)
          c = RNN <hidden_size = 3, activations = ["Relu"]> (x, u, v)
        }""",
        [
            (
                floats(4, 2, 2),
                floats(1, 9, 2),
                floats(1, 9, 3),
                floats(1, 18),
                floats(1, 3, 2),
                floats(1, 3, 3),
            )
        ],
    ),
    "scatters leave their input as it was": (
        21,
        """(float[n,2] x, int64[k,1] at, float[k,2] new) => (a, b, c) {
          a = ScatterND <reduction = "add"> (x, at, new)
          b = Neg (x)
          c = GatherND (a, at)
        }""",
        [(floats(3, 2), i64(at).reshape(-1, 1), floats(len(at), 2)) for at in ([-1, 0, 2], [])],
    ),
}


@pytest.mark.parametrize("group", ["CONTROL_FLOW", "SIZES", "NUMBERS", "LAYERS"])
def test_as_in_onnxruntime(group):
    cases = [
        against_onnxruntime(name, model(graph, opset), runs)
        for name, (opset, graph, runs) in globals()[group].items()
    ]
    assert faults(cases) == {}


def test_a_loop_that_starts_from_a_shared_buffer():
    """Without IREE's two stream flags, `c` is read from `a`, or `d` cannot be filled."""
    graph = """(float[n,m] x, int64[k] at) => (a, odd, b, c, d, e) <int64[1] rows = {0}, int64[4] pads = {1, 0, 0, 2}, float v = {1.5}> {
      a = ReduceMax (x, rows)
      odd = IsNaN (x)
      b = Softmax (x)
      zeros = Sub (x, x)
      turns = Size (at)
      c = Loop (turns, , zeros) <body = b (int64 i, bool on, float[n,m] sum) => (bool on, float[n,m] next) {
        next = Add (sum, x)
      }>
      d = Pad (x, pads, v)
      e = Gather <axis = 1> (x, at)
    }"""
    runs = [(floats(*shape), i64([-1])) for shape in ((1, 1), (3, 37))]
    assert faults([against_onnxruntime("shared", model(graph), runs)]) == {}


def test_running_sums_across_the_ends_of_their_windows():
    graph = """(int64[n,m] x, int64[2,130] y) => (a, b, c, d) <int64 one = {1}> {
      a = CumSum (x, one)
      b = CumSum <reverse = 1, exclusive = 1> (x, one)
      c = CumSum <exclusive = 1> (y, one)
      d = CumSum <reverse = 1> (y, one)
    }"""
    numbers = np.random.default_rng(0).integers
    runs = [(numbers(-9, 9, (2, m)), numbers(-9, 9, (2, 130))) for m in (1, 64, 65, 4096, 4200)]
    assert faults([against_onnxruntime("running", model(graph), runs)]) == {}


def test_a_run_stops_where_onnx_would_fail():
    graph = """(float[n] x, float[n] y, float[m] z, int64[2] at) => (a, b) {
      a = Sum (x, y, z)
      b = Gather (x, at)
    }"""
    runs = [
        ([floats(2), floats(3), floats(2), i64([0, 0])], "the inputs differ in size 'n'"),
        (
            [floats(2), floats(2), floats(3), i64([0, 0])],
            "onnx::Sum: its operands do not broadcast",
        ),
        ([floats(2), floats(2), floats(2), i64([0, 2])], "onnx::Gather: an index is out of range"),
    ]
    assert faults([Case("checks", lowered(model(graph)), runs)]) == {}
